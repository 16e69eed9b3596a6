"""The `<invoke>` and `<parameter>` tags of MiniMax M2, which Claude and Step write inside other wrappers."""

import re
from collections.abc import Sequence

from agentbench.formats import syntax
from agentbench.formats.syntax import Block
from agentbench.formats.tagged_calls import parse_value, read_tagged, write_tagged
from agentbench.records import Call, Tool

_NAMESPACE = r"(?:\w{1,20}:)?"
_LIST = rf"{_NAMESPACE}(?:tool|function)_calls?>"
_OPENS = rf"""<{_NAMESPACE}parameter name=["']?(?P<key>[^"'<>]+)["']?>\n?"""
_CLOSES = rf"\n?</{_NAMESPACE}parameter>(?=\s*(?:<{_NAMESPACE}parameter|</{_NAMESPACE}invoke>|\Z))"
_ARGUMENT = '<parameter name="{}">\n{}\n</parameter>\n'


class MiniMax:
    opener = re.compile(
        rf"""(?P<list><{_LIST}\s*)?<(?P<prefix>{_NAMESPACE})invoke name=["']?(?P<name>[^"'<>\s]+)["']?>"""
    )

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block | None:
        text, name = opener.string, opener["name"]
        if not opener["list"] and not syntax.match_next(r"[^\w\s.,]|\Z", text, opener.end()):
            return None  # prose about the tag
        try:
            tagged, end = read_tagged(text, opener.end(), _OPENS, _CLOSES, f"</{_NAMESPACE}invoke>")
            parameters = syntax.parameters_of(name, tools)
            arguments = {key: parse_value(value, key, parameters) for key, (_, value, _) in tagged.items()}
            # A prefix marks another family's tags, whose template may escape values and frame turns in its own way.
            block = Block(end, [syntax.call(name, arguments)], ["other_format"] if opener["prefix"] else [])
        except ValueError as error:
            block = syntax.broken_block(opener, name, str(error), "invoke>")
        return block._replace(end=syntax.match_next(f"</{_LIST}", text, block.end) or block.end)

    def write(self, calls: Sequence[Call], /) -> str:
        bodies = [f'<invoke name="{call.name}">\n{write_tagged(call, _ARGUMENT, "</invoke>")}' for call in calls]
        return "\n".join(["<minimax:tool_call>", *bodies, "</minimax:tool_call>"])
