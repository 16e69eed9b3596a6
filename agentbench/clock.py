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
        self._max_seconds = max_seconds
        self.seconds_left = max_seconds
        self._started = time.perf_counter()

    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def advance(self, seconds: float) -> None:
        """Add time that was spent before a resume."""
        self._started -= seconds

    @property
    def out_of_time(self) -> bool:
        return self.seconds_left <= 0

    @contextmanager
    def charging(self) -> Iterator[None]:
        """Count the block's time against the limit."""
        began = self.elapsed()
        try:
            yield
        finally:
            self.seconds_left -= self.elapsed() - began

    def refill(self) -> None:
        """Give a game's next turn the whole limit."""
        self.seconds_left = self._max_seconds

    def start(self) -> None:
        """Make this the clock that `refund` credits, in the current asyncio task and those that it starts."""
        _RUNNING.set(self)


def refund(seconds: float) -> None:
    """Take time that was spent waiting behind other episodes off the running episode's clock, and off its limit."""
    if clock := _RUNNING.get(None):
        clock.advance(-seconds)
