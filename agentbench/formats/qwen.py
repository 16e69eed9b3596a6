"""Qwen's two syntaxes: the JSON that Hermes and SmolLM share, and the XML of Qwen3-Coder, Qwen3.5 and Nemotron."""

import re
from collections.abc import Sequence

from agentbench.formats import json_calls, syntax
from agentbench.formats.syntax import Block
from agentbench.formats.tagged_calls import parse_value, read_tagged, write_tagged
from agentbench.records import Call, Tool

_CLOSER = "</tool_call>"
_ARGUMENT = "<parameter={}>\n{}\n</parameter>\n"


class QwenJson:
    opener = re.compile(r"<tool_call>\s*(?=\{|\[\s*\{)")

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block:
        text = opener.string
        start: int | None = opener.end()
        calls: list[Call] = []
        repairs: list[str] = []
        while start is not None:
            try:
                block = json_calls.read_objects(text, start, "arguments")
            except ValueError as error:
                return syntax.broken_block(opener, json_calls.guess_name(text, start), str(error), _CLOSER)
            if calls or text[start] == "[":
                repairs.append("call_list")
            calls += block.calls
            repairs += block.repairs
            start = syntax.match_next(r",?\s*(?=\{)", text, block.end)
        if end := syntax.match_next(_CLOSER, text, block.end):
            return Block(end, calls, repairs)
        if end := syntax.match_next(rf"\}}\s*{_CLOSER}", text, block.end):
            return Block(end, calls, [*repairs, "extra_brace"])
        if syntax.match_next(r"[,\"}\]]", text, block.end):
            return syntax.broken_block(opener, calls[0].name, "invalid JSON: more follows the closing brace", _CLOSER)
        return Block(block.end, calls, [*repairs, "unclosed_call"])

    def write(self, calls: Sequence[Call], /) -> str:
        return "\n".join(f"<tool_call>\n{json_calls.write_object(call, 'arguments')}\n{_CLOSER}" for call in calls)


class QwenXml:
    opener = re.compile(r"(?P<wrapper><tool_call>\s*)?<function=(?P<name>[^<>\s]+)>(?!\s*\{)")

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block | None:
        text, name = opener.string, opener["name"]
        if not (opener["wrapper"] or syntax.match_next("<parameter=|</function>", text, opener.end())):
            return None
        parameters = syntax.parameters_of(name, tools)
        declared = "|".join(map(re.escape, parameters.get("properties") or ())) or "(?!)"
        closes = (
            r"\n?</parameter>(?=\s*(?:<parameter|</function>|</tool_call>|\Z))"
            rf"|(?P<unclosed>\n)(?=<parameter=(?:{declared})>|</function>\s*(?:{_CLOSER}|\Z))"
        )
        try:
            tagged, end = read_tagged(text, opener.end(), r"<parameter=(?P<key>[^<>\n]+)>\n?", closes, "</function>")
        except ValueError as error:
            return syntax.broken_block(opener, name, str(error), _CLOSER)
        repairs = ["unclosed_argument" for _, _, closed in tagged.values() if closed["unclosed"]]
        wrapped = syntax.match_next(_CLOSER, text, end)
        if not (opener["wrapper"] and wrapped):
            repairs.append("unclosed_call" if opener["wrapper"] else "missing_tag")
        arguments = {key: parse_value(value, key, parameters) for key, (_, value, _) in tagged.items()}
        return Block(wrapped or end, [syntax.call(name, arguments)], repairs)

    def write(self, calls: Sequence[Call], /) -> str:
        bodies = [f"<function={call.name}>\n{write_tagged(call, _ARGUMENT, '</function>')}" for call in calls]
        return "\n".join(f"<tool_call>\n{body}\n{_CLOSER}" for body in bodies)
