"""`agentbench train`: LoRA SFT on successful traces, then GRPO, into one PEFT adapter."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from agentbench.agents.agent import Agent
from agentbench.agents.context import Context
from agentbench.environments.faults import Faults
from agentbench.files import write_json
from agentbench.models import adapter
from agentbench.models.model import Model
from agentbench.records import Record
from agentbench.runner import EpisodeConfig
from agentbench.sandboxes.sandbox import Sandbox
from agentbench.scoring.tracking import Tracker, Tracking, track, was_cut
from agentbench.scripts.cli.invocation import as_planned_command
from agentbench.scripts.cli.progress import progress
from agentbench.scripts.cli.tables import say
from agentbench.scripts.planning.plan import Plan
from agentbench.scripts.planning.training import Request, TrainingPlan, plan_training
from agentbench.store import Paths, claim
from agentbench.training import distributed, export
from agentbench.training.config import Grpo, Lora, Memory, Sft
from agentbench.training.data.traces import Traces
from agentbench.training.rewards.reward import Reward

log = logging.getLogger("agentbench")
_MERGED = "merged"


class Trained(Record):
    path: Path  # the adapter's folder
    base: str
    traces: int
    chosen: str  # the checkpoint whose weights were kept: start, sft, round-N, grpo-STEP or grpo
    validation: dict[str, float | None]  # success at each checkpoint
    validation_reward: dict[str, float | None]
    collapsed: str | None  # the checkpoint at which validation stopped a stage
    curve: list[dict[str, Any]]


@as_planned_command
def train(
    *,
    suite: str | Path | None = None,
    model: Model,
    out: str | Path,
    runs: Paths | None = None,
    limit: PositiveInt | None = None,
    validation_limit: NonNegativeInt | None = None,
    seed: int = 0,
    concurrency: PositiveInt | None = None,
    max_steps: PositiveInt | None = None,
    max_seconds: PositiveFloat = EpisodeConfig.max_seconds,
    faults: Faults | None = None,
    agent: Agent | None = None,
    context: Context | None = None,
    sandbox: Sandbox | None = None,
    revision: str | None = None,
    tier: str | None = None,
    lora: Lora | None = None,
    traces: Traces | None = None,
    sft: Sft | None = None,
    grpo: Grpo | None = None,
    reward: Reward | None = None,
    memory: Memory | None = None,
    merge: bool = False,
    wandb: Tracking | None = None,
) -> Plan[Trained]:
    """Learns from the successes in `runs`, or else from the training tasks' expected paths."""
    plan = plan_training(Request.among(locals()))
    return Plan(plan.config, lambda: carry_out(plan, Path(out), wandb or Tracking()))


def carry_out(plan: TrainingPlan, out: Path, wandb: Tracking) -> Trained:
    from agentbench.training.pipeline import run_training

    if not distributed.is_main_process():
        distributed.join(plan.course.model.device)
        if not distributed.on_main_process(
            lambda: True
        ):  # the leader has claimed the folder, and says whether it is finished
            run_training(plan.course, out, Tracker(out), lambda *_: nullcontext(lambda: None))
        return distributed.on_main_process(lambda: _trained(out))
    with claim(out, plan.config) as folder:
        distributed.join(plan.course.model.device)
        if finished := distributed.on_main_process(lambda: bool(adapter.Adapter(out).record)):
            log.info(f"{out} is finished already: nothing is trained again.")
        if not finished or was_cut(out):
            with track(wandb, out, out.name, "train", folder.config) as tracker:
                if not finished:
                    record = {"format": adapter.FORMAT, **run_training(plan.course, out, tracker, progress)}
                    export.write_card(out, record, folder.config)
                    write_json(out / adapter.RECORD, record)
                tracker.artifact(out, "adapter")
        if plan.config["merge"] and not (out / _MERGED).exists():
            export.merge(plan.course.model, out, out / _MERGED)
    return distributed.on_main_process(lambda: _trained(out))


def _trained(out: Path) -> Trained:
    record = adapter.Adapter(out).record
    return Trained(path=out, **{key: record[key] for key in Trained.model_fields if key != "path"})


def notes(trained: Trained) -> list[str]:
    rates = [f"{rate:.0%} at {name}" for name, rate in trained.validation.items() if rate is not None]
    rewards = [f"{value:.3g} at {name}" for name, value in trained.validation_reward.items() if value is not None]
    found = [f"Validation success was {', '.join(rates)}."] if rates else []
    if rewards and trained.validation_reward != trained.validation:
        found.append(
            f"Its mean reward was {', '.join(rewards)}." if rates else f"Validation reward was {', '.join(rewards)}."
        )
    if trained.collapsed:
        found.append(f"Validation fell sharply at {trained.collapsed}, which ended the stage: lower its learning_rate.")
    if trained.chosen == "start":
        found.append("Training did not help on the validation tasks, so the adapter leaves the model as it was.")
    else:
        found.append(
            f"{'The' if rewards else 'There is no validation task, so the'} adapter is the one at {trained.chosen}."
        )
    tied = [row["tied_share"] for row in trained.curve if "tied_share" in row]
    if tied and min(tied) == 1:
        found.append("GRPO had nothing to learn from: in every group, all episodes got the same reward.")
    return found


def show(trained: Trained) -> int:
    if not distributed.is_main_process():
        return 0
    for note in notes(trained):
        say(note)
    say(f"Adapter: {trained.path}")
    say(f"Use it with: model=hf model.name={trained.base} model.adapter={trained.path}")
    if (merged := trained.path / _MERGED).exists():
        say(f"Merged, for a server: {merged}")
    return 0
