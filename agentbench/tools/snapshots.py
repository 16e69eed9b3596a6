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
        """An episode's own instance holds its state. Without one, the modules and their classes do."""
        found: dict[str, Any] = {}
        seen = {id(instance)}
        named = _attributes(instance).items() if instance is not None else self._module_variables()
        for name, value in named:
            self._add(name, value, found, seen)
        return found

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
        """Whether an object's attributes are data."""
        own = str(type(value).__module__).partition(".")[0] in self._packages
        is_tool = hasattr(type(value), "invoke") or hasattr(type(value), "metadata")
        return not isinstance(value, type | enum.Enum) and (
            own or isinstance(value, SimpleNamespace) or (not is_tool and _is_model(value))
        )

    def _module_variables(self) -> Iterator[tuple[str, Any]]:
        for index, module in enumerate(self._modules):
            prefix = f"{module.__name__.rpartition('.')[2]}." if index else ""
            for name, value in list(vars(module).items()):
                if isinstance(value, type) and value.__module__ == module.__name__:
                    yield from ((f"{prefix}{name}.{key}", each) for key, each in _class_variables(value))
                elif not name.startswith("__"):
                    yield prefix + name, value

    def _add(self, name: str, value: Any, found: dict[str, Any], seen: set[int]) -> None:
        if name in self._unreadable or (value is not None and id(value) in seen):
            return
        if value is None or isinstance(value, (*_SCALARS, *_AS_TEXT, *_NUMBERS, enum.Enum)):
            found[name] = value
            return
        seen.add(id(value))
        if isinstance(value, (*_CONTAINERS, sqlite3.Connection)) or _is_frame(value) or _is_array(value):
            if not _is_foreign_mapping(value, self._packages):
                found[name] = value
        elif self.is_record(value) and name.count(".") < _NESTED_OBJECTS:
            for key, each in _attributes(value).items():
                self._add(f"{name}.{key}", each, found, seen)
        elif self.is_record(value):
            found[name] = value


def of_result(text: str) -> bytes:
    """A tool's result as a part of a snapshot. Plain text is compared line by line."""
    data = json_or_text(text)
    return pickle.dumps(data if isinstance(data, dict | list) else text.splitlines())


@lru_cache(maxsize=8)
def load(part: bytes) -> Any:
    """A part of a snapshot as JSON data, in which a table is a list of rows. The result is shared: never change it."""
    return _plain(pickle.loads(part), set())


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

    def plain(self) -> list[dict[str, Any]]:
        """Most of a large state is tables, so their cells are converted only where some need it."""
        kinds = set(map(type, chain.from_iterable(self.rows)))
        finite = float not in kinds or all(math.isfinite(x) for row in self.rows for x in row if type(x) is float)
        rows = self.rows if kinds <= _JSON_SCALARS and finite else [_plain(list(row), set()) for row in self.rows]
        return list(map(dict, map(zip, repeat(self.columns), rows)))


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, reader: StateReader) -> None:
        super().__init__(file, protocol=5)
        self._reader = reader

    def reducer_override(self, value: Any) -> Any:
        """Pickle asks this about everything but the built-in scalars and containers."""
        if any(value is own for own in (_Object, _same, _frame_table, _tables, dict, list)):
            return NotImplemented
        if isinstance(value, enum.Enum):
            return _same, (value.value,)
        if isinstance(value, _AS_TEXT):
            return _same, (_as_text(value),)
        if isinstance(value, _NUMBERS):
            return _same, (float(value),)
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return _Object, (), None, None, iter(value._asdict().items())
        if isinstance(value, dict) or (isinstance(value, Mapping) and self._reader.is_record(value)):
            return dict, (), None, None, iter(list(value.items()))
        if isinstance(value, list | tuple | set | frozenset | deque):
            return list, (), None, iter(list(value))
        if isinstance(value, sqlite3.Connection):
            return _tables, (_database(value),)
        if _is_frame(value):
            return _frame_table, (pickle.dumps(value, protocol=5),)
        if _is_array(value):
            if getattr(value, "nbytes", 0) > STATE_BYTES // 8:
                raise _TooLarge
            return _same, (value.to_dict() if hasattr(value, "to_dict") else value.tolist(),)
        if self._reader.is_record(value):
            return _Object, (), None, None, iter(_attributes(value).items())
        kind: Any = next((kind for kind in _SCALARS if isinstance(value, kind)), None)
        return _same, (kind and kind(value),)


def _same(value: Any) -> Any:
    return value


def _is_model(value: Any) -> bool:
    return is_dataclass(value) or isinstance(value, BaseModel)


def _is_frame(value: Any) -> bool:
    return type(value).__name__ == "DataFrame"


def _is_array(value: Any) -> bool:
    return str(type(value).__module__).partition(".")[0] in ("numpy", "pandas") and hasattr(type(value), "tolist")


def _is_foreign_mapping(value: Any, packages: set[str]) -> bool:
    """Such as os.environ or a shelf, and the dictionaries of the interpreter itself."""
    own = str(type(value).__module__).partition(".")[0] in packages
    return value is sys.modules or (isinstance(value, Mapping) and not isinstance(value, dict) and not own)


def _attributes(value: Any) -> dict[str, Any]:
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    found = {name: getattr(value, name, None) for name in slots} | dict(getattr(value, "__dict__", {}))
    return {name: each for name, each in found.items() if not name.startswith(("__", "_sa_"))}


def _class_variables(kind: type) -> list[tuple[str, Any]]:
    if issubclass(kind, enum.Enum | BaseModel):
        return []
    return [(name, value) for name, value in vars(kind).items() if not name.startswith(("__", "_abc_", "_field"))]


def _database(connection: sqlite3.Connection) -> bytes:
    cursor = connection.cursor()
    cursor.row_factory = None
    pages, size = (cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
    if pages * size > STATE_BYTES:
        raise _TooLarge
    return connection.serialize() if pages else b""


def _tables(database: bytes) -> dict[str, _Table]:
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


def _plain(value: Any, written: set[int], depth: int = 0) -> Any:
    """Records may refer to each other. One in `written` is shown again only by its first field, often its id."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, _Table):
        return value.plain()
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if not isinstance(value, dict | list | tuple | set | frozenset):
        return _plain(value.item(), written) if _is_array(value) and not value.shape else _as_text(value)
    if id(value) in written or depth > DEPTH // 2:
        first = list(value.items())[:1] if isinstance(value, dict) else []
        return {str(key): each for key, each in first if isinstance(each, str | int)}
    written.add(id(value))
    if isinstance(value, dict):
        plain: Any = {_key(key): _plain(each, written, depth + 1) for key, each in value.items()}
    elif type(value) is tuple:  # a record whose fields have places for names
        plain = {str(place): _plain(each, written, depth + 1) for place, each in enumerate(value)}
    else:
        plain = [_plain(each, written, depth + 1) for each in value]
    if not isinstance(value, _Object):  # equal rows may be one list or dict, which is cut only inside itself
        written.discard(id(value))
    return sorted(plain, key=str) if isinstance(value, set | frozenset) else plain


def _as_text(value: Any) -> str:
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def _key(key: Any) -> str:
    return key if type(key) is str else str(_plain(list(key) if type(key) is tuple else key, set()))
