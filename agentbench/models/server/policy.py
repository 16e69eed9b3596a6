"""One episode against a server: builds each request from what is already encoded, and checks what came back."""

import json
import re
from collections.abc import Sequence
from typing import Any

from agentbench.errors import ContextFull, Outage
from agentbench.formats import syntax
from agentbench.formats.registry import get_format, recover
from agentbench.models.server.connection import Completion, Connection
from agentbench.models.server.errors import Problem
from agentbench.models.server.messages import THINKING_FIELDS, read_message, read_usage, text_of, write_message
from agentbench.models.server.model import ServerModel
from agentbench.models.server.token_bounds import fewest_tokens, fewest_tool_tokens, most_tokens
from agentbench.records import Message, Reply, Tool

_OPTIONAL = frozenset({"seed", "skip_special_tokens", *THINKING_FIELDS})  # a request can do without these
_ROOM = (
    "raise the server's context length (vLLM and transformers serve --max-model-len, SGLang --context-length, "
    "llama.cpp --ctx-size, OLLAMA_CONTEXT_LENGTH), lower model.max_tokens, or offer fewer tools"
)
_DROPPED = "the prompt's token count is too low to hold the tools, so the chat template or the server drops them"


class Shared:
    """What a run's episodes learn about their server."""

    def __init__(self, model: ServerModel, connection: Connection) -> None:
        self.model, self.connection = model, connection
        self.format = None if model.format in ("auto", "native") else get_format(model.format)
        self.refused: set[str] = set()  # optional fields
        self.called = False  # the server has given a native call, so the tools do reach the model
        self.doubted = False
        self._tools: tuple[Sequence[Tool], bytes] = ((), b"")

    def encoded(self, tools: Sequence[Tool]) -> bytes:
        if tools is not self._tools[0]:
            self._tools = (tools, b',"tools":' + _encode([syntax.declaration(t) for t in tools]) if tools else b"")
        return self._tools[1]

    def close(self) -> None:
        if self.doubted and not self.called:
            self.connection.warn("tools", f"no native call came, and {_DROPPED}; try model.format=prompted")


