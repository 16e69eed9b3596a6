"""Kinds of request: which a training has seen, and which it holds out to measure how far it generalises."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

from agentbench.records import Task, Trajectory

_HELD_OUT_ONE_IN = 6  # groups


def tools_called(task: Task) -> tuple[str, ...]:
    return tuple(call.tool for call in task.path or task.writes or ())


def kind_of(task: Task) -> str | None:
    """Return a task's group, or else the tools of its reference. With neither, its kind is not known."""
    return task.group or " ".join(tools_called(task)) or None


def seen_by_task(
    own: Sequence[Task], generated: Sequence[Task], train: Sequence[Task], traces: Sequence[Trajectory]
) -> dict[str, bool]:
    """Tell, by id, whether training had the kind of each of the suite's `own` tasks and of the `generated` ones.

    The user, the generator and a log name their kinds differently, so between them the same calls make the same kind.
    """
    kinds = {kind_of(task) for task in (*train, *(trace.task for trace in traces))}
    ungrouped = {tuple(call.name for _, call, _ in trace.exchanges) for trace in traces if not trace.task.group}
    own_groups = {task.group for task in own}
    explored = {tools_called(task) for task in generated if task.split == "train" and task.group not in own_groups}
    return {
        task.id: kind_of(task) in kinds or tools_called(task) in paths
        for tasks, paths in ((own, (ungrouped | explored) - {()}), (generated, ungrouped - {()}))
        for task in tasks
        if kind_of(task)
    }


def groups_to_hold_out(train: Sequence[Task], candidates: Iterable[str | None], seed: int) -> set[str]:
    """Choose a sixth of the candidate groups, such that other training tasks still teach each of their tools."""
    groups = sorted(set(filter(None, candidates)))
    uses, chosen = Counter(tool for task in train for tool in tools_called(task)), set[str]()
    for group in random.Random(seed).sample(groups, len(groups)):
        used = Counter(tool for task in train if task.group == group for tool in tools_called(task))
        if len(chosen) < len(groups) // _HELD_OUT_ONE_IN and all(uses[tool] > n for tool, n in used.items()):
            chosen.add(group)
            uses -= used
    return chosen
