"""False alarms and delays on simulated streams; with FOLDER, also what real shifts do to a gate.

python benchmarks/risk_drift.py [FOLDER]
"""

import sys
from collections.abc import Callable

import numpy as np
from risk_data import Labelled, Mask, load, risks

from agentbench.records import Trajectory
from agentbench.scoring.risk.alarms import CEILING_SHARE, Drift, Monitor
from agentbench.scoring.risk.config import Control
from agentbench.scoring.risk.covariate_shift import likelihood_ratios, shift_features
from agentbench.scoring.risk.thresholds import (
    Sample,
    accepted_threshold,
    candidate_thresholds,
    joint_threshold,
    risk_ceiling,
)

ALPHA, DELTA = 0.1, 0.1
STREAMS, HEALTHY, DRIFTS, SPLITS = 1000, 5000, 100, 10
# (data set, what is told apart, calibrated on, used on)
SHIFTS = (
    (1, "model", "gpt-4-all", "gpt-4-all"),
    (1, "model", "gpt-4-all", "gpt-3.5-domains"),
    (1, "model", "gpt-4-all", "claude-2-all"),
    (1, "model", "mistral-8x7B-all", "gpt-4-all"),
    (1, "domain", "calendar", "email"),
    (1, "domain", "analytics", "calendar"),
    (0, "domain", "retail", "airline"),
    (0, "domain", "airline", "telecom"),
)
TRAITS: dict[str, Callable[[Trajectory], str | None]] = {
    "model": lambda run: run.model,
    "domain": lambda run: run.task.id.removeprefix("tau-").replace("/", "-").partition("-")[0],
}
random = np.random.default_rng(0)


def tasks(count: int, shape: tuple[float, float] = (0.5, 1)) -> Sample:
    chance = random.beta(*shape, count)
    return Sample.of(chance, random.random(count) < chance, range(count))


def monitor(calibration: Sample, threshold: float, control: Control = "joint", alpha: float = ALPHA) -> Monitor:
    level = risk_ceiling(calibration, control, threshold, alpha, DELTA * CEILING_SHARE)
    return Monitor(calibration.one_run_per_task().risk.tolist(), control, level, DELTA)


def watch(watched: Monitor, stream: Sample, threshold: float) -> Drift:
    for task, (risk, bad) in enumerate(
        zip(stream.risk.tolist(), stream.bad.tolist(), strict=True), watched.drift.tasks
    ):
        watched.add_score(str(task), risk)
        watched.add_label(str(task), risk < threshold, bad)
    return watched.drift


def false_alarms(control: Control, size: int, length: int) -> None:
    rows = []
    while len(rows) < STREAMS:
        calibration = tasks(size)
        if control == "joint":
            threshold = joint_threshold(calibration, ALPHA)
        elif not (threshold := accepted_threshold(calibration, candidate_thresholds(tasks(size)), ALPHA, DELTA)):
            continue
        drift = watch(monitor(calibration, threshold, control), tasks(length), threshold)
        rows.append([bool(drift.risk_alarm), bool(drift.scores_alarm), bool(drift.risk_alarm or drift.scores_alarm)])
    print(
        f"false alarms | {control}, {size} tasks, streams of {length}",
        "| risk {:.1%} | score {:.1%} | either {:.1%}".format(*np.mean(rows, 0)),
    )


def delays(healthy: int) -> None:
    """At α = 0.05, the risk rises from 0.05 to 0.30; or the scores' mean rises from 0.33 to 0.50."""
    rows = []
    for _ in range(DRIFTS):
        calibration = tasks(100)
        before, after = tasks(healthy), tasks(1000, (1, 1))
        bad = np.concatenate([random.random(healthy) < 0.05, random.random(1000) < 0.3])
        stream = Sample.of(np.concatenate([before.risk, after.risk]), bad, range(bad.size))
        drift = watch(monitor(calibration, 1.0, alpha=0.05), stream, 1.0)
        rows.append([(alarm or np.inf) - healthy for alarm in (drift.risk_alarm, drift.scores_alarm)])
    medians = np.median(rows, axis=0)
    print(f"median delay after {healthy} healthy tasks | risk {medians[0]:.0f} | score {medians[1]:.0f}")


def shift(data: Labelled, trait: str, source: str, target: str) -> None:
    """Of all tasks, 35% fit and 35% calibrate. The stream is the target's runs on tasks that the gate never saw."""
    values, rows = np.array([TRAITS[trait](run) for run in data.runs]), []
    names, number = np.unique(data.tasks, return_inverse=True)
    for _ in range(SPLITS):
        place = random.permutation(names.size)[number] / names.size
        fitting, chosen = (values == source) & (place < 0.35), (values == source) & (place >= 0.35) & (place < 0.7)
        new = (values == target) & ~np.isin(data.tasks, data.tasks[fitting | chosen])
        risk = np.zeros(number.size)
        risk[chosen | new] = risks(data.features, data.bad, fitting, chosen | new)
        rows.append(outcome(data, risk, chosen, new))
    columns = "risk {:.3f} | accepted {:.0%} | weighted: risk {:.3f}, accepted {:.0%}, "
    columns += "effective {:.0f} of {:.0f}, no gate {:.0%}"
    alarms = "alarms in {:.0f} tasks: risk {:.0%}, score {:.0%}"
    print(f"{data.name}: {source} → {target} |", f"{columns} | {alarms}".format(*np.mean(rows, axis=0)))


def outcome(data: Labelled, risk: np.ndarray, chosen: Mask, new: Mask) -> list[float]:
    calibration, stream = (Sample.of(risk[part], data.bad[part], data.tasks[part]) for part in (chosen, new))
    outlines = ([shift_features(data.features[n], risk[n]) for n in np.flatnonzero(part)] for part in (chosen, new))
    weighted = calibration.reweighted(likelihood_ratios(*outlines))
    plain, shifted, rows = joint_threshold(calibration, ALPHA), joint_threshold(weighted, ALPHA), []
    for accept in (stream.risk < plain, stream.risk < shifted):
        rows += np.average([accept & stream.bad, accept], axis=1, weights=stream.weight).tolist()
    drawn = stream.one_run_per_task()
    drift = watch(monitor(calibration, plain), drawn.where(random.permutation(drawn.task.size)), plain)
    sizes = [weighted.size, calibration.size, not (weighted.risk < shifted).any()]
    return [*rows, *sizes, drift.tasks, bool(drift.risk_alarm), bool(drift.scores_alarm)]


def main(folder: str | None = None) -> None:
    false_alarms("joint", 100, HEALTHY)
    false_alarms("accepted", 400, 1000)
    delays(0)
    delays(HEALTHY)
    if folder:
        sets = load(folder)
        for index, *between in SHIFTS:
            shift(sets[index], *between)


if __name__ == "__main__":
    main(*sys.argv[1:])
