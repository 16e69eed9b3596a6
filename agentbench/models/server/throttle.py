"""Slow a run's requests to what a server's rate limit allows, as TCP's congestion control does (AIMD, slow start)."""

import asyncio
import math
import time
from contextlib import suppress

MAX_BACKOFF = 8.0  # seconds between two tries at a limit that names no wait


class Throttle:
    """Limits the requests in flight. There is no limit until the server first refuses one."""

    def __init__(self, initial_backoff: float, patience: float) -> None:
        self._initial_backoff, self._patience = initial_backoff, patience
        self.in_flight = 0
        self.window = math.inf  # how many requests may be in flight
        self.answers = 0
        self.gave_up = False  # the limit outlasted `patience`, so nothing waits for it until the server answers
        self._threshold = math.inf  # up to here the window doubles with each round of answers, and then it gains 1
        self._cut_at = -math.inf
        self._cuts = 0  # since the last answer
        self._limited_since = math.inf
        self._paused_until = 0.0
        self._queue = asyncio.Lock()  # first come, first served
        self._changed = asyncio.Event()

    async def enter(self) -> None:
        """Wait for room for one request. Call `leave` when it ends."""
        async with self._queue:
            while (pause := self._paused_until - time.monotonic()) > 0 or self.in_flight + 1 > self.window:
                self._changed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), pause if pause > 0 else None)
            self.in_flight += 1

    def leave(self) -> None:
        self.in_flight -= 1
        self._changed.set()

    def pause(self, seconds: float) -> None:
        """Hold back every request."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def answered(self) -> None:
        self.answers += 1
        self.window += 1 if self.window < self._threshold else 1 / self.window
        self._cuts, self._limited_since, self.gave_up = 0, math.inf, False

    def limited(self, sent_at: float) -> None:
        """Halve the window for a refused request, which has left. One sent before the last cut says nothing new."""
        now = time.monotonic()
        self._limited_since = min(self._limited_since, now)
        if now - self._limited_since > self._patience and not self.in_flight:
            self.gave_up, self.window, self._paused_until = True, math.inf, 0.0
        if self.gave_up or sent_at < self._cut_at:
            return
        self.window = max(min(self.window, self.in_flight + 1) / 2, 1)
        if self._cuts:  # fewer at once did not help, so the limit is on a span of time
            self.pause(self.backoff(self._cuts - 1))
        else:
            self._threshold = self.window
        self._cut_at, self._cuts = now, self._cuts + 1

    def backoff(self, tries: int) -> float:
        return min(self._initial_backoff * 2.0 ** min(tries, 30), MAX_BACKOFF)
