"""Finds the rows of a list that a superlative picks out: the latest, the cheapest, the first."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from agentbench.generation import vocabulary as english
from agentbench.generation.phrases import Phrase
from agentbench.generation.questions import choose_form
from agentbench.generation.results import FieldPath, Keys, Row, Table, ToolResult, is_number, parse_datetime
from agentbench.generation.survey import Survey
from agentbench.generation.vocabulary import words

_SUPERLATIVES = dict.fromkeys(("price", "cost", "fare"), ("cheapest", "most expensive"))
_SUPERLATIVES |= dict.fromkeys(("length", "duration", "runtime"), ("shortest", "longest"))
_SUPERLATIVES |= dict.fromkeys(("size", "area", "capacity", "amount", "total"), ("smallest", "largest"))
_SUPERLATIVES |= {"width": ("narrowest", "widest"), "weight": ("lightest", "heaviest"), "age": ("youngest", "oldest")}
_SUPERLATIVES |= {"rating": ("lowest-rated", "highest-rated"), "population": ("least populous", "most populous")}
_PAGE_SIZES = (5, 10, 15, 20, 25, 30, 50, 100, 200, 500, 1000)
_OLDEST_FIRST = re.compile(r"(oldest|earliest) first|chronological", re.IGNORECASE)
_NEWEST_FIRST = re.compile(r"(newest|latest|most recent) first|reverse chronological", re.IGNORECASE)
_PAST = english.word_set("date time timestamp created placed opened ordered posted published at on")
Extreme = tuple[str, float, Phrase, Row]  # a step for the template's name, its cost, the phrase for a row, and that row


def find_extremes(
    survey: Survey, result: ToolResult, table: Table, keys: list[Keys], group: Phrase
) -> Iterator[Extreme]:
    rows, description = table.rows, survey.signatures[result.tool].tool.description
    is_complete = not _may_be_one_page(survey, result, table)
    dated = [key for key in keys if key and all(parse_datetime(row[key]) for row in rows)]
    has_extreme = False
    for key in keys:
        name = words(key[-1]) if key else ()
        form = choose_form(name, rows[0][key], "")
        if key in dated:
            order = [when.timestamp() for row in rows if (when := parse_datetime(row[key]))]
        elif form and form.noun and all(is_number(row[key]) for row in rows) and _is_measure(survey, table.field(key)):
            order = [row[key] for row in rows]
        else:
            continue
        for high, best in ((True, max(order)), (False, min(order))):
            is_certain = is_complete or (key in dated and high and order == sorted(order, reverse=True))
            if order.count(best) > 1 or not is_certain:
                continue
            if dated == [key] and name[:1] != ("due",) and all(w in _PAST or english.is_participle(w) for w in name):
                phrase = replace(group, before="the most recent" if high else "the earliest")
            elif form and form.noun in _SUPERLATIVES:
                phrase = replace(group, before=f"the {_SUPERLATIVES[form.noun][high]}")
            elif form and form.noun:
                degree = ("earliest", "latest") if key in dated or "year" in name else ("lowest", "highest")
                noun = form.noun.removeprefix("number of ")
                degree = degree if noun == form.noun else ("fewest", "most")
                phrase = replace(group, after=f"{group.after} with the {degree[high]} {noun}".strip())
            else:
                continue
            has_extreme = True
            step = f"{'highest' if high else 'lowest'} {key[-1]}"
            yield step, 0.4 + 0.6 * (phrase.before == "the") + 0.2 * (not high), phrase, rows[order.index(best)]
    if has_extreme or not is_complete:
        return
    if _OLDEST_FIRST.search(description) or _NEWEST_FIRST.search(description):
        oldest, newest = (rows[-1], rows[0]) if _NEWEST_FIRST.search(description) else (rows[0], rows[-1])
        yield "latest", 0.2, replace(group, before="the most recent"), newest
        yield "earliest", 0.4, replace(group, before="the earliest"), oldest
    elif group.inner and group.prep in ("of", "for", "in", "by"):
        listed = replace(group, prep="listed in" if group.prep == "in" else "listed for")
        yield "first", 1.2, replace(listed, before="the first"), rows[0]
        yield "last", 1.4, replace(listed, before="the last"), rows[-1]


def _is_measure(survey: Survey, field: FieldPath) -> bool:
    is_id = english.kind_of(survey.concept(field)) or survey.feeds_an_id(field)
    return not is_id and {"lat", "lon", "zip", "id"}.isdisjoint(words(field.key[-1]))


def _may_be_one_page(survey: Survey, result: ToolResult, table: Table) -> bool:
    """Tell whether the list may be paginated, in which case its highest row proves nothing."""
    size = len(table.rows)
    for key, value in result.record.items():
        name = set(words(" ".join(key)))
        is_total = bool(name) and name <= {"total", "count"} and survey.is_main(table)
        if (name & {"next", "more", "cursor"} and value) or (is_total and is_number(value) and value > size):
            return True
    paging = [p for p in survey.signatures[result.tool].parameters if p.is_control and p.type == "integer"]
    defaults: list[Any] = [p.schema.get("default") for p in paging]
    if limits := [default for default in defaults if is_number(default) and default > 1]:
        return size >= min(limits)
    sizes = [len(t.rows) for hit in survey.hits[result.tool] for t in hit.tables if t.path == table.path]
    is_usual = sizes.count(size) > len(sizes) / 2 > 1
    return size in _PAGE_SIZES and size >= max(sizes, default=0) and (bool(paging) or is_usual)
