"""A gate's metrics on labelled runs. Every task has the same weight, however many runs it has."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from agentbench.records import Record
from agentbench.scoring.metrics.statistics import Estimate, bounds, rate
from agentbench.scoring.risk.thresholds import Sample

_CURVE_POINTS = 100


class GateMetrics(Record):
    accepted: Estimate = Estimate()  # the share of runs
    joint_risk: Estimate = Estimate()  # accepted and bad, as a share of all runs
    accepted_risk: Estimate = Estimate()  # bad, as a share of the accepted runs
    ungated_risk: Estimate = Estimate()  # bad, as a share of all runs
    auroc: float | None = None
    curve: tuple[tuple[float, float], ...] = ()  # (share accepted, bad among those), as the threshold rises


def task_rate(values: NDArray[np.bool_], tasks: NDArray[np.intp]) -> Estimate:
    by_task = defaultdict(list)
    for task, value in zip(tasks.tolist(), values.tolist(), strict=True):
        by_task[task].append(value)
    return rate(by_task)


def measure_gate(sample: Sample, accept: NDArray[np.bool_]) -> GateMetrics:
    if not sample.task.size:
        return GateMetrics()
    return GateMetrics(
        accepted=task_rate(accept, sample.task),
        joint_risk=task_rate(accept & sample.bad, sample.task),
        accepted_risk=_selective_risk(sample.where(accept)),
        ungated_risk=task_rate(sample.bad, sample.task),
        auroc=_auroc(sample),
        curve=_risk_coverage_curve(sample),
    )


def _selective_risk(accepted: Sample) -> Estimate:
    """Estimate the selective risk, with a Clopper-Pearson interval at the effective number of tasks.

    This is conservative: it treats a task's runs as if they all ended alike.
    """
    if not accepted.task.size:
        return Estimate()
    value = float(np.average(accepted.bad, weights=accepted.weight))
    tasks = accepted.reweighted(np.ones(accepted.task.size)).size
    low, high = bounds(np.array([0.0, 1.0]), tasks * np.array([1 - value, value]), 0.0, 1.0)
    return Estimate(value=value, low=min(float(low), value), high=max(float(high), value))


def _weights_by_risk(sample: Sample) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the weight of good runs and of bad runs at each distinct risk, in rising order."""
    level = np.unique(sample.risk, return_inverse=True)[1]
    good, bad = (np.bincount(level, sample.weight * members).astype(float) for members in (~sample.bad, sample.bad))
    return good, bad


def _auroc(sample: Sample) -> float | None:
    good, bad = _weights_by_risk(sample)
    pairs = good.sum() * bad.sum()
    return float(bad @ (good.cumsum() - good / 2) / pairs) if pairs else None


def _risk_coverage_curve(sample: Sample) -> tuple[tuple[float, float], ...]:
    good, bad = (weights.cumsum() for weights in _weights_by_risk(sample))
    kept = np.unique(np.linspace(0, good.size - 1, _CURVE_POINTS).round().astype(int))
    return tuple((round((good[i] + bad[i]) / sample.size, 4), round(bad[i] / (good[i] + bad[i]), 4)) for i in kept)
