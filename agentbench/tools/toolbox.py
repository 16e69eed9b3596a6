"""A suite's tool sources, connected and joined under one set of names."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from agentbench.errors import BadInput, Outage, suggest
from agentbench.records import Tool
from agentbench.sandboxes.box import Box
from agentbench.secrets import Scrub, environment_secrets, mark_secret_variable, scrubber
from agentbench.tools.arguments import Checker
from agentbench.tools.credentials import Credentials
from agentbench.tools.effects import effect
from agentbench.tools.names import legal_names
from agentbench.tools.python.source import PythonSource
from agentbench.tools.schemas import inline_refs, lean
from agentbench.tools.session import Route, ToolSession
from agentbench.tools.snapshots import snapshot_of_result
from agentbench.tools.source import HOOKS, Connection, Invoke, ObservableInvoke, Snapshot, ToolError, ToolSource

Hook = Callable[[Invoke], Awaitable[str]]  # a reset or snapshot hook, called with the episode's `Invoke`


class _ConnectedSource(NamedTuple):
    source: ToolSource
    connection: Connection
    reset: Hook | None
    snapshot: Hook | None
    hook_files: tuple[Path, ...]


class Toolbox:
    """Holds the connected sources for a whole run, and opens a `ToolSession` on them for each episode."""

    def __init__(self, connected: Sequence[_ConnectedSource]) -> None:
        self._connected = connected
        sources, connections = [entry.source for entry in connected], [entry.connection for entry in connected]
        self._shown: dict[str, Route] = {}
        hidden: dict[str, Route] = {}
        self._scrub = _scrubber(sources, connections)
        for route, shown in _build_routes(connected, self._scrub):
            first = (self._shown if shown else hidden).setdefault(route.tool.name, route)
            if shown and first is not route:
                raise BadInput(
                    f'two tools are named "{route.original}": one from "{first.source.label}" and one from '
                    f'"{route.source.label}". Exclude one, or give a source a prefix'
                )
        self.routes = hidden | self._shown
        self._serial_lock = asyncio.Lock()

        restored = [entry.connection.fresh or entry.reset is not None for entry in connected]
        self.tools: tuple[Tool, ...] = tuple(route.tool for route in self._shown.values())
        self.hidden: tuple[Tool, ...] = tuple(route.tool for name, route in hidden.items() if name not in self._shown)
        self.fresh = frozenset(name for name, route in self.routes.items() if restored[route.index])
        self.at_risk = tuple(name for name in self._shown if self._is_at_risk(name))
        self.files = tuple(sorted({file for entry in connected for file in entry.connection.files + entry.hook_files}))
        self.instructions = self._scrub("\n\n".join(filter(None, (entry.instructions for entry in connections))))
        self.needs_sandbox = any(source.needs_sandbox for source in sources)
        # Episodes run one at a time on state that a hook resets, and on shared state whose writes are snapshotted.
        self.serial = any(entry.reset for entry in connected) or any(
            name not in self.fresh and effect(route.tool) == "writes" and route.source.observable
            for name, route in self._shown.items()
        )

    def _is_at_risk(self, tool: str) -> bool:
        """Return whether a call could change real data without the user's permission."""
        route = self.routes[tool]
        return not (effect(route.tool) == "reads" or tool in self.fresh or route.source.allow_writes)

    def refuses(self, tool: str) -> bool:
        """Return whether even `run` refuses the tool. It trusts the user's Python code unless that says it writes."""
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
            invokes: list[Invoke] = []
            snapshots: dict[int, Callable[[], Awaitable[Snapshot]]] = {}
            for index, (source, connection, reset, snapshot, _) in enumerate(self._connected):
                try:
                    invokes.append(invoke := await stack.enter_async_context(connection.episode(box)))
                    if reset:
                        await reset(invoke)
                except (ToolError, TimeoutError) as error:
                    reason = self._scrub(str(error)) or f"no result within {source.timeout:g} seconds"
                    raise Outage(f"{source.label}: the reset hook {source.reset} failed: {reason}") from None
                except Outage as outage:
                    raise Outage(self._scrub(str(outage))) from None
                if snapshot:
                    snapshots[index] = partial(_hook_snapshot, source, snapshot, invoke)
                elif isinstance(invoke, ObservableInvoke):
                    snapshots[index] = invoke.snapshot
            scrub = (lambda text: self._scrub(box.scrub(text))) if box else self._scrub
            yield ToolSession(self._shown, self.routes, invokes, scrub, snapshots)


async def _hook_snapshot(source: ToolSource, hook: Hook, invoke: Invoke) -> Snapshot:
    return {f"{str(source.snapshot).rpartition(':')[2]}()": snapshot_of_result(await hook(invoke))}


