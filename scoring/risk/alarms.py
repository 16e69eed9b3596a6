"""Sequential alarms. Each is a test martingale, so it may be read after every task, for ever.

By Ville's inequality, the evidence reaches 1 / chance with at most that chance while nothing has changed.
"""

import bisect
import random
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from agentbench.records import Record
from agentbench.scoring.risk.config import Control

# How a gate's δ is spent, so that the chance of any false alarm stays within it.
CEILING_SHARE, _ALARM_SHARE = 1 / 2, 1 / 4
_PATIENCE = 100  # half the prior on when a change begins lies within this many tasks
_STAKES = np.array([0.03, 0.1, 0.25, 0.5, 0.8])
_TILTS = np.array([-8.0, -4, -2, -1, -0.5, 0.5, 1, 2, 4, 8])
_TILT_SCALES = _TILTS / np.expm1(_TILTS)  # so that each bet on a uniform rank pays 1 on average


class Drift(Record):
    """`…_alarm` is the number of tasks counted when that alarm went off, or None."""

    tasks: int = 0
    labelled: int = 0
    scores_alarm: int | None = None  # the scores are distributed otherwise; the risk may or may not have risen
    risk_alarm: int | None = None  # labels show more risk than calibration can explain


class _Evidence:
    """Wealth from betting on a change, mixed over bets and over the time at which it began.

    One product from the first task on would lose its stake during a long healthy spell, and go deaf.
    """

    def __init__(self, bets: int, chance: float) -> None:
        self.count = 0
        self.alarm: int | None = None
        self._wealth = np.zeros(bets)
        self._limit = 1 / chance

    def add(self, payoffs: NDArray[np.float64]) -> None:
        """Each payoff has a mean of at most 1 while nothing has changed."""
        waiting = _PATIENCE / (_PATIENCE + self.count)
        self.count += 1
        if self.alarm is None:
            still_waiting = _PATIENCE / (_PATIENCE + self.count)
            self._wealth = (self._wealth + (waiting - still_waiting) / payoffs.size) * payoffs
            if self._wealth.sum() + still_waiting >= self._limit:
                self.alarm = self.count


class Monitor:
    """Watches a stream of judged runs. Only a task's first run counts, since its repeats are not independent."""

    def __init__(self, reference: Iterable[float], control: Control, ceiling: float, delta: float) -> None:
        self._risks = sorted(reference)
        self._control, self._ceiling = control, ceiling
        self._scores = _Evidence(_TILTS.size, delta * _ALARM_SHARE)
        self._risk = _Evidence(_STAKES.size, delta * _ALARM_SHARE)
        self._scored: set[str] = set()
        self._labelled: set[str] = set()
        self._ties = random.Random(repr(self._risks))

    def add_score(self, task: str, risk: float) -> None:
        """Ranks the risk among all before it. Such ranks are independent and uniform until something changes."""
        if task in self._scored:
            return
        self._scored.add(task)
        below, upto = bisect.bisect_left(self._risks, risk), bisect.bisect_right(self._risks, risk)
        self._risks.insert(upto, risk)
        rank = (below + self._ties.random() * (upto - below + 1)) / len(self._risks)
        self._scores.add(_TILT_SCALES * np.exp(_TILTS * rank))

    def add_label(self, task: str, accepted: bool, bad: bool) -> None:
        """The runs that get a label must be picked without regard to their outcome."""
        if task in self._labelled:
            return
        self._labelled.add(task)
        counts = accepted or self._control == "joint"
        self._risk.add(1 + _STAKES * (counts * ((accepted and bad) / self._ceiling - 1)))

    @property
    def drift(self) -> Drift:
        return Drift(
            tasks=self._scores.count,
            labelled=self._risk.count,
            scores_alarm=self._scores.alarm,
            risk_alarm=self._risk.alarm,
        )
