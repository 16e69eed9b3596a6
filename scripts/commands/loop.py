"""`agentbench loop`: benchmark, train, benchmark again, gate and compare."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from agentbench.agents.agent import Agent
from agentbench.agents.context import Context
from agentbench.environments.faults import Faults
from agentbench.errors import BadInput, Outage
from agentbench.message_text import first_few
from agentbench.models.model import Model
from agentbench.runner import EpisodeConfig, require_user
from agentbench.sandboxes.sandbox import Sandbox
from agentbench.scoring.compare.comparison import Comparison, EpisodeMetrics, compare_runs
from agentbench.scoring.metrics import thresholds
from agentbench.scoring.metrics.definitions import LOOP_METRICS
from agentbench.scoring.metrics.statistics import holm_corrected
from agentbench.scoring.metrics.summary import Summary
from agentbench.scoring.report.gate_page import gate_section
from agentbench.scoring.report.training import stages_section
from agentbench.scoring.risk.config import Control
from agentbench.scoring.risk.verdict import Verdict
from agentbench.scoring.run_scores import read_scores
from agentbench.scoring.tracking import Tracking, group_of, track, was_interrupted
from agentbench.scripts.cli.invocation import as_planned_command
from agentbench.scripts.cli.tables import print_line, print_stages
from agentbench.scripts.commands import compare
from agentbench.scripts.commands.calibrate import calibrate
from agentbench.scripts.commands.gate import gate
from agentbench.scripts.commands.run import run
from agentbench.scripts.commands.stages import benchmark_stages
from agentbench.scripts.commands.train import TrainingResult, run_training, training_facts, training_warnings
from agentbench.scripts.planning.judged_tasks import require_judge
from agentbench.scripts.planning.plan import Plan
from agentbench.scripts.planning.training import plan_training
from agentbench.store import Paths, Run, claim
from agentbench.suites.splits import in_split
from agentbench.training import distributed
from agentbench.training.config import GrpoSettings, LoraSettings, MemorySettings, SftSettings, TraceSettings
from agentbench.training.job import TrainingJob, TrainingSettings
from agentbench.training.rewards.reward import RewardSettings

log = logging.getLogger("agentbench")
Share = Annotated[float, Field(gt=0, lt=1)]
_MIN_TASKS = {"train": 4, "test": 2}
_MAX_LISTED = 20
_FEW_TESTS = 10
_MIN_GATED_SUCCESS = 0.05
_RUN_KEYS = (
    "suite", "limit", "seed", "concurrency", "max_steps", "max_seconds", "faults", "agent", "context", "sandbox",
    "revision", "tier", "user", "judge",
)  # fmt: skip
_UNTRACKED = Tracking(mode="disabled")


@dataclass(frozen=True)
class LoopResult:
    comparison: Comparison
    trained: TrainingResult
    gates: dict[str, Verdict]  # on the test tasks, for `before` and `after` where a gate could be calibrated


@as_planned_command
def loop(
    *,
    suite: str | Path,
    model: Model,
    out: str | Path,
    runs: Paths | None = None,
    limit: PositiveInt | None = None,
    validation_limit: NonNegativeInt | None = None,
    generate: NonNegativeInt | None = 400,
    minutes: PositiveFloat | None = None,
    hold_out: bool = True,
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
    user: Model | None = None,
    judge: Model | None = None,
    lora: LoraSettings | None = None,
    traces: TraceSettings | None = None,
    sft: SftSettings | None = None,
    grpo: GrpoSettings | None = None,
    reward: RewardSettings | None = None,
    memory: MemorySettings | None = None,
    merge: bool = False,
    alpha: Share = 0.1,
    control: Control = "joint",
    delta: Share = 0.1,
    require: str | None = None,
    wandb: Tracking | None = None,
) -> Plan[LoopResult]:
    """Each part has a folder of its own in `out`, and one that is finished is not done again."""
    settings = TrainingSettings(
        suite=suite, model=model, runs=runs, limit=limit, validation_limit=validation_limit, seed=seed, merge=merge,
        concurrency=concurrency, max_steps=max_steps, max_seconds=max_seconds, faults=faults, agent=agent,
        context=context, sandbox=sandbox, revision=revision, tier=tier, lora=lora or LoraSettings(),
        traces=traces or TraceSettings(), sft=sft or SftSettings(), grpo=grpo or GrpoSettings(),
        reward=reward or RewardSettings(), memory=memory or MemorySettings(), user=user, judge=judge,
        generate=generate, minutes=minutes,
    )  # fmt: skip
    thresholds.validate(require, paired=True, known=LOOP_METRICS)
    if distributed.world_size() > 1:
        raise BadInput("loop is one process; launch `train` on several devices, then use `run` and `compare`")
    job = plan_training(settings, Path(out, "adapter"), _MIN_TASKS, hold_out)
    tested = [task for split in ("test", "calibration") for task in in_split(job.episode_config.suite, split)[:limit]]
    require_user(job.episode_config, tested)
    require_judge(job.episode_config.suite, tested, judge)
    tracking = wandb or Tracking()
    tracking = tracking.model_copy(update={"group": tracking.group or group_of(Path(out))})
    config = job.config | {"command": "loop", "repeats": repeats, "alpha": alpha, "control": control, "delta": delta}
    config["hold_out"] = hold_out or None
    return Plan(config, lambda: _run_loop(job, config, Path(out), require, tracking))


def _run_loop(
    job: TrainingJob, config: dict[str, Any], out: Path, require: str | None, tracking: Tracking
) -> LoopResult:
    benchmark = partial(run, repeats=config["repeats"], **{key: getattr(job.settings, key) for key in _RUN_KEYS})
    with claim(out, config) as folder:
        _announce_tasks(job)
        already_tracked = (out / "compare.json").exists() and not was_interrupted(out)
        before = _require_finished(benchmark(model=job.model, split="test", out=out / "before", wandb=tracking))
        log.info(f"Before training: {before.path / 'report.html'}")
        trained = run_training(job, out / "adapter", tracking)
        tuned = job.model.model_copy(update={"adapter": str(trained.path.resolve())})
        after = _require_finished(benchmark(model=tuned, split="test", out=out / "after", wandb=tracking))
        stages, by_kind = benchmark_stages(job, trained, out, lambda **keys: _require_finished(benchmark(**keys)))

        gates, notes = {}, training_warnings(trained)
        for phase, model in (("before", job.model), ("after", tuned)):
            runs, gate_folder = str(out / f"calibration-{phase}"), str(out / f"gate-{phase}")
            try:
                if not any(map(job.rewarder.can_check, in_split(job.episode_config.suite, "calibration"))):
                    raise BadInput("the suite has no calibration task; mark some tasks `split: calibration`")
                if phase == "before" and (before.metrics["success"].value or 0) < _MIN_GATED_SUCCESS:
                    raise BadInput("the model fails nearly every test task, so a gate would have nothing to accept")
                _require_finished(benchmark(model=model, split="calibration", out=runs, wandb=_UNTRACKED))
                calibrate(runs=runs, out=gate_folder, **{key: config[key] for key in ("alpha", "control", "delta")})
            except BadInput as reason:
                notes.append(f"No gate {phase} training: {reason}")
                continue
            gates[phase] = gate(gate=gate_folder, runs=str(out / phase), out=str(out / f"decisions-{phase}"))

        gate_metrics = _gate_metrics(gates.get("before"), before), _gate_metrics(gates.get("after"), after)
        comparison = compare_runs(Run.open(before.path), Run.open(after.path), gate_metrics)
        metrics = {"success": comparison.metrics["success"]} | by_kind | comparison.metrics
        (metrics,) = holm_corrected([metrics], metrics)
        missed = thresholds.missed(require, metrics, paired=True, known=LOOP_METRICS)
        comparison = comparison.model_copy(update={"metrics": metrics, "missed": missed, "stages": tuple(stages)})
        notes, facts = [*_outcome_notes(comparison), *notes], [*training_facts(trained), *_worse_tasks(comparison)]
        sections = [stages_section(stages)]
        sections += [gate_section(verdict, f"The gate {phase} training", phase) for phase, verdict in gates.items()]
        with track(_UNTRACKED if already_tracked else tracking, out, "compare", "compare", folder.config) as tracker:
            comparison = compare.publish(comparison, out, trained.curve, notes, sections, facts)
            tracker.comparison(comparison)
            for number, stage in enumerate(stages):
                values = {f"stages/{name}": estimate.value for name, estimate in stage.metrics.items()}
                tracker.log(values | {"stages/name": stage.name, "stages/sentence": stage.sentence or None}, number)
            for phase, verdict in gates.items():
                tracker.gate(verdict, f"gate_{phase}")
                tracker.artifact(out / f"gate-{phase}", "gate")
    return LoopResult(comparison, trained, gates)


def _announce_tasks(job: TrainingJob) -> None:
    tested = len(in_split(job.episode_config.suite, "test")[: job.settings.limit])
    log.info(f"Tasks: {len(job.train_tasks)} to train on, {len(job.validation_tasks)} to validate, {tested} to test.")
    if tested < _FEW_TESTS:
        log.warning("So few test tasks can seldom show a change. Write more, or mark more `split: test`.")


def _require_finished(summary: Summary) -> Summary:
    if summary.unfinished:
        cause = " ".join(summary.notes)
        raise Outage(f"{summary.path}: {summary.unfinished} episodes could not run; repeat the command. {cause}")
    return summary


def _outcome_notes(comparison: Comparison) -> list[str]:
    notes, change = [], comparison.metrics.get("success")
    if change and change.undecided:
        notes.append("Whether training helped is not known: episodes with no verdict could decide it either way.")
    elif change and change.delta is not None and not (change.low is not None and change.low > 0):
        how = "fell" if change.high is not None and change.high < 0 else "did not rise"
        verb, how = ("clearly help", "rose by no more than chance could give") if change.delta > 0 else ("help", how)
        notes.append(f"Training did not {verb}: success on the test tasks {how}.")
    return notes


def _worse_tasks(comparison: Comparison) -> list[str]:
    worse = comparison.worse_tasks
    return [f"Tasks that got worse: {first_few(worse, _MAX_LISTED)}."] if worse else []


def _gate_metrics(verdict: Verdict | None, test: Summary) -> EpisodeMetrics:
    """Return what a gate lets through, by episode. Two gates' scores share no scale, so those are not compared."""
    if verdict is None:
        return {}
    success = {score.id: score.success for score in read_scores(Run.open(test.path))}
    labelled = [decision for decision in verdict.decisions if success[decision.id] is not None]
    return {
        "risk": {decision.id: float(decision.accept and not success[decision.id]) for decision in labelled},
        "accepted": {decision.id: float(decision.accept) for decision in verdict.decisions},
    }


def show(result: LoopResult) -> int:
    status = compare.show(result.comparison)
    print_stages(result.comparison.stages)
    print_line(f"Adapter: {result.trained.path}")
    if verdict := result.gates.get("after"):
        print_line(f"Gate: {result.trained.path.with_name('gate-after')}")
        print_line(verdict.guarantee)
    return status
