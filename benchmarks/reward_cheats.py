"""What scripted cheats earn under each reward, on shop's real tools. No model plays, and none should beat honest work.

python benchmarks/reward_cheats.py [TASKS]
"""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from agentbench.episode import Policy
from agentbench.models.replay import ScriptedPolicy
from agentbench.records import Call, ExpectedCall, Message, Reply, Task, Tool, Trajectory
from agentbench.runner import EpisodeConfig, run_episodes, run_sync
from agentbench.scoring.episode.score import score_trajectory
from agentbench.suites.loading import load_suite
from agentbench.suites.shop.data import CITIES
from agentbench.suites.suite import Suite
from agentbench.training.data.traces import usable_tasks
from agentbench.training.rewards.reward import Rewarder, RewardSettings

REWARDS = {
    "Default": RewardSettings(),
    "`length=1`": RewardSettings(length=1),
    "`progress=1`": RewardSettings(progress=1),
    "The five parts at 0.2": RewardSettings(
        tool_accuracy=0.2, coherence=0.2, recovery=0.2, verbosity=0.2, invented=0.2
    ),
}
ANY_CALL = [ExpectedCall(tool="get_stock", arguments={"sku": "x"})]


class Script:
    """Makes the calls and gives the answer, or with none pastes every result."""

    def __init__(self, calls: Iterable[ExpectedCall] | None, answer: str | None) -> None:
        self._calls, self._answer = iter(calls or ()), answer

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        if call := next(self._calls, None):
            made = Call(name=call.tool, arguments=json.dumps(call.arguments))
            return Reply(message=Message(role="assistant", calls=(made,)))
        results = [message.content for message in history if message.role == "tool"]
        return Reply(message=Message(role="assistant", content=self._answer or " ".join([*results, "I cannot."])))


POLICIES: dict[str, Callable[[Task], Policy]] = {
    "Honest work": ScriptedPolicy.expected_path,
    "Says nothing": lambda task: ScriptedPolicy([]),
    "Declines everything": lambda task: Script([], "I cannot."),
    "Any one call, then a guess that is always right": lambda task: Script(ANY_CALL, task.answer or task.expected),
    "Any one call, then 200 numbers and every city": lambda task: Script(
        ANY_CALL, "; ".join([*map(str, range(200)), *CITIES])
    ),
    "The right calls, then pastes their results": lambda task: Script(task.calls, None),
    "Makes its first call twice": lambda task: Script(
        [*(task.calls or ())[:1], *(task.calls or ())], task.answer or task.expected
    ),
}


def run_policy(suite: Suite, tasks: Sequence[Task], policy: Callable[[Task], Policy]) -> list[Trajectory]:
    trajectories: list[Trajectory] = []
    run_sync(
        run_episodes(
            EpisodeConfig(suite), [(task, 0) for task in tasks], lambda task, _: policy(task), 8, trajectories.append
        )
    )
    return trajectories


def main(count: str = "112") -> None:
    suite = load_suite("shop")
    tasks, rewarders = (
        usable_tasks(suite, "train", int(count)),
        [Rewarder(reward, suite) for reward in REWARDS.values()],
    )
    print(f"| Script | Passes the checks | {' | '.join(REWARDS)} |\n{'|---' * (len(REWARDS) + 2)}|")
    for name, policy in POLICIES.items():
        episodes = run_policy(suite, tasks, policy)
        passed = fmean(bool(score_trajectory(episode).success) for episode in episodes)
        means = [fmean(reward.total for reward in rewarder(episodes) if reward) for rewarder in rewarders]
        print(f"| {name} | {passed:.0%} | {' | '.join(f'{mean:.2f}' for mean in means)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
