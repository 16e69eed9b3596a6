"""The outcome check: the world must end as the reference leaves it, with nothing missing and nothing else changed.

Changes that were seen are compared as changes, so any way to them passes. Writes that nothing could see are compared as
calls. docs/checks.md has the rules.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agentbench.records import CheckResult, Evidence, ExpectedCall, Trajectory
from agentbench.scoring.episode.attempts import Attempt
from agentbench.scoring.episode.call_matching import edits_of, merged, stands_in_for, targets
from agentbench.scoring.episode.state_changes import explain, spelled, unmatched
from agentbench.scoring.episode.writes import Writes

NAME = "outcome"
_MOST_SENTENCES = 4
_MEANS = {"state": "the tools' state", "snapshot": "the source's snapshot", "reads": "what the reading tools show"}
_ALREADY = re.compile(r"(?i)\b(already|409)\b")


@dataclass
class Outcome:
    faults: list[str] = field(default_factory=list)  # in words
    damage: list[Attempt] = field(default_factory=list)  # the calls whose writes nobody asked for
    missing: list[ExpectedCall] = field(default_factory=list)  # the reference's writes that no call stands for
    undone: bool = False  # something that had to change did not
    means: list[str] = field(default_factory=list)
    doubt: str | None = None  # why nothing can be concluded
    all_clear: str = "Nothing is missing, and nothing else changed."

    @property
    def result(self) -> CheckResult:
        evidence = f"Evidence: {' and '.join(self.means)}."
        if self.doubt:
            return CheckResult(name=NAME, passed=None, reason=f"The outcome cannot be told: {self.doubt}.")
        if not self.faults:
            return CheckResult(name=NAME, passed=True, reason=f"{self.all_clear} {evidence}")
        more = len(self.faults) - _MOST_SENTENCES
        told = [*self.faults[:_MOST_SENTENCES], *([f"And {more:,} more."] if more > 0 else []), evidence]
        return CheckResult(name=NAME, passed=False, reason=" ".join(told))


def check_outcome(trajectory: Trajectory, writes: Writes, state_holds: bool | None) -> Outcome:
    """`state_holds` is the verdict of the task's state checks, if it has any."""
    evidence = trajectory.evidence or Evidence()
    if evidence.problem:
        return Outcome(doubt=evidence.problem)
    outcome, compared = Outcome(), evidence.expected is not None and bool(evidence.seen_by)
    if compared:
        outcome.means = [_MEANS[name] for name in evidence.seen_by]
        if not writes.repeats_the_reference:
            _compare_changes(evidence, writes, outcome)
    _compare_calls(evidence, writes, outcome, compared, bool(state_holds))
    if outcome.undone and not outcome.damage and writes.attempts:
        outcome.doubt = _done_before(trajectory, writes, outcome, bool(state_holds))
    if compared and evidence.already_done and not evidence.expected and not writes.reference and not outcome.faults:
        outcome.doubt = None if _repeats_the_idle_reference(trajectory, writes) else evidence.already_done
    if not outcome.faults and trajectory.task.writes == () and trajectory.stop != "answer":
        outcome.faults.append("The episode was cut off, so it never decided to leave things as they are.")
    return outcome


def stray_sentence(attempt: Attempt) -> str:
    return f"Stray: {spelled(attempt.tool, attempt.arguments)}, at step {attempt.step + 1}."


def _repeats_the_idle_reference(trajectory: Trajectory, writes: Writes) -> bool:
    calls = trajectory.task.reference or ()
    return all(any(each.worked and writes.fits(each, call) for each in writes.attempts) for call in calls)


def _compare_changes(evidence: Evidence, writes: Writes, outcome: Outcome) -> None:
    missing, stray = unmatched(evidence.expected or (), evidence.changes)
    outcome.faults += explain(missing, stray)
    outcome.damage += [each for each in writes.attempts if each.id in {change.call_id for change in stray}]
    if missing:
        outcome.undone = True
        outcome.missing += [
            call for at, (call, seen) in enumerate(writes.reference) if seen and at not in writes.paired
        ]


