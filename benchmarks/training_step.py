"""One SFT step of SmolLM2-135M: its share of the machine's matrix rate, and its time beside PEFT's and torch's.

    OMP_NUM_THREADS=1 python -m benchmarks.training_step [--rounds N] [--run FOLDER] [--peers]

A step is four of the shop's traces, or four successes of a run or of imported logs. Everything takes turns, and is
timed in CPU seconds, so other work on the machine slows all alike.
"""

import argparse
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import torch
from peft import LoraConfig, get_peft_model

from agentbench import LocalModel
from agentbench.models.engine.linear import lora_in_place
from agentbench.models.hardware import cpu_has_bfloat16
from agentbench.models.loaded import LoadedModel
from agentbench.runner import EpisodeConfig
from agentbench.store import Run
from agentbench.suites.loading import load_suite
from agentbench.training.config import MemorySettings
from agentbench.training.data.segments import TokenSegment, encode_traces
from agentbench.training.data.traces import run_expected_paths, usable_tasks
from agentbench.training.muon import Muon
from agentbench.training.packing import backward_weighted

RANK, TRACES, WEIGHT = 16, 4, -0.01


def with_lora(loaded: LoadedModel) -> Any:
    torch.manual_seed(0)
    model = get_peft_model(loaded.module, LoraConfig(r=RANK, lora_alpha=32, target_modules="all-linear")).train()
    for name, weight in model.named_parameters():
        if "lora_B" in name:  # as after some steps; at zero, A would have no gradient
            torch.nn.init.normal_(weight, std=0.01)
    return model


def shop_traces(loaded: LoadedModel, count: int) -> list[TokenSegment]:
    suite = load_suite("shop")
    episodes = run_expected_paths(EpisodeConfig(suite), usable_tasks(suite, "train", count))
    return encode_traces(episodes, loaded.template, loaded.context).segments[:count]


def logged_traces(loaded: LoadedModel, run: Path) -> list[TokenSegment]:
    successes = [episode for episode in Run(run, {}).trajectories() if episode.labels.get("success")]
    return encode_traces(random.Random(0).sample(successes, TRACES), loaded.template, loaded.context).segments


def backward(model: Any, traces: Sequence[TokenSegment], mixed_precision: bool = False) -> None:
    model.zero_grad()
    with lora_in_place(model, mixed_precision):
        weights = [torch.full((len(trace.steps),), WEIGHT) for trace in traces]
        backward_weighted(model, traces, weights, MemorySettings().tokens)


def plain_backward(model: Any, traces: Sequence[TokenSegment]) -> None:
    """Run each trace alone through PEFT and transformers, with logits only where a token is trained."""
    model.zero_grad()
    for trace in traces:
        ids, trained = torch.tensor(trace.ids), torch.tensor(trace.loss_mask).nonzero()[:, 0]
        logits = model(input_ids=ids[None, : trained[-1]], logits_to_keep=trained - 1, use_cache=False).logits[0]
        (WEIGHT * logits.log_softmax(-1).gather(1, ids[trained, None]).sum()).backward()


def gradient(model: Any) -> torch.Tensor:
    return torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.requires_grad])


def needed_flops(model: Any, traces: Sequence[TokenSegment]) -> tuple[int, int]:
    """Count the distinct tokens, and the products' operations that the gradient needs. Masked work does not count."""
    config = model.config
    trained = {trace.ids[:at] for trace in traces for at, is_trained in enumerate(trace.loss_mask) if is_trained}
    tokens = {prefix[:end] for prefix in trained for end in range(1, len(prefix) + 1)}
    last = f"layers.{config.num_hidden_layers - 1}."
    products = 2 * len(trained) * config.hidden_size * config.vocab_size
    for name, layer in model.named_modules():
        if hasattr(layer, "base_layer"):
            rows = len(trained if last in name and not name.endswith(("k_proj", "v_proj")) else tokens)
            directions = 1 if "layers.0." in name and name.endswith(("q_proj", "k_proj", "v_proj")) else 2
            outputs, inputs = layer.weight.shape
            products += rows * (directions * outputs * inputs + 3 * RANK * (outputs + inputs))
    pairs = sum(map(len, tokens)) * (config.num_hidden_layers - 1) + sum(map(len, trained))
    return len(tokens), 2 * (products + 6 * pairs * config.num_attention_heads * config.head_dim)


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def matrix_rates(size: int = 1536) -> dict[str, float]:
    """Return each of torch's two libraries' sustained rate on large float32 matrices, in operations a CPU second."""
    left, right = torch.randn(2, size, size)
    blocked = torch.ops.mkldnn._reorder_linear_weight(right, size)
    products: dict[str, Callable[[], object]] = {
        "BLAS": lambda: left @ right,
        "oneDNN": lambda: torch.ops.mkldnn._linear_pointwise(left, blocked, None, "none", [], ""),
    }
    return {name: 2 * size**3 / median(cpu_seconds(work) for _ in range(3)) for name, work in products.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--run", type=Path, help="a run, or imported logs, with labelled successes")
    parser.add_argument("--peers", action="store_true", help="also time the plain model, and torch's Muon")
    arguments = parser.parse_args()
    loaded = LocalModel(name="HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu", dtype="float32").load(trainable=True)
    model = with_lora(loaded)
    traces = logged_traces(loaded, arguments.run) if arguments.run else shop_traces(loaded, TRACES)
    tokens, flops = needed_flops(model, traces)
    print(f"Traces of {[len(trace.ids) for trace in traces]} tokens, {tokens} distinct: {flops / 1e9:.0f} GFLOP")
    matrices = [weight for weight in model.parameters() if weight.requires_grad]
    muon, passes, updates, shares = Muon(matrices, 0), [], [], []
    backward(model, traces)  # makes the copies of the weights, and warms up the allocator
    for _ in range(arguments.rounds):
        before = matrix_rates()
        passes.append(cpu_seconds(lambda: backward(model, traces)))
        updates.append(cpu_seconds(muon.step))
        rates = {name: (before[name] + after) / 2 for name, after in matrix_rates().items()}
        shares.append(flops / (passes[-1] + updates[-1]) / max(rates.values()))
        listed = ", ".join(f"{name} {rate / 1e9:.1f}" for name, rate in rates.items())
        print(f"{passes[-1]:.2f} s, and {updates[-1]:.2f} s for Muon: {shares[-1]:.0%} of the best of {listed} GFLOPS")
    print(f"Median share of the matrix rate: {median(shares):.0%}")
    ours = gradient(model)
    if cpu_has_bfloat16():
        backward(model, traces, mixed_precision=True)
        mixed = median(cpu_seconds(lambda: backward(model, traces, True)) for _ in range(arguments.rounds))
        error = (ours - gradient(model)).norm() / ours.norm()
        print(f"Mixed precision: {mixed:.2f} s, {mixed / median(passes):.0%} of float32's; gradients {error:.0e} apart")
    if arguments.peers:
        model.set_attn_implementation("sdpa")
        plain = cpu_seconds(lambda: plain_backward(model, traces))
        error = (ours - gradient(model)).norm() / ours.norm()
        print(f"The plain model: {plain:.1f} s, {plain / median(passes):.2f} times ours; gradients {error:.0e} apart")
        stock = torch.optim.Muon(matrices, 0, weight_decay=0, momentum=0.85, adjust_lr_fn="match_rms_adamw")
        print(f"torch.optim.Muon: {cpu_seconds(stock.step):.2f} s")


if __name__ == "__main__":
    main()
