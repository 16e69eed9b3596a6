"""The environment of a plain task: run each tool call, until a reply makes none."""

from dataclasses import dataclass
from typing import Any

from agentbench.clock import EpisodeClock
from agentbench.environments.environment import StepResult, Transition
from agentbench.records import Call, Message, Reply, Stop, Task, Tool
from agentbench.tools.session import Session


def opening_messages(task: Task, system: str | None, instructions: str = "") -> tuple[Message, ...]:
    """Return the system prompt, which ends with the tool sources' `instructions`, and the task's prompt."""
    prompt = Message(role="user", content=task.prompt)
    system = "\n\n".join(filter(None, (task.system or system, instructions)))
    return (Message(role="system", content=system), prompt) if system else (prompt,)


@dataclass
class ToolEnvironment:
    task: Task
    session: Session
    tools: tuple[Tool, ...]
    opening: tuple[Message, ...]
    clock: EpisodeClock
    in_code: bool = False

    async def reset(self) -> None:
        """Get ready for the first reply."""

    async def step(self, reply: Reply) -> StepResult:
        calls = reply.message.calls
        if not calls:
            return StepResult(calls, *await self.transition("answer"))
        # In order, since a later call may rely on what an earlier one wrote.
        results = [await self._call_in_time(call) for call in calls]
        messages, stop = await self.transition("max_seconds" if self.clock.out_of_time else None)
        return StepResult(calls, (*results, *messages), stop)

    async def transition(self, stop: Stop | None) -> Transition:
        return Transition(stop=stop)

    async def state(self) -> tuple[str, ...]:
        return tuple([await self.session.probe(check.tool, check.arguments) for check in self.task.state])

    async def outcome(self) -> dict[str, Any]:
        return {}

    async def _call_in_time(self, call: Call) -> Message:
        if self.clock.out_of_time:
            return Message(role="tool", call_id=call.id, status="timeout", content="Not run: out of time.")
        with self.clock.charging():
            return await self.session.call(call)
