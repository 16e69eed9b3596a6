"""Every check of a training that needs no weights, for `train` and `loop`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from agentbench.agents.agent import Agent
from agentbench.agents.context import Context
from agentbench.environments.faults import Faults
from agentbench.errors import BadInput
from agentbench.models.local import LocalModel
from agentbench.models.model import Model
from agentbench.runner import EpisodeConfig, step_limit
from agentbench.sandboxes.sandbox import Sandbox
from agentbench.scripts.planning.preparation import prepare
from agentbench.scripts.planning.provenance import describe
from agentbench.scripts.planning.references import require_references
from agentbench.store import Paths
from agentbench.suites.splits import in_split
from agentbench.suites.suite import Suite
from agentbench.training.config import Grpo, Lora, Memory, Sft
from agentbench.training.data.segments import encode
from agentbench.training.data.sft_dataset import SftDataset
from agentbench.training.data.traces import Traces, usable
from agentbench.training.rewards.reward import Reward, Rewarder

if TYPE_CHECKING:
    from agentbench.training.pipeline import TrainingJob


@dataclass(frozen=True)
class Request:
    """The arguments that `train` and `loop` share."""

    suite: str | Path | None
    model: Model
    seed: int
    max_seconds: float
    merge: bool
    runs: Paths | None = None
    limit: int | None = None
    validation_limit: int | None = None
    concurrency: int | None = None
    max_steps: int | None = None
    faults: Faults | None = None
    agent: Agent | None = None
    context: Context | None = None
    sandbox: Sandbox | None = None
    revision: str | None = None
    tier: str | None = None
    lora: Lora = field(default_factory=Lora)
    traces: Traces = field(default_factory=Traces)
    sft: Sft = field(default_factory=Sft)
    grpo: Grpo = field(default_factory=Grpo)
    reward: Reward = field(default_factory=Reward)
    memory: Memory = field(default_factory=Memory)

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        given = {own.name: arguments[own.name] for own in fields(cls) if arguments[own.name] is not None}
        return cls(given.pop("suite", None), **given)


@dataclass(frozen=True)
class TrainingPlan:
    course: "TrainingJob"
    config: dict[str, Any]


def plan_training(asked: Request, fewest: Mapping[str, int] | None = None) -> TrainingPlan:
    """`fewest` is how many tasks with a check each split must have."""
    model, sft = asked.model, asked.sft
    if not isinstance(model, LocalModel):
        raise BadInput(f"{model.name} is behind a server, and training needs its weights; use model=hf model.name=…")
    if not sft.steps and not asked.grpo.steps:
        raise BadInput("sft.steps and grpo.steps are both 0, so nothing would be trained; raise one")
    imitates = sft.steps or asked.grpo.rehearse
    if (asked.runs and not imitates) or (asked.traces.rounds and not sft.steps):
        raise BadInput(
            "sft.steps=0 turns off the learning from `runs` and from traces.rounds; raise it, and set "
            "traces.paths=false to leave the expected paths out"
        )
    if asked.suite is None and not asked.runs:
        raise BadInput("train needs suite=…, runs=… or both; see `agentbench train --help`")
    if asked.suite is None and asked.traces.rounds:
        raise BadInput("traces.rounds plays a suite's training tasks; add suite=…, or leave it out")
    prepared = prepare(asked.suite, True, asked.agent, asked.sandbox, asked.revision, asked.tier)
    suite, max_steps = prepared.suite, step_limit(prepared.suite, asked.max_steps)
    rewarder = asked.reward.bind(suite)
    _require_tasks(suite, rewarder, fewest or {}, asked.limit)
    tasks, validation = (usable(suite, split, asked.limit, rewarder.can_score) for split in ("train", "validation"))
    validation = validation[: asked.validation_limit]
    if not tasks and not asked.runs:
        raise BadInput(
            f"{suite.name} has no training task with a check; mark some tasks `split: train`, add more (half of those "
            f"with no split are for training), or run `agentbench generate suite={suite.name} out=…`"
        )
    settings = {key: value for key, value in vars(asked).items() if key not in ("suite", "model", "agent", "sandbox")}
    config = describe("train", prepared, model, **settings | {"max_steps": max_steps})
    if identity := rewarder.identify():
        config["provenance"]["reward"] = identity
    conditions = EpisodeConfig(
        suite, max_steps, asked.max_seconds, asked.faults, prepared.agent, prepared.sandbox, asked.context
    )
    require_references(conditions, [*tasks, *validation])
    pool = asked.traces.gather(conditions, tasks, asked.runs) if imitates else SftDataset(suite)
    encoded = encode(pool.episodes, model.template(), model.context_length())

    from agentbench.training.pipeline import TrainingJob  # loads torch and TRL

    course = TrainingJob(
        model, conditions, pool, encoded, tasks, validation, rewarder, asked.lora, asked.traces, sft, asked.grpo,
        asked.memory, asked.seed, asked.concurrency or model.concurrency,
    )  # fmt: skip
    return TrainingPlan(course, config)


def _require_tasks(suite: Suite, rewarder: Rewarder, fewest: Mapping[str, int], limit: int | None) -> None:
    counts = {split: sum(map(rewarder.can_score, in_split(suite, split)[:limit])) for split in fewest}
    if any(counts[split] < fewest[split] for split in fewest):
        needed, found = (" and ".join(f"{n} {split}" for split, n in each.items()) for each in (fewest, counts))
        fix = "raise limit" if limit and limit < max(fewest.values()) else "add tasks, or give each a `split`"
        raise BadInput(
            f"{suite.name}: too few tasks to train and compare. That takes {needed} tasks with a check, and there are "
            f"{found}; {fix}. `agentbench generate suite={suite.name} out=…` writes tasks from the tools alone"
        )
