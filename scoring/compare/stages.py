"""Compares the stages of one training on the same test tasks, with seen and unseen kinds of request apart."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import Field

from agentbench.records import Record
from agentbench.scoring.episode.score import Score
from agentbench.scoring.metrics.definitions import metric_named
from agentbench.scoring.metrics.missing import Sample
from agentbench.scoring.metrics.statistics import Change, Estimate
from agentbench.scoring.metrics.values import estimate_metric, paired_change, samples_by_metric
from agentbench.scoring.run_scores import read_scores
from agentbench.store import Run

TITLES = {"start": "At the start", "sft": "After SFT", "grpo": "After GRPO", "more-sft": "After more SFT"}
BY_KIND = {"success_seen": True, "success_unseen": False}
_ON_ALL_TASKS = ("unasked_write", "needless_write")  # since a request that is new is the likeliest to draw one


class StageRuns(NamedTuple):
    own: Run  # of the suite's test tasks
    generated: Run | None  # of the generated kinds that were held out


class StageResult(Record):
    name: str  # a key of `TITLES`
    metrics: dict[str, Estimate]
    gains: dict[str, Change] = Field(default_factory=dict)  # over the stage that it started from

    @property
    def sentence(self) -> str:
        """Say what the stage gave. The start has none."""
        if not self.gains:
            return ""
        parts = [("success", "success"), ("success_unseen", "success on unseen kinds")]
        clauses = (_describe(words, self.gains[name]) for name, words in parts if name in self.gains)
        subject = TITLES[self.name].removeprefix("After ")
        return f"{subject[0].upper()}{subject[1:]} {', and '.join(clauses)}."


def compare_stages(
    runs: Mapping[str, StageRuns], starts: Mapping[str, str], is_seen: Mapping[str, bool]
) -> list[StageResult]:
    """Return each stage's result, and its gains over the stage that `starts` names for it.

    `is_seen` says, by task id, whether training had the task's kind of request.
    """
    samples = {stage: _samples(stage_runs, is_seen) for stage, stage_runs in runs.items()}
    names = [name for name in samples["start"] if any(by_name[name].seen for by_name in samples.values())]

    def changes(before: Mapping[str, Sample], after: Mapping[str, Sample]) -> dict[str, Change]:
        paired = {name: paired_change(name, before[name], after[name]) for name in names}
        return {name: change for name, change in paired.items() if change.delta is not None}

    gains = {stage: changes(samples[start], samples[stage]) for stage, start in starts.items()}
    return [
        StageResult(name=stage, metrics={n: estimate_metric(n, by_name[n]) for n in names}, gains=gains.get(stage, {}))
        for stage, by_name in samples.items()
    ]


def _samples(runs: StageRuns, is_seen: Mapping[str, bool]) -> dict[str, Sample]:
    """Success is of the suite's own tasks, as everywhere else. The kinds and the writes count generated ones too."""
    own = read_scores(runs.own)
    scores: Sequence[Score] = [*own, *(read_scores(runs.generated) if runs.generated else ())]
    samples = dict(samples_by_metric(runs.own, own, ["success"]))
    for name, seen in BY_KIND.items():
        of_kind = [score for score in scores if is_seen.get(score.task_id) == seen]
        samples[name] = dict(samples_by_metric(runs.own, of_kind, ["success"]))["success"]
    samples |= samples_by_metric(runs.own, own, ["success_faulted"])
    return samples | dict(samples_by_metric(runs.own, scores, _ON_ALL_TASKS))


def _describe(words: str, change: Change) -> str:
    metric = metric_named("success")
    span = metric.span(change)
    detail = f"{metric.delta(change.delta)}, 95% interval {metric.interval(change)}"
    if change.is_significant:
        return f"{'raised' if change.least > 0 else 'lowered'} {words} from {span} ({detail})"
    return f"made no clear change to {words} ({span}: {detail})"
