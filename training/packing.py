"""Reads segments as a tree of their common starts, with logits only where a token is trained.

The result and its gradients equal those of reading each segment alone. The tool schemas are most of a trace, and the
episodes of one task also share their question and often their first calls, so this is several times less work.
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from agentbench.models.engine.attention import Layer, forward, uses_layouts, visible
from agentbench.training.data.segments import Segment

_Text = tuple[tuple[int, ...], list[int]]  # ids that end with a trained one, and the places of those that are trained
_CPU_PIECE = 192


@torch.no_grad()
def read(model: Any, segments: Sequence[Segment], budget: int, temperature: float = 1.0) -> list[Tensor]:
    """For each segment, the log-probability of each of its trained tokens."""
    texts = [_text(segment, _places(segment)) for segment in segments]
    found = [torch.zeros(0, device=model.device)] * len(texts)
    for pack in _packs(texts, budget):
        for index, values in zip(pack, _log_probs(model, [texts[i] for i in pack], temperature), strict=True):
            found[index] = values
    return found


def learn(
    model: Any, segments: Sequence[Segment], weights: Sequence[Tensor], budget: int, temperature: float = 1.0
) -> list[float]:
    """Adds the gradient of the weighted sum of the trained tokens' log-probabilities. Gives each segment's sum.

    Tokens of weight 0 get no logits, and nothing is read beyond the last token that has a weight. Each pack's graph is
    freed before the next is built, so `budget`, in tokens, bounds the memory.
    """
    texts = [
        _text(segment, [place for place, weight in zip(_places(segment), own.tolist(), strict=True) if weight])
        for segment, own in zip(segments, weights, strict=True)
    ]
    sums = [0.0] * len(texts)
    for pack in _packs(texts, budget):
        values = _log_probs(model, [texts[index] for index in pack], temperature)
        own = torch.stack([v @ weights[i][weights[i] != 0].to(v) for i, v in zip(pack, values, strict=True)])
        own.sum().backward()
        for index, value in zip(pack, own.tolist(), strict=True):
            sums[index] = value
    return sums


def _places(segment: Segment) -> list[int]:
    return [place for place, trained in enumerate(segment.trained) if trained]


def _text(segment: Segment, places: list[int]) -> _Text:
    return (segment.ids[: places[-1] + 1] if places else ()), places


def _packs(texts: Sequence[_Text], budget: int) -> Iterator[list[int]]:
    """Indices of texts to read together, each pack within `budget` tokens unless one text alone is longer."""
    pack: list[int] = []
    size = 0
    for ids, index in sorted((ids[:-1], index) for index, (ids, _) in enumerate(texts) if ids):
        more = len(ids) - (_common(texts[pack[-1]][0][:-1], ids) if pack else 0)
        if pack and more and size + more > budget:
            yield pack
            pack, size, more = [], 0, len(ids)
        pack.append(index)
        size += more
    if pack:
        yield pack


def _log_probs(model: Any, pack: Sequence[_Text], temperature: float) -> Sequence[Tensor]:
    """The logits at one place predict the token at the next, so a text's last token is never read."""
    device = model.device
    if uses_layouts(model):
        tree = _Tree([ids[:-1] for ids, _ in pack], device)
        nodes = [path[place - 1] for path, (_, places) in zip(tree.paths, pack, strict=True) for place in places]
        keep, rows = torch.tensor(nodes, device=device).unique(return_inverse=True)
        logits = forward(model, tree, tree.ids, tree.positions, keep.tolist())
    else:
        logits = torch.cat([_read_alone(model, *text) for text in pack])
        rows = torch.arange(len(logits), device=device)
    targets = torch.tensor([ids[place] for ids, places in pack for place in places], device=device)
    values = (logits.float() / temperature).log_softmax(-1)[rows, targets]
    return values.split([len(places) for _, places in pack])


def _read_alone(model: Any, ids: tuple[int, ...], places: list[int]) -> Tensor:
    row, keep = torch.tensor([ids[:-1]], device=model.device), torch.tensor(places, device=model.device) - 1
    return model(input_ids=row, logits_to_keep=keep, use_cache=False).logits[0]


def _common(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))


class _Tree:
    """Sorted sequences as one row: each adds a branch, from where it parts with the one before."""

    def __init__(self, sequences: Sequence[Sequence[int]], device: torch.device) -> None:
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.paths: list[list[int]] = []  # for each sequence, where in the row its tokens are
        self._branches: list[tuple[int, Tensor]] = []  # a length, and the path that the branch ends
        self._masks: dict[tuple[int, int, int | None], Tensor] = {}
        # Attention on a CPU computes most of what a causal mask hides. In pieces, little of that is left.
        piece = _CPU_PIECE if device.type == "cpu" else sys.maxsize
        before: Sequence[int] = ()
        path: list[int] = []
        for sequence in sequences:
            fork = _common(before, sequence)
            length = len(sequence) - fork
            path = [*path[:fork], *range(len(self.ids), len(self.ids) + length)]
            self.paths.append(path)
            self.ids += sequence[fork:]
            self.positions += range(fork, len(sequence))
            for start in range(fork, len(sequence), piece):
                end = min(start + piece, len(sequence))
                self._branches.append((end - start, torch.tensor(path[:end], device=device)))
            before = sequence

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        queries = query.split([length for length, _ in self._branches], 1)
        mixed = [
            self._attention(layer, own, key.index_select(1, path), value.index_select(1, path))
            for own, (_, path) in zip(queries, self._branches, strict=True)
        ]
        return torch.cat(mixed, 1).transpose(0, 1)

    def _attention(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """The queries are the last of the keys' positions."""
        new, total = query.shape[1], key.shape[1]
        causal, shape = new == total and layer.window is None, (new, total, layer.window)
        if not causal and shape not in self._masks:  # as numbers, or attention would convert it again in each layer
            seen = visible(range(total - new, total), range(total), layer.window, query.device)
            self._masks[shape] = seen.to(query.dtype).log()
        mask = self._masks.get(shape)
        return scaled_dot_product_attention(
            query[None], key[None], value[None], mask, is_causal=causal, scale=layer.scaling, enable_gqa=True
        )[0]
