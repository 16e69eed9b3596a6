"""Snapshots a session's state after each call, and so records what every call changed."""

import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agentbench.errors import BadInput, Outage, ToolError
from agentbench.inputs.json_text import json_or_text, leaves
from agentbench.records import Call, ExpectedCall, Message, Task
from agentbench.state.diff import Difference, StatePath, diff_snapshots
from agentbench.tools.effects import Effect, call_effect, call_may_write, effect
from agentbench.tools.results import reports_failure
from agentbench.tools.session import Route, ToolSession
from agentbench.tools.snapshots import snapshot_of_result
from agentbench.tools.source import Snapshot
from agentbench.turns import TurnTask

_MAX_QUOTED = 200  # characters of a result in a message


@dataclass(frozen=True)
class WatchedCall:
    id: str
    route: Route
    arguments: dict[str, Any]
    result: Message
    changes: list[Difference]
    ended: float  # Unix time
    moved_state: bool  # a state check gave another result after it

    @cached_property
    def effect(self) -> Effect:
        return call_effect(self.route.tool, self.arguments)

    @cached_property
    def failed(self) -> bool:
        return self.result.status != "ok" or reports_failure(self.result.content)

    @cached_property
    def inputs(self) -> set[str]:
        """The values of its arguments, as case-folded text."""
        return {fold_text(value) for _, value in leaves(self.arguments)}


@dataclass(frozen=True)
class Recording:
    """The calls of one session, a reference's or an episode's, and what they changed."""

    calls: Sequence[WatchedCall]
    changes: Sequence[Difference]  # net, from start to end
    observed_sources: frozenset[int]  # the sources whose whole state was seen
    scrub: Callable[[str], str]

    def writers(self, ignored: set[StatePath]) -> set[str]:
        """Return the tools whose writes show in a snapshot, so that a call of one with no change wrote nothing."""
        seen = (call for call in self.calls if call.route.index in self.observed_sources)
        return {call.route.tool.name for call in seen if any(change.pattern not in ignored for change in call.changes)}


def shorten(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]}…"


def fold_text(value: Any) -> str:
    return str(value).removesuffix(".0").strip().casefold() if isinstance(value, float) else str(value).casefold()


class SetupFailed(Outage):
    pass


class Watcher:
    """Records the changes of each call in a session. `read_backs` are read calls that stand in for hidden state."""

    def __init__(
        self, session: ToolSession, task: Task, read_backs: Sequence[ExpectedCall] = (), skip_snapshots: bool = False
    ) -> None:
        self.session, self.read_backs, self._task = session, read_backs, task
        self.calls: list[WatchedCall] = []
        self.state_before: tuple[str, ...] = ()
        self.start: Snapshot = {}
        self.end: Snapshot = {}
        self.problem: str | None = None
        self.snapshotters = {} if skip_snapshots or task.reference is None else dict(session.snapshots)
        self.state: tuple[str, ...] = ()  # the results of the task's state checks, as of the last write

    async def set_up(self) -> None:
        setup = self._task.setup
        required = len(setup) - (self._task.earlier_calls if isinstance(self._task, TurnTask) else 0)
        for call in setup[:required]:
            result = await self.session.execute(call.tool, call.arguments)
            if result.status != "ok":
                raise SetupFailed(f"its setup call {call.tool} failed: {shorten(result.content)}")
        for call in setup[required:]:
            with suppress(BadInput):  # one of a turn's `calls` may leave a required argument free
                await self.session.execute(call.tool, call.arguments)

    async def begin(self) -> None:
        self.state_before = self.state = await self._probe_state()
        self.start = self.end = await self.take_snapshot()

    async def take_snapshot(self, with_read_backs: bool = True) -> Snapshot:
        snapshot: Snapshot = {}
        for call in self.read_backs if with_read_backs else ():
            result = await self.session.execute(call.tool, call.arguments)
            if result.status == "timeout":
                self.problem = f"{call.tool}, which shows the state, gave no result in time"
            shown = ", ".join(map(str, call.arguments.values()))
            snapshot[f"{call.tool}({shown})"] = snapshot_of_result(result.content if result.status == "ok" else "")
        owners: dict[str, Hashable] = {}
        for index, snapshotter in reversed(self.snapshotters.items()):  # a later module shows those before it too
            owner = self.session.state_owners[index]
            try:
                for name, value in (await snapshotter()).items():
                    is_namesake = owners.setdefault(name, owner) != owner
                    snapshot.setdefault(f"{name} (source {index + 1})" if is_namesake else name, value)
            except (ToolError, TimeoutError) as error:
                self.problem = self.session.scrub(f"the snapshot failed: {str(error) or 'no result in time'}")
        return snapshot

    async def observe(self, call: Call, result: Message) -> None:
        """Record what a call that has just returned changed."""
        arguments = json_or_text(call.arguments.strip() or "{}")
        if result.status in ("ok", "error", "timeout") and isinstance(arguments, dict):
            await self._record(call.id, call.name, arguments, result)

    def recording(self) -> Recording:
        observed_sources = frozenset(() if self.read_backs else self.snapshotters)
        return Recording(self.calls, diff_snapshots(self.start, self.end), observed_sources, self.session.scrub)

    async def execute_all(self, calls: Sequence[ExpectedCall]) -> None:
        for index, call in enumerate(calls):
            result = await self.session.execute(call.tool, call.arguments)
            await self._record(str(index), call.tool, call.arguments, result)

    async def _record(self, call_id: str, tool: str, arguments: dict[str, Any], result: Message) -> None:
        ended, route = time.time(), self.session.reachable[tool]
        may_write = call_may_write(route.tool, arguments)
        state = await self._probe_state() if may_write else self.state
        before, after = self.end, self.end | await self.take_snapshot(with_read_backs=may_write)
        changes = diff_snapshots(before, after)
        self.calls.append(WatchedCall(call_id, route, arguments, result, changes, ended, state != self.state))
        self.end, self.state = after, state

    async def _probe_state(self) -> tuple[str, ...]:
        checks = self._task.state
        tools = [self.session.reachable[check.tool].tool for check in checks if check.tool in self.session.reachable]
        if self._task.kind == "game" or any(effect(tool) == "writes" for tool in tools):
            return ()  # such a check can be made only once, at the end
        return tuple([await self.session.probe(check.tool, check.arguments) for check in checks])
