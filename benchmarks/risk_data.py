"""The public labelled runs that the risk benchmarks share: tau_bench/, tau2/ and workbench/ under one folder."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agentbench.records import Trajectory
from agentbench.scoring.risk.features import Features
from agentbench.scoring.risk.fitting import fit
from agentbench.scoring.risk.signals import extract_features
from agentbench.traces.reading import read_trajectories

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Labelled:
    name: str
    runs: list[Trajectory]
    features: list[Features]
    bad: Mask
    tasks: NDArray[np.str_]
    groups: NDArray[np.str_]  # the task, where it has no group

    @property
    def folds(self) -> NDArray[np.intp]:
        """Five, each group whole."""
        order = {name: n for n, name in enumerate(sorted(set(self.groups), key=lambda name: _hash("f" + name)))}
        return np.array([order[name] % 5 for name in self.groups])

    @property
    def development(self) -> Mask:
        """The groups whose predictions were looked at while signals and settings were chosen."""
        return np.array([_hash("dev" + name) % 2 == 0 for name in self.groups])


def load(folder: str) -> list[Labelled]:
    tau = [run for name in ("tau_bench", "tau2") for run in read_trajectories(Path(folder, name))]
    office = list(read_trajectories(Path(folder, "workbench")))
    features = [extract_features(run).total() for run in office]
    return [
        _labelled("tau", tau, [extract_features(run).total() for run in tau], lambda run: not run.labels["success"]),
        _labelled("WorkBench", office, features, lambda run: not run.labels["success"]),
        _labelled("WorkBench, harmful", office, features, lambda run: run.labels["harmful"]),
    ]


def risks(features: Sequence[Features], bad: Mask, fitting: Mask, judged: Mask) -> NDArray[np.float64]:
    model = fit([features[n] for n in np.flatnonzero(fitting)], bad[fitting])
    return np.array([model.risk(features[n]) for n in np.flatnonzero(judged)])


def _labelled(
    name: str, runs: list[Trajectory], features: list[Features], bad: Callable[[Trajectory], bool]
) -> Labelled:
    # tau2's airline tasks are revisions of tau-bench's, so those with one number count as one task.
    tasks = [run.task.id.removeprefix("tau-") for run in runs]
    groups = [run.task.group or task for run, task in zip(runs, tasks, strict=True)]
    return Labelled(name, runs, features, np.array([bad(run) for run in runs]), np.array(tasks), np.array(groups))


def _hash(text: str) -> int:
    return int(hashlib.sha256(text.encode()).hexdigest()[:8], 16)
