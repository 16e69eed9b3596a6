"""DeepSeek's three syntaxes: fenced JSON (V3, R1), plain JSON (V3.1), and the tags of DSML (V3.2 and later)."""

import json
import re
from collections.abc import Sequence

from agentbench.formats import json_calls, literals, syntax
from agentbench.formats.syntax import Block
from agentbench.formats.tagged_calls import format_value, read_tagged
from agentbench.records import Call, Tool

_LIST, _LIST_END = "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"
_CALL, _CALL_END, _SEPARATOR = "<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>", "<｜tool▁sep｜>"
_DSML = "｜DSML｜ ?"
_DSML_LIST = rf"{_DSML}(?:function_|tool_)?calls>"


class DeepSeek:
    def __init__(self, fenced: bool) -> None:
        self._fenced = fenced
        header = rf"function{_SEPARATOR}(?P<name>[\w.-]+)\s*(?:```(?:json)?)?"
        if not fenced:
            header = rf"\s*(?P<name>[\w.-]+)\s*{_SEPARATOR}(?=\s*(?:[{{<]|\Z))"
        self.opener = re.compile(rf"(?:{_LIST}\s*)?{_CALL}{header}")

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block:
        block = json_calls.read_arguments(opener, opener["name"], _CALL_END)
        end = syntax.match_next(rf"(?:```\s*)?(?:{_CALL_END}\s*)?(?:{_LIST_END})?", opener.string, block.end)
        return block._replace(end=end or block.end)

    def write(self, calls: Sequence[Call], /) -> str:
        if self._fenced:
            bodies = [f"function{_SEPARATOR}{call.name}\n```json\n{call.arguments}\n```" for call in calls]
        else:
            bodies = [f"{call.name}{_SEPARATOR}{call.arguments}" for call in calls]
        return _LIST + ("\n" if self._fenced else "").join(_CALL + body + _CALL_END for body in bodies) + _LIST_END


class Dsml:
    opener = re.compile(rf'(?:<{_DSML_LIST}\s*)?<{_DSML}invoke name="(?P<name>[^"]+)">')

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block:
        text, name = opener.string, opener["name"]
        opens = rf'<{_DSML}parameter name="(?P<key>[^"]+)" string="(?P<string>true|false)">'
        closes = rf"</{_DSML}parameter>(?=\s*(?:</?{_DSML}|\Z))"
        try:
            arguments, end = read_tagged(text, opener.end(), opens, closes, rf"</{_DSML}invoke>")
            values = {
                key: (value, []) if opened["string"] == "true" else literals.json_value(value)
                for key, (opened, value, _) in arguments.items()
            }
            call = syntax.call(name, {key: value for key, (value, _) in values.items()})
            block = Block(end, [call], [repair for _, repairs in values.values() for repair in repairs])
        except ValueError as error:
            block = syntax.broken_block(opener, name, str(error), "invoke>")
        return block._replace(end=syntax.match_next(f"</{_DSML_LIST}", text, block.end) or block.end)

    def write(self, calls: Sequence[Call], /) -> str:
        lines = ["<｜DSML｜ calls>"]
        for call in calls:
            lines.append(f'<｜DSML｜ invoke name="{call.name}">')
            for key, value in syntax.arguments_of(call).items():
                attributes = f'name="{key}" string="{json.dumps(isinstance(value, str))}"'
                lines.append(f"<｜DSML｜ parameter {attributes}>{format_value(value)}</｜DSML｜ parameter>")
            lines.append("</｜DSML｜ invoke>")
        return "\n".join([*lines, "</｜DSML｜ calls>"])
