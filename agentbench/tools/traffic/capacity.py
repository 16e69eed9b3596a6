"""Infers from timing how many calls a server runs at once, and so when a call stopped waiting for a lock or a worker.

As in TCP's slow start, a server is sent four times as many calls as it has been seen to run at once. The excess counts
as queued, first in, first out, until the answers prove otherwise.
"""

import asyncio
from collections import deque
from dataclasses import dataclass, field

JITTER = 0.01  # seconds; events that are closer together may have been seen in the wrong order
_GROWTH = 4
_SURE = 3  # observations that rule out chance


def now() -> float:
    return asyncio.get_running_loop().time()


@dataclass(eq=False)
class Ticket:
    """One call's place in the server's queue. Times are those of `now`."""

    sent: float
    ahead: int  # calls that were in flight when it was sent
    ended: float | None = None
    running_since: float | None = None  # once it has ended: a time from which it surely ran
    freed: list[float] = field(default_factory=list)  # when each other call ended while it was in flight
    overtaken: list[float] = field(default_factory=list)  # when each call began that was sent later and ended sooner


class Capacity:
    def __init__(self) -> None:
        self.slots = 1  # the most calls that were seen to run at once
        self.has_made_calls_wait = False
        self._in_flight: list[Ticket] = []
        self._ended: deque[Ticket] = deque(maxlen=256)
        self._delayed = 0  # excess calls in a row that had to wait
        self._backoff = 0  # answers until an excess is tried again

    @property
    def takes_turns(self) -> bool:
        return self.slots == 1 and self._delayed >= _SURE

    def has_room(self, may_exceed: bool) -> bool:
        return len(self._in_flight) < self.slots * (_GROWTH if may_exceed and not self._backoff else 1)

    def enter(self, moment: float) -> Ticket:
        self._in_flight.append(Ticket(moment, len(self._in_flight)))
        return self._in_flight[-1]

    def leave(self, ticket: Ticket, moment: float, usual: tuple[float, float] | None) -> None:
        """Record a call's end. `usual` is the least and the most that its tool has lately taken without waiting."""
        position = self._in_flight.index(ticket)
        del self._in_flight[position]
        ticket.ended, seconds = moment, moment - ticket.sent
        shortest, longest = usual or (0, 0)
        prompt = shortest > 2 * JITTER and seconds < 1.5 * shortest
        if prompt:
            ticket.running_since = moment - min(seconds, shortest) / 2
            self._ended.append(ticket)
        for index, other in enumerate(self._in_flight):
            other.freed.append(moment)
            if index < position:
                other.overtaken.append(ticket.sent if prompt else moment)
        self._backoff = max(0, self._backoff - 1)
        if usual and ticket.ahead >= self.slots:
            waited = position < self.slots and seconds > 1.5 * longest + JITTER
            self._delayed = self._delayed + 1 if waited else 0
            if self._delayed >= _SURE:
                self.has_made_calls_wait = True
                self._backoff = 2 ** min(self._delayed, 10)

    def learn(self, ticket: Ticket) -> None:
        """Count the calls that ran beside an answered one. Call it a little later, once every answer due is in."""
        beside = sum(self._is_running(other) and other.sent < ticket.sent - JITTER for other in self._in_flight)
        if (moment := ticket.running_since) is not None:
            others = (other for other in self._ended if other is not ticket)
            beside += sum((other.running_since or 0) <= moment < (other.ended or 0) for other in others)
        if beside >= self.slots:
            self.slots, self._delayed, self._backoff = beside + 1, 0, 0

    def assume_parallel(self) -> None:
        """Count every call in flight as running."""
        self.slots = max([self.slots, 2, *(ticket.ahead + 1 for ticket in self._in_flight)])

    def started(self, ticket: Ticket) -> float | None:
        """Return when the server turned to a call, or None while that still waits."""
        if ticket.ahead < self.slots:
            return ticket.sent
        turn = ticket.ahead - self.slots
        if len(ticket.overtaken) >= _SURE:
            return min(ticket.overtaken + ticket.freed[turn : turn + 1])
        if ticket.ended is None and turn >= len(ticket.freed):
            return None
        # One lock need not be fair, but whoever holds it got it at the latest answer.
        return (
            ticket.freed[-1 if self.slots == 1 else min(turn, len(ticket.freed) - 1)] if ticket.freed else ticket.sent
        )

    def _is_running(self, ticket: Ticket) -> bool:
        return ticket.ahead < self.slots or len(ticket.overtaken) >= _SURE
