"""95% intervals and paired tests in which the task is the unit.

One method serves them all. Each task gives one number, the mean of its repeats. To bound the mean from below, one
imagined task at the worst possible value joins the real ones, all get flat Dirichlet weights, and the bound is the
2.5% point of the weighted mean (Gaffke, 2005); likewise from above. With one repeat this is exactly Clopper and
Pearson's interval and McNemar's exact test. With more, it narrows as far as the tasks really agree.

It assumes that tasks are independent, and nothing about the repeats of one task. benchmarks/intervals.py measures its
coverage.
"""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from agentbench.records import Record

ALPHA = 0.05
_BISECTIONS = 30
_TINY = 1e-100

_Key = TypeVar("_Key", bound=Hashable)
ByTask = Mapping[_Key, Sequence[float]]  # a task → a value for each of its episodes
Array = NDArray[np.float64]


class Estimate(Record):
    """A metric's value and its 95% interval. What is not known is None."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


class Change(Record):
    """A metric in two runs, on the tasks that have it in both. `low`, `high` and `p` are those of `delta`."""

    before: float | None = None
    after: float | None = None
    delta: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_holm: float | None = None  # corrected for the other comparisons made with it
    tasks: int = 0


def rate(values_by_task: ByTask[Any], signed: bool = False) -> Estimate:
    """Estimate the mean over tasks of values from 0 (or if `signed`, -1) to 1, with Gaffke's interval.

    If tasks are independent, it aims at 95% coverage at any rate, even 0 of 20.
    """
    means = np.array(list(task_means(values_by_task).values()))
    return _estimate(means, -1.0 if signed else 0.0, 1.0) if means.size else Estimate()


def amount(values_by_task: ByTask[Any], signed: bool = False) -> Estimate:
    """Estimate the mean over tasks of unbounded values, such as tokens. Only `signed` ones can be negative.

    The interval takes the worst possible task to lie one standard deviation beyond those seen, so a rare and far
    costlier task can fall outside it.
    """
    means = np.array(list(task_means(values_by_task).values()))
    if means.size < 2:
        return Estimate(value=means[0] if means.size else None)
    std = means.std(ddof=1)
    minimum = means.min() - std
    return _estimate(means, minimum if signed else max(0.0, minimum), means.max() + std)


def paired_rate(before: ByTask[Any], after: ByTask[Any]) -> Change:
    """Test the change in a rate, paired by task. `p` is under 0.05 exactly when the interval excludes 0."""
    return _change(before, after, limit=1.0)


def paired_amount(before: ByTask[Any], after: ByTask[Any]) -> Change:
    """Test the change in an amount, paired by task, assuming that no task can change by more than the largest seen."""
    return _change(before, after, limit=None)


def pass_k(successes: Sequence[float], k: int) -> float:
    """Return the chance that k of a task's episodes, drawn without replacement, all succeed.

    If the episodes are i.i.d., this is an unbiased estimate of the task's success rate to the power k.
    """
    return math.comb(round(sum(successes)), k) / math.comb(len(successes), k)


def holm(p_values: Mapping[_Key, float]) -> dict[_Key, float]:
    """Adjust p-values by Holm's step-down method: the family-wise error rate is at most 5%, under any dependence."""
    adjusted, running = {}, 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        running = max(running, min(1.0, (len(p_values) - rank) * p_values[key]))
        adjusted[key] = running
    return adjusted


def holm_corrected(comparisons: Sequence[Mapping[str, Change]], names: Collection[str]) -> list[dict[str, Change]]:
    """Set `p_holm` of the named metrics, taking all their tests in all the comparisons as one family."""
    corrected = [dict(changes) for changes in comparisons]
    tests = {(n, name): changes[name].p for n, changes in enumerate(comparisons) for name in changes.keys() & names}
    for (n, name), p in holm({test: p for test, p in tests.items() if p is not None}).items():
        corrected[n][name] = corrected[n][name].model_copy(update={"p_holm": p})
    return corrected


def smallest_change(tasks: int) -> float | None:
    """Return the smallest change in a rate that a sign test could show: all the tasks that flip go one way."""
    flips = math.ceil(math.log2(2 / ALPHA))
    return flips / tasks if tasks >= flips else None


