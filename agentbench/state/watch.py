"""A session that takes a snapshot after each call, and so knows what every call changed."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agentbench.errors import Outage
from agentbench.inputs.json_text import json_or_text, leaves
from agentbench.records import Call, ExpectedCall, Message, Task
from agentbench.state.diff import Difference, Path, differences
from agentbench.tools.effects import Effect, call_effect, effect
from agentbench.tools.results import reports_failure
from agentbench.tools.session import Route, ToolSession
from agentbench.tools.snapshots import of_result
from agentbench.tools.source import Snapshot, ToolError

_QUOTED = 200  # characters of a result in a message


@dataclass(frozen=True)
class WatchedCall:
    id: str
    route: Route
    arguments: dict[str, Any]
    result: Message
    changes: list[Difference]
    ended: float  # by the clock
    moved_state: bool  # a state check gave another result after it

    @cached_property
    def effect(self) -> Effect:
        return call_effect(self.route.tool, self.arguments)

    @cached_property
    def failed(self) -> bool:
        return self.result.status != "ok" or reports_failure(self.result.content)

    @cached_property
    def given(self) -> set[str]:
        """The values of its arguments, as folded text."""
        return {folded(value) for _, value in leaves(self.arguments)}


@dataclass(frozen=True)
class Play:
    """What some calls did, from the start of a session to its end."""

    calls: Sequence[WatchedCall]
    changes: Sequence[Difference]  # in all
    in_sight: frozenset[int]  # the sources whose whole state was seen
    scrub: Callable[[str], str]

    def writers(self, ignored: set[Path]) -> set[str]:
        """The tools whose writes show in their source's state itself, so that a call with no change made none."""
        seen = (call for call in self.calls if call.route.index in self.in_sight)
        return {call.route.tool.name for call in seen if any(each.place not in ignored for each in call.changes)}


def shorten(text: str) -> str:
    return text if len(text) <= _QUOTED else f"{text[:_QUOTED]}…"


def folded(value: Any) -> str:
    return str(value).removesuffix(".0").strip().casefold() if isinstance(value, float) else str(value).casefold()


class SetupFailed(Outage):
    pass


class Watcher:
    """`panel` holds reading calls that stand in for the state where that cannot be seen. `blind` takes no snapshot."""

    def __init__(
        self, session: ToolSession, task: Task, panel: Sequence[ExpectedCall] = (), blind: bool = False
    ) -> None:
        self.session, self.panel, self._task = session, panel, task
        self.calls: list[WatchedCall] = []
        self.state_before: tuple[str, ...] = ()
        self.start: Snapshot = {}
        self.end: Snapshot = {}
        self.problem: str | None = None
        self.sources = {} if blind or task.reference is None else dict(session.snapshots)
        self.state: tuple[str, ...] = ()  # the results of the task's state checks, as of the last write

    async def set_up(self) -> None:
        """Makes the task's setup calls."""
        for call in self._task.setup:
            result = await self.session.execute(call.tool, call.arguments)
            if result.status != "ok":
                raise SetupFailed(f"its setup call {call.tool} failed: {shorten(result.content)}")

    async def begin(self) -> None:
        self.state_before = self.state = await self._probe_state()
        self.start = self.end = await self.look()

    async def look(self, with_panel: bool = True) -> Snapshot:
        found: Snapshot = {}
        for call in self.panel if with_panel else ():
            result = await self.session.execute(call.tool, call.arguments)
            if result.status == "timeout":
                self.problem = f"{call.tool}, which shows the state, gave no result in time"
            shown = ", ".join(map(str, call.arguments.values()))
            found[f"{call.tool}({shown})"] = of_result(result.content if result.status == "ok" else "")
        for snapshot in self.sources.values():
            try:
                found |= await snapshot()
            except (ToolError, TimeoutError) as error:
                self.problem = self.session.scrub(f"the snapshot failed: {str(error) or 'no result in time'}")
        return found

    async def call(self, call: Call) -> Message:
        result = await self.session.call(call)
        arguments = json_or_text(call.arguments.strip() or "{}")
        if result.status in ("ok", "error", "timeout") and isinstance(arguments, dict):
            await self._record(call.id, call.name, arguments, result)
        return result

    async def probe(self, tool: str, arguments: Mapping[str, Any]) -> str:
        return await self.session.probe(tool, arguments)

    def summary(self) -> Play:
        in_sight = frozenset(() if self.panel else self.sources)
        return Play(self.calls, differences(self.start, self.end), in_sight, self.session.scrub)

    async def play(self, calls: Sequence[ExpectedCall]) -> None:
        for index, call in enumerate(calls):
            await self._record(
                str(index), call.tool, call.arguments, await self.session.execute(call.tool, call.arguments)
            )

    async def _record(self, call_id: str, tool: str, arguments: dict[str, Any], result: Message) -> None:
        ended, route = time.time(), self.session.reachable[tool]
        may_write = call_effect(route.tool, arguments) in ("unknown", "writes")
        state = await self._probe_state() if may_write else self.state
        before, self.end = self.end, self.end | await self.look(with_panel=may_write)
        moved, self.state = state != self.state, state
        self.calls.append(WatchedCall(call_id, route, arguments, result, differences(before, self.end), ended, moved))

    async def _probe_state(self) -> tuple[str, ...]:
        checks = self._task.state
        tools = [self.session.reachable[check.tool].tool for check in checks if check.tool in self.session.reachable]
        if self._task.kind == "game" or any(effect(tool) == "writes" for tool in tools):
            return ()  # such a check can be made only once, at the end
        return tuple([await self.session.probe(check.tool, check.arguments) for check in checks])
