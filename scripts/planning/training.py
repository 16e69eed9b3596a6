"""Plans a training for `train` and `loop`: every check that needs no weights, and nothing is written."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentbench.errors import BadInput
from agentbench.message_text import first_few
from agentbench.models.local import LocalModel
from agentbench.records import Task
from agentbench.runner import require_user, step_limit
from agentbench.scoring.leakage.privacy import Privacy
from agentbench.scripts.planning.breadth import generate_tasks, obstacle_to_exploring
from agentbench.scripts.planning.fingerprints import checksum, data_fingerprint
from agentbench.scripts.planning.inputs import Inputs, function_inputs
from agentbench.scripts.planning.judged_tasks import require_judge
from agentbench.scripts.planning.preparation import PreparedSuite, prepare_suite
from agentbench.scripts.planning.provenance import build_config
from agentbench.scripts.planning.references import require_references
from agentbench.suites.loading import load_suite
from agentbench.suites.splits import in_split
from agentbench.suites.suite import Suite
from agentbench.training.data.kinds import groups_to_hold_out, kind_of, tools_called
from agentbench.training.data.segments import encode_traces
from agentbench.training.data.sft_dataset import SftDataset
from agentbench.training.data.traces import collect_traces, usable_tasks
from agentbench.training.job import GENERATED, TrainingJob, TrainingSettings
from agentbench.training.rewards.reward import Rewarder

log = logging.getLogger("agentbench")


def plan_training(
    settings: TrainingSettings, out: Path, min_tasks: Mapping[str, int] | None = None, hold_out: bool = False
) -> TrainingJob:
    """Load the suite, pick and generate its tasks, and tokenize the traces.

    `min_tasks` is how many each split must have. With `hold_out`, some kinds of request are kept from training.
    """
    model = settings.model
    if not isinstance(model, LocalModel):
        raise BadInput(f"{model.name} is behind a server, and training needs its weights; use model=hf model.name=…")
    _require_consistent(settings)
    prepared = prepare_suite(settings.suite, True, settings.agent, settings.sandbox, settings.revision, settings.tier)
    suite, max_steps = prepared.suite, step_limit(prepared.suite, settings.max_steps)
    require_judge(suite, [*in_split(suite, "train"), *in_split(suite, "validation")], settings.judge)
    rewarder = Rewarder(settings.reward, suite, settings.judge)
    _require_tasks(suite, rewarder, min_tasks or {}, settings.limit)
    train = usable_tasks(suite, "train", settings.limit, rewarder.can_score)
    validation = usable_tasks(suite, "validation", settings.limit, rewarder.can_score)
    episode_config = prepared.episode_config(
        settings.max_steps, settings.max_seconds, settings.faults, settings.context, settings.user, settings.seed
    )
    require_user(episode_config, [*train, *validation[: settings.validation_limit]])
    require_references(episode_config, [*train, *validation[: settings.validation_limit]])
    hold_out = hold_out and not model.adapter  # which may have learnt any kind
    generated = _generated_tasks(settings, prepared, train, out / GENERATED, hold_out)
    holds_out_own = hold_out and not any(task.split == "test" for task in generated)
    unseen = _own_groups_to_hold_out(suite, train, settings.seed) if holds_out_own else set()
    train, validation, generated = ([t for t in ts if t.group not in unseen] for ts in (train, validation, generated))
    more_train, more_validation = ([t for t in generated if t.split == split] for split in ("train", "validation"))
    validation = [*validation, *more_validation][: settings.limit][: settings.validation_limit]
    if not train and not more_train and not settings.runs:
        raise BadInput(
            f"{suite.name} has no training task with a check; mark some tasks `split: train`, add more (half of those "
            f"with no split are for training), or run `agentbench generate suite={suite.name} out=…`"
        )

    rest = {key: value for key, value in vars(settings).items() if key not in ("suite", "model", "agent", "sandbox")}
    config = build_config("train", prepared, model, **rest | {"max_steps": max_steps})
    if digests := rewarder.identify():
        config["provenance"]["reward"] = digests
    dataset = SftDataset(suite)
    if settings.needs_traces or settings.grpo.rehearse is None:  # GRPO rehearses the traces, and is guided by them
        replay = bool(settings.runs and settings.generate and train) and not obstacle_to_exploring(prepared)
        dataset = collect_traces(
            settings.traces, episode_config, train, settings.runs, more_train, settings.needs_traces, unseen, replay
        )
        _warn_of_untaught_tools(suite, train, dataset)
    config["provenance"]["inputs"] |= _training_inputs(settings, suite, dataset)
    encoded = encode_traces(dataset.episodes, model.template(), model.context_length())
    tasks = [*train, *more_train], validation, generated
    return TrainingJob(settings, config, model, episode_config, *tasks, rewarder, dataset, encoded)


def _warn_of_untaught_tools(suite: Suite, train: Sequence[Task], dataset: SftDataset) -> None:
    """Name the tools that training tasks need and no trace calls. `writes` alone is no trace, as it omits look-ups."""
    taught = {call.name for trace in dataset.episodes for _, call, _ in trace.exchanges}
    tasks = [task for task in train if task.path is None and set(tools_called(task)) - taught]
    if tasks and dataset.episodes:
        names = first_few(sorted({name for task in tasks for name in tools_called(task)} - taught))
        log.warning(
            f"SFT will not teach {names}, which no trace calls. Give `calls`, with any look-ups, to the training tasks "
            f"that have only `writes` ({len(tasks)}). The first is {suite.place(tasks[0])}."
        )


def _generated_tasks(
    settings: TrainingSettings, prepared: PreparedSuite, train: Sequence[Task], stored: Path, hold_out: bool
) -> list[Task]:
    """Generate tasks up to `limit`, or read those that the training began with."""
    if stored.exists():
        return list(load_suite(stored).tasks)
    count = settings.generate or 0
    count = min(count, settings.limit - len(train)) if settings.limit else count
    return generate_tasks(prepared, train, count, settings.seed, hold_out)


def _own_groups_to_hold_out(suite: Suite, train: Sequence[Task], seed: int) -> set[str]:
    """Give up some of the user's groups only where no test task is of a new kind already."""
    test, trained = in_split(suite, "test"), set(map(kind_of, train))
    if any(kind_of(task) not in (None, *trained) for task in test):
        return set()
    if groups := groups_to_hold_out(train, (task.group for task in test), seed):
        log.info(
            f"To test on unseen kinds, training leaves out {', '.join(sorted(groups))}. hold_out=false keeps them."
        )
    else:
        log.info("No kind of request is held out, which takes six groups or more, with tools that others use too.")
    return groups


