"""Llama 3's syntax: bare JSON, `<|python_tag|>` before it, or `<function=name>` around the arguments."""

import re
from collections.abc import Sequence

from agentbench.formats import json_calls, literals, syntax
from agentbench.formats.syntax import Block
from agentbench.records import Call, Tool

_OBJECT = r"""(?:\[\s*)?\{\s*["'](?:name|type|function|parameters|arguments|id)["']\s*:"""
_ARGUMENTS = re.compile(r"""["'](?:parameters|arguments)["']\s*:""")


class Llama:
    opener = re.compile(rf"<function=(?P<name>[^<>\s]+)>(?=\s*\{{)|(?P<tag><\|python_tag\|>\s*)?(?P<json>{_OBJECT})")

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block | None:
        if opener["name"]:
            return json_calls.read_arguments(opener, opener["name"], "</function>")
        text, end = opener.string, opener.start("json")
        nested = text[max(0, end - 200) : end].rstrip().endswith(("[", ",", '":'))  # part of a larger JSON answer
        if not opener["tag"] and (nested or not syntax.starts_standalone(text, end)):
            return None
        calls: list[Call] = []
        repairs: list[str] = []
        start: int | None = end
        while start is not None:
            end = literals.split_items(text, start)[1] or len(text)
            raw = text[start:end]
            try:
                block = json_calls.read_objects(text, start, "parameters")
            except ValueError as error:
                block = Block(end, [syntax.broken(json_calls.guess_name(raw), raw, str(error))])
            if not opener["tag"] and not _is_call_attempt(raw, block.calls, tools, expected):
                return None
            calls += block.calls
            repairs += block.repairs
            start = syntax.match_next(rf"[;,]?\s*(?={_OBJECT})", text, end)
        if closed := syntax.match_next("</tool_call>", text, end):
            return Block(closed, calls, [*repairs, "missing_tag"])
        end = syntax.match_next(";", text, end) or end
        certain = opener["tag"] or (expected and opener.start() == 0)
        return Block(end, calls, repairs) if certain or syntax.ends_standalone(text, opener.start(), end) else None

    def write(self, calls: Sequence[Call], /) -> str:
        return "; ".join(json_calls.write_object(call, "parameters") for call in calls)


def _is_call_attempt(raw: str, calls: Sequence[Call], tools: Sequence[Tool], expected: bool) -> bool:
    """Tell a bare call from a JSON answer: no tag marks it, so it must have a call's keys and no others."""
    known = any(syntax.is_known(call.name, tools) for call in calls)
    if not _ARGUMENTS.search(raw):
        return expected and known and not raw.endswith(("}", "]"))  # cut off after the name
    try:
        value = literals.json_value(raw)[0]
    except ValueError:
        return known
    objects = value if isinstance(value, list) else [value]
    shaped = all(isinstance(item, dict) and item.keys() <= json_calls.CALL_KEYS | {"function"} for item in objects)
    return shaped and (known or (expected and not any(call.error for call in calls)))
