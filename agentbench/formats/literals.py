"""Find where a JSON or Python value ends, and parse it. Nothing is ever evaluated, completed or guessed."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from agentbench.inputs.json_text import TOO_DEEP, check_depth
from agentbench.limits import DEPTH

# An apostrophe inside a word opens no string.
_STRING = r"""(?s:\"\"\".*?\"\"\"|'''.*?'''|"(?:[^"\\]|\\.)*+"|(?<!\w)'(?:[^'\\]|\\.)*+')"""
_TOKEN = re.compile(_STRING + r"""|["()\[\]{},]""")
_JSON_WORDS = {"true": True, "false": False, "null": None}


def split_items(text: str, start: int) -> tuple[list[str], int | None]:
    """Return the comma-separated items in the bracket at `start`, and the index after it (None if it is unclosed)."""
    items, depth, begin = [], 0, start + 1
    for token in _TOKEN.finditer(text, start):
        mark = token[0]
        if mark == '"' or depth > DEPTH + 2:  # or each of a looping model's unclosed calls would be read to the end
            break
        if mark in ("(", "[", "{"):
            depth += 1
        elif mark in (")", "]", "}"):
            depth -= 1
        if depth == 0 or (depth == 1 and mark == ","):
            items.append(text[begin : token.start()])
            begin = token.end()
        if depth == 0:
            return [item.strip() for item in items if item.strip()], begin
    return [item.strip() for item in (*items, text[begin:]) if item.strip()], None


def parse_python(text: str) -> tuple[Any, list[str]]:
    """Return a Python literal and its repairs. Accepts JSON's `true`, `false` and `null`. Raises ValueError."""
    # Python would drop `#12` as a comment, and join `"a" "b"`, where a comma is as likely to be missing.
    if not text.strip() or re.search(r'#|"\s*"', re.sub(_STRING, '"', text)):
        raise ValueError("not a literal")
    source = re.sub(_STRING, _escape_newlines, text)
    try:
        with warnings.catch_warnings(action="ignore"):  # "\d" draws a warning, and keeps its backslash
            value = check_depth(_from_ast(ast.parse(source.strip(), mode="eval").body))
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError("not a literal") from None
    return value, [] if source == text else ["raw_newline"]


def _escape_newlines(string: re.Match[str]) -> str:
    if string[0].startswith(('"""', "'''")):
        return string[0]
    return re.sub(r"(?s)\\.|[\r\n]", lambda match: {"\n": r"\n", "\r": r"\r"}.get(match[0], match[0]), string[0])


def _from_ast(node: Any) -> Any:
    if isinstance(node, ast.Name) and node.id in _JSON_WORDS:
        return _JSON_WORDS[node.id]
    if isinstance(node, ast.List | ast.Tuple):
        return [_from_ast(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        return _unique_dict(
            [(_from_ast(key), _from_ast(item)) for key, item in zip(node.keys, node.values, strict=True)]
        )
    value = ast.literal_eval(node)  # also refuses None, the key of a `**`
    if isinstance(value, str):  # joins an emoji that was escaped JSON's way, in two halves
        return value.encode("utf-16", "surrogatepass").decode("utf-16")
    if not isinstance(value, int | float | None):
        raise ValueError("not a JSON value")
    return value


def json_value(text: str) -> tuple[Any, list[str]]:
    """Return a JSON value and the repairs that it needed. Raises ValueError."""
    try:
        return check_depth(json.loads(text, object_pairs_hook=_unique_dict)), []
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        problem = f"invalid JSON: {error.msg} at character {error.pos}"
    with suppress(ValueError, RecursionError):
        return check_depth(json.loads(text, strict=False, object_pairs_hook=_unique_dict)), ["raw_newline"]
    if r"\/" not in text:  # the two languages read this escape differently
        with suppress(ValueError):  # single quotes, True and None, trailing commas
            return parse_python(text)[0], ["python_literal"]
    raise ValueError(problem)


def _unique_dict(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if result.setdefault(key, value) is not value and result[key] != value:
            raise ValueError(f"{key!r} is given twice")
    return result
