"""GRPO through TRL, on multi-turn rollouts from the one episode loop.

TRL's loss is a function of the sampled tokens' log-probabilities, so its gradient with respect to them is a weight for
each token. `packing.learn` then reads only the tokens that have one. Each batch of rollouts is used for one update, so
it is on policy: without a KL term the weights do not depend on the log-probabilities, and no pass is spent on them.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from trl import GRPOConfig, GRPOTrainer

from agentbench.errors import Outage
from agentbench.models.loaded import LoadedModel
from agentbench.records import Task, Trajectory
from agentbench.training import distributed
from agentbench.training.config import Grpo
from agentbench.training.data.segments import Segment, sampled_turns, segments
from agentbench.training.data.task_sampler import TaskSampler
from agentbench.training.data.trace_sampler import TraceSampler
from agentbench.training.rewards.reward import EpisodeReward, advantages, ties
from agentbench.training.sft import imitate
from agentbench.training.trl_adapter import InPacks, Row, Stage

# (task, repeat) → its episode and what that earned, in the same order
Rollouts = Callable[[list[tuple[Task, int]]], list[tuple[Trajectory, EpisodeReward | None]]]


def grpo_steps(settings: Grpo, tasks: int) -> int:
    return min(settings.steps, math.ceil(tasks * settings.epochs / min(settings.tasks, tasks))) if tasks else 0


def train_grpo(
    network: LoadedModel,
    tasks: Sequence[Task],
    rollouts: Rollouts,
    settings: Grpo,
    stage: Stage,
    traces: Sequence[Segment] = (),
) -> list[Row]:
    trainer = Trainer(network, tasks, rollouts, settings, stage, traces)
    rows = stage.train(trainer, _Draws(trainer.practice, trainer.syllabus), _is_shown)
    if settings.beta:
        network.module.delete_adapter("ref")  # TRL's frozen copy, for the KL term
    return rows


def _is_shown(figure: str) -> bool:
    return figure.startswith("rollout_") or figure in ("tied_share", "unfinished", "kl", "rehearsal_loss")


@dataclass(frozen=True)
class _Draws:
    practice: TaskSampler
    syllabus: TraceSampler

    @property
    def state(self) -> dict[str, Any]:
        return self.practice.state | self.syllabus.state

    def restore(self, state: Mapping[str, Any]) -> None:
        self.practice.restore(state)
        self.syllabus.restore(state)


class Trainer(InPacks, GRPOTrainer):
    """Its dataset only counts the steps, since each step's tasks depend on the rewards before it.

    A row of TRL's batch is one episode's sampled tokens, however many contexts they were sampled in.
    """

    def __init__(
        self,
        network: LoadedModel,
        tasks: Sequence[Task],
        rollouts: Rollouts,
        settings: Grpo,
        stage: Stage,
        traces: Sequence[Segment] = (),
    ):
        self.stage, self.practice, self._rollouts = stage, TaskSampler(tasks, stage.seed), rollouts
        self.syllabus, self._rehearsed = TraceSampler(traces, stage.seed), settings.rehearse
        own_tasks = math.ceil(
            min(settings.tasks, len(tasks)) / distributed.world_size()
        )  # a process plays whole groups
        self._tasks_a_step = own_tasks * distributed.world_size()
        self._episodes: list[list[Segment]] = []  # of the current batch
        self._advantages: list[Tensor] = []
        self._leaf: Tensor | None = None
        os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
        steps = grpo_steps(settings, len(tasks))
        arguments = stage.arguments(
            GRPOConfig,
            network.module,
            steps,
            settings.learning_rate,
            per_device_train_batch_size=own_tasks * settings.group,
            num_generations=settings.group,
            temperature=settings.temperature,
            beta=settings.beta,
            loss_type="dapo",  # a sum over tokens, divided by the whole batch's count
            lr_scheduler_type="constant",
            save_steps=1,  # a step's rollouts cost far more than a checkpoint
        )
        super().__init__(
            model=network.module,
            args=arguments,
            train_dataset=Dataset.from_dict({"prompt": [""] * self._tasks_a_step * steps}),
            reward_funcs=_reward_of_rollout,
            rollout_func=lambda *_: self._roll_out(),
            processing_class=network.tokenizer,
        )
        self.aux_loss_enabled = False  # a mixture's router is not trained

    def _prepare_inputs(self, batch: Any) -> dict[str, Tensor]:
        """TRL would shuffle the rows, to cut them into several updates, and has one advantage for a whole row."""
        inputs = self._generate_and_score_completions(batch)
        return inputs | {"advantages": pad_sequence(self._advantages, batch_first=True).to(self.args.device)}

    def _roll_out(self) -> dict[str, Any]:
        size = self.num_generations
        tasks = list(islice(cycle(self.practice.draw(self._tasks_a_step)), self._tasks_a_step))
        first = self.state.global_step * len(tasks) * size  # so that no two rollouts share a seed
        episodes = [(task, first + at * size + n) for at, task in enumerate(tasks) for n in range(size)]
        played = self._rollouts(distributed.shard(episodes))
        self.model.train()
        if all(
            errors := distributed.gather([episode.stop == "outage" and str(episode.error) for episode, _ in played])
        ):
            raise Outage(f"no rollout could run, and the same command resumes the training: {errors[0]}")
        rewards = [earned for _, earned in played]
        groups = [rewards[at : at + size] for at in range(0, len(rewards), size)]
        for task, group in zip(tasks, distributed.gather(groups), strict=True):
            self.practice.record(task, group)

        self._episodes = [segments(sampled_turns(episode)) if earned else [] for episode, earned in played]
        by_step = [own for group in groups for own in advantages(group)]
        self._advantages = [
            torch.tensor([own[step] for segment in episode for step in segment.steps] or [0.0])
            for episode, own in zip(self._episodes, by_step, strict=True)
        ]
        sampled = [[i for s in own for i, t in zip(s.ids, s.trained, strict=True) if t] for own in self._episodes]
        self._report(groups, sampled, sum(map(bool, errors)))
        blank = [self._tokenizer.pad_token_id]  # TRL needs a row also for an episode that trains nothing
        return {
            "prompt_ids": [blank] * len(sampled),
            "completion_ids": [ids or blank for ids in sampled],
            "env_mask": [[1] * len(ids) or [0] for ids in sampled],
            "logprobs": None,
            "total": [earned.total if earned else 0.0 for earned in rewards],
        }

    def _report(self, groups: list[list[EpisodeReward | None]], sampled: list[list[int]], unfinished: int) -> None:
        for earned in filter(None, (earned for group in groups for earned in group)):
            for name, value in {"reward": earned.total, **earned.parts}.items():
                self._log_metric(f"rollout_{name}", value)
        for ids in filter(None, sampled):
            self._log_metric("rollout_tokens", len(ids))
        self._log_metric("tied_share", fmean(map(ties, groups)))
        if unfinished:
            self._log_metric("unfinished", unfinished)

    def compute_loss(self, model: Any, inputs: dict[str, Tensor], *args: Any, **kwargs: Any) -> Tensor:
        self._leaf = (self._read() if self.beta else torch.zeros_like(inputs["advantages"])).requires_grad_()
        loss = self._compute_loss(model, inputs)
        (gradient,) = torch.autograd.grad(loss, self._leaf)
        self._leaf = None
        flat = [segment for episode in self._episodes for segment in episode]
        sampled = gradient[(inputs["completion_mask"] * inputs["tool_mask"]).bool()]
        self.learn(flat, sampled.split([len(segment.steps) for segment in flat]), self.temperature)
        if self._rehearsed and not self.diverged:
            self._metrics["train"]["rehearsal_loss"].append(imitate(self, self.syllabus, self._rehearsed))
        return loss.detach().requires_grad_()

    def _get_per_token_logps_and_entropies(self, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor, None]:
        """TRL asks once under the reference adapter, if there is a KL term, and once for the loss."""
        found = self._read() if self._leaf is None else self._leaf
        return found, torch.zeros_like(found), None

    def _read(self) -> Tensor:
        flat = [segment for episode in self._episodes for segment in episode]
        values = iter(self.read(flat, self.temperature))
        blank = [torch.zeros(1, device=self.args.device)]
        return pad_sequence([torch.cat(list(islice(values, len(own))) or blank) for own in self._episodes], True)


def _reward_of_rollout(total: list[float], **_: Any) -> list[float]:
    return total
