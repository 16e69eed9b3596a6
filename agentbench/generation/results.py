"""A call's result as tables of plain values, whatever its shape."""

import ast
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

from agentbench.generation.plain_text import read_text
from agentbench.generation.vocabulary import WRAPPERS
from agentbench.records import ExpectedCall
from agentbench.tools.results import as_text, reports_failure

Keys = tuple[str, ...]
Row = dict[Keys, Any]  # a bare value has the key ()


class Field(NamedTuple):
    tool: str
    place: Keys  # where its list is in the result
    key: Keys  # where it is in a row


class Table(NamedTuple):
    place: Keys
    rows: list[Row]
    shape: Literal["record", "list", "nested"]  # a nested one is a list inside a row of another


@dataclass(frozen=True, eq=False)
class Result:
    tool: str
    arguments: dict[str, Any]
    text: str
    ok: bool
    cut: bool = False  # a model would be shown only the start of it

    @property
    def call(self) -> ExpectedCall:
        return ExpectedCall(tool=self.tool, arguments=self.arguments)

    @cached_property
    def data(self) -> Any:
        return parse(self.text) if self.ok else None

    @cached_property
    def refused(self) -> bool:
        """Many tools report a failure as an ordinary result."""
        is_mapping = isinstance(self.data, dict) and self.text.lstrip().startswith("{")  # perhaps as Python prints it
        return not self.ok or reports_failure(as_text(self.data) if is_mapping else self.text)

    @cached_property
    def tables(self) -> list[Table]:
        return [] if self.refused else [table for table in _tables(self.data, (), "list") if any(table.rows)]

    @cached_property
    def cells(self) -> list[tuple[Field, Row, Any]]:
        rows = ((table.place, row) for table in self.tables for row in table.rows)
        return [(Field(self.tool, place, key), row, value) for place, row in rows for key, value in row.items()]

    @cached_property
    def fields_by_value(self) -> dict[str, set[Field]]:
        found: dict[str, set[Field]] = {}
        for field, _, value in self.cells:
            found.setdefault(str(value), set()).add(field)
        return found

    @cached_property
    def columns(self) -> dict[Field, list[Any]]:
        found: dict[Field, list[Any]] = {}
        for field, _, value in self.cells:
            found.setdefault(field, []).append(value)
        return found


def parse(text: str) -> Any:
    text = text.strip()
    if not text.startswith(("{", "[", "(", '"')):
        return {"true": True, "false": False, "null": None, "none": None}.get(text.lower(), read_text(text))
    blocks = "[" + re.sub(r"}\s*\n{", "},{", text) + "]"  # an MCP server may send a list as one object a block
    for read, source in ((json.loads, text), (json.loads, blocks), (ast.literal_eval, text)):
        try:
            data = read(source)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
        return read_text(data) if isinstance(data, str) else data
    return None if text[0] == "{" or text.startswith(("[{", '["')) else read_text(text)  # JSON that was cut short


def moment(value: Any) -> datetime | None:
    """The time that an ISO date or timestamp stands for."""
    if not isinstance(value, str) or not re.match(r"\d{4}-\d\d-\d\d", value):
        return None
    try:
        parsed = datetime.fromisoformat(re.sub(r" (?=[+-]\d{4}$)", "", value))
    except ValueError:
        return None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _tables(data: Any, place: Keys, shape: Literal["list", "nested"]) -> Iterator[Table]:
    lists: list[tuple[Keys, list[Any]]] = []
    record = _flat(data, (), lists)
    if shape == "list":
        yield Table(place, [record], "record")
    for keys, items in lists:
        # A row of a database comes as a tuple, whose fields have only their positions for names.
        rows = [{f"_{n}": v for n, v in enumerate(item)} if isinstance(item, list | tuple) else item for item in items]
        yield Table(place + keys, [_flat(row, (), []) for row in rows], shape)
        for item in items:
            if isinstance(item, dict):
                yield from _tables(item, place + keys, "nested")


def _flat(data: Any, keys: Keys, lists: list[tuple[Keys, list[Any]]]) -> Row:
    """The plain values under `data`. Lists met on the way are added to `lists`."""
    if isinstance(data, dict) and _is_keyed_by_data(data):
        label = "id" if any(re.search(r"\d", str(key)) for key in data) else "name"
        data = [{label: key, **(v if isinstance(v, dict) else {"value": v})} for key, v in data.items()]
    if isinstance(data, list | tuple):
        lists.append((keys, list(data)))
        return {}
    if isinstance(data, dict):
        row: Row = {}
        for key, value in data.items():
            wraps = key in WRAPPERS and (isinstance(value, dict | list) or len(data) == 1)
            row |= _flat(value, keys if wraps else (*keys, str(key)), lists)
        return row
    plain = (
        (isinstance(data, int) and abs(data) < 10**30)
        or (isinstance(data, float) and math.isfinite(data))
        or (isinstance(data, str) and data)
    )
    return {keys: data} if plain else {}


def _is_keyed_by_data(data: dict[Any, Any]) -> bool:
    if len(data) < 2:
        return False
    alike = all(isinstance(v, dict) for v in data.values()) and len({tuple(v) for v in data.values()}) == 1
    return (alike and len(data) > 2) or all(re.fullmatch(r"[A-Z\d][A-Z\d-]*|.*-\d+", str(key)) for key in data)
