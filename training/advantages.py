"""Group-relative advantages: an episode's reward, less the mean reward of the rollouts of the same task."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean

from agentbench.training.rewards.reward import EpisodeReward

Advantages = tuple[float, ...]  # of one episode, for each of its steps
_ROUNDING = 1e-9


def compute_advantages(group: Sequence[EpisodeReward | None]) -> list[Advantages]:
    """Return each episode's advantages, or () where it has no reward. Rewards of 1, 0, 0, 0 give 0.75 and -0.25.

    A tie gives exact zeros. Nothing is divided by the group's standard deviation, which would make one token saved
    count as much as a task solved.

    An episode's steps differ only under `reward.privacy`. A leak makes the rest of a task easier, so steps that follow
    one are compared with each other, as are those that follow none: otherwise answering after a discreet query would
    look like the mistake.
    """
    rewards = [reward for reward in group if reward]

    @cache
    def baseline(step: int, leaked: bool) -> float:
        alike = [reward for reward in rewards if reward.leaked_before(step) == leaked]
        return fmean(reward.at_step(step) for reward in (alike if len(alike) > 1 else rewards))

    def advantage(reward: EpisodeReward, step: int) -> float:
        gap = reward.at_step(step) - baseline(step, reward.leaked_before(step))
        return gap if abs(gap) > _ROUNDING * max(1.0, abs(reward.total)) else 0.0

    return [tuple(advantage(reward, n) for n in range(len(reward.penalties))) if reward else () for reward in group]


def is_tied(group: Sequence[EpisodeReward | None]) -> bool:
    """Return whether every advantage is 0, so that the group gives no gradient."""
    return not any(map(any, compute_advantages(group)))
