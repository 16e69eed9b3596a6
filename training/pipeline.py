"""One training, from a model to an adapter: SFT, rounds of rejection sampling, then GRPO.

Each stage starts from the best checkpoint so far. A resumed training skips the stages that are finished. The stages'
lengths come from the settings, or from a time budget (budget.py).
"""

import logging
import math
import random
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from peft import LoraConfig, get_peft_model
from transformers import set_seed

from agentbench.agents.json_agent import JsonAgent
from agentbench.files import digest, write_json
from agentbench.models.loaded import LoadedModel
from agentbench.models.sampling import Sampling
from agentbench.records import Task, Trajectory
from agentbench.scoring.tracking import Tracker
from agentbench.training import budget, distributed
from agentbench.training.branching import guide_from
from agentbench.training.checkpoints import RESTORE_HINT, Checkpoint, CheckpointSelector
from agentbench.training.config import GrpoSettings, SftSettings
from agentbench.training.costs import Costs, duration
from agentbench.training.data.samplers import TaskSampler
from agentbench.training.data.segments import TokenSegment, encode_traces
from agentbench.training.data.sft_dataset import task_key
from agentbench.training.groups import GroupCollector, Rollout
from agentbench.training.grpo import GrpoLoop, grpo_steps
from agentbench.training.job import TrainingJob
from agentbench.training.rewards.judging import RolloutJudge
from agentbench.training.rewards.reward import EpisodeReward
from agentbench.training.rollouts import Progress, RolloutRunner
from agentbench.training.sft import sft_steps, train_sft
from agentbench.training.trl_adapter import CurveRow, Stage, seconds_trained
from agentbench.versioned import read_versioned

log = logging.getLogger("agentbench")
FORMAT = 1  # of a stage's result, and of a round's episodes
_STAGE_RESULT = "stage.json"
_ROUND_EPOCHS = 2
_REFINING_RATE = 1 / 3  # of sft.learning_rate, for SFT after the first


