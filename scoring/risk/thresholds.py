"""Thresholds with a guarantee. A run is accepted when its risk is below the threshold.

| control    | method                 | guarantee                                                      |
|------------|------------------------|----------------------------------------------------------------|
| `joint`    | conformal risk control | P(accepted and bad) ≤ α, on average over calibration sets      |
| `accepted` | Learn-then-Test        | P(bad, given accepted) ≤ α, for 1 − δ of calibration sets      |

Both are for one run of a new task, and assume that tasks are drawn independently from one source.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq
from scipy.special import bdtr, betaincinv, rel_entr

from agentbench.scoring.risk.config import Control

Array = NDArray[np.float64]

ACCEPT_NONE = 0.0
_CANDIDATES = 200
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Sample:
    """Labelled runs. The weights of a task's runs sum to 1, so repeats add no weight."""

    risk: Array  # from 0 to under 1; exactly 1 for a run that can never be accepted
    bad: NDArray[np.bool_]
    task: NDArray[np.intp]  # numbered in order of first appearance
    weight: Array

    @classmethod
    def of(cls, risk: ArrayLike, bad: ArrayLike, tasks: Iterable[Hashable]) -> "Sample":
        numbers: dict[Hashable, int] = {}
        task = np.array([numbers.setdefault(name, len(numbers)) for name in tasks], dtype=np.intp)
        return cls(np.asarray(risk, dtype=float), np.asarray(bad, dtype=bool), task, 1 / np.bincount(task)[task])

    @property
    def size(self) -> float:
        """The number of tasks; after `reweighted`, the effective number."""
        return round(float(self.weight.sum()), 6)

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Sample":
        return Sample(self.risk[chosen], self.bad[chosen], self.task[chosen], self.weight[chosen])

    def below(self, thresholds: Array, values: float | Array | NDArray[np.bool_]) -> Array:
        """For each threshold, the weighted sum of `values` over the runs that it accepts."""
        order = np.argsort(self.risk)
        return np.append(0, np.cumsum((self.weight * values)[order]))[np.searchsorted(self.risk[order], thresholds)]

    def one_run_a_task(self) -> "Sample":
        """A run drawn from each task, blind to its outcome. Its loss is 0 or 1, with the task's average as its mean."""
        order = np.random.default_rng(0).permutation(self.task.size)
        drawn = self.where(order[np.unique(self.task[order], return_index=True)[1]])
        return replace(drawn, weight=np.ones(drawn.task.size))

    def reweighted(self, ratios: Array) -> "Sample":
        """Each run counts `ratios` times as much, and the whole as (Σw)² / Σw² tasks."""
        weight = self.weight * ratios
        by_task = np.bincount(self.task, weight)
        return replace(self, weight=weight * by_task.sum() / (by_task**2).sum())


def tasks_needed(control: Control, alpha: float, delta: float) -> int:
    """The fewest calibration tasks that can give a threshold; for `accepted`, all must be accepted and good."""
    exact = 1 / alpha - 1 if control == "joint" else math.log(delta) / math.log1p(-alpha)
    return max(1, math.ceil(exact - _ROUNDING))


def joint_threshold(calibration: Sample, alpha: float) -> float:
    """The largest threshold with (1 + Σ loss) / (n + 1) ≤ α (Angelopoulos and others, 2022), short of `_enough`."""
    budget = alpha * (calibration.size + 1) - 1 + _ROUNDING
    if budget < 0:
        return ACCEPT_NONE
    order = np.argsort(calibration.risk)
    over = np.cumsum((calibration.weight * calibration.bad)[order]) > budget
    return min(float(calibration.risk[order][over.argmax()]) if over.any() else 1.0, _enough(calibration))


def candidates(fitting: Sample) -> Array:
    """Thresholds in the order of testing: from the one that looks surest to pass on the fitting tasks, upwards.

    The strictest threshold would be a poor start: it accepts too few runs to prove anything.
    """
    grid = np.unique([*np.quantile(fitting.risk, np.linspace(0, 1, _CANDIDATES)[1:]), 1.0])
    # Half the label and half the score, so that a lucky stretch of good runs does not decide the start.
    accepted, bad = fitting.below(grid, 1), fitting.below(grid, (fitting.bad + fitting.risk) / 2)
    return grid[_upper_bound(bad, accepted, 0.1).argmin() :]


def accepted_threshold(calibration: Sample, ordered: Array, alpha: float, delta: float) -> float:
    """The last of `ordered` before one fails an exact binomial test (Angelopoulos and others, 2021)."""
    drawn = calibration.one_run_a_task()
    passed = _upper_bound(drawn.below(ordered, drawn.bad), drawn.below(ordered, 1), delta) <= alpha + _ROUNDING
    count = passed.size if passed.all() else int(passed.argmin())
    return float(ordered[min(count - 1, int(np.searchsorted(ordered, _enough(calibration))))]) if count else ACCEPT_NONE


def ceiling(calibration: Sample, control: Control, threshold: float, alpha: float, chance: float) -> float:
    """A level that this one gate's true risk exceeds with at most `chance`, which may well lie above α."""
    if control == "accepted":
        drawn = calibration.one_run_a_task()
        below = drawn.risk < threshold
        # The threshold was picked from the candidates by these same runs, so each takes a share of the chance.
        return max(alpha, float(_upper_bound((below & drawn.bad).sum(), below.sum(), chance / _CANDIDATES)))
    n = calibration.size
    budget = alpha * (n + 1) - 1 + _ROUNDING
    if (calibration.weight == 1).all():
        return max(alpha, float(_upper_bound(math.floor(budget), n, chance)))

    def excess(risk: float) -> float:  # Hoeffding's and Bentkus's bounds on the chance of staying within the budget
        hoeffding = math.exp(-n * (rel_entr(budget / n, risk) + rel_entr(1 - budget / n, 1 - risk)))
        return min(hoeffding, math.e * bdtr(math.ceil(budget), math.ceil(n), risk)) - chance

    return alpha if excess(alpha) <= 0 else float(brentq(excess, alpha, 1.0))


def _enough(calibration: Sample) -> float:
    """Halfway from the riskiest good run to the next bad one. Going further would spend α on bad runs alone."""
    good = calibration.risk[~calibration.bad & (calibration.risk < 1)].max(initial=-1)
    beyond = calibration.risk[calibration.risk > good].min(initial=1)
    return ACCEPT_NONE if good < 0 else float(good + beyond) / 2 if beyond < 1 else 1.0


def _upper_bound(bad: ArrayLike, runs: ArrayLike, chance: float) -> Array:
    """Clopper and Pearson's one-sided bound on a rate."""
    good = np.subtract(runs, bad)
    return np.where(good > _ROUNDING, betaincinv(np.add(bad, 1), np.maximum(good, _ROUNDING), 1 - chance), 1.0)
