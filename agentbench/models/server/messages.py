"""Write messages for the Chat Completions API, and turn a server's reply into one, repairing its tool calls."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from agentbench.formats import literals, syntax
from agentbench.formats.chat_messages import MessageParts, split_call
from agentbench.records import Call, Message, Tool

Parse = Callable[[str, Sequence[Tool]], Message]
THINKING_FIELDS = ("reasoning_content", "reasoning")
_LEGAL_NAME = re.compile(r"[\w.-]{1,64}", re.A)
_HARMONY_RESIDUE = re.compile(r"^functions\.|<\|.*", re.S)  # functions.stock<|channel|>commentary


def write_message(message: Message, thinking_field: str | None) -> dict[str, Any]:
    """Write a request's message. Thinking goes back with its calls, in `thinking_field`, which may be `content`."""
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
    fields: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.calls:
        fields["tool_calls"] = [_write_call(call) for call in message.calls]
        if message.thinking and thinking_field == "content":
            fields["content"] = f"<think>\n{message.thinking}\n</think>\n\n{message.content}"
        elif message.thinking and thinking_field:
            fields[thinking_field] = message.thinking
    return fields


def _write_call(call: Call) -> dict[str, Any]:
    # Servers parse the calls in the history, and refuse every later request of an episode that holds a bad one.
    name = call.name if _LEGAL_NAME.fullmatch(call.name) else "invalid_call"
    arguments = "{}" if call.error else call.arguments
    return {"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}}


def read_reply(text: str, parts: MessageParts, tools: Sequence[Tool], parse: Parse) -> Message:
    """Build the assistant's message from its native tool calls or, with none, from those that `parse` finds."""
    parsed = parse(text, tools) if text else Message(role="assistant")
    reasoning, calls, repairs = parts.thinking, parsed.calls, list(parsed.repairs)
    if parts.calls:
        repairs = []  # a copy of a call that is also left in the text is not a second call
        calls = tuple(_repair_call(call, tools, repairs) for call in parts.calls)
    elif not text.strip() and reasoning.rstrip().endswith("</tool_call>"):
        # A reasoning parser takes all of a reply that goes from thinking to a call without `</think>`.
        recovered = parse(reasoning, tools)
        if recovered.calls:
            reasoning, calls, repairs = recovered.content, recovered.calls, ["call_in_thinking"]
    thinking = "\n".join(dict.fromkeys(part for part in (reasoning.strip(), parsed.thinking) if part))
    return Message(
        role="assistant", content=parsed.content, thinking=thinking, calls=calls, repairs=tuple(dict.fromkeys(repairs))
    )


def _repair_call(raw: Any, tools: Sequence[Tool], repairs: list[str]) -> Call:
    """Read a native tool call, and add the name of each repair that it needed to `repairs`."""
    raw_id, name, raw_arguments = split_call(raw if isinstance(raw, dict) else {})
    if not isinstance(name, str) or not name.strip():
        return syntax.broken("", json.dumps(raw), "the call names no tool")
    if not syntax.is_known(name, tools) and syntax.is_known(bare := _HARMONY_RESIDUE.sub("", name).strip(), tools):
        name = bare
        repairs.append("tool_name")
    call_id = str(raw_id or "")
    text = raw_arguments if isinstance(raw_arguments, str) else json.dumps(raw_arguments, ensure_ascii=False)
    if text.strip() in ("", "null"):
        return Call(id=call_id, name=name)
    try:
        arguments, json_repairs = literals.json_value(text)
        if isinstance(arguments, str) and arguments.lstrip().startswith("{"):
            arguments, json_repairs = literals.json_value(arguments)[0], ["quoted_arguments"]
        if not isinstance(arguments, dict):
            raise ValueError("the arguments must be a JSON object")
    except ValueError as error:
        return Call(id=call_id, name=name, arguments=text, error=str(error))
    call = syntax.call(name, arguments, call_id)
    repairs += json_repairs
    return call if json_repairs or call.error else Call(id=call_id, name=name, arguments=text)
