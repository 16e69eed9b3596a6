"""Snapshots of a source's state: a Python object's or module's data, frames, SQLite databases, or a tool's result.

Each variable is pickled, with every object reduced to plain data. That runs at C speed, and equal bytes show that
nothing changed, so only a variable that did change is ever loaded and compared.
"""

import datetime
import decimal
import enum
import fractions
import io
import math
import pickle
import sqlite3
import sys
import uuid
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import is_dataclass
from functools import lru_cache, partial
from itertools import chain, repeat
from pathlib import PurePath
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from pydantic import BaseModel

from agentbench.inputs.json_text import json_or_text
from agentbench.limits import DEPTH, STATE_BYTES
from agentbench.tools.source import Snapshot

_SCALARS = (str, int, float, bytes)
_JSON_SCALARS = {str, int, float, bool, type(None)}
_CONTAINERS = (Mapping, list, tuple, set, frozenset, deque, bytearray)
_AS_TEXT = (datetime.date, datetime.time, datetime.timedelta, uuid.UUID, PurePath)
_NUMBERS = (decimal.Decimal, fractions.Fraction)
_NESTED_OBJECTS = 3  # `app.store.orders` is a variable of its own


class StateReader:
    """Reads the data of one Python source. Objects of libraries, such as an HTTP client, cannot be seen into."""

    def __init__(self, modules: Sequence[ModuleType]) -> None:
        self._modules = modules
        self._packages = {module.__name__.partition(".")[0] for module in modules}
        self._unreadable: set[str] = set()

    def variables(self, instance: Any) -> dict[str, Any]:
        """Return the variables that hold the state: the episode's instance's, or else the modules' and classes'."""
        variables: dict[str, Any] = {}
        seen = {id(instance)}
        named = _attributes(instance).items() if instance is not None else self._module_variables()
        for name, value in named:
            self._collect(name, value, variables, seen)
        return variables

    def snapshot(self, variables: dict[str, Any]) -> Snapshot:
        snapshot = {}
        for name, value in variables.items():
            try:
                file = _LimitedFile()
                _Pickler(file, self).dump(value)
                snapshot[name] = file.getvalue()
            except (_TooLarge, RecursionError):
                self._unreadable.add(name)
            except (RuntimeError, sqlite3.Error):  # another thread is changing it, or owns the connection
                continue
        return snapshot

    def is_record(self, value: Any) -> bool:
        """Return whether an object's attributes are data."""
        is_tool = hasattr(type(value), "invoke") or hasattr(type(value), "metadata")
        is_model = not is_tool and (is_dataclass(value) or isinstance(value, BaseModel))
        is_data = _package_of(value) in self._packages or isinstance(value, SimpleNamespace) or is_model
        return not isinstance(value, type | enum.Enum) and is_data

    def _module_variables(self) -> Iterator[tuple[str, Any]]:
        for index, module in enumerate(self._modules):
            prefix = f"{module.__name__.rpartition('.')[2]}." if index else ""
            for name, value in list(vars(module).items()):
                if isinstance(value, type) and value.__module__ == module.__name__:
                    yield from ((f"{prefix}{name}.{key}", item) for key, item in _class_variables(value))
                elif not name.startswith("__"):
                    yield prefix + name, value

    def _collect(self, name: str, value: Any, variables: dict[str, Any], seen: set[int]) -> None:
        if name in self._unreadable or (value is not None and id(value) in seen):
            return
        if value is None or isinstance(value, (*_SCALARS, *_AS_TEXT, *_NUMBERS, enum.Enum)):
            variables[name] = value
            return
        seen.add(id(value))
        if isinstance(value, (*_CONTAINERS, sqlite3.Connection)) or _is_frame(value) or _is_array(value):
            if not _is_foreign_mapping(value, self._packages):
                variables[name] = value
        elif self.is_record(value) and name.count(".") < _NESTED_OBJECTS:
            for key, item in _attributes(value).items():
                self._collect(f"{name}.{key}", item, variables, seen)
        elif self.is_record(value):
            variables[name] = value


def snapshot_of_result(text: str) -> bytes:
    """Pickle a tool's result as one variable of a snapshot. Plain text is compared line by line."""
    data = json_or_text(text)
    return pickle.dumps(data if isinstance(data, dict | list) else text.splitlines())


@lru_cache(maxsize=8)
def load(part: bytes) -> Any:
    """Unpickle a snapshot's variable as JSON data, with a table as a list of rows. Never mutate the cached result."""
    return _to_json(pickle.loads(part), set())


class _TooLarge(Exception):
    pass


