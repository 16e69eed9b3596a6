"""Supervised fine-tuning on successful traces."""

import math
from collections.abc import Sequence

import torch

from agentbench.models.loaded import LoadedModel
from agentbench.training import distributed
from agentbench.training.config import SftSettings
from agentbench.training.data.samplers import BatchSampler
from agentbench.training.data.segments import TokenSegment
from agentbench.training.trl_adapter import CurveRow, PackedSftTrainer, PackedTrainer, Stage


def sft_steps(settings: SftSettings, traces: int) -> int:
    return min(settings.steps, math.ceil(traces * settings.epochs / settings.traces))


def train_sft(
    model: LoadedModel, traces: Sequence[TokenSegment], settings: SftSettings, stage: Stage
) -> list[CurveRow]:
    sampler = BatchSampler(traces, stage.seed)
    trainer = PackedSftTrainer(model, stage, sft_steps(settings, len(traces)), settings.learning_rate)
    return trainer.run(lambda: {"loss": backward_sft_loss(trainer, sampler, settings.traces)}, [sampler])


def backward_sft_loss(trainer: PackedTrainer, sampler: BatchSampler, batch_size: int, min_tokens: int = 0) -> float:
    """Draw a batch of traces, backpropagate their cross-entropy, and return its mean per trained token.

    The loss is divided by the number of those tokens, or by `min_tokens` if that is larger.
    """
    batch, sources = zip(*sorted(sampler.draw(batch_size), key=lambda drawn: drawn[0].ids), strict=True)
    tokens = sum(sum(trace.loss_mask) for trace in batch)
    weight = distributed.world_size() / max(tokens, min_tokens)
    shard = distributed.shard(batch)
    token_weights = [torch.full((sum(trace.loss_mask),), -weight) for trace in shard]
    losses = distributed.gather([row.tolist() for row in trainer.backward_weighted(shard, token_weights)])
    for trace, source, token_losses in zip(batch, sources, losses, strict=True):
        source.record(trace, [loss / weight for loss in token_losses])
    return sum(map(sum, losses)) / weight / tokens
