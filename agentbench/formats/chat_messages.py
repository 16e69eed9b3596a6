"""Take apart a chat message from OpenAI, Anthropic, Bedrock, pi, Inspect, OpenTelemetry or the Hub.

The dialects differ in the names of their keys, and in whether tool calls and results stand beside the content or
inside it. A server's reply and an imported trace both start here: the server backend then repairs the calls, and the
importer keeps them as they were written.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from agentbench.inputs.json_text import json_or_text

_THINKING_KEYS = ("reasoning_content", "reasoningContent", "reasoning", "thinking")
_THINKING_TYPES = {"thinking", "reasoning", "redacted_thinking"}
_CALL_TYPES = {"tool_use", "server_tool_use", "mcp_tool_use", "toolCall", "toolUse", "tool_call", "server_tool_call"}
_RESULT_SUFFIXES = ("tool_result", "toolResult", "tool_call_response")
_MEDIA_TYPES = {"image", "image_url", "input_image", "audio", "input_audio", "video", "file", "document", "blob", "uri"}


class MessageParts(NamedTuple):
    content: list[Any]  # text and media
    thinking: str
    calls: list[Any]
    results: list[Any]


def split_message(message: Mapping[str, Any]) -> MessageParts:
    """Sort a message's parts by kind. Nothing is validated, so a malformed message raises no error here."""
    content = first_value(message, "parts", "content")
    if content in (None, "", []):
        content = message.get("refusal")
    visible, calls, results = [], [], []
    thoughts = [message[key] for key in _THINKING_KEYS if message.get(key)][:1]
    parts: list[Any] = content if isinstance(content, list) else [content_text(content)]
    for part in parts:
        kind = str(part.get("type")) if isinstance(part, dict) else ""
        for wrapper in ("toolUse", "toolResult"):  # Bedrock wraps a part in its type
            if kind and isinstance(part.get(wrapper), dict):
                kind, part = wrapper, part[wrapper]
        if kind.endswith(_RESULT_SUFFIXES):
            results.append(part)
        elif kind in _CALL_TYPES:
            calls.append(part)
        elif kind in _THINKING_TYPES:
            keys = ("summary",) if part.get("redacted") else ("thinking", "reasoning", "content", "text")
            thoughts.append(first_value(part, *keys))
        else:
            visible.append(part)
    if listed := json_or_text(first_value(message, "tool_calls", "toolCalls")) or message.get("function_call"):
        calls += listed if isinstance(listed, list | tuple) else [listed]
    return MessageParts(visible, "\n".join(dict.fromkeys(filter(None, map(content_text, thoughts)))), calls, results)


def split_call(call: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """Return a tool call's id, name and arguments, as they were written."""
    function = call.get("function") or call.get("custom")
    spec = function if isinstance(function, Mapping) else call
    arguments = first_value(spec, "arguments", "input", "args", "server_tool_call")
    if "custom" in call and isinstance(arguments, str):  # OpenAI's custom tools take free text
        arguments = {"input": arguments}
    return first_value(call, "id", "toolUseId"), function if isinstance(function, str) else spec.get("name"), arguments


def content_text(content: Any) -> str:
    """Return content as text. Media becomes a placeholder such as `[image]`, and other data compact JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    parts = content if isinstance(content, list) else [content]
    texts = [_media_placeholder(part) or part_text(part) for part in parts]
    if None in texts or not any(isinstance(part, dict) for part in parts):
        return compact_json(content) if parts else ""
    return "\n".join(text for text in texts if text)


def part_text(part: Any) -> str | None:
    """Return a text part's text, or None for any other part."""
    if not isinstance(part, dict):
        return part if isinstance(part, str) else None
    # Bedrock's text parts have no type.
    is_text = part.get("type") in ("text", "input_text", "output_text", "refusal") or part.keys() == {"text"}
    text = part.get("text", part.get("content", part.get("refusal")))
    return text if is_text and isinstance(text, str) else None


def _media_placeholder(part: Any) -> str | None:
    kind = str(part.get("type")) if isinstance(part, dict) else ""
    # A tool's own data may say {"type": "file", "name": …}: only a part that carries its payload is media.
    if kind in _MEDIA_TYPES and part.keys() & {kind, "source", "data", "image_url", "modality", "file_id"}:
        return f"[{kind.removeprefix('input_').removesuffix('_url')}]"
    return None


def first_value(data: Mapping[str, Any], *keys: str) -> Any:
    return next((data[key] for key in keys if data.get(key) is not None), None)


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
