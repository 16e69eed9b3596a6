"""Generated tokens a second on a CPU, beside `generate` and llama.cpp. docs/local-models.md has the results.

    python -m benchmarks.generation [batch] [run] [others] [--llama PROGRAM] [--adapter FOLDER]

All times are wall-clock, so the machine must be quiet. Everything is float32 and greedy unless its row says otherwise.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from transformers import AutoModelForCausalLM, ContinuousBatchingConfig, GenerationConfig

from agentbench import LocalModel, Message
from agentbench.models.engine.scheduler import running
from agentbench.models.engine.speculative import Drafter
from agentbench.models.loaded import LoadedModel
from agentbench.models.sampling import Sampling
from agentbench.suites.loading import load_suite
from benchmarks import llama_cpp

T = TypeVar("T")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH, SHARED, READ, WRITTEN = 64, 91, 25, 48
ALONE = 4  # sequences or episodes that `generate` is timed on
SYSTEM = (
    "You help the staff of a small shop. You can look up a customer by name, list a customer's orders, read an order, "
    "and find a product's price and stock. Call one tool at a time, and wait for its result before you go on. Never "
    "guess a number that a tool can give you. If a request is not about the shop, say so. When you know the answer, "
    "give it in one short sentence, with the unit if it has one, and say which order or product it is about. Be polite."
)


def timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def show(name: str, speed: float, ours: float | None = None, note: str = "") -> None:
    print(f"| {name} | {speed:.1f} | {f'{ours / speed:.2f}' if ours else ''} | {note} |", flush=True)


def prompts(network: LoadedModel) -> list[list[int]]:
    """Each ends with a question from `shop`. Its own tokens begin with one that no other has, so none is shared."""
    tasks, found = load_suite("shop").tasks, []
    for number, task in enumerate(tasks[:: len(tasks) // BATCH][:BATCH]):
        messages = [Message(role="system", content=SYSTEM), Message(role="user", content=task.prompt)]
        ids = network.template.opening(messages, ())
        found.append([*ids[:SHARED], 1000 + number, *ids[1 - READ :]])
    return found


def with_engine(network: LoadedModel, inputs: list[list[int]], drafter: Drafter | None) -> list[list[int]]:
    async def all_at_once() -> list[list[int]]:
        async with running(network.module, Sampling(0), frozenset(), drafter) as writers:
            return await asyncio.gather(*(writers()(ids, WRITTEN, 0) for ids in inputs))

    return asyncio.run(all_at_once())


def with_generate(plain: Any, inputs: list[list[int]], **settings: Any) -> list[list[int]]:
    ids = torch.tensor(inputs)
    output = plain.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, **settings)
    return output[:, ids.shape[1] :].tolist()


def with_continuous_batching(plain: Any, inputs: list[list[int]]) -> list[list[int]]:
    settings = GenerationConfig(max_new_tokens=WRITTEN, do_sample=False, eos_token_id=-1)
    # Small pages, so that it can share the prompt.
    sizes = ContinuousBatchingConfig(page_size=16, num_blocks=1024, max_batch_tokens=512)
    outputs = plain.generate_batch(inputs, generation_config=settings, continuous_batching_config=sizes)
    return [output.generated_tokens for output in outputs.values()]


def agreement(theirs: Sequence[Sequence[int]], ours: Sequence[Sequence[int]]) -> str:
    return f"{sum(list(a) == list(b) for a, b in zip(theirs, ours, strict=False))} of {len(theirs)} replies equal"


def measure_batch(network: LoadedModel, plain: Any, llama: str | None, others: bool) -> None:
    inputs, endless = prompts(network), {"max_new_tokens": WRITTEN, "eos_token_id": None}
    with_generate(plain, inputs[:1], max_new_tokens=2)  # a first pass reads the weights from disk
    with_engine(network, [ids[::-1] for ids in inputs[:8]], None)
    replies, seconds = timed(lambda: with_engine(network, inputs, Drafter()))
    show(f"agentbench, batch of {BATCH}", ours := BATCH * WRITTEN / seconds)
    peers: dict[str, Callable[[], list[list[int]]]] = {
        "agentbench with no drafts": partial(with_engine, network, inputs, None),
        "`generate`, one at a time": lambda: [with_generate(plain, [ids], **endless)[0] for ids in inputs[:ALONE]],
    }
    if others:
        peers[f"`generate`, batch of {BATCH}"] = partial(with_generate, plain, inputs, **endless)
        peers["transformers' continuous batching"] = partial(with_continuous_batching, plain, inputs)
    for name, work in peers.items():
        theirs, seconds = timed(work)
        show(name, sum(map(len, theirs)) / seconds, ours, agreement(theirs, replies))
    if not llama:
        print("| llama.cpp | | | not measured; give --llama |")
        return
    for kind in ("F32", "Q8_0") if others else ("F32",):
        seconds = llama_cpp.seconds(llama, plain, kind, BATCH, READ, WRITTEN, torch.get_num_threads())
        show(f"llama.cpp, {kind}, batch of {BATCH}", BATCH * WRITTEN / seconds, ours, "with no shared prompt to read")


def measure_run(plain: Any, adapter: str | None) -> None:
    """The whole command, from its start to its report, against `generate` alone on some of the same turns."""
    with tempfile.TemporaryDirectory() as out:
        settings = ["suite=shop", "model=smollm2-135m", "model.device=cpu", f"model.adapter={adapter or 'null'}"]
        line = [str(Path(sys.executable).with_name("agentbench")), "run", *settings, f"out={out}"]
        _, seconds = timed(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL))
        rows = [row for file in Path(out).glob("trajectories/*.jsonl") for row in file.read_bytes().splitlines()]
    episodes = sorted(map(json.loads, rows), key=lambda episode: episode["id"])
    lengths = [len(step["reply"]["ids"]["sampled"]) for episode in episodes for step in episode["steps"]]
    note = f"{len(episodes)} episodes, {len(lengths)} replies of {min(lengths)} to {max(lengths)} tokens"
    show("agentbench, a whole `run`", ours := sum(lengths) / seconds, note=note)
    if adapter:
        from peft import PeftModel

        plain = PeftModel.from_pretrained(plain, adapter).merge_and_unload()
    inputs, replies = [], []
    for episode in episodes[:: len(episodes) // ALONE][:ALONE]:
        ids: list[int] = []
        for turn in (step["reply"]["ids"] for step in episode["steps"]):
            inputs.append(ids + turn["read"])
            replies.append(turn["sampled"])
            ids = inputs[-1] + replies[-1]
    pairs = zip(inputs, replies, strict=True)
    theirs, seconds = timed(lambda: [with_generate(plain, [ids], max_new_tokens=len(own))[0] for ids, own in pairs])
    show("`generate`, one turn at a time", sum(map(len, theirs)) / seconds, ours, agreement(theirs, replies))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="batch and run by default; others adds slower peers to batch")
    parser.add_argument("--llama", help="llama.cpp's llama-batched-bench; needs `pip install gguf`")
    parser.add_argument("--adapter", help="one that is trained on shop, for a run of many short turns")
    arguments = parser.parse_args()
    parts = set(arguments.parts or ("batch", "run"))
    if parts - {"batch", "run", "others"}:
        parser.error("the parts are batch, run and others")
    network = LocalModel(name=MODEL, device="cpu", dtype="float32").load()
    plain = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    with_generate(plain, prompts(network)[:1], max_new_tokens=2)  # so that no timing pays for a first call
    print(f"| Threads: {torch.get_num_threads()} | Tokens a second | agentbench is this many times faster | |")
    print("|---|---|---|---|")
    if parts & {"batch", "others"}:
        measure_batch(network, plain, arguments.llama, "others" in parts)
    if "run" in parts:
        measure_run(plain, arguments.adapter)


if __name__ == "__main__":
    main()
