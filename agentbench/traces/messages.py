"""Reads one message, in the dialect of OpenAI, Anthropic, Bedrock, pi, Inspect, OpenTelemetry or the Hub.

They differ in the names of their keys, and in whether calls and results stand beside the content or inside it.
"""

from collections.abc import Mapping
from typing import Any, get_args

from agentbench.errors import suggest
from agentbench.inputs.json_text import json_or_text
from agentbench.models.server.messages import read_usage as read_server_usage
from agentbench.records import Call, Message, Reply, Status, Usage
from agentbench.traces.assembly import Turn, flagged, result
from agentbench.traces.fields import call_of, text_of, usage_of

_ROLES = {
    "system": "system", "developer": "system", "user": "user", "human": "user",
    "assistant": "assistant", "ai": "assistant", "model": "assistant",
    "tool": "tool", "function": "tool", "toolresult": "tool",
}  # fmt: skip
_THINKING = {"thinking", "reasoning", "redacted_thinking"}
_CALLS = {"tool_use", "server_tool_use", "mcp_tool_use", "toolCall", "toolUse", "tool_call", "server_tool_call"}
_CUT = {"length", "max_tokens", "model_length"}


def turns_of(messages: Any) -> list[Turn]:
    if not isinstance(messages, list | tuple):
        raise ValueError(f"expected a list of messages, found {repr(messages)[:40]}")
    return [turn for message in messages for turn in read_message(message)]


def read_message(message: Any, usage: Usage | None = None) -> list[Turn]:
    """The turns in a message: itself, and any tool results that it carries."""
    if hasattr(message, "model_dump"):  # what a client library returned
        message = message.model_dump()
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise ValueError(f'a message needs a "role", but found {repr(message)[:60]}')
    if (role := _ROLES.get(message["role"].strip().lower())) is None:
        raise ValueError(f'unknown role "{message["role"][:40]}"; {suggest(message["role"], set(_ROLES.values()))}')
    content = _first(message, "parts", "content", "refusal")
    parts = [_typed(part) for part in content] if isinstance(content, list) else []
    results = [_result(part) for part in parts if _is_result(part)]
    if role == "tool":
        return [*(results or [_result(message)])]
    said = [part for part in parts if not _is_result(part) and _kind(part) not in _THINKING | _CALLS]
    text = "\n".join(filter(None, map(text_of, said))) if parts else text_of(content)
    if role != "assistant":
        return [*results, *([Message.model_validate({"role": role, "content": text})] if text or not results else [])]
    inside = [part for part in parts if _kind(part) in _CALLS]
    beside = json_or_text(_first(message, "tool_calls", "toolCalls")) or filter(None, [message.get("function_call")])
    reply = Reply(
        message=Message(
            role="assistant",
            content=text,
            thinking=_thinking(message, parts),
            calls=tuple(map(_call, [*inside, *beside])),
        ),
        truncated=_first(message, "finish_reason", "stop_reason", "stopReason") in _CUT,
        usage=usage or read_usage(message.get("usage")),
    )
    return [reply, *results, *(_result(part) for part in inside if "result" in part)]  # Inspect's server-side tools


def read_usage(usage: Mapping[str, Any] | None) -> Usage:
    """OpenAI counts cached tokens in the prompt. Anthropic and pi count reads and writes of the cache apart."""
    if not usage:
        return Usage()
    generated = _first(usage, "completion_tokens", "output_tokens", "output")
    if "cached_tokens" in usage:  # ATIF
        return usage_of(usage.get("prompt_tokens"), usage["cached_tokens"], generated)
    if "prompt_tokens" in usage:
        return read_server_usage({"usage": usage})
    new = _first(usage, "input_tokens", "input")
    written = _first(usage, "cache_creation_input_tokens", "cacheWrite") or 0
    cached = _first(usage, "cache_read_input_tokens", "cacheRead")
    return Usage(new=None if new is None else new + written, cached=cached, generated=generated)


def _first(data: Mapping[str, Any], *keys: str) -> Any:
    return next((data[key] for key in keys if data.get(key) is not None), None)


def _typed(part: Any) -> Any:
    """Bedrock wraps a part in its type."""
    wrapper = next((key for key in ("toolUse", "toolResult") if isinstance(part, dict) and key in part), None)
    return {**part[wrapper], "type": wrapper} if wrapper else part


def _kind(part: Any) -> str:
    return str(part.get("type")) if isinstance(part, dict) else ""


def _is_result(part: Any) -> bool:
    return _kind(part).endswith(("tool_result", "toolResult", "tool_call_response"))


def _thinking(message: Mapping[str, Any], parts: list[Any]) -> str:
    thoughts = [
        part.get("summary") if part.get("redacted") else _first(part, "thinking", "reasoning", "content", "text")
        for part in parts
        if _kind(part) in _THINKING
    ]
    beside = _first(message, "reasoning_content", "reasoningContent", "reasoning", "thinking")
    return "\n".join(filter(None, map(text_of, [beside, *thoughts])))


def _call(call: Mapping[str, Any]) -> Call:
    function = call.get("function") or call.get("custom")
    spec = function if isinstance(function, Mapping) else call
    name = function if isinstance(function, str) else spec.get("name")
    arguments = _first(spec, "arguments", "input", "args", "server_tool_call")
    if "custom" in call and isinstance(arguments, str):  # OpenAI's custom tools take free text
        arguments = {"input": arguments}
    return call_of(_first(call, "id", "toolUseId"), name, arguments, call.get("parse_error"))


def _result(data: Mapping[str, Any]) -> Message:
    call_id = _first(data, "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
    text = text_of(_first(data, "content", "response", "result", "server_tool_call_response"))
    status = data.get("status") if data.get("status") in get_args(Status) else None
    return result(call_id, text, status or flagged(_first(data, "is_error", "isError", "error")))
