"""Find calls in markup that no format describes, so that they are never graded as the answer.

Each model family invents its own marks, so these readers go by what the marks have in common.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agentbench.formats import json_calls, literals, syntax
from agentbench.formats.syntax import Block, Reader, broken
from agentbench.records import Tool

_ERROR = "the call is cut off or in no known syntax"
_STANDALONE = r"(?:^|(?<=[.:!>。：]))[ \t]*+"  # at the start of a line, or after a sentence or a tag

_CALL_WORD = (
    r"(?i:(?:tool|function|func|api)s?[_▁-]?(?:call|use|request|code|prefix)|(?:call|use)_(?:mcp_)?tool|invoke"
    r"|start_action|action_start|python_tag|｜DSML｜)"
)
_NAME = rf"(?![\w:▁-]{{0,40}}(?i:result|response|output))[\w:.▁|｜-]{{0,24}}?{_CALL_WORD}[\w:.▁-]{{0,24}}"
_CALL_TAG = (
    rf"<{{1,3}}[|｜]?{_NAME}(?:[|｜]|[ =][^<>\n]{{0,200}})?>|[\[◁]{_NAME}[\]▷](?!\()|```{_NAME}|functools(?=\[\s*\{{)"
    r"|</?｜DSML｜|<\|channel\|>|<function=|<(?:function|tool|call) (?:name|tool)=[^<>\n]{1,200}>"
)
_ANY_TAG = r"<[|｜][^<>\s]{1,40}>"
_CLOSING_TAG = r"(?i:<\|?/[\w:|｜-]{1,50}>|[<\[][|｜]?[\w▁]{0,40}(?:end|suffix)[\w▁]{0,40}[|｜]?[>\]]|\[/\w+\]|```)"
# After one of these tags, a broken call has a known end, so its neighbours survive. Any other runs to the reply's end.
_KNOWN_TAG = re.compile(
    r"<\|?tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<｜tool▁calls?▁begin｜>|</?｜DSML｜|<\|channel\|>|<function="
    r"|<\|tool_call_begin\|>"
)
_KNOWN_END = re.compile(rf"</tool_call>|<tool_call\|>|<｜tool▁call▁end｜>|(?=(?:{_KNOWN_TAG.pattern}))")


class CallTag:
    """A tag whose name says that a call follows. The call is read if it is JSON or in a known syntax."""

    opener = re.compile(rf"(?=[<\[◁`f])(?:{_CALL_TAG})")

    def __init__(self, known: Sequence[Reader]) -> None:
        self._known = known

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block | None:
        text = opener.string
        start = syntax.match_next(rf"(?:{_ANY_TAG}\s*)?", text, opener.end()) or opener.end()
        before = text[max(0, opener.start() - 200) : opener.start()].rstrip(" \t")
        opens_markup = syntax.match_next(r"<(?!/)|[{\[]|[\w.:-]++(?:\s*[({]|<)|\Z", text, opener.end())
        if not (opens_markup or before[-1:] in "\n.:!>[。："):
            return None  # prose about the tag
        block = None if text.startswith(opener[0], start) else self._read_inside(text, start, tools)
        if block and not all(call.error for call in block.calls):
            end = syntax.match_next(_CLOSING_TAG, text, block.end) or block.end
            return Block(end, block.calls, ["wrapped_call", *block.repairs])
        closer = _KNOWN_TAG.match(opener[0]) and _KNOWN_END.search(text, opener.end())
        end = closer.end() if closer else len(text)
        return Block(end, [broken("", text[opener.start() : end], _ERROR)])

    def _read_inside(self, text: str, start: int, tools: Sequence[Tool]) -> Block | None:
        if text.startswith(("{", "["), start):
            with suppress(ValueError):
                block = json_calls.read_objects(text, start, "arguments")
                return None if syntax.match_next(r"[,\"}]", text, block.end) else block
        for reader in self._known:
            if (inner := reader.opener.match(text, start)) and (read := reader.read(inner, tools, False)):
                return read
        return None


_TEXT_TAGS = (  # those of HTML, and those that hold an answer
    r"(?i:[abipu]|br|div|span|[uo]l|li|t[dhr]|table|h\d|code|pre|em|strong|html|body"
    r"|\w{0,20}(?:answer|result|response|output|summary|final)\w*)"
)
_REACT = r"^Action ?:\s*(?=[\w.-]+\s*\nAction.Input ?:)"
# Harmony's and Kimi's calls, from a server that strips control tokens.
_BARE_HEADER = r"to=functions\.(?=[\w.-]{1,64}\s?(?:json|code)?\s?\{)|functions\.(?=[\w.-]{1,64}:\d+\s?\{)"
_CONTROL_TOKENS = rf"(?:{_ANY_TAG}\s*){{1,8}}+(?=[\w.:=\"' -]{{1,80}}\s*[<({{])"
_MARK = (
    rf"<(?!/|{_TEXT_TAGS}\b)[^\s<>]|\[\[|\[[A-Z_]{{2}}|\[(?i:tool|call|function|action)|[@$%!~>]{{2}}|[⟦⟨⟪《【◁«§✿]"
    r"|(?:print\()?(?:default_api|functions)\.|(?i:call|function call)[:<]|[\w.-]{1,64}\s{0,4}\{"
)
_PROSE = re.compile(r"(?:[^\W\d_]{1,30},? ){3}[^\W\d_]")
_WORD = re.compile(r"[\w-]+")
_NAME_KEY = re.compile(r"tool|function|action|command|recipient|method|call", re.I)
_WINDOW = 300  # characters in which a call has named its tool, and after that its first argument


class ToolInMarkup:
    """The last resort: markup that names an offered tool and gives it an argument."""

    opener = re.compile(
        rf"(?P<certain>{_REACT}|{_BARE_HEADER}|{_CONTROL_TOKENS})"
        rf"|{_STANDALONE}(?:(?P<json>\{{|\[\s*\{{)|{_MARK})|<[\w:-]{{1,40}} (?:name|tool|function)=",
        re.M,
    )

    def read(self, opener: re.Match[str], tools: Sequence[Tool], expected: bool, /) -> Block | None:
        text, start = opener.string, opener.start()
        if opener["json"]:
            name = _tool_in_json(text, opener.start("json"), tools)
        else:
            name = _tool_in_markup(text, start, tools, bool(opener["certain"]))
        return Block(len(text), [broken(name, text[start:], _ERROR)]) if name else None


def _tool_in_markup(text: str, start: int, tools: Sequence[Tool], certain: bool) -> str | None:
    words = _WORD.finditer(text, start, start + _WINDOW)
    named = next((word for word in words if syntax.is_known(word[0], tools)), None)
    if not named or _PROSE.search(text, start, named.start()):
        return None
    if certain:
        return named[0]
    goes_on_in_prose = text[-1].isalnum() or text[-1] in ".!?。*|"
    if goes_on_in_prose and "</" not in text[named.end() : named.end() + _WINDOW]:
        return None
    parameters = syntax.parameters_of(named[0], tools).get("properties") or {}
    after = text[named.end() : named.end() + _WINDOW]
    if text[named.start() - 1 : named.end() + 1] == f"<{named[0]}>":  # an XML answer has other tags than a call
        tags = re.findall(r"<([\w-]+)>", after)
        is_empty = re.match(rf">\s*</{re.escape(named[0])}>", after)
        return named[0] if is_empty or (tags and set(tags) <= parameters.keys()) else None
    if re.match(r"\W{0,8}(?:\(\s*\)|\{\s*\})", after):
        return named[0]
    keys = re.finditer(r"""([\w-]+)["']?\s*[:=]|["'<>=]([\w-]+)["'<>]""", after)
    first = next((key for key in keys if (key[1] or key[2]) in parameters), None)
    return named[0] if first and not _PROSE.search(after, 0, first.start() + 1) else None


def _tool_in_json(text: str, start: int, tools: Sequence[Tool]) -> str | None:
    if text[max(0, start - 200) : start].rstrip().endswith(("[", ",", '":')):  # part of a larger JSON answer
        return None
    if literals.split_items(text, start)[1] != len(text):
        return None
    try:
        return _called_tool(literals.json_value(text[start:])[0], tools)
    except ValueError:
        return None


def _called_tool(value: Any, tools: Sequence[Tool]) -> str | None:
    """Name the tool if this JSON holds little but its name and its arguments, under whatever keys."""
    if isinstance(value, list):
        return _called_tool(value[0], tools) if value else None
    if not isinstance(value, dict):
        return None
    for key, item in value.items():
        if isinstance(item, str) and syntax.is_known(name := item.removeprefix("functions."), tools):
            rest = {other: given for other, given in value.items() if other != key and not _is_aside(other)}
            wrapped = list(rest.values()) if len(rest) == 1 else []
            if any(_are_arguments(given, name, tools) for given in wrapped):
                return name
            if _NAME_KEY.search(key) and _are_arguments(rest, name, tools):
                return name
        elif len(value) == 1 and syntax.is_known(key, tools) and _are_arguments(item, key, tools):
            return str(key)
        elif _NAME_KEY.search(key) and all(other == key or _is_aside(other) for other in value):
            return _called_tool(item, tools)
    return None


def _is_aside(key: str) -> bool:
    return key in ("id", "type", "role", "thought", "thoughts", "reasoning") or key.endswith("call_id")


def _are_arguments(value: Any, name: str, tools: Sequence[Tool]) -> bool:
    parameters = syntax.parameters_of(name, tools)
    known, required = set(parameters.get("properties") or ()), set(parameters.get("required") or ())
    return isinstance(value, dict) and value.keys() <= known and bool(value or not required)
