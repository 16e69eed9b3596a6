"""Where an episode stopped getting anywhere. What a user or a game says is news, so nothing is counted across it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from agentbench.records import Trajectory
from agentbench.scoring.episode.attempts import Attempt

STALL = 5  # steps


class Finding(NamedTuple):
    kind: str  # the figure that it counts for
    step: int  # an index into the trajectory's steps
    text: str


def loops(trajectory: Trajectory, attempts: list[Attempt]) -> Iterator[Finding]:
    """A call gives the same result a third time, with nothing new since the second: A A A, or A B A B A."""
    repeated: set[object] = set()  # since the last news
    found = False
    for _, own, spoke in _steps(trajectory, attempts):
        for attempt, new in own:
            if new:
                repeated, found = set(), False
            elif (key := (attempt.identity, attempt.result)) not in repeated:
                repeated.add(key)
            elif not found:
                found = True
                yield Finding("looped", attempt.step, f"{attempt.tool} gives the same result for the third time")
        if spoke:
            repeated, found = set(), False


def idle_stretches(trajectory: Trajectory, attempts: list[Attempt]) -> Iterator[range]:
    """Steps in a row in which no call worked and gave something new. Unlike a loop, each may fail in its own way."""
    start = 0
    printed: set[str] = set()
    acted = len(trajectory.steps) - (trajectory.stop == "answer")
    for index, own, spoke in _steps(trajectory, attempts):
        output = trajectory.steps[index].output
        computed = not own and output is not None and output.status in (None, "ok") and output.content not in printed
        if output:
            printed.add(output.content)
        if index < acted and (spoke or computed or any(new and attempt.worked for attempt, new in own)):
            yield range(start, index)
            start = index + 1
    yield range(start, acted)


def stalls(trajectory: Trajectory, attempts: list[Attempt]) -> Iterator[Finding]:
    for stretch in idle_stretches(trajectory, attempts):
        if len(stretch) >= STALL:
            yield Finding("stalled", stretch.start, f"{len(stretch)} steps in a row bring nothing new")


def _steps(trajectory: Trajectory, attempts: list[Attempt]) -> Iterator[tuple[int, list[tuple[Attempt, bool]], bool]]:
    """Each step's calls with whether they are new, and whether a user spoke after it. An expected call is new."""
    by_step = defaultdict(list)
    for attempt in attempts:
        by_step[attempt.step].append(attempt)
    seen: set[object] = set()
    for index, step in enumerate(trajectory.steps):
        own = []
        for attempt in by_step[index]:
            key = (attempt.identity, attempt.result)
            own.append((attempt, key not in seen or attempt.fulfils is not None))
            seen.add(key)
        if spoke := any(message.role == "user" for message in step.observations):
            seen = set()
        yield index, own, spoke
