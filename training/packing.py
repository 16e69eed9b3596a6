"""The forward and backward pass: packs segments into a prefix tree, with logits only where a token is trained.

The result and its gradients equal those of running each segment alone. The tool schemas are most of a trace, and the
episodes of one task also share their question and often their first calls, so this is several times less work.
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import compress
from os.path import commonprefix
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from agentbench.models.engine.attention import Layer, forward, uses_layouts, visible
from agentbench.training.data.segments import TokenSegment

_CPU_CHUNK = 192  # tokens


class _Sequence(NamedTuple):
    ids: tuple[int, ...]  # cut after the last target
    targets: list[int]  # the positions whose log-probabilities are needed


@torch.no_grad()
def token_logprobs(model: Any, segments: Sequence[TokenSegment], budget: int, temperature: float = 1.0) -> list[Tensor]:
    """Return, for each segment, the log-probabilities of its trained tokens."""
    sequences = [_select(segment, [True] * sum(segment.loss_mask)) for segment in segments]
    logprobs = [torch.zeros(0, device=model.device)] * len(sequences)
    for pack in _packs(sequences, budget):
        for index, values in zip(pack, _forward_pack(model, [sequences[i] for i in pack], temperature), strict=True):
            logprobs[index] = values
    return logprobs


def backward_weighted(
    model: Any, segments: Sequence[TokenSegment], weights: Sequence[Tensor], budget: int, temperature: float = 1.0
) -> list[float]:
    """Backpropagate sum(weight * log-probability) over the trained tokens, and return each segment's part of the sum.

    Tokens of weight 0 get no logits, and nothing is run beyond the last token that has a weight. Each pack's graph is
    freed before the next is built, so `budget`, in tokens, bounds the memory.
    """
    sequences = [_select(segment, (row != 0).tolist()) for segment, row in zip(segments, weights, strict=True)]
    nonzero = [row[row != 0] for row in weights]
    sums = [0.0] * len(sequences)
    for pack in _packs(sequences, budget):
        logprobs = _forward_pack(model, [sequences[index] for index in pack], temperature)
        losses = torch.stack([values @ nonzero[i].to(values) for i, values in zip(pack, logprobs, strict=True)])
        losses.sum().backward()
        for index, loss in zip(pack, losses.tolist(), strict=True):
            sums[index] = loss
    return sums


def _select(segment: TokenSegment, keep_trained: list[bool]) -> _Sequence:
    trained = compress(range(len(segment.ids)), segment.loss_mask)
    targets = [position for position, keep in zip(trained, keep_trained, strict=True) if keep]
    return _Sequence(segment.ids[: targets[-1] + 1] if targets else (), targets)


def _packs(sequences: Sequence[_Sequence], budget: int) -> Iterator[list[int]]:
    """Yield the indices of sequences to run together: at most `budget` tokens, unless one alone is longer."""
    pack: list[int] = []
    size = 0
    for ids, index in sorted((ids[:-1], index) for index, (ids, _) in enumerate(sequences) if ids):
        added = len(ids) - (len(commonprefix([sequences[pack[-1]].ids[:-1], ids])) if pack else 0)  # noqa: RUF071
        if pack and added and size + added > budget:
            yield pack
            pack, size, added = [], 0, len(ids)
        pack.append(index)
        size += added
    if pack:
        yield pack


def _forward_pack(model: Any, pack: Sequence[_Sequence], temperature: float) -> Sequence[Tensor]:
    """Return the targets' log-probabilities. A position's logits predict the next token, so the last is never run."""
    device = model.device
    if uses_layouts(model):
        tree = _PrefixTree([ids[:-1] for ids, _ in pack], device)
        nodes = [path[target - 1] for path, (_, targets) in zip(tree.paths, pack, strict=True) for target in targets]
        keep, rows = torch.tensor(nodes, device=device).unique(return_inverse=True)
        logits = forward(model, tree, tree.ids, tree.positions, keep.tolist())
    else:
        logits = torch.cat([_forward_unpacked(model, *sequence) for sequence in pack])
        rows = torch.arange(len(logits), device=device)
    labels = torch.tensor([ids[target] for ids, targets in pack for target in targets], device=device)
    values = (logits.float() / temperature).log_softmax(-1)[rows, labels]
    return values.split([len(targets) for _, targets in pack])


def _forward_unpacked(model: Any, ids: tuple[int, ...], targets: list[int]) -> Tensor:
    row, keep = torch.tensor([ids[:-1]], device=model.device), torch.tensor(targets, device=model.device) - 1
    return model(input_ids=row, logits_to_keep=keep, use_cache=False).logits[0]


class _PrefixTree:
    """Sorted sequences as one row: each adds a branch, from where it leaves the one before."""

    def __init__(self, sequences: Sequence[tuple[int, ...]], device: torch.device) -> None:
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.paths: list[list[int]] = []  # for each sequence, where in the row its tokens are
        self._branches: list[tuple[int, Tensor]] = []  # a length, and the path that the branch ends
        self._masks: dict[tuple[int, int, int | None], Tensor] = {}
        # Attention on a CPU computes most of what a causal mask hides. In chunks, little of that is left.
        chunk = _CPU_CHUNK if device.type == "cpu" else sys.maxsize
        previous: tuple[int, ...] = ()
        path: list[int] = []
        for sequence in sequences:
            fork = len(commonprefix([previous, sequence]))  # noqa: RUF071
            length = len(sequence) - fork
            path = [*path[:fork], *range(len(self.ids), len(self.ids) + length)]
            self.paths.append(path)
            self.ids += sequence[fork:]
            self.positions += range(fork, len(sequence))
            for start in range(fork, len(sequence), chunk):
                end = min(start + chunk, len(sequence))
                self._branches.append((end - start, torch.tensor(path[:end], device=device)))
            previous = sequence

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        queries = query.split([length for length, _ in self._branches], 1)
        outputs = [
            self._attention(layer, branch, key.index_select(1, path), value.index_select(1, path))
            for branch, (_, path) in zip(queries, self._branches, strict=True)
        ]
        return torch.cat(outputs, 1).transpose(0, 1)

    def _attention(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attend causally, where the queries are the last of the keys' positions."""
        new, total = query.shape[1], key.shape[1]
        causal, shape = new == total and layer.window is None, (new, total, layer.window)
        if not causal and shape not in self._masks:  # as numbers, or attention would convert it again in each layer
            seen = visible(range(total - new, total), range(total), layer.window, query.device)
            self._masks[shape] = seen.to(query.dtype).log()
        mask = self._masks.get(shape)
        return scaled_dot_product_attention(
            query[None], key[None], value[None], mask, is_causal=causal, scale=layer.scaling, enable_gqa=True
        )[0]
