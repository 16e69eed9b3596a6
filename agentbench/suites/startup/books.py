"""What the company has on record, and read-only SQL over it. Nothing hidden is ever written here."""

import math
import sqlite3
from typing import Any

from agentbench.errors import ToolError

TABLES = {
    "ledger": "day, account, amount",
    "sales": "day, plan, price, signups, renewals, cancellations, customers",
    "operations": "day, cash, servers, load, staff, tickets, answered",
    "settings": "day, basic, pro, search, social, events, servers, staff, research, focus",
    "reports": "day, topic, item, value",
}
SCHEMA = "; ".join(f"{table}({columns})" for table, columns in TABLES.items())

_MAX_ROWS = 60
_MAX_VALUE, _MAX_QUERY = 1000, 4000  # bytes
# Work is counted in SQLite's instructions and not in seconds, so that a busy machine replays a game exactly.
_INSTRUCTIONS, _INSTRUCTIONS_PER_ROW = 1_000_000, 100
# Each gives the same result every time, and cannot be made to run long.
_FUNCTIONS = frozenset(
    """abs avg ceil ceiling coalesce concat count cume_dist dense_rank exp first_value floor glob group_concat ifnull
    iif instr lag last_value lead length like ln log log10 log2 lower ltrim max min mod nth_value ntile nullif
    percent_rank pow power rank replace round row_number rtrim sign sqrt string_agg substr substring sum total trim
    trunc typeof upper""".split()  # noqa: SIM905
)
_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}


class Books:
    """Rows are kept in lists, and reach SQLite only when a query needs them."""

    def __init__(self) -> None:
        self.rows: dict[str, list[tuple[Any, ...]]] = {table: [] for table in TABLES}
        self._copied = dict.fromkeys(TABLES, 0)
        self._db: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._db:
            self._db.close()

    def query(self, sql: str) -> dict[str, Any]:
        db, refusals = self._synced_database(), []

        def authorize(action: int, _: str | None, name: str | None, *__: str | None) -> int:
            is_function = action == sqlite3.SQLITE_FUNCTION
            if action in _READS or (is_function and name in _FUNCTIONS):
                return sqlite3.SQLITE_OK
            refusals.append(f"there is no function {name}" if is_function else "the books are read-only: use SELECT")
            return sqlite3.SQLITE_DENY

        db.set_authorizer(authorize)
        db.set_progress_handler(lambda: 1, _INSTRUCTIONS + _INSTRUCTIONS_PER_ROW * sum(self._copied.values()))
        cursor = db.cursor()
        try:
            rows = cursor.execute(sql).fetchmany(_MAX_ROWS + 1)
            columns = [column[0] for column in cursor.description or ()]
        except (sqlite3.Error, ValueError, MemoryError) as error:
            raise ToolError(refusals[0] if refusals else _explain(error)) from None
        finally:
            cursor.close()
            db.set_authorizer(None)
            db.set_progress_handler(None, 0)
        if not columns:
            raise ToolError(f"this is no SELECT statement. The tables: {SCHEMA}")
        result = {"columns": columns, "rows": [[_to_json(value) for value in row] for row in rows[:_MAX_ROWS]]}
        return result | {"cut": f"only the first {_MAX_ROWS} rows are shown"} if len(rows) > _MAX_ROWS else result

    def _synced_database(self) -> sqlite3.Connection:
        if self._db is None:
            self._db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False, cached_statements=0)
            self._db.executescript("".join(f"CREATE TABLE {name}({columns});" for name, columns in TABLES.items()))
            self._db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE)
            self._db.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, _MAX_QUERY)
            self._db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        for table, rows in self.rows.items():
            if new := rows[self._copied[table] :]:
                self._db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(new[0]))})", new)
                self._copied[table] = len(rows)
        return self._db


def _explain(error: Exception) -> str:
    if str(error) == "interrupted":
        return "the query ran too long and was stopped; ask for less"
    return f"{error}. The tables: {SCHEMA}" if str(error).startswith("no such") else str(error)


def _to_json(value: Any) -> Any:
    """Round away the float noise in sums of cents, and spell out bytes and infinity, which JSON lacks."""
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    return round(value, 6) if isinstance(value, float) else value.hex() if isinstance(value, bytes) else value
