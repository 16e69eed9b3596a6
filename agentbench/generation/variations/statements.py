"""Reads the literals and the names in a SQL statement that a task passes to a tool."""

import re
from typing import Any

SQL_CONSTANTS = ("0", "1", "2", "100", "1.0", "100.0", "Y", "m", "Y-%m")  # as in LIMIT 1, ROUND(x, 2) and strftime
_STATEMENT = re.compile(r"\s*(?:select|with|insert|update|delete)\b.*\b(?:from|into|set)\b", re.I | re.S)
_LITERAL = re.compile(r"'((?:[^']|'')*)'|(?<![\w.])(\d+(?:\.\d+)?)\b")


def is_sql(value: Any) -> bool:
    return isinstance(value, str) and bool(_STATEMENT.match(value))


def sql_literals(statement: str) -> list[str]:
    """Return a statement's strings, without their wildcards, and its numbers."""
    return [text for string, number in _LITERAL.findall(statement) if (text := string.strip("%") or number)]


def without_literals(statement: str) -> str:
    return _LITERAL.sub(" ", statement)
