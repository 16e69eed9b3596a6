"""Finds JSON in a reply, and compares JSON values."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NoReturn

from agentbench.scoring.matching.numbers import same_value

_OPENING = re.compile(r'\{\s*["}]|\[\s*(?:[-\d"{\[\]]|true|false|null)')
_MAX_BROKEN = 100  # each failed read costs time in the length of the text


def read_json(text: str) -> Any:
    """Parse strict JSON. Raise `ValueError` for anything else, including the NaN that Python would accept."""
    try:
        return json.loads(text, parse_constant=_refuse, strict=False)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def read_set(text: str) -> list[str]:
    """Parse a JSON list, or a cell such as `1001, 1002`. Raise `ValueError` unless every member is a scalar."""
    if not text.lstrip().startswith(("[", "{")):
        members = [member.strip(" \t\r\"'") for member in re.split(r"[,;\n]", text) if member.strip()]
    elif isinstance(values := read_json(text), list) and not any(isinstance(value, dict | list) for value in values):
        members = list(map(as_text, values))
    else:
        raise ValueError("it holds a mapping or a nested list")
    if not all(member.strip() for member in members):
        raise ValueError("a member is empty")
    return list(dict.fromkeys(members))


def as_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON, with no `.0` on a whole float."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def gives_json(answer: str, expected: dict[str, Any] | list[Any]) -> bool:
    """Compare the last JSON value that has the expected keys or length, so that an answer gets one guess."""
    rivals = [value for value in json_values(answer) if _same_shape(value, expected)]
    return bool(rivals) and same_json(rivals[-1], expected)


def same_json(actual: Any, expected: Any) -> bool:
    """Compare JSON values. The order of keys is free and 1.0 is 1, but neither true nor "1" is 1."""
    if isinstance(expected, dict):
        return _same_shape(actual, expected) and all(same_json(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return _same_shape(actual, expected) and all(map(same_json, actual, expected))
    if isinstance(expected, str) and isinstance(actual, str):
        return unicodedata.normalize("NFC", actual) == unicodedata.normalize("NFC", expected)
    if _is_number(actual) and _is_number(expected):
        return same_value(actual, expected)
    return type(actual) is type(expected) and actual == expected


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _same_shape(actual: Any, expected: dict[str, Any] | list[Any]) -> bool:
    if isinstance(expected, dict):
        return isinstance(actual, dict) and actual.keys() == expected.keys()
    return isinstance(actual, list) and len(actual) == len(expected)


def json_values(text: str) -> Iterator[Any]:
    """Yield each outermost JSON object or list in a text."""
    decoder = json.JSONDecoder(strict=False)
    position = broken = 0
    while broken < _MAX_BROKEN and (opening := _OPENING.search(text, position)):
        try:
            value, position = decoder.raw_decode(text, opening.start())
            yield value
        except (ValueError, RecursionError) as error:  # what lies inside a broken value is not an answer
            position = max(getattr(error, "pos", len(text)), opening.start() + 1)
            broken += 1


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")
