"""From labelled runs to a gate: fit a score on some tasks, and set its threshold on others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from agentbench.errors import BadInput, suggest
from agentbench.scoring.risk import thresholds
from agentbench.scoring.risk.alarms import CEILING_SHARE
from agentbench.scoring.risk.config import GateConfig
from agentbench.scoring.risk.features import Features, final_answer
from agentbench.scoring.risk.figures import Figures, measure
from agentbench.scoring.risk.fitting import fit, held_out_risks
from agentbench.scoring.risk.gate import Gate, has_ended
from agentbench.scoring.risk.logs import Episode, Logs
from agentbench.scoring.risk.model import RiskModel
from agentbench.scoring.risk.partition import FEWEST_FITTING, Partition, partition
from agentbench.scoring.risk.policy import policy_of
from agentbench.scoring.risk.signals import read
from agentbench.scoring.risk.thresholds import Sample, tasks_needed
from agentbench.scoring.risk.verdict import Verdict, verdict_on
from agentbench.scoring.risk.weights import likelihood_ratios, outline
from agentbench.tools.effects import may_write

_FOLDS = 20

Rule = Callable[[Sample], float]  # calibration runs → threshold


@dataclass(frozen=True)
class _Fitted:
    """All that comes from the fitting tasks, for the gate and for the final-answer-only one."""

    tool_writes: dict[str, bool]
    score: RiskModel
    rule: Rule
    answer_score: RiskModel
    answer_rule: Rule

    def scored(
        self, logs: Logs, episodes: Sequence[Episode], loss: str, outlined: bool = True
    ) -> tuple[Sample, Sample, list[Features]]:
        risks, answer_risks, outlines = [], [], []
        for _, trajectory in logs.trajectories(episodes):
            features, ended = read(trajectory, self.tool_writes).total(), has_ended(trajectory)
            risks.append(self.score.risk(features) if ended else 1.0)
            answer_risks.append(self.answer_score.risk(final_answer(features)) if ended else 1.0)
            if outlined:
                outlines.append(outline(features, risks[-1]))
        return _sample(risks, episodes, loss), _sample(answer_risks, episodes, loss), outlines


def make_gate(logs: Logs, terms: GateConfig, target: Logs | None = None) -> tuple[Gate, Verdict]:
    """Raises `BadInput`, with the reason, where no gate can be had. With a `target`, the calibration is weighted."""
    needed = tasks_needed(terms.control, terms.alpha, terms.delta)
    labelled = _labelled(logs, terms, needed)
    parts = partition(labelled, terms.loss, needed, terms.per)
    fitted = _fit(logs, parts.fitting, terms, _tool_writes([*parts.fitting, *parts.calibration]))
    ours, answer_only, outlines = fitted.scored(logs, parts.calibration, terms.loss, outlined=target is not None)
    expected, players = ours, parts.calibration  # what new runs should be like
    if target:
        if not (players := [episode for episode in target.episodes if not episode.outage]):
            raise BadInput(f"target={target.name}: none of these episodes could run; run them again")
        expected, _, target_outlines = fitted.scored(target, players, terms.loss)
        ratios = likelihood_ratios(outlines, target_outlines)
        ours, answer_only = ours.reweighted(ratios), answer_only.reweighted(ratios)
        if ours.size < needed:
            raise BadInput(
                f"target={target.name}: too few calibration runs resemble these: the effective sample size is "
                f"{ours.size:.1f}, and this alpha needs {needed}; label some of them, and calibrate on those"
            )
    threshold = fitted.rule(ours)
    if not (ours.risk < threshold).any():
        raise BadInput(_no_threshold(terms, ours, needed))
    gate = Gate(
        terms=terms,
        threshold=threshold,
        ceiling=thresholds.ceiling(ours, terms.control, threshold, terms.alpha, terms.delta * CEILING_SHARE),
        effective_size=ours.size if target else None,
        policy=policy_of((episode.task, episode.traits) for episode in players),
        fitting=tuple(sorted({episode.unit for episode in parts.fitting})),
        calibration=tuple(sorted({episode.unit for episode in parts.calibration})),
        grouped=tuple(sorted({e.task for e in (*parts.fitting, *parts.calibration) if e.task != e.unit})),
        tool_writes=fitted.tool_writes,
        score=fitted.score,
        reference=tuple(np.sort(expected.one_run_a_task().risk)),
        answer_score=fitted.answer_score,
        answer_threshold=fitted.answer_rule(answer_only),
    )
    notes = tuple(_notes(gate, parts, len(logs.episodes) - len(labelled)))
    promise = {"guarantee": gate.guarantee, "guaranteed": target is None, "notes": notes, "drift": None}
    if target:
        return gate, verdict_on(gate, target, players).model_copy(update=promise)
    if parts.test:
        return gate, verdict_on(gate, logs, parts.test).model_copy(update=promise)
    basis = f"the {len(gate.calibration)} calibration {terms.per}s, each judged with a threshold set without it"
    figures = {"figures": _crossed(ours, fitted.rule), "answer_only": _crossed(answer_only, fitted.answer_rule)}
    return gate, Verdict.model_validate({"terms": terms, "threshold": threshold, "basis": basis} | figures | promise)


def _labelled(logs: Logs, terms: GateConfig, needed: int) -> list[Episode]:
    labelled = [episode for episode in logs.episodes if terms.loss in episode.labels]
    if not labelled:
        if names := {name for episode in logs.episodes for name in episode.labels}:
            raise BadInput(f"loss={terms.loss}: no run has this label; {suggest(terms.loss, names)}")
        raise BadInput(
            f"runs={logs.name}: no run has a label, and this alpha needs {needed + FEWEST_FITTING} labelled "
            f"{terms.per}s; give the tasks a check, or import the runs with labels"
        )
    if terms.per == "group" and all(episode.unit == episode.task for episode in labelled):
        raise BadInput(f"per=group: no task in {logs.name} has a group; use per=task")
    if len(classes := {episode.labels[terms.loss] for episode in labelled}) < 2:
        raise BadInput(
            f"runs={logs.name}: one class only: {'all' if classes.pop() else 'none'} of the {len(labelled)} labelled "
            f"runs {'failed' if terms.loss == 'failure' else terms.harm}, and a gate must see both kinds"
        )
    return labelled


def _tool_writes(episodes: Sequence[Episode]) -> dict[str, bool]:
    """Decide whether each tool that the runs define may write. Where runs disagree, the best evidence wins."""
    tools = [tool for tools in {id(episode.tools): episode.tools for episode in episodes}.values() for tool in tools]
    # Later tools overwrite earlier ones: guesses, then `read_only`, then `writes`.
    tools.sort(key=lambda tool: (tool.name, tool.writes, tool.read_only, may_write(tool)))
    return {tool.name: may_write(tool) for tool in tools}


def _fit(logs: Logs, episodes: Sequence[Episode], terms: GateConfig, tool_writes: dict[str, bool]) -> _Fitted:
    features, unended = [], []
    for _, trajectory in logs.trajectories(episodes):
        features.append(read(trajectory, tool_writes).total())
        unended.append(float(not has_ended(trajectory)))
    floor = _sample(unended, episodes, terms.loss)

    def learned(features: Sequence[Features]) -> tuple[RiskModel, Rule]:
        if terms.control == "joint":
            return fit(features, floor.bad), partial(thresholds.joint_threshold, alpha=terms.alpha)
        risks = np.maximum(held_out_risks(features, floor.bad, floor.task), floor.risk)
        ordered = thresholds.candidates(Sample.of(risks, floor.bad, floor.task))
        rule = partial(thresholds.accepted_threshold, ordered=ordered, alpha=terms.alpha, delta=terms.delta)
        return fit(features, floor.bad), rule

    return _Fitted(tool_writes, *learned(features), *learned([final_answer(run) for run in features]))


def _sample(risks: Sequence[float], episodes: Sequence[Episode], loss: str) -> Sample:
    """A target's runs may have no label, and only their risks are used."""
    return Sample.of(risks, [e.labels.get(loss, False) for e in episodes], (e.unit for e in episodes))


