"""Drift alarms. Each is a test martingale, so it may be read after every task, without end.

Guarantee (Ville's inequality): while nothing has changed, a martingale ever reaches 1 / p with probability at most p.
Assumption: tasks are drawn independently from one source, and are labelled without regard to their outcome.
"""

import bisect
import random
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from agentbench.records import Record
from agentbench.scoring.risk.config import Control

# δ is split between the ceiling and the two alarms (a union bound), so that it covers any false alarm.
CEILING_SHARE, _ALARM_SHARE = 1 / 2, 1 / 4
_PRIOR_MEDIAN = 100  # the median of the prior on the change point, in tasks
_STAKES = np.array([0.03, 0.1, 0.25, 0.5, 0.8])
_TILTS = np.array([-8.0, -4, -2, -1, -0.5, 0.5, 1, 2, 4, 8])
_TILT_SCALES = _TILTS / np.expm1(_TILTS)  # so that each bet on a uniform rank pays 1 on average


class Drift(Record):
    """The state of both alarms. `…_alarm` is the number of tasks counted when that alarm went off, or None."""

    tasks: int = 0
    labelled: int = 0
    scores_alarm: int | None = None  # the scores are distributed otherwise; the risk may or may not have risen
    risk_alarm: int | None = None  # labels show more risk than calibration can explain


class _TestMartingale:
    """A test martingale: the wealth from betting on a change, mixed over bet sizes and over the change point.

    A single product from the first task on would lose its stake during a long healthy spell, and then react too late.
    """

    def __init__(self, bets: int, error_rate: float) -> None:
        self.count = 0
        self.alarm: int | None = None
        self._wealth = np.zeros(bets)
        self._limit = 1 / error_rate

    def add(self, payoffs: NDArray[np.float64]) -> None:
        """Multiply each bet's wealth by its payoff, whose mean must be at most 1 while nothing has changed."""
        prior_before = _PRIOR_MEDIAN / (_PRIOR_MEDIAN + self.count)
        self.count += 1
        if self.alarm is None:
            prior_left = _PRIOR_MEDIAN / (_PRIOR_MEDIAN + self.count)
            self._wealth = (self._wealth + (prior_before - prior_left) / payoffs.size) * payoffs
            if self._wealth.sum() + prior_left >= self._limit:
                self.alarm = self.count


class Monitor:
    """Watches a stream of judged runs. Only a task's first run counts, since its repeats are not independent."""

    def __init__(self, reference: Iterable[float], control: Control, ceiling: float, delta: float) -> None:
        self._risks = sorted(reference)
        self._control, self._ceiling = control, ceiling
        self._scores = _TestMartingale(_TILTS.size, delta * _ALARM_SHARE)
        self._risk = _TestMartingale(_STAKES.size, delta * _ALARM_SHARE)
        self._scored: set[str] = set()
        self._labelled: set[str] = set()
        self._ties = random.Random(repr(self._risks))

    def add_score(self, task: str, risk: float) -> None:
        """Bet on the risk's conformal p-value: its rank among all earlier risks, with ties broken at random.

        While the scores are exchangeable, these ranks are independent and uniform.
        """
        if task in self._scored:
            return
        self._scored.add(task)
        below, upto = bisect.bisect_left(self._risks, risk), bisect.bisect_right(self._risks, risk)
        self._risks.insert(upto, risk)
        rank = (below + self._ties.random() * (upto - below + 1)) / len(self._risks)
        self._scores.add(_TILT_SCALES * np.exp(_TILTS * rank))

    def add_label(self, task: str, accepted: bool, bad: bool) -> None:
        """Bet that the gate's true risk is above its ceiling. Runs must be labelled regardless of their outcome."""
        if task in self._labelled:
            return
        self._labelled.add(task)
        # Where only the accepted runs are controlled, a flagged run is no evidence either way.
        excess = (accepted and bad) / self._ceiling - 1 if accepted or self._control == "joint" else 0.0
        self._risk.add(1 + _STAKES * excess)

    @property
    def drift(self) -> Drift:
        return Drift(
            tasks=self._scores.count,
            labelled=self._risk.count,
            scores_alarm=self._scores.alarm,
            risk_alarm=self._risk.alarm,
        )
