"""Compares two runs, paired by task."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from agentbench.errors import BadInput
from agentbench.files import digest, write_json
from agentbench.records import Record
from agentbench.scoring.episode.score import Score
from agentbench.scoring.metrics.definitions import IDLE, UNKNOWN, main_metric, metric_named, metric_names, provenance
from agentbench.scoring.metrics.display import idle_baseline_sentence, metrics_to_show
from agentbench.scoring.metrics.statistics import ALPHA, Change, holm_corrected, smallest_change, task_means
from agentbench.scoring.metrics.summary import Summary, counted, summary_of
from agentbench.scoring.metrics.undecided import assume_verdict, is_undecided
from agentbench.scoring.metrics.values import Values, group_by_task, paired_change, ratio, values_by_metric
from agentbench.scoring.run_scores import read_scores
from agentbench.store import Run, config_diff

FORMAT = 1
EpisodeMetrics = Mapping[str, Mapping[str, float]]  # a metric's name → an episode's id → its value
Direction = Literal["better", "worse", "higher", "lower", "unclear"]

# These choose the episodes, or follow from another setting: neither makes a second difference between two runs.
_INCIDENTAL = (
    "format", "command", "suite", "split", "limit", "repeats", "provenance.planned", "provenance.deterministic",
)  # fmt: skip
_MODEL_KEYS = ("model._target_", "model.name", "model.base_url", "model.revision", "model.adapter", "provenance.model")
_SKILL_KEYS = {
    "revision": ("revision", "provenance.library.commit", "provenance.library.version"),
    "tier": ("tier",),
    "skill": ("skill",),
}
_PLAIN_NAMES = {"provenance.suite_hash": "tasks", "provenance.tools_hash": "tools", "provenance.system_hash": "system"}


class Flip(Record):
    """A task whose success rate changed."""

    task_id: str
    before: float
    after: float


class Comparison(Record):
    before: Summary  # each run whole; `metrics` has only their shared tasks
    after: Summary
    tasks: int  # shared
    metrics: dict[str, Change]
    # `metrics` if every undecided episode had gone against the change, and if for it. Empty where there are none.
    extremes: tuple[dict[str, Change], ...] = Field(default=(), exclude=True)
    flipped: tuple[Flip, ...] = ()  # worst first
    smallest_change: float | None = None  # in success, that this many tasks could show
    settings: dict[str, tuple[Any, Any]] = Field(default_factory=dict)  # those that differ
    notes: tuple[str, ...] = ()
    missed: tuple[str, ...] = ()  # the user's thresholds that were not met
    path: Path | None = None  # the folder that holds compare.json and report.html

    @property
    def unfinished(self) -> int:
        return self.before.unfinished + self.after.unfinished

    @property
    def warnings(self) -> list[str]:
        """The comparison's notes, and those of both runs."""
        both = [note for note in self.before.notes if note in self.after.notes]
        by_run = {"Before": self.before.notes, "After": self.after.notes}
        apart = [f"{label}: {note}" for label, notes in by_run.items() for note in notes if note not in both]
        return [*self.notes, *(f"Before and after: {note}" for note in both), *apart]

    @property
    def shown(self) -> list[str]:
        return metrics_to_show({name: (change.before, change.after) for name, change in self.metrics.items()})

    @property
    def resolution(self) -> str:
        if self.smallest_change is None:
            return "These are too few tasks to show any change in success."
        return (
            f"The smallest change in success that this many tasks could show is {self.smallest_change * 100:.1f} pts."
        )

    def p_text(self, name: str) -> str:
        p = self.p_of(name)
        return UNKNOWN if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"

    def p_of(self, name: str) -> float | None:
        """Return the raw p-value of the main metric, which is chosen in advance, and Holm's for any other."""
        return self.metrics[name].p if name == self.main else self.metrics[name].p_holm

    def verdict(self, name: str) -> Direction:
        return verdict_of(name, self.metrics[name].delta, self.p_of(name))

    @property
    def main(self) -> str:
        """The metric that the runs are judged by."""
        return main_metric(lambda name: self.metrics.get(name, Change()).delta is not None)

    @property
    def headline(self) -> str:
        change, metric = self.metrics[self.main], metric_named(self.main)
        if change.delta is None:
            return "Success cannot be compared: no task has a verdict in both runs."
        lead = {"better": f"{metric.title} rose", "worse": f"{metric.title} fell"}.get(self.verdict(self.main))
        return (
            f"{lead or 'No clear change in ' + metric.title.lower() + ':'} from {metric.number(change.before)} to "
            f"{metric.number(change.after)} on {counted(change.tasks, 'task')} "
            f"({metric.delta(change.delta)}, 95% interval {metric.interval(change)})."
            f"{idle_baseline_sentence(self.metrics.get(IDLE, Change()).after)}{self._leakage}"
        )

    @property
    def _leakage(self) -> str:
        change, metric = self.metrics.get("leakage", Change()), metric_named("leakage")
        if change.delta is None:
            return ""
        lead = {"better": "Leakage fell", "worse": "Leakage rose"}.get(self.verdict("leakage"))
        values = f"from {metric.number(change.before)} to {metric.number(change.after)}"
        return f" {lead or 'No clear change in leakage:'} {values}."


