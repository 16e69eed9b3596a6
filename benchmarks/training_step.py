"""What our Muon and our LoRA forward pass save in one SFT step, beside torch's and PEFT's.

python benchmarks/training_step.py [ROUNDS]

A step is four of the shop's traces through SmolLM2-135M. Ours and the library's take turns, and are timed in CPU
seconds, so other work on the machine slows both alike.
"""

import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from statistics import median

import torch
from peft import LoraConfig, get_peft_model

from agentbench import LocalModel
from agentbench.models.engine.linear import lora_in_place
from agentbench.runner import EpisodeConfig
from agentbench.suites.loading import load_suite
from agentbench.training.config import MemorySettings
from agentbench.training.data.segments import encode_traces
from agentbench.training.data.traces import run_expected_paths, usable_tasks
from agentbench.training.muon import Muon
from agentbench.training.packing import backward_weighted


def compare(name: str, rounds: int, ours: Callable[[], object], library: Callable[[], object]) -> None:
    seconds: dict[Callable[[], object], list[float]] = {ours: [], library: []}
    ours()  # warms up the allocator
    for number in range(rounds):
        for work in (ours, library) if number % 2 else (library, ours):
            began = time.process_time()
            work()
            seconds[work].append(time.process_time() - began)
    ratios = [theirs / mine for mine, theirs in zip(*seconds.values(), strict=True)]
    print(
        f"{name}: ours {median(seconds[ours]):.2f} s, the library's {median(seconds[library]):.2f} s: "
        f"{median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f} over {rounds} rounds)"
    )


def main(rounds: str = "6") -> None:
    loaded, suite = LocalModel(name="HuggingFaceTB/SmolLM2-135M-Instruct").load(trainable=True), load_suite("shop")
    model = get_peft_model(loaded.module, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")).train()
    episodes = run_expected_paths(EpisodeConfig(suite), usable_tasks(suite, "train", 4))
    traces = encode_traces(episodes, loaded.template, loaded.context).segments
    weights = [torch.full((len(trace.steps),), -0.01) for trace in traces]

    def backward(forward: AbstractContextManager[None]) -> None:
        with forward:
            backward_weighted(model, traces, weights, MemorySettings().tokens)

    compare(
        "Forward and backward", int(rounds), lambda: backward(lora_in_place(model)), lambda: backward(nullcontext())
    )
    matrices = [weight for weight in model.parameters() if weight.requires_grad]
    stock = torch.optim.Muon(matrices, 2e-3, weight_decay=0, momentum=0.85, adjust_lr_fn="match_rms_adamw")
    compare("Muon", int(rounds), Muon(matrices, 2e-3).step, stock.step)


if __name__ == "__main__":
    main(*sys.argv[1:])
