"""One training, from a model to an adapter: SFT, rounds of rejection sampling, then GRPO.

Each stage starts from the best checkpoint so far. A resumed training skips the stages that are finished.
"""

import logging
import random
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from peft import LoraConfig, get_peft_model
from transformers import set_seed

from agentbench.files import digest, write_json
from agentbench.models.loaded import LoadedModel
from agentbench.models.sampling import Sampling
from agentbench.records import Task, Trajectory
from agentbench.scoring.tracking import Tracker
from agentbench.training import distributed
from agentbench.training.checkpoints import RESTORE_HINT, Checkpoint, CheckpointSelector
from agentbench.training.config import SftSettings
from agentbench.training.data.samplers import TaskSampler
from agentbench.training.data.segments import TokenSegment, encode_traces
from agentbench.training.grpo import GrpoLoop, grpo_steps
from agentbench.training.job import TrainingJob
from agentbench.training.rewards.judging import RolloutJudge
from agentbench.training.rewards.reward import EpisodeReward
from agentbench.training.rollouts import Episodes, Progress, RolloutRunner
from agentbench.training.sft import sft_steps, train_sft
from agentbench.training.trl_adapter import CurveRow, Stage
from agentbench.versioned import read_versioned

log = logging.getLogger("agentbench")
FORMAT = 1  # of a stage's result, and of a round's episodes
_ROUND_EPOCHS = 2
_ROUND_RATE = 1 / 3  # of sft.learning_rate: a round only refines what SFT has taught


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

    def run(self) -> dict[str, Any]:
        """Train, copy the best adapter into `out`, and return the content of training.json."""
        self._sft("sft", self._segments, self._settings.sft)
        self._checkpoints.evaluate_start()
        task_sampler = TaskSampler(self._job.train_tasks, self._settings.seed)
        for number in range(1, self._settings.traces.rounds + 1):
            self._rejection_sampling(number, task_sampler)
        if self._settings.needs_traces and not self._segments:
            raise self._job.dataset.empty_error()
        self._grpo()
        self._checkpoints.copy_best(self._out)
        distributed.on_main_process(lambda: shutil.rmtree(self._rollouts.folder, ignore_errors=True))
        return self._summarize()

    def _sft(self, name: str, segments: Sequence[TokenSegment], settings: SftSettings) -> None:
        self._run_stage(name, sft_steps(settings, len(segments)), partial(train_sft, self._model, segments, settings))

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
        gentler = {"epochs": min(sft.epochs, _ROUND_EPOCHS), "learning_rate": sft.learning_rate * _ROUND_RATE}
        self._sft(name, [*new, *earlier], sft.model_copy(update=gentler))

    def _grpo(self) -> None:
        settings, tasks = self._settings.grpo, self._job.train_tasks
        # A step waits for its longest episode, so one that has lost its way is cut short.
        longest_trace = max((sum(segment.loss_mask) for segment in self._segments), default=0)
        max_tokens = settings.max_tokens or 2 * longest_trace  # 0, where there is no trace, means no cap

        def roll_out(episodes: Episodes) -> list[Trajectory]:
            trajectories = self._rollouts.run(episodes, Sampling(settings.temperature), max_tokens=max_tokens)
            self._judge.judge(trajectories)
            return trajectories

        def train(stage: Stage) -> list[CurveRow]:
            return GrpoLoop(self._model, tasks, roll_out, self._reward, settings, stage, self._segments).train()

        self._run_stage("grpo", grpo_steps(settings, len(tasks)), train, settings.validate_every)

    def _run_stage(
        self, name: str, steps: int, train: Callable[[Stage], list[CurveRow]], validate_every: int = 0
    ) -> None:
        """Train from the best checkpoint so far and validate the result, unless the stage is finished already."""
        if not steps:
            return
        result, scratch = self._folder / name / "stage.json", self._folder / name / "steps"
        collapsed = None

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
            with self._progress(name.upper(), steps) as advance:
                on_step = partial(self._report, advance)
                curve = train(Stage(name, scratch, self._settings.seed, on_step, should_stop, self._settings.memory))
            if not collapsed:
                self._checkpoints.evaluate(name)
            fields = {"format": FORMAT, "curve": curve, "collapsed": collapsed}
            distributed.on_main_process(lambda: write_json(result, fields))
        distributed.on_main_process(lambda: shutil.rmtree(scratch, ignore_errors=True))
        with read_versioned(result, FORMAT, RESTORE_HINT) as stored:
            self._curve += stored["curve"]
            self._collapsed = stored["collapsed"] or self._collapsed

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
            self._tracker.log({"success": checkpoint.success, "validation_reward": checkpoint.reward}, self._step)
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
