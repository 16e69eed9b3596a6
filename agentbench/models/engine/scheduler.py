"""Generates for many episodes at once. Each joins the batch when it has a turn to take, and leaves when that ends."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from random import Random
from typing import Any, Protocol

import torch

from agentbench.models.engine.attention import uses_layouts
from agentbench.models.engine.decoders import BatchedDecoder, Context, SequentialDecoder, Turn
from agentbench.models.engine.linear import quick_linears
from agentbench.models.engine.speculative import Drafter, as_text
from agentbench.models.hardware import ask_runtime, out_of_memory
from agentbench.models.sampling import Sampling

LOWER = "lower concurrency, or else model.context or model.max_tokens"


class Writer(Protocol):
    """Continues one sequence of tokens."""

    async def __call__(self, ids: Sequence[int], most: int, seed: int) -> list[int]:
        """Appends `ids`, and then what it samples: up to an end token, and at most `most`."""


Writers = Callable[[], Writer]


@asynccontextmanager
async def running(
    model: Any, sampling: Sampling, stop_ids: frozenset[int], drafter: Drafter | None
) -> AsyncIterator[Writers]:
    """The weights must not change inside this block, since the cache would go stale."""
    engine = _Engine(
        BatchedDecoder(model, sampling, drafter) if uses_layouts(model) else SequentialDecoder(model, sampling),
        stop_ids,
    )
    with quick_linears(model), ThreadPoolExecutor(1) as thread:
        # Loading or training left OpenMP threads with this thread. With more threads than cores, OpenMP puts them to
        # sleep between operations, which slows decoding by a fifth.
        ask_runtime("omp_pause_resource_all", 1)
        async with asyncio.TaskGroup() as group:
            serving = group.create_task(engine.serve(thread))
            yield lambda: partial(engine.write, Context())
            serving.cancel()
    engine.close()
    ask_runtime("malloc_trim", 0)  # hands the cache's memory back


class _Engine:
    def __init__(self, reader: BatchedDecoder | SequentialDecoder, stop_ids: frozenset[int]) -> None:
        self._reader, self._stop_ids = reader, stop_ids
        self._turns: dict[Turn, asyncio.Future[None]] = {}
        self._wake = asyncio.Event()

    async def write(self, context: Context, ids: Sequence[int], most: int, seed: int) -> list[int]:
        context.text += as_text(ids)
        turn = Turn(context, most, self._stop_ids, Random(seed))
        done = self._turns[turn] = asyncio.get_running_loop().create_future()
        self._wake.set()
        await done
        return turn.sampled

    async def serve(self, thread: ThreadPoolExecutor) -> None:
        while True:
            await self._wake.wait()
            self._turns = {turn: done for turn, done in self._turns.items() if not done.done()}
            if not self._turns:
                self._wake.clear()
                continue
            await asyncio.get_running_loop().run_in_executor(thread, self._step, list(self._turns))
            for turn, done in self._turns.items():
                if turn.ended and not done.done():
                    done.set_result(None)

    def close(self) -> None:
        """Frees the cache, even if a caller still holds a policy."""
        del self._reader

    def _step(self, turns: list[Turn]) -> None:
        with torch.inference_mode(), out_of_memory(f"generating for {len(turns)} episodes at once", LOWER):
            self._reader.step(turns)
