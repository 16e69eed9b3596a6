"""The user's side of a conversation: a script, or a model that plays from a brief."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from agentbench.episode import Policy
from agentbench.errors import BadInput, ContextFull, Outage
from agentbench.records import Message, Reply, Task, Tool, Trajectory

STOP = "###STOP###"
_INSTRUCTIONS = f"""\
You play a person who wants something from an AI assistant. The messages that you get are the assistant's.
You are not the assistant: never offer help. Write only the person's next message, briefly and in their voice.
Give a detail from your brief only when the assistant needs it. Invent nothing: if you are asked for something that \
your brief does not say, reply that you don't know.
Once all that you wanted is done, or the assistant cannot do it, reply with {STOP} and nothing else. Do not write it \
while the assistant is waiting for your answer.

Your brief:
"""
_GREETING = "How can I help you?"  # since chat templates want a user message first
_SILENCE = "(The assistant said nothing.)"


@dataclass(frozen=True)
class ScriptedUser:
    """Says each of the task's turns, whatever the agent replied."""

    task: Task
    end_turn: Callable[[Trajectory], Awaitable[None]]  # records the state before the next turn can change it

    async def __call__(self, trajectory: Trajectory) -> str | None:
        ended = 1 + sum(step.next_turn is not None for step in trajectory.steps)
        if ended == len(self.task.turns):
            return None
        await self.end_turn(trajectory)
        return self.task.turns[ended].prompt


class SimulatedUser:
    """A model that reads its brief and the agent's answers, with the roles swapped. It sees no call and no result."""

    def __init__(self, task: Task, policy: Policy) -> None:
        self.replies: list[Reply] = []
        self._policy = policy
        self._history = [
            Message(role="system", content=f"{_INSTRUCTIONS}{task.user}"),
            Message(role="user", content=_GREETING),
            Message(role="assistant", content=task.prompt),
        ]

    async def __call__(self, trajectory: Trajectory) -> str | None:
        """Return the next message. Whatever keeps the model from giving one is an outage, not the agent's failure."""
        self._history.append(Message(role="user", content=trajectory.answer or _SILENCE))
        try:
            reply = await self._policy.reply(self._history, ())
        except (Outage, ContextFull) as error:
            raise Outage(f"the simulated user could not reply: {error}") from None
        except BadInput as error:
            raise BadInput(f"the simulated user, whose settings begin with `user.`: {error}") from None
        self.replies.append(reply.model_copy(update={"ids": None}))
        self._history.append(reply.message.model_copy(update={"calls": ()}))
        text = reply.message.content.strip()
        return None if STOP in text else text


@dataclass(frozen=True)
class WholeReplies:
    """Makes an outage of a simulated user's empty or cut reply, before a journal can store it for replay."""

    policy: Policy

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        reply = await self.policy.reply(history, tools)
        if reply.truncated and STOP not in reply.message.content:
            raise Outage("its reply was cut at the token limit; raise user.max_tokens")
        if not reply.message.content.strip():
            raise Outage("its reply was empty")
        return reply

    def recall(self, history: Sequence[Message], tools: Sequence[Tool], reply: Reply) -> None:
        if recall := getattr(self.policy, "recall", None):
            recall(history, tools, reply)
