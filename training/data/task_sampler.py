"""Which training tasks to play next: those that the model sometimes solves, and then those that it fails.

Each group of episodes is given a worth by how it ended. A task's expected worth is estimated for all tasks, then for
its `group`, then for the task, each level starting from the one above. Most tasks are drawn once at most, so the middle
level does most of the work. The constants were chosen with benchmarks/practice.py, on other seeds than it reports.
"""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from agentbench.records import Task
from agentbench.training.rewards.reward import EpisodeReward, ties
from agentbench.versioned import require_format

FORMAT = 1
# By whether every episode succeeded, and whether the rewards tie. None is 0: the model changes, so any task may return.
_WORTH = {(False, False): 1.0, (True, False): 0.6, (False, True): 0.35, (True, True): 0.05}
_UNKNOWN = 0.5
_SHARPNESS = 5  # a task is drawn in proportion to this power of its expected worth
_PRIOR = 2.0  # how many groups of episodes the level above counts as
_MEMORY = 0.97  # what is left of the evidence after each draw


class TaskSampler:
    """The same seed and the same records give the same draws, also after `restore`."""

    def __init__(self, tasks: Sequence[Task], seed: int = 0) -> None:
        self._tasks, self._seed, self._draws = list(tasks), seed, 0
        self._seen: dict[str, tuple[float, float]] = {}  # by level: how many groups, and their worth in all

    def draw(self, count: int) -> list[Task]:
        """So many distinct tasks, or all of them where there are fewer."""
        chance = random.Random(f"{self._seed}/{self._draws}")
        self._draws += 1
        self._seen = {key: (_MEMORY * groups, _MEMORY * worth) for key, (groups, worth) in self._seen.items()}
        # The first arrivals of exponential clocks are a weighted sample without replacement.
        return sorted(self._tasks, key=lambda task: chance.expovariate(self._expected(task) ** _SHARPNESS))[:count]

    def record(self, task: Task, rewards: Sequence[EpisodeReward | None]) -> None:
        """Takes one group's rewards. A tie that outages caused says nothing about the task."""
        known = [earned for earned in rewards if earned]
        if not known or len(known) == 1 < len(rewards):
            return
        found = _WORTH[all(earned.parts.get("success") for earned in known), ties(known)]
        for key in _levels(task):
            groups, worth = self._seen.get(key, (0.0, 0.0))
            self._seen[key] = (groups + 1, worth + found)

    @property
    def state(self) -> dict[str, Any]:
        """As JSON, for a checkpoint."""
        return {"format": FORMAT, "draws": self._draws, "seen": {key: list(pair) for key, pair in self._seen.items()}}

    def restore(self, state: Mapping[str, Any]) -> None:
        require_format("the checkpoint's record of practice", state.get("format"), FORMAT)
        self._draws = state["draws"]
        self._seen = {key: (groups, worth) for key, (groups, worth) in state["seen"].items()}

    def _expected(self, task: Task) -> float:
        expected = _UNKNOWN
        for key in _levels(task):
            if seen := self._seen.get(key):
                expected = (_PRIOR * expected + seen[1]) / (_PRIOR + seen[0])
        return expected


def _levels(task: Task) -> list[str]:
    return ["all", *([f"group {task.group}"] if task.group else []), f"task {task.id}"]
