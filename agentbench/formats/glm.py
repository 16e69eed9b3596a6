"""GLM's syntax: the tool's name, then `<arg_key>` and `<arg_value>` pairs."""

import re
from collections.abc import Sequence

from agentbench.formats import syntax
from agentbench.formats.syntax import Block
from agentbench.formats.tagged_calls import parse_value, read_tagged, write_tagged
from agentbench.records import Call, Tool

_OPENS = r"<arg_key>\s*(?P<key>[^<>]+?)\s*</arg_key>(?P<tag>\s*<arg_value>)?"
_ARGUMENT = "<arg_key>{}</arg_key>\n<arg_value>{}</arg_value>\n"
_CLOSES = r"</arg_value>(?=\s*(?:<arg_key>|</?tool_call>|\Z))"


class Glm:
    opener = re.compile(r"<tool_call>\s*(?P<name>[\w.-]+)(?=\s*(?:(?P<arguments><arg_key>)|</tool_call>))")

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block | None:
        text, name = opener.string, opener["name"]
        if not opener["arguments"] and not syntax.is_known(name, tools) and (not expected or " " in opener[0]):
            return None  # prose such as "between <tool_call> and </tool_call>"
        try:
            tagged, end = read_tagged(text, opener.end(), _OPENS, _CLOSES, "</tool_call>")
        except ValueError as error:
            return syntax.broken_block(opener, name, str(error), "</tool_call>")
        if any("</arg_key>" in value and "</arg_value>" not in value for _, value, _ in tagged.values()):
            return syntax.broken_block(opener, name, "a value is never closed", "</tool_call>")
        parameters = syntax.parameters_of(name, tools)
        arguments = {key: parse_value(value, key, parameters) for key, (_, value, _) in tagged.items()}
        repairs = ["missing_tag" for opened, _, _ in tagged.values() if not opened["tag"]]
        return Block(end, [syntax.call(name, arguments)], repairs)

    def write(self, calls: Sequence[Call], /) -> str:
        return "\n".join(f"<tool_call>{call.name}\n{write_tagged(call, _ARGUMENT)}</tool_call>" for call in calls)