class _LimitedFile(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > STATE_BYTES:
            raise _TooLarge
        return super().write(data)


class _Object(dict[str, Any]):
    """An object's attributes. It can be hashed, since the object may have been a key or in a set."""

    __hash__ = object.__hash__  # type: ignore[assignment]


class _Table(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def to_json(self) -> list[dict[str, Any]]:
        """Convert cells only if some need it, since most of a large state is tables."""
        kinds = set(map(type, chain.from_iterable(self.rows)))
        finite = float not in kinds or all(math.isfinite(x) for row in self.rows for x in row if type(x) is float)
        rows = self.rows if kinds <= _JSON_SCALARS and finite else [_to_json(list(row), set()) for row in self.rows]
        return list(map(dict, map(zip, repeat(self.columns), rows)))


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, reader: StateReader) -> None:
        super().__init__(file, protocol=5)
        self._reader = reader

    def reducer_override(self, value: Any) -> Any:
        """Reduce a value to plain data. Pickle calls this for everything but built-in scalars and containers."""
        if any(value is reducer for reducer in (_Object, _identity, _frame_table, _read_tables, dict, list)):
            return NotImplemented
        if isinstance(value, enum.Enum):
            return _identity, (value.value,)
        if isinstance(value, _AS_TEXT):
            return _identity, (_as_text(value),)
        if isinstance(value, _NUMBERS):
            return _identity, (float(value),)
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return _Object, (), None, None, iter(value._asdict().items())
        if isinstance(value, dict) or (isinstance(value, Mapping) and self._reader.is_record(value)):
            return dict, (), None, None, iter(list(value.items()))
        if isinstance(value, list | tuple | set | frozenset | deque):
            return list, (), None, iter(list(value))
        if isinstance(value, sqlite3.Connection):
            return _read_tables, (_serialize_database(value),)
        if _is_frame(value):
            return _frame_table, (pickle.dumps(value, protocol=5),)
        if _is_array(value):
            if getattr(value, "nbytes", 0) > STATE_BYTES // 8:
                raise _TooLarge
            return _identity, (value.to_dict() if hasattr(value, "to_dict") else value.tolist(),)
        if self._reader.is_record(value):
            return _Object, (), None, None, iter(_attributes(value).items())
        kind: Any = next((kind for kind in _SCALARS if isinstance(value, kind)), None)
        return _identity, (kind and kind(value),)


def _identity(value: Any) -> Any:
    return value


def _package_of(value: Any) -> str:
    return str(type(value).__module__).partition(".")[0]


def _is_frame(value: Any) -> bool:
    return type(value).__name__ == "DataFrame"


def _is_array(value: Any) -> bool:
    return _package_of(value) in ("numpy", "pandas") and hasattr(type(value), "tolist")


def _is_foreign_mapping(value: Any, packages: set[str]) -> bool:
    """Detect mappings that are not the user's data, such as os.environ, a shelf or sys.modules."""
    is_custom = isinstance(value, Mapping) and not isinstance(value, dict)
    return value is sys.modules or (is_custom and _package_of(value) not in packages)


def _attributes(value: Any) -> dict[str, Any]:
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    attributes = {name: getattr(value, name, None) for name in slots} | dict(getattr(value, "__dict__", {}))
    return {name: item for name, item in attributes.items() if not name.startswith(("__", "_sa_"))}


def _class_variables(kind: type) -> list[tuple[str, Any]]:
    if issubclass(kind, enum.Enum | BaseModel):
        return []
    return [(name, value) for name, value in vars(kind).items() if not name.startswith(("__", "_abc_", "_field"))]


def _serialize_database(connection: sqlite3.Connection) -> bytes:
    cursor = connection.cursor()
    cursor.row_factory = None
    pages, size = (cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
    if pages * size > STATE_BYTES:
        raise _TooLarge
    return connection.serialize() if pages else b""


def _read_tables(database: bytes) -> dict[str, _Table]:
    if not database:
        return {}
    with closing(sqlite3.connect(":memory:")) as copy:
        # Bytes 18 and 19 of the header ask for a write-ahead log, which a database in memory cannot have.
        copy.deserialize(database[:18] + b"\1\1" + database[20:])
        copy.text_factory = partial(str, errors="replace")
        listed = copy.execute("SELECT name, sql LIKE 'CREATE VIRTUAL%' FROM sqlite_master WHERE type = 'table'")
        names = dict(listed.fetchall())
        derived = ("sqlite_", *(f"{name}_" for name, virtual in names.items() if virtual))  # such as a search index
        others = copy.execute("SELECT name, type, tbl_name FROM sqlite_master WHERE type != 'table' AND sql NOT NULL")
        tables = {"sqlite_master": _Table(["name", "type", "table"], others.fetchall())}
        for name in (name for name, virtual in names.items() if not virtual and not name.startswith(derived)):
            cursor = copy.execute('SELECT * FROM "{}"'.format(name.replace('"', '""')))
            tables[name] = _Table([column[0] for column in cursor.description], cursor.fetchall())
        return tables


def _frame_table(pickled: bytes) -> _Table:
    frame = pickle.loads(pickled)
    if hasattr(frame, "iter_rows"):  # polars
        return _Table(frame.columns, frame.rows())
    if any(frame.index.names) or frame.index.dtype.kind != "i":  # plain row numbers are no data
        frame = frame.reset_index(allow_duplicates=True)
    return _Table(list(map(str, frame.columns)), frame.astype(object).where(frame.notna(), None).to_numpy().tolist())


def _to_json(value: Any, visited: set[int], depth: int = 0) -> Any:
    """Convert to JSON data. Records may form cycles, so a visited one is shown by its first field, often its id."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, _Table):
        return value.to_json()
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if not isinstance(value, dict | list | tuple | set | frozenset):
        return _to_json(value.item(), visited) if _is_array(value) and not value.shape else _as_text(value)
    if id(value) in visited or depth > DEPTH // 2:
        first = list(value.items())[:1] if isinstance(value, dict) else []
        return {str(key): item for key, item in first if isinstance(item, str | int)}
    visited.add(id(value))
    if isinstance(value, dict):
        result: Any = {_json_key(key): _to_json(item, visited, depth + 1) for key, item in value.items()}
    elif type(value) is tuple:  # a record whose fields are named by position
        result = {str(index): _to_json(item, visited, depth + 1) for index, item in enumerate(value)}
    else:
        result = [_to_json(item, visited, depth + 1) for item in value]
    if not isinstance(value, _Object):  # equal rows may be one list or dict, which is cut only inside itself
        visited.discard(id(value))
    return sorted(result, key=str) if isinstance(value, set | frozenset) else result


def _as_text(value: Any) -> str:
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def _json_key(key: Any) -> str:
    return key if type(key) is str else str(_to_json(list(key) if type(key) is tuple else key, set()))
