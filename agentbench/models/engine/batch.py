"""The layout for generation: the next tokens of many sequences in one pass, each attending to its own cached ones."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agentbench.models.engine.attention import Layer, forward
from agentbench.models.engine.prefix_cache import Cache

_KEYS_A_BLOCK = 2048  # gathered at once, so that they are still in a processor's cache when they are used
_KEYS_A_BLOCK_ELSEWHERE = 65536  # an accelerator wants few, large operations
_WORTH_SHARING = 64  # keys that need not be gathered, for the price of one more product


@dataclass(frozen=True)
class Chunk:
    """The next tokens of one sequence."""

    ids: Sequence[int]
    slots: "array[int]"  # of the whole sequence, these tokens included

    @property
    def start(self) -> int:
        return len(self.slots) - len(self.ids)


def read_together(model: Any, cache: Cache, chunks: Sequence[Chunk], keep: list[int]) -> Tensor:
    """The logits after the tokens `keep`, which count through all chunks. A chunk may follow another of this pass."""
    ids = [token for chunk in chunks for token in chunk.ids]
    positions = [position for chunk in chunks for position in range(chunk.start, len(chunk.slots))]
    return forward(model, _Batch(cache, chunks, positions, model.device), ids, positions, keep)


def last_logits(model: Any, sequences: list[list[int]]) -> Tensor:
    """After each of some sequences that begin differently, read together."""
    cache, chunks, held = Cache(), [], []
    for ids in sequences:
        held += (nodes := list(accumulate(ids, cache.add, initial=cache.root))[1:])
        chunks.append(Chunk(ids, array("q", [node.slot for node in nodes])))
    return read_together(model, cache, chunks, [end - 1 for end in accumulate(map(len, sequences))])


class _Batch:
    """All tokens attend to their common start in one product, and to the rest in blocks of like chunks.

    The two results are then weighed by their softmax sums, as in Hydragen (Juravsky et al., 2024).
    """

    def __init__(self, cache: Cache, chunks: Sequence[Chunk], positions: list[int], device: torch.device) -> None:
        self._cache = cache
        paths = [np.array(chunk.slots) for chunk in chunks]
        shared = _common_length([path[: chunk.start] for path, chunk in zip(paths, chunks, strict=True)])
        shared = shared if shared * (len(chunks) - 1) >= _WORTH_SHARING else 0
        self._written = torch.tensor([slot for chunk in chunks for slot in chunk.slots[chunk.start :]], device=device)
        self._shared = _Block(paths[0][None, :shared], 0, np.array([positions]), device) if shared else None
        self._blocks: list[_Block] = []
        firsts = list(accumulate((len(chunk.ids) for chunk in chunks), initial=0))
        padded: list[int] = []  # the tokens in the order of the blocks, a short chunk repeating its last
        for members in _alike(chunks, shared, _KEYS_A_BLOCK if device.type == "cpu" else _KEYS_A_BLOCK_ELSEWHERE):
            new, width = max(len(chunks[i].ids) for i in members), max(len(paths[i]) for i in members)
            tokens = [[min(firsts[i] + step, firsts[i + 1] - 1) for step in range(new)] for i in members]
            slots = np.stack([paths[i].take(np.arange(shared, width), mode="clip") for i in members])
            self._blocks.append(_Block(slots, shared, np.array(positions)[tokens], device))
            padded += [token for row in tokens for token in row]
        self._padded = torch.tensor(padded, device=device)
        self._unpadded = torch.tensor(np.unique(padded, return_index=True)[1], device=device)

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        kv_heads, tokens, dim = key.shape
        held = self._cache.store(
            layer.index, self._written, torch.stack((key.transpose(0, 1), value.transpose(0, 1)), 1)
        )
        # The heads that share a key become extra rows, so keys are never repeated: (tokens, group, kv_heads, dim).
        query = query.reshape(kv_heads, -1, tokens, dim).permute(2, 1, 0, 3).contiguous()
        queries = query.index_select(0, self._padded).split([block.size for block in self._blocks])
        parts = [block.attend(layer, own, held) for block, own in zip(self._blocks, queries, strict=True)]
        mixed = torch.cat([part[0] for part in parts]).index_select(0, self._unpadded)
        if self._shared:
            sums = torch.cat([part[1] for part in parts]).index_select(0, self._unpadded)
            common, common_sums = self._shared.attend(layer, query, held)
            mixed.lerp_(common, (common_sums - sums).sigmoid_().to(mixed.dtype))
        return mixed.transpose(1, 2).reshape(tokens, -1, dim)


class _Block:
    """Rows of queries at `positions`, each row with its own keys, which lie in `slots` and begin at `start`."""

    def __init__(self, slots: np.ndarray, start: int, positions: np.ndarray, device: torch.device) -> None:
        self._rows, self._width = slots.shape
        self._slots = torch.tensor(slots.ravel(), device=device)
        self._start, self._positions = start, positions
        self._masks: dict[tuple[int | None, int], Tensor | None] = {}
        self.size = positions.size

    def attend(self, layer: Layer, query: Tensor, held: Tensor) -> tuple[Tensor, Tensor]:
        """The result, shaped as `query`, and the logarithm of each softmax sum."""
        _, group, kv_heads, dim = query.shape
        keys, values = held.index_select(0, self._slots).view(self._rows, -1, 2, kv_heads, dim).permute(2, 0, 3, 1, 4)
        if (kind := (layer.window, group)) not in self._masks:
            self._masks[kind] = self._mask(*kind, query)
        rows = query.view(self._rows, -1, kv_heads, dim).transpose(1, 2)
        mixed, sums = (_fused if query.is_cpu else _plain)(rows, keys, values, self._masks[kind], layer.scaling)
        return mixed.transpose(1, 2).reshape(query.shape), sums.transpose(1, 2).reshape(-1, group, kv_heads, 1)

    def _mask(self, window: int | None, group: int, like: Tensor) -> Tensor | None:
        """(rows, 1, queries, keys), to be added. A row's padding lies in its future, so it is hidden too."""
        first, last = self._positions.min() - self._start, self._positions.max() - self._start
        if first >= self._width - 1 and not (window and last >= window):
            return None
        at = torch.tensor(self._positions.repeat(group, 1) - self._start, device=like.device)[:, None, :, None]
        keys = torch.arange(self._width, device=like.device)
        hidden = (keys > at) | (keys <= at - window) if window else keys > at
        # Not infinite, since a window may hide all of the common start.
        return like.new_zeros(hidden.shape).masked_fill_(hidden, torch.finfo(like.dtype).min / 2)


def _fused(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float) -> tuple[Tensor, Tensor]:
    """The kernel behind `scaled_dot_product_attention`, which drops the sums."""
    return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, attn_mask=mask, scale=scale)


def _plain(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float) -> tuple[Tensor, Tensor]:
    scores = ((query * scale) @ key.mT).float()
    if mask is not None:
        scores += mask
    return scores.softmax(-1).to(value.dtype) @ value, scores.logsumexp(-1)


def _common_length(paths: list[np.ndarray]) -> int:
    """Branches never meet again, so the slots that all paths agree on are their first."""
    shortest = min(map(len, paths))
    return int((np.stack([path[:shortest] for path in paths]) == paths[0][:shortest]).all(0).sum())


def _alike(chunks: Sequence[Chunk], shared: int, most_keys: int) -> Iterator[list[int]]:
    """Groups of chunks that need little padding."""
    shapes = [((len(chunk.ids) - 1).bit_length(), len(chunk.slots) - shared) for chunk in chunks]
    group: list[int] = []
    for index in sorted(range(len(chunks)), key=shapes.__getitem__):
        size, width = shapes[index]
        if group and (size != shapes[group[0]][0] or (len(group) + 1) * width > most_keys):
            yield group
            group = []
        group.append(index)
    yield group
