"""Why an episode failed: the first fault from which it did not recover."""

import re
from itertools import takewhile
from typing import Literal, NamedTuple

from agentbench.records import Step, Trajectory
from agentbench.scoring.episode.attempts import Attempt, skipped, wrong_argument
from agentbench.scoring.episode.checks import Checks

Failure = Literal[
    "parse_error", "truncated", "unknown_tool", "wrong_tool", "malformed_arguments", "wrong_arguments", "no_call",
    "gave_up", "loop", "limit", "silent", "wrong_answer", "wrong_state", "failed_check",
]  # fmt: skip


class Remedy(NamedTuple):
    change: Literal["prompt", "schema", "setting", "model"]  # what to try first
    advice: str


REMEDIES: dict[Failure, Remedy] = {
    "parse_error": Remedy("prompt", "Show one whole call in the system prompt, or try another model.format."),
    "truncated": Remedy("setting", "Raise model.max_tokens, or ask for shorter replies."),
    "unknown_tool": Remedy("schema", "Give the tool the name that the model reaches for, or add the tool."),
    "wrong_tool": Remedy("schema", "Say in each description when to use that tool and not its look-alike."),
    "malformed_arguments": Remedy("schema", "Simplify the argument's type, and give an example in its description."),
    "wrong_arguments": Remedy("schema", "Describe the argument's form, and which tool's result it comes from."),
    "no_call": Remedy("prompt", "Say that answers must come from the tools."),
    "gave_up": Remedy("prompt", "Say to try again after an error, and make errors name their fix."),
    "loop": Remedy("prompt", "Say to answer once a result is in hand, and never to repeat a call that worked."),
    "limit": Remedy("setting", "Raise max_steps or the time limit, or cap the tools' output."),
    "silent": Remedy("prompt", "Ask for a final answer, and try another model.format."),
    "wrong_answer": Remedy("model", "Train the model or choose a larger one, after reading the expected answer."),
    "wrong_state": Remedy("model", "Train the model or choose a larger one, after reading what differs."),
    "failed_check": Remedy("prompt", "State in the system prompt the rule that the task's check function tests."),
}

_NOT = r"(?:['’]t|n['’]t| ?not)"
_GIVING_UP = re.compile(
    rf"\b(?:sorry(?! for| about)|unable|giv(?:e|ing) up|try again later|not (?:able|possible)|no (?:access|idea|way to)"
    rf"|(?:I|we) (?:(?:can|could|was){_NOT}|do{_NOT} have (?:access|enough|sufficient|th\w+ (?:information|ability)))"
    rf"|(?:can|could|do){_NOT} (?:be )?(?:know|find|found|do|help|get|complete|determine|retrieve|access|answer|tell))"
    r"\b|无法|抱歉|できません",
    re.IGNORECASE,
)


class Cause(NamedTuple):
    failure: Failure
    step: int | None
    tool: str | None = None
    argument: str | None = None
    missed: str | None = None  # the tool that a wrong one took the place of


def find_cause(trajectory: Trajectory, attempts: list[Attempt], checks: Checks) -> Cause | None:
    """None where only a label says that the episode failed, and the episode shows no fault."""
    task = trajectory.task
    if task.kind == "game":
        return _lost_game(trajectory, attempts)
    if trajectory.stop == "truncated" and task.kind == "single_turn":
        return Cause("truncated", _last_step(trajectory))
    if checks.forbidden:
        return Cause("wrong_tool", checks.forbidden.step, checks.forbidden.tool, missed=_left_out(trajectory, attempts))
    if task.calls == () and attempts:
        return _malformed(attempts[0]) or Cause("wrong_tool", attempts[0].step, attempts[0].tool)
    if damage := _damage(trajectory, checks):
        return damage
    if task.calls and _left_the_path(checks):
        cause = _departure(trajectory, attempts, checks)
    else:
        stuck = attempts[max((i + 1 for i, attempt in enumerate(attempts) if attempt.worked), default=0) :]
        cause = next(filter(None, map(_malformed, _unmended(stuck))), None)
    return cause or _ending(trajectory, attempts, checks)


