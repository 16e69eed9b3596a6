"""Runs a toolbox's Python sources in worker processes, one for each episode. `worker/server.py` shows the processes.

A call goes from `ToolSession.call` to `Worker._call`, over a socket to `Sources.call` in worker/sources.py, and so to
the user's function. Each request's command, such as "call" or "snapshot", is the name of a method of `Sources`.
"""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from agentbench.errors import BadInput, Outage, ToolError
from agentbench.records import Tool
from agentbench.tools.effects import call_effect, may_write
from agentbench.tools.python.process import BaseProcess, ChildProcess, Died, Unresponsive
from agentbench.tools.python.reach import read_reach
from agentbench.tools.python.worker.sources import ImportReport
from agentbench.tools.source import Connection, Invoke, ObservableInvoke, Snapshot, ToolSource

_SETUP_SECONDS = 60  # the least that a constructor or a snapshot gets, however short the limit on a call


class Target(NamedTuple):
    """A `file.py:name` to load: a Python source, or a hook of any source."""

    name: str
    source: ToolSource


class PythonHost:
    """The targets that share an interpreter. They share each episode's worker too, since they may import each other."""

    def __init__(self, targets: Sequence[Target], interpreter: str | None, folder: Path) -> None:
        self.targets, self._interpreter = targets, interpreter
        self._load = [target.name for target in targets], str(folder)
        self.label = ", ".join(dict.fromkeys(f"python: {target.name}" for target in targets))
        self.setup_seconds = max(_SETUP_SECONDS, *(target.source.timeout for target in targets))
        self.connections: list[Connection] = []
        self.in_memory: list[bool] = []  # for each target: nothing that it does outlives its worker
        self.reaches_outside: list[bool] = []  # for each target: its code may use a file, a database or a service
        self.initial_state: dict[int, bytes] = {}  # pickles by their hashes, which no worker need send again
        self.recycles = True  # whether a worker that changed nothing may serve another episode
        self.idle: list[ChildProcess] = []

    def state_files(self, index: int) -> frozenset[str]:
        """Return the modules whose variables are a target's state. A class has none, since its instance holds that."""
        target = self._report.targets[index]
        return frozenset(() if target.is_class else target.files)

    @asynccontextmanager
    async def open(self) -> AsyncIterator["PythonHost"]:
        async with AsyncExitStack() as stack:
            try:
                self._template = await self._fork_base(stack)
                report = self._report = await self._template.request(None, "inspect", *self._load)
                if not report.forkable:  # so each worker imports the user's modules itself, on top of their libraries
                    await self._template.end_and_wait(gently=True)
                    self._template = await self._fork_base(stack)
                    if not await self._template.request(None, "preload", report.libraries, report.environ):
                        await self._template.end_and_wait(gently=True)
                        self._template = await self._fork_base(stack)
            except Died as died:
                raise BadInput(f"{self.label}: while importing, {self._interpreter or 'Python'} {died}") from None
            except ToolError as error:
                raise BadInput(f"{self.label}: its tools could not be read: {error}") from None
            self._describe(report)
            try:
                yield self
            finally:
                for process in self.idle:
                    process.end()
            await self._template.end_and_wait(gently=True)

    @asynccontextmanager
    async def worker(self) -> AsyncIterator["Worker"]:
        worker = Worker(self)
        try:
            await worker.start()
            yield worker
            await worker.close()
        finally:
            worker.kill()

    async def fresh_process(self) -> ChildProcess:
        process = self.idle.pop() if self.idle else ChildProcess(self._template)
        try:
            if not self._report.forkable:
                await process.request(None, "load", *self._load)
            if any(target.is_class for target in self._report.targets):
                await process.request(self.setup_seconds, "start")
        except BaseException as error:
            process.end()
            if isinstance(error, TimeoutError | Unresponsive):
                raise Outage(f"{self.label}: a constructor took more than {self.setup_seconds:g} seconds") from None
            if isinstance(error, Died | BadInput):
                raise Outage(f"{self.label}: the worker process {error}") from None
            raise
        return process

    async def _fork_base(self, stack: AsyncExitStack) -> ChildProcess:
        try:
            process = ChildProcess(BaseProcess.of(self._interpreter or sys.executable))
        except OSError as error:
            raise BadInput(f"{self.label}: interpreter: {self._interpreter} cannot be run: {error.strerror}") from None
        stack.callback(process.end)
        environ = dict(os.environ)
        if self._interpreter:  # as activating its environment would
            environ["PATH"] = os.pathsep.join([str(Path(self._interpreter).parent), environ.get("PATH", os.defpath)])
        await process.request(None, "configure", environ, str(Path.cwd()), None if self._interpreter else sys.path)
        return process

    def _describe(self, report: ImportReport) -> None:
        for index, loaded in enumerate(report.targets):
            for warning in loaded.warnings:
                logging.getLogger("agentbench").warning(warning)
            tools = tuple(Tool(**tool) for tool in loaded.tools)
            reach = read_reach(list(map(Path, loaded.files)), list(map(Path, loaded.roots)))
            self.reaches_outside.append(bool(not reach.in_memory or report.changed_outside or report.holds_database))
            self.in_memory.append(not (loaded.is_class or self.reaches_outside[index]))
            # Each import would redo its write or take the same port, or one transaction would lock out the rest.
            serial = (report.changed_outside and not report.forkable) or (
                report.holds_database and any(map(may_write, tools))
            )
            # A class is fresh as long as the guard stops its writes to real data, which `allow_writes` lets through.
            fresh = not self.reaches_outside[index] or (loaded.is_class and not self.targets[index].source.allow_writes)
            files = (*reach.files, *map(Path, report.user_files))
            self.connections.append(Connection(tools, partial(self._episode, index), fresh, files=files, serial=serial))
            self.recycles &= reach.self_contained and report.forkable

    @asynccontextmanager
    async def _episode(self, index: int, _box: object) -> AsyncIterator[Invoke]:
        async with self.worker() as worker:
            yield worker.invoke(index)


