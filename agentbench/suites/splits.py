"""Assigns tasks to the train, validation, calibration and test splits."""

from collections import Counter
from typing import get_args

from agentbench.errors import BadInput, suggest
from agentbench.files import digest
from agentbench.records import Split, Task
from agentbench.suites.suite import Suite

# Stored adapters and gates depend on this assignment, so it never changes.
_SHARES: tuple[Split, ...] = ("train",) * 10 + ("validation",) * 2 + ("calibration",) * 3 + ("test",) * 5


def split_of(task: Task) -> Split:
    """Return the task's split, or else one from a hash of its `split_key` or id: the same in every process."""
    return task.split or _SHARES[int(digest(task.split_key or task.id), 16) % len(_SHARES)]


def in_split(suite: Suite, split: str) -> list[Task]:
    return [task for task in suite.tasks if split in ("all", split_of(task))]


def select(suite: Suite, split: str | None = None, limit: int | None = None) -> list[Task]:
    """Return the tasks to run: by default `test` where the suite has splits, and otherwise all."""
    if not suite.tasks:
        raise BadInput(f"{suite.name} has no tasks; write some, or run `agentbench generate suite={suite.name} out=…`")
    if split is None:
        split = "test" if any(task.split for task in suite.tasks) else "all"
    if split not in (names := ("all", *get_args(Split))):
        raise BadInput(f"split={split}: no such split; {suggest(split, names)}")
    if not (tasks := in_split(suite, split)):
        sizes = ", ".join(f"{name} ({count})" for name, count in Counter(map(split_of, suite.tasks)).items())
        raise BadInput(f"{suite.name} has no {split} task; choose split=all, or one of {sizes}")
    return tasks[:limit]
