import collections
import dataclasses
import datetime
import decimal
import enum
import itertools
import sqlite3

import numpy as np
import pandas as pd
import pytest
import sqlalchemy

from agentbench.tools.python.worker.serialization import result_to_text
from agentbench.tools.results import failure_kind


@dataclasses.dataclass
class Line:
    day: datetime.date


class Size(str, enum.Enum):  # noqa: UP042 (the form whose str is "Size.BIG")
    BIG = "big"


Row = collections.namedtuple("Row", "sku units")


class Plain:
    def __init__(self):
        self.name, self._key = "Ada", "hidden"


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ('say "hi"', 'say "hi"'),
        (None, "null"),
        ({"city": "Zürich", "n": [1, 2.5, True]}, '{"city":"Zürich","n":[1,2.5,true]}'),
        ([Line(datetime.date(2024, 1, 31))], '[{"day":"2024-01-31"}]'),
        ({datetime.date(2024, 1, 31): 1}, '{"2024-01-31":1}'),
        (decimal.Decimal("17.50"), "17.50"),
        (Size.BIG, "big"),
        ({"c", "a", "b"}, '["a","b","c"]'),
        (b"caf\xc3\xa9", "café"),
        ({"n": np.arange(2), "m": np.int64(3)}, '{"n":[0,1],"m":3}'),
        (Plain(), '{"name":"Ada"}'),
        ({"rows": [Row("A1", (1, 2))]}, '{"rows":[{"sku":"A1","units":[1,2]}]}'),
        (iter([Row("A1", 1)]), '[{"sku":"A1","units":1}]'),
        ({"a": 1}.keys(), '["a"]'),
    ],
)
def test_text_stays_and_the_rest_is_compact_json(result, text):
    assert result_to_text(result) == text


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Error: order not found", "error"),
        ("KeyError: 'sku'", "error"),
        ("Traceback (most recent call last):\n", "error"),
        ('{"isError": true}', "error"),
        ("Order not found", "refusal"),
        ("No emails found.", "refusal"),
        ('{"success": false}', "refusal"),
        ('{"error": null, "count": 3}', None),
        ('["Error: in a log"]', None),
        ("Order 7 cancelled.", None),
    ],
)
def test_an_announced_error_is_told_from_a_refusal(text, kind):
    assert failure_kind(text) == kind


SALES = pd.DataFrame({"city": ["Rome", "Oslo"], "year": [1, 2], "sum": [2.5, None]})


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (SALES[1:], '[{"city":"Oslo","year":2,"sum":null}]'),
        (SALES[:1].groupby(["city", "year"]).sum(), '[{"city":"Rome","year":1,"sum":2.5}]'),
        (SALES[:1].groupby(["city", "year"])["sum"].sum(), '[{"city":"Rome","year":1,"sum":2.5}]'),
        (SALES[:1].groupby("city").agg({"sum": ["min", "max"]}), '[{"city":"Rome","sum min":2.5,"sum max":2.5}]'),
        (SALES[["year"]].describe()[:2], '[{"index":"count","year":2.0},{"index":"mean","year":1.5}]'),
        (SALES.groupby("city").size(), '{"Oslo":1,"Rome":1}'),
        ({"a": [float("nan"), float("inf"), pd.NaT, pd.NA, np.float32("nan")]}, '{"a":[null,"inf",null,null,null]}'),
        ({"at": pd.Timestamp("2024-01-31"), np.int64(1): 2}, '{"at":"2024-01-31T00:00:00","1":2}'),
    ],
)
def test_a_frame_keeps_its_labels_and_is_valid_json(result, text):
    assert result_to_text(result) == text


def test_sqlalchemy_rows_keep_their_names():
    with (engine := sqlalchemy.create_engine("sqlite://")).connect() as connection:
        for read in (lambda rows: rows, list, lambda rows: rows.mappings().all()):
            assert result_to_text(read(connection.execute(sqlalchemy.text("select 1 as n")))) == '[{"n":1}]'
    engine.dispose()


def test_a_cursor_gives_its_rows():
    db = sqlite3.connect("")
    db.row_factory = sqlite3.Row
    assert result_to_text(db.execute("select 1 as n")) == '[{"n":1}]'
    db.close()


def test_a_result_with_no_end_has_one():
    circle = []
    circle.append(circle)
    assert result_to_text(circle) == "[[...]]"
    assert result_to_text(itertools.count()).endswith(",99999]")
