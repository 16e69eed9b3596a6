"""The `Syntax` protocol that each tool-call format implements, and the functions that their parsers share."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from agentbench.inputs.json_text import json_or_text
from agentbench.records import Call, Tool

CUT_OFF = "the call is cut off"


class Block(NamedTuple):
    """A span of a reply that holds one or more calls, valid or broken."""

    end: int
    calls: Sequence[Call]
    repairs: Sequence[str] = ()


class Reader(Protocol):
    """Finds calls in text."""

    opener: re.Pattern[str]  # matches wherever a block may begin

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block | None:
        """Parse a block, or return None if it only looks like one. `expected`: the model was asked for this syntax."""


class Syntax(Reader, Protocol):
    """One way to write calls as text."""

    def write(self, calls: Sequence[Call], /) -> str: ...


def call(name: str, arguments: dict[str, Any], id: str = "") -> Call:
    try:
        text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
        (name + text).encode()  # half of a surrogate pair could not be stored
    except (TypeError, ValueError):
        return broken("", ascii({name: arguments}), "an argument is not a JSON value")
    return Call(id=id, name=name, arguments=text)


def broken(name: str, raw: str, error: str) -> Call:
    return Call(name=name, arguments=raw.strip(), error=error)


def broken_block(opener: re.Match[str], name: str, error: str, closer: str) -> Block:
    """Return a broken call that ends at its closing tag or at the next call, so that its neighbours survive."""
    text = opener.string
    following = opener.re.search(text, opener.end())
    limit = following.start() if following else len(text)
    closed = text.find(closer, opener.end(), limit)
    raw = text[opener.end() : limit if closed < 0 else closed]
    return Block(limit if closed < 0 else closed + len(closer), [broken(name, raw, error)])


def match_next(pattern: str, text: str, position: int) -> int | None:
    """Return the index after `pattern` if it comes next, ignoring white space, or else None."""
    match = re.compile(rf"\s*(?:{pattern})").match(text, position)
    return match.end() if match else None


def starts_standalone(text: str, start: int) -> bool:
    """Return whether untagged text begins a line or follows a sentence. In mid-sentence it only mentions a call."""
    before = text[max(0, start - 200) : start].rstrip(" \t")
    return not before or before[-1] in "\n.:!。："


def ends_standalone(text: str, start: int, end: int) -> bool:
    """Return whether untagged text ends the reply, or has its lines to itself."""
    before = text[max(0, start - 200) : start].rstrip(" \t")
    return match_next(r"\Z|(?<=\n)" if before[-1:] in "\n" else r"\Z", text, end) is not None


def arguments_of(call: Call) -> dict[str, Any]:
    """Return a call's arguments as a dict, which is empty if they cannot be parsed."""
    arguments = json_or_text(call.arguments)
    return arguments if isinstance(arguments, dict) else {}


def parameters_of(name: str, tools: Sequence[Tool]) -> dict[str, Any]:
    return next((tool.parameters for tool in tools if tool.name == name), {})


def is_known(name: str, tools: Sequence[Tool]) -> bool:
    return any(tool.name == name for tool in tools)


def declaration(tool: Tool) -> dict[str, Any]:
    """Return a tool in OpenAI's function schema, which chat templates take."""
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}