class Worker:
    """One episode's process. If a call has to be killed, the process is replaced and its state made again."""

    def __init__(self, host: PythonHost) -> None:
        self._host = host
        self._process: ChildProcess | None = None
        self._turn = asyncio.Lock()
        self._history: list[tuple[tuple[Any, ...], str]] = []  # each call on fresh state, and what it gave
        self._wrote_shared = False
        self._pickles: dict[int, dict[int, bytes]] = {}  # each target's last snapshot, by hash

    async def start(self) -> ChildProcess:
        self._process = await self._host.fresh_process()
        return self._process

    def invoke(self, index: int, guarded: Mapping[str, Tool] | None = None) -> ObservableInvoke:
        """Return a target's `Invoke`. The `guarded` tools, by its names, are stopped before they change real data."""
        return ObservableInvoke(partial(self._call, index, guarded or {}), partial(self._snapshot, index))

    async def close(self) -> None:
        host = self._host
        with suppress(Died, Unresponsive, TimeoutError, ToolError):  # the episode is over, and its result stands
            if self._process and host.recycles and await self._process.request(host.setup_seconds, "recycle"):
                host.idle.append(self._process)
                self._process = None
            elif self._process and not all(host.in_memory):
                await self._process.request(host.setup_seconds, "close")

    def kill(self) -> None:
        if self._process:
            self._process.end()
            self._process = None

    async def _call(self, index: int, guarded: Mapping[str, Tool], name: str, arguments: dict[str, Any]) -> str:
        target, connection = self._host.targets[index], self._host.connections[index]
        is_guarded = name in guarded and call_effect(guarded[name], arguments) in ("unknown", "writes")
        request = target.source.timeout, "call", index, name, arguments, is_guarded
        async with self._turn:
            outcome = await self._request(f"in {name}", request)
            if connection.fresh:
                self._history.append((request, repr(outcome)))
            elif not self._wrote_shared:
                self._wrote_shared = any(tool.name == name and may_write(tool) for tool in connection.tools)
        if isinstance(outcome, ToolError):
            raise outcome
        return outcome

    async def _snapshot(self, index: int) -> Snapshot:
        known = self._host.initial_state | self._pickles.get(index, {})
        async with self._turn:
            parts = await self._request("in a snapshot", (self._host.setup_seconds, "snapshot", index, set(known)))
        if isinstance(parts, ToolError):
            raise parts
        self._pickles[index] = pickles = {key: known[key] if data is None else data for key, data in parts.values()}
        if len(self._host.initial_state) < len(pickles):
            self._host.initial_state |= pickles
        return {name: pickles[key] for name, (key, _) in parts.items()}

    async def _request(self, place: str, request: tuple[Any, ...]) -> Any:
        """Return the result or the `ToolError`. Raise `TimeoutError` once the call has really stopped, or `Outage`."""
        process = self._process or await self._restart()
        try:
            return await process.request(*request)
        except ToolError as error:
            return error
        except Died as died:
            self.kill()
            raise Outage(f"{self._host.label}: {place}, the worker process {died}") from None
        except (TimeoutError, Unresponsive) as error:
            # A worker's `TimeoutError` says whether another thread may still be running the call.
            if isinstance(error, Unresponsive) or (error.args[0] and not self._wrote_shared):
                self.kill()
            raise TimeoutError from None
        except asyncio.CancelledError:  # its reply would be taken for the next request's
            self.kill()
            raise

    async def _restart(self) -> ChildProcess:
        """Start another process, and bring it to the same state by making the episode's calls again."""
        lost = Outage(f"{self._host.label}: a call had to be killed, and what earlier calls left in memory was lost")
        if self._wrote_shared:
            raise lost
        process = await self.start()
        for request, outcome in self._history:
            if repr(await self._request("in a repeated call", request)) != outcome:
                raise lost
        return process
