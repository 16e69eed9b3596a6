"""Finds the lists of records in a trace's results, the row that the model picks from each, and why it is that row."""

import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentbench.generation.results import parse_datetime
from agentbench.generation.variations.cues import cues_of
from agentbench.generation.variations.mentions import whole
from agentbench.records import Trajectory

Row = dict[str, Any]
_FIRST_ROW = re.compile(r"(?:^|\[)\s*(?={)")
_NEXT_ROW = re.compile(r"\s*,?\s*(?={)")  # an MCP server may send each as a block, with no comma


@dataclass(frozen=True)
class Listing:
    tool: str
    text: str  # the whole result
    rows: list[Row]
    spans: list[tuple[int, int]]  # of each row in the text
    reply: str  # what the model wrote next

    @property
    def date_columns(self) -> list[list[Any]]:
        columns = ([parse_datetime(row.get(key)) for row in self.rows] for key in self.rows[0])
        return [column for column in columns if all(column)]

    @property
    def is_sorted_by_date(self) -> bool:
        return any(column in (sorted(column), sorted(column, reverse=True)) for column in self.date_columns)

    def is_picked_by_name(self, request: str) -> bool:
        """Tell whether the reply takes the one row that the request names."""
        counts_rows = cues_of(request) & {"early", "late", "rank"} and not self.date_columns
        return not counts_rows and len(picked := self._rows_in(self.reply)) == 1 and picked == self._rows_in(request)

    def is_picked_by_date(self, request: str) -> bool:
        """Tell whether the reply takes the earliest or the latest row, as the request says."""
        extremes = [extreme for cue, extreme in (("early", min), ("late", max)) if cue in cues_of(request)]
        winners = (
            [index for index, when in enumerate(column) if when == extreme(column)]
            for column in self.date_columns
            for extreme in extremes
        )
        return len(picked := self._rows_in(self.reply)) == 1 and picked in winners

    def shuffled(self, rng: random.Random) -> str:
        text = self.text
        for (start, end), other in zip(self.spans[::-1], rng.sample(self.spans, len(self.spans)), strict=True):
            text = text[:start] + self.text[slice(*other)] + text[end:]
        return text

    def _rows_in(self, text: str) -> list[int]:
        return [n for n, row in enumerate(self.rows) if any(whole(cell).search(text) for cell in self._own_cells(row))]

    def _own_cells(self, row: Row) -> Iterator[str]:
        """Yield the values that no other row has in their column. A timestamp is known by its day."""
        for key, cell in row.items():
            if isinstance(cell, str | int) and cell != "" and sum(other.get(key) == cell for other in self.rows) == 1:
                yield str(cell)[:10] if parse_datetime(cell) else str(cell)


def find_listings(trace: Trajectory) -> Iterator[Listing]:
    """Yield the first list of two JSON objects or more in each result that the model replied to."""
    for index, call, result in trace.exchanges:
        if result is None or index + 1 == len(trace.steps):
            continue
        reply = trace.steps[index + 1].reply.message
        said = " ".join([reply.content, *(each.arguments for each in reply.calls)])
        runs = (dict(_objects(result.content, start.end())) for start in _FIRST_ROW.finditer(result.content))
        if rows := next((run for run in runs if len(run) > 1), None):
            yield Listing(call.name, result.content, list(rows.values()), list(rows), said)


def _objects(text: str, start: int) -> Iterator[tuple[tuple[int, int], Row]]:
    """Yield the span and the value of each object in a run of them."""
    while True:
        try:
            row, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            return
        yield (start, end), row
        if not (following := _NEXT_ROW.match(text, end)):
            return
        start = following.end()
