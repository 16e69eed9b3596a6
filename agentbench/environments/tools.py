"""The environment of a plain task: run each tool call, until a reply makes none."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agentbench.clock import EpisodeClock
from agentbench.environments.environment import StepResult, Transition
from agentbench.records import Call, Message, Reply, Stop, Task, Tool
from agentbench.tools.session import Session
from agentbench.turns import tools_of_task, without_later_tools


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
    all_tools: tuple[Tool, ...] = ()  # `tools`, and those that later turns will offer

    async def reset(self) -> None:
        """Get ready for the first reply."""
        self.all_tools = tools_of_task(self.tools, self.task)
        if (first := without_later_tools(self.all_tools, self.task, 1)) != self.tools:
            self.tools, self.session = first, _OfferedOnly(self.session, self)

    async def begin_turn(self, message: Message) -> Message:
        self.tools = without_later_tools(self.all_tools, self.task, message.turn or 1)
        return message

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


@dataclass(frozen=True)
class _OfferedOnly:
    """A session in which a tool that the agent is not offered, or not yet, does not exist."""

    session: Session
    environment: ToolEnvironment

    async def call(self, call: Call) -> Message:
        names = [tool.name for tool in self.environment.tools]
        is_unguarded = any(tool.name == call.name and not tool.guarded for tool in self.environment.all_tools)
        if call.error is not None or call.name in names or is_unguarded:
            return await self.session.call(call)
        text = f'Error: there is no tool "{call.name[:80]}". Valid: {", ".join(names) or "none"}'
        return Message(role="tool", call_id=call.id, status="unknown_tool", content=text)

    async def probe(self, tool: str, arguments: Mapping[str, Any]) -> str:
        return await self.session.probe(tool, arguments)
