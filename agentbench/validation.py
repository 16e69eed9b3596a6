"""Reword pydantic's validation errors for someone who wrote YAML or a command line."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from agentbench.errors import suggest

_TYPE_NAMES = {"tuple_type": "a list", "list_type": "a list", "dict_type": "keys and values", "string_type": "text"}


def explain_error(error: ErrorDetails, root: Any) -> str:
    """Describe one error from validating the type `root`, with its fix."""
    key = next((part for part in reversed(error["loc"]) if isinstance(part, str)), "this")
    kind, value = error["type"], error["input"]
    if kind == "extra_forbidden":
        return f'unknown key "{key}"; {suggest(key, _keys_at(root, error["loc"][:-1]))}'
    if kind == "missing":
        return f'"{key}" is missing; add it'
    if kind == "literal_error":
        return f'{key} cannot be "{value}"; ' + suggest(str(value), re.findall("'(.*?)'", error["ctx"]["expected"]))
    if kind in ("value_error", "assertion_error"):
        return str(error["ctx"]["error"])
    actual = "empty" if value is None else repr(value)[:80]
    if kind == "model_type":
        return f"{key}: {actual} should be keys and values, such as {next(iter(_keys_at(root, error['loc'])), 'a')}: …"
    if kind in _TYPE_NAMES:
        return f"{key} should be {_TYPE_NAMES[kind]}, but is {actual}"
    return f"{key} is {actual}; {error['msg'][0].lower()}{error['msg'][1:]}".replace("input should", "it should")


def _keys_at(annotation: Any, location: tuple[str | int, ...]) -> list[str]:
    models = list(_models(annotation))
    for part in location:
        fields = [model.model_fields[part] for model in models if isinstance(part, str) and part in model.model_fields]
        # A part that leads to no record is an index, or the tag of a union.
        models = [model for field in fields for model in _models(field.annotation)] or models
    keys = {key: field for model in models for key, field in model.model_fields.items() if not field.exclude}
    return sorted(keys, key=lambda key: not keys[key].is_required())


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)
