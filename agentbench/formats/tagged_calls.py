"""Read and write calls that put each argument between tags. Values have no quotes, so the schema gives their type."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agentbench.formats import literals, syntax
from agentbench.formats.signatures import resolve_ref
from agentbench.formats.syntax import CUT_OFF
from agentbench.records import Call

_SCHEMA_TYPES = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}

Argument = tuple[re.Match[str], str, re.Match[str]]  # its opening tag, its text, its closing tag


def read_tagged(text: str, position: int, opens: str, closes: str, ends: str) -> tuple[dict[str, Argument], int]:
    """Return the arguments up to the pattern `ends`, and the index after it. Raises ValueError.

    `opens` captures `key`. `closes` should look ahead to the next tag, so that a value may contain a closing tag.
    """
    arguments: dict[str, Argument] = {}
    opening, closing = re.compile(rf"\s*{opens}"), re.compile(closes)
    while (end := syntax.match_next(ends, text, position)) is None:
        if not (opened := opening.match(text, position)):
            rest = text[position:].strip()
            raise ValueError(f"unexpected text in the call: {rest[:40]!r}" if ">" in rest else CUT_OFF)
        if not (closed := closing.search(text, opened.end())):
            raise ValueError(CUT_OFF)
        if opened["key"] in arguments:
            raise ValueError(f"{opened['key']!r} is given twice")
        arguments[opened["key"]] = opened, text[opened.end() : closed.start()], closed
        position = closed.end()
    return arguments, end


def parse_value(text: str, key: str, parameters: dict[str, Any]) -> Any:
    """Convert an argument to a type that its schema allows, or else leave it as text for validation to refuse."""
    schemas = list(_alternatives((parameters.get("properties") or {}).get(key), parameters))
    enum_values = [
        value for schema in schemas for value in schema.get("enum", [schema["const"]] if "const" in schema else [])
    ]
    types = {kind for value in enum_values for kind in _SCHEMA_TYPES.get(type(value), ())}
    for schema in schemas:
        types.update([schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type") or ())
    if types == {"string"} or text in enum_values:
        return text
    try:
        value = literals.json_value(text)[0]  # some templates write `True` and `None`
        json.dumps(value, allow_nan=False)
    except ValueError:
        return text
    return text if isinstance(value, str) or (types and not types & _SCHEMA_TYPES[type(value)]) else value


def write_tagged(call: Call, argument_template: str, end_tag: str = "") -> str:
    if call.error:
        return call.arguments
    arguments = syntax.arguments_of(call).items()
    return "".join(argument_template.format(key, format_value(value)) for key, value in arguments) + end_tag


def format_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _alternatives(schema: Any, root: dict[str, Any], depth: int = 0) -> Iterator[dict[str, Any]]:
    schema = resolve_ref(schema, root)
    yield schema
    if depth < 4:  # a union may refer to itself
        for part in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
            yield from _alternatives(part, root, depth + 1)
