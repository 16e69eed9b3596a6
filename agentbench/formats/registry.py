"""The tool-call formats by name. They work on text, so no tokenizer is needed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentbench.errors import BadInput, suggest
from agentbench.formats.deepseek import DeepSeek, Dsml
from agentbench.formats.gemma import Gemma
from agentbench.formats.glm import Glm
from agentbench.formats.harmony import Harmony
from agentbench.formats.kimi import Kimi
from agentbench.formats.llama import Llama
from agentbench.formats.minimax import MiniMax
from agentbench.formats.mistral import Mistral
from agentbench.formats.parsing import parse_reply
from agentbench.formats.pythonic import Pythonic
from agentbench.formats.qwen import QwenJson, QwenXml
from agentbench.formats.signatures import signature
from agentbench.formats.syntax import Syntax, call, declaration
from agentbench.records import Message, Tool


@dataclass(frozen=True)
class Format:
    name: str
    syntax: Syntax
    result_template: str = "<tool_response>\n{}\n</tool_response>"  # for a result sent as a user message
    call_end: str | None = None  # the token that ends a turn of calls, where it is not the one that ends an answer

    def parse(self, text: str, tools: Sequence[Tool]) -> Message:
        """Parse a reply. A broken or cut-off call becomes a `Call` with an `error`; one in another format, a repair."""
        return parse_reply(text, tools, self.syntax, _SYNTAXES)

    def prompt(self, history: Sequence[Message], tools: Sequence[Tool]) -> list[dict[str, Any]]:
        """Return only system, user and assistant messages, for templates and servers without native tool calling."""
        messages = [self.as_text(message) for message in self.with_tools(history, tools)]
        return [{"role": message.role, "content": message.content} for message in alternate_roles(messages)]

    def with_tools(self, history: Sequence[Message], tools: Sequence[Tool]) -> list[Message]:
        """Return the history with the tools, and how to call them, appended to its system message."""
        if not tools:
            return list(history)
        if isinstance(self.syntax, Pythonic):
            listing = "\n".join(map(signature, tools))
            text = f"Tools:\n{listing}\nTo call a tool, reply only [name(arg=value)]. When done, answer in plain text."
        else:
            listing = "\n".join(json.dumps(declaration(tool), ensure_ascii=False) for tool in tools)
            example = self.syntax.write([call("tool_name", {"argument": "value"})])
            text = (
                f"You can call these tools:\n<tools>\n{listing}\n</tools>\n\nTo call one, reply like this:\n{example}\n"
                "Its result comes in the next message. When done, answer in plain text."
            )
        if history and history[0].role == "system":
            return [Message(role="system", content=f"{history[0].content}\n{text}"), *history[1:]]
        return [Message(role="system", content=text), *history]

    def as_text(self, message: Message) -> Message:
        """Turn tool calls into assistant text, and a tool result into a user message."""
        if message.role == "tool":
            return Message(role="user", content=self.result_template.format(message.content))
        if not message.calls:
            return message
        content = f"{message.content}\n{self.syntax.write(message.calls)}".lstrip()
        return Message(role="assistant", content=content, thinking=message.thinking)


_QWEN = QwenJson()
_FORMATS = {
    format.name: format
    for format in (
        Format("qwen", _QWEN),
        Format("qwen-xml", QwenXml()),
        Format("smollm3", _QWEN, result_template="{}"),
        Format("glm", Glm(), call_end="<|observation|>"),
        Format("mistral", Mistral()),
        Format("gpt-oss", Harmony(), call_end="<|call|>"),
        Format("deepseek", DeepSeek(fenced=False)),
        Format("deepseek-v3", DeepSeek(fenced=True)),
        Format("deepseek-dsml", Dsml()),
        Format("gemma", Gemma(), call_end="<|tool_response>"),
        Format("kimi", Kimi()),
        Format("minimax", MiniMax()),
        Format("llama", Llama(), call_end="<|eom_id|>"),
        Format("prompted", Pythonic(), result_template="Result: {}"),
    )
}
_SYNTAXES = tuple(dict.fromkeys(format.syntax for format in _FORMATS.values()))
NAMES = tuple(_FORMATS)


def get_format(name: str) -> Format:
    if name not in _FORMATS:
        raise BadInput(f'model.format: unknown format "{name}"; {suggest(name, ("auto", *NAMES))}')
    return _FORMATS[name]


def recover(text: str, tools: Sequence[Tool]) -> Message:
    """Parse a server's reply that has no `tool_calls`. A call that was left in its text counts as a repair."""
    message = parse_reply(text, tools, None, _SYNTAXES if tools else ())
    if any(call.error is None for call in message.calls):
        return message.model_copy(update={"repairs": ("call_in_text", *message.repairs)})
    return message


def alternate_roles(history: Sequence[Message]) -> list[Message]:
    """Merge messages, since many templates take a system message only first, and no two user turns in a row."""
    merged: list[Message] = []
    for message in history:
        if message.role == "system" and merged and merged[-1].role != "system":
            message = Message(role="user", content=message.content)
        if merged and message.role == merged[-1].role and message.role in ("system", "user"):
            message = Message(role=message.role, content=f"{merged.pop().content}\n{message.content}")
        merged.append(message)
    return merged
