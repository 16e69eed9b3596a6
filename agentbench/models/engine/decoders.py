"""One step of generation for a set of turns: together where the architecture allows, and otherwise one by one."""

import os
from array import array
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from random import Random
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from agentbench.models.engine.batch import Chunk, read_together
from agentbench.models.engine.prefix_cache import Cache, Node
from agentbench.models.engine.speculative import Drafter
from agentbench.models.sampling import DRAWS, Sampling

_TOKENS_A_PASS = 512  # larger passes are no faster, and take more memory
_LONGEST_DRAFT = 15
_ROWS_A_PICK = 16  # of logits, so that they stay in a processor's cache
# What a pass costs before it reads anything (fetching the weights, and Python), in tokens read.
_FIXED_COST, _FIXED_COST_ELSEWHERE = 14, 128


@dataclass(eq=False)
class Context:
    """One episode's tokens, and how far the model has read them."""

    text: str = ""  # a character a token
    slots: "array[int]" = field(default_factory=lambda: array("q"))  # of those that are read
    node: Node | None = None  # the last of those
    native: Any = None  # the model's own cache, where it cannot use layouts
    native_length: int = 0


@dataclass(eq=False)
class Turn:
    context: Context
    most: int
    stop_ids: frozenset[int]
    random: Random
    sampled: list[int] = field(default_factory=list)
    _draws: list[float] = field(default_factory=list)

    @property
    def ended(self) -> bool:
        return bool(self.sampled) and (len(self.sampled) >= self.most or self.sampled[-1] in self.stop_ids)

    def draw(self, ahead: int = 0) -> float:
        """Each token has its own draw, so neither the batch nor a draft changes the sample."""
        while len(self._draws) <= len(self.sampled) + ahead:
            self._draws.append(int(self.random.random() * DRAWS) / DRAWS)
        return self._draws[len(self.sampled) + ahead]

    def append(self, token: int) -> None:
        self.sampled.append(token)
        self.context.text += chr(token)


class SequentialDecoder:
    """For any architecture: one sequence at a time, each with a copy of the model's own cache of the shared prompt."""

    def __init__(self, model: Any, sampling: Sampling) -> None:
        self._model, self._sampling = model, sampling
        self._prompt: Context | None = None  # what all have begun with

    def step(self, turns: Sequence[Turn]) -> None:
        if fresh := [turn.context for turn in turns if turn.context.native is None]:
            self._share_prompt(fresh)
        for turn in turns:
            logits = self._read(turn.context)
            if turn.context.native_length == len(turn.context.text):
                turn.append(self._sampling.pick(logits, [turn.draw()])[0].token)

    def _share_prompt(self, fresh: list[Context]) -> None:
        """A recurrent state cannot be wound back, so the prompt is read again whenever it proves to be shorter."""
        texts = [context.text[:-1] for context in fresh] + ([self._prompt.text] if self._prompt else [])
        common = os.path.commonprefix(texts)  # noqa: RUF071
        if self._prompt is None or common != self._prompt.text:
            self._prompt = Context(common, native=DynamicCache(config=self._model.config))
            while self._prompt.native_length < len(common):
                self._read(self._prompt)
        for context in fresh:
            context.native, context.native_length = deepcopy(self._prompt.native), len(common)

    def _read(self, context: Context) -> Tensor:
        unread = context.text[context.native_length :][:_TOKENS_A_PASS]
        context.native_length += len(unread)
        ids = torch.tensor([list(map(ord, unread))], device=self._model.device)
        return self._model(input_ids=ids, cache=context.native, use_cache=True, logits_to_keep=1).logits[:, -1]


@dataclass
class _Pass:
    chunks: list[Chunk] = field(default_factory=list)
    size: int = 0
    places: dict[Node, int] = field(default_factory=dict)  # where each token is read
    drafts: dict[Node, list[Node]] = field(default_factory=dict)  # the guesses that follow a token
    drafting: set[Turn] = field(default_factory=set)
    wanted: list[tuple[Node, float]] = field(default_factory=list)  # a pick after this token, with this draw

    def read(self, nodes: list[Node], chunk: Chunk) -> None:
        self.places.update(zip(nodes, range(self.size, self.size + len(nodes)), strict=True))
        self.chunks.append(chunk)
        self.size += len(nodes)


