"""Reads a suite's YAML. An unquoted value stays text for pydantic to convert, except where any JSON may stand."""

from typing import Any

from agentbench.inputs.yaml_text import Document, Location, as_json, read_yaml

_HOLD_JSON = frozenset({"arguments", "examples", "accepted", "parameters"})
_HOLD_PROSE = ("prompt", "expected", "accept", "answer", "system", "value", "user")
_MAY_BE_ANY_TEXT = ("id", "prompt", "expected", "answer", "value")


def read_document(text: str, name: str) -> Document:
    return read_yaml(text, name, _parse_scalar, _is_prose)


def _parse_scalar(location: Location, text: str) -> Any:
    if _holds_json(location):
        return as_json(text)
    nulls = ("", "null") if location[-1:] and location[-1] in _MAY_BE_ANY_TEXT else ("", "null", "Null", "NULL", "~")
    return None if text in nulls else text


def _holds_json(location: Location) -> bool:
    return not _HOLD_JSON.isdisjoint(location) or "expected" in location[:-1]


def _is_prose(location: Location) -> bool:
    return bool(location) and isinstance(location[-1], str) and (location[-1] in _HOLD_PROSE or _holds_json(location))