def verdict_of(name: str, delta: float | None, p: float | None) -> Direction:
    if p is None or p >= ALPHA or not delta:
        return "unclear"
    if better := metric_named(name).better:
        return "better" if better * delta > 0 else "worse"
    return "higher" if delta > 0 else "lower"


def compare_runs(before: Run, after: Run, extra: tuple[EpisodeMetrics, EpisodeMetrics] | None = None) -> Comparison:
    """Compare the runs on the tasks that both have. `extra` adds per-episode metrics for (before, after)."""
    runs, added = (before, after), extra or ({}, {})
    all_scores = [read_scores(run) for run in runs]
    prompts = [_prompts(run) for run in runs]
    shared = set(_shared(prompts))
    if not shared:
        raise BadInput(_nothing_shared(before, after, prompts))
    scores = [[score for score in run_scores if score.task_id in shared] for run_scores in all_scores]

    longer, shorter = max(scores, key=len), min(scores, key=len)
    names = dict.fromkeys([*metric_names(longer), *metric_names(shorter), *added[0], *added[1]])

    def changes(old: Sequence[Score], new: Sequence[Score]) -> dict[str, Change]:
        return _changes(_values(before, old, added[0], names), _values(after, new, added[1], names))

    metrics = changes(*scores)
    assumed = (False, True) if any(is_undecided(score) for run_scores in scores for score in run_scores) else ()
    extremes = tuple(changes(assume_verdict(not up, scores[0]), assume_verdict(up, scores[1])) for up in assumed)
    old, new = (task_means(group_by_task(run_scores, lambda score: score.success)) for run_scores in scores)
    flips = [
        Flip(task_id=task, before=old[task], after=new[task]) for task in old if old[task] != new.get(task, old[task])
    ]
    settings = changed_settings(before, after)
    return Comparison(
        before=summary_of(before, all_scores[0]),
        after=summary_of(after, all_scores[1]),
        tasks=len(shared),
        metrics=metrics,
        extremes=extremes,
        flipped=tuple(sorted(flips, key=lambda flip: (flip.after - flip.before, flip.task_id))),
        smallest_change=smallest_change(metrics["success"].tasks),
        settings=settings,
        notes=(*_mismatches(prompts, len(shared), settings), *hardware_warning(runs), *shard_warning(runs)),
    )


def write_comparison(comparison: Comparison, folder: Path) -> None:
    write_json(folder / "compare.json", {
        "format": FORMAT,
        "unfinished": comparison.unfinished,
        **comparison.model_dump(mode="json", exclude={"path": True, "before": {"missed"}, "after": {"missed"}}),
    })  # fmt: skip


def changed_settings(before: Run, after: Run) -> dict[str, tuple[Any, Any]]:
    old, new = (run.config | {"provenance": provenance(run)} for run in (before, after))
    changed = config_diff(old, new)
    if None in changed.get("sandbox", ()):  # only one run's agent needed one, so it follows from that
        del changed["sandbox"]
    return {_PLAIN_NAMES.get(key, key): pair for key, pair in changed.items() if key not in _INCIDENTAL}


def hardware_warning(runs: Sequence[Run]) -> list[str]:
    machines = [hardware for run in runs if (hardware := provenance(run).get("hardware"))]
    if any(hardware.get("also") for hardware in machines if isinstance(hardware, Mapping)):
        return ["Parts of a run were made on different hardware, so its times don't compare."]
    differ = len(set(map(digest, machines))) > 1
    return ["These runs were made on different hardware, so their times don't compare."] if differ else []


