"""Estimates how long a training will take, from one timed forward pass over a batch of its own traces."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from agentbench.models.engine.linear import lora_in_place
from agentbench.models.hardware import out_of_memory
from agentbench.models.loaded import LoadedModel
from agentbench.training import distributed, packing
from agentbench.training.data.samplers import BatchSampler
from agentbench.training.data.segments import TokenSegment
from agentbench.training.job import TrainingSettings

# In forward passes over the same tokens, as measured for SmolLM2-135M on a CPU.
_TRAINING, _RECOMPUTE, _GENERATION = 2.2, 1.0, 1.5


@dataclass(frozen=True)
class Costs:
    """In seconds."""

    sft_step: float
    grpo_step: float
    episode: float

    @classmethod
    def measure(cls, model: LoadedModel, traces: Sequence[TokenSegment], settings: TrainingSettings) -> Self:
        size, grpo = settings.sft.traces, settings.grpo
        batch = [segment for segment, _ in BatchSampler(traces, settings.seed).draw(size)]
        with out_of_memory("training", "lower memory.tokens"), lora_in_place(model.module, model.mixed_precision):
            began = time.monotonic()
            for logprobs in packing.token_logprobs(model.module, batch, settings.memory.tokens):
                logprobs.cpu()  # waits for a GPU
        forward = distributed.on_main_process(lambda: time.monotonic() - began) / size / distributed.world_size()
        trace, episode = forward * (_TRAINING + _RECOMPUTE * settings.memory.recompute), forward * _GENERATION
        grpo_step = grpo.tasks * (grpo.group + 1) * episode + (grpo.tasks + settings.rehearsed) * trace
        return cls(size * trace, grpo_step, episode)


def duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else f"{max(seconds, 1):.0f} s"