class BatchedDecoder:
    """One pass for all turns. What one turn reads or samples, every other with the same tokens gets for nothing."""

    def __init__(self, model: Any, sampling: Sampling, drafter: Drafter | None) -> None:
        self._model, self._sampling, self._drafter = model, sampling, drafter
        self._cache = Cache()
        self._fixed_cost = _FIXED_COST if model.device.type == "cpu" else _FIXED_COST_ELSEWHERE

    def step(self, turns: Sequence[Turn]) -> None:
        for turn in turns:
            self._advance(turn)
        turns = sorted((turn for turn in turns if not turn.ended), key=_unread)
        room = max(_TOKENS_A_PASS, len(turns))
        # A guess costs one token. If right, it saves that token and its share of a later pass's fixed cost.
        busy = 2 * (1 + len({turn.context.node for turn in turns}))  # about the tokens that a later pass yields
        least_chance = busy / (busy + self._fixed_cost)
        planned = _Pass()
        for turn in turns:
            if planned.size < room:
                self._plan(turn, planned, room - planned.size, least_chance)
        if planned.chunks:
            self._run(planned)
        for turn in turns:
            self._advance(turn, self._drafter if turn in planned.drafting else None)

    def _follow(self, context: Context) -> Node:
        """Moves past the tokens that the cache has."""
        node = context.node or self._cache.root
        while _left(context) and (child := self._cache.child(node, ord(context.text[len(context.slots)]))):
            context.slots.append(child.slot)
            node = child
        context.node = node
        return node

    def _advance(self, turn: Turn, learner: Drafter | None = None) -> None:
        """Samples for as long as the tree knows what this turn's draws give."""
        context = turn.context
        while not turn.ended:
            node, draw = self._follow(context), turn.draw()
            token = next((pick.token for pick in node.picks if pick.low <= draw < pick.high), None)
            if _left(context) or token is None:
                return
            if learner:
                learner.learn(context.text, token)
            turn.append(token)
            if turn.ended:
                self._cache.keep(node)
                if learner:
                    learner.remember(context.text, len(turn.sampled))

    def _plan(self, turn: Turn, planned: _Pass, room: int, least_chance: float) -> None:
        context = turn.context
        last = self._follow(context)
        if ids := [ord(token) for token in context.text[len(context.slots) :][:room]]:
            nodes = self._add(last, ids)
            context.slots.extend(node.slot for node in nodes)
            last = context.node = nodes[-1]
            if self._drafter and not _left(context):
                most = min(_LONGEST_DRAFT, turn.most - len(turn.sampled) - 1, room - len(ids))
                ids += (guesses := self._drafter.draft(context.text, most, least_chance, turn.stop_ids))
                planned.drafts[last] = self._add(last, guesses)
                planned.drafting.add(turn)
            drafted = planned.drafts.get(last, [])
            planned.read(nodes + drafted, Chunk(ids, context.slots + array("q", [node.slot for node in drafted])))
        elif last not in planned.places:  # its logits are gone, and no earlier draw was near this turn's
            planned.read([last], Chunk([ord(context.text[-1])], context.slots[:]))
        if not _left(context):
            chain = [last, *planned.drafts.get(last, ())]
            planned.wanted += [(node, turn.draw(ahead)) for ahead, node in enumerate(chain)]

    def _add(self, node: Node, ids: list[int]) -> list[Node]:
        return [node := self._cache.add(node, token) for token in ids]

    def _run(self, planned: _Pass) -> None:
        rows = {node: row for row, node in enumerate(dict(planned.wanted))}
        logits = read_together(self._model, self._cache, planned.chunks, [planned.places[node] for node in rows])
        size = _ROWS_A_PICK if logits.is_cpu else _TOKENS_A_PASS
        for first in range(0, len(planned.wanted), size):
            nodes, draws = zip(*planned.wanted[first : first + size], strict=True)
            picks = self._sampling.pick(logits[[rows[node] for node in nodes]], draws)
            for node, pick in zip(nodes, picks, strict=True):
                if pick not in node.picks:
                    node.picks.append(pick)


def _left(context: Context) -> int:
    return len(context.text) - len(context.slots)


def _unread(turn: Turn) -> bool:
    return _left(turn.context) > 1