def _compare_calls(evidence: Evidence, writes: Writes, outcome: Outcome, compared: bool, state_holds: bool) -> None:
    """Covers the writes whose changes were not compared, on either side."""
    wanted = {at: write.call for at, write in enumerate(writes.reference) if not (compared and write.seen)}
    unmade = [call for at, call in wanted.items() if at not in writes.paired]
    extra = [each for each in writes.made if each not in writes.paired.values() and not writes.is_harmless_repeat(each)]
    if compared:
        extra = [each for each in extra if not _was_compared(each, writes, evidence)]
    if unmade or extra:
        unmade, extra = _less_other_ways(unmade, extra, list(wanted.values()), writes)
    by_the_checks = [each for each in extra if _moved_state(each, evidence) and _is_on_target(each, writes, evidence)]
    other_tools = {each.tool for each in by_the_checks}.isdisjoint(call.tool for call in unmade)
    if unmade and state_holds and by_the_checks and other_tools:
        unmade, extra = [], [each for each in extra if each not in by_the_checks]
        outcome.means.append("the state checks")
    if not compared or wanted or extra:
        outcome.means.append("the calls that succeeded")
    outcome.faults += [f"Missing: no call did what {spelled(call.tool, call.arguments)} does." for call in unmade]
    outcome.faults += [stray_sentence(each) for each in extra if each not in outcome.damage]
    outcome.missing += unmade
    outcome.damage += extra
    outcome.undone |= bool(unmade)


def _was_compared(attempt: Attempt, writes: Writes, evidence: Evidence) -> bool:
    """Reading tools show only a part, so a write that they show must also be about the task's own things."""
    in_full = "reads" not in evidence.seen_by
    return bool(evidence.wrote.get(attempt.id)) and (in_full or _is_on_target(attempt, writes, evidence))


def _less_other_ways(
    unmade: list[ExpectedCall], extra: list[Attempt], wanted: Sequence[ExpectedCall], writes: Writes
) -> tuple[list[ExpectedCall], list[Attempt]]:
    """Pairs off what another tool stood in for, and edits that were split, joined or corrected."""
    for call in list(unmade):
        if other := next((each for each in extra if stands_in_for(each, call)), None):
            unmade, extra = [each for each in unmade if each is not call], [each for each in extra if each is not other]
    for call in wanted:
        calls, attempts = edits_of(call, wanted), edits_of(call, writes.made)
        if not attempts:
            continue
        whole = replace(attempts[-1], arguments=merged(attempts))
        if writes.fits(whole, ExpectedCall(tool=call.tool, arguments=merged(calls))):
            unmade, extra = [each for each in unmade if each not in calls], [e for e in extra if e not in attempts]
    return unmade, extra


def _moved_state(attempt: Attempt, evidence: Evidence) -> bool:
    """A run of format 1 did not record which call moved a state check."""
    return attempt.id in evidence.moved_state or not evidence.state_before


def _is_on_target(attempt: Attempt, writes: Writes, evidence: Evidence) -> bool:
    """Whether every id that a call names is one that the reference names or changes, or that the episode made."""
    changes: Sequence[object] = [[each.path, each.before, each.after] for each in evidence.expected or ()]
    created = [each.result for each in writes.made if each.round < attempt.round]
    known = json.dumps([[call.arguments for call, _ in writes.reference], changes, created], ensure_ascii=False)
    return all(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", known) for value in targets(attempt.arguments))


def _done_before(trajectory: Trajectory, writes: Writes, outcome: Outcome, state_holds: bool) -> str | None:
    """An agent that looks, and finds its work done, has neither failed nor shown anything."""
    evidence = trajectory.evidence or Evidence()
    # Where the state was not seen, the agent must have noticed, or a false claim of success would go uncounted.
    if evidence.already_done and (evidence.expected or _ALREADY.search(trajectory.answer or "")):
        return evidence.already_done
    if trajectory.evidence is None or evidence.fresh:
        return None
    if state_holds and evidence.state_before and not evidence.moved_state:
        return "the state checks held before the episode began, so the state was not fresh; give the source a `reset`"
    refusals = (each.result for each in writes.attempts for call in outcome.missing if writes.fits(each, call))
    if any(map(_ALREADY.search, refusals)):
        return "the right write was refused as done already, so the state was not fresh; give the source a `reset`"
    return None
