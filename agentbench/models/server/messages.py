"""Records to and from the Chat Completions API, in the dialects that servers really speak."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from agentbench.formats import literals, syntax
from agentbench.records import Call, Message, Tool, Usage

Parse = Callable[[str, Sequence[Tool]], Message]
THINKING_FIELDS = ("reasoning_content", "reasoning")
_LEGAL_NAME = re.compile(r"[\w.-]{1,64}", re.A)
_HARMONY_RESIDUE = re.compile(r"^functions\.|<\|.*", re.S)  # functions.stock<|channel|>commentary


def write_message(message: Message, thinking_field: str | None) -> dict[str, Any]:
    """Thinking goes back with the calls that it led to: in `thinking_field`, which may be `content`."""
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
    written: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.calls:
        written["tool_calls"] = [_write_call(call) for call in message.calls]
        if message.thinking and thinking_field == "content":
            written["content"] = f"<think>\n{message.thinking}\n</think>\n\n{message.content}"
        elif message.thinking and thinking_field:
            written[thinking_field] = message.thinking
    return written


def _write_call(call: Call) -> dict[str, Any]:
    # Servers parse the calls in the history, and refuse every later request of an episode that holds a bad one.
    name = call.name if _LEGAL_NAME.fullmatch(call.name) else "invalid_call"
    arguments = "{}" if call.error else call.arguments
    return {"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}}


def text_of(content: Any, kind: str = "text") -> str:
    """Content is text, null, or a list of typed parts."""
    if isinstance(content, dict):
        return text_of(content.get(kind)) if content.get("type", kind) == kind else ""
    if isinstance(content, list):
        return "".join(text_of(part, kind) for part in content)
    return "" if content is None or kind != "text" else str(content)


def read_message(sent: dict[str, Any], tools: Sequence[Tool], parse: Parse) -> Message:
    text = text_of(sent.get("content")) or text_of(sent.get("refusal"))
    parsed = parse(text, tools) if text else Message(role="assistant")
    apart = text_of(sent.get("reasoning_content") or sent.get("reasoning")) or text_of(sent.get("content"), "thinking")
    calls, repairs = parsed.calls, list(parsed.repairs)
    if native := sent.get("tool_calls") or sent.get("function_call"):
        repairs = []  # a copy of a call that is also left in the text is not a second call
        calls = tuple(_read_call(call, tools, repairs) for call in (native if isinstance(native, list) else [native]))
    elif not text.strip() and apart.rstrip().endswith("</tool_call>"):
        # A reasoning parser takes all of a reply that goes from thinking to a call without `</think>`.
        inside = parse(apart, tools)
        if inside.calls:
            apart, calls, repairs = inside.content, inside.calls, ["call_in_thinking"]
    thinking = "\n".join(dict.fromkeys(part for part in (apart.strip(), parsed.thinking) if part))
    return Message(
        role="assistant", content=parsed.content, thinking=thinking, calls=calls, repairs=tuple(dict.fromkeys(repairs))
    )


def _read_call(sent: Any, tools: Sequence[Tool], repairs: list[str]) -> Call:
    function = sent.get("function", sent) if isinstance(sent, dict) else None
    if not isinstance(function, dict) or not isinstance(name := function.get("name"), str) or not name.strip():
        return syntax.broken("", json.dumps(sent), "the call names no tool")
    if not syntax.is_known(name, tools) and syntax.is_known(bare := _HARMONY_RESIDUE.sub("", name).strip(), tools):
        name = bare
        repairs.append("tool_name")
    call_id, given = str(sent.get("id") or ""), function.get("arguments")
    written = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    if written.strip() in ("", "null"):
        return Call(id=call_id, name=name)
    try:
        arguments, mended = literals.json_value(written)
        if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
            arguments, mended = literals.json_value(arguments)[0], ["quoted_arguments"]
        if not isinstance(arguments, dict):
            raise ValueError("the arguments must be a JSON object")
    except ValueError as error:
        return Call(id=call_id, name=name, arguments=written, error=str(error))
    call = syntax.call(name, arguments, call_id)
    repairs += mended
    return call if mended or call.error else Call(id=call_id, name=name, arguments=written)


def read_usage(body: dict[str, Any]) -> Usage:
    prompt = _count(body, "usage", "prompt_tokens") or None  # no prompt is empty, so 0 stands for not counted
    generated = _count(body, "usage", "completion_tokens")
    if prompt is None:
        return Usage(generated=generated or None)
    for path in (
        ("usage", "prompt_tokens_details", "cached_tokens"),
        ("usage", "prompt_cache_hit_tokens"),  # DeepSeek
        ("timings", "cache_n"),  # llama.cpp
    ):
        if (cached := _count(body, *path)) is not None and cached <= prompt:
            return Usage(new=prompt - cached, cached=cached, generated=generated)
    return Usage(new=prompt, generated=generated)


def _count(value: Any, *path: str) -> int | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**53 else None
