"""The interface between a bundled game and the rest of agentbench: its metrics, its reward and its reference player.

`environments/game.py` plays any game. This is what scoring, the report and training ask of one that they know.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol

from agentbench.episode import Policy
from agentbench.records import Task, Trajectory


class GameMetric(NamedTuple):
    """How a game describes one of its metrics. The fields are those of `scoring.metrics.definitions.Metric`."""

    title: str
    unit: Literal["rate", "count", "dollars"]
    better: Literal[-1, 0, 1]
    meaning: str
    signed: bool = False


class Game(Protocol):
    metrics: Mapping[str, GameMetric]
    main_metric: str  # runs of the game are ranked and compared by this, in place of success
    episode_metrics: tuple[str, ...]  # those that the viewer shows with each episode
    curve_title: str  # what `curve` gives for each day
    curve_caption: str

    def has_task(self, task: Task) -> bool:
        """Return whether `reference_policy` can play this task."""

    def has_outcome(self, trajectory: Trajectory) -> bool:
        """Return whether the episode ended with this game's outcome, which `measure`, `reward` and `curve` read."""

    def reference_policy(self) -> Policy:
        """Return a scripted player whose episodes SFT can learn from."""

    def measure(self, trajectory: Trajectory) -> dict[str, float | None]:
        """Return a value for each of `metrics`."""

    def reward(self, trajectory: Trajectory) -> float:
        """Return the episode's reward for GRPO, from 0 to 1."""

    def curve(self, trajectory: Trajectory) -> list[float]: ...

    def baseline_curves(self, task: Task) -> dict[str, list[float]]:
        """Return the curve of each scripted baseline in this task's world, strongest first."""
