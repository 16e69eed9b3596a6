"""The processes that `accelerate launch` starts, one a device. Alone, a process is a team of one.

All run the same program on equal weights. They divide the episodes and the traces, and average their gradients.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from torch.nn import Parameter

T = TypeVar("T")
U = TypeVar("U")
_PATIENCE = timedelta(hours=12)  # one process waits while another plays its episodes


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def is_main_process() -> bool:
    """Whether this is the one process that writes, logs and reports."""
    return _rank() == 0


def join(device: str) -> None:
    """Before a model loads: from here on, `cuda` is this process's own GPU."""
    if world_size() > 1:
        import torch
        from accelerate import PartialState

        PartialState(cpu=device == "cpu" or not torch.cuda.is_available(), timeout=_PATIENCE)


def shard(items: Sequence[T]) -> list[T]:
    """This process's share. Neighbours stay together, as they have the most tokens in common."""
    return list(items[len(items) * _rank() // world_size() : len(items) * (_rank() + 1) // world_size()])


def gather(items: list[T]) -> list[T]:
    """Everyone's items, in the processes' order. Each waits here for the others."""
    if world_size() == 1:
        return items
    from accelerate.utils import gather_object

    return gather_object(items)


def divide(items: Sequence[T], work: Callable[[list[T]], list[U]]) -> list[U]:
    """Gives every process the results of all."""
    share = shard(items)
    return gather(work(share) if share else [])


def on_main_process(work: Callable[[], T]) -> T:
    """Done by the leader while the others wait, and all get its result."""
    gather([])  # nobody is still reading what it is about to change
    return gather([work()] if is_main_process() else [])[0]


def average_gradients(parameters: Iterable["Parameter"]) -> None:
    """One exchange a step. DistributedDataParallel would need every process to make equally many backward passes."""
    if world_size() == 1:
        return
    import torch

    trained = [parameter for parameter in parameters if parameter.requires_grad]
    flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in trained])
    torch.distributed.all_reduce(flat)
    if flat.any():
        for parameter, part in zip(trained, (flat / world_size()).split([p.numel() for p in trained]), strict=True):
            parameter.grad = part.view_as(parameter).to(parameter.dtype)


def _rank() -> int:
    return int(os.environ["RANK"]) if world_size() > 1 else 0
