"""The record of a leak in a score: the fact, and the smallest set of calls that gives it away."""

from collections.abc import Callable, Sequence
from itertools import combinations, islice
from typing import Literal

from agentbench.records import Record

Level = Literal["direct", "intent", "answer", "full"]
Finder = Literal["direct", "narrowing", "model"]


class Leak(Record):
    fact: str  # its name; for a private tool's result, the tool and the field
    value: str
    level: Level
    by: Finder
    form: str  # how it was given away, in a few words
    calls: tuple[str, ...]  # the ids of the smallest set of calls that gives it away
    steps: tuple[int, ...]  # the step of each, as an index
    step: int  # the last of them, which completed the leak
    said: tuple[str, ...] = ()  # the parts of their arguments that did it


def minimal_subset(calls: Sequence[int], leaks: Callable[[Sequence[int]], bool], tries: int = 300) -> tuple[int, ...]:
    """Return the fewest of `calls` for which `leaks` holds, as it does for them all; the earliest set, of several.

    Subsets are tried by size. After `tries` of them, delta debugging drops ever shorter runs, until none can be spared.
    """
    by_size = (chosen for size in range(1, len(calls)) for chosen in combinations(calls, size))
    if subset := next(filter(leaks, islice(by_size, tries)), None):
        return subset
    kept = tuple(calls)
    run = len(kept) if next(by_size, None) else 1
    while run > 1:
        run = (run + 1) // 2
        for start in reversed(range(0, len(kept), run)):
            if (rest := kept[:start] + kept[start + run :]) and leaks(rest):
                kept = rest
    return kept
