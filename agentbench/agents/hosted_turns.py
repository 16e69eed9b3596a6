"""Takes an external agent, which answers one prompt and exits, through the turns of a conversation."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from agentbench.agents.external.adapter import ExternalAgentAdapter
from agentbench.environments.tools import ToolEnvironment
from agentbench.episode import Policy
from agentbench.records import Message, Reply, Tool
from agentbench.sandboxes.box import Process

StartProgram = Callable[[str], Awaitable[tuple[Process, tuple[Tool, ...]]]]  # a prompt → the program, and its tools


class TurnTakingAdapter(ExternalAgentAdapter):
    """Starts the program anew for each turn, in the same sandbox, with that turn's message as its prompt.

    The program needs no memory: the model reads the earlier turns between the program's system prompt and its messages.
    """

    def __init__(
        self,
        name: str,
        process: Process,
        new_policy: Callable[[], Policy],
        inner: ToolEnvironment,
        max_calls: int,
        start_program: StartProgram,
        start_seconds: float,
    ) -> None:
        super().__init__(name, process, new_policy, inner, max_calls)
        self._start_program, self._start_seconds = start_program, start_seconds
        self._earlier: tuple[Message, ...] = ()
        self._so_far: tuple[Message, ...] = ()  # the latest request and its reply, less the system prompt

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        system = tuple(takewhile(lambda message: message.role == "system", self._chat.messages))
        messages = (*self._earlier, *self._chat.messages[len(system) :])
        reply = await self._responder.reply(replace(self._chat, messages=(*system, *messages)))
        # Calls with no result would make the next turn's request invalid.
        self._so_far = (*messages, reply.message.model_copy(update={"calls": ()}))
        return reply

    async def begin_turn(self, message: Message) -> Message:
        message = await self._inner.begin_turn(message)
        opening, self._earlier = self.opening, self._so_far
        self._process, tools = await self._start_program(message.content)
        await self.await_first_request(tools, self._start_seconds)
        self.opening = opening
        return message
