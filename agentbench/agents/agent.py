"""What every agent is: frozen settings that can play an episode."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from agentbench.environments.tools import ToolEnvironment
from agentbench.episode import Policy
from agentbench.models.replay import ScriptedPolicy
from agentbench.records import Message, Record, Task, Tool, Trajectory
from agentbench.suites.bundled import game_of_task

if TYPE_CHECKING:
    from agentbench.sandboxes.box import Box
    from agentbench.sandboxes.grants import Grants


@dataclass(frozen=True)
class World:
    """What one episode acts on."""

    environment: ToolEnvironment  # the session with its faults, the tools, the opening, the time left, the final state
    box: "Box | None"  # where the agent or a tool source needs one


class Agent(Record):
    """Making one is cheap. Its fields go into `config.yaml`, so none may hold a secret."""

    name: ClassVar[str]  # as in `agent=…`
    needs_sandbox: ClassVar[bool] = False
    trainable: ClassVar[bool] = False  # `Step.shown` and `Trajectory.offered` are exactly what its policy read

    @abstractmethod
    async def play(
        self,
        task: Task,
        repeat: int,
        new_policy: Callable[[], Policy],
        world: AbstractAsyncContextManager[World],
        max_steps: int,
    ) -> Trajectory:
        """Opens `world` and plays. An `Outage`, also one in opening it, comes back as the trajectory's stop.

        A policy's history only grows, so an agent that rewrites its history takes a new policy each time.
        """

    def identify(self) -> dict[str, Any]:
        """What pins this agent down beyond its settings, such as its version. Raises `BadInput` if it is unusable."""
        return {}

    def grants(self, granted: "Grants") -> "Grants":
        """What its box gets: the suite's grants, and whatever the agent's own program needs."""
        return granted

    def prompt(
        self, opening: tuple[Message, ...], tools: tuple[Tool, ...]
    ) -> tuple[tuple[Message, ...], tuple[Tool, ...]]:
        """The messages and the tools of its first request to the model."""
        return opening, tools

    def expected_path(self, task: Task) -> Policy:
        """A policy that makes the task's expected calls in this agent's way, and gives its answer."""
        if task.calls is None and (game := game_of_task(task)):
            return game.reference_policy()
        return ScriptedPolicy.expected_path(task)
