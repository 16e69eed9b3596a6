"""A suite's tool sources, connected for a whole run, with their reset and snapshot hooks."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agentbench.errors import BadInput, Outage, ToolError, suggest
from agentbench.records import Tool
from agentbench.sandboxes.box import Box
from agentbench.secrets import Scrub, environment_secrets, mark_secret_variable, tool_scrubber
from agentbench.tools.credentials import Credentials
from agentbench.tools.effects import effect
from agentbench.tools.python.source import PythonSource
from agentbench.tools.routes import build_routes
from agentbench.tools.session import Route, ToolSession
from agentbench.tools.snapshots import snapshot_of_result
from agentbench.tools.source import HOOKS, Connection, Invoke, ObservableInvoke, Snapshot, ToolSource

if TYPE_CHECKING:
    from agentbench.tools.python.host import PythonHost

_RESET_PAUSES = (0.1, 1.0)  # seconds before each further try of a reset hook, whose connection may have dropped


class _InWorker(NamedTuple):
    """Where a Python source or hook runs: its host, and its place among the host's targets."""

    host: "PythonHost"
    target: int

    @property
    def in_memory(self) -> bool:
        return self.host.in_memory[self.target]


class _Hook(NamedTuple):
    tool: str
    place: _InWorker | None  # None for one of the source's own tools


class _ConnectedSource(NamedTuple):
    source: ToolSource
    connection: Connection
    place: _InWorker | None
    reset: _Hook | None
    snapshot: _Hook | None

    @property
    def shared_state(self) -> Hashable:
        """What holds its state, if other sources may show the same: a snapshot function, or some modules."""
        if self.snapshot:
            return self.snapshot.place and self.snapshot.tool
        return self.place and self.place.host.state_files(self.place.target)

    @property
    def is_serial(self) -> bool:
        """Whether episodes would disturb each other. A reset of data in memory touches only its own worker."""
        parallel = self.source.parallel if isinstance(self.source, PythonSource) else None
        places = [self.place, (self.reset and self.reset.place) or self.place]
        resets_shared = self.reset is not None and not all(place and place.in_memory for place in places)
        return resets_shared or (self.connection.serial if parallel is None else not parallel)


class _ResetFailed(Outage):
    pass


