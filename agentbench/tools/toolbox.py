"""A suite's tool sources, connected and joined under one set of names."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from agentbench.errors import BadInput, Outage, suggest
from agentbench.records import Tool
from agentbench.secrets import Scrub, environment_secrets, mark_secret_variable, scrubber
from agentbench.tools.arguments import Checker
from agentbench.tools.credentials import Environment
from agentbench.tools.effects import effect
from agentbench.tools.names import legal_names
from agentbench.tools.python.source import PythonSource
from agentbench.tools.schemas import inlined, lean
from agentbench.tools.session import Route, ToolSession
from agentbench.tools.snapshots import of_result
from agentbench.tools.source import HOOKS, Connection, Invoke, ObservableInvoke, Snapshot, ToolError, ToolSource

if TYPE_CHECKING:
    from agentbench.sandboxes.box import Box

Hook = Callable[[Invoke], Awaitable[str]]  # takes the episode's way into the source that it serves


class _Part(NamedTuple):
    source: ToolSource
    connection: Connection
    reset: Hook | None
    snapshot: Hook | None


class Toolbox:
    def __init__(self, parts: Sequence[_Part]) -> None:
        self._parts = parts
        sources, connections = [part.source for part in parts], [part.connection for part in parts]
        self._shown: dict[str, Route] = {}
        hidden: dict[str, Route] = {}
        self._scrub = _scrubber(sources, connections)
        for route, shown in _routes(sources, connections, self._scrub):
            first = (self._shown if shown else hidden).setdefault(route.tool.name, route)
            if shown and first is not route:
                raise BadInput(
                    f'two tools are named "{route.original}": one from "{first.source.label}" and one from '
                    f'"{route.source.label}". Exclude one, or give a source a prefix'
                )
        self.routes = hidden | self._shown
        self._turn = asyncio.Lock()

        restored = [part.connection.fresh or part.reset is not None for part in parts]
        self.tools: tuple[Tool, ...] = tuple(route.tool for route in self._shown.values())
        self.hidden: tuple[Tool, ...] = tuple(route.tool for name, route in hidden.items() if name not in self._shown)
        self.fresh = frozenset(name for name, route in self.routes.items() if restored[route.index])
        self.at_risk = tuple(name for name in self._shown if self.endangers(name))
        self.needs_sandbox = any(source.needs_sandbox for source in sources)
        # Episodes take turns on state that a hook resets, and on shared state that is watched while they write to it.
        self.serial = any(part.reset for part in parts) or any(
            name not in self.fresh and effect(route.tool) == "writes" and route.source.observable
            for name, route in self._shown.items()
        )

    def endangers(self, tool: str) -> bool:
        """Whether a call could change real data without the user's leave."""
        route = self.routes[tool]
        return not (effect(route.tool) == "reads" or tool in self.fresh or route.source.allow_writes)

    def refuses(self, tool: str) -> bool:
        """Whether even a plain run does so. It trusts the user's own Python code, unless that says that it writes."""
        route = self.routes[tool]
        return self.endangers(tool) and (route.source.external or effect(route.tool) == "writes")

    @property
    def unplayable(self) -> list[Route]:
        return [self._shown[name] for name in self.at_risk if self.refuses(name)]

    def require_safe(self, training: bool) -> None:
        """Refuses tools that may write on real data."""
        names: dict[str, list[str]] = {}
        for route in [self._shown[name] for name in self.at_risk] if training else self.unplayable:
            names.setdefault(route.source.label, []).append(route.tool.name)
        if names:
            found = "".join(f"\n  {label}: {', '.join(tools)}" for label, tools in names.items())
            raise BadInput(
                f"these tools may write, and their state is not fresh for each episode:{found}\n"
                "On the source, list those that only read under read_only, exclude the others, name a reset hook, "
                "or set allow_writes: true if the data may be changed"
            )

    @asynccontextmanager
    async def session(self, box: "Box | None" = None) -> AsyncIterator[ToolSession]:
        async with AsyncExitStack() as stack:
            if self.serial:
                await stack.enter_async_context(self._turn)
            invokes: list[Invoke] = []
            snapshots: dict[int, Callable[[], Awaitable[Snapshot]]] = {}
            for index, (source, connection, reset, snapshot) in enumerate(self._parts):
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
    return {f"{str(source.snapshot).rpartition(':')[2]}()": of_result(await hook(invoke))}


@asynccontextmanager
async def open_toolbox(sources: Sequence[ToolSource], folder: Path) -> AsyncIterator[Toolbox]:
    """Connects to every source. Paths are relative to `folder`."""
    folder = folder.resolve()
    async with AsyncExitStack() as stack:
        connections: list[Connection] = []
        parts = []
        for name in (name for source in sources for name in source.secrets):
            mark_secret_variable(name)  # before a module can print it
        try:
            for source in sources:
                connections.append(await stack.enter_async_context(source.connect(folder)))
                hooks = [await _hook(source, key, connections[-1], folder, stack) for key in HOOKS]
                parts.append(_Part(source, connections[-1], *hooks))
        except (BadInput, Outage) as error:
            error.args = (_scrubber(sources, connections)(str(error)),)
            raise
        yield Toolbox(parts)


