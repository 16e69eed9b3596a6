"""Builds a gate from labelled runs: fits a risk score on some tasks, and calibrates its threshold on others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from agentbench.errors import BadInput, suggest
from agentbench.scoring.risk import thresholds
from agentbench.scoring.risk.alarms import CEILING_SHARE
from agentbench.scoring.risk.config import GateConfig
from agentbench.scoring.risk.covariate_shift import likelihood_ratios, shift_features
from agentbench.scoring.risk.features import Features, final_answer
from agentbench.scoring.risk.fitting import fit, held_out_risks
from agentbench.scoring.risk.gate import Gate, has_ended
from agentbench.scoring.risk.logs import Episode, Logs
from agentbench.scoring.risk.metrics import GateMetrics, measure_gate
from agentbench.scoring.risk.model import RiskModel
from agentbench.scoring.risk.partition import MIN_FITTING, Partition, partition
from agentbench.scoring.risk.policy import policy_of
from agentbench.scoring.risk.signals import extract_features
from agentbench.scoring.risk.thresholds import Sample, tasks_needed
from agentbench.scoring.risk.verdict import Verdict, apply_gate
from agentbench.tools.effects import may_write

_FOLDS = 20

ThresholdRule = Callable[[Sample], float]  # calibration runs → threshold


@dataclass(frozen=True)
class _Fitted:
    """The risk model and threshold rule learned from the fitting tasks, and the same for the answer-only baseline."""

    tool_writes: dict[str, bool]
    score: RiskModel
    rule: ThresholdRule
    answer_score: RiskModel
    answer_rule: ThresholdRule

    def score_runs(
        self, logs: Logs, episodes: Sequence[Episode], loss: str, for_shift: bool = True
    ) -> tuple[Sample, Sample, list[Features]]:
        """Return the gate's sample, the baseline's, and if asked each run's features for the covariate shift."""
        risks, answer_risks, shift_rows = [], [], []
        for _, trajectory in logs.trajectories(episodes):
            features, ended = extract_features(trajectory, self.tool_writes).total(), has_ended(trajectory)
            risks.append(self.score.risk(features) if ended else 1.0)
            answer_risks.append(self.answer_score.risk(final_answer(features)) if ended else 1.0)
            if for_shift:
                shift_rows.append(shift_features(features, risks[-1]))
        return _sample(risks, episodes, loss), _sample(answer_risks, episodes, loss), shift_rows


def make_gate(logs: Logs, config: GateConfig, target: Logs | None = None) -> tuple[Gate, Verdict]:
    """Fit and calibrate a gate, or raise `BadInput` with the reason why none is possible.

    With a `target`, the calibration runs are importance-weighted towards it, and the gate has no guarantee.
    """
    needed = tasks_needed(config.control, config.alpha, config.delta)
    labelled = _labelled_episodes(logs, config, needed)
    parts = partition(labelled, config.loss, needed, config.per)
    fitted = _fit(logs, parts.fitting, config, _tool_writes([*parts.fitting, *parts.calibration]))
    sample, answer_only, shift_rows = fitted.score_runs(logs, parts.calibration, config.loss, for_shift=bool(target))
    reference, deployed = sample, parts.calibration  # what new runs should be like
    if target:
        if not (deployed := [episode for episode in target.episodes if not episode.outage]):
            raise BadInput(f"target={target.name}: none of these episodes could run; run them again")
        reference, _, target_rows = fitted.score_runs(target, deployed, config.loss)
        ratios = likelihood_ratios(shift_rows, target_rows)
        sample, answer_only = sample.reweighted(ratios), answer_only.reweighted(ratios)
        if sample.size < needed:
            raise BadInput(
                f"target={target.name}: too few calibration runs resemble these: the effective sample size is "
                f"{sample.size:.1f}, and this alpha needs {needed}; label some of them, and calibrate on those"
            )
    threshold = fitted.rule(sample)
    if not (sample.risk < threshold).any():
        raise BadInput(_explain_no_threshold(config, sample, needed))
    gate = Gate(
        terms=config,
        threshold=threshold,
        ceiling=thresholds.risk_ceiling(sample, config.control, threshold, config.alpha, config.delta * CEILING_SHARE),
        effective_size=sample.size if target else None,
        policy=policy_of((episode.task, episode.traits) for episode in deployed),
        fitting=tuple(sorted({episode.unit for episode in parts.fitting})),
        calibration=tuple(sorted({episode.unit for episode in parts.calibration})),
        grouped=tuple(sorted({e.task for e in (*parts.fitting, *parts.calibration) if e.task != e.unit})),
        tool_writes=fitted.tool_writes,
        score=fitted.score,
        reference=tuple(np.sort(reference.one_run_per_task().risk)),
        answer_score=fitted.answer_score,
        answer_threshold=fitted.answer_rule(answer_only),
    )
    notes = tuple(_notes(gate, parts, len(logs.episodes) - len(labelled)))
    claims: dict[str, Any] = {"guarantee": gate.guarantee, "guaranteed": target is None, "notes": notes, "drift": None}
    if target:
        return gate, apply_gate(gate, target, deployed).model_copy(update=claims)
    if parts.test:
        return gate, apply_gate(gate, logs, parts.test).model_copy(update=claims)
    basis = f"the {len(gate.calibration)} calibration {config.per}s, each judged with a threshold set without it"
    ours, baseline = _cross_validate(sample, fitted.rule), _cross_validate(answer_only, fitted.answer_rule)
    return gate, Verdict(terms=config, threshold=threshold, basis=basis, figures=ours, answer_only=baseline, **claims)


