"""Kimi K2's syntax: an id that holds the tool's name, then JSON, between control tokens."""

import re
from collections.abc import Sequence

from agentbench.formats import json_calls, syntax
from agentbench.formats.syntax import Block
from agentbench.records import Call, Tool

_LIST, _LIST_END = "<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"
_CALL, _CALL_END, _ARGUMENTS = "<|tool_call_begin|>", "<|tool_call_end|>", "<|tool_call_argument_begin|>"


class Kimi:
    opener = re.compile(
        rf"(?:{re.escape(_LIST)}\s*)?{re.escape(_CALL)}\s*"
        rf"(?:functions\.)?(?P<name>[\w.-]+):\d+\s*{re.escape(_ARGUMENTS)}"
    )

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block:
        block = json_calls.read_arguments(opener, opener["name"], _CALL_END)
        return block._replace(end=syntax.match_next(re.escape(_LIST_END), opener.string, block.end) or block.end)

    def write(self, calls: Sequence[Call], /) -> str:
        bodies = [f"functions.{call.name}:{index}{_ARGUMENTS}{call.arguments}" for index, call in enumerate(calls)]
        return _LIST + "".join(_CALL + body + _CALL_END for body in bodies) + _LIST_END
