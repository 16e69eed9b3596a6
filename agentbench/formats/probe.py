"""Detect what a chat template supports by rendering small conversations through it, never from its name or hash."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentbench.formats.registry import NAMES, get_format
from agentbench.formats.syntax import arguments_of, declaration
from agentbench.records import Tool

ChatMessage = dict[str, Any]
Render = Callable[[list[ChatMessage], list[dict[str, Any]] | None, bool], str]  # messages, tools, add_generation_prompt

# Sentinels: no template contains them, and every template passes them through unchanged.
QUESTION, THINKING, ANSWER, RESULT = "QzAsked", "QzThought", "QzSaid", "QzReturned"
_TOOL = Tool(
    name="qz_tool",
    description="QzDescribed",
    parameters={"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}, "required": []},
)
_USER = {"role": "user", "content": QUESTION}


@dataclass(frozen=True)
class Capabilities:
    """What a template does with tools. The defaults describe one that knows nothing of them."""

    format: str = "prompted"
    lists_tools: bool = False
    writes_calls: bool = False
    parallel_calls: bool = True
    writes_results: bool = False


def detect_capabilities(render: Render) -> Capabilities:
    opening = _try_render(render, [_USER], [declaration(_TOOL)])
    listed = _TOOL.description in opening
    if name := _detect_format(render, 1):
        parallel = not listed or _detect_format(render, 2) == name
        return Capabilities(name, lists_tools=listed, writes_calls=listed, parallel_calls=parallel, writes_results=True)
    if name := _detect_format(render, 2, as_text=True):
        # DeepSeek's older templates list no tools, and some leave a turn with one call open.
        return Capabilities(name, lists_tools=listed, writes_results=True)
    if listed and "<tool_call>" in opening and '"arguments"' in opening:  # it asks for calls that it then drops
        return Capabilities("smollm3", lists_tools=True)
    return Capabilities()


def supports_system_role(render: Render) -> bool:
    return ANSWER in _try_render(render, [{"role": "system", "content": ANSWER}, _USER], None)


def text_around_answer(render: Render, thinking: str, last: bool) -> tuple[str, str]:
    """Return the text that the template puts between a question and its answer, and after the answer."""
    messages = [_USER, {"role": "assistant", "content": ANSWER} | ({"reasoning_content": thinking} if thinking else {})]
    text = _try_render(render, messages if last else [*messages, {"role": "user", "content": RESULT}], None, False)
    before, _, after = text.partition(QUESTION)[2].partition(ANSWER)
    return before, after.partition(RESULT)[0]


def _detect_format(render: Render, count: int, as_text: bool = False) -> str | None:
    """Have the template render `count` calls, and return the format that parses them back with no repair."""
    expected = [{"key": f"{ANSWER}{index}"} for index in range(count)]
    calls = [
        {
            "id": f"call{index:05}",
            "type": "function",
            "function": {"name": _TOOL.name, "arguments": json.dumps(arguments) if as_text else arguments},
        }
        for index, arguments in enumerate(expected)
    ]
    results = [{"role": "tool", "content": RESULT, "tool_call_id": call["id"], "name": _TOOL.name} for call in calls]
    turn = {"role": "assistant", "content": "", "tool_calls": calls}
    text = _try_render(render, [_USER, turn, *results], [declaration(_TOOL)]).partition(QUESTION)[2]
    if RESULT not in text:
        return None
    for name in NAMES:
        syntax = get_format(name).syntax
        # Each opener is read as if the reply began there, since unmarked JSON is a call only at the start.
        openers = [syntax.opener.match(text[match.start() :]) for match in syntax.opener.finditer(text)]
        blocks = [block for opener in openers if opener and (block := syntax.read(opener, [_TOOL], True))]
        parsed = [arguments_of(call) for block in blocks if not block.repairs for call in block.calls if not call.error]
        if parsed == expected:
            return name
    return None


def _try_render(
    render: Render, messages: list[ChatMessage], tools: list[dict[str, Any]] | None, add_prompt: bool = True
) -> str:
    try:
        return render(messages, tools, add_prompt)
    except Exception:  # a template is a program, and refuses what it does not know with any kind of error
        return ""
