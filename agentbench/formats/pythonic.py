"""Calls as a Python list, `[get_order(order_id=1234)]`: the shortest syntax, and the `prompted` format's."""

import re
from collections.abc import Sequence
from typing import Any

from agentbench.formats import literals, syntax
from agentbench.formats.signatures import literal
from agentbench.formats.syntax import Block, broken
from agentbench.records import Call, Tool

# Names are matched here and not by `ast`, since tools are called `get-order` and parameters `from`.
_HEAD = re.compile(r"([\w.-]+)\(")
_KEYWORD = re.compile(r"([^\s=\"'(){},]+)\s*=(?!=)\s*(.*)", re.S)
# LFM2, Llama 4 and OLMo 3 put marks around the same syntax.
_WRAPPER = r"<\|tool_call_start\|>|<\|python_start\|>|<\|python_tag\|>|<function_calls>|<tool_call>"
_WRAPPER_END = r"<\|tool_call_end\|>|<\|python_end\|>|</function_calls>|</tool_call>"


class Pythonic:
    opener = re.compile(rf"(?:(?P<wrapper>{_WRAPPER})\s*|(?=\[)|\A)(?P<list>\[\s*)?(?P<name>[\w.-]+)\(")

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block | None:
        if not opener["wrapper"] and not _begins_as_call(opener, tools, expected):
            return None
        text, repairs = opener.string, list[str]()
        if opener["list"]:
            items, closed = literals.split_items(text, opener.start("list"))
        else:
            items, closed = _split_unbracketed(text, opener.start("name"))
            repairs.append("missing_brackets")
        end = closed or len(text)
        if opener["wrapper"]:
            end = syntax.match_next(_WRAPPER_END, text, end) or end
            repairs.append("wrapped_call")
        elif not _ends_as_call(opener, end, expected):
            return None
        calls = [_read_call(item, tools, repairs) for item in items]
        if closed is None and calls[-1].error is None:
            repairs.append("unclosed_call")
        return Block(end, calls, repairs)

    def write(self, calls: Sequence[Call], /) -> str:
        return f"[{', '.join(map(_write_call, calls))}]"


def _split_unbracketed(text: str, position: int) -> tuple[list[str], int | None]:
    """Split calls that stand one to a line, with no list around them."""
    items: list[str] = []
    while head := re.compile(rf"\s*{_HEAD.pattern}").match(text, position):
        end = literals.split_items(text, head.end() - 1)[1]
        items.append(text[head.start(1) : end])
        if end is None:
            return items, None
        position = end
    return items, position


def _begins_as_call(opener: re.Match[str], tools: Sequence[Tool], expected: bool) -> bool:
    if not syntax.starts_standalone(opener.string, opener.start()):
        return False
    # `[sin(x)]` is an answer, but `[get_ordr(order_id=1)]` is a call of a tool that does not exist.
    named = syntax.match_next(r"\)|[\w-]+\s*=(?!=)", opener.string, opener.end()) is not None
    return syntax.is_known(opener["name"], tools) or (expected and named and bool(opener["list"]))


def _ends_as_call(opener: re.Match[str], end: int, expected: bool) -> bool:
    text = opener.string
    if not opener["list"]:
        return end == len(text)
    if text.startswith("(", end):  # a Markdown link
        return False
    return (expected and opener.start() == 0) or syntax.ends_standalone(text, opener.start(), end)


def _read_call(text: str, tools: Sequence[Tool], repairs: list[str]) -> Call:
    if not (head := _HEAD.match(text)):
        return broken("", text, "expected name(arg=value)")
    name = head[1]
    items, end = literals.split_items(text, head.end() - 1)
    if end is None:
        return broken(name, text, "a bracket or a quote is never closed")
    if end < len(text) or not text.endswith(")"):
        return broken(name, text, "expected name(arg=value)")
    positional_names = list(syntax.parameters_of(name, tools).get("properties") or ())
    arguments: dict[str, Any] = {}
    call_repairs: list[str] = []
    for index, item in enumerate(items):
        if keyword := _KEYWORD.fullmatch(item):
            key, raw, positional_names = keyword[1], keyword[2], []
        elif index < len(positional_names) and not item.startswith("{"):  # a dict could as well hold all the arguments
            key, raw = positional_names[index], item
            call_repairs.append("positional_arguments")
        else:
            return broken(name, text, "each argument needs a name, as in arg=value")
        if key in arguments:
            return broken(name, text, f"{key!r} is given twice")
        try:
            arguments[key], value_repairs = literals.parse_python(raw)
        except ValueError:
            return broken(name, text, f"the value of {key!r} is not a literal; text needs quotes")
        call_repairs += value_repairs
    repairs += call_repairs
    return syntax.call(name, arguments)


def _write_call(call: Call) -> str:
    if call.error:
        return call.arguments.removesuffix("]")
    arguments = ", ".join(f"{key}={literal(value)}" for key, value in syntax.arguments_of(call).items())
    return f"{call.name}({arguments})"
