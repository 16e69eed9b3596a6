"""One training, from a model to an adapter: SFT, rounds on its own successes, then GRPO.

Each stage starts from the best checkpoint so far, and a stage that an earlier attempt finished is not done again.
"""

import logging
import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from peft import LoraConfig, get_peft_model
from transformers import set_seed

from agentbench.episode import episode_id
from agentbench.errors import Outage
from agentbench.files import digest, write_json
from agentbench.models.loaded import LoadedModel
from agentbench.models.local import LocalModel
from agentbench.models.sampling import Sampling
from agentbench.records import Task, Trajectory
from agentbench.runner import EpisodeConfig, run_episodes, run_sync, seeded_policies
from agentbench.scoring.tracking import Tracker
from agentbench.store import Run, RunWriter
from agentbench.training import distributed
from agentbench.training.checkpoints import CheckpointSelector, candidate_of
from agentbench.training.config import Grpo, Lora, Memory, Sft
from agentbench.training.data.segments import Encoded, Segment, encode
from agentbench.training.data.sft_dataset import SftDataset
from agentbench.training.data.task_sampler import TaskSampler
from agentbench.training.data.traces import Traces
from agentbench.training.grpo import grpo_steps, train_grpo
from agentbench.training.rewards.reward import EpisodeReward, Rewarder
from agentbench.training.sft import sft_steps, train_sft
from agentbench.training.trl_adapter import Row, Stage
from agentbench.versioned import read_versioned

log = logging.getLogger("agentbench")
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
FORMAT = 1  # of a stage's result, and of a round's episodes
_RESTORE = "restore it, or train into another `out`"
_ADAPTER_FILES = ("adapter_model.safetensors", "adapter_config.json")
_PLAYED = "played"  # under the checkpoints, until the training ends
_ROUND_EPOCHS, _ROUND_RATE = 2, 1 / 3  # of sft.learning_rate: a round refines what SFT has taught


@dataclass(frozen=True)
class TrainingJob:
    """Everything that a training needs, settled before the model loads."""

    model: LocalModel
    conditions: EpisodeConfig
    pool: SftDataset
    encoded: Encoded  # the pool as it starts
    tasks: Sequence[Task]  # for the rounds and GRPO
    validation: Sequence[Task]
    rewarder: Rewarder
    lora: Lora
    traces: Traces
    sft: Sft
    grpo: Grpo
    memory: Memory
    seed: int
    concurrency: int


def run_training(course: TrainingJob, out: Path, tracker: Tracker, progress: Progress) -> dict[str, Any]:
    """Trains, leaves the chosen adapter in `out`, and gives what training.json is to hold."""
    return _Training(course, out / "checkpoints", tracker, progress).run(out)


