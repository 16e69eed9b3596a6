"""The environment of a game that is played in turns."""

import json
from typing import Any

from agentbench.environments.environment import Transition
from agentbench.environments.tools import ToolEnvironment
from agentbench.errors import BadInput, Outage
from agentbench.records import Message, Stop


class _GameError(Outage):
    """The game answered with an error."""


class GameEnvironment(ToolEnvironment):
    """Whatever would end a plain episode ends only the turn. The next one has a clear context and the whole time limit.

    The game is a tool source with three tools that the model is not shown: `begin`, `after_reply` and `finish`.
    """

    async def reset(self) -> None:
        try:
            briefing = (await self._call_game("begin", world=self.task.world)).get("briefing") or ""
        except _GameError as error:  # this early, the task's `world` is to blame
            raise BadInput(str(error)) from None
        *system, prompt = self.opening
        if briefing not in prompt.content:
            self.opening = (*system, Message(role="user", content=f"{prompt.content}\n{briefing}"))

    async def transition(self, stop: Stop | None) -> Transition:
        turn = await self._call_game("after_reply", stopped=stop is not None)
        if turn["over"]:
            return Transition(stop="answer")
        if turn["briefing"] is None:
            return Transition()
        self.clock.refill()
        return Transition((Message(role="user", content=turn["briefing"], clears=True),))

    async def outcome(self) -> dict[str, Any]:
        return await self._call_game("finish")

    async def _call_game(self, tool: str, **arguments: Any) -> dict[str, Any]:
        result = await self.session.probe(tool, arguments)
        try:
            return json.loads(result)
        except ValueError:
            raise _GameError(f'the game of task "{self.task.id}" failed in {tool}: {result}') from None
