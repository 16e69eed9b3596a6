"""Gemma 4's syntax: `call:name{key:value}`, which is JSON with bare keys and a token for the quote."""

import json
import re
from collections.abc import Sequence
from typing import Any

from agentbench.formats import literals, syntax
from agentbench.formats.syntax import Block
from agentbench.records import Call, Tool

_QUOTE, _CLOSER = '<|"|>', "<tool_call|>"
_STRING = r'<\|"\|>(?P<string>.*?)<\|"\|>'
_BODY = re.compile(rf"(?P<body>(?:(?>{_STRING})|[^<])*+)<tool_call\|>", re.S)
_TEXT = re.compile(rf'{_STRING}|"(?:[^"\\]|\\.)*"|(?<=[{{,])\s*(?P<key>[^{{}}\[\],:<"]+):', re.S)


class Gemma:
    opener = re.compile(r"<\|tool_call>call:(?P<name>[\w.-]+)(?=\{)")

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block:
        if not (match := _BODY.match(opener.string, opener.end())):
            return syntax.broken_block(opener, opener["name"], syntax.CUT_OFF, _CLOSER)
        try:
            arguments, _ = literals.json_value(_TEXT.sub(_to_json_token, match["body"]))  # some templates write `None`
        except ValueError as error:
            return syntax.broken_block(opener, opener["name"], str(error), _CLOSER)
        return Block(match.end(), [syntax.call(opener["name"], arguments)])

    def write(self, calls: Sequence[Call], /) -> str:
        return "".join(f"<|tool_call>call:{call.name}{_dump(syntax.arguments_of(call))}{_CLOSER}" for call in calls)


def _to_json_token(match: re.Match[str]) -> str:
    if match["key"]:
        return json.dumps(match["key"].strip()) + ":"
    return match[0] if match["string"] is None else json.dumps(match["string"], ensure_ascii=False)


def _dump(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_dump(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_dump, value)) + "]"
    return _QUOTE + value + _QUOTE if isinstance(value, str) else json.dumps(value)
