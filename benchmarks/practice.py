"""How many GRPO groups tie when tasks are drawn by `TaskSampler`, against uniform draws of the same simulated tasks.

python benchmarks/practice.py [SEEDS] [FIRST_SEED]

No model plays. A task is solved with the chance sigmoid(skill + its kind's ease + its own ease), and the skill may rise
as training goes on. A training is 32 steps of 8 tasks by 4 episodes.
"""

import math
import random
import statistics
import sys
from typing import NamedTuple

from scipy import stats

from agentbench.records import Task
from agentbench.training.advantages import is_tied
from agentbench.training.data.samplers import TaskSampler
from agentbench.training.rewards.reward import EpisodeReward

STEPS, TASKS, GROUP = 32, 8, 4


class Setting(NamedTuple):
    tasks: int = 784  # as in shop, in 14 kinds
    grouped: bool = True  # whether the tasks name their kind as `group`
    skill: float = 3.0
    rise: float = 0.0  # of the skill, over the training
    between: float = 3.0  # the spread of the kinds' ease
    within: float = 1.5  # and of the tasks' within a kind


SETTINGS = {
    "strong start": Setting(),
    "weak start": Setting(skill=-3),
    "weak start, learning fast": Setting(skill=-3, rise=6),
    "kinds say little": Setting(between=1, within=3),
    "no groups, 784 tasks": Setting(grouped=False),
    "no groups, 56 tasks": Setting(tasks=56, grouped=False),
}


def simulate(setting: Setting, seed: int, adaptive: bool) -> tuple[float, float, float, float]:
    """The shares of groups that tie, of draws whose task mostly fails and of successes, and how many tasks came up."""
    rng = random.Random(seed)
    kinds = [rng.gauss(0, setting.between) for _ in range(14)]
    tasks = [Task(id=str(n), prompt="", group=str(n % 14) if setting.grouped else None) for n in range(setting.tasks)]
    ease = {task.id: kinds[n % 14] + rng.gauss(0, setting.within) for n, task in enumerate(tasks)}
    sampler, rows, drawn = TaskSampler(tasks, seed), [], set()
    for step in range(STEPS):
        for task in sampler.draw(TASKS) if adaptive else rng.sample(tasks, TASKS):
            rate = 1 / (1 + math.exp(-setting.skill - setting.rise * step / STEPS - ease[task.id]))
            solved = [float(rng.random() < rate) for _ in range(GROUP)]
            group = [EpisodeReward(value, (0.0,), {"success": value}) for value in solved]
            sampler.record(task, group)
            drawn.add(task.id)
            rows.append((is_tied(group), rate < 0.5, statistics.fmean(solved)))
    tied, failing, success = map(statistics.fmean, zip(*rows, strict=True))
    return tied, failing, success, len(drawn)


def main(seeds: str = "20", first: str = "1000") -> None:
    print("| Setting | Success | Tied groups | Change in points (95% interval) | Draws that mostly fail | Tasks seen |")
    print("|---|---|---|---|---|---|")
    for name, setting in SETTINGS.items():
        chosen = range(int(first), int(first) + int(seeds))
        uniform, adaptive = ([simulate(setting, seed, mode) for seed in chosen] for mode in (False, True))
        before, after = ([statistics.fmean(c) for c in zip(*rows, strict=True)] for rows in (uniform, adaptive))
        changes = [100 * (new[0] - old[0]) for old, new in zip(uniform, adaptive, strict=True)]
        change, margin = statistics.fmean(changes), stats.t.ppf(0.975, len(changes) - 1) * stats.sem(changes)
        print(
            f"| {name} | {before[2]:.0%} | {before[0]:.0%} → {after[0]:.0%} | {change:+.1f} ({change - margin:+.1f} to "
            f"{change + margin:+.1f}) | {before[1]:.0%} → {after[1]:.0%} | {before[3]:.0f} → {after[3]:.0f} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
