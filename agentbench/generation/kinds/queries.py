"""Questions about a table's rows: counts, totals, filters and superlatives. Lists, CSV files and SQL share them."""

import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from agentbench.generation import vocabulary as english
from agentbench.generation.chains import format_answer
from agentbench.generation.phrases import Phrase, format_value, month_name, plural
from agentbench.generation.questions import choose_form, split_phrase, word_question
from agentbench.generation.results import Keys, Row, is_number, is_opaque, parse_datetime
from agentbench.generation.vocabulary import Words, humanize, word_set, words

Role = Literal["name", "id", "reference", "category", "measure", "date", "other"]
Operation = Literal["count", "sum", "average", "which", "highest", "lowest", "commonest", "look_up"]

# A sum of prices or ratings means nothing, and a zip code has no average: only these are worked out.
_SUMMED = word_set(
    "amount total revenue sales cost fee spend budget balance profit quantity qty stock units points views seats "
    "hours minutes days nights salary weight distance duration size capacity population copies count quota"
)
_AVERAGED = word_set("price rating score age salary total amount cost duration rate temperature")
_NO_MEASURE = word_set("lat lon lng latitude longitude zip postcode phone port version year timestamp index position")
_EVENTS = {"hire date": "hired", "order date": "placed", "ship date": "shipped", "release date": "released"}
_MAX_CATEGORIES = 12
_MAX_MEMBERS = 6  # of an answer that is a set


@dataclass(frozen=True)
class Column:
    key: Keys
    role: Role
    noun: str = ""  # "unit price", "number of seats"

    @property
    def name(self) -> Words:
        return words(self.key[-1]) if self.key else ()


class Condition(NamedTuple):
    column: Column
    operator: Literal["=", ">", "<", "in"]  # "in" a month, which is given as "2024-03"
    value: Any

    def holds(self, row: Row) -> bool:
        value = row.get(self.column.key)
        if value is None or self.operator == "=":
            return bool(value == self.value)
        if self.operator == "in":
            return str(value).startswith(self.value)
        return is_number(value) and (value > self.value if self.operator == ">" else value < self.value)


class Query(NamedTuple):
    operation: Operation
    column: Column | None = None  # what is added up, compared, grouped by or looked up
    conditions: tuple[Condition, ...] = ()
    label: Column | None = None  # what names a row

    @property
    def template(self) -> tuple[str, ...]:
        filters = (f"by {'-'.join(condition.column.key)}" for condition in self.conditions)
        return (self.operation, *(self.column.key if self.column else ()), *filters)

    @property
    def kind(self) -> str:
        return " ".join((self.operation, *(condition.column.role for condition in self.conditions)))


def is_amount(name: Words) -> bool:
    """Tell whether a field's name says that its values can be added or subtracted."""
    return not (_SUMMED | _AVERAGED).isdisjoint(name) and _NO_MEASURE.isdisjoint(name) and not english.kind_of(name)


def read_columns(noun: str, rows: Sequence[Row]) -> list[Column]:
    """Give each column a role, by its name and its values. A column that suits no question is left out."""
    columns = []
    for key in dict.fromkeys(key for row in rows for key in row if len(key) < 2):
        values = [row[key] for row in rows if key in row]
        if not any(isinstance(value, bool) or is_opaque(value) or len(str(value)) > 70 for value in values):
            columns.append(_read_column(noun, key, values))
    return [column for column in columns if column.noun]


def _read_column(noun: str, key: Keys, values: list[Any]) -> Column:
    name = words(key[0]) if key else ()
    if not name:
        return Column(key, "name", noun)
    distinct, kind = len(set(values)), english.kind_of(english.qualified(name, words(noun)))
    is_text = all(isinstance(value, str) for value in values)
    if kind:
        is_own = (noun.startswith(kind) and " " not in noun.removeprefix(kind)) or kind == noun.split()[-1]
        return Column(key, "id" if is_own else "reference", kind)
    if name[-1] in english.NAME_WORDS and name[:-1] in ((), words(noun), ("full",)) and is_text:
        if distinct >= 0.8 * len(values):  # a job's title names nobody
            return Column(key, "name", name[-1])
        if distinct > _MAX_CATEGORIES:
            return Column(key, "other", name[-1])
    if all(map(parse_datetime, values)):
        is_change = name[0] in ("updated", "modified", "last")
        return Column(key, "date", "" if is_change else humanize(name[:-1] if name[-1] in ("at", "on") else name))
    form = choose_form(name, values[0], "")
    label = form.noun if form else ""
    if all(map(is_number, values)):
        is_measure = distinct > 2 and _NO_MEASURE.isdisjoint(name) and name[-1] not in english.PEOPLE
        return Column(
            key, "measure" if is_measure else "other", label + (f" in {form.unit}" if form and form.unit else "")
        )
    repeats = 1 < distinct <= min(_MAX_CATEGORIES, 0.8 * len(values)) and all(len(str(v).split()) <= 3 for v in values)
    is_category = (
        is_text
        and repeats
        and name[-1] not in ("name", "email", "phone")
        and len({v.casefold() for v in values}) == distinct
    )
    return Column(key, "category" if is_category else "other", label)