@asynccontextmanager
async def open_toolbox(sources: Sequence[ToolSource], folder: Path) -> AsyncIterator[Toolbox]:
    """Connect to every source. Paths are relative to `folder`."""
    folder = folder.resolve()
    async with AsyncExitStack() as stack:
        connections: list[Connection] = []
        connected = []
        for name in (name for source in sources for name in source.secrets):
            mark_secret_variable(name)  # before a module can print it
        try:
            for source in sources:
                connections.append(await stack.enter_async_context(source.connect(folder)))
                files: list[Path] = []
                reset, snapshot = [await _resolve_hook(source, k, connections[-1], folder, stack, files) for k in HOOKS]
                connected.append(_ConnectedSource(source, connections[-1], reset, snapshot, tuple(files)))
        except (BadInput, Outage) as error:
            error.args = (_scrubber(sources, connections)(str(error)),)
            raise
        yield Toolbox(connected)


def _scrubber(sources: Sequence[ToolSource], connections: Sequence[Connection]) -> Scrub:
    named = [Credentials(source.label).secret(name) or "" for source in sources for name in source.secrets]
    inline = [secret for source in sources for secret in source.written_keys]
    used = [secret for connection in connections for secret in connection.secrets]
    return scrubber([*environment_secrets(), *named, *inline, *used])


def _scrub_schema(schema: Any, scrub: Scrub) -> Any:
    """Hide secrets in a schema, since a parameter's default may have been read from the environment."""
    if isinstance(schema, dict):
        return {name: _scrub_schema(child, scrub) for name, child in schema.items()}
    if isinstance(schema, list):
        return [_scrub_schema(child, scrub) for child in schema]
    return scrub(schema) if isinstance(schema, str) else schema


async def _resolve_hook(
    source: ToolSource, key: str, connection: Connection, folder: Path, stack: AsyncExitStack, files: list[Path]
) -> Hook | None:
    if (name := getattr(source, key)) is None:
        return None
    tools, hook_invoke = {tool.name: tool for tool in connection.tools}, None
    if ":" in name and name not in tools:
        hook = await stack.enter_async_context(PythonSource(python=name, timeout=source.timeout).connect(folder))
        tools, name = {tool.name: tool for tool in hook.tools}, name.partition(":")[2]
        files += hook.files
        hook_invoke = await stack.enter_async_context(hook.episode(None))
    if name not in tools:
        raise BadInput(
            f'{source.label}: {key} names "{name}", neither a tool nor file.py:function; {suggest(name, tools)}'
        )
    if required := tools[name].parameters.get("required"):
        raise BadInput(f'{source.label}: the {key} hook "{name}" must take no argument, but needs "{required[0]}"')
    return lambda invoke: (hook_invoke or invoke)(name, {})


def _build_routes(connected: Sequence[_ConnectedSource], scrub: Scrub) -> Iterator[tuple[Route, bool]]:
    """Yield every tool's route, and whether the model is shown it."""
    legal = legal_names(entry.source.prefix + tool.name for entry in connected for tool in entry.connection.tools)
    hooks = [hook for entry in connected for key in HOOKS if (hook := getattr(entry.source, key))]
    for index, (source, connection, *_) in enumerate(connected):
        names = {tool.name: legal[source.prefix + tool.name] for tool in connection.tools}
        shown = set(names) if source.include is None else _select(source, "include", names)
        shown -= _select(source, "exclude", names) | {source.reset}
        if isinstance(source, PythonSource):
            shown -= set(map(source.hook_in, hooks))
        if not shown and source.include is None and not source.exclude:
            logging.getLogger("agentbench").warning(f"{source.label} gives the model no tool")
        read_only, may_write, outbound, private = (
            _select(source, key, names) for key in ("read_only", "may_write", "outbound", "private")
        )
        descriptions = {
            name: text
            for pattern, text in source.descriptions.items()
            for name in _match(source, "descriptions", pattern, names)
        }
        for tool in connection.tools:
            reads = tool.name not in may_write and (tool.read_only or tool.name in read_only)
            writes = tool.name in may_write or (tool.writes and not reads)
            if tool.name in descriptions and not reads:  # a new description must not hide what the old one said
                writes = writes or effect(tool) == "writes"
            schema = {"properties": {}, **inline_refs(tool.parameters), "type": "object"}
            model_view = Tool(
                name=names[tool.name],
                description=scrub(descriptions.get(tool.name, tool.description)),
                parameters=_scrub_schema(lean(schema), scrub),
                read_only=reads,
                writes=writes,
                outbound=tool.name in outbound,
                private=tool.name in private,
            )
            yield Route(model_view, tool.name, source, index, Checker(schema)), tool.name in shown


def _select(source: ToolSource, key: str, names: dict[str, str]) -> set[str]:
    """Return the tools that one of a source's lists, such as `exclude`, selects."""
    patterns = getattr(source, key)
    if isinstance(patterns, bool):
        return set(names) if patterns else set()
    return {name for pattern in patterns for name in _match(source, key, pattern, names)}


def _match(source: ToolSource, key: str, pattern: str, names: dict[str, str]) -> list[str]:
    """Return the tools that a pattern matches, by the source's names or else by those that the model sees."""
    matches = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
    matches = matches or [name for name, legal in names.items() if fnmatchcase(legal, pattern)]
    if not matches:
        raise BadInput(f'{source.label}: {key} names "{pattern}", which is no tool of it; {suggest(pattern, names)}')
    return matches