class Toolbox:
    """Holds the connected sources for a whole run, and opens a `ToolSession` on them for each episode."""

    def __init__(self, connected: Sequence[_ConnectedSource], hosts: Sequence["PythonHost"]) -> None:
        self._connected, self._hosts = connected, hosts
        sources, connections = [entry.source for entry in connected], [entry.connection for entry in connected]
        self._shown: dict[str, Route] = {}
        hidden: dict[str, Route] = {}
        self._scrub = _scrubber(sources, connections)
        for route, shown in build_routes(sources, connections, self._scrub):
            first = (self._shown if shown else hidden).setdefault(route.tool.name, route)
            if shown and first is not route:
                raise BadInput(
                    f'two tools are named "{route.original}": one from "{first.source.label}" and one from '
                    f'"{route.source.label}". Exclude one, or give a source a prefix'
                )
        self.routes = hidden | self._shown
        self._serial_lock = asyncio.Lock()
        self._guarded: list[dict[str, Tool]] = [{} for _ in connected]  # those that must not change real data
        for route in self.routes.values():
            if not (route.source.reset or route.source.allow_writes):
                self._guarded[route.index][route.original] = route.tool

        restored = [entry.connection.fresh or entry.reset is not None for entry in connected]
        self.tools: tuple[Tool, ...] = tuple(route.tool for route in self._shown.values())
        self.hidden: tuple[Tool, ...] = tuple(route.tool for name, route in hidden.items() if name not in self._shown)
        self.fresh = frozenset(name for name, route in self.routes.items() if restored[route.index])
        self.at_risk = tuple(name for name in self._shown if self._is_at_risk(name))
        in_hosts = [connection for host in hosts for connection in host.connections]  # hooks too
        self.files = tuple(sorted({file for connection in (*connections, *in_hosts) for file in connection.files}))
        self.instructions = self._scrub("\n\n".join(filter(None, (entry.instructions for entry in connections))))
        self.needs_sandbox = any(source.needs_sandbox for source in sources)
        # Episodes also run one at a time on shared state whose writes are snapshotted.
        self.serial = any(entry.is_serial for entry in connected) or any(
            name not in self.fresh and effect(route.tool) == "writes" and route.source.observable
            for name, route in self._shown.items()
        )

    def _is_at_risk(self, tool: str) -> bool:
        """Return whether a call could change real data without the user's permission."""
        route = self.routes[tool]
        return not (effect(route.tool) == "reads" or tool in self.fresh or route.source.allow_writes)

    def stays_in_memory(self, tool: str) -> bool:
        """Return whether the tool's code is known to use no file and no service."""
        source, _, place, *_ = self._connected[self.routes[tool].index]
        is_bundled = isinstance(source, PythonSource) and source.python.startswith("agentbench.suites.")
        return is_bundled or bool(place and not place.host.reaches_outside[place.target])

    def is_disposable(self, tool: str) -> bool:
        """Return whether the tool is known to use no real data. A class is `fresh` even if it reads a database."""
        entry = self._connected[self.routes[tool].index]
        return tool in self.fresh and bool(entry.reset or not entry.place or self.stays_in_memory(tool))

    def refuses(self, tool: str) -> bool:
        """Return whether even `run` refuses the tool. A Python tool that does not say it writes runs, guarded."""
        route = self.routes[tool]
        return self._is_at_risk(tool) and (route.source.external or effect(route.tool) == "writes")

    @property
    def unplayable(self) -> list[Route]:
        return [self._shown[name] for name in self.at_risk if self.refuses(name)]

    def require_safe(self, training: bool) -> None:
        """Raise `BadInput` if a tool may write to real data. Training is stricter than a run."""
        names: dict[str, list[str]] = {}
        for route in [self._shown[name] for name in self.at_risk] if training else self.unplayable:
            names.setdefault(route.source.label, []).append(route.tool.name)
        if names:
            listing = "".join(f"\n  {label}: {', '.join(tools)}" for label, tools in names.items())
            raise BadInput(
                f"these tools may write, and their state is not fresh for each episode:{listing}\n"
                "On the source, list those that only read under read_only, exclude the others, name a reset hook, "
                "or set allow_writes: true if the data may be changed"
            )

    @asynccontextmanager
    async def session(self, box: Box | None = None) -> AsyncIterator[ToolSession]:
        async with AsyncExitStack() as stack:
            if self.serial:
                await stack.enter_async_context(self._serial_lock)
            for pause in (*_RESET_PAUSES, None):
                try:
                    async with AsyncExitStack() as attempt:
                        session = await self._open_session(attempt, box)
                        stack.push_async_exit(attempt.pop_all())
                    break
                except Outage as outage:
                    if pause is None or not isinstance(outage, _ResetFailed):
                        raise Outage(self._scrub(str(outage))) from None
                    await asyncio.sleep(pause)
            yield session

    async def _open_session(self, stack: AsyncExitStack, box: Box | None) -> ToolSession:
        workers = {host: await stack.enter_async_context(host.worker()) for host in self._hosts}
        invokes: list[Invoke] = []
        snapshots: dict[int, Callable[[], Awaitable[Snapshot]]] = {}

        def run_hook(hook: _Hook, invoke: Invoke) -> Awaitable[str]:
            return (workers[hook.place.host].invoke(hook.place.target) if hook.place else invoke)(hook.tool, {})

        for index, (source, connection, place, reset, snapshot) in enumerate(self._connected):
            if place:
                invoke: Invoke = workers[place.host].invoke(place.target, self._guarded[index])
            else:
                invoke = await stack.enter_async_context(connection.episode(box))
            invokes.append(invoke)
            if reset:
                failed = f"{source.label}: the reset hook {source.reset} failed"
                try:
                    await run_hook(reset, invoke)
                except TimeoutError:
                    raise Outage(f"{failed}: no result within {source.timeout:g} seconds") from None
                except (ToolError, Outage) as error:
                    raise _ResetFailed(f"{failed}: {error}") from None
            if snapshot:
                snapshots[index] = partial(_hook_snapshot, snapshot.tool, partial(run_hook, snapshot, invoke))
            elif isinstance(invoke, ObservableInvoke):
                snapshots[index] = invoke.snapshot
        scrub = (lambda text: self._scrub(box.scrub(text))) if box else self._scrub
        owners = [entry.shared_state or index for index, entry in enumerate(self._connected)]
        return ToolSession(self._shown, self.routes, invokes, scrub, snapshots, owners)


