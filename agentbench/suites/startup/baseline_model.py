"""`model=baseline`: a player of `suite=startup` that needs no model, and has only the tools that an agent has."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from agentbench.episode import Policy
from agentbench.errors import BadInput, suggest
from agentbench.models.model import Model, Policies
from agentbench.records import Call, Message, Reply, Tool
from agentbench.suites.startup.baselines import PLAYERS
from agentbench.suites.startup.briefing import read_briefing


class BaselineModel(Model):
    @property
    def deterministic(self) -> bool:
        return self.name != "random"

    @property
    def concurrency(self) -> int:
        return 1  # there is nothing to wait for

    def identify(self) -> dict[str, Any]:
        if self.name not in PLAYERS:
            raise BadInput(f"model.name={self.name}: no such baseline; {suggest(self.name, PLAYERS)}")
        return {}

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Policies]:
        self.identify()
        yield lambda seed: _BaselinePolicy(self.name, seed)


def reference_policy() -> Policy:
    """Return the rule-based player, as a source of SFT traces. An agent may put its calls into another form."""
    return _BaselinePolicy("rules", 0, needs_tools=False)


@dataclass(frozen=True)
class _BaselinePolicy:
    """Stateless between replies, so a resumed game goes on as it would have."""

    name: str
    seed: int
    needs_tools: bool = True

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        briefings = (read_briefing(message.content) for message in reversed(history) if message.role == "user")
        briefing = next(filter(None, briefings), None)
        if briefing is None or (self.needs_tools and not tools):
            raise BadInput("model=baseline plays only the company: use suite=startup or startup-short, and agent=json")
        moves = PLAYERS[self.name](briefing, self.seed)
        calls = tuple(Call(name=tool, arguments=json.dumps(arguments)) for tool, arguments in moves)
        return Reply(message=Message(role="assistant", calls=calls))
