"""Plays each task's reference calls on fresh or reset state, to learn how the world must end."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agentbench.records import ExpectedCall, StateChange, Task, Trajectory
from agentbench.state.bookkeeping import bookkeeping, holding_the_work, real
from agentbench.state.changes import ANY, agreed, net_changes
from agentbench.state.check_function import CheckFunction
from agentbench.state.diff import Difference, Path, canonical, differences
from agentbench.state.panel import is_complete, reading_panel
from agentbench.state.watch import Play, SetupFailed, WatchedCall, Watcher, shorten
from agentbench.suites.suite import Suite
from agentbench.tools.effects import call_effect, is_idempotent
from agentbench.tools.source import Snapshot
from agentbench.tools.toolbox import Toolbox

NOT_FRESH = "what one episode writes is still there in the next, so the state is not fresh; give the source a `reset`"


@dataclass(frozen=True)
class Reference:
    """What playing one task's reference showed. With no `plays`, it could not be played or compared."""

    plays: tuple[Play, ...] = ()  # a second shows which values are random
    panel: Sequence[ExpectedCall] = ()
    volatile: frozenset[Path] = frozenset()  # the places that change with no call, such as a server's clock
    answer_in_results: bool | None = None
    state: tuple[str, ...] = ()  # the results of the task's state checks after it
    failure: str | None = None  # a call of it failed
    idle: str | None = None  # its writes changed nothing that can be seen
    problem: str | None = None  # the setup failed, or the state could not be read

    @property
    def changed_something(self) -> bool:
        return len(self.plays) > 1  # only then is it played twice


@dataclass
class References:
    """A suite's references, each played once however many episodes and toolboxes use it."""

    writers: set[str] = field(default_factory=set)  # the tools that were seen to change the state
    work: set[Path] = field(default_factory=set)  # places that look like bookkeeping, and hold a reference's work
    first: Snapshot = field(default_factory=dict)  # the state as it was first seen
    leaky: bool = False  # the state claims to be fresh or reset, and is not
    made: set[str] = field(default_factory=set)  # the writes that this run's episodes have made on shared state
    not_isolated: bool = False  # sessions that are open at once see each other's writes
    sessions: int = 0  # opened for references
    _played: dict[str, Reference] = field(default_factory=dict)
    _functions: dict[str, CheckFunction] = field(default_factory=dict)
    _idle_verdicts: dict[str, bool | None] = field(default_factory=dict)
    _surveyed: bool = False
    _locks: dict[Toolbox, defaultdict[str, asyncio.Lock]] = field(default_factory=dict)

    async def of(self, task: Task, suite: Suite, toolbox: Toolbox) -> Reference:
        """Never call this inside a session: on state that a hook resets, sessions take turns."""
        if (task.reference is None and not task.setup) or task.kind != "tools":
            return Reference()
        if toolbox not in self._locks:  # a lock belongs to one event loop
            self._locks = {toolbox: defaultdict(asyncio.Lock)}
        locks = self._locks[toolbox]
        async with locks[""]:
            if not self._surveyed:
                await self._survey(suite, toolbox)
                self._surveyed = True
        toolbox.serial |= self.not_isolated
        async with locks[f"task {task.id}"]:
            reference = await self._reference(task, toolbox)
        return Reference() if self.leaky else reference

    def ignored(self, reference: Sequence[WatchedCall], episode: Sequence[WatchedCall] = ()) -> set[Path]:
        """The places whose changes do not count, in a task with these calls."""
        suspected = bookkeeping([*reference, *episode], self.first)
        return suspected - holding_the_work(reference, suspected) - self.work

    def function(self, task: Task, suite: Suite) -> CheckFunction:
        assert task.check is not None
        if task.check not in self._functions:
            self._functions[task.check] = CheckFunction(task.check, suite.folder, suite.place(task))
        return self._functions[task.check]

    async def passes_when_idle(self, task: Task, suite: Suite, toolbox: Toolbox, idle: Trajectory) -> bool | None:
        """The verdict of the task's check function on an episode in which nothing is done."""
        if task.id not in self._idle_verdicts and not toolbox.needs_sandbox:
            async with toolbox.session() as session:
                if toolbox.fresh.issuperset(call.tool for call in task.setup):
                    await Watcher(session, task).set_up()
                self._idle_verdicts[task.id] = (await self.function(task, suite)(idle, session)).passed
        return self._idle_verdicts.get(task.id)

    async def _survey(self, suite: Suite, toolbox: Toolbox) -> None:
        """Plays one task of each tool, so that what is known of a tool does not depend on which tasks are run."""
        tried: set[str] = set()
        for task in suite.tasks:
            if task.kind != "single_turn" and (tools := {call.tool for call in _writes(task, toolbox)} - tried):
                tried |= tools
                reference = await self._reference(task, toolbox)
                for play in reference.plays[:1]:
                    self.work |= holding_the_work(play.calls, bookkeeping(play.calls, self.first))
                    self.writers |= play.writers(self.ignored(play.calls))
                if reference.panel and not (toolbox.serial or self.not_isolated):
                    self.not_isolated = await self._shows_in_another_session(task, toolbox, reference)

    async def _shows_in_another_session(self, task: Task, toolbox: Toolbox, reference: Reference) -> bool:
        """As where each new instance of a class writes the same file afresh."""
        async with toolbox.session() as session:
            bystander = Watcher(session, task, reference.panel, blind=True)
            before = await bystander.look()
            await self._play(task, toolbox, ())
            return bool(left_behind(reference.plays[0].changes, differences(before, await bystander.look())))

    async def _reference(self, task: Task, toolbox: Toolbox) -> Reference:
        key = repr((task.setup, task.calls, task.writes, task.state, task.expected))
        if key not in self._played:
            try:
                self._played[key] = (
                    await self._play_out(task, toolbox) if self._can_play(task, toolbox) else Reference()
                )
            except SetupFailed as failure:
                self._played[key] = Reference(problem=str(failure))
        return self._played[key]

    def _can_play(self, task: Task, toolbox: Toolbox) -> bool:
        """Only on state that is put back afterwards. Look-ups on a server are not worth a session of their own."""
        calls = (*task.setup, *(task.reference or ()))
        if self.leaky or toolbox.needs_sandbox or not all(call.tool in toolbox.routes for call in calls):
            return False
        routes = [toolbox.routes[call.tool] for call in calls]
        safe = all(route.tool.name in toolbox.fresh or route.tool.read_only for route in routes)
        needed = task.setup or _writes(task, toolbox) or any(route.source.observable for route in routes)
        sends = any(route.tool.outbound and route.tool.name not in toolbox.fresh for route in routes)
        restored = any(route.tool.name in toolbox.fresh for route in routes)
        return bool(safe and needed and restored and not sends) and all(is_complete(c, toolbox.routes) for c in calls)

    async def _play_out(self, task: Task, toolbox: Toolbox) -> Reference:
        behind_a_server = [call for call in _writes(task, toolbox) if not toolbox.routes[call.tool].source.observable]
        panel = reading_panel(task, behind_a_server, toolbox.routes) if behind_a_server else []
        watcher, volatile = await self._play(task, toolbox, panel)
        ignored = self.ignored(watcher.calls) | volatile
        unseen = [  # such as a write of a Python tool to a file
            ExpectedCall(tool=call.route.tool.name, arguments=call.arguments)
            for call in watcher.calls
            if call.effect == "writes" and not call.failed and not real(call.changes, ignored)
        ]
        if unseen and not panel and (panel := reading_panel(task, unseen, toolbox.routes)):
            watcher, volatile = await self._play(task, toolbox, panel)
            ignored = self.ignored(watcher.calls) | volatile
        if watcher.problem:
            return Reference(problem=watcher.problem)
        play = watcher.summary()
        found = Reference(answer_in_results=_holds_answer(task, play), state=watcher.state, failure=_failure(play))
        if not (changes := net_changes(play, ignored)):
            idle = _idleness(task, play) if watcher.start else None
            return replace(found, plays=(play,), panel=panel, volatile=frozenset(volatile), idle=idle)

        again, more = await self._play(task, toolbox, panel)
        replay = again.summary()
        common = agreed(changes, net_changes(replay, ignored | more))
        made = real(play.changes, ignored)
        left = left_behind(made, differences(watcher.start, again.start))
        # Episodes that take turns can still be compared where a list that is never reset only grows.
        self.leaky |= bool(left) and (common is None or (len(left) == len(made) and not toolbox.serial))
        if common is None or any(_is_lost(play, *pair) for pair in zip(changes, common, strict=True)):
            return found
        return replace(found, plays=(play, replay), panel=panel, volatile=frozenset(volatile | more))

    async def _play(self, task: Task, toolbox: Toolbox, panel: Sequence[ExpectedCall]) -> tuple[Watcher, set[Path]]:
        self.sessions += 1
        async with toolbox.session() as session:
            watcher = Watcher(session, task, panel)
            await self.note_first(watcher)
            await watcher.set_up()
            await watcher.begin()
            earlier = watcher.start
            watcher.start = watcher.end = await watcher.look()
            await watcher.play(task.reference or ())
        return watcher, {change.place for change in differences(earlier, watcher.start)}

    async def note_first(self, watcher: Watcher) -> None:
        if not self.first:
            self.first = await watcher.look(with_panel=False)


