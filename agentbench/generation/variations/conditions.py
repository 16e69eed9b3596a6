"""Keeps a variation on the example's branch: whatever a condition may rest on must be as it was in the example.

"Return order 7" may mean a cancellation or a refund, by a rule that only the system prompt states. No rule is read.
A variation is kept if its categories equal the example's, and its amounts and dates lie on the same side of each limit.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import combinations
from typing import Any

from agentbench.generation.results import FieldPath, parse_datetime
from agentbench.generation.variations.catalog import is_identifier, stems
from agentbench.generation.variations.example import Example
from agentbench.generation.variations.mentions import Mention, as_number, new_value
from agentbench.generation.variations.picks import Pick
from agentbench.generation.variations.terms import Scope
from agentbench.inputs.json_text import leaves
from agentbench.records import ExpectedCall

Cells = dict[tuple[int, FieldPath], Any]  # by step and field


class Conditions:
    def __init__(
        self, example: Example, reads: int, picks: Sequence[Pick], asked: set[FieldPath], amounts: Sequence[Mention]
    ) -> None:
        """`reads` is the number of steps before the first write, and `asked` the fields that are the answer."""
        self._example, self._reads, self._asked, self._amounts = example, reads, asked, amounts
        self._picks = list({(p.step, p.field.path): p for p in picks if p.is_list and p.take == "one"}.values())
        self._is_explicit = "condition" in example.cues
        self._is_question = bool(asked) and not self._is_explicit

    def facts(self, scope: Scope, calls: Sequence[ExpectedCall], is_request: bool) -> dict[Any, Any]:
        """Return what must be the same in the example and in a variation."""
        cells = self._cells(scope)
        facts: dict[Any, Any] = {at: value for at, value in cells.items() if self._must_equal(*at, is_request)}
        if is_request or not self._is_question:
            facts |= dict(self._amount_sides(scope, cells)) | dict(self._date_sides(cells, calls))
        if self._is_explicit:
            texts = {place: value for place, value in cells.items() if isinstance(value, str) and value.count(" ") > 1}
            rare = {word for word in self._example.words if len(word) > 3}
            facts |= {("words", place): stems(text) & rare for place, text in texts.items()}
            facts |= {("filled", place): True for place in cells}
            facts |= dict(self._list_sizes(scope))
        return facts

    def _cells(self, scope: Scope) -> Cells:
        cells: Cells = {}
        for step, results in enumerate(scope.results[: self._reads]):
            for table in (table for result in results for table in result.tables if table.shape == "record"):
                cells |= {(step, table.field(key)): value for key, value in table.rows[0].items() if len(results) == 1}
        for pick in self._picks:
            cells |= {(pick.step, pick.field._replace(key=key)): value for key, value in pick.rows(*scope)[0].items()}
        return {place: value for place, value in cells.items() if place[1] not in self._example.survey.unstable}

    def _must_equal(self, step: int, field: FieldPath, is_request: bool) -> bool:
        example = self._example
        if not example.catalog.is_category(field) or field in self._asked:
            return False
        if any(each.key == field.key for pick in self._picks if pick.step == step for each in pick.filters):
            return False
        if self._is_explicit or example.words_field(field):
            return True
        is_state = field.name[-1:] in (("status",), ("state",))
        is_binary = len(example.catalog.columns[field]) <= 2
        is_chosen = any(pick.step == step for pick in self._picks)  # "my last email" is not one that I sent
        is_decision = is_request or not self._is_question
        return (is_decision and example.words_field(field, example.system)) or (
            (is_decision or is_chosen) and (is_state or is_binary)
        )

    def _amount_sides(self, scope: Scope, cells: Cells) -> Iterator[tuple[Any, int]]:
        example = self._example
        held = {place: as_number(value) for place, value in cells.items() if not is_identifier(place[1])}
        amounts: dict[Any, float] = {place: number for place, number in held.items() if number is not None}
        named = {m: float(new_value(m, scope.swaps)) for m in self._amounts}
        limits = {m: m.value for m in example.rules if m.kind == "number"}
        pairs = [(one, other) for one in named | limits for other in amounts] + [(a, b) for a in named for b in limits]
        if self._is_explicit:
            pairs += [
                (a, b)
                for a, b in combinations(amounts, 2)
                if a[1] == b[1] or all(example.words_field(p[1]) for p in (a, b))
            ]
        values = amounts | limits | named
        yield from (((one, other), _side(values[one], values[other])) for one, other in pairs)
        if self._is_explicit:
            yield from ((("sign", place), _side(number, 0)) for place, number in amounts.items())

    def _date_sides(self, cells: Cells, calls: Sequence[ExpectedCall]) -> Iterator[tuple[Any, int]]:
        example = self._example
        spans = [m.value for m in example.rules if m.kind == "duration"]
        spans += [m.value for m in example.of_kind("duration") if self._is_explicit]
        if example.today or spans or self._is_explicit:
            now = datetime.combine(example.today or date.today(), time.min, UTC)
            limits = [now + sign * span for span in (timedelta(), *spans) for sign in (-1, 1)]
            named = example.of_kind("date", "day") if self._is_explicit else []
            limits += [datetime.combine(mention.value, time.min, UTC) for mention in named]
            for place, value in cells.items():
                if when := parse_datetime(value):
                    yield from (((place, limit), _side(when, limit)) for limit in limits)
        hours = [hour for mention in example.rules if mention.kind == "time" for hour in mention.value]
        for call in calls[-1:]:  # a new time must keep within the system prompt's hours
            for name, value in leaves(call.arguments):
                if when := parse_datetime(value):
                    yield from (((name, hour), int(when.time() >= hour)) for hour in hours)

    def _list_sizes(self, scope: Scope) -> Iterator[tuple[Any, Any]]:
        """A condition may rest on any row of a list, so its length and its categories must be the same."""
        for step, results in enumerate(scope.results[: self._reads]):
            for table in (table for result in results for table in result.tables if table.shape == "list"):
                if not any(pick.step == step for pick in self._picks):
                    is_category = self._example.catalog.is_category
                    rows = ([v for key, v in row.items() if is_category(table.field(key))] for row in table.rows)
                    yield ("rows", step, table.path), sorted(map(repr, rows))


def _side(one: Any, other: Any) -> int:
    return int(one > other) - int(one < other)
