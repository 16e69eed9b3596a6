"""GRPO on multi-turn episodes. `GrpoLoop.step` is the algorithm, and TRL's trainer calls it once per optimizer step."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, cycle, islice
from statistics import fmean

from agentbench.errors import Outage
from agentbench.models.loaded import LoadedModel
from agentbench.records import Task, Trajectory
from agentbench.training import distributed
from agentbench.training.advantages import Advantages, compute_advantages, is_tied
from agentbench.training.config import GrpoSettings
from agentbench.training.data.samplers import TaskSampler, TraceSampler
from agentbench.training.data.segments import TokenSegment, build_segments, sampled_replies
from agentbench.training.rewards.reward import EpisodeReward
from agentbench.training.rollouts import Episodes
from agentbench.training.sft import backward_sft_loss
from agentbench.training.trl_adapter import CurveRow, PackedGrpoTrainer, Stage

Group = list[Trajectory]  # the rollouts of one task
GroupRewards = list[EpisodeReward | None]  # None for an episode that could not run, or cannot be scored
RunRollouts = Callable[[Episodes], list[Trajectory]]  # `RolloutRunner.run`, with its sampling settings bound


def grpo_steps(settings: GrpoSettings, tasks: int) -> int:
    return min(settings.steps, math.ceil(tasks * settings.epochs / min(settings.tasks, tasks))) if tasks else 0


class GrpoLoop:
    """Each batch of rollouts serves one update, so training is on policy. `traces` are for `grpo.rehearse`."""

    def __init__(
        self,
        model: LoadedModel,
        tasks: Sequence[Task],
        run_rollouts: RunRollouts,
        rewarder: Callable[[Group], GroupRewards],
        settings: GrpoSettings,
        stage: Stage,
        traces: Sequence[TokenSegment] = (),
    ) -> None:
        self._run_rollouts, self._rewarder, self._settings = run_rollouts, rewarder, settings
        self._task_sampler = TaskSampler(tasks, stage.seed)
        self._trace_sampler = TraceSampler(traces, stage.seed)
        groups_per_process = math.ceil(min(settings.tasks, len(tasks)) / distributed.world_size())
        self._tasks_per_step = groups_per_process * distributed.world_size()
        self.trainer = PackedGrpoTrainer(model, stage, settings, grpo_steps(settings, len(tasks)), groups_per_process)

    def train(self) -> list[CurveRow]:
        return self.trainer.run(self.step, [self._task_sampler, self._trace_sampler])

    def step(self) -> dict[str, float]:
        """Accumulate one batch's gradient, and return its metrics. The trainer then makes the optimizer step."""
        tasks = self._sample_tasks()
        groups = self._roll_out(tasks)
        rewards = self._reward(tasks, groups)
        advantages = [compute_advantages(group_rewards) for group_rewards in rewards]
        losses = self._update(groups, advantages)
        return _rollout_metrics(groups, rewards) | losses

    def _sample_tasks(self) -> list[Task]:
        """Draw the tasks of all processes. One is repeated only where there are too few to go round."""
        return list(islice(cycle(self._task_sampler.draw(self._tasks_per_step)), self._tasks_per_step))

    def _roll_out(self, tasks: list[Task]) -> list[Group]:
        """Run a group of episodes for each of this process's tasks."""
        size = self._settings.group
        first = self.trainer.state.global_step * len(tasks) * size  # so that no two rollouts share a seed
        episodes = [(task, first + index * size + n) for index, task in enumerate(tasks) for n in range(size)]
        trajectories = self._run_rollouts(distributed.shard(episodes))
        errors = distributed.gather([episode.error for episode in trajectories if episode.stop == "outage"])
        if len(errors) == len(episodes):
            raise Outage(f"no rollout could run, and the same command resumes the training: {errors[0]}")
        return [trajectories[start : start + size] for start in range(0, len(trajectories), size)]

    def _reward(self, tasks: list[Task], groups: list[Group]) -> list[GroupRewards]:
        """Reward each episode, and tell the sampler how every process's groups did."""
        rewards = [self._rewarder(group) for group in groups]
        for task, group_rewards in zip(tasks, distributed.gather(rewards), strict=True):
            self._task_sampler.record(task, group_rewards)
        return rewards

    def _update(self, groups: list[Group], advantages: list[list[Advantages]]) -> dict[str, float]:
        """Give each sampled token the advantage of its step in the episode, and backpropagate the policy loss."""
        segments, token_advantages = [], []
        for episode, step_advantages in zip(chain(*groups), chain(*advantages), strict=True):
            if step_advantages:
                for segment in build_segments(sampled_replies(episode)):
                    segments.append(segment)
                    token_advantages += [step_advantages[step] for step in segment.steps]
        losses = {"loss": self.trainer.backward_policy_loss(segments, token_advantages)}
        if self._settings.rehearse and not self.trainer.diverged:
            losses["rehearsal_loss"] = backward_sft_loss(self.trainer, self._trace_sampler, self._settings.rehearse)
        return losses


def _rollout_metrics(groups: list[Group], rewards: list[GroupRewards]) -> dict[str, float]:
    """Average the rewards, their terms and the episodes' lengths over all processes."""
    values = [("tied_share", float(is_tied(group_rewards))) for group_rewards in rewards]
    for episode, reward in zip(chain(*groups), chain(*rewards), strict=True):
        if reward:
            values += [(f"rollout_{name}", value) for name, value in {"reward": reward.total, **reward.terms}.items()]
            if tokens := sum(len(turn.sampled) for turn in sampled_replies(episode) if turn):
                values.append(("rollout_tokens", tokens))
    by_name = defaultdict(list)
    for name, value in distributed.gather(values):
        by_name[name].append(value)
    metrics = {name: fmean(by_name[name]) for name in sorted(by_name)}
    if outages := sum(distributed.gather([episode.stop == "outage" for episode in chain(*groups)])):
        metrics["unfinished"] = outages
    return metrics
