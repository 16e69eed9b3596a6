"""Supervised fine-tuning on successful traces, through TRL."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from agentbench.models.loaded import LoadedModel
from agentbench.training import distributed
from agentbench.training.config import Sft
from agentbench.training.data.segments import Segment
from agentbench.training.data.trace_sampler import TraceSampler
from agentbench.training.trl_adapter import InPacks, Row, Stage


def sft_steps(settings: Sft, traces: int) -> int:
    return min(settings.steps, math.ceil(traces * settings.epochs / settings.traces))


def train_sft(network: LoadedModel, traces: Sequence[Segment], settings: Sft, stage: Stage) -> list[Row]:
    syllabus = TraceSampler(traces, stage.seed)
    trainer = _Trainer(network, syllabus, sft_steps(settings, len(traces)), settings, stage)
    return stage.train(trainer, syllabus, lambda name: name == "loss")


def imitate(trainer: InPacks, syllabus: TraceSampler, count: int) -> float:
    """Adds the gradient of the next traces' mean loss a token, and gives that loss."""
    batch = sorted(syllabus.draw(count), key=lambda trace: trace.ids)
    weight = distributed.world_size() / sum(sum(trace.trained) for trace in batch)
    own = distributed.shard(batch)
    losses = distributed.gather(trainer.learn(own, [torch.full((sum(trace.trained),), -weight) for trace in own]))
    for trace, loss in zip(batch, losses, strict=True):
        syllabus.record(trace, loss / weight)
    return sum(losses) / distributed.world_size()


class _Trainer(InPacks, SFTTrainer):
    """Its dataset only counts the steps. What each step reads depends on the losses before it."""

    def __init__(self, network: LoadedModel, syllabus: TraceSampler, steps: int, settings: Sft, stage: Stage) -> None:
        self.stage, self._syllabus, self._traces = stage, syllabus, settings.traces
        arguments = stage.arguments(
            SFTConfig,
            network.module,
            steps,
            settings.learning_rate,
            per_device_train_batch_size=1,
            warmup_steps=steps // 20,
            max_length=None,
            dataset_kwargs={"skip_prepare_dataset": True},
        )
        super().__init__(
            model=network.module,
            args=arguments,
            train_dataset=Dataset.from_dict({"input_ids": [[0]] * steps * distributed.world_size()}),
            data_collator=lambda _: {"input_ids": torch.zeros(1, 1, dtype=torch.long)},
            processing_class=network.tokenizer,
        )

    def compute_loss(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        return torch.tensor(imitate(self, self._syllabus, self._traces), device=self.args.device, requires_grad=True)