def left_behind(made: Sequence[Difference], found: Sequence[Difference]) -> list[Difference]:
    """Those of the changes `made` that another session's start shows already."""
    there = {canonical([each.kind, each.path, each.before, each.after]) for each in found}
    return [each for each in made if canonical([each.kind, each.path, each.before, each.after]) in there]


def _writes(task: Task, toolbox: Toolbox) -> list[ExpectedCall]:
    """The reference calls that may write."""
    known = (call for call in task.reference or () if call.tool in toolbox.routes)
    return [
        call
        for call in known
        if task.writes or call_effect(toolbox.routes[call.tool].tool, call.arguments) in ("unknown", "writes")
    ]


def _holds_answer(task: Task, play: Play) -> bool | None:
    if task.expected is None or not task.calls or task.writes is not None:
        return None
    whole = re.compile(rf"(?<![\w.]){re.escape(task.expected)}(?!\w|\.\d)", re.IGNORECASE)
    return any(whole.search(call.result.content) for call in play.calls)


def _failure(play: Play) -> str | None:
    failed = next((call for call in play.calls if call.result.status != "ok"), None)
    if failed is None:
        return None
    return f"its reference call {failed.route.tool.name} fails: {shorten(failed.result.content)}"


def _idleness(task: Task, play: Play) -> str | None:
    """A send or a charge may act where nothing sees it. A close or an edit that shows no change made none."""
    made = [call for call in play.calls if (task.writes or call.effect == "writes") and call.result.status == "ok"]
    writes = [call for call in made if call.failed or call.effect != "writes" or is_idempotent(call.route.original)]
    if not writes:
        return None
    tool, result = writes[0].route.tool.name, shorten(writes[0].result.content)
    return f"its reference call {tool} changes nothing, and returns: {result}"


def _is_lost(play: Play, played: StateChange, common: StateChange) -> bool:
    """Whether a line of text mixes something random with what was asked for, so that a wildcard would hide both."""
    given = (text for call in play.calls for text in call.given if len(text) > 2)
    return common.after == ANY and any(text in str(played.after).casefold() for text in given)
