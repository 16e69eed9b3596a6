"""The environment of an agent that acts through tool calls, for a plain task and for a game that is played in turns."""

import json
import time
from dataclasses import dataclass, field
from typing import Any

from agentbench.environments.faults import Faults
from agentbench.errors import BadInput, Outage
from agentbench.records import Message, Stop, Task, Tool
from agentbench.tools.session import Session


def opening_messages(task: Task, system: str | None) -> tuple[Message, ...]:
    prompt = Message(role="user", content=task.prompt)
    system = task.system or system
    return (Message(role="system", content=system), prompt) if system else (prompt,)


@dataclass
class ToolEnvironment:
    task: Task
    session: Session
    tools: tuple[Tool, ...]
    opening: tuple[Message, ...]
    # Only the calls use this up. Time spent waiting for the model depends on its load, which is not the agent's doing.
    seconds_left: float

    async def step(self, message: Message) -> tuple[tuple[Message, ...], Stop | None]:
        if not message.calls or self.task.kind == "single_turn":
            return await self.follow("answer")
        results = []
        for call in message.calls:  # in order, since a later one may rely on what an earlier one wrote
            if self.seconds_left <= 0:
                results.append(Message(role="tool", call_id=call.id, status="timeout", content="Not run: out of time."))
                continue
            began = time.perf_counter()
            results.append(await self.session.call(call))
            self.seconds_left -= time.perf_counter() - began
        news, stop = await self.follow("max_seconds" if self.seconds_left <= 0 else None)
        return (*results, *news), stop

    async def follow(self, stop: Stop | None) -> tuple[tuple[Message, ...], Stop | None]:
        """What comes after a reply and its calls. `stop` is how that reply would end a plain episode, if at all."""
        return (), stop

    async def state(self) -> tuple[str, ...]:
        return tuple([await self.session.probe(check.tool, check.arguments) for check in self.task.state])

    async def outcome(self) -> dict[str, Any]:
        return {}


class _Refused(Outage):
    """A game answered with an error. At its beginning, the task's `world` is to blame."""


@dataclass
class GameEnvironment(ToolEnvironment):
    """Whatever would end a plain episode ends only the turn. The next one has a clear context and the whole time limit.

    The game is a tool source with three tools that the model is not shown: `begin`, `after_reply` and `finish`.
    """

    _turn_seconds: float = field(init=False)

    async def begin(self) -> None:
        self._turn_seconds = self.seconds_left
        try:
            briefing = (await self._ask("begin", world=self.task.world)).get("briefing") or ""
        except _Refused as refused:
            raise BadInput(str(refused)) from None
        *system, prompt = self.opening
        if briefing not in prompt.content:
            self.opening = (*system, Message(role="user", content=f"{prompt.content}\n{briefing}"))

    async def follow(self, stop: Stop | None) -> tuple[tuple[Message, ...], Stop | None]:
        turn = await self._ask("after_reply", stopped=stop is not None)
        if turn["over"]:
            return (), "answer"
        if turn["briefing"] is None:
            return (), None
        self.seconds_left = self._turn_seconds
        return (Message(role="user", content=turn["briefing"], clears=True),), None

    async def outcome(self) -> dict[str, Any]:
        return await self._ask("finish")

    async def _ask(self, tool: str, **arguments: Any) -> dict[str, Any]:
        result = await self.session.probe(tool, arguments)
        try:
            return json.loads(result)
        except ValueError:
            raise _Refused(f'the game of task "{self.task.id}" failed in {tool}: {result}') from None


async def tool_environment(
    task: Task, session: Session, tools: tuple[Tool, ...], system: str | None, faults: Faults | None, max_seconds: float
) -> ToolEnvironment:
    tools = tools if task.tools is None else task.tools
    faulty = faults.wrap(session, task, tools) if faults else session
    kind = ToolEnvironment if task.kind != "game" else GameEnvironment
    environment = kind(task, faulty, tools, opening_messages(task, system), max_seconds)
    if isinstance(environment, GameEnvironment):
        await environment.begin()
    return environment