async def _hook_snapshot(name: str, run: Callable[[], Awaitable[str]]) -> Snapshot:
    return {f"{name.rpartition(':')[2]}()": snapshot_of_result(await run())}


@asynccontextmanager
async def open_toolbox(sources: Sequence[ToolSource], folder: Path) -> AsyncIterator[Toolbox]:
    """Connect to every source. Paths are relative to `folder`."""
    folder = folder.resolve()
    async with AsyncExitStack() as stack:
        connections: dict[int, Connection] = {}
        for name in (name for source in sources for name in source.secrets):
            mark_secret_variable(name)  # before a module can print it
        try:
            for index, source in enumerate(sources):
                if not isinstance(source, PythonSource):
                    connections[index] = await stack.enter_async_context(source.connect(folder))
            places = await _start_python(sources, connections, folder, stack)
            connected = []
            for index, source in enumerate(sources):
                place = places.get((index, "python"))
                connection = place.host.connections[place.target] if place else connections[index]
                hooks = [_find_hook(source, key, connection, places.get((index, key))) for key in HOOKS]
                connected.append(_ConnectedSource(source, connection, place, *hooks))
        except (BadInput, Outage) as error:
            error.args = (_scrubber(sources, list(connections.values()))(str(error)),)
            raise
        yield Toolbox(connected, list(dict.fromkeys(place.host for place in places.values())))


async def _start_python(
    sources: Sequence[ToolSource], connections: dict[int, Connection], folder: Path, stack: AsyncExitStack
) -> dict[tuple[int, str], _InWorker]:
    """Start a host for each interpreter. Return where each Python source and hook runs, by its source and key."""
    from agentbench.tools.python.host import PythonHost, Target  # reading a suite should not pay for this

    groups: dict[str | None, dict[tuple[int, str], Target]] = {}
    for key in ("python", *HOOKS):
        for index, source in enumerate(sources):
            name, python = getattr(source, key, None) or "", source if isinstance(source, PythonSource) else None
            is_tool = not python and any(tool.name == name for tool in connections[index].tools)
            runs_in_worker = python is not None if key == "python" else ":" in name and not is_tool
            if runs_in_worker:
                interpreter = python.find_interpreter(folder) if python else None
                groups.setdefault(interpreter, {})[index, key] = Target(name, source)
    places: dict[tuple[int, str], _InWorker] = {}
    for interpreter, targets in groups.items():
        host = await stack.enter_async_context(PythonHost(list(targets.values()), interpreter, folder).open())
        places |= {key: _InWorker(host, number) for number, key in enumerate(targets)}
    return places


def _scrubber(sources: Sequence[ToolSource], connections: Sequence[Connection]) -> Scrub:
    named = [Credentials(source.label).secret(name) or "" for source in sources for name in source.secrets]
    inline = [secret for source in sources for secret in source.written_keys]
    used = [secret for connection in connections for secret in connection.secrets]
    return tool_scrubber([*environment_secrets(), *named, *inline, *used])


def _find_hook(source: ToolSource, key: str, connection: Connection, place: _InWorker | None) -> _Hook | None:
    if (name := getattr(source, key)) is None:
        return None
    if place:
        connection, name = place.host.connections[place.target], name.partition(":")[2]
    tools = {tool.name: tool for tool in connection.tools}
    if name not in tools:
        raise BadInput(
            f'{source.label}: {key} names "{name}", neither a tool nor file.py:function; {suggest(name, tools)}'
        )
    if required := tools[name].parameters.get("required"):
        raise BadInput(f'{source.label}: the {key} hook "{name}" must take no argument, but needs "{required[0]}"')
    return _Hook(name, place)
