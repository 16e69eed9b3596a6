"""gpt-oss's harmony: a reply is a series of messages, each on a channel, and one with a recipient is a call."""

import re
from collections.abc import Sequence

from agentbench.formats import json_calls, syntax
from agentbench.formats.syntax import Block
from agentbench.records import Call, Tool

_START = r"(?:<\|start\|>assistant)?"
_HEADER = re.compile(rf"\s*{_START}\s*(?:to=[\w.-]+\s*)?<\|channel\|>")
_BREAK = re.compile(r"<\|(?:end|call|return)\|>\s*(?=<\|start\|>|<\|channel\|>|\Z)")
# What is left where a server has dropped the special tokens.
_STRIPPED = re.compile(r"analysis(.*?)assistant(?:final|(?:commentary|analysis)? (to=[\w.-]+)[ \w]*)", re.S)


class Harmony:
    # The recipient stands before or after the channel, and real calls come on any channel.
    opener = re.compile(
        rf"{_START}(?:<\|channel\|>\w* ?| ?)to=(?P<prefix>functions\.)?(?P<name>[\w.-]+)"
        r"(?:(?:[ \w]|<\|channel\|>|<\|constrain\|>)*+(?:(?P<message><\|message\|>)|\Z))"
    )

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block | None:
        name = opener["name"]
        if "<|" not in opener[0] or (name == "user" and not opener["prefix"]):
            return None
        block = json_calls.read_arguments(opener, name, "<|call|>")
        end = syntax.match_next(r"<\|end\|>", opener.string, block.end) or block.end
        bare = not opener["prefix"] and syntax.is_known(name, tools)
        return Block(end, block.calls, [*block.repairs, *(["missing_namespace"] if bare else [])])

    def write(self, calls: Sequence[Call], /) -> str:
        return "<|end|><|start|>assistant".join(
            f"<|channel|>commentary to=functions.{call.name} <|constrain|>json<|message|>{call.arguments}"
            for call in calls
        )


def split_channels(text: str) -> tuple[str, str] | None:
    """Return the analysis channel and the rest (answers unwrapped, calls intact), or None if it is not harmony."""
    if stripped := _STRIPPED.match(text):
        header = f"<|channel|>commentary {stripped[2]}<|message|>" if stripped[2] else ""
        return stripped[1].strip(), header + text[stripped.end() :]
    if not _HEADER.match(text):
        return None
    thinking, rest = [], []
    for message in _BREAK.split(text):
        header, _, body = message.partition("<|message|>")
        if re.search(r"to=(?!user\b)", header):
            rest.append(message)
        elif "analysis" in header:
            thinking.append(body)
        else:
            rest.append(body)
    return "\n".join(thinking).strip(), "\n".join(rest)
