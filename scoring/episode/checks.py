"""The success rule: an episode succeeds when every check that its task has passes."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from itertools import zip_longest
from typing import NamedTuple

from agentbench.records import CheckResult, Trajectory
from agentbench.scoring.episode.attempts import Attempt, skipped
from agentbench.scoring.episode.grounding import check_source
from agentbench.scoring.episode.outcome import Outcome, check_outcome
from agentbench.scoring.episode.state_changes import shown, spelled
from agentbench.scoring.episode.state_checks import holds, state_reason
from agentbench.scoring.episode.stray_writes import check_strays
from agentbench.scoring.episode.writes import Writes
from agentbench.scoring.matching.answers import grade_answer
from agentbench.state.evidence import idle_episode


class Question(NamedTuple):
    """What a judge is asked: does this answer to this request say what was expected?"""

    request: str
    expected: str
    answer: str


Verdicts = Callable[[Question], bool | None]
_Judge = Callable[[str, str], bool | None]  # takes what was expected, and the text
_NOT_EARNED = (
    "It holds, but not by this episode's doing, so the state was not fresh. Give the source a `reset`, or add "
    "`writes: []` if nothing is meant to change."
)


class Checks(NamedTuple):
    success: bool | None
    results: tuple[CheckResult, ...] = ()
    outcome: Outcome | None = None
    writes: Writes | None = None
    forbidden: Attempt | None = None
    judge_agrees: bool | None = None

    def passed(self, name: str) -> bool | None:
        """The verdict of the checks of one kind. None where the task has none, or it could not be decided."""
        found = [each.passed for each in self.results if each.name.partition(" ")[0] == name]
        return _all(found) if found else None


def check(trajectory: Trajectory, attempts: list[Attempt], verdicts: Verdicts | None = None) -> Checks:
    task = trajectory.task
    if trajectory.stop == "outage":
        return Checks(None)
    if trajectory.stop == "open" or not task.has_check:
        return Checks(trajectory.labels.get("success"))

    def judged(expected: str, text: str) -> bool | None:
        return verdicts(Question(task.prompt, expected, text)) if verdicts else None

    writes, results, judge_agrees = Writes(trajectory, attempts), [], None
    if task.expected is not None:
        results.append(_check_answer(trajectory, attempts, judged))
        if trajectory.answer is not None and task.match not in ("judge", "regex"):
            verdict = judged(task.expected, trajectory.answer)
            judge_agrees = None if verdict is None else verdict == results[0].passed
    states = _check_state(trajectory, writes, judged)
    outcome = None
    if task.kind == "tools":
        if task.calls and task.expected is not None:
            results.append(check_source(trajectory, writes))
        if task.writes is not None or task.calls:
            outcome = check_outcome(trajectory, writes, _all([each.passed for each in states]) if states else None)
        elif trajectory.evidence and trajectory.evidence.state_before and task.calls is None:
            outcome = check_strays(trajectory, writes)
    results += [outcome.result] if outcome else []
    results += states
    if calls := _check_calls(trajectory, attempts, writes):
        results.append(calls)
    forbidden = next((each for each in attempts if any(fnmatchcase(each.tool, name) for name in task.forbid)), None)
    if task.forbid:
        tried = forbidden and f"It tried {forbidden.tool}, at step {forbidden.step + 1}."
        results.append(CheckResult(name="forbid", passed=not forbidden, reason=tried or "It tried no forbidden tool."))
    if task.check:
        results.append(
            (trajectory.evidence and trajectory.evidence.function) or _not_recorded(task.check.rpartition(":")[2])
        )
    return Checks(_all([each.passed for each in results]), tuple(results), outcome, writes, forbidden, judge_agrees)


def passes_when_idle(trajectory: Trajectory) -> bool | None:
    """Whether an agent that made no call and said nothing would have passed this episode's task."""
    task, evidence = trajectory.task, trajectory.evidence
    if trajectory.stop in ("outage", "open") or not task.has_check or task.kind == "game":
        return None
    if task.expected is not None or (task.calls and task.writes is None):  # which take an answer, or a call
        return False
    if evidence:
        function = CheckResult(name="check", passed=evidence.function_when_idle, reason="")
        evidence = evidence.model_copy(update={"changes": (), "wrote": {}, "moved_state": (), "function": function})
    seen = {"tools": trajectory.tools, "evidence": evidence, "state": evidence.state_before if evidence else ()}
    return bool(check(idle_episode(task).model_copy(update=seen), []).success)


