"""Starts the servers of an `mcp:` source, and gives each episode a live one."""

import asyncio
import logging
import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from mcp import StdioServerParameters

from agentbench.errors import BadInput, Outage
from agentbench.records import Tool
from agentbench.secrets import scrubber
from agentbench.tools.credentials import Credentials
from agentbench.tools.mcp.client import HttpTarget, McpClient
from agentbench.tools.mcp.config import McpServer
from agentbench.tools.source import Connection, Invoke, ToolSource

_MAX_FAILED_STARTS = 3  # in a row, after which the remaining episodes fail at once


@asynccontextmanager
async def connect(source: ToolSource, config: McpServer, fresh: bool, folder: Path) -> AsyncIterator[Connection]:
    pool = _ServerPool(source, config, folder)
    async with AsyncExitStack() as stack:
        # These log a traceback for each stray line that a server prints, and URLs that may hold a key.
        for logger in map(logging.getLogger, ("mcp", "client", "httpx2")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        stack.push_async_callback(pool.stop)
        episode = pool.fresh_episode if fresh else pool.shared_episode
        yield Connection(await pool.list_tools(), lambda _: episode(), fresh, pool.secrets)


class _ServerPool:
    """Gives each episode a live server: its own, or the shared one, which is replaced if it dies or sticks."""

    def __init__(self, source: ToolSource, config: McpServer, folder: Path) -> None:
        credentials = Credentials(source.label)
        target: StdioServerParameters | HttpTarget
        if config.command:
            passed = {name: os.environ[name] for name in source.secrets if name in os.environ}
            target = _stdio_target(config, source.label, folder, passed | credentials.expand(config.env))
        else:
            url = credentials.expand_url(config.url or "")
            target = HttpTarget(url, credentials.headers(config.headers, config.auth))
        self._connect = partial(McpClient, source, target, config.startup_timeout)
        self.secrets = (*credentials.secrets, *(os.environ.get(name, "") for name in source.secrets))
        self._shared: McpClient | None = None
        self._retired: list[McpClient] = []  # dead or stuck, and kept until their episodes end
        self._starting = asyncio.Lock()
        self._failures: list[str] = []

    async def list_tools(self) -> tuple[Tool, ...]:
        server = self._shared = self._connect()
        try:
            return await server.list_tools()
        except (BadInput, Outage) as error:
            text = scrubber(self.secrets)(str(error))
            raise Outage(text) if server.unreachable else BadInput(text) from None

    @asynccontextmanager
    async def shared_episode(self) -> AsyncIterator[Invoke]:
        async with self._starting:
            if self._shared and (not self._shared.alive or await self._shared.is_stuck()):
                self._retired.append(self._shared)
                self._shared = None
            server = self._shared = self._shared or await self._start()
        server.episodes += 1
        try:
            yield partial(server.call, object())
        finally:
            server.episodes -= 1
            for old in [old for old in self._retired if not old.episodes]:
                await old.stop()
            self._retired = [old for old in self._retired if not old.stopped]

    @asynccontextmanager
    async def fresh_episode(self) -> AsyncIterator[Invoke]:
        unused, self._shared = self._shared, None  # the one that listed the tools
        server = unused or await self._start()
        try:
            yield partial(server.call, object())
        finally:
            await server.stop()

    async def stop(self) -> None:
        await asyncio.gather(*(server.stop() for server in (self._shared, *self._retired) if server))

    async def _start(self) -> McpClient:
        if len(self._failures) >= _MAX_FAILED_STARTS:
            raise Outage(self._failures[-1])
        server = self._connect()
        try:
            await server.list_tools()
        except BaseException as error:
            await server.stop()
            if not isinstance(error, BadInput | Outage):
                raise
            self._failures.append(str(error))
            raise Outage(str(error)) from None
        self._failures.clear()
        return server


def _stdio_target(config: McpServer, label: str, folder: Path, env: dict[str, str]) -> StdioServerParameters:
    cwd = folder / Path(config.cwd).expanduser()
    if not cwd.is_dir():
        raise BadInput(f"{label}: its cwd {cwd} is not a folder")
    command = config.command or ""
    # Our own environment's programs come first, as if it were activated.
    path = env.get("PATH") or os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    program = shutil.which(cwd / Path(command).expanduser() if os.sep in command else command, path=path)
    if not program:
        fix = "Put its arguments under args" if " " in command else "Install it, or give its path"
        raise BadInput(f'{label}: there is no program "{command}" that can be run. {fix}')
    return StdioServerParameters(command=str(program), args=list(config.args), cwd=cwd, env=env)
