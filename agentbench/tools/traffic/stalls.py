"""Measures how long other episodes' work in our own event loop kept a request from going out, or its answer unread."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable

from agentbench.tools.traffic.capacity import JITTER, now

TICK = 2 * JITTER


class Stalls:
    def __init__(self) -> None:
        self._stalls: deque[tuple[float, float]] = deque(maxlen=1000)
        self._timer: asyncio.TimerHandle | None = None

    def watch(self, needed: Callable[[], object]) -> None:
        """Look for stalls for as long as `needed` says so."""

        def tick() -> None:
            self._stalls += self._current()
            self._timer = None
            if needed():
                self.watch(needed)

        self._timer = self._timer or asyncio.get_running_loop().call_later(TICK, tick)

    def around(self, start: float, end: float) -> float:
        """Return the seconds stalled just after `start` and just before `end`. In between, the server worked anyway."""
        stalls = [(max(a, start), min(b, end)) for a, b in (*self._stalls, *self._current()) if b > start and a < end]
        early = _leading(stalls, start)
        late = _leading([(-b, -a) for a, b in reversed(stalls[len(early) :])], -end)
        return sum(early) + sum(late)

    def _current(self) -> list[tuple[float, float]]:
        return [(self._timer.when(), now())] if self._timer and now() - self._timer.when() > TICK else []


def _leading(stalls: Iterable[tuple[float, float]], origin: float) -> list[float]:
    """Return the lengths of the stalls that begin before the loop has run freely for a few ticks."""
    lengths: list[float] = []
    for start, end in stalls:
        if start - origin - sum(lengths) > 4 * TICK:
            break
        lengths.append(end - start)
    return lengths