def _labelled_episodes(logs: Logs, config: GateConfig, needed: int) -> list[Episode]:
    """Return the episodes that have the loss's label. Raise `BadInput` unless both classes occur."""
    labelled = [episode for episode in logs.episodes if config.loss in episode.labels]
    if not labelled:
        if names := {name for episode in logs.episodes for name in episode.labels}:
            raise BadInput(f"loss={config.loss}: no run has this label; {suggest(config.loss, names)}")
        raise BadInput(
            f"runs={logs.name}: no run has a label, and this alpha needs {needed + MIN_FITTING} labelled "
            f"{config.per}s; give the tasks a check, or import the runs with labels"
        )
    if config.per == "group" and all(episode.unit == episode.task for episode in labelled):
        raise BadInput(f"per=group: no task in {logs.name} has a group; use per=task")
    if len(classes := {episode.labels[config.loss] for episode in labelled}) < 2:
        raise BadInput(
            f"runs={logs.name}: one class only: {'all' if classes.pop() else 'none'} of the {len(labelled)} labelled "
            f"runs {'failed' if config.loss == 'failure' else config.harm}, and a gate must see both kinds"
        )
    return labelled


def _tool_writes(episodes: Sequence[Episode]) -> dict[str, bool]:
    """Decide whether each tool that the runs define may write. Where runs disagree, the best evidence wins."""
    tools = [tool for tools in {id(episode.tools): episode.tools for episode in episodes}.values() for tool in tools]
    # Later tools overwrite earlier ones: guesses, then `read_only`, then `writes`.
    tools.sort(key=lambda tool: (tool.name, tool.writes, tool.read_only, may_write(tool)))
    return {tool.name: may_write(tool) for tool in tools}


def _fit(logs: Logs, episodes: Sequence[Episode], config: GateConfig, tool_writes: dict[str, bool]) -> _Fitted:
    features, unended = [], []
    for _, trajectory in logs.trajectories(episodes):
        features.append(extract_features(trajectory, tool_writes).total())
        unended.append(float(not has_ended(trajectory)))
    unended_sample = _sample(unended, episodes, config.loss)

    def learn(features: Sequence[Features]) -> tuple[RiskModel, ThresholdRule]:
        if config.control == "joint":
            return fit(features, unended_sample.bad), partial(thresholds.joint_threshold, alpha=config.alpha)
        risks = np.maximum(held_out_risks(features, unended_sample.bad, unended_sample.task), unended_sample.risk)
        ordered = thresholds.candidate_thresholds(Sample.of(risks, unended_sample.bad, unended_sample.task))
        rule = partial(thresholds.accepted_threshold, ordered=ordered, alpha=config.alpha, delta=config.delta)
        return fit(features, unended_sample.bad), rule

    return _Fitted(tool_writes, *learn(features), *learn([final_answer(run) for run in features]))


def _sample(risks: Sequence[float], episodes: Sequence[Episode], loss: str) -> Sample:
    """Build a sample. A target's runs may have no label, and only their risks are used."""
    return Sample.of(risks, [e.labels.get(loss, False) for e in episodes], (e.unit for e in episodes))


def _cross_validate(sample: Sample, rule: ThresholdRule) -> GateMetrics:
    """Cross-validate on the calibration tasks: judge each fold by a threshold set on the other folds."""
    accept, folds = np.zeros(sample.task.size, dtype=bool), sample.task % _FOLDS
    for fold in np.unique(folds):
        accept[folds == fold] = sample.risk[folds == fold] < rule(sample.where(folds != fold))
    return measure_gate(sample, accept)


def _notes(gate: Gate, parts: Partition, unlabelled: int) -> Iterator[str]:
    per = gate.terms.per
    yield f"The score was fitted on {len(gate.fitting)} {per}s, and calibrated on {len(gate.calibration)} others."
    if unlabelled:
        yield f"Left out, with no {gate.terms.loss} label: {unlabelled} of the episodes."
    if any(episode.split == "test" and not episode.hashed for episode in (*parts.fitting, *parts.calibration)):
        yield (
            "Lacking others, this gate used test tasks, which can now count in no figure about it. To keep them "
            "for reporting, calibrate on the `out` of `agentbench run split=calibration`."
        )


def _explain_no_threshold(config: GateConfig, sample: Sample, needed: int) -> str:
    if (sample.risk == 1).all():
        return "no run can be accepted, since none has ended; a finished run's last message is a reply with no call"
    bad_share = f"{config.harmed}: {np.average(sample.bad, weights=sample.weight):.0%} of their runs"
    fix = f"raise alpha, or label more {config.per}s"
    if config.control == "accepted":
        fix = f"it takes {needed} accepted {config.per}s with no bad run, or more with some; use control=joint, {fix}"
    tasks = f"{sample.size:.0f} calibration {config.per}s"
    return f"no threshold meets alpha={config.alpha:g} on {tasks} ({bad_share}); {fix}"