def _scrubber(sources: Sequence[ToolSource], connections: Sequence[Connection]) -> Scrub:
    named = [Environment(source.label).secret(name) or "" for source in sources for name in source.secrets]
    written = [key for source in sources for key in source.written_keys]
    return scrubber([*environment_secrets(), *named, *written, *(key for each in connections for key in each.secrets)])


def _scrubbed(schema: Any, scrub: Scrub) -> Any:
    """A parameter's default may have been read from the environment."""
    if isinstance(schema, dict):
        return {name: _scrubbed(each, scrub) for name, each in schema.items()}
    if isinstance(schema, list):
        return [_scrubbed(each, scrub) for each in schema]
    return scrub(schema) if isinstance(schema, str) else schema


async def _hook(
    source: ToolSource, key: str, connection: Connection, folder: Path, stack: AsyncExitStack
) -> Hook | None:
    if (name := getattr(source, key)) is None:
        return None
    tools, outside = {tool.name: tool for tool in connection.tools}, None
    if ":" in name and name not in tools:
        hook = await stack.enter_async_context(PythonSource(python=name, timeout=source.timeout).connect(folder))
        tools, name = {tool.name: tool for tool in hook.tools}, name.partition(":")[2]
        outside = await stack.enter_async_context(hook.episode(None))
    if name not in tools:
        raise BadInput(
            f'{source.label}: {key} names "{name}", neither a tool nor file.py:function; {suggest(name, tools)}'
        )
    if required := tools[name].parameters.get("required"):
        raise BadInput(f'{source.label}: the {key} hook "{name}" must take no argument, but needs "{required[0]}"')
    return lambda invoke: (outside or invoke)(name, {})


def _routes(
    sources: Sequence[ToolSource], connections: Sequence[Connection], scrub: Scrub
) -> Iterator[tuple[Route, bool]]:
    """Every tool's route, and whether the model is shown it."""
    pairs = list(zip(sources, connections, strict=True))
    legal = legal_names(source.prefix + tool.name for source, connection in pairs for tool in connection.tools)
    for index, (source, connection) in enumerate(pairs):
        names = {tool.name: legal[source.prefix + tool.name] for tool in connection.tools}
        shown = set(names) if source.include is None else _chosen(source, "include", names)
        shown -= _chosen(source, "exclude", names) | {source.reset}
        if isinstance(source, PythonSource):
            shown -= {source.hook_in(hook) for other in sources for key in HOOKS if (hook := getattr(other, key))}
        if not shown and source.include is None and not source.exclude:
            logging.getLogger("agentbench").warning(f"{source.label} gives the model no tool")
        read_only, may_write, outbound, private = (
            _chosen(source, key, names) for key in ("read_only", "may_write", "outbound", "private")
        )
        descriptions = {
            name: text
            for pattern, text in source.descriptions.items()
            for name in _named(source, "descriptions", pattern, names)
        }
        for tool in connection.tools:
            reads = tool.name not in may_write and (tool.read_only or tool.name in read_only)
            writes = tool.name in may_write or (tool.writes and not reads)
            if tool.name in descriptions and not reads:  # a new description must not hide what the old one said
                writes = writes or effect(tool) == "writes"
            schema = {"properties": {}, **inlined(tool.parameters), "type": "object"}
            seen = Tool(
                name=names[tool.name],
                description=scrub(descriptions.get(tool.name, tool.description)),
                parameters=_scrubbed(lean(schema), scrub),
                read_only=reads,
                writes=writes,
                outbound=tool.name in outbound,
                private=tool.name in private,
            )
            yield Route(seen, tool.name, source, index, Checker(schema)), tool.name in shown


def _chosen(source: ToolSource, key: str, names: dict[str, str]) -> set[str]:
    """The tools that one of a source's lists picks."""
    patterns = getattr(source, key)
    if isinstance(patterns, bool):
        return set(names) if patterns else set()
    return {name for pattern in patterns for name in _named(source, key, pattern, names)}


def _named(source: ToolSource, key: str, pattern: str, names: dict[str, str]) -> list[str]:
    """The tools that a pattern picks, by their own names or else by those that the model sees."""
    found = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
    found = found or [name for name, seen in names.items() if fnmatchcase(seen, pattern)]
    if not found:
        raise BadInput(f'{source.label}: {key} names "{pattern}", which is no tool of it; {suggest(pattern, names)}')
    return found
