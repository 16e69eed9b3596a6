"""Starts the servers of an `mcp:` source, and gives each episode a live one."""

import asyncio
import logging
import os
import shutil
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

from mcp import StdioServerParameters

from agentbench.errors import BadInput, Outage
from agentbench.records import Tool
from agentbench.secrets import scrubber
from agentbench.tools.credentials import Environment
from agentbench.tools.mcp.client import Address, Server
from agentbench.tools.mcp.source import McpSource
from agentbench.tools.source import Connection, Invoke

_MOST_FAILED_STARTS = 3  # in a row, after which the remaining episodes fail at once


@asynccontextmanager
async def connect(source: McpSource, folder: Path) -> AsyncIterator[Connection]:
    servers = _Servers(source, folder)
    with _quiet("mcp", "client", "httpx2"):
        try:
            tools = await servers.first_tools()
            yield Connection(tools, lambda _: servers.episode(), source.fresh, servers.secrets)
        finally:
            await servers.stop()


class _Servers:
    """Gives each episode a live server: its own, or the shared one, which is replaced if it dies or sticks."""

    def __init__(self, source: McpSource, folder: Path) -> None:
        self._source = source
        environment = Environment(source.label)
        self._target: StdioServerParameters | Address
        if source.mcp.command:
            passed = {name: os.environ[name] for name in source.secrets if name in os.environ}
            self._target = _process(source, folder, passed | environment.expanded(source.mcp.env))
        else:
            url = environment.address(source.mcp.url or "")
            self._target = Address(url, environment.headers(source.mcp.headers, source.mcp.auth))
        self.secrets = (*environment.secrets, *(os.environ.get(name, "") for name in source.secrets))
        self._shared: Server | None = None
        self._retired: list[Server] = []  # dead or stuck, and kept until their episodes end
        self._starting = asyncio.Lock()
        self._failures: list[str] = []

    async def first_tools(self) -> tuple[Tool, ...]:
        server = self._shared = Server(self._source, self._target)
        try:
            return await server.tools()
        except (BadInput, Outage) as error:
            text = scrubber(self.secrets)(str(error))
            raise Outage(text) if server.unreachable else BadInput(text) from None

    @asynccontextmanager
    async def episode(self) -> AsyncIterator[Invoke]:
        if not self._source.fresh:
            async with self._starting:
                if self._shared is None or not self._shared.alive or await self._shared.is_stuck():
                    self._retired += [self._shared] if self._shared else []
                    self._shared = None
                    self._shared = await self._start()
            server = self._shared
            server.episodes += 1
            try:
                yield partial(server.call, object())
            finally:
                server.episodes -= 1
                for old in [old for old in self._retired if not old.episodes]:
                    await old.stop()
                self._retired = [old for old in self._retired if not old.stopped]
            return
        unused, self._shared = self._shared, None  # the one that listed the tools
        server = unused or await self._start()
        try:
            yield partial(server.call, object())
        finally:
            await server.stop()

    async def stop(self) -> None:
        await asyncio.gather(*(server.stop() for server in (self._shared, *self._retired) if server))

    async def _start(self) -> Server:
        if len(self._failures) >= _MOST_FAILED_STARTS:
            raise Outage(self._failures[-1])
        server = Server(self._source, self._target)
        try:
            await server.tools()
        except BaseException as error:
            await server.stop()
            if not isinstance(error, BadInput | Outage):
                raise
            self._failures.append(str(error))
            raise Outage(str(error)) from None
        self._failures.clear()
        return server


def _process(source: McpSource, folder: Path, env: dict[str, str]) -> StdioServerParameters:
    cwd = folder / Path(source.mcp.cwd).expanduser()
    if not cwd.is_dir():
        raise BadInput(f"{source.label}: its cwd {cwd} is not a folder")
    command = source.mcp.command or ""
    # Our own environment's programs come first, as if it were activated.
    path = env.get("PATH") or os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    found = shutil.which(cwd / Path(command).expanduser() if os.sep in command else command, path=path)
    if not found:
        fix = "Put its arguments under args" if " " in command else "Install it, or give its path"
        raise BadInput(f'{source.label}: there is no program "{command}" that can be run. {fix}')
    return StdioServerParameters(command=str(found), args=list(source.mcp.args), cwd=cwd, env=env)


@contextmanager
def _quiet(*names: str) -> Iterator[None]:
    """These log a traceback for each stray line that a server prints, and addresses that may hold a key."""
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