def propose(columns: Sequence[Column], rows: Sequence[Row], rng: random.Random, each: int = 3) -> Iterator[Query]:
    """Yield queries that suit the columns, with up to `each` values for a condition."""
    roles = {role: [column for column in columns if column.role == role] for role in ("category", "measure", "date")}
    label = min((c for c in columns if c.role in ("name", "id")), key=lambda c: c.role == "id", default=None)
    conditions = [c for column in columns for c in _conditions(column, rows, rng, each) if _describe(c)]
    equalities = [condition for condition in conditions if condition.operator == "="]
    pairs = [(a, b) for a in equalities for b in conditions if columns.index(a.column) < columns.index(b.column)]
    for where in [(), *((condition,) for condition in conditions), *rng.sample(pairs, min(len(pairs), 2 * each))]:
        yield Query("count", None, where)
        if label and len(where) + (label.key == ()) > 0:
            yield Query("which", None, where, label)
        if len(where) > 1 or any(c.column.role != "category" and not _is_creation(c.column) for c in where):
            continue  # nobody totals salaries by the month of hiring
        for column in roles["measure"]:
            if not _SUMMED.isdisjoint(column.name) and {"per", "unit", "average", "avg"}.isdisjoint(column.name):
                yield Query("sum", column, where)
            if not _AVERAGED.isdisjoint(column.name):
                yield Query("average", column, where)
            if label:
                yield Query(rng.choice(("highest", "highest", "lowest")), column, where, label)
        if (
            label
            and len(roles["date"]) == 1
            and _is_creation(roles["date"][0])
            and where[:1] != ()
            and where[0].operator == "="
        ):
            yield Query("highest", roles["date"][0], where, label)
        yield from (Query("commonest", column) for column in roles["category"] if not where and len(rows) > 9)
    if not (label and label.key):
        return
    named = [row for row in rows if label.key in row]
    for row in rng.sample(named, min(len(named), each)):
        asked = (column for column in columns if column.role not in ("name", "id", "reference"))
        yield from (Query("look_up", column, (Condition(label, "=", row[label.key]),)) for column in asked)


def _conditions(column: Column, rows: Sequence[Row], rng: random.Random, each: int) -> list[Condition]:
    values = list(dict.fromkeys(row[column.key] for row in rows if column.key in row))
    if column.role == "date":
        values = list(dict.fromkeys(value[:7] for value in values))
    elif column.role == "measure":  # round numbers
        values = list(dict.fromkeys(int(float(f"{value:.1g}")) for value in values if value >= 2))
    elif column.role != "category":
        return []
    operators: dict[str, list[Any]] = {"date": ["in"], "measure": [">", ">", "<"], "category": ["="]}
    return [
        Condition(column, rng.choice(operators[column.role]), v) for v in rng.sample(values, min(each, len(values)))
    ]


def evaluate(query: Query, rows: Sequence[Row]) -> list[Any]:
    """Return the values that answer a query, as a SQL result would list them. A tie gives several."""
    rows = [row for row in rows if all(condition.holds(row) for condition in query.conditions)]
    if query.column is None:
        return [row.get(query.label.key) for row in rows] if query.label else [len(rows)]
    values: list[Any] = [row.get(query.column.key) for row in rows]
    if query.operation == "look_up":
        return values
    if len(values) < 2 or None in values:
        return []
    if query.operation == "commonest":
        counts = Counter(values)
        return [value for value in counts if counts[value] == max(counts.values())]
    if query.label:
        order: list[Any] = list(map(parse_datetime, values)) if query.column.role == "date" else values
        best = max(order) if query.operation == "highest" else min(order)
        return [row.get(query.label.key) for row, value in zip(rows, order, strict=True) if value == best]
    return [sum(values) / (len(values) if query.operation == "average" else 1)]


