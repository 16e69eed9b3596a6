"""What a bare value means in a suite: text, which the records convert, except where any JSON value may stand."""

from typing import Any

from agentbench.inputs.yaml_text import Document, Location, as_json, read_yaml

_HOLD_JSON = frozenset({"arguments", "examples", "accepted", "parameters"})
_HOLD_PROSE = ("prompt", "expected", "accept", "answer", "system", "value")
_MAY_BE_ANY_TEXT = ("id", "prompt", "expected", "answer", "value")


def read_document(text: str, name: str) -> Document:
    return read_yaml(text, name, _bare, _is_prose)


def _bare(at: Location, text: str) -> Any:
    if _holds_json(at):
        return as_json(text)
    nothing = ("", "null") if at[-1:] and at[-1] in _MAY_BE_ANY_TEXT else ("", "null", "Null", "NULL", "~")
    return None if text in nothing else text


def _holds_json(at: Location) -> bool:
    return not _HOLD_JSON.isdisjoint(at) or "expected" in at[:-1]


def _is_prose(at: Location) -> bool:
    return bool(at) and isinstance(at[-1], str) and (at[-1] in _HOLD_PROSE or _holds_json(at))
