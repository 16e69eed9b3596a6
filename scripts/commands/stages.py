"""The part of `loop` that benchmarks the model after each stage of training, and on the kinds that were held out."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from pathlib import Path

from agentbench.scoring.compare.stages import BY_KIND, StageResult, StageRuns, compare_stages
from agentbench.scoring.metrics.statistics import Change
from agentbench.scoring.metrics.summary import Summary
from agentbench.scoring.tracking import Tracking
from agentbench.scripts.commands.train import TrainingResult
from agentbench.store import Run
from agentbench.training.data.kinds import seen_by_task
from agentbench.training.job import GENERATED, TrainingJob


def benchmark_stages(
    job: TrainingJob, trained: TrainingResult, out: Path, benchmark: Callable[..., Summary]
) -> tuple[list[StageResult], dict[str, Change]]:
    """Return each stage's result, and what the kept adapter changed on seen and on unseen kinds of request.

    `out` holds the runs `before` and `after` already. `benchmark` is `run`, with the loop's settings bound.
    """
    held_out = [task for task in job.generated_tasks if task.split == "test"]

    def play(name: str, adapter: Path | None) -> StageRuns:
        model = job.model.model_copy(update={"adapter": str(adapter.resolve())}) if adapter else job.model
        keys = {"model": model, "split": "test", "wandb": Tracking(mode="disabled")}
        if name not in ("before", "after"):
            benchmark(out=out / name, **keys)
        if held_out:
            benchmark(suite=trained.path / GENERATED, out=out / f"unseen-{name}", **keys)
        return StageRuns(Run.open(out / name), Run.open(out / f"unseen-{name}") if held_out else None)

    runs, kept = {"start": play("before", None)}, play("after", trained.path)
    saved = [name for name in trained.validation_reward if (trained.path / "checkpoints" / name).exists()]
    checkpoints, starts = choose_stages({name: trained.validation_reward[name] for name in saved}, trained.chosen)
    for stage, name in checkpoints.items():
        runs[stage] = kept if name == trained.chosen else play(f"after-{stage}", trained.path / "checkpoints" / name)
    tasks = job.episode_config.suite.tasks, job.generated_tasks, job.train_tasks
    is_seen = {} if job.model.adapter else seen_by_task(*tasks, job.dataset.episodes)  # an adapter's kinds are unknown
    overall = compare_stages({"start": runs["start"], "grpo": kept}, {"grpo": "start"}, is_seen)[-1].gains
    return compare_stages(runs, starts, is_seen), {name: overall[name] for name in BY_KIND if name in overall}


def choose_stages(rewards: Mapping[str, float | None], chosen: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return the checkpoint that stands for each stage, and the stage that each started from.

    `rewards` are those of validation, in order. GRPO is its best checkpoint, and SFT is the best before that. Each
    started from the best of those before it, which is the untrained model if SFT made it worse.
    """

    def reward(name: str) -> float:
        return (rewards[name] or 0) if name in rewards else -math.inf

    def best(names: Iterable[str]) -> str | None:
        return max(reversed(list(names)), key=reward, default=None)

    grpo = best(name for name in rewards if name.startswith("grpo"))
    sft = best(name for name in takewhile(lambda name: name != grpo, rewards) if not name.startswith(("start", "grpo")))
    later = None if chosen in ("start", sft, grpo) else chosen
    checkpoints = {stage: name for stage, name in {"sft": sft, "grpo": grpo, "more-sft": later}.items() if name}
    starts, start, to_beat = {}, "start", reward("start")
    for stage, name in checkpoints.items():
        starts[stage] = start
        if reward(name) >= to_beat:
            start, to_beat = stage, reward(name)
    return checkpoints, starts
