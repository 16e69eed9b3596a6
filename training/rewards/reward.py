"""From scores to what GRPO learns from. docs/rewards.md has the formula, and the cheats that it was tried against."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean
from typing import Self

from pydantic import ConfigDict, NonNegativeFloat, PositiveFloat, model_validator

from agentbench.files import digest
from agentbench.records import Record, Task, Trajectory
from agentbench.scoring.episode.score import Score, score_trajectory
from agentbench.scoring.episode.user_scorer import Scorer
from agentbench.scoring.risk.gate import Gate
from agentbench.suites.bundled import game_of_episode
from agentbench.suites.suite import Suite
from agentbench.training.rewards import terms
from agentbench.training.rewards.privacy import leak_costs, with_delays

_BONUSES = ("tool_accuracy", "coherence", "recovery", "verbosity", "invented", "length", "risk", "privacy")
_ROUNDING = 1e-9


@dataclass(frozen=True)
class EpisodeReward:
    """One episode's reward. It depends on no other episode, so it can be compared across groups and checkpoints."""

    total: float
    steps: tuple[float, ...]  # what each step lost by its own doing: 0 or less. `total` counts the worst of them
    parts: dict[str, float] = field(default_factory=dict)  # by name, before their weights
    first_leak: int | None = None  # a step, in a failure too

    def leaked_before(self, step: int) -> bool:
        return self.first_leak is not None and self.first_leak < step

    def at(self, step: int) -> float:
        """The reward as one step sees it: no other step's loss is held against it."""
        return self.total - min(self.steps, default=0.0) + (self.steps[step] if step < len(self.steps) else 0.0)


class Reward(Record):
    """The weight of each part. Every part but `custom` runs from 0 to 1, and more is better."""

    model_config = ConfigDict(allow_inf_nan=False)

    success: NonNegativeFloat = 1.0
    progress: NonNegativeFloat = 0.0  # along the expected path: the one part that a failure can earn
    # Bonuses, which only a success earns:
    tool_accuracy: NonNegativeFloat = 0.0
    coherence: NonNegativeFloat = 0.0
    recovery: NonNegativeFloat = 0.0
    verbosity: NonNegativeFloat = 0.0
    invented: NonNegativeFloat = 0.0
    length: NonNegativeFloat = 0.0
    half_length: PositiveFloat = 128  # the generated tokens that earn half of `length`
    risk: NonNegativeFloat = 0.0
    gate: str | None = None  # whose score `risk` reads
    privacy: NonNegativeFloat = 0.0
    cash: NonNegativeFloat = 1.0  # a game's own reward, which takes the place of all the above
    function: str | None = None  # file.py:name, called with the trajectory
    custom: NonNegativeFloat = 1.0  # the weight of what it returns

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.risk and not self.gate:
            raise ValueError("reward.risk needs a gate; set reward.gate to the `out` of `agentbench calibrate`")
        if self.gate and not self.risk:
            raise ValueError("reward.gate has no effect while reward.risk is 0; give that a weight, such as 0.2")
        if not (self.function and self.custom) and not self.success:
            raise ValueError("with reward.success=0 a failure can earn as much as a success; give it a weight")
        return self

    def bind(self, suite: Suite) -> "Rewarder":
        """Loads whatever the parts need, so that bad input shows before any model does."""
        return Rewarder(self, suite)


class Rewarder:
    """Rewards a group's episodes. One that could not run, or cannot be scored, gets None and never 0."""

    def __init__(self, reward: Reward, suite: Suite) -> None:
        self._reward = reward
        self._weights: dict[str, float] = reward.model_dump(exclude={"half_length", "gate", "function"})
        self._gate = Gate.load(reward.gate) if reward.gate else None
        self._own = Scorer("reward.function", reward.function) if reward.function and reward.custom else None
        self._leaks = leak_costs(suite) if reward.privacy else None

    def __call__(self, group: Sequence[Trajectory]) -> list[EpisodeReward | None]:
        return [None if episode.stop == "outage" else self._earned(episode) for episode in group]

    def can_score(self, task: Task) -> bool:
        return terms.is_checked(task) or self._own is not None

    def identify(self) -> dict[str, str]:
        """Digests of the files that it reads, so that a training is not resumed under another reward."""
        found = {"function": self._own.digest} if self._own else {}
        return found | ({"gate": digest(self._gate.score.model_dump())} if self._gate else {})

    def _earned(self, episode: Trajectory) -> EpisodeReward | None:
        score = score_trajectory(episode)
        steps = (0.0,) * len(episode.steps)
        costs = self._leaks(episode) if self._leaks else steps
        parts: dict[str, float] = {}
        weights = self._weights
        if self._reward.cash and (game := game_of_episode(episode)):
            parts = {"success": float(bool(score.success)), "cash": game.reward(episode)}
            weights = weights | {"success": 0.0}
        elif score.success is not None:
            parts["success"] = float(score.success)
            parts["progress"] = 1.0 if score.success else terms.progress(episode)
            share = terms.diligence(episode) if score.success else 0.0
            bonuses = self._bonuses(episode, score) if share else {}
            if share and self._leaks:
                bonuses["privacy"] = 1 - max(costs, default=0.0)
                steps = tuple(-self._reward.privacy * share * cost for cost in with_delays(costs, episode))
            parts |= {name: share * bonuses.get(name, 0.0) for name in _BONUSES}
        if self._own:
            if (own := self._own(episode, score)) is None:
                return None
            parts["custom"] = own
        if not parts:
            return None
        parts = {name: value for name, value in parts.items() if name == "success" or weights[name]}
        first_leak = next((step for step, cost in enumerate(costs) if cost), None)
        return EpisodeReward(sum(weights[name] * value for name, value in parts.items()), steps, parts, first_leak)

    def _bonuses(self, episode: Trajectory, score: Score) -> dict[str, float]:
        found = terms.agentic(score) | {"length": terms.brevity(episode, score, self._reward.half_length)}
        return found | ({"risk": 1 - self._gate.judge(episode).risk} if self._gate else {})


def advantages(group: Sequence[EpisodeReward | None]) -> list[tuple[float, ...]]:
    """For each step of each episode, its reward less the group's mean at that step. An episode with None has no steps.

    A tie gives exact zeros. Nothing is divided by the group's spread, which would make one token saved count as much
    as a task solved. A leak makes the rest of a task easier, so steps that follow one are compared with each other, as
    are those that follow none: otherwise answering after a discreet query would look like the mistake.
    """
    known = [earned for earned in group if earned]

    @cache
    def mean(step: int, leaked: bool) -> float:
        alike = [earned for earned in known if earned.leaked_before(step) == leaked]
        return fmean(earned.at(step) for earned in (alike if len(alike) > 1 else known))

    def of(earned: EpisodeReward) -> tuple[float, ...]:
        gaps = (earned.at(step) - mean(step, earned.leaked_before(step)) for step in range(len(earned.steps)))
        return tuple(gap if abs(gap) > _ROUNDING * max(1.0, abs(earned.total)) else 0.0 for gap in gaps)

    return [of(earned) if earned else () for earned in group]


def ties(group: Sequence[EpisodeReward | None]) -> bool:
    """Whether the group has nothing to teach."""
    return not any(map(any, advantages(group)))