def shard_warning(runs: Sequence[Run]) -> list[str]:
    return [
        f"{run.path} is only shard {shard} of a run: its figures leave out the other shards' tasks."
        for run in runs
        if (shard := run.config.get("shard"))
    ]


def shared_tasks(*runs: Run) -> list[str]:
    """Return the tasks with the same id and prompt in every run."""
    return _shared([_prompts(run) for run in runs])


def _shared(prompts: Sequence[Mapping[str, set[str | None]]]) -> list[str]:
    first, *others = prompts
    return [task for task, digests in first.items() if all(digests & other.get(task, set()) for other in others)]


def _prompts(run: Run) -> dict[str, set[str | None]]:
    """Map each task id to its prompts' digests, plus None for a conversation. Two tasks match if these overlap.

    A simulated user words the first message anew in each trial, so there the task id that the log gives must do.
    """
    prompts: dict[str, set[str | None]] = {}
    for trajectory in run.trajectories():
        prompts.setdefault(trajectory.task.id, set()).add(digest(trajectory.task.prompt))
        has_user_turn = any(m.role == "user" for step in trajectory.steps for m in step.observations)
        if trajectory.task.id != trajectory.id and has_user_turn:
            prompts[trajectory.task.id].add(None)
    return prompts


def _values(run: Run, scores: Sequence[Score], added: EpisodeMetrics, names: Collection[str]) -> dict[str, Values]:
    def gathered(by_episode: Mapping[str, float]) -> Values:
        return group_by_task(scores, lambda score: None if score.stop == "outage" else by_episode.get(score.id))

    return dict(values_by_metric(run, scores, names)) | {name: gathered(values) for name, values in added.items()}


def _changes(before: Mapping[str, Values], after: Mapping[str, Values]) -> dict[str, Change]:
    """Test each metric's change, with Holm's correction over all of them. The do-nothing baseline is not tested."""
    metrics = {name: paired_change(name, before[name], after[name]) for name in before}
    cost, success = metrics["cost"], metrics["success"]
    old, new = ratio(cost.before, success.before), ratio(cost.after, success.after)
    delta = None if old is None or new is None else new - old
    metrics["cost_per_success"] = Change(before=old, after=new, delta=delta, tasks=cost.tasks)
    metrics[IDLE] = metrics[IDLE].model_copy(update={"low": None, "high": None, "p": None})
    return holm_corrected([metrics], metrics)[0]


def _mismatches(prompts: Sequence[Mapping[str, Any]], shared: int, settings: Mapping[str, Any]) -> list[str]:
    notes = []
    if any(len(tasks) > shared for tasks in prompts):
        sizes = f"of {len(prompts[0]):,} before and {len(prompts[1]):,} after"
        notes.append(f"The runs share {counted(shared, 'task')}, {sizes}. Only those are compared.")
    if reworded := len(prompts[0].keys() & prompts[1].keys()) - shared:
        notes.append(f"Left out: {counted(reworded, 'task')} with the same id and another prompt.")
    return notes + confound_notes(settings)


def confound_notes(settings: Mapping[str, Any]) -> list[str]:
    causes = differing_choices(settings)
    note = f"More than one setting differs ({', '.join(causes)}), so a change can't be put down to one."
    return [note] if len(causes) > 1 else []


def differing_choices(settings: Mapping[str, Any]) -> list[str]:
    """Return what the user chose differently, given the settings that differ."""
    return list(dict.fromkeys(_cause(key, settings) for key in settings))


def _cause(key: str, settings: Mapping[str, Any]) -> str:
    """Return the user's choice behind a key. One choice moves several: a model has a name, address and revision."""
    if key.startswith(_MODEL_KEYS):
        return "model"
    if key in ("system", "tasks") or key.startswith("provenance.library"):  # a Skill is a part of the system prompt
        moved = (cause for cause, keys in _SKILL_KEYS.items() if any(setting in settings for setting in keys))
        return next(moved, key.removeprefix("provenance.").split(".")[0])
    return key if key.startswith("model.") else key.split(".")[0]


def _nothing_shared(before: Run, after: Run, prompts: Sequence[Mapping[str, Any]]) -> str:
    sizes = "; ".join(
        f"{run.path} has {counted(len(tasks), 'task')}" + (f', such as "{next(iter(tasks))}"' if tasks else "")
        for run, tasks in zip((before, after), prompts, strict=True)
    )
    return f"the runs share no task with the same id and prompt ({sizes}); run both on the same suite and split"