def answer_key(query: Query, values: Sequence[Any]) -> dict[str, Any] | None:
    """Return a draft's fields for these values, or None unless they are one clear answer."""
    if query.operation == "which":
        members = list(map(format_answer, values))
        is_clear = None not in members and len(set(members)) == len(members) <= _MAX_MEMBERS
        is_clear = is_clear and len(members) >= (1 if query.label and not query.label.key else 2)
        return {"expected": json.dumps(members, ensure_ascii=False), "match": "set"} if is_clear else None
    if len(values) != 1 or values[0] is None or isinstance(values[0], bool):
        return None
    if query.operation not in ("count", "sum", "average"):
        return {"expected": text} if (text := format_answer(values[0])) else None
    if not is_number(values[0]) or (text := format_answer(round(values[0], 2))) is None:
        return None
    reply = f"There are {text}." if query.operation == "count" else f"It is {text}."
    return {"expected": text, "match": "number", "tolerance": 0.011 if "." in text else None, "answer": reply}


def word(query: Query, group: Phrase, rng: random.Random) -> str | None:
    """Word a query about the rows that `group` names in the singular: "the order of customer 7"."""
    column, where = query.column, query.conditions
    if query.operation == "look_up" and column:
        form = choose_form(
            column.name, "2000-01-01" if column.role == "date" else 2 if column.role == "measure" else "", ""
        )
        subject = name_row(group, where[0].column, where[0].value) if where else group
        return word_question(form, subject, rng) if form else None
    if query.operation == "count" and group.inner and group.head.split()[-1] in ("item", "line"):
        return None  # "how many items" may mean rows or units
    opening, owner = split_phrase(group.inner, rng) if group.inner else ("", None)
    group = replace(group, inner=owner)
    return opening + (_word_summary(query, column, group, rng) if column else _word_selection(query, group, rng))


def _word_summary(query: Query, column: Column, group: Phrase, rng: random.Random) -> str:
    """Word a total, an average or a superlative."""
    where = query.conditions
    many, rows = english.plural(group.head), _narrow(plural(group), where)
    rows = rows if where or _tail(group) else f"all {many}"
    noun = column.noun.removeprefix("total ")
    if query.operation == "commonest" and noun.split()[-1] in english.PEOPLE | english.PLACES and not group.inner:
        return f"Which {noun} has the most {replace(plural(group), before='')}?"
    if query.operation == "commonest":
        return rng.choice(
            (f"What is the most common {noun} among {rows}?", f"Which {noun} comes up most often among {rows}?")
        )
    if query.operation in ("sum", "average"):
        what = f"{'average' if query.operation == 'average' else 'combined' if noun == 'total' else 'total'} {noun}"
        question = rng.choice(("What is the {}?", "What's the {}?", "Work out the {}.", "I need the {}."))
        note = " Round it to two decimals." if query.operation == "average" else ""
        return question.format(f"{what} {'for' if ' of ' in noun else 'of'} {rows}") + note
    one = _narrow(replace(group, before=""), where)
    give = f" Give its {query.label.noun}." if query.label and query.label.noun in ("subject", "message") else ""
    give = " Give me the ID." if query.label and query.label.role == "id" and query.label.name[-1] == "id" else give
    if column.role == "date":
        return f"What is the most {f'recently {noun}' if english.is_participle(noun) else 'recent'} {one}?{give}"
    counted = noun.removeprefix("number of ")
    degree = query.operation if counted == noun else {"highest": "most", "lowest": "fewest"}[query.operation]
    which = f"Which {one}" if len(one.split()) < 7 else f"Of {rows}, which"
    return f"{which} has the {degree} {counted}?{give}"