def _training_inputs(settings: TrainingSettings, suite: Suite, dataset: SftDataset) -> Inputs:
    """Fingerprint what only a training reads. Expected paths follow from the suite, and may hold the time."""
    read = {}
    if dataset.runs_digest:
        read["runs"] = dataset.runs_digest
    if settings.traces.gate and settings.needs_traces:
        read["traces.gate"] = data_fingerprint(Path(settings.traces.gate.removesuffix("gate.json"), "gate.json"))
    if settings.reward.privacy:
        read["the suite's private facts"] = checksum(Privacy.of(suite).model_dump(mode="json", exclude_defaults=True))
    reward = function_inputs(filter(None, [settings.reward.function]), Path())
    return {kind: fingerprints for kind, fingerprints in (("training", read), ("reward", reward)) if fingerprints}


def _require_consistent(settings: TrainingSettings) -> None:
    if not settings.sft.steps and not settings.grpo.steps:
        raise BadInput("sft.steps and grpo.steps are both 0, so nothing would be trained; raise one")
    if (settings.runs and not settings.needs_traces and settings.grpo.rehearse == 0) or (
        settings.traces.rounds and not settings.sft.steps
    ):
        raise BadInput(
            "sft.steps=0 turns off the learning from `runs` and from traces.rounds; raise it, and set "
            "traces.paths=false to leave the expected paths out"
        )
    if settings.suite is None and not settings.runs:
        raise BadInput("train needs suite=…, runs=… or both; see `agentbench train --help`")
    if settings.suite is None and settings.traces.rounds:
        raise BadInput("traces.rounds plays a suite's training tasks; add suite=…, or leave it out")


def _require_tasks(suite: Suite, rewarder: Rewarder, min_tasks: Mapping[str, int], limit: int | None) -> None:
    counts = {split: sum(map(rewarder.can_score, in_split(suite, split)[:limit])) for split in min_tasks}
    if any(counts[split] < min_tasks[split] for split in min_tasks):
        needed = " and ".join(f"{count} {split}" for split, count in min_tasks.items())
        present = " and ".join(f"{count} {split}" for split, count in counts.items())
        fix = "raise limit" if limit and limit < max(min_tasks.values()) else "add tasks, or give each a `split`"
        raise BadInput(
            f"{suite.name}: too few tasks to train and compare. That takes {needed} tasks with a check, and there are "
            f"{present}; {fix}. `agentbench generate suite={suite.name} out=…` writes tasks from the tools alone"
        )