class ServerPolicy:
    def __init__(self, shared: Shared, seed: int) -> None:
        self._shared, self._model, self._connection, self._seed = shared, shared.model, shared.connection, seed
        self._thinking_field = "content"  # where this server puts thinking is where it takes it back
        self._begin()

    def _begin(self) -> None:
        self._format, self._refused = self._shared.format, frozenset(self._shared.refused)
        fields: dict[str, Any] = {"model": self._model.name, "temperature": self._model.temperature}
        if self._model.max_tokens:
            # OpenAI's newer models take only the second name, and Ollama ignores it.
            fields["max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"] = self._model.max_tokens
        if self._model.temperature:
            fields["seed"] = self._seed
        if self._format and self._format.name != "prompted":  # or marks such as [TOOL_CALLS] never reach the text
            fields["skip_special_tokens"] = False
        fields = {name: value for name, value in fields.items() if name not in self._refused}
        self._request = bytearray(_encode(fields | self._model.extra_body)[:-1] + b',"messages":[')
        self._sent = 0  # messages of the history that are in the request
        self._last_count = 0

    async def reply(self, history: Sequence[Message], tools: Sequence[Tool]) -> Reply:
        first, added = self._sent == 0, history[self._sent :]
        result = await self._connection.post(self._extend(added, tools))
        if isinstance(result, Problem):
            if result.kind == "unparsed":
                return self._unparsed(result, tools)
            if result.kind == "context":
                raise self._full(result.message, first)
            if result.kind != "refused" or not self._do_without(result):
                raise await self._connection.refusal(result)
        else:
            reply = self._read(result, tools)
            if self._saw_everything(result, reply, added, tools, first):
                return reply
        self._begin()
        return await self.reply(history, tools)

    def _extend(self, added: Sequence[Message], tools: Sequence[Tool]) -> bytes:
        if self._format:  # after the opening, `added` starts with a reply, so no turn spans two requests
            turns = self._format.prompt(added, () if self._sent else tools)
        else:
            field = None if self._thinking_field in self._refused else self._thinking_field
            turns = [write_message(message, field) for message in added]
        if turns:
            self._request += (b"," if self._sent else b"") + _encode(turns)[1:-1]
        self._sent += len(added)
        return b"".join((self._request, b"]", b"" if self._format else self._shared.encoded(tools), b"}"))

    def _read(self, completion: Completion, tools: Sequence[Tool]) -> Reply:
        choice = completion.body["choices"][0]
        sent, reason = choice["message"], choice.get("finish_reason")
        if reason == "content_filter":
            raise Outage(f"{self._model.base_url}: the server's content filter withheld the reply")
        if (served := completion.body.get("model")) != self._model.name and _differ(self._model.name, served):
            self._connection.warn("name", f"model.name is {self._model.name}, but the replies come from {served!r}")
        self._thinking_field = next((name for name in THINKING_FIELDS if sent.get(name)), self._thinking_field)
        message = read_message(sent, tools, self._format.parse if self._format else recover)
        usage, text = read_usage(completion.body), text_of(sent.get("content"))
        # Some servers give "tool_calls" as the reason for a reply that was cut inside a call.
        at_limit = self._model.max_tokens is not None and (usage.generated or 0) >= self._model.max_tokens
        # vLLM and Ollama end a reply that repeats itself. Ollama then gives no reason.
        repeats = reason == "repetition" or (not reason and completion.body.get("system_fingerprint") == "fp_ollama")
        return Reply(
            message=message,
            raw=text if text != message.content else None,
            truncated=reason == "length" or repeats or (at_limit and any(call.error for call in message.calls)),
            usage=usage,
            format=self._format.name if self._format and self._model.format == "auto" else None,
        )

    def _unparsed(self, problem: Problem, tools: Sequence[Tool]) -> Reply:
        """The model's own turn. Another try would hide its fault, and an outage would never be scored."""
        message = recover(problem.written, tools)
        if not message.calls:
            call = syntax.broken("", problem.written, f"the server could not read the call ({problem.message})")
            message = Message(role="assistant", calls=(call,))
        return Reply(message=message, raw=problem.written or None)

    def _do_without(self, problem: Problem) -> bool:
        words = set(re.findall(r"\w+", problem.message))
        if {"max_tokens", "max_completion_tokens"} <= words - self._refused:
            self._shared.refused.add("max_tokens")
            return True
        named = (_OPTIONAL & words) - self._refused
        for field in named:
            self._shared.refused.add(field)
            self._connection.warn(field, f'the server refuses the field "{field}", so it is left out')
        return bool(named)

    def _saw_everything(
        self, completion: Completion, reply: Reply, added: Sequence[Message], tools: Sequence[Tool], first: bool
    ) -> bool:
        """False if the tools must go into the prompt. Raises `ContextFull` if the server cut the history."""
        shared, before = self._shared, self._last_count
        if first and shared.format and not self._format:
            return False  # another episode has found that the tools are dropped
        shared.called = shared.called or bool(completion.body["choices"][0]["message"].get("tool_calls"))
        if reply.usage.new is None:
            return True
        self._last_count = count = reply.usage.new + (reply.usage.cached or 0)
        texts = [message.content for message in added]
        least = fewest_tokens(texts)
        if first and tools and not self._format and count < least + fewest_tool_tokens(tools):
            if count > most_tokens(texts):
                least = count + 1  # more than the messages and less than the whole: cut, not dropped
            elif not shared.called and count >= least:
                if completion.exact_counts and self._model.format == "auto":
                    shared.format = get_format("prompted")
                    self._connection.warn("tools", f"{_DROPPED}; going on as with model.format=prompted")
                    return False
                shared.doubted = True
        # A template may leave out earlier thinking once the user speaks, so then the count can rightly fall.
        grows = self._format or all(message.role != "user" for message in added)
        if count < least + (before if grows else 0):
            cut = f"the server read only {count} tokens, so it cut the history without saying so"
            if completion.exact_counts:
                self._connection.warn("context", f"{cut}; {_ROOM}")
                raise self._full(cut, first)
            if count < before:  # a gateway's counts may be estimates, which are not enough to fail an episode
                self._connection.warn("context", f"the prompt's token count fell: the history may be cut; {_ROOM}")
        return True

    def _full(self, said: str, first: bool) -> ContextFull:
        message = f"{said.rstrip('.')}; {_ROOM}"
        if first:
            self._connection.warn("context", f"a task's first request does not fit: {message}")
        return ContextFull(message)


def _encode(value: Any) -> bytes:
    """Half of a surrogate pair becomes "?", since tokenizers refuse it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _differ(asked: str, served: Any) -> bool:
    """llama.cpp and SGLang answer to any name. Others add a provider, a revision or a file type to the right one."""
    if not isinstance(served, str):
        return False
    one, other = (re.sub(r"[\W_]|gguf", "", re.split("[:@]", n.lower().split("/")[-1])[0]) for n in (asked, served))
    return one not in other and other not in one
