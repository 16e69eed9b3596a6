"""The base class of an external agent: a program with its own loop, run in the sandbox. `external/` drives it."""

import json
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from importlib import resources

from pydantic import PositiveFloat, PositiveInt

from agentbench.agents.agent import Agent
from agentbench.agents.hosted_turns import TurnTakingAdapter
from agentbench.environments.environment import Environment
from agentbench.environments.tools import ToolEnvironment
from agentbench.episode import Policy
from agentbench.errors import BadInput
from agentbench.records import Message, Tool
from agentbench.sandboxes.box import Box, Process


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
        """Choose the suite's tools that the program is given."""
        return tools

    def prompt(
        self, opening: tuple[Message, ...], tools: tuple[Tool, ...]
    ) -> tuple[tuple[Message, ...], tuple[Tool, ...]]:
        note = f"(Only the suite's part. {self.name} adds a long prompt of its own: see a trajectory's opening.)"
        return (Message(role="system", content=note), *opening), self.bridged(tools)

    async def start(
        self, new_policy: Callable[[], Policy], environment: ToolEnvironment, box: Box | None
    ) -> tuple[Policy, Environment]:
        assert box is not None
        task = environment.task
        if task.kind == "single_turn":
            problem = f'task "{task.id}" only declares its tools, and {self.name} would have to run them'
            raise BadInput(f"agent={self.name}: {problem}; use agent=json")
        if task.kind == "game":
            problem = f'task "{task.id}" is a game that clears the context each turn, and {self.name} keeps its own'
            raise BadInput(f"agent={self.name}: {problem}; use agent=json or agent=code")
        system = "\n\n".join(message.content for message in environment.opening if message.role == "system")

        async def start_program(prompt: str) -> tuple[Process, tuple[Tool, ...]]:
            tools = self.bridged(environment.tools)
            relay = await box.spawn([box.python, "-I", "-S", "-c", sandbox_program("relay.py")])
            await relay.write(json.dumps(asdict(self.launch(prompt, system, tools))) + "\n")
            return relay, tools

        relay, tools = await start_program(task.prompt)
        adapter = TurnTakingAdapter(
            self.name, relay, new_policy, environment, self.max_calls, start_program, self.start_seconds
        )
        await adapter.await_first_request(tools, self.start_seconds)
        return adapter, adapter


def sandbox_program(name: str) -> str:
    """Return the source of one of this package's programs that run in the sandbox."""
    return resources.files("agentbench.agents.external").joinpath(name).read_text(encoding="utf-8")
