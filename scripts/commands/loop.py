"""`agentbench loop`: benchmark, train, benchmark again, gate and compare."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from agentbench.agents.agent import Agent
from agentbench.agents.context import Context
from agentbench.environments.faults import Faults
from agentbench.errors import BadInput, Outage
from agentbench.models.model import Model
from agentbench.runner import EpisodeConfig
from agentbench.sandboxes.sandbox import Sandbox
from agentbench.scoring.compare.comparison import Comparison, Figures, compare_runs
from agentbench.scoring.metrics import thresholds
from agentbench.scoring.metrics.summary import Summary
from agentbench.scoring.risk.page import gate_section
from agentbench.scoring.risk.thresholds import Control
from agentbench.scoring.risk.verdict import Verdict
from agentbench.scoring.run_scores import read_scores
from agentbench.scoring.tracking import Tracking, group_of, track, was_cut
from agentbench.scripts.cli.invocation import as_planned_command
from agentbench.scripts.cli.tables import say
from agentbench.scripts.commands import compare
from agentbench.scripts.commands.calibrate import calibrate
from agentbench.scripts.commands.gate import gate
from agentbench.scripts.commands.run import run
from agentbench.scripts.commands.train import Trained, carry_out, notes
from agentbench.scripts.planning.plan import Plan
from agentbench.scripts.planning.training import Request, plan_training
from agentbench.store import Paths, Run, claim
from agentbench.suites.splits import in_split
from agentbench.training import distributed
from agentbench.training.config import Grpo, Lora, Memory, Sft
from agentbench.training.data.traces import Traces
from agentbench.training.rewards.reward import Reward
from agentbench.training.rewards.terms import is_checked

log = logging.getLogger("agentbench")
Share = Annotated[float, Field(gt=0, lt=1)]
_FEWEST = {"train": 4, "test": 2}
_LISTED = 20


@dataclass(frozen=True)
class Looped:
    comparison: Comparison
    trained: Trained
    gates: dict[str, Verdict]  # on the test tasks, for `before` and `after` where a gate could be had


@as_planned_command
def loop(
    *,
    suite: str | Path,
    model: Model,
    out: str | Path,
    runs: Paths | None = None,
    limit: PositiveInt | None = None,
    validation_limit: NonNegativeInt | None = None,
    repeats: PositiveInt | None = None,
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
    alpha: Share = 0.1,
    control: Control = "joint",
    delta: Share = 0.1,
    require: str | None = None,
    wandb: Tracking | None = None,
) -> Plan[Looped]:
    """Each part has a folder of its own in `out`, and one that is finished is not done again."""
    asked = Request.among(locals())
    thresholds.validate(require, paired=True)
    if distributed.world_size() > 1:
        raise BadInput("loop is one process; launch `train` on several devices, then use `run` and `compare`")
    plan = plan_training(asked, _FEWEST)
    root = Path(out)
    tracking, untracked = wandb or Tracking(), Tracking(mode="disabled")
    tracking = tracking.model_copy(update={"group": tracking.group or group_of(root)})
    benchmark = partial(
        run, suite=suite, limit=limit, repeats=repeats, seed=seed, concurrency=concurrency, max_steps=max_steps,
        max_seconds=max_seconds, faults=faults, agent=agent, context=context, sandbox=sandbox, revision=revision,
        tier=tier,
    )  # fmt: skip
    settings = {"command": "loop", "repeats": repeats, "alpha": alpha, "control": control, "delta": delta}

    def execute() -> Looped:
        with claim(root, plan.config | settings) as folder:
            tracked = (root / "compare.json").exists() and not was_cut(root)
            before = _whole(benchmark(model=model, split="test", out=root / "before", wandb=tracking))
            log.info(f"Before training: {before.path / 'report.html'}")
            trained = carry_out(plan, root / "adapter", tracking)
            models = {"before": model, "after": model.model_copy(update={"adapter": str(trained.path.resolve())})}
            after = _whole(benchmark(model=models["after"], split="test", out=root / "after", wandb=tracking))

            gates, remarks = {}, notes(trained)
            for side, policy in models.items():
                played, folder_of_gate = root / f"calibration-{side}", root / f"gate-{side}"
                try:
                    if not any(map(is_checked, in_split(plan.course.conditions.suite, "calibration"))):
                        raise BadInput("the suite has no calibration task; mark some tasks `split: calibration`")
                    if side == "before" and before.metrics["success"].value == 0:
                        raise BadInput("the model fails every test task, so there is no good run for a gate to accept")
                    _whole(benchmark(model=policy, split="calibration", out=played, wandb=untracked))
                    calibrate(runs=str(played), out=str(folder_of_gate), alpha=alpha, control=control, delta=delta)
                except BadInput as reason:
                    remarks.append(f"No gate {side} training: {reason}")
                    continue
                gates[side] = gate(gate=str(folder_of_gate), runs=str(root / side), out=str(root / f"decisions-{side}"))

            extra = _figures(gates.get("before"), before), _figures(gates.get("after"), after)
            comparison = compare_runs(Run.open(before.path), Run.open(after.path), extra)
            missed = thresholds.missed(require, comparison.metrics, paired=True, extremes=comparison.extremes)
            comparison = comparison.model_copy(update={"missed": missed})
            remarks = [*_outcome(comparison), *remarks]
            sections = [gate_section(verdict, f"The gate {side} training", side) for side, verdict in gates.items()]
            with track(untracked if tracked else tracking, root, "compare", "compare", folder.config) as tracker:
                comparison = compare.publish(comparison, root, trained.curve, remarks, sections)
                tracker.comparison(comparison)
                for side in gates:
                    tracker.artifact(root / f"gate-{side}", "gate")
        return Looped(comparison, trained, gates)

    return Plan(plan.config | settings, execute)


def _outcome(comparison: Comparison) -> list[str]:
    found, change = [], comparison.metrics.get("success")
    if change and change.delta is not None and not (change.low is not None and change.low > 0):
        harmed = change.high is not None and change.high < 0
        how = "fell" if harmed else "did not rise" if change.delta <= 0 else "rose by no more than chance could give"
        found.append(f"Training did not {'clearly ' * (change.delta > 0)}help: success on the test tasks {how}.")
    if worse := [flip.task_id for flip in comparison.flipped if flip.after < flip.before]:
        more = f", and {len(worse) - _LISTED} more in the report" if len(worse) > _LISTED else ""
        found.append(f"Tasks that got worse: {', '.join(worse[:_LISTED])}{more}.")
    return found


def _whole(summary: Summary) -> Summary:
    if summary.unfinished:
        cause = " ".join(summary.notes)
        raise Outage(f"{summary.path}: {summary.unfinished} episodes could not run; repeat the command. {cause}")
    return summary


def _figures(verdict: Verdict | None, test: Summary) -> Figures:
    """What each gate lets through. Their scores share no scale, so those are not compared."""
    if verdict is None:
        return {}
    success = {score.id: score.success for score in read_scores(Run.open(test.path))}
    labelled = [decision for decision in verdict.decisions if success[decision.id] is not None]
    return {
        "risk": {decision.id: float(decision.accept and not success[decision.id]) for decision in labelled},
        "accepted": {decision.id: float(decision.accept) for decision in verdict.decisions},
    }


def show(looped: Looped) -> int:
    status = compare.show(looped.comparison)
    say(f"Adapter: {looped.trained.path}")
    if verdict := looped.gates.get("after"):
        say(f"Gate: {looped.trained.path.with_name('gate-after')}")
        say(verdict.guarantee)
    return status
