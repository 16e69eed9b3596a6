"""GRPO on multi-turn episodes. `GrpoLoop.step` is the algorithm, and TRL's trainer calls it once per optimizer step."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from agentbench.models.loaded import LoadedModel
from agentbench.training import distributed
from agentbench.training.advantages import compute_advantages, is_tied
from agentbench.training.config import GrpoSettings
from agentbench.training.data.samplers import BatchSampler
from agentbench.training.data.segments import TokenSegment, build_segments, rollout_weights, sampled_replies
from agentbench.training.groups import Batch, Group, GroupCollector
from agentbench.training.sft import backward_sft_loss
from agentbench.training.trl_adapter import CurveRow, PackedGrpoTrainer, Stage


def grpo_steps(settings: GrpoSettings, tasks: int) -> int:
    return min(settings.steps, math.ceil(tasks * settings.epochs / min(settings.tasks, tasks))) if tasks else 0


class GrpoLoop:
    """Each batch of rollouts serves one update, which also imitates a few `traces` so that none is forgotten."""

    def __init__(
        self,
        model: LoadedModel,
        collector: GroupCollector,
        steps: int,
        stage: Stage,
        traces: Sequence[TokenSegment] = (),
    ) -> None:
        self._collector, self._trace_sampler = collector, BatchSampler(traces, stage.seed)
        self._rehearsed = (collector.settings.rehearse or 0) if traces else 0
        self.trainer = PackedGrpoTrainer(model, stage, collector.settings, steps)

    def train(self) -> list[CurveRow]:
        return self.trainer.run(self.step, [self._collector.sampler, self._trace_sampler])

    def step(self) -> dict[str, float]:
        """Accumulate one batch's gradient, and return its metrics. The trainer then makes the optimizer step."""
        batch = self._collector.collect(self.trainer.state.global_step)
        segments, advantages = _token_advantages(batch.groups)
        losses = {"loss": self.trainer.backward_policy_loss(segments, advantages)}
        if self._rehearsed and not self.trainer.diverged:
            # A rehearsed token weighs as much as a sampled one with an advantage of 1. The traces' own mean would give
            # each of their few tokens many times that, and drown the policy's gradient.
            sampled = sum(distributed.gather([len(advantages)]))
            losses["rehearsal_loss"] = backward_sft_loss(self.trainer, self._trace_sampler, self._rehearsed, sampled)
        # Muon's step is as long for one group as for eight, and one group's gradient is mostly noise.
        untied = sum(distributed.gather([not is_tied(group.rewards) for group in batch.groups]))
        self.trainer.scale_next_step(untied / self._collector.settings.tasks)
        return _rollout_metrics(batch) | losses


def _token_advantages(groups: list[Group]) -> tuple[list[TokenSegment], list[float]]:
    """Return the rollouts' segments, and for each sampled token the advantage of its step in the episode."""
    segments, token_advantages = [], []
    weights = iter(rollout_weights([episode for group in groups for episode in group.episodes]))
    for group in groups:
        advantages = compute_advantages(group.rewards, group.episodes)
        for episode, step_advantages in zip(group.episodes, advantages, strict=True):
            weight = next(weights)
            for segment in build_segments(sampled_replies(episode)) if step_advantages else ():
                segments.append(segment)
                token_advantages += [weight * step_advantages[step] for step in segment.steps]
    return segments, token_advantages


def _rollout_metrics(batch: Batch) -> dict[str, float]:
    """Average over all processes. Rewards and lengths are the probes', which are the model's unaided work."""
    shares = [("tied_share", float(is_tied(group.rewards))) for group in batch.groups]
    values = distributed.gather(shares + [("guided_share", float(group.is_guided)) for group in batch.groups])
    for (episode,), (reward,) in ((probe.episodes, probe.rewards) for probe in batch.probes):
        if reward:
            values += [(f"rollout_{name}", value) for name, value in {"reward": reward.total, **reward.terms}.items()]
            if tokens := sum(len(turn.sampled) for turn in sampled_replies(episode) if turn):
                values.append(("rollout_tokens", tokens))
    by_name = defaultdict(list)
    for name, value in values:
        by_name[name].append(value)
    metrics = {"tied_share": 1.0} | {name: fmean(by_name[name]) for name in sorted(by_name)}
    branches = distributed.gather([episode.stop for group in batch.groups for episode in group.episodes[1:]])
    if outages := [*branches, *(probe.episodes[0].stop for probe in batch.probes)].count("outage"):
        metrics["unfinished"] = outages
    return metrics
