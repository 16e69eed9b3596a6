"""Finds the look-ups that lead from what a prompt names to a task's arguments and answer, by breadth-first search."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice, product
from typing import Any

from agentbench.generation.results import ToolResult
from agentbench.generation.signatures import Param, Signature
from agentbench.generation.variations.catalog import is_distinctive, stems
from agentbench.generation.variations.example import Example, Uncertain
from agentbench.generation.variations.mentions import as_number, fold
from agentbench.generation.variations.terms import answer_picks, argument_picks, explain_argument
from agentbench.identifiers import name_words, word_set
from agentbench.records import ExpectedCall

Chain = tuple[ToolResult, ...]  # each call takes a value from the result before it
_DEPTH = 4
_CALLS_A_LEVEL = 60
_LOWER = word_set("min start from since after begin")
_UPPER = word_set("max end to until before")
_TEMPORAL = word_set("date time day datetime timestamp since until")


async def look_up(example: Example, call: ExpectedCall) -> ToolResult:
    """Run a read on the initial state, or take it from the cache. It does not count against `max_calls`."""
    caller = example.survey.caller
    budget, caller.budget = caller.budget, 1
    result = await caller.explore(call.tool, call.arguments)
    caller.budget = budget
    if result is None:
        raise Uncertain("a look-up timed out")
    return result


def shows(example: Example, result: ToolResult, parameter: Param, value: Any) -> bool:
    """Tell whether a result holds an argument, and not just an equal value by chance."""
    fields = [field for field, _, cell in result.cells if fold(cell) == fold(value)]
    return any(is_distinctive(value) or example.catalog.feeds(field, parameter) for field in fields)


class LookupSearch:
    """The chains of reads that start from a prompt's mentions. A level is explored only when it is needed."""

    def __init__(self, example: Example) -> None:
        self._example = example
        readers = example.survey.caller.readers
        self._readers = [signature for name, signature in example.survey.signatures.items() if name in readers]
        self._levels: list[list[Chain]] = []
        self._tried: set[str] = set()

    async def to_argument(self, parameter: Param, values: Sequence[Any]) -> Chain | None:
        """Return the best chain whose last result shows all these values. One that singles them out is best."""
        example, wanted = self._example, values[0] if len(values) == 1 else list(values)
        shown: list[Chain] = []
        for depth in range(_DEPTH):
            chains = [c for c in await self._level(depth) if all(shows(example, c[-1], parameter, v) for v in values)]
            certain = [c for c in chains if argument_picks(example, [[r] for r in c], parameter, wanted)]
            if certain := list(filter(self._is_explained, certain)):
                return max(certain, key=self._directness)
            shown = shown or [chain for chain in chains if self._rank(chain)[0]]
        return max(shown, key=self._rank, default=None)

    async def to_answer(self, expected: str) -> list[Chain]:
        """Return the chains that give an answer, the best first. The others are rival readings of the prompt."""
        found: list[tuple[bool, Chain]] = []
        for depth in range(_DEPTH):
            for chain in await self._level(depth):
                picks = answer_picks(self._example, [[result] for result in chain], [depth], expected)
                if picks and self._is_explained(chain):
                    found.append((picks[0].take == "count" or self._example.words_field(picks[0].field), chain))
            if found and depth > len(found[0][1]) - 1:
                break
        found.sort(key=lambda pair: (pair[0], self._rank(pair[1])), reverse=True)
        ranks = [(worded, self._rank(chain)[0]) for worded, chain in found]
        return [chain for rank, (_, chain) in zip(ranks, found, strict=True) if rank == ranks[0]][:3]

    async def around(self, calls: Sequence[ExpectedCall], depth: int) -> list[Chain]:
        """Return the reads of the records that these calls name, and of the records that those refer to."""
        survey = self._example.survey
        named = [(p, value) for call in calls for p, value in survey.bind(call).items() if isinstance(value, str | int)]
        reads = [
            ExpectedCall(tool=signature.name, arguments={wanted.name: wanted.coerce(value)})
            for signature in self._readers
            for wanted in (signature.required if len(signature.required) == 1 else ())
            for parameter, value in named
            if wanted.concept == parameter.concept and wanted.accepts(value) and not wanted.is_search
        ]
        chains = [(result,) for call in reads if (result := await look_up(self._example, call)).tables]
        onward = [(chain, call) for chain in chains if depth > 1 for call in self._next_calls(chain[-1], False)]
        return [*chains, *[(*c, r) for c, call in onward if (r := await look_up(self._example, call)).tables]]

    async def from_prompt(self) -> list[Chain]:
        return [chain for chain in await self._level(0) if chain[0].record and self._rank(chain)[0]]

    def _is_explained(self, chain: Chain) -> bool:
        try:
            for index, result in enumerate(chain):
                for parameter, value in self._example.survey.bind(result).items():
                    explain_argument(self._example, [[earlier] for earlier in chain[:index]], parameter, value)
        except Uncertain:
            return False
        return True

    def _rank(self, chain: Chain) -> tuple[int, int, int]:
        """Rank a chain by how much of the prompt it uses, then by how short it is and how little it returns."""
        used = sum(value not in ("", ".") for value in chain[0].arguments.values())
        return used, -len(chain), -len(chain[-1].text)

    def _directness(self, chain: Chain) -> tuple[bool, int, int]:
        """Prefer the look-up made for a value, such as a directory, to a search whose rows happen to hold it."""
        used = self._rank(chain)[0]
        return used > 0, -len(chain[-1].text), used

    async def _level(self, depth: int) -> list[Chain]:
        while len(self._levels) <= depth:
            if self._levels:
                steps = [(chain, call) for chain in self._levels[-1] for call in self._next_calls(chain[-1], True)]
            else:
                by_tool = [list(islice(self._first_calls(signature), _CALLS_A_LEVEL)) for signature in self._readers]
                ranked = sorted(((n, call) for calls in by_tool for n, call in enumerate(calls)), key=lambda p: p[0])
                steps = [((), call) for _, call in ranked]
            level: list[Chain] = []
            for chain, call in islice((s for s in steps if repr(s[1]) not in self._tried), _CALLS_A_LEVEL * 2):
                self._tried.add(repr(call))
                if (result := await look_up(self._example, call)).tables and not result.truncated:
                    level.append((*chain, result))
            self._example.catalog.add(chain[-1] for chain in level)
            self._levels.append(sorted(level, key=self._rank, reverse=True))
        return self._levels[depth]

    def _first_calls(self, signature: Signature) -> Iterator[ExpectedCall]:
        """Yield a tool's calls whose arguments the prompt names: the required ones, and up to two others."""
        bounds = [p for p in signature.parameters if _TEMPORAL.intersection(name_words(p.name))]
        required = [p for p in signature.required if p not in bounds]
        optional = [p for p in signature.parameters if not (p.required or p.is_control or p in bounds)]
        extras = [{p.name: value} for p in optional for value in self._values(p)]
        pairs = [
            a | b
            for n, a in enumerate(extras)
            for b in extras[:n]
            if len(a | b) == len({*map(str, (a | b).values())}) == 2
        ]
        for values in product(*(self._values(p) or self._settings(p) for p in required)):
            for extra, period in product([{}, *extras, *pairs], [*self._periods(signature, bounds), {}]):
                arguments = dict(zip((p.name for p in required), values, strict=True)) | extra | period
                if all(p.name in arguments for p in signature.required):
                    yield ExpectedCall(tool=signature.name, arguments=arguments)

    def _values(self, parameter: Param) -> list[Any]:
        example = self._example
        if parameter.choices:
            return [parameter.coerce(choice) for choice in parameter.choices if example.mention(choice)]
        texts = [self._spelling(thing.text, parameter) for thing in example.things]
        texts += [m.text for m in example.of_kind("number") if parameter.type != "string" or not parameter.is_search]
        columns = [values for field, values in example.catalog.columns.items() if field.key[-1:] == (parameter.name,)]
        texts += [v for values in columns for v in islice(values, 30) if isinstance(v, str) and example.mention(v)]
        if not texts and parameter.is_search:
            words = re.findall(r"[^\W\d]{3,}", example.prompt)
            texts = [word for word in words if not stems(word) <= example.catalog.tool_words][:8]
        return [parameter.coerce(text) for text in dict.fromkeys(texts) if parameter.accepts(text)]

    def _spelling(self, text: str, parameter: Param) -> str:
        """Spell a value as the data does, unless the tool searches."""
        places = () if parameter.is_search else self._example.catalog.places.get(fold(text), ())
        return next((str(place.row[place.field.key]) for place in places if place.part == "whole"), text)

    def _settings(self, parameter: Param) -> list[Any]:
        """Return the value of a parameter that only ever takes one, such as a repository's path."""
        accepted = self._example.survey.accepted(parameter)
        return accepted if len(accepted) == 1 and as_number(accepted[0]) is None else []

    def _periods(self, signature: Signature, bounds: Sequence[Param]) -> Iterator[dict[str, str]]:
        """Yield the arguments that narrow a list to the prompt's days, or to what lies ahead."""
        example, cues = self._example, self._example.cues
        days = sorted(mention.value for mention in example.of_kind("date", "day"))
        if days:
            is_open = len(days) == 1 and cues & {"from", "until"} and not example.of_kind("time", "number")
            first = None if is_open and "until" in cues else days[0]
            last = None if is_open and "from" in cues else days[-1]
        elif "future" in cues and example.today:
            first, last = example.today, None
        else:
            return
        lower, upper = (next((p for p in bounds if ends & set(name_words(p.name))), None) for ends in (_LOWER, _UPPER))
        if not (lower or upper):
            lower = next(iter(bounds), None)
        ends = [(lower, first, "00:00:00"), (upper, last, "23:59:59")]
        yield {p.name: _format(signature, p, day, clock) for p, day, clock in ends if p and day}

    def _next_calls(self, result: ToolResult, from_lists: bool) -> Iterator[ExpectedCall]:
        """Yield the reads that take one value of a result: of its record, of a list's ends, or of a row it names."""
        example = self._example
        for table in (table for table in result.tables if from_lists or table.shape == "record"):
            named = [row for row in table.rows if any(example.mention(cell) for cell in row.values())]
            for row in [*named[:3], *table.rows[:4], *table.rows[-1:]]:
                for signature, (key, value) in product(self._readers, row.items()):
                    open_ones = [p for p in signature.required if not self._settings(p)]
                    for p in open_ones if len(open_ones) == 1 else [] if open_ones else signature.parameters:
                        if p.accepts(value) and not p.is_search and example.catalog.feeds(table.field(key), p):
                            settings = {
                                other.name: self._settings(other)[0] for other in signature.required if other != p
                            }
                            yield ExpectedCall(tool=signature.name, arguments=settings | {p.name: p.coerce(value)})


def _format(signature: Signature, parameter: Param, day: date, clock: str) -> str:
    """Write a day in the format that a parameter's schema or description shows."""
    described = f"{parameter.schema} {signature.tool.description.partition(parameter.name)[2][:200]}"
    if shown := re.search(r"(?:DD|-\d\d)([ T])(?:HH|\d\d):|date-time", described):
        return f"{day}{shown[1] or 'T'}{clock}"
    return day.isoformat()
