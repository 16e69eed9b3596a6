"""CPU time of a game under `rules`, for 500 and for 5,000 days.

python benchmarks/startup_speed.py [ROUNDS]

"Episode" is the episode loop with its tools, from opening the toolbox to the trajectory. "Run" is all of
`agentbench.run`: it also checks the suite, stores each step, scores the game and writes the report. Imports are not
counted, and each round takes a seed that no cache has met.
"""

import statistics
import sys
import tempfile
import time

import agentbench
from agentbench.records import Trajectory
from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.scoring.tracking import Tracking
from agentbench.suites.loading import load_suite
from agentbench.suites.splits import in_split
from agentbench.suites.startup.baseline_model import BaselineModel, reference_policy

SPLITS = ("test", "validation", "calibration")


def episode(days: int, number: int) -> float:
    suite, trajectories = load_suite(f"startup-{days}"), list[Trajectory]()
    config, task = EpisodeConfig(suite, suite.max_steps), in_split(suite, "train")[number]
    start = time.process_time()
    run_sync(run_episodes(config, [(task, 0)], lambda *_: reference_policy(), 1, trajectories.append))
    spent = time.process_time() - start
    assert len(trajectories[0].outcome["cash"]) == days + 1, "a game that ends early would flatter the timing"
    return spent


def run(days: int, number: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        start = time.process_time()
        summary = agentbench.run(
            suite=f"startup-{days}", model=BaselineModel(name="rules"), out=f"{scratch}/run", split=SPLITS[number],
            limit=1, wandb=Tracking(mode="disabled"),
        )  # fmt: skip
        assert summary.metrics["days_survived"].value == days
        return time.process_time() - start


def main(rounds: str = "5") -> None:
    run(7, 0)  # pays for the imports
    for name, measure, count in (("episode", episode, int(rounds)), ("run", run, len(SPLITS))):
        pairs = [(measure(500, number), measure(5000, number)) for number in range(count)]
        short, long = map(statistics.median, zip(*pairs, strict=True))
        print(f"{name}: 500 days {short:.2f} s, 5,000 days {long:.2f} s, {long / short:.1f} times (medians of {count})")


if __name__ == "__main__":
    main(*sys.argv[1:])
