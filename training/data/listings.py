"""Finds the lists of records in a trace's results, and the row that the model picks from each by its name."""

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
_NAME = re.compile(r"[^\W\d][\w &-]*\w")  # is spelt the same in JSON as in a sentence
_NEXT_ROW = re.compile(r"\s*,?\s*(?={)")  # an MCP server may send each as a block, with no comma


@dataclass(frozen=True)
class Listing:
    text: str  # the whole result
    rows: list[Row]
    spans: list[tuple[int, int]]  # of each row in the text
    step: int  # of the model's next reply
    reply: str  # all that it wrote there

    def is_picked_by_name(self, request: str) -> bool:
        """Tell whether the reply takes the one row that the request names."""
        has_dates = any(map(parse_datetime, self.rows[0].values()))  # or "the latest" may be a place in the list
        counts_rows = cues_of(request) & ({"rank"} if has_dates else {"early", "late", "rank"})
        return not counts_rows and len(picked := self._rows_in(self.reply)) == 1 and picked == self._rows_in(request)

    def names(self, request: str) -> list[str]:
        """Return the rows' names: the column, of distinct words, from which the request takes one. Or none."""
        for key in self.rows[0]:
            column = [row.get(key) for row in self.rows]
            names = [cell for cell in dict.fromkeys(map(str, column)) if cell in column and _NAME.fullmatch(cell)]
            if names == column and sum(bool(whole(name).search(request)) for name in names) == 1:
                return names
        return []

    def shuffled(self, rng: random.Random, thinned: bool) -> str:
        """Return the result with its rows in a new order. If `thinned`, only some are kept beside the picked one."""
        (picked,), text, spans = self._rows_in(self.reply), self.text, self.spans
        others = [span for index, span in enumerate(spans) if index != picked]
        kept = rng.sample(others, rng.randint(1, len(others)) if thinned else len(others))
        kept.insert(rng.randint(0, len(kept)), spans[picked])
        rows = text[spans[0][1] : spans[1][0]].join(text[start:end] for start, end in kept)
        return text[: spans[0][0]] + rows + text[spans[-1][1] :]

    def _rows_in(self, text: str) -> list[int]:
        return [n for n, row in enumerate(self.rows) if any(whole(cell).search(text) for cell in self._own_cells(row))]

    def _own_cells(self, row: Row) -> Iterator[str]:
        """Yield the values that no other row has in their column. A timestamp is known by its day."""
        for key, cell in row.items():
            if isinstance(cell, str | int) and cell != "" and sum(other.get(key) == cell for other in self.rows) == 1:
                yield str(cell)[:10] if parse_datetime(cell) else str(cell)


def find_listings(trace: Trajectory) -> Iterator[Listing]:
    """Yield the first list of two JSON objects or more in each result that the model replied to."""
    for index, _, result in trace.exchanges:
        if result is None or index + 1 == len(trace.steps):
            continue
        reply = trace.steps[index + 1].reply.message
        said = " ".join([reply.content, *(each.arguments for each in reply.calls)])
        runs = (dict(_objects(result.content, start.end())) for start in _FIRST_ROW.finditer(result.content))
        if rows := next((run for run in runs if len(run) > 1), None):
            yield Listing(result.content, list(rows.values()), list(rows), index + 1, said)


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
