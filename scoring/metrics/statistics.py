"""95% intervals and paired tests in which the task is the unit.

One method serves them all. Each task gives one number, the mean of its repeats. To bound the mean from below, one
imagined task at the worst possible value joins the real ones, all get flat Dirichlet weights, and the bound is the
2.5% point of the weighted mean (Gaffke, 2005); likewise from above. With one repeat this is exactly Clopper and
Pearson's interval and McNemar's exact test. With more, it narrows as far as the tasks really agree.

It assumes that tasks are independent, and nothing about the repeats of one task. benchmarks/intervals.py measures its
coverage.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from agentbench.records import Record

ALPHA = 0.05
_HALVINGS = 30
_TINY = 1e-100

_Key = TypeVar("_Key", bound=Hashable)
ByTask = Mapping[_Key, Sequence[float]]  # a task → a value for each of its episodes
Array = NDArray[np.float64]


class Estimate(Record):
    """A figure and its 95% interval. What is not known is None."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


class Change(Record):
    """A figure in two runs, on the tasks that have it in both. `low`, `high` and `p` are of `delta`."""

    before: float | None = None
    after: float | None = None
    delta: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_holm: float | None = None  # corrected for the other comparisons made with it
    tasks: int = 0


def rate(values_by_task: ByTask[Any], signed: bool = False) -> Estimate:
    """The mean over tasks of values from 0 (or if `signed`, -1) to 1. The interval holds at any rate, even 0 of 20."""
    means = np.array(list(task_means(values_by_task).values()))
    return _estimate(means, -1.0 if signed else 0.0, 1.0) if means.size else Estimate()


def amount(values_by_task: ByTask[Any], signed: bool = False) -> Estimate:
    """The mean over tasks of values with no upper limit, such as tokens. Only a `signed` one can be negative.

    The interval takes the worst possible task to lie one standard deviation beyond those seen, so a rare and far
    costlier task can fall outside it.
    """
    means = np.array(list(task_means(values_by_task).values()))
    if means.size < 2:
        return Estimate(value=means[0] if means.size else None)
    spread = means.std(ddof=1)
    least = means.min() - spread
    return _estimate(means, least if signed else max(0.0, least), means.max() + spread)


def paired_rate(before: ByTask[Any], after: ByTask[Any]) -> Change:
    """The change in a rate. `p` is under 0.05 exactly when the interval excludes 0."""
    return _change(before, after, limit=1.0)


def paired_amount(before: ByTask[Any], after: ByTask[Any]) -> Change:
    """The change in an amount, taking the largest change seen in a task to be possible in either direction."""
    return _change(before, after, limit=None)


def pass_k(successes: Sequence[float], k: int) -> float:
    """The chance that k of a task's episodes, drawn without replacement, all succeed. Unbiased for its rate ** k."""
    return math.comb(round(sum(successes)), k) / math.comb(len(successes), k)


def holm(p_values: Mapping[_Key, float]) -> dict[_Key, float]:
    """Adjusted p-values: the chance that any true null gets one under 0.05 is at most 5%, however they depend."""
    adjusted, running = {}, 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        running = max(running, min(1.0, (len(p_values) - rank) * p_values[key]))
        adjusted[key] = running
    return adjusted


def smallest_change(tasks: int) -> float | None:
    """The least change in a rate that whole tasks flipping can show: all flip one way, and luck would not do that."""
    flips = math.ceil(math.log2(2 / ALPHA))
    return flips / tasks if tasks >= flips else None


def task_means(values_by_task: ByTask[_Key]) -> dict[_Key, float]:
    return {task: math.fsum(values) / len(values) for task, values in values_by_task.items() if len(values)}


def bounds(values: Array, counts: Array, least: float, most: float) -> tuple[Array, Array]:
    """The interval of a mean, where `counts[..., i]` tasks have `values[i]`. Leading axes hold separate samples."""
    return _lower_bound(values, counts, least), 0.0 - _lower_bound(-values, counts, -most)


def p_value(values: Array, counts: Array, limit: float) -> Array:
    """Two-sided, for a mean of 0, where values lie within ±limit."""
    zero = np.zeros(counts.shape[:-1])
    tails = np.minimum(_chance_below(zero, values, counts, -limit), _chance_below(zero, -values, counts, -limit))
    return np.minimum(1.0, 2 * tails)


def _estimate(means: Array, least: float, most: float) -> Estimate:
    value = math.fsum(means) / means.size
    values, counts = _tally(means)
    low, high = _interval(values.tobytes(), counts.tobytes(), least, most)
    return Estimate(value=value, low=min(low, value), high=max(high, value))


@lru_cache(maxsize=64)  # thousands of small groups, or of pass^k, have few distinct tallies among them
def _interval(values: bytes, counts: bytes, least: float, most: float) -> tuple[float, float]:
    low, high = bounds(np.frombuffer(values), np.frombuffer(counts), least, most)
    return float(low), float(high)


def _change(before: ByTask[Any], after: ByTask[Any], limit: float | None) -> Change:
    old, new = task_means(before), task_means(after)
    shared = [task for task in old if task in new]
    if not shared:
        return Change(before=_mean(list(old.values())), after=_mean(list(new.values())))
    deltas = np.array([new[task] - old[task] for task in shared])
    found = {
        "before": _mean([old[task] for task in shared]),
        "after": _mean([new[task] for task in shared]),
        "tasks": len(shared),
    }
    if limit is None and len(shared) < 2:
        return Change.model_validate({**found, "delta": deltas[0]})
    limit = float(np.abs(deltas).max()) if limit is None else limit
    delta = _estimate(deltas, -limit, limit)
    p = float(p_value(*_tally(deltas), limit)) if deltas.any() else 1.0
    return Change.model_validate({**found, "delta": delta.value, "low": delta.low, "high": delta.high, "p": p})


def _mean(values: Sequence[float]) -> float | None:
    return math.fsum(values) / len(values) if values else None


def _tally(means: Array) -> tuple[Array, Array]:
    values, counts = np.unique(means, return_counts=True)
    return values, counts.astype(float)


def _lower_bound(values: Array, counts: Array, least: float) -> Array:
    low, high = np.full(counts.shape[:-1], least), np.full(counts.shape[:-1], values.max())
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        ruled_out = _chance_below(middle, values, counts, least) < ALPHA / 2
        low, high = np.where(ruled_out, middle, low), np.where(ruled_out, high, middle)
    return low


def _chance_below(mean: Array, values: Array, counts: Array, least: float) -> Array:
    """The chance that the weighted mean of the tasks, and of one more at `least`, is at most `mean`.

    Dirichlet weights are exponentials over their sum, so this asks whether the weighted distances above `mean` sum to
    less than those below. Each sum is taken as the gamma of the same mean and variance (Satterthwaite), which is exact
    where a side has one distinct value, and the share of one gamma in two is a beta.
    """
    distance = values - mean[..., None]  # (..., values)
    above, below, extra = np.maximum(distance, 0), np.maximum(-distance, 0), mean - least
    up, up_variance = (counts * above).sum(-1) + _TINY, (counts * above**2).sum(-1) + _TINY**2
    down, down_variance = (counts * below).sum(-1) + extra + _TINY, (counts * below**2).sum(-1) + extra**2 + _TINY**2
    up_scale, down_scale = up_variance / up, down_variance / down
    return betainc(up / up_scale, down / down_scale, down_scale / (up_scale + down_scale))
