"""Applies a gate to stored runs: a decision for each, metrics where there are labels, and the drift alarms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agentbench.files import digest
from agentbench.records import Record
from agentbench.scoring.risk.alarms import Drift
from agentbench.scoring.risk.config import GateConfig
from agentbench.scoring.risk.features import final_answer
from agentbench.scoring.risk.gate import Decision, Gate, decide, has_ended
from agentbench.scoring.risk.logs import Episode, Logs
from agentbench.scoring.risk.metrics import GateMetrics, measure_gate, task_rate
from agentbench.scoring.risk.policy import missing_from_mix, policy_differences, policy_of
from agentbench.scoring.risk.signals import extract_features
from agentbench.scoring.risk.thresholds import Sample


class Verdict(Record):
    terms: GateConfig
    threshold: float
    guarantee: str  # begins "No guarantee" where none holds for these runs
    guaranteed: bool
    basis: str  # which runs the metrics were measured on
    figures: GateMetrics
    answer_only: GateMetrics  # of a gate calibrated in the same way, on the final answer alone
    drift: Drift | None = None
    decisions: tuple[Decision, ...] = ()
    notes: tuple[str, ...] = ()
    path: Path | None = None  # the command's `out`


@dataclass(frozen=True)
class _Judged:
    episode: Episode
    decision: Decision
    risk: float  # 1 for a run that has not ended
    answer_risk: float


def _judge(gate: Gate, logs: Logs, episodes: Sequence[Episode]) -> list[_Judged]:
    judged = []
    for episode, trajectory in logs.trajectories(episodes):
        features, ended = extract_features(trajectory, gate.tool_writes), has_ended(trajectory)
        answer_risk = gate.answer_score.risk(final_answer(features.total())) if ended else 1.0
        decision = decide(gate, trajectory, features, episode.traits).model_copy(update={"run": episode.run})
        judged.append(_Judged(episode, decision, decision.risk if ended else 1.0, answer_risk))
    return judged


def apply_gate(gate: Gate, logs: Logs, episodes: Sequence[Episode], in_order: bool = False) -> Verdict:
    """Judge the episodes. Tasks that the gate was fitted or calibrated on get a decision, and count in no metric."""
    judged, config = _judge(gate, logs, episodes), gate.terms
    seen = {*gate.fitting, *gate.calibration, *gate.grouped}
    ran = [run for run in judged if not run.episode.outage]
    fresh = [run for run in ran if seen.isdisjoint((run.episode.unit, run.episode.task))]
    labelled = [run for run in fresh if config.loss in run.episode.labels]
    bad, units = [run.episode.labels[config.loss] for run in labelled], [run.episode.unit for run in labelled]

    def metrics(risks: list[float], threshold: float) -> GateMetrics:
        """Measure the gate, given the risks of the fresh runs. The share accepted needs no label."""
        all_runs = Sample.of(risks, np.zeros(len(risks)), (run.episode.unit for run in fresh))
        sample = Sample.of(all_runs.risk[[config.loss in run.episode.labels for run in fresh]], bad, units)
        accepted = task_rate(all_runs.risk < threshold, all_runs.task)
        return measure_gate(sample, sample.risk < threshold).model_copy(update={"accepted": accepted})

    basis = f"{len(fresh)} runs of {len({run.episode.unit for run in fresh})} {config.per}s that the gate never saw"
    if len(labelled) < len(fresh):
        basis += f"; the risks are of the {len(labelled)} with a label" if labelled else "; none has a label"
    if len(fresh) < len(ran):
        basis += f"; left out: {len(ran) - len(fresh)} runs of {config.per}s that it saw"
    if len(ran) < len(judged):
        basis += f"; {len(judged) - len(ran)} episodes could not run"
    drift = _drift(gate, fresh, in_order) if fresh else None
    guarantee, notes = _guarantee(gate, ran, drift), list(_unchecked(gate, ran))
    if drift and not in_order and any(run.config.get("command") == "import" for run in logs.runs):
        notes.append("The alarms read the tasks in a mixed order. If the log is in order of time, set in_order=true.")
    return Verdict(
        terms=config,
        threshold=gate.threshold,
        guarantee=guarantee,
        guaranteed=not guarantee.startswith("No guarantee"),
        basis=basis,
        figures=metrics([run.risk for run in fresh], gate.threshold),
        answer_only=metrics([run.answer_risk for run in fresh], gate.answer_threshold),
        drift=drift,
        notes=tuple(notes),
        decisions=tuple(run.decision for run in judged),
    )


def _guarantee(gate: Gate, runs: Sequence[_Judged], drift: Drift | None) -> str:
    observed = policy_of((run.episode.task, run.episode.traits) for run in runs)
    changes = sorted({change for run in runs for change in policy_differences(gate.policy, run.episode.traits)})
    if changes := changes or missing_from_mix(gate.policy, observed):
        return f"No guarantee: these runs have {'; '.join(changes[:5])}. Calibrate a gate on runs like these."
    if drift is None:
        return (
            f"No guarantee: none of these runs is of a new {gate.terms.per}. For figures, gate the `out` of "
            "`agentbench run split=test`, with a gate calibrated on that of `agentbench run split=calibration`."
        )
    if drift.risk_alarm or drift.scores_alarm:
        return "No guarantee: a drift alarm says that these runs are unlike those of the calibration. Calibrate again."
    return gate.guarantee


def _unchecked(gate: Gate, runs: Sequence[_Judged]) -> Iterator[str]:
    if unknown := sorted({name for run in runs for name in {"model", *gate.policy} - run.episode.traits.keys()}):
        yield f"Not checked against the calibration, since these runs don't record it: {', '.join(unknown)}."
    elif "model" not in gate.policy:
        yield "The calibration runs named no model, so that is not checked."


def _drift(gate: Gate, runs: Sequence[_Judged], in_order: bool) -> Drift:
    """Feed the runs to a monitor, folder by folder. Shuffle each unless `in_order`: topic order looks like drift."""
    folders: dict[str, int] = {}
    first: dict[str, tuple[int, int, str]] = {}
    for episode in (run.episode for run in runs):
        folder = folders.setdefault(episode.run, len(folders))
        first.setdefault(episode.unit, (folder, episode.number if in_order else 0, digest(episode.unit)))
    monitor = gate.monitor()
    # The monitor counts a task's first run, so a task's own runs come in a random order.
    for run in sorted(runs, key=lambda run: (first[run.episode.unit], digest(run.episode.id))):
        monitor.add_score(run.episode.unit, run.risk)
        if (bad := run.episode.labels.get(gate.terms.loss)) is not None:
            monitor.add_label(run.episode.unit, run.decision.accept, bad)
    return monitor.drift
