"""Data parallelism over the processes that `accelerate launch` starts. Every function also works in one process.

All run the same program on equal weights. They share out the episodes and the traces, and average their gradients.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")
_TIMEOUT = timedelta(hours=12)  # one process waits while another finishes its rollouts


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def is_main_process() -> bool:
    """Return whether this is the one process that writes, logs and reports."""
    return _rank() == 0


def initialize(device: str) -> None:
    """Join the process group. Call it before a model loads: from then on, `cuda` is this process's own GPU."""
    if world_size() > 1:
        import torch
        from accelerate import PartialState

        PartialState(cpu=device == "cpu" or not torch.cuda.is_available(), timeout=_TIMEOUT)


def shard(items: Sequence[T]) -> list[T]:
    """Return this process's share. Neighbours stay together, as they have the most tokens in common."""
    return list(items[len(items) * _rank() // world_size() : len(items) * (_rank() + 1) // world_size()])


def gather(items: list[T]) -> list[T]:
    """Wait for all processes, and return their items in rank order."""
    if world_size() == 1:
        return items
    from accelerate.utils import gather_object

    return gather_object(items)


def map_shards(items: Sequence[T], work: Callable[[list[T]], list[U]]) -> list[U]:
    """Apply `work` to this process's shard, and return the results of all shards."""
    share = shard(items)
    return gather(work(share) if share else [])


def on_main_process(work: Callable[[], T]) -> T:
    """Call `work` in the main process while the others wait, and return its result in all."""
    gather([])  # a barrier, so that no process is still reading what `work` changes
    return gather([work()] if is_main_process() else [])[0]


def average_gradients(parameters: Iterable[Any]) -> None:
    """All-reduce once. DistributedDataParallel would need every process to make equally many backward passes."""
    if world_size() == 1:
        return
    import torch

    trainable = [parameter for parameter in parameters if parameter.requires_grad]
    flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in trainable])
    torch.distributed.all_reduce(flat)
    if flat.any():
        for parameter, part in zip(trainable, (flat / world_size()).split([p.numel() for p in trainable]), strict=True):
            parameter.grad = part.view_as(parameter).to(parameter.dtype)


def _rank() -> int:
    return int(os.environ["RANK"]) if world_size() > 1 else 0
