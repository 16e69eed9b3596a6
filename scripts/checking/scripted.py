"""Runs scripted episodes through the same runner as a model's episodes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from agentbench.models.replay import ScriptedPolicy
from agentbench.records import Call, ExpectedCall, Message, Reply, Task, Trajectory
from agentbench.runner import EpisodeConfig, run_episodes

_CONCURRENCY = 4


class Script(NamedTuple):
    """An agent that makes these calls, one a turn, and then gives this reply."""

    task: Task
    calls: tuple[ExpectedCall, ...]
    reply: str

    def policy(self) -> ScriptedPolicy:
        calls = (Call(name=call.tool, arguments=json.dumps(call.arguments, ensure_ascii=False)) for call in self.calls)
        turns = [Message(role="assistant", calls=(call,)) for call in calls]
        return ScriptedPolicy([*turns, Message(role="assistant", content=self.reply)])


class ScriptPlayer:
    """Scripts that differ only in their reply share one episode, since a reply changes nothing in the world."""

    def __init__(self, config: EpisodeConfig) -> None:
        self._config = config
        self._episodes: dict[str, Trajectory] = {}

    async def play(self, scripts: Sequence[Script], advance: Callable[[], None] = lambda: None) -> list[Trajectory]:
        """Return each script's trajectory, and call `advance` once for each."""
        keys = [_cache_key(script) for script in scripts]
        by_key = dict(zip(keys, scripts, strict=True))
        new = [(key, script) for key, script in by_key.items() if key not in self._episodes]

        def store(trajectory: Trajectory) -> None:
            self._episodes[new[trajectory.repeat][0]] = trajectory
            advance()

        if new:
            config = replace(self._config, max_steps=1 + max(len(script.calls) for script in scripts))
            episodes = [(script.task, index) for index, (_, script) in enumerate(new)]
            await run_episodes(config, episodes, lambda _, index: new[index][1].policy(), _CONCURRENCY, store)
        for _ in scripts[len(new) :]:
            advance()
        return [_with_reply(self._episodes[key], script.reply) for key, script in zip(keys, scripts, strict=True)]


def _cache_key(script: Script) -> str:
    """Include the reply only for a task with a check function, which reads it while the episode's tools are open."""
    return repr((script.task.id, script.calls, script.task.check and script.reply))


def _with_reply(trajectory: Trajectory, reply: str) -> Trajectory:
    if trajectory.stop != "answer":
        return trajectory
    last = trajectory.steps[-1].model_copy(update={"reply": Reply(message=Message(role="assistant", content=reply))})
    return trajectory.model_copy(update={"steps": (*trajectory.steps[:-1], last)})
