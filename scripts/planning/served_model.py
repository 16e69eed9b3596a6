"""Records which model a server says it is, and stops a resumed run before it stores a reply from another."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agentbench.episode import Policy
from agentbench.errors import BadInput, ContextFull
from agentbench.models.model import Policies
from agentbench.records import Message, Reply, Tool
from agentbench.secrets import redact
from agentbench.store import Run, note_values

_PROBE = (Message(role="user", content="Say OK."),)


class ServedModelGuard:
    """Wraps a model's policies. `earlier` are the names behind the replies that are stored already, if any."""

    def __init__(self, policies: Policies, run: Run, earlier: Collection[str]) -> None:
        self._policies, self._run, self._earlier = policies, run, earlier
        self._seen: set[str] = set()
        self._probed = False

    def __call__(self, seed: int) -> Policy:
        return _GuardedPolicy(self._policies(seed), self)

    def check(self, name: str | None) -> None:
        if name is None or name in self._seen:
            return
        stored = redact(name)
        if self._earlier and stored not in self._earlier:
            raise BadInput(
                f"out={self._run.path} holds replies from {', '.join(map(repr, sorted(self._earlier)))}, and the "
                f"server now answers as {stored!r}. Nothing of that model was stored. Serve the earlier one again to "
                "go on, or choose another out"
            )
        note_values(self._run, "served_by", [stored])
        self._seen.add(name)

    async def probe(self) -> None:
        """Ask for the name where an episode would be scored without one, as when its request does not fit."""
        if self._earlier and not self._seen and not self._probed:
            with suppress(ContextFull):
                self.check((await self._policies(0).reply(_PROBE, ())).served_by)
            self._probed = True


@dataclass(frozen=True)
class _GuardedPolicy:
    policy: Policy
    guard: ServedModelGuard

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        try:
            reply = await self.policy.reply(history, tools)
        except ContextFull:
            await self.guard.probe()
            raise
        if reply.served_by is None:
            await self.guard.probe()
        self.guard.check(reply.served_by)
        return reply

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Pass on a policy's optional methods, such as `recall`."""
        method: Callable[..., Any] = getattr(self.policy, name)
        return method
