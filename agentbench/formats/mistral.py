"""Mistral's syntax: `[TOOL_CALLS]name[ARGS]{…}`, and the JSON list that its older models write after the same mark."""

import re
from collections.abc import Sequence

from agentbench.formats import json_calls, syntax
from agentbench.formats.syntax import Block
from agentbench.records import Call, Tool


class Mistral:
    opener = re.compile(
        r"\[TOOL_CALLS\]\s*(?:(?=\[\s*\{|\{)|(?P<name>[\w.-]+)(?:\[CALL_ID\](?P<id>\w*))?(?:\s*\[ARGS\]|(?=\{)))"
    )

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block:
        text = opener.string
        if opener["name"]:
            block = json_calls.read_arguments(opener, opener["name"], "</s>")
            return block._replace(calls=[call.model_copy(update={"id": opener["id"] or ""}) for call in block.calls])
        try:
            return json_calls.read_objects(text, opener.end(), "arguments")
        except ValueError as error:
            return syntax.broken_block(opener, json_calls.guess_name(text, opener.end()), str(error), "</s>")

    def write(self, calls: Sequence[Call], /) -> str:
        return "".join(f"[TOOL_CALLS]{call.name}[ARGS]{call.arguments}" for call in calls)