def _damage(trajectory: Trajectory, checks: Checks) -> Cause | None:
    """The first write that nobody asked for, or else the write that left a state check wrong."""
    outcome, writes, evidence = checks.outcome, checks.writes, trajectory.evidence
    if writes is None:
        return None
    if outcome is None or not outcome.damage:
        moved = [each for each in writes.made if evidence and each.id in evidence.moved_state] or writes.made
        is_to_blame = moved and checks.passed("state") is False and not (outcome and outcome.missing)
        return Cause("wrong_state", moved[-1].step, moved[-1].tool) if is_to_blame else None
    first = min(outcome.damage, key=lambda each: each.round)
    if wanted := next((call for call in outcome.missing if call.tool == first.tool), None):
        return Cause("wrong_arguments", first.step, first.tool, writes.wrong_argument(first, wanted))
    if outcome.missing:
        return Cause("wrong_tool", first.step, first.tool, missed=outcome.missing[0].tool)
    repeats = any(each.identity == first.identity and each.round < first.round for each in writes.made)
    return Cause("loop" if repeats else "wrong_state", first.step, first.tool)


def _left_the_path(checks: Checks) -> bool:
    """Another way that brought the answer within reach, and left the right state, is no fault."""
    return checks.passed("source") is not True or checks.passed("outcome") is False


def _left_out(trajectory: Trajectory, attempts: list[Attempt]) -> str | None:
    return next((expected.tool for expected in skipped(attempts, trajectory)), None)


def _lost_game(trajectory: Trajectory, attempts: list[Attempt]) -> Cause:
    """Each turn of a game begins anew and repeats the calls of the last, so a slip counts only if nothing worked."""
    last = _last_step(trajectory)
    if trajectory.stop != "answer":
        return Cause("limit", last)
    if any(attempt.worked for attempt in attempts):
        return Cause("wrong_state", last)
    if all(step.reply.truncated for step in trajectory.steps):
        return Cause("truncated", 0)
    if attempts:
        return _malformed(attempts[0]) or Cause("wrong_arguments", attempts[0].step, attempts[0].tool)
    return Cause("silent" if is_silent(trajectory) else "no_call", 0)


def _malformed(attempt: Attempt) -> Cause | None:
    if attempt.status in ("parse_error", "unknown_tool", "malformed_arguments"):
        return Cause(attempt.status, attempt.step, attempt.tool or None, attempt.bad_argument)
    return None


def _unmended(attempts: list[Attempt]) -> list[Attempt]:
    """Without the calls whose form a later turn put right."""
    readable = max((a.round for a in attempts if a.status != "parse_error"), default=-1)
    known = max((a.round for a in attempts if a.status not in ("parse_error", "unknown_tool")), default=-1)
    valid = {a.tool: a.round for a in attempts if a.well_formed}
    mended_at = {"parse_error": readable, "unknown_tool": known}
    return [a for a in attempts if a.well_formed or a.round >= mended_at.get(a.status, valid.get(a.tool, -1))]


def _departure(trajectory: Trajectory, attempts: list[Attempt], checks: Checks) -> Cause | None:
    """The call at which the episode left the expected path for good."""
    task, missing = trajectory.task, skipped(attempts, trajectory)
    if not missing:
        extra = [attempt for attempt in attempts if attempt.fulfils is None]
        if checks.passed("calls") is not False or not extra:
            return None
        # The calls decide, and there were too many.
        if extra[0].fits:
            return Cause("loop", extra[0].step, extra[0].tool)
        on_path = any(expected.tool == extra[0].tool for expected in task.calls or ())
        return _malformed(extra[0]) or Cause(
            "wrong_arguments" if on_path else "wrong_tool", extra[0].step, extra[0].tool
        )
    schemas = {tool.name: tool.parameters for tool in task.tools or trajectory.tools}
    back = max((a.round for a in attempts if a.fulfils is not None or a.tool == missing[0].tool), default=-1)
    reached = {a.tool: a.round for a in attempts if a.fulfils is not None}
    renamed = {a.tool for a in attempts if a.fault == "renamed"}
    made = {a.identity for a in attempts if a.fits and a.well_formed}
    off_path = [attempt for attempt in _unmended(attempts) if attempt.identity not in made]
    last_slip = {attempt.tool: attempt.round for attempt in off_path}
    for attempt in off_path:
        wanted = [expected for expected in missing if expected.tool == attempt.tool]
        if not wanted and attempt.round < back:
            continue
        if attempt.round < reached.get(attempt.tool, -1) < last_slip[attempt.tool]:
            continue  # this slip was put right, and a later call of the same tool was not
        if cause := _malformed(attempt):
            return cause
        if not wanted:
            return Cause("wrong_tool", attempt.step, attempt.tool, missed=missing[0].tool)
        argument = wrong_argument(attempt.arguments, wanted[0], schemas.get(attempt.tool, {}), attempt.tool in renamed)
        return Cause("wrong_arguments", attempt.step, attempt.tool, argument)
    return None


