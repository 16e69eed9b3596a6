"""Gathers what an episode's checks need while its tools are still open, and stores it with the trajectory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Literal

from agentbench.records import Evidence, Message, Reply, Step, Task, Trajectory
from agentbench.state.bookkeeping import real
from agentbench.state.changes import agreed, net_changes
from agentbench.state.diff import Path, canonical, differences
from agentbench.state.reference import NOT_FRESH, Reference, References, left_behind
from agentbench.state.watch import Play, WatchedCall, Watcher
from agentbench.suites.suite import Suite
from agentbench.tools.effects import effect
from agentbench.tools.session import Session, ToolSession
from agentbench.tools.source import Snapshot
from agentbench.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from agentbench.sandboxes.box import Box


def idle_episode(task: Task) -> Trajectory:
    """An episode that makes no call and says nothing."""
    return Trajectory(
        id="idle", task=task, steps=(Step(reply=Reply(message=Message(role="assistant"))),), stop="answer"
    )


class EvidenceCollector:
    """Opens one episode's session, runs the task's setup, watches each call, and attaches the evidence at the end."""

    def __init__(self, task: Task, suite: Suite, toolbox: Toolbox, references: References) -> None:
        self._task, self._suite, self._toolbox, self._references = task, suite, toolbox, references
        self._reference = Reference()
        self._when_idle: bool | None = None
        self._arrival: Snapshot = {}  # the state before the task's setup
        self._watcher: Watcher | None = None

    @asynccontextmanager
    async def session(self, box: "Box | None") -> AsyncIterator[Session]:
        task, references = self._task, self._references
        self._reference = await references.of(task, self._suite, self._toolbox)
        if task.check:
            self._when_idle = await references.passes_when_idle(task, self._suite, self._toolbox, idle_episode(task))
        async with self._toolbox.session(box) as session:
            if task.kind == "single_turn" or not (task.reference is not None or task.state or task.setup or task.check):
                yield session
                return
            watcher = Watcher(session, task, self._reference.panel, blind=references.leaky or task.kind == "game")
            await references.note_first(watcher)
            self._arrival = await watcher.look(with_panel=False) if task.setup else {}
            await watcher.set_up()
            await watcher.begin()
            self._watcher = watcher
            yield watcher

    async def attach(self, trajectory: Trajectory) -> Trajectory:
        """Adds the evidence. The session must still be open, since a check function calls tools."""
        if self._watcher is None or trajectory.stop == "outage":
            return trajectory
        evidence = self._evidence(self._watcher)
        wrote = {call.route.tool.name for call in self._watcher.calls if evidence.wrote.get(call.id)}
        tools = tuple(
            tool.model_copy(update={"read_only": False, "writes": True})
            if tool.name in wrote | self._references.writers and effect(tool) != "writes"
            else tool
            for tool in trajectory.tools
        )
        trajectory = trajectory.model_copy(update={"tools": tools, "evidence": evidence})
        if self._task.check:
            verdict = await self._references.function(self._task, self._suite)(trajectory, self._watcher.session)
            evidence = evidence.model_copy(update={"function": verdict, "function_when_idle": self._when_idle})
        return trajectory.model_copy(update={"evidence": evidence})

    def _evidence(self, watcher: Watcher) -> Evidence:
        reference, plays = self._reference, self._reference.plays
        play = watcher.summary()
        ignored = self._references.ignored(plays[0].calls if plays else (), play.calls) | reference.volatile
        writers = self._references.writers.union(*(each.writers(ignored) for each in (play, *plays[:1])))
        expected = agreed(net_changes(plays[0], ignored), net_changes(plays[-1], ignored)) if plays else None
        if self._task.reference == () and (self._toolbox.serial or self._is_fresh(watcher.session)):
            expected = ()
        seen = {call.id: self._wrote(call, play, ignored, writers) for call in watcher.calls}
        return Evidence(
            seen_by=_means(watcher),
            changes=net_changes(play, ignored),
            expected=expected,
            wrote={call_id: wrote for call_id, wrote in seen.items() if wrote is not None},
            reference_wrote=self._reference_wrote(ignored, writers),
            answer_in_results=reference.answer_in_results,
            state_before=watcher.state_before,
            moved_state=tuple(call.id for call in watcher.calls if call.moved_state),
            fresh=self._is_fresh(watcher.session),
            already_done=self._already_done(watcher, ignored),
            problem=watcher.problem or reference.problem,
        )

    def _wrote(self, call: WatchedCall, play: Play, ignored: set[Path], writers: set[str]) -> bool | None:
        """A call that shows no change may have written where nothing sees it, unless its tool's writes are seen."""
        if call.route.source.needs_sandbox:
            return False  # the box is the agent's to work in
        if real(call.changes, ignored):
            return True
        source, name = call.route.source, call.route.tool.name
        in_sight = call.route.index in play.in_sight
        in_reference = any(each.tool == name for each in self._task.reference or ())
        return False if in_sight and (name in writers or (source.snapshot and not in_reference)) else None

    def _reference_wrote(self, ignored: set[Path], writers: set[str]) -> tuple[bool | None, ...]:
        if not (plays := self._reference.plays):
            routes = [self._toolbox.routes.get(call.tool) for call in self._task.reference or ()]
            return tuple(False if route and route.source.needs_sandbox else None for route in routes)
        seen = [(call, self._wrote(call, plays[0], ignored, writers)) for call in plays[0].calls]
        return tuple(False if wrote is None and call.failed else wrote for call, wrote in seen)

    def _is_fresh(self, session: ToolSession) -> bool:
        """A server that is started anew may still read the file that the last one wrote."""
        writing = (route for route in session.shown.values() if effect(route.tool) in ("unknown", "writes"))
        return not self._references.leaky and all(
            route.source.reset or (route.tool.name in self._toolbox.fresh and not route.source.external)
            for route in writing
        )

    def _already_done(self, watcher: Watcher, ignored: set[Path]) -> str | None:
        task, references, plays = self._task, self._references, self._reference.plays
        if plays:
            made = real(plays[0].changes, ignored)
            if made and left_behind(made, differences(references.first, self._arrival or watcher.start)):
                return "an earlier episode had made the same change, and it was not reset"
            return self._reference.idle
        earlier = references.made.intersection(_key(call.tool, call.arguments) for call in task.reference or ())
        references.made |= {
            _key(call.route.tool.name, call.arguments)
            for call in watcher.calls
            if call.effect == "writes" and not call.failed and call.route.tool.name not in self._toolbox.fresh
        }
        if references.leaky:
            return NOT_FRESH
        return (
            "an earlier episode had made the same write on shared state; give the source a `reset`" if earlier else None
        )


def _key(tool: str, arguments: dict[str, Any]) -> str:
    return canonical([tool, arguments])


def _means(watcher: Watcher) -> tuple[Literal["state", "snapshot", "reads"], ...]:
    hooked = {route.index for route in watcher.session.reachable.values() if route.source.snapshot}
    has_variables = any(not name.endswith(")") for name in watcher.start)
    means: dict[Literal["state", "snapshot", "reads"], object] = {
        "state": has_variables,
        "snapshot": hooked & watcher.sources.keys(),
        "reads": watcher.panel,
    }
    return tuple(name for name, used in means.items() if used)