class Pipeline:
    def __init__(self, job: TrainingJob, out: Path, tracker: Tracker, progress: Progress) -> None:
        self._job, self._settings, self._out, self._tracker, self._progress = job, job.settings, out, tracker, progress
        self._folder = out / "checkpoints"
        self._model = _load_with_lora(job)
        self._rollouts = RolloutRunner(job, self._model, self._folder / "played", progress)
        self._judge = RolloutJudge(out, job.settings.judge)
        self._reward = partial(job.rewarder, verdicts=self._judge.verdict)
        self._checkpoints = CheckpointSelector(self._model.module, self._folder, job.validation_tasks, self._validate)
        self._segments = list(job.encoded.segments)
        self._trace_count = job.encoded.traces
        self._curve: list[CurveRow] = []
        self._step = 0  # counted over all stages
        self._collapsed: str | None = None
        self._outcomes: dict[str, budget.Outcome] = {}  # of the stages so far

    def run(self) -> dict[str, Any]:
        """Train, copy the best adapter into `out`, and return the content of training.json."""
        costs = Costs.measure(self._model, self._segments, self._settings) if self._segments else None
        if self._settings.minutes:
            self._train_within(self._settings.minutes * 60, costs or Costs(0, 0, 0))
        else:
            self._announce(costs)
            self._sft("sft", self._segments, self._settings.sft)
            self._after_first_sft()
            self._grpo("grpo", self._settings.grpo)
        self._checkpoints.copy_best(self._out)
        distributed.on_main_process(lambda: shutil.rmtree(self._rollouts.folder, ignore_errors=True))
        return self._summarize()

    def _announce(self, costs: Costs | None) -> None:
        """Say what the stages that are not finished will cost."""
        settings, tasks, rounds = self._settings, self._job.validation_tasks, self._settings.traces
        sft = 0 if self._is_finished("sft") else sft_steps(settings.sft, len(self._segments))
        grpo = 0 if self._is_finished("grpo") else grpo_steps(settings.grpo, len(self._job.train_tasks))
        if costs is None:
            log.info(f"Training takes {grpo} steps of GRPO. With no trace to time, its cost shows after the first.")
            return
        validations = 1 + bool(sft) + rounds.rounds + math.ceil(grpo / settings.grpo.validate_every)
        episodes = validations * len(tasks) + rounds.rounds * rounds.tasks * rounds.samples
        capped = f" (all that sft.epochs={settings.sft.epochs:g} allows)" if sft < settings.sft.steps else ""
        parts = {
            f"{sft} steps of SFT{capped}": sft * costs.sft_step,
            f"{grpo} steps of GRPO": grpo * costs.grpo_step,
            f"{episodes} other episodes": episodes * costs.episode,
        }
        if listed := ", ".join(f"{duration(seconds)} for {part}" for part, seconds in parts.items() if seconds):
            log.info(
                f"Training should take about {duration(sum(parts.values()))}, beside the time that your tools or "
                f"program take: {listed}. minutes=… sets a budget."
            )

    def _is_finished(self, stage: str) -> bool:
        return (self._folder / stage / _STAGE_RESULT).exists()

    def _train_within(self, seconds: float, costs: Costs) -> None:
        sft, grpo, tasks = self._settings.sft, self._settings.grpo, self._job.validation_tasks
        step_seconds: dict[budget.Method, float] = {"sft": costs.sft_step} if sft.steps else {}
        step_seconds |= {"grpo": costs.grpo_step} if grpo.steps and (self._job.train_tasks or not sft.steps) else {}
        if not self._checkpoints.in_order():
            budget.require_budget(seconds, costs, next(iter(step_seconds)), len(tasks))
        log.info(f"Training takes at most about {duration(seconds)}. Validation decides how they are divided.")
        if not sft.steps:
            self._after_first_sft()
        validation, whole_sft = len(tasks) * costs.episode, sft_steps(sft, len(self._segments)) * costs.sft_step
        seconds = max(seconds - validation, 1)  # for that of the untrained model, which belongs to no stage
        stages = budget.slices(seconds, step_seconds, validation if tasks else None, self._outcomes, whole_sft)
        for name, method, share in stages:
            if method == "grpo":
                steps = share / costs.grpo_step if costs.grpo_step else grpo.steps
                rate = grpo.learning_rate * min(1, steps / grpo.steps)  # a few steps cannot settle what they unsettle
                update = {"steps": sys.maxsize, "learning_rate": rate, "validate_every": sys.maxsize}
                self._grpo(name, grpo.model_copy(update=update), share)
                continue
            rate = sft.learning_rate * (1 if name == "sft" else _REFINING_RATE)
            self._sft(name, self._segments, sft.model_copy(update={"steps": sys.maxsize, "learning_rate": rate}), share)
            if name == "sft":
                self._after_first_sft()
        if "grpo" in step_seconds and "grpo" not in self._outcomes:
            log.info(f"The budget left too little time for GRPO, at about {duration(costs.grpo_step)} a step.")

    def _after_first_sft(self) -> None:
        """Validate the untrained model, which is quick once it has a result to beat, and play the rounds."""
        self._checkpoints.evaluate_start()
        task_sampler = TaskSampler(self._job.train_tasks, self._settings.seed)
        for number in range(1, self._settings.traces.rounds + 1):
            self._rejection_sampling(number, task_sampler)
        if self._settings.needs_traces and not self._segments:
            raise self._job.dataset.empty_error()

    def _sft(
        self, name: str, segments: Sequence[TokenSegment], settings: SftSettings, seconds: float | None = None
    ) -> None:
        train = partial(train_sft, self._model, segments, settings)
        self._run_stage(name, sft_steps(settings, len(segments)), train, seconds=seconds)

    def _rejection_sampling(self, number: int, task_sampler: TaskSampler) -> None:
        """Roll out training tasks, and run SFT on the new successes, mixed with as many earlier traces."""
        name, settings, sft = f"round-{number}", self._settings.traces, self._settings.sft
        tasks, samples = task_sampler.draw(settings.tasks), settings.samples
        file = self._folder / name / "played.json"
        if not file.exists():
            self._checkpoints.load_best(before=name)
            episodes = [(task, number * samples + n) for task in tasks for n in range(samples)]
            trajectories = self._rollouts.run_resumably(name, episodes, Sampling(settings.temperature))
            dumped = [trajectory.model_dump(exclude_defaults=True) for trajectory in trajectories]
            distributed.on_main_process(lambda: write_json(file, {"format": FORMAT, "episodes": dumped}))
        with read_versioned(file, FORMAT, RESTORE_HINT) as stored:
            trajectories = [Trajectory.model_validate(fields) for fields in stored["episodes"]]
        self._judge.judge(trajectories)
        for index, task in enumerate(tasks):
            task_sampler.record(task, self._reward(trajectories[index * samples : (index + 1) * samples]))

        successes = self._job.dataset.add(trajectories, verdicts=self._judge.verdict)
        new, count, _ = encode_traces(successes, self._model.template, self._model.context)
        log.info(f"Round {number}: {count} new traces from {len(trajectories)} episodes.")
        self._trace_count += count
        rng = random.Random(f"{self._settings.seed}/{name}")
        earlier = rng.sample(self._segments, min(len(new), len(self._segments)))
        self._segments += new
        gentler = {"epochs": min(sft.epochs, _ROUND_EPOCHS), "learning_rate": sft.learning_rate * _REFINING_RATE}
        self._sft(name, [*new, *earlier], sft.model_copy(update=gentler))

    def _grpo(self, name: str, settings: GrpoSettings, seconds: float | None = None) -> None:
        tasks, config = self._job.train_tasks, self._job.episode_config
        settings = settings.model_copy(update={"rehearse": self._settings.rehearsed})
        steps = grpo_steps(settings, len(tasks))
        # A step waits for its longest episode, so one that has lost its way is cut short.
        longest_trace = max((sum(segment.loss_mask) for segment in self._segments), default=0)
        max_tokens = settings.max_tokens or 2 * longest_trace  # 0, where there is no trace, means no cap

        def play(rollouts: Sequence[Rollout]) -> list[Trajectory]:
            trajectories = self._rollouts.run(rollouts, Sampling(settings.temperature), max_tokens=max_tokens)
            self._judge.judge(trajectories)
            return trajectories

        def train(stage: Stage) -> list[CurveRow]:
            successes = {task_key(episode.task): episode for episode in self._job.dataset.episodes}
            guides = {task.id: guide_from(successes[task_key(task)]) for task in tasks if task_key(task) in successes}
            can_branch = isinstance(config.agent, JsonAgent)
            collector = GroupCollector(TaskSampler(tasks, stage.seed), settings, play, self._reward, guides, can_branch)
            return GrpoLoop(self._model, collector, steps, stage, self._rehearsal()).train()

        self._run_stage(name, steps, train, settings.validate_every, seconds)

    def _rehearsal(self) -> Sequence[TokenSegment]:
        """Return the traces that GRPO keeps imitating: under `reward.privacy`, only those that leak nothing."""
        if not self._settings.reward.privacy:
            return self._segments
        traces = self._job.dataset.episodes
        rewards = self._job.rewarder(traces)
        discreet = (t for t, reward in zip(traces, rewards, strict=True) if reward and reward.first_leak is None)
        return encode_traces(discreet, self._model.template, self._model.context).segments

    def _run_stage(
        self,
        name: str,
        steps: int,
        train: Callable[[Stage], list[CurveRow]],
        validate_every: int = 0,
        seconds: float | None = None,
    ) -> None:
        """Train from the best checkpoint so far and validate the result, unless the stage is finished already."""
        if not steps:
            return
        result, scratch = self._folder / name / _STAGE_RESULT, self._folder / name / "steps"
        collapsed, began = None, time.monotonic() - seconds_trained(scratch)

        def should_stop(step: int) -> bool:
            nonlocal collapsed
            if validate_every and self._job.validation_tasks and step % validate_every == 0 and step < steps:
                checkpoint = self._checkpoints.evaluate(f"{name}-{step}", midway=True)
                collapsed = checkpoint.name if self._checkpoints.has_collapsed(checkpoint) else None
            return collapsed is not None

        if result.exists():
            log.info(f"{name.upper()} is finished already.")
        else:
            self._checkpoints.load_best(before=name)
            before = self._checkpoints.best_reward(before=name)
            seed = self._settings.seed + sum("-part-" in stage for stage in (*self._outcomes, name))
            with self._progress(name.upper(), steps if seconds is None else None) as advance:
                on_step = partial(self._report, advance)
                curve = train(Stage(name, scratch, seed, on_step, should_stop, self._settings.memory, seconds))
            if not collapsed:
                self._checkpoints.evaluate(name)
            outcome = budget.Outcome(time.monotonic() - began, self._checkpoints.best_reward() - before)
            fields = {"format": FORMAT, "curve": curve, "collapsed": collapsed, **outcome._asdict()}
            distributed.on_main_process(lambda: write_json(result, fields))
        distributed.on_main_process(lambda: shutil.rmtree(scratch, ignore_errors=True))
        with read_versioned(result, FORMAT, RESTORE_HINT) as stored:
            self._curve += stored["curve"]
            self._collapsed = stored["collapsed"] or self._collapsed
            self._outcomes[name] = budget.Outcome(stored.get("seconds", 0), stored.get("gain", 0))

    def _report(self, advance: Callable[[int], None], row: CurveRow) -> None:
        """Advance the progress bar, which jumps if the stage was resumed, and log the step's metrics."""
        step = len(self._curve) + row["step"]
        advance(step - max(self._step, len(self._curve)))
        self._step = step
        metrics = {f"{row['stage']}/{key}": value for key, value in row.items() if key not in ("stage", "step")}
        self._tracker.log(metrics, step)

    def _validate(self, name: str, tasks: Sequence[Task]) -> list[EpisodeReward | None]:
        """Roll out each task once, with the model's own sampling settings, and return the rewards."""
        if not tasks:
            return []
        model = self._job.model
        sampling = Sampling(model.temperature, model.top_p, model.top_k)
        trajectories = self._rollouts.run_resumably(f"validation of {name}", [(task, 0) for task in tasks], sampling)
        self._judge.judge(trajectories)
        rewards = distributed.map_shards(trajectories, self._reward)
        if len(tasks) == len(self._job.validation_tasks):
            checkpoint = Checkpoint.from_rewards(name, rewards)
            metrics = {"validation_success": checkpoint.success, "validation_reward": checkpoint.reward}
            self._tracker.log(metrics, self._step)
        return rewards

    def _summarize(self) -> dict[str, Any]:
        job = self._job
        validated = [entry for entry in self._checkpoints.in_order() if entry.rewards or not job.validation_tasks]
        seen = (*job.train_tasks, *job.validation_tasks, *(episode.task for episode in job.dataset.episodes))
        return {
            "base": job.model.name,
            "call_format": self._model.template.format,
            "traces": self._trace_count,
            "too_long": job.encoded.too_long,
            "sources": dict(job.dataset.sources),
            "validation_tasks": len(job.validation_tasks),
            "chosen": self._checkpoints.best.name,
            "validation": {checkpoint.name: checkpoint.success for checkpoint in validated},
            "validation_reward": {checkpoint.name: checkpoint.reward for checkpoint in validated},
            "collapsed": self._collapsed,
            "curve": self._curve,
            "seen": sorted({digest(task.request) for task in seen} | job.model.seen()),
        }


def _load_with_lora(job: TrainingJob) -> LoadedModel:
    """Load the model, and give it a new LoRA adapter unless it has one to train further."""
    model, lora = job.model.load(trainable=True), job.settings.lora
    if job.model.adapter:
        return model
    set_seed(job.settings.seed)
    config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, target_modules="all-linear", task_type="CAUSAL_LM")
    return replace(model, module=get_peft_model(model.module, config))