def _word_selection(query: Query, group: Phrase, rng: random.Random) -> str:
    """Word a count, or a request to list rows."""
    many, where, tail = english.plural(group.head), query.conditions, _tail(group)
    opening = "How many" if query.operation == "count" else "Which"
    label = query.label if query.label and query.label.key else None
    give = ""
    if label and (label.role == "id" or label.noun not in ("name", "title")):
        give = f" Give their {english.plural(humanize(label.name[-1:]) if label.role == 'id' else label.noun)}."
    if rng.random() < 0.25 or (query.label and not where):
        rows = _narrow(plural(group), where)
        return ("Count {}." if query.operation == "count" else rng.choice(("List {}.", "What are {}?"))).format(
            rows
        ) + give
    adjectives = [d.adjective for condition in where if (d := _describe(condition)) and d.adjective]
    if group.prep == "of" and group.inner and not group.after and len(adjectives) == len(where):
        return f"{opening} {' '.join((*adjectives, many))} does {group.inner} have?{give}"
    if not where:
        return f"How many {many} are there{f' {tail}' if tail else ''}?"
    *others, last = sorted(where, key=lambda condition: not (d := _describe(condition)) or not d.adjective)
    rows = _narrow(plural(group), others)
    rows = f"of {rows}" if tail else rows.removeprefix("the ")
    return f"{opening} {rows} {(_describe(last) or _Description('', '', '')).predicate}?{give}"


def name_row(group: Phrase, label: Column, value: Any) -> Phrase:
    """Name one row: "order 1042", "customer Ada Byron", 'the article titled "Exports"'."""
    if label.role == "id":
        row = Phrase(group.head, before="", after=format_value(value))
    elif label.noun == "name":
        row = Phrase(group.head, before="" if group.head in english.PEOPLE else "the", after=format_value(value))
    else:
        row = Phrase(group.head, after=f'{"titled" if label.noun == "title" else f"with the {label.noun}"} "{value}"')
    row = Phrase("", "", after=format_value(value)) if group.head == "row" else row
    return replace(row, after=f"{row.after} {_tail(group)}".strip())


class _Description(NamedTuple):
    """One condition, in three places of a sentence."""

    adjective: str  # "pending", or "" if it has none
    modifier: str  # "in Berlin"
    predicate: str  # "are in Berlin"


def _describe(condition: Condition) -> _Description | None:
    column, operator, value = condition
    noun, shown = column.noun, format_value(value)
    if operator == "in":
        month, noun = f"in {month_name(value)}", _EVENTS.get(noun, noun)
        if english.is_participle(noun) and noun != "due":
            return _Description("", f"{noun} {month}", f"were {noun} {month}")
        if _is_creation(column) and len(column.name) == 1:
            return _Description("", f"from {month_name(value)}", f"are from {month_name(value)}")
        modifier = f"with {english.with_article(noun)} {month}" if noun.endswith(" date") else ""
    elif operator != "=":
        counted = noun.removeprefix("number of ")
        more, above = ("more", "above") if operator == ">" else ("fewer", "below")
        modifier = (
            f"with {more} than {shown} {counted}"
            if counted != noun
            else f"with {english.with_article(noun)} {above} {shown}"
        )
    elif noun in ("status", "state") and str(value).replace("_", "").isalpha() and str(value).islower():
        state = str(value).replace("_", " ")
        is_adjective = " " not in state and (state.endswith(("ed", "ing", "ive", "able")) or state in ("open", "paid"))
        return _Description(
            state if is_adjective else "",
            f"with the {noun} {shown}",
            f"are {state}" if is_adjective else f"have the {noun} {shown}",
        )
    elif noun in ("author", "artist", "director"):
        modifier = f"by {value}"
    elif noun in ("vendor", "supplier", "sender"):
        modifier = f"from {value}"
    elif noun.split()[-1] in english.PLACES | {"segment"}:
        is_proper = noun.split()[-1] in ("city", "country", "state", "location", "currency", "language")
        modifier = f"in {value}" if is_proper else f"in the {shown} {noun}"
    else:
        modifier = f"with the {noun} {shown}"
    predicate = f"have {modifier[5:]}" if modifier.startswith("with ") else f"are {modifier}"
    return _Description("", modifier, predicate) if modifier else None


def _narrow(group: Phrase, conditions: Sequence[Condition]) -> str:
    """Put conditions around a noun: "the pending orders of customer 7 with a total above 500"."""
    described = [description for condition in conditions if (description := _describe(condition))]
    head = " ".join([*(d.adjective for d in described if d.adjective), group.head])
    modifiers = " ".join(d.modifier for d in described if not d.adjective)
    if modifiers and group.inner and english.is_plural(group.head.split()[-1]):  # or they would attach to the customer
        modifiers = "that " + " and ".join(d.predicate for d in described if not d.adjective)
    return f"{replace(group, head=head)} {modifiers}".strip()


def _tail(group: Phrase) -> str:
    return str(replace(group, before="", head=""))


def _is_creation(column: Column) -> bool:
    return column.noun in ("date", "timestamp", "created", "order date", "placed", "posted", "published")