def _ending(trajectory: Trajectory, attempts: list[Attempt], checks: Checks) -> Cause | None:
    """The cause where no one call is to blame."""
    task, answer, step = trajectory.task, trajectory.answer, _last_step(trajectory)
    left_out = _left_out(trajectory, attempts) if _left_the_path(checks) else None
    wrong_answer, wrong_state = checks.passed("answer") is False, False in map(checks.passed, ("state", "outcome"))
    last = attempts[-1] if attempts else None
    stalled = left_out and last and last.worked  # trying a failed call again is not going round in circles
    if (trajectory.stop != "answer" or stalled) and (loop := _loop(attempts)):
        return loop
    if trajectory.stop == "open":  # how it ended is not on record
        return None
    if trajectory.stop == "truncated":
        return Cause("truncated", step)
    if unread := list(takewhile(_is_unread, reversed(trajectory.steps))):
        return Cause("parse_error", len(trajectory.steps) - len(unread))
    if trajectory.stop in ("max_steps", "max_seconds", "context"):
        return Cause("limit", step, last.tool if last and trajectory.stop == "max_seconds" else None)
    if is_silent(trajectory):
        return Cause("silent", step)
    if left_out and (not attempts or task.kind == "single_turn"):
        return Cause("no_call", step, left_out)
    # In a conversation, the last reply is a farewell, and says nothing about an earlier request or error.
    asked = [n for n, each in enumerate(trajectory.steps[:-1]) if any(m.role == "user" for m in each.observations)]
    if last and not last.worked and last.fulfils is None and last.step > max(asked, default=-1):
        return Cause("gave_up", last.step, last.tool)
    unanswered = answer is None and wrong_answer
    gives_up = task.calls != () and not checks.passed("answer") and not asked and _GIVING_UP.search(answer or "")
    if unanswered or gives_up:
        return Cause("gave_up", step, left_out)
    if checks.outcome and checks.outcome.missing:
        return Cause("no_call", step, checks.outcome.missing[0].tool)
    if wrong_state:
        return Cause("wrong_state", step, left_out)
    if checks.passed("calls") is False or (checks.passed("source") is False and not wrong_answer):
        return Cause("no_call", step, left_out)
    if wrong_answer:
        return Cause("wrong_answer", step, left_out)
    return Cause("failed_check", step) if checks.results else None


def _is_unread(step: Step) -> bool:
    return step.output is not None and step.output.status == "parse_error"


def is_silent(trajectory: Trajectory) -> bool:
    """No call and no answer, however long the model thought. Text that was cut off is not silence."""
    replies = [step.reply.message for step in trajectory.steps]
    ran = bool(replies) and trajectory.stop not in ("outage", "open")
    if not ran or any(reply.calls for reply in replies):
        return False
    answer = trajectory.steps[-1].answer
    return not (replies[-1].content if answer is None else answer).strip()


def _loop(attempts: list[Attempt]) -> Cause | None:
    """Where the episode began to do nothing but repeat itself, if it did so twice or more."""
    first_seen: dict[tuple[str, str], int] = {}
    for index, attempt in enumerate(attempts):
        first_seen.setdefault(attempt.identity, index)
    repeats = attempts[max(first_seen.values(), default=0) + 1 :]
    return Cause("loop", repeats[0].step, repeats[0].tool) if len(repeats) >= 2 else None


def _last_step(trajectory: Trajectory) -> int | None:
    return len(trajectory.steps) - 1 if trajectory.steps else None
