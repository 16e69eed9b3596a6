"""Turn a trace's chat messages into turns: replies, tool results and other messages."""

from collections.abc import Mapping
from typing import Any, get_args

from agentbench.errors import suggest
from agentbench.formats.chat_messages import content_text, first_value, split_call, split_message
from agentbench.formats.endings import classify_ending
from agentbench.formats.usage import read_usage
from agentbench.records import Message, Reply, Status, Usage
from agentbench.traces.assembly import Turn, status_from_flag, tool_result
from agentbench.traces.fields import build_call

_ROLES = {
    "system": "system", "developer": "system", "user": "user", "human": "user",
    "assistant": "assistant", "ai": "assistant", "model": "assistant",
    "tool": "tool", "function": "tool", "toolresult": "tool",
}  # fmt: skip
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason")


def read_messages(messages: Any) -> list[Turn]:
    if not isinstance(messages, list | tuple):
        raise ValueError(f"expected a list of messages, found {repr(messages)[:40]}")
    return [turn for message in messages for turn in read_message(message)]


def read_message(message: Any, usage: Usage | None = None) -> list[Turn]:
    """Return the turns in a message: the message itself, and any tool results that it carries."""
    if hasattr(message, "model_dump"):  # what a client library returned
        message = message.model_dump()
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise ValueError(f'a message needs a "role", but found {repr(message)[:60]}')
    if (role := _ROLES.get(message["role"].strip().lower())) is None:
        raise ValueError(f'unknown role "{message["role"][:40]}"; {suggest(message["role"], set(_ROLES.values()))}')
    parts = split_message(message)
    results = [_read_result(part) for part in parts.results]
    if role == "tool":
        return [*(results or [_read_result(message)])]
    text = "\n".join(filter(None, map(content_text, parts.content)))
    if role != "assistant":
        return [*results, *([Message.model_validate({"role": role, "content": text})] if text or not results else [])]
    calls = tuple(build_call(*split_call(call), call.get("parse_error")) for call in parts.calls)
    reply = Reply(
        message=Message(role="assistant", content=text, thinking=parts.thinking, calls=calls),
        truncated=classify_ending(finish_reason(message)) == "truncated",
        usage=usage or read_usage(first_value(message, "usage", "usage_metadata", "usageMetadata")),
    )
    # Inspect keeps a server-side tool's result in the content part that holds the call.
    inline = [call for call in parts.calls if "result" in call and call.get("type") not in (None, "function")]
    return [reply, *results, *map(_read_result, inline)]


def provider_failure(reason: Any) -> str | None:
    """Return an outage's error, if this finish reason says that the provider broke off or withheld the reply."""
    return f'the server ended the reply with "{reason[:80]}"' if classify_ending(reason) == "failed" else None


def finish_reason(message: Mapping[str, Any]) -> Any:
    return first_value(message, *_FINISH_KEYS)


def _read_result(data: Mapping[str, Any]) -> Message:
    call_id = first_value(data, "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
    text = content_text(first_value(data, "content", "response", "result", "server_tool_call_response"))
    status = data.get("status") if data.get("status") in get_args(Status) else None
    return tool_result(call_id, text, status or status_from_flag(first_value(data, "is_error", "isError", "error")))