def task_means(values_by_task: ByTask[_Key]) -> dict[_Key, float]:
    return {task: math.fsum(values) / len(values) for task, values in values_by_task.items() if len(values)}


def bounds(values: Array, counts: Array, minimum: float, maximum: float) -> tuple[Array, Array]:
    """Return Gaffke's interval for a mean, where `counts[..., i]` tasks have `values[i]`. Leading axes are batches."""
    return _lower_bound(values, counts, minimum), 0.0 - _lower_bound(-values, counts, -maximum)


def p_value(values: Array, counts: Array, limit: float) -> Array:
    """Return the two-sided p-value for a mean of 0, given independent values within ±limit."""
    zero = np.zeros(counts.shape[:-1])
    tails = np.minimum(_chance_below(zero, values, counts, -limit), _chance_below(zero, -values, counts, -limit))
    return np.minimum(1.0, 2 * tails)


def _estimate(means: Array, minimum: float, maximum: float) -> Estimate:
    value = math.fsum(means) / means.size
    values, counts = _tally(means)
    low, high = _interval(values.tobytes(), counts.tobytes(), minimum, maximum)
    return Estimate(value=value, low=min(low, value), high=max(high, value))


@lru_cache(maxsize=64)  # thousands of small groups, or of pass^k, have few distinct tallies among them
def _interval(values: bytes, counts: bytes, minimum: float, maximum: float) -> tuple[float, float]:
    low, high = bounds(np.frombuffer(values), np.frombuffer(counts), minimum, maximum)
    return float(low), float(high)


def _change(before: ByTask[Any], after: ByTask[Any], limit: float | None) -> Change:
    old, new = task_means(before), task_means(after)
    shared = [task for task in old if task in new]
    if not shared:
        return Change(before=_mean(list(old.values())), after=_mean(list(new.values())))
    deltas = np.array([new[task] - old[task] for task in shared])
    before_mean, after_mean = (_mean([means[task] for task in shared]) for means in (old, new))
    if limit is None and len(shared) < 2:
        return Change(before=before_mean, after=after_mean, delta=deltas[0], tasks=1)
    limit = float(np.abs(deltas).max()) if limit is None else limit
    delta = _estimate(deltas, -limit, limit)
    p = float(p_value(*_tally(deltas), limit)) if deltas.any() else 1.0
    return Change(
        before=before_mean, after=after_mean, delta=delta.value, low=delta.low, high=delta.high, p=p, tasks=len(shared)
    )


def _mean(values: Sequence[float]) -> float | None:
    return math.fsum(values) / len(values) if values else None


def _tally(means: Array) -> tuple[Array, Array]:
    values, counts = np.unique(means, return_counts=True)
    return values, counts.astype(float)


def _lower_bound(values: Array, counts: Array, minimum: float) -> Array:
    low, high = np.full(counts.shape[:-1], minimum), np.full(counts.shape[:-1], values.max())
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        ruled_out = _chance_below(middle, values, counts, minimum) < ALPHA / 2
        low, high = np.where(ruled_out, middle, low), np.where(ruled_out, high, middle)
    return low


def _chance_below(mean: Array, values: Array, counts: Array, minimum: float) -> Array:
    """Return the chance that the weighted mean of the tasks, and of one more at `minimum`, is at most `mean`.

    Dirichlet weights are exponentials over their sum, so this asks whether the weighted distances above `mean` sum to
    less than those below. Each sum is taken as the gamma of the same mean and variance (Satterthwaite), which is exact
    where a side has one distinct value, and the share of one gamma in two is a beta.
    """
    distance = values - mean[..., None]  # (..., values)
    above, below, extra = np.maximum(distance, 0), np.maximum(-distance, 0), mean - minimum
    up, up_variance = (counts * above).sum(-1) + _TINY, (counts * above**2).sum(-1) + _TINY**2
    down, down_variance = (counts * below).sum(-1) + extra + _TINY, (counts * below**2).sum(-1) + extra**2 + _TINY**2
    up_scale, down_scale = up_variance / up, down_variance / down
    return betainc(up / up_scale, down / down_scale, down_scale / (up_scale + down_scale))
