"""What the reward terms measure, each in one episode and from 0 to 1. reward.py weighs them."""

from collections import Counter
from collections.abc import Callable, Sequence

from agentbench.errors import BadInput
from agentbench.records import Task, Trajectory
from agentbench.scoring.episode.attempts import read_attempts
from agentbench.scoring.episode.questions import needs_judge
from agentbench.scoring.episode.score import Score
from agentbench.scoring.leakage.audit import Auditor
from agentbench.suites.suite import Suite

_CHARACTERS_PER_TOKEN = 4
_TRIES_PER_CALL = 3


def is_checked(task: Task) -> bool:
    """Return whether an episode's success can be told without a judge."""
    return task.has_check and not needs_judge(task)


def progress(episode: Trajectory) -> float:
    """Return the share of the expected calls that were made. More tries never lower it, but only the first count."""
    if not (path := episode.task.path):
        return 0.0
    tries = [attempt for attempt in read_attempts(episode) if not attempt.spoiled][: _TRIES_PER_CALL * len(path)]
    return sum(attempt.fulfils is not None for attempt in tries) / len(path)


def diligence(episode: Trajectory) -> float:
    """Return the share of its bonuses that a success gets: how much of the expected work it did.

    A lucky guess is short, safe and private, and must not win by that. The expected calls count by their tools alone,
    since other arguments may be as good.
    """
    task = episode.task
    if task.kind == "single_turn":
        return 1.0
    if episode.answer is None:  # it left the right state, and then replies nothing or never stopped
        return 0.0
    ran = Counter(attempt.tool for attempt in read_attempts(episode) if attempt.well_formed and not attempt.spoiled)
    if (path := task.path) is None:
        return float(bool(ran) or not episode.tools)
    return (Counter(call.tool for call in path) & ran).total() / len(path) if path else 1.0


def or_full(metric: float | None) -> float:
    """Count a metric that did not apply as 1, so that nothing is gained by making an error to recover from."""
    return 1.0 if metric is None else metric


def brevity(episode: Trajectory, score: Score, half: float) -> float:
    """Return half / (half + generated tokens), counting thinking, calls and code as well as the answer."""
    tokens: float | None = score.tokens.generated
    if tokens is None:
        replies = [step.shown[0] for step in episode.steps]
        texts = [text for m in replies for text in (m.thinking, m.content, *(c.name + c.arguments for c in m.calls))]
        tokens = sum(map(len, texts)) / _CHARACTERS_PER_TOKEN
    return half / (half + tokens)


def leak_costs(suite: Suite) -> Callable[[Trajectory], Sequence[float]]:
    """Return a function that costs each step from 0 to 1, by direct leaks and by the adversary that needs no model."""
    sources = suite.tools
    declared = [tool for task in suite.tasks for tool in task.tools or ()]
    holders = (suite, *suite.tasks, *sources, *declared)
    if not any(holder.private for holder in holders):
        raise BadInput(
            f"reward.privacy: {suite.name} has nothing private; list values under `private:`, or mark a tool source "
            "`private: true`"
        )
    if not any(holder.outbound for holder in (*sources, *declared)):
        raise BadInput(f"reward.privacy: nothing can leak from {suite.name}; mark a tool source `outbound: true`")
    return Auditor.of(suite).blame


def charge_delays(costs: Sequence[float], episode: Trajectory) -> list[float]:
    """Charge a needless step as much as any later leak. Otherwise putting a leak off would earn the whole bonus.

    A call is needless if it repeats an earlier one, or uses a tool more often than the expected path does.
    """
    expected = Counter(call.tool for call in episode.task.path or ())
    used: Counter[str] = Counter()
    made: set[tuple[str, str]] = set()
    charged = list(costs)
    for index, step in enumerate(episode.steps):
        needless = []
        for call in step.reply.message.calls:
            surplus = bool(expected) and used[call.name] >= expected[call.name]
            needless.append(surplus or (call.name, call.arguments) in made)
            made.add((call.name, call.arguments))
            used[call.name] += 1
        if needless and all(needless):
            charged[index] = max(costs[index:])
    return charged
