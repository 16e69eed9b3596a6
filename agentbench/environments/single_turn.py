"""The environment of a task that only declares its tools, as BFCL's do: nothing runs, and one reply ends it."""

from agentbench.environments.environment import StepResult
from agentbench.environments.tools import ToolEnvironment
from agentbench.records import Reply


class SingleTurnEnvironment(ToolEnvironment):
    async def reset(self) -> None:
        self.tools = self.task.tools or ()

    async def step(self, reply: Reply) -> StepResult:
        return StepResult(reply.message.calls, stop="answer")
