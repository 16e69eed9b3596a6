"""An agent with a loop of its own. It runs in the sandbox, and reaches the model and the tools through an endpoint."""

import json
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import asdict, dataclass, field
from importlib import resources

from pydantic import PositiveFloat, PositiveInt

from agentbench.agents.agent import Agent, World
from agentbench.agents.external.adapter import HostedEpisode
from agentbench.episode import Environment, Policy, run_episode
from agentbench.errors import BadInput
from agentbench.records import Message, Task, Tool, Trajectory


@dataclass(frozen=True)
class Launch:
    """How to start the agent. `{folder}` in `argv` and `env` is where `files` are written, outside the workspace."""

    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    stdin: str = ""


class HostedAgent(Agent):
    needs_sandbox = True

    max_calls: PositiveInt = 100  # to the suite's tools, for one reply
    start_seconds: PositiveFloat = 120  # until its first request to the model

    @abstractmethod
    def launch(self, prompt: str, system: str, tools: tuple[Tool, ...]) -> Launch: ...

    def bridged(self, tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
        """The suite's tools that it is given."""
        return tools

    def prompt(
        self, opening: tuple[Message, ...], tools: tuple[Tool, ...]
    ) -> tuple[tuple[Message, ...], tuple[Tool, ...]]:
        note = f"(Only the suite's part. {self.name} adds a long prompt of its own: see a trajectory's opening.)"
        return (Message(role="system", content=note), *opening), self.bridged(tools)

    async def play(
        self,
        task: Task,
        repeat: int,
        new_policy: Callable[[], Policy],
        world: AbstractAsyncContextManager[World],
        max_steps: int,
    ) -> Trajectory:
        if task.kind == "single_turn":
            problem = f'task "{task.id}" only declares its tools, and {self.name} would have to run them'
            raise BadInput(f"agent={self.name}: {problem}; use agent=json")
        if task.kind == "game":
            problem = f'task "{task.id}" is a game that clears the context each turn, and {self.name} keeps its own'
            raise BadInput(f"agent={self.name}: {problem}; use agent=json or agent=code")
        episode = HostedEpisode(self.name, new_policy, self.max_calls)

        @asynccontextmanager
        async def environment() -> AsyncIterator[Environment]:
            async with world as opened:
                assert opened.box is not None
                own, tools = opened.environment, self.bridged(opened.environment.tools)
                system = "\n\n".join(message.content for message in own.opening if message.role == "system")
                process = await opened.box.spawn([opened.box.python, "-I", "-S", "-c", source("relay.py")])
                await process.write(json.dumps(asdict(self.launch(task.prompt, system, tools))) + "\n")
                await episode.start(process, own, tools, self.start_seconds)
                yield episode

        return episode.complete(await run_episode(task, repeat, episode, environment(), max_steps))


def source(name: str) -> str:
    """A program of this package that runs in the sandbox."""
    return resources.files("agentbench.agents.external").joinpath(name).read_text(encoding="utf-8")
