"""What a tool returns: as the text that the model reads, as a value again, and whether it reports a failure."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import islice
from typing import Any

from pydantic_core import to_jsonable_python

from agentbench.inputs.json_text import json_or_text
from agentbench.limits import RESULT_ITEMS

_FAILURE = re.compile(
    r"\W*(error|unknown|invalid|missing|sorry|cannot|can't|could not|couldn't|unable|failed|no \w+|n/a$)"
    r"|.{0,80}\b(not (found|provided|(a )?valid|allowed|permitted)|does(n't| not) exist|no such|must be|is required"
    r"|(is|was|are) (already|invalid)|already (exists|been))\b|\W*already\b",
    re.IGNORECASE,
)


def reports_failure(text: str) -> bool:
    """Many tools return a refusal, such as "Order not found", as an ordinary result."""
    if not text.lstrip().startswith(("{", "[")):
        return bool(_FAILURE.match(text))
    if not isinstance(data := json_or_text(text), dict):
        return False
    denied = any(data.get(key) is False for key in ("ok", "success", "found"))
    return denied or bool(data.get("error") or data.get("errors")) or data.get("status") == "error"


def as_text(result: Any) -> str:
    """Text stays as it is, and anything else becomes compact JSON."""
    if isinstance(result, bytes | bytearray):
        return result.decode("utf-8-sig", "replace")
    if not isinstance(result, str | dict | list | tuple) or isinstance(result, Enum):
        result = _plain(result)
    if isinstance(result, str):
        return str(result)
    try:
        result = _named(result)
        try:
            return _ENCODER.encode(result)
        except TypeError:  # keys that are dates, tuples and the like
            return _ENCODER.encode(to_jsonable_python(result, fallback=_unknown))
    except (ValueError, RecursionError):  # it holds itself
        return str(result)


def value_of(result: str) -> Any:
    """A result is text. Where it is JSON it becomes a value, unless that would lose something, as of "1.10"."""
    try:
        value = json.loads(result)
        whole = result == result.strip() if isinstance(value, dict | list) else result == json.dumps(value)
    except (ValueError, RecursionError):
        return result
    return value if whole and not isinstance(value, str) and result not in ("NaN", "Infinity", "-Infinity") else result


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
    return as_text(result)


def _named(value: Any) -> Any:
    """A named tuple's fields keep their names, which JSON's own arrays would drop."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _named(item) for key, item in value.items()}
    return [_named(item) for item in value] if isinstance(value, list | tuple) else value


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):  # whose order differs from one process to the next
        return sorted(value, key=lambda item: (0, item, "") if isinstance(item, int | float) else (1, 0, str(item)))
    if isinstance(value, Iterator):
        return list(islice(value, RESULT_ITEMS))
    if isinstance(value, bytes | bytearray):
        return as_text(value)
    return to_jsonable_python(value, fallback=_unknown, bytes_mode="base64")


def _unknown(value: Any) -> Any:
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


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain)
