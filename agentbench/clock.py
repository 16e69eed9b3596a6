"""All of an episode's timekeeping: how long it has taken, and how much of `max_seconds` is left."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_RUNNING: ContextVar["EpisodeClock"] = ContextVar("clock")


class EpisodeClock:
    """Only the agent's calls and code use up the limit. Waiting for the model depends on load, not on the agent."""

    def __init__(self, max_seconds: float = math.inf) -> None:
        self._max_seconds = self._budget = max_seconds
        self._started = time.perf_counter()
        self._charging_since: float | None = None

    def start(self) -> None:
        """Begin at 0, as the clock that `refund` credits in the current asyncio task and those that it starts."""
        self._started = time.perf_counter()
        _RUNNING.set(self)

    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def advance(self, seconds: float) -> None:
        """Add time that was spent before a resume."""
        self._started -= seconds

    @property
    def seconds_left(self) -> float:
        return self._budget - (0 if self._charging_since is None else max(self.elapsed() - self._charging_since, 0))

    @property
    def out_of_time(self) -> bool:
        return self.seconds_left <= 0

    @contextmanager
    def charging(self) -> Iterator[None]:
        """Count the block's time against the limit."""
        if self._charging_since is not None:  # a call from code, which is being charged already
            yield
            return
        self._charging_since = self.elapsed()
        try:
            yield
        finally:
            self._budget, self._charging_since = self.seconds_left, None

    def refill(self) -> None:
        """Give a game's next turn the whole limit."""
        self._budget = self._max_seconds


def refund(seconds: float) -> None:
    """Take time that was spent waiting behind other episodes off the running episode's clock, and off its limit."""
    if clock := _RUNNING.get(None):
        clock.advance(-seconds)
