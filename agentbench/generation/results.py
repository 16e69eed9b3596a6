"""Parses a tool's result, whatever its format, into tables of scalar values."""

import ast
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

from agentbench.generation.plain_text import parse_text
from agentbench.generation.vocabulary import WRAPPERS, Words, words
from agentbench.records import ExpectedCall
from agentbench.tools.python.worker.serialization import result_to_text
from agentbench.tools.results import reports_failure

_OPAQUE = re.compile(
    r"(?i:[\da-f]{8}-[\da-f]{4}-)|(?=[A-Z\d]*[a-z])(?=[A-Za-z]*\d)[A-Za-z\d]{14}|(?=[A-Z]*\d)[A-Z\d]{24}"
)
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d[\d.e+-]*+"""
# As NumPy and pandas print an array, which is what LangChain makes of one. Its items may have no commas between them.
_PRINTED_ARRAY = re.compile(rf"(?:<\w+>\n|array\()?\[\s*((?:(?:{_ITEM})[,\s]*+)*+)](?:\)|,\s+dtype=.+|\nLength: .+)?")
_MAX_ROWS = 2000  # of one list that are read
Keys = tuple[str, ...]
Row = dict[Keys, Any]  # a bare value has the key ()


class FieldPath(NamedTuple):
    """The address of one column in a tool's results."""

    tool: str
    path: Keys  # of the list, within the result
    key: Keys  # of the value, within a row

    @property
    def name(self) -> Words:
        return words(self.key[-1]) if self.key else ()


class Table(NamedTuple):
    tool: str
    path: Keys
    rows: list[Row]
    shape: Literal["record", "list", "nested"]  # "nested" is a list inside a row of another list

    def field(self, key: Keys) -> FieldPath:
        return FieldPath(self.tool, self.path, key)


@dataclass(frozen=True, eq=False)
class ToolResult:
    tool: str
    arguments: dict[str, Any]
    text: str
    ok: bool
    truncated: bool = False  # a model would be shown only the start of it

    @property
    def call(self) -> ExpectedCall:
        return ExpectedCall(tool=self.tool, arguments=self.arguments)

    @cached_property
    def data(self) -> Any:
        return parse(self.text) if self.ok else None

    @cached_property
    def refused(self) -> bool:
        """Tell whether the call failed. Many tools report a failure as an ordinary result."""
        is_mapping = isinstance(self.data, dict) and self.text.lstrip().startswith("{")  # perhaps as Python prints it
        return not self.ok or reports_failure(result_to_text(self.data) if is_mapping else self.text)

    @cached_property
    def tables(self) -> list[Table]:
        return [] if self.refused else [table for table in _tables(self.tool, self.data, (), "list") if any(table.rows)]

    @property
    def record(self) -> Row:
        """Return the values that are in no list."""
        return next((table.rows[0] for table in self.tables if table.shape == "record"), {})

    @cached_property
    def cells(self) -> list[tuple[FieldPath, Row, Any]]:
        return [(t.field(key), row, value) for t in self.tables for row in t.rows for key, value in row.items()]

    @cached_property
    def fields_by_value(self) -> dict[str, set[FieldPath]]:
        fields: dict[str, set[FieldPath]] = {}
        for field, _, value in self.cells:
            fields.setdefault(str(value), set()).add(field)
        return fields

    @cached_property
    def columns(self) -> dict[FieldPath, list[Any]]:
        columns: dict[FieldPath, list[Any]] = {}
        for field, _, value in self.cells:
            columns.setdefault(field, []).append(value)
        return columns


def parse(text: str) -> Any:
    text = text.strip()
    array = _PRINTED_ARRAY.fullmatch(text)
    if not array and not text.startswith(("{", "[", "(", '"')):
        return {"true": True, "false": False, "null": None, "none": None}.get(text.lower(), parse_text(text))
    blocks = "[" + re.sub(r"}\s*\n{", "},{", text) + "]"  # an MCP server may send a list as one object a block
    literal = f"[{','.join(re.findall(_ITEM, array[1]))}]" if array else text
    for read, source in ((json.loads, text), (json.loads, blocks), (ast.literal_eval, literal)):
        try:
            data = read(source)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
        return parse_text(data) if isinstance(data, str) else data
    return None if text[0] == "{" or text.startswith(("[{", '["')) else parse_text(text)  # JSON that was cut short


def parse_datetime(value: Any) -> datetime | None:
    """Parse an ISO date or timestamp, taking UTC where it has no zone. Return None for any other value."""
    if not isinstance(value, str) or not re.match(r"\d{4}-\d\d-\d\d", value):
        return None
    try:
        parsed = datetime.fromisoformat(re.sub(r" (?=[+-]\d{4}$)", "", value))
    except ValueError:
        return None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def is_opaque(value: Any) -> bool:
    """Tell whether a value is an id that people copy at best, and never say: a UUID, a hash, `cus_NffrFeUfNV2Hib`."""
    return bool(_OPAQUE.search(str(value)))


def _tables(tool: str, data: Any, path: Keys, shape: Literal["list", "nested"]) -> Iterator[Table]:
    lists: list[tuple[Keys, list[Any]]] = []
    record = _flatten(data, (), lists)
    if shape == "list":
        yield Table(tool, path, [record], "record")
    for keys, items in ((keys, items[:_MAX_ROWS]) for keys, items in lists):
        # A row of a database comes as a tuple, whose fields have only their positions for names.
        rows = [{f"_{n}": v for n, v in enumerate(item)} if isinstance(item, list | tuple) else item for item in items]
        yield Table(tool, path + keys, [_flatten(row, (), []) for row in rows], shape)
        for item in items:
            if isinstance(item, dict):
                yield from _tables(tool, item, path + keys, "nested")


def _flatten(data: Any, keys: Keys, lists: list[tuple[Keys, list[Any]]]) -> Row:
    """Flatten nested mappings into one row, and append the lists met on the way to `lists`."""
    if isinstance(data, dict) and isinstance(names := data.get("columns"), list):  # a header, and rows of bare values
        rows = data.get("rows", data.get("data"))
        if isinstance(rows, list) and all(isinstance(row, list) and len(row) == len(names) for row in rows):
            data = [dict(zip(map(str, names), row, strict=True)) for row in rows]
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
            row |= _flatten(value, keys if wraps else (*keys, str(key)), lists)
        return row
    if isinstance(data, int):
        return {keys: data} if abs(data) < 10**30 else {}
    is_scalar = math.isfinite(data) if isinstance(data, float) else isinstance(data, str) and data
    return {keys: data} if is_scalar else {}


def _is_keyed_by_data(data: dict[Any, Any]) -> bool:
    if len(data) < 2:
        return False
    same_keys = all(isinstance(v, dict) for v in data.values()) and len({tuple(v) for v in data.values()}) == 1
    are_labels = all(is_number(value) and str(key).istitle() for key, value in data.items())  # {"North": 12, …}
    are_codes = all(re.fullmatch(r"[A-Z\d][A-Z\d-]*|.*-\d+", str(key)) for key in data)
    return ((same_keys or are_labels) and len(data) > 2) or are_codes
