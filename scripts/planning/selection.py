"""Chooses the episodes of a run: drops the tasks that an adapter has seen, takes a shard, and repeats each task."""

import logging
import re
from collections.abc import Iterable

from agentbench.errors import BadInput
from agentbench.files import digest
from agentbench.models.model import Model
from agentbench.records import Task

log = logging.getLogger("agentbench")


def drop_seen(tasks: list[Task], model: Model) -> list[Task]:
    """Leave out the tasks that the model's adapter was trained or selected on, which would inflate its metrics."""
    seen = model.seen()
    unseen = [task for task in tasks if digest(task.request) not in seen] if seen else tasks
    if not unseen:
        raise BadInput("the adapter was trained or chosen on every one of these tasks; use `run split=test`")
    if len(unseen) < len(tasks):
        log.warning(f"{len(tasks) - len(unseen)} tasks are left out, since the adapter was trained or chosen on them.")
    return unseen


def take_shard(tasks: list[Task], shard: str) -> list[Task]:
    """Return every fourth task from the second, for "2/4". A stride is fair, since similar tasks are often adjacent."""
    match = re.fullmatch(r"([0-9]+)/([0-9]+)", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise BadInput(f"shard={shard}: write which of how many, from 1/4 to 4/4; shards=4 plays and joins all four")
    number, count = map(int, match.groups())
    if count > len(tasks):
        raise BadInput(f"{len(tasks)} tasks cannot be split into {count} shards; ask for {len(tasks)} at most")
    return tasks[number - 1 :: count]


def repeat_tasks(tasks: Iterable[Task], repeats: int | None) -> list[tuple[Task, int]]:
    return [(task, repeat) for task in tasks for repeat in range(repeats or task.runs or 1)]