def _crossed(sample: Sample, rule: Rule) -> Figures:
    """Figures from the calibration tasks alone, none of which had a say in the threshold that judges it."""
    accept, folds = np.zeros(sample.task.size, dtype=bool), sample.task % _FOLDS
    for fold in np.unique(folds):
        accept[folds == fold] = sample.risk[folds == fold] < rule(sample.where(folds != fold))
    return measure(sample, accept)


def _notes(gate: Gate, parts: Partition, unlabelled: int) -> Iterator[str]:
    per = gate.terms.per
    yield f"The score was fitted on {len(gate.fitting)} {per}s, and calibrated on {len(gate.calibration)} others."
    if unlabelled:
        yield f"Left out, with no {gate.terms.loss} label: {unlabelled} of the episodes."
    if any(episode.split == "test" and not episode.hashed for episode in (*parts.fitting, *parts.calibration)):
        yield (
            "For want of others, this gate used test tasks, which can now count in no figure about it. To keep them "
            "for reporting, calibrate on the `out` of `agentbench run split=calibration`."
        )


def _no_threshold(terms: GateConfig, sample: Sample, needed: int) -> str:
    if (sample.risk == 1).all():
        return "no run can be accepted, since none has ended; a finished run's last message is a reply with no call"
    found = f"{terms.harmed}: {np.average(sample.bad, weights=sample.weight):.0%} of their runs"
    fix = f"raise alpha, or label more {terms.per}s"
    if terms.control == "accepted":
        fix = f"it takes {needed} accepted {terms.per}s with no bad run, or more with some; use control=joint, {fix}"
    return f"no threshold meets alpha={terms.alpha:g} on {sample.size:.0f} calibration {terms.per}s ({found}); {fix}"