class _Training:
    def __init__(self, course: TrainingJob, checkpoints: Path, tracker: Tracker, progress: Progress) -> None:
        self._course, self._checkpoints, self._tracker, self._progress = course, checkpoints, tracker, progress
        self._network = course.model.load(trainable=True)
        if not course.model.adapter:
            set_seed(course.seed)
            lora = course.lora
            config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, target_modules="all-linear", task_type="CAUSAL_LM")
            self._network = replace(self._network, module=get_peft_model(self._network.module, config))
        self._choice = CheckpointSelector(self._network.module, checkpoints, course.validation, self._validate)
        self._segments = list(course.encoded.segments)
        self._traces = course.encoded.traces
        self._curve: list[Row] = []
        self._step = 0  # counted over all stages
        self._collapsed: str | None = None

    def run(self, out: Path) -> dict[str, Any]:
        course, choice = self._course, self._choice
        self._sft("sft", self._segments, course.sft)
        choice.consider_start()
        practice = TaskSampler(course.tasks, course.seed)
        for number in range(1, course.traces.rounds + 1):
            self._round(number, practice)
        if (course.sft.steps or course.grpo.rehearse) and not self._segments:
            raise course.pool.refusal()
        self._stage(
            "grpo",
            grpo_steps(course.grpo, len(course.tasks)),
            lambda stage: train_grpo(self._network, course.tasks, self._roll_out, course.grpo, stage, self._segments),
            course.grpo.validate_every,
        )
        distributed.on_main_process(
            lambda: [shutil.copyfile(choice.weights / name, out / name) for name in _ADAPTER_FILES]
        )
        distributed.on_main_process(lambda: shutil.rmtree(self._checkpoints / _PLAYED, ignore_errors=True))
        played = [candidate for candidate in choice.in_order() if candidate.rewards or not course.validation]
        seen = (*course.tasks, *course.validation, *(episode.task for episode in course.pool.episodes))
        return {
            "base": course.model.name,
            "call_format": self._network.template.format,
            "traces": self._traces,
            "too_long": course.encoded.too_long,
            "sources": dict(course.pool.sources),
            "validation_tasks": len(course.validation),
            "chosen": choice.best.name,
            "validation": {candidate.name: candidate.success for candidate in played},
            "validation_reward": {candidate.name: candidate.reward for candidate in played},
            "collapsed": self._collapsed,
            "curve": self._curve,
            "seen": sorted({digest(task.prompt) for task in seen} | course.model.seen()),
        }

    def _sft(self, name: str, segments: Sequence[Segment], settings: Sft) -> None:
        steps = sft_steps(settings, len(segments))
        self._stage(name, steps, lambda stage: train_sft(self._network, segments, settings, stage))

    def _round(self, number: int, practice: TaskSampler) -> None:
        """Learns from the successes that are new, mixed with as many earlier traces."""
        course, name, samples = self._course, f"round-{number}", self._course.traces.samples
        tasks = practice.draw(course.traces.tasks)
        if not (file := self._checkpoints / name / "played.json").exists():
            self._choice.go_back_to_best(before=name)
            episodes = [(task, number * samples + n) for task in tasks for n in range(samples)]
            played = self._play_all(name, episodes, Sampling(course.traces.temperature))
            stored = [episode.model_dump(exclude_defaults=True) for episode in played]
            distributed.on_main_process(lambda: write_json(file, {"format": FORMAT, "episodes": stored}))
        with read_versioned(file, FORMAT, _RESTORE) as fields:
            played = [Trajectory.model_validate(episode) for episode in fields["episodes"]]
        for at, task in enumerate(tasks):
            practice.record(task, course.rewarder(played[at * samples : (at + 1) * samples]))
        new, traces, _ = encode(course.pool.add(played), self._network.template, self._network.context)
        log.info(f"Round {number}: {traces} new traces from {len(played)} episodes.")
        self._traces += traces
        earlier = random.Random(f"{course.seed}/{name}").sample(self._segments, min(len(new), len(self._segments)))
        gentler = {
            "epochs": min(course.sft.epochs, _ROUND_EPOCHS),
            "learning_rate": course.sft.learning_rate * _ROUND_RATE,
        }
        self._segments += new
        self._sft(name, [*new, *earlier], course.sft.model_copy(update=gentler))

    def _stage(self, name: str, steps: int, train: Callable[[Stage], list[Row]], validate_every: int = 0) -> None:
        if not steps:
            return
        course, choice, folder = self._course, self._choice, self._checkpoints / name
        collapsed = None

        def should_stop(step: int) -> bool:
            nonlocal collapsed
            if validate_every and course.validation and step % validate_every == 0 and step < steps:
                candidate = choice.consider(f"{name}-{step}", midway=True)
                collapsed = candidate.name if choice.has_collapsed(candidate) else None
            return collapsed is not None

        if (result := folder / "stage.json").exists():
            log.info(f"{name.upper()} is finished already.")
        else:
            choice.go_back_to_best(before=name)
            with self._reporting(name, steps) as on_step:
                curve = train(Stage(name, folder / "steps", course.seed, on_step, should_stop, course.memory))
            if not collapsed:
                choice.consider(name)
            distributed.on_main_process(
                lambda: write_json(result, {"format": FORMAT, "curve": curve, "collapsed": collapsed})
            )
        distributed.on_main_process(lambda: shutil.rmtree(folder / "steps", ignore_errors=True))
        with read_versioned(result, FORMAT, _RESTORE) as finished:
            self._curve += finished["curve"]
            self._collapsed = finished["collapsed"] or self._collapsed

    @contextmanager
    def _reporting(self, name: str, steps: int) -> Iterator[Callable[[Row], None]]:
        with self._progress(name.upper(), steps) as advance:
            shown = 0

            def on_step(row: Row) -> None:
                nonlocal shown
                for _ in range(shown, row["step"]):  # a resumed stage starts part of the way
                    advance()
                shown = row["step"]
                self._step = len(self._curve) + shown
                figures = {f"{name}/{key}": value for key, value in row.items() if key not in ("stage", "step")}
                self._tracker.log(figures, self._step)

            yield on_step

    def _roll_out(self, episodes: list[tuple[Task, int]]) -> list[tuple[Trajectory, EpisodeReward | None]]:
        """A step waits for its longest episode, so one that has lost its way is cut short, and fails."""
        course = self._course
        longest = max((sum(segment.trained) for segment in self._segments), default=0)
        network = replace(
            self._network, episode_tokens=course.grpo.max_tokens or 2 * longest or self._network.episode_tokens
        )
        played = self._play(network, episodes, Sampling(course.grpo.temperature))
        return list(zip(played, course.rewarder(played), strict=True))

    def _validate(self, name: str, tasks: Sequence[Task]) -> list[EpisodeReward | None]:
        if not tasks:
            return []
        model = self._course.model
        sampling = Sampling(model.temperature, model.top_p, model.top_k)
        played = self._play_all(f"validation of {name}", [(task, 0) for task in tasks], sampling)
        earned = distributed.divide(played, self._course.rewarder)
        if len(tasks) == len(self._course.validation):
            whole = candidate_of(name, earned)
            self._tracker.log({"success": whole.success, "validation_reward": whole.reward}, self._step)
        return earned

    def _play_all(self, title: str, episodes: list[tuple[Task, int]], sampling: Sampling) -> list[Trajectory]:
        with self._progress(title, len(distributed.shard(episodes))) as advance:
            played = distributed.divide(episodes, lambda own: self._play_missing(title, own, sampling, advance))
        if down := next((episode for episode in played if episode.stop == "outage"), None):
            raise Outage(f"{title} could not run, and the same command resumes the training: {down.error}")
        return played

    def _play_missing(
        self, title: str, episodes: list[tuple[Task, int]], sampling: Sampling, advance: Callable[[], None]
    ) -> list[Trajectory]:
        """Stores each episode as it ends. Those of an earlier attempt count only if the same weights played them."""
        ids = [episode_id(*episode) for episode in episodes]
        weights = [weight.sum().item() for weight in self._network.module.parameters() if weight.requires_grad]
        writer = RunWriter(Run(self._checkpoints / _PLAYED / digest([title, ids, weights]), {}))

        def store(episode: Trajectory) -> None:
            writer.add(episode)
            advance()

        played = {episode.id: episode for episode in writer.run.trajectories()}
        for _ in played:
            advance()
        if missing := [episode for episode in episodes if episode_id(*episode) not in played]:
            with writer.playing() as steps:
                played |= {each.id: each for each in self._play(self._network, missing, sampling, store, steps)}
        return [played[name] for name in ids]

    def _play(
        self,
        network: LoadedModel,
        episodes: list[tuple[Task, int]],
        sampling: Sampling,
        store: Callable[[Trajectory], None] = lambda episode: None,
        steps: Path | None = None,
    ) -> list[Trajectory]:
        course = self._course
        played: dict[tuple[str, int], Trajectory] = {}

        def keep(episode: Trajectory) -> None:
            played[episode.task.id, episode.repeat] = episode
            store(episode)

        async def play_all() -> None:
            async with network.policies(sampling) as policies:
                policy_for = seeded_policies(policies, course.seed)
                await run_episodes(course.conditions, episodes, policy_for, course.concurrency, keep, steps)

        run_sync(play_all())
        return [played[task.id, repeat] for task, repeat in episodes]
