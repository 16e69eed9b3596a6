"""Assigns grouped, stratified splits: tasks about one entity stay together, and each template is spread out."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from agentbench.generation.drafts import Draft, Entity
from agentbench.records import Split

SHARES: dict[Split, float] = {"train": 0.5, "test": 0.25, "calibration": 0.15, "validation": 0.1}
_MAX_BLOCK_SHARE = 0.25  # the share of the tasks that may be bound together


def assign_splits(drafts: Sequence[Draft], rng: random.Random) -> tuple[list[Split], list[str]]:
    """Return each draft's split, and the kinds of entity that are too few, or too connected, to keep apart."""
    holders: dict[Entity, list[int]] = defaultdict(list)
    for index, draft in enumerate(drafts):
        for entity in draft.entities:
            holders[entity].append(index)
    variety = Counter(kind for kind, _ in holders)
    kinds = sorted(variety, key=lambda kind: (-variety[kind], kind))
    starts: dict[object, list[int]] = defaultdict(list)
    for index, draft in enumerate(drafts):
        starts[draft.entities[0] if draft.entities else index].append(index)

    labels = list(range(len(drafts)))
    ties = [list(starts.values())] + [[held for (of, _), held in holders.items() if of == kind] for kind in kinds]
    for tie in ties:
        merged = _merge(labels, tie)
        if max(Counter(merged).values()) <= max(_MAX_BLOCK_SHARE * len(drafts), 2):
            labels = merged

    blocks: dict[int, list[int]] = defaultdict(list)
    for index, label in enumerate(labels):
        blocks[label].append(index)
    splits: dict[int, Split] = {}
    sizes = Counter(draft.group for draft in drafts)
    placed, totals = Counter[tuple[Split, str]](), Counter[Split]()
    for block in sorted(rng.sample(list(blocks.values()), len(blocks)), key=len, reverse=True):
        groups = [drafts[index].group for index in block]

        def shortfall(split: Split, groups: list[str] = groups) -> float:
            of_groups = sum(1 - (placed[split, g] + 0.5) / (SHARES[split] * sizes[g]) for g in groups) / len(groups)
            return 0.3 * of_groups + 1 - (totals[split] + len(groups) / 2) / (SHARES[split] * len(drafts))

        split = max(SHARES, key=shortfall)
        splits |= dict.fromkeys(block, split)
        placed.update((split, group) for group in groups)
        totals[split] += len(block)
    shared = {kind for (kind, _), held in holders.items() if len({splits[index] for index in held}) > 1}
    return [splits[index] for index in range(len(drafts))], sorted(shared)


def _merge(labels: list[int], ties: list[list[int]]) -> list[int]:
    """Give one label to all the members of each tie, by union-find with path halving."""
    parent = list(labels)

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for first, *others in ties:
        for other in others:
            parent[root(other)] = root(first)
    return [root(index) for index in range(len(labels))]
