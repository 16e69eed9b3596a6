"""The Agentic Success Rate: an episode's outcome, discounted for how it was reached. docs/scores.md has the formula."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from agentbench.inputs.json_text import leaves
from agentbench.records import Trajectory
from agentbench.scoring.episode.attempts import Attempt, reference_path, skipped

_PENALTY = 0.1  # the most that one part can take off, so any success is worth 0.5 or more
_PARTIAL_CREDIT = 0.25  # for a failure that made every expected call
_CHARACTERS_A_REQUEST = 400
_CHARACTERS_A_CALL = 200

_ATOM = re.compile(r"[A-Za-z0-9]+|[^\W\x00-\x7f]")
_IDENTIFIER = re.compile(r"(?=\S*[0-9@])\S{3,}")


class Parts(NamedTuple):
    """Each runs from 0 to 1, and is None where the episode gave it no chance to show. The last two are penalties."""

    tool_accuracy: float | None = None
    coherence: float | None = None
    recovery: float | None = None
    verbosity: float | None = None
    invented: float | None = None


def measure_parts(trajectory: Trajectory, attempts: list[Attempt], success: bool | None) -> Parts:
    if trajectory.stop == "outage":
        return Parts()
    right, wrong = _right_and_wrong(trajectory, attempts, success)
    untried = 0 if success else max(_untried(trajectory, attempts) - len(wrong), 0)
    calls = len(right) + len(wrong)
    made_up = sum(attempt.status == "unknown_tool" for attempt in wrong)
    return Parts(
        tool_accuracy=_share(len(right), calls + untried),
        coherence=_coherence(trajectory, right, wrong),
        recovery=_recovery(attempts, success),
        verbosity=_verbosity(trajectory, attempts),
        invented=_share(made_up, calls) if trajectory.tools or made_up else None,
    )


def agentic_success(
    trajectory: Trajectory, attempts: list[Attempt], success: bool | None, parts: Parts
) -> float | None:
    """A part that is None takes nothing off, so that no policy gains by making an error to recover from."""
    if success is None:
        return None
    path = reference_path(trajectory.task)
    progress = 1 - len(skipped(attempts, trajectory)) / len(path) if path else 0.0
    merits = (parts.tool_accuracy, parts.coherence, parts.recovery)
    shortfall = sum(1 - merit for merit in merits if merit is not None) + (parts.verbosity or 0) + (parts.invented or 0)
    return (1.0 if success else _PARTIAL_CREDIT * progress) * (1 - _PENALTY * shortfall)


def _untried(trajectory: Trajectory, attempts: list[Attempt]) -> int:
    """The expected calls that were not made. One that an injected fault spoiled was made."""
    spoiled = {attempt.identity for attempt in attempts if attempt.fits and attempt.spoiled}
    retried = {attempt.tool for attempt in attempts if attempt.fulfils is not None}
    return len(skipped(attempts, trajectory)) - sum(tool not in retried for tool, _ in spoiled)


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _right_and_wrong(
    trajectory: Trajectory, attempts: list[Attempt], success: bool | None
) -> tuple[list[Attempt], list[Attempt]]:
    """Each distinct call once, and no more right ones than the path has, so that padding cannot thin out errors."""
    path = trajectory.task.calls
    ran = {a.identity for a in attempts if a.worked or a.fault}
    right: list[Attempt] = []
    detours: list[Attempt] = []
    wrong: list[Attempt] = []
    seen = set()
    for attempt in attempts:
        if attempt.identity in seen:
            continue
        seen.add(attempt.identity)
        if attempt.fits and attempt.well_formed:
            right.append(attempt)
        elif attempt.identity in ran and (path is None or success is not False):
            detours.append(attempt)
        else:
            wrong.append(attempt)
    return (right + detours)[: None if path is None else len(path)], wrong


def _coherence(trajectory: Trajectory, right: list[Attempt], wrong: list[Attempt]) -> float | None:
    """Of the values that had to come from an earlier result, the share that came from one unchanged."""
    by_round: dict[int, list[Attempt]] = {}
    credited = {call.identity for call in right}  # a wrong call can lose coherence, and cannot earn it
    for call in right + wrong:
        by_round.setdefault(call.round, []).append(call)
    given = {atom.lower() for message in trajectory.opening for atom in _ATOM.findall(message.content)}
    returned: set[str] = set()
    carried: list[bool] = []

    def source(value: str) -> str | None:
        atoms = _ATOM.findall(value)
        if all(atom.lower() in given for atom in atoms):
            return "user"
        return "result" if all(atom in returned for atom in atoms) else None

    rounds = [observations for step in trajectory.steps for _, observations in step.rounds]
    for index, observations in enumerate(rounds[: max(by_round, default=-1) + 1]):
        for call in by_round.get(index, ()) if returned else ():
            path = [] if call.fits else [c.arguments for c in trajectory.task.calls or () if c.tool == call.tool]
            for name, argument in call.arguments.items():
                due = any(source(value) == "result" for wanted in path for value in _values(wanted.get(name)))
                for value in _values(argument):
                    if (origin := source(value)) == "result":
                        carried += [True] * (call.identity in credited)
                    elif due or (origin is None and not call.fits and _IDENTIFIER.fullmatch(value)):
                        carried.append(False)
        for message in observations:
            if message.role != "tool":
                given.update(atom.lower() for atom in _ATOM.findall(message.content))
            elif message.status in (None, "ok"):  # an error often repeats the bad value
                returned.update(_ATOM.findall(message.content))
    return _share(sum(carried), len(carried))


def _values(value: Any) -> Iterator[str]:
    for _, item in leaves(value):
        if not isinstance(item, bool):
            yield str(item).removesuffix(".0") if isinstance(item, float) else str(item)


def _recovery(attempts: list[Attempt], success: bool | None) -> float | None:
    """Of the tools that failed or met a fault, the share that later worked. Failing again is the same setback."""
    last_worked = {attempt.tool: attempt.round for attempt in attempts if attempt.worked}
    any_worked = max(last_worked.values(), default=-1)
    setbacks: dict[str, bool] = {}
    for attempt in attempts:
        if attempt.fault == "reshaped":  # nothing to retry: the agent either read it or did not
            if success is not None:
                setbacks[attempt.tool] = success or any(
                    a.fulfils is not None and a.round > attempt.round for a in attempts
                )
        elif not attempt.worked and not (success and attempt.fulfils is not None):  # that error was the expected result
            elsewhere = success or attempt.status in ("parse_error", "unknown_tool")
            setbacks[attempt.tool] = attempt.round < (any_worked if elsewhere else last_worked.get(attempt.tool, -1))
    return _share(sum(setbacks.values()), len(setbacks))


def _verbosity(trajectory: Trajectory, attempts: list[Attempt]) -> float | None:
    """The share of the output that was not needed, in calls and in text. Thinking is never graded."""
    task = trajectory.task
    written = sum(len(step.reply.message.content.strip()) for step in trajectory.steps)
    if not written and not attempts:
        return None
    # A first error costs accuracy, and the retry after it is free.
    served = [attempt for attempt in attempts if attempt.worked]
    useful = len({(attempt.identity, attempt.result) for attempt in served}) if task.calls is None else len(task.calls)
    useful = min(useful, len(served))
    failed = [attempt for attempt in attempts if not attempt.worked and not attempt.fault]
    wasted = len(served) - useful + len(failed) - len({attempt.identity for attempt in failed})
    heard = [*trajectory.opening, *(message for step in trajectory.steps for message in step.observations)]
    requests = max(sum(message.role == "user" for message in heard), 1)
    reference = len(task.answer or task.expected or "")
    allowance = _CHARACTERS_A_REQUEST * requests + _CHARACTERS_A_CALL * useful + 2 * reference
    needed = max(useful, 1)
    return 1 - needed / (needed + wasted) * allowance / max(written, allowance)