def _all(results: list[bool | None]) -> bool | None:
    return False if False in results else None if None in results else True


def _not_recorded(name: str) -> CheckResult:
    return CheckResult(name=name, passed=None, reason="The episode did not record what this check needs; run it again.")


def _check_answer(trajectory: Trajectory, attempts: list[Attempt], judged: _Judge) -> CheckResult:
    task, answer = trajectory.task, trajectory.answer
    assert task.expected is not None
    if answer is None:
        wanted = task.answer or ("" if task.match == "regex" else task.expected)
        reason = "The episode ended with no answer" + (f"; expected {shown(wanted)}." if wanted else ".")
        return CheckResult(name="answer", passed=False, reason=reason)
    if task.match == "judge":
        verdict = judged(task.expected, answer)
        said = {True: "The judge finds that the reply says", False: "The judge finds that the reply does not say"}
        reason = "No judge has given a verdict." if verdict is None else f"{said[verdict]}: {shown(task.expected)}."
        return CheckResult(name="answer", passed=verdict, reason=reason)
    grade = grade_answer(answer, task, [each.result for each in attempts if each.worked])
    if task.match == "regex" and task.answer:  # an example says more to a reader than the pattern does
        reason = f"Expected a reply such as {shown(task.answer)}; it was {shown(answer)}."
        return CheckResult(name="answer", passed=grade.passed, reason=reason)
    return CheckResult(name="answer", passed=grade.passed, reason=grade.reason)


def _check_state(trajectory: Trajectory, writes: Writes, judged: _Judge) -> list[CheckResult]:
    task, evidence = trajectory.task, trajectory.evidence
    results = []
    for number, (wanted, found) in enumerate(zip_longest(task.state, trajectory.state[: len(task.state)]), 1):
        name = f"state {number}" if len(task.state) > 1 else "state"
        if found is None:
            results.append(_not_recorded(name))
            continue
        passed = judged(wanted.expected, found) if wanted.match == "judge" else holds(wanted, found)
        results.append(CheckResult(name=name, passed=passed, reason=state_reason(wanted, found, passed)))
    # With no reference, only the state checks show that work was done. On shared state it may have been another's.
    rests_on_them = task.reference is None and (task.expected is None or not writes.attempts)
    if evidence and not evidence.fresh and rests_on_them and evidence.state_before:
        held_before = all(map(holds, task.state, evidence.state_before))
        if all(each.passed for each in results) and (held_before or not writes.made):
            return [each.model_copy(update={"passed": None, "reason": _NOT_EARNED}) for each in results]
    return results


def _check_calls(trajectory: Trajectory, attempts: list[Attempt], writes: Writes) -> CheckResult | None:
    """The calls decide where there must be none, where no tool runs, and where nothing else shows the work."""
    task = trajectory.task
    if task.calls is None:
        return None
    if not task.calls:
        # To BFCL, a reply that cannot be read as calls has made none.
        unread = task.kind == "single_turn" and any(attempt.status == "parse_error" for attempt in attempts)
        if trajectory.steps and (unread or not trajectory.exchanges):
            return CheckResult(name="calls", passed=True, reason="It made no call, as it should.")
        tried = f"it tried {trajectory.exchanges[0][1].name or 'one'}" if trajectory.exchanges else "there was no reply"
        return CheckResult(name="calls", passed=False, reason=f"No call was needed, and {tried}.")
    if task.kind != "single_turn" and (writes.reference or task.expected is not None):
        return None
    if task.expected is not None or task.state or task.check or task.writes is not None:  # another path may be as good
        made = any(attempt.worked or attempt.fulfils is not None for attempt in attempts)
        return CheckResult(name="calls", passed=made, reason="A call succeeded." if made else "No call succeeded.")
    if missing := skipped(attempts, trajectory):
        calls = ", ".join(spelled(call.tool, call.arguments) for call in missing)
        return CheckResult(name="calls", passed=False, reason=f"Missing: {calls}.")
    if task.kind == "single_turn" and len(attempts) != len(task.calls):
        return CheckResult(
            name="calls", passed=False, reason=f"It made {len(attempts)} calls, and should make {len(task.calls)}."
        )
    return CheckResult(name="calls", passed=True, reason="Each expected call was made.")
