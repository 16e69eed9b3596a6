"""Finds JSON in a reply, and compares JSON values."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NoReturn

from agentbench.scoring.matching.numbers import same_value

_OPENING = re.compile(r'\{\s*["}]|\[\s*(?:[-\d"{\[\]]|true|false|null)')
_MOST_BROKEN = 100  # each failed read costs time in the length of the text


def read_json(text: str) -> Any:
    """Raises `ValueError` for anything but JSON, and so for the NaN that Python would take."""
    try:
        return json.loads(text, parse_constant=_refuse, strict=False)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def read_set(text: str) -> list[str]:
    """The members of a JSON list, or of a cell such as `1001, 1002`. Raises `ValueError` unless all are plain."""
    if not text.lstrip().startswith(("[", "{")):
        members = [member.strip(" \t\r\"'") for member in re.split(r"[,;\n]", text) if member.strip()]
    elif isinstance(values := read_json(text), list) and not any(isinstance(each, dict | list) for each in values):
        members = list(map(as_text, values))
    else:
        raise ValueError("it holds a mapping or a nested list")
    if not all(member.strip() for member in members):
        raise ValueError("a member is empty")
    return list(dict.fromkeys(members))


def as_text(value: Any) -> str:
    """Gives a string as it stands, and a whole float without its `.0`."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def gives_json(answer: str, wanted: dict[str, Any] | list[Any]) -> bool:
    """Of the values that have the wanted keys or length, the last one counts: an answer gets one guess."""
    rivals = [value for value in json_values(answer) if _same_shape(value, wanted)]
    return bool(rivals) and same_json(rivals[-1], wanted)


def same_json(found: Any, wanted: Any) -> bool:
    """The order of keys is free and 1.0 is 1, but true is not 1, nor is "1"."""
    if isinstance(wanted, dict):
        return _same_shape(found, wanted) and all(same_json(found[key], value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return _same_shape(found, wanted) and all(map(same_json, found, wanted))
    if isinstance(wanted, str) and isinstance(found, str):
        return unicodedata.normalize("NFC", found) == unicodedata.normalize("NFC", wanted)
    if _is_number(found) and _is_number(wanted):
        return same_value(found, wanted)
    return type(found) is type(wanted) and found == wanted


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _same_shape(found: Any, wanted: dict[str, Any] | list[Any]) -> bool:
    if isinstance(wanted, dict):
        return isinstance(found, dict) and found.keys() == wanted.keys()
    return isinstance(found, list) and len(found) == len(wanted)


def json_values(text: str) -> Iterator[Any]:
    """Yields each outermost JSON object or list in a text."""
    decoder = json.JSONDecoder(strict=False)
    position = broken = 0
    while broken < _MOST_BROKEN and (opening := _OPENING.search(text, position)):
        try:
            value, position = decoder.raw_decode(text, opening.start())
            yield value
        except (ValueError, RecursionError) as error:  # what lies inside a broken value is not an answer
            position = max(getattr(error, "pos", len(text)), opening.start() + 1)
            broken += 1


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")
