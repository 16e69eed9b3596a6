"""`agentbench run`: play a suite's tasks with a model, score the episodes and write the report."""

import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from agentbench.agents.agent import Agent
from agentbench.agents.context import Context
from agentbench.environments.faults import Faults
from agentbench.episode import episode_id
from agentbench.errors import BadInput
from agentbench.files import digest
from agentbench.interrupts import interruptible
from agentbench.models.model import Model
from agentbench.records import Task, Trajectory
from agentbench.runner import EpisodeConfig, run_episodes, run_sync, seeded_policies, step_limit
from agentbench.sandboxes.sandbox import Sandbox
from agentbench.scoring.leakage.privacy import Privacy
from agentbench.scoring.metrics import thresholds
from agentbench.scoring.metrics.summary import Summary
from agentbench.scoring.tracking import Tracking, track, was_cut
from agentbench.scripts.cli.invocation import as_planned_command
from agentbench.scripts.cli.progress import progress
from agentbench.scripts.cli.results import conclude, show
from agentbench.scripts.planning.plan import Plan
from agentbench.scripts.planning.preparation import prepare
from agentbench.scripts.planning.provenance import describe
from agentbench.scripts.planning.references import require_references
from agentbench.scripts.sweeps.shares import share
from agentbench.store import RunWriter, claim, note_hardware
from agentbench.suites.splits import select

__all__ = ["run", "show"]
log = logging.getLogger("agentbench")


@as_planned_command
def run(
    *,
    suite: str | Path,
    model: Model,
    out: str | Path,
    split: str | None = None,
    repeats: PositiveInt | None = None,
    limit: PositiveInt | None = None,
    shard: str | None = None,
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
    judge: Model | None = None,
    require: str | None = None,
    wandb: Tracking | None = None,
) -> Plan[Summary]:
    """Plays the episodes that `out` does not hold yet, then scores all of them."""
    thresholds.validate(require)
    prepared = prepare(suite, False, agent, sandbox, revision, tier)
    max_steps = step_limit(prepared.suite, max_steps)
    tasks = share(unseen(select(prepared.suite, split), model)[:limit], shard)
    episodes = [(task, repeat) for task in tasks for repeat in range(repeats or task.runs or 1)]
    config = describe(
        "run", prepared, model, split=split, repeats=repeats, limit=limit, seed=seed, concurrency=concurrency,
        max_steps=max_steps, max_seconds=max_seconds, faults=faults, revision=revision, tier=tier, judge=judge,
        require=require, context=context,
    )  # fmt: skip
    config |= {"shard": shard} if shard else {}
    if model.deterministic and len(episodes) > len(tasks):
        log.warning("At temperature 0 repeats cannot differ, so pass^k is not known. Set model.temperature to sample.")
    conditions = EpisodeConfig(
        prepared.suite, max_steps, max_seconds, faults, prepared.agent, prepared.sandbox, context
    )
    config = with_episode_count(config, len(episodes))
    return Plan(config, lambda: benchmark(
        conditions, model, episodes, config, out, seed=seed, concurrency=concurrency, judge=judge, require=require,
        wandb=wandb,
    ))  # fmt: skip


def with_episode_count(config: dict[str, Any], episodes: int) -> dict[str, Any]:
    return config | {"provenance": config["provenance"] | {"planned": episodes}}


def benchmark(
    conditions: EpisodeConfig,
    model: Model,
    episodes: Sequence[tuple[Task, int]],
    config: dict[str, Any],
    out: str | Path,
    *,
    seed: int,
    concurrency: int | None,
    judge: Model | None = None,
    require: str | None = None,
    wandb: Tracking | None = None,
) -> Summary:
    """Plays those of `episodes` that `out` does not hold yet. `config` is what `describe` gave."""
    with claim(out, with_episode_count(config, len(episodes))) as folder:
        Privacy.of(conditions.suite).save(folder.path)
        writer = RunWriter(folder)
        missing = [episode for episode in episodes if episode_id(*episode) not in writer.finished]
        if not missing:
            log.info(f"{out} is finished already: no episode is run again.")
            if not was_cut(folder.path):
                return conclude(folder, judge, require)

        async def play_missing() -> None:
            async with AsyncExitStack() as stack:
                with interruptible():
                    policies = await stack.enter_async_context(model.open())
                with progress(folder.path.name, len(episodes)) as advance, writer.playing() as steps:
                    advance(len(episodes) - len(missing))

                    def keep(trajectory: Trajectory) -> None:
                        writer.add(trajectory)
                        advance()

                    at_once = concurrency or model.concurrency
                    await run_episodes(conditions, missing, seeded_policies(policies, seed), at_once, keep, steps)

        if missing:
            require_references(conditions, list({task.id: task for task, _ in missing}.values()))
            note_hardware(folder, config["provenance"]["hardware"])
        with track(wandb or Tracking(), folder.path, folder.path.name, "run", folder.config) as tracker:
            if missing:
                run_sync(play_missing())
            summary = conclude(folder, judge, require)
            tracker.summary(summary)
    return summary


def unseen(tasks: list[Task], model: Model) -> list[Task]:
    """A task that an adapter was trained or chosen on counts in no figure about it."""
    seen = model.seen()
    left = [task for task in tasks if digest(task.prompt) not in seen] if seen else tasks
    if not left:
        raise BadInput("the adapter was trained or chosen on every one of these tasks; use `run split=test`")
    if len(left) < len(tasks):
        log.warning(f"{len(tasks) - len(left)} tasks are left out, since the adapter was trained or chosen on them.")
    return left
