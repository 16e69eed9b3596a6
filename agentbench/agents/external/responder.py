"""Answers an external agent's chat requests with a policy, although the agent may rewrite its history."""

import os
from collections.abc import Callable, Sequence

from agentbench.agents.external.endpoint import ChatRequest
from agentbench.episode import Policy
from agentbench.inputs.json_text import json_or_text
from agentbench.records import Message, Reply, Tool, Usage


class ChatResponder:
    """The model reads what the agent sent. A request that does not extend the last one gets a new policy."""

    def __init__(self, new_policy: Callable[[], Policy]) -> None:
        self._new_policy = new_policy
        self._policy: Policy | None = None
        self._tools: tuple[Tool, ...] = ()
        self._sent: list[Message] = []  # the last request and its reply, as the agent has them
        self._history: list[Message] = []  # the same, as the policy has them
        self._ids: list[int] = []  # the same, as a local model has them
        self._signed: dict[str, Message] = {}  # replies with a provider's fields, by the form that the agent has

    async def reply(self, chat: ChatRequest) -> Reply:
        if self._policy is None or chat.tools != self._tools or not extends(chat.messages, self._sent):
            self._policy, self._tools, self._history = self._new_policy(), chat.tools, []
        self._history += map(self._as_signed, chat.messages[len(self._history) :])
        self._sent = list(chat.messages)
        reply = self._with_cached_usage(await self._policy.reply(tuple(self._history), self._tools))
        if not chat.tools and reply.message.calls and reply.raw is not None:  # code such as [f(x=1)] is no call here
            text = reply.raw.rpartition("</think>")[2].strip()
            reply = reply.model_copy(
                update={"message": Message(role="assistant", content=text, thinking=reply.message.thinking)}
            )
        if (stopped := _cut_at_stop_sequence(reply, chat.stop)) is not reply:
            self._policy = None  # it holds tokens that the agent never saw
        return stopped

    def note_sent(self, reply: Message, as_sent: Message) -> None:
        """Note the reply with its calls' ids, and the form in which the agent got it."""
        self._history.append(reply)
        self._sent.append(as_sent)
        if reply.attached:
            self._signed[repr(_normalized(as_sent))] = reply

    def _as_signed(self, message: Message) -> Message:
        """Give a reply that survives in a rewritten history its provider's fields, which the agent never saw."""
        return self._signed.get(repr(_normalized(message)), message) if message.role == "assistant" else message

    def _with_cached_usage(self, reply: Reply) -> Reply:
        """Count as cached only the prefix that was really read before, where a new local policy would assume more."""
        if reply.ids is None:
            return reply
        before, usage = self._ids, reply.usage
        self._ids = [*(() if reply.ids.restarts else before), *reply.ids.read, *reply.ids.sampled]
        if not before or not reply.ids.restarts:
            return reply
        cached = min(usage.cached or 0, len(os.path.commonprefix([before, self._ids])))  # noqa: RUF071
        counts = Usage(new=len(reply.ids.read) - cached, cached=cached, generated=usage.generated)
        return reply.model_copy(update={"usage": counts})


def extends(messages: Sequence[Message], earlier: Sequence[Message]) -> bool:
    return len(messages) > len(earlier) and all(
        _normalized(a) == _normalized(b) for a, b in zip(messages, earlier, strict=False)
    )


def _normalized(message: Message) -> object:
    """Leave out what clients change in passing: the spacing of JSON, white space at the ends, and thinking."""
    calls = [(call.id, call.name, json_or_text(call.arguments)) for call in message.calls]
    return message.role, message.content.strip(), calls, message.call_id


def _cut_at_stop_sequence(reply: Reply, sequences: Sequence[str]) -> Reply:
    """Cut the text at the first stop sequence, since a policy takes none. The tokens after it still count."""
    text = reply.message.content
    if not (places := [text.index(sequence) for sequence in sequences if sequence in text]):
        return reply
    message = reply.message.model_copy(update={"content": text[: min(places)], "calls": ()})
    return reply.model_copy(update={"message": message, "raw": reply.raw or text, "truncated": False})
