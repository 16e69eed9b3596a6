"""Convert a tool's result to the text that the model reads and back to a value, and detect a failure in that text."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import islice
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from agentbench.inputs.json_text import json_or_text
from agentbench.limits import RESULT_ITEMS

_FAILURE = re.compile(
    r"(?P<error>\s*((tool |execution )?(error|exception)( executing| calling| while|\s*[:!]|\s*$)|(?-i:"
    r"[\w.]+(Error|Exception):|Traceback \(most recent call last\)|<tool_use_error>|An error occurred while)))"
    r"|\W*(error|unknown|invalid|missing|sorry|cannot|can't|could not|couldn't|unable|failed|no \w+|n/a$)"
    r"|.{0,80}\b(not (found|provided|(a )?valid|allowed|permitted)|does(n't| not) exist|no such|must be|is required"
    r"|(is|was|are) (already|invalid)|already (exists|been))\b|\W*already\b",
    re.IGNORECASE,
)


def failure_kind(text: str) -> Literal["error", "refusal"] | None:
    """Classify the text of a result that a tool returned without raising.

    An "error" says that it is one, as "Error: …" or a traceback does. A "refusal" only reads as if nothing was done,
    as "Order not found" does, and may as well be the right result of a search.
    """
    if not text.lstrip().startswith(("{", "[")):
        match = _FAILURE.match(text)
        return None if match is None else "error" if match["error"] else "refusal"
    if not isinstance(data := json_or_text(text), dict):
        return None
    flags = (data.get(key) for key in ("error", "is_error", "isError"))  # a number may be a measured error
    if data.get("status") == "error" or any(flag and isinstance(flag, str | dict | bool) for flag in flags):
        return "error"
    denied = any(data.get(key) is False for key in ("ok", "success", "found"))
    return "refusal" if denied or data.get("error") or data.get("errors") else None


def reports_failure(text: str) -> bool:
    return failure_kind(text) is not None


def result_to_text(result: Any) -> str:
    """Return text as it is, and anything else as compact JSON."""
    if isinstance(result, bytes | bytearray):
        return result.decode("utf-8-sig", "replace")
    if not isinstance(result, str | dict | list | tuple) or isinstance(result, Enum):
        result = _to_jsonable(result)
    if isinstance(result, str):
        return str(result)
    try:
        result = _expand_namedtuples(result)
        try:
            return _ENCODER.encode(result)
        except TypeError:  # keys that are dates, tuples and the like
            return _ENCODER.encode(to_jsonable_python(result, fallback=_convert_unknown))
    except (ValueError, RecursionError):  # a circular reference
        return str(result)


def result_to_value(result: str) -> Any:
    """Parse a result's text as JSON, unless that would lose something, as it would of "1.10"."""
    try:
        value = json.loads(result)
        lossless = result == result.strip() if isinstance(value, dict | list) else result == json.dumps(value)
    except (ValueError, RecursionError):
        return result
    is_text = isinstance(value, str) or result in ("NaN", "Infinity", "-Infinity")
    return value if lossless and not is_text else result


async def awaited_text(result: Any) -> str:
    if inspect.isawaitable(result):
        result = await result
    if inspect.isasyncgen(result):
        items = []
        async for item in result:
            items.append(item)
            if len(items) == RESULT_ITEMS:
                break
        result = items
    return result_to_text(result)


def _expand_namedtuples(value: Any) -> Any:
    """Turn named tuples into dicts, since JSON arrays would drop their fields' names."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _expand_namedtuples(item) for key, item in value.items()}
    return [_expand_namedtuples(item) for item in value] if isinstance(value, list | tuple) else value


def _to_jsonable(value: Any) -> Any:
    if isinstance(value, set | frozenset):  # whose order differs from one process to the next
        return sorted(value, key=lambda item: (0, item, "") if isinstance(item, int | float) else (1, 0, str(item)))
    if isinstance(value, Iterator):
        return list(islice(value, RESULT_ITEMS))
    if isinstance(value, bytes | bytearray):
        return result_to_text(value)
    return to_jsonable_python(value, fallback=_convert_unknown, bytes_mode="base64")


def _convert_unknown(value: Any) -> Any:
    if hasattr(value, "columns") and hasattr(value, "to_dict"):  # a pandas frame, whose str leaves rows out
        return (value if value.index.name is None else value.reset_index()).to_dict("records")
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):  # such as sqlite3.Row
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and type(value).__str__ is object.__str__:
        return list(islice(value, RESULT_ITEMS))
    if type(value).__repr__ is object.__repr__ and type(value).__str__ is object.__str__:  # these give an address
        return {key: item for key, item in getattr(value, "__dict__", {}).items() if not key.startswith("_")}
    return str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_to_jsonable)
