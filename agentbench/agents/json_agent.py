"""`agent=json`: the agent that acts through the model's own tool calls."""

from collections.abc import Callable

from agentbench.agents.agent import Agent
from agentbench.environments.environment import Environment
from agentbench.environments.tools import ToolEnvironment
from agentbench.episode import Policy


class JsonAgent(Agent):
    name = "json"
    trainable = True

    async def start(
        self, new_policy: Callable[[], Policy], environment: ToolEnvironment, box: object
    ) -> tuple[Policy, Environment]:
        return new_policy(), environment
