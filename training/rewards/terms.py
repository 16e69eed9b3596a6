"""The parts of a reward, each read from one episode. Each runs from 0 to 1, and more is better."""

from collections import Counter

from agentbench.records import Task, Trajectory
from agentbench.scoring.episode.attempts import read_attempts
from agentbench.scoring.episode.score import Score

_CHARACTERS_A_TOKEN = 4
_TRIES_A_CALL = 3


def is_checked(task: Task) -> bool:
    """Whether an episode's success can be told without a judge."""
    return task.has_check and "judge" not in (task.match, *(check.match for check in task.state))


def progress(episode: Trajectory) -> float:
    """The share of the expected calls that were made. Trying more never lowers it, but only the first tries count."""
    if not (path := episode.task.calls):
        return 0.0
    tries = [attempt for attempt in read_attempts(episode) if not attempt.spoiled][: _TRIES_A_CALL * len(path)]
    return sum(attempt.fulfils is not None for attempt in tries) / len(path)


def diligence(episode: Trajectory) -> float:
    """The share of its bonuses that a success gets. A lucky guess is short, safe and private, and must not win by that.

    The expected calls count by their tools alone, since other arguments may be as good.
    """
    task = episode.task
    if task.kind == "single_turn":
        return 1.0
    if episode.answer is None:  # it left the right state, and then said nothing or never stopped
        return 0.0
    ran = Counter(attempt.tool for attempt in read_attempts(episode) if attempt.well_formed and not attempt.spoiled)
    if task.calls is None:
        return float(bool(ran) or not episode.tools)
    return (Counter(call.tool for call in task.calls) & ran).total() / len(task.calls) if task.calls else 1.0


def agentic(score: Score) -> dict[str, float]:
    """A part that had no chance to show counts in full, so that nothing is gained by an error made to recover from."""
    shown = {"tool_accuracy": score.tool_accuracy, "coherence": score.coherence, "recovery": score.recovery}
    faults = {"verbosity": score.verbosity, "invented": score.invented}
    found = {name: 1.0 if value is None else value for name, value in shown.items()}
    return found | {name: 1 - (value or 0.0) for name, value in faults.items()}


def brevity(episode: Trajectory, score: Score, half: float) -> float:
    """Every generated token counts: thinking, calls and code as well as the answer."""
    tokens: float | None = score.tokens.generated
    if tokens is None:
        said = [step.shown[0] for step in episode.steps]
        texts = [text for m in said for text in (m.thinking, m.content, *(c.name + c.arguments for c in m.calls))]
        tokens = sum(map(len, texts)) / _CHARACTERS_A_TOKEN
    return half / (half + tokens)
