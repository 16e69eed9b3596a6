"""Parses the amounts and the dates in a text, however they are written."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import NamedTuple

import regex

from agentbench.scoring.matching.numbers import NUMBER, unit_of, value_of

# Each kind of unit: its names, and its size in the kind's first.
_KINDS = (
    {"m|meters?|metres?": "1", "km|kilomet(?:er|re)s?": "1000", "cm|centimet(?:er|re)s?": "0.01", "mm": "0.001",
     "mi|miles?": "1609.344", "ft|feet": "0.3048", "inch(?:es)?": "0.0254"},
    {"kg|kilos?|kilograms?": "1", "g|grams?": "0.001", "mg|milligrams?": "0.000001", "t|tonnes?|tons?": "1000",
     "lbs?|pounds?": "0.45359237", "oz|ounces?": "0.028349523125"},
    {"l|lit(?:er|re)s?": "1", "ml|millilit(?:er|re)s?": "0.001", "gal|gallons?": "3.785411784"},
    {"secs?|seconds?": "1", "mins?|minutes?": "60", "h|hrs?|hours?": "3600", "days?": "86400", "weeks?": "604800"},
    {"kb": "1", "mb": "1e3", "gb": "1e6", "tb": "1e9"},
    {"kw": "1", "mw": "1e3", "gw": "1e6"},
    {"kwh": "1", "mwh": "1e3", "gwh": "1e6"},
    {"%": "1", "bps?|basis points": "0.01"},
    {"cents?|pence": "1"},
    {"people|residents|inhabitants|visitors|fans|seats|steps|words|pages|years|species|views|votes|rpm": "1"},
)  # fmt: skip
_UNITS = [(names, kind) for kind in _KINDS for names in kind]
_UNIT = re.compile(rf" ?(?:{'|'.join(f'({names})' for names, _ in _UNITS)})(?![a-z])")
_CENTS = next(iter(_KINDS[-2]))
_SCALE = re.compile(r" ?(?:(m|mm|mn|mio|mln|mil)|(b|bil|mrd)|(k|grand))\b")
_NUMBER = regex.compile(rf"(?:(?<![a-z0-9]|[0-9]\.)|(?=[$€£¥₹])){NUMBER}", regex.VERBOSE)
_MAY_BE_NUMBER = re.compile(r"[0-9]|hundred|thousand|illion|lakh|crore|teen|ty\b|point|[十百千万萬亿億]")
_NAMED = re.compile(r"[-:/.][0-9]|[a-z]+[0-9]")  # what follows a part of a date, a time, a version or a code
_AND_CENTS = re.compile(r",? (?:and )?([a-z0-9 -]{1,20}) cents?\b")


class Quantity(NamedTuple):
    start: int
    end: int
    amount: Decimal  # with no sign
    unit: str | None


class DateMention(NamedTuple):
    start: int
    end: int
    day: date


def _lower(text: str) -> str:
    """Lower the case without changing the length, so that offsets still hold."""
    return text.replace("İ", "i").lower()


def quantities_in(text: str) -> Iterator[Quantity]:
    """Yield each amount. Where a spelling has two readings, as 4.250 and 5m have, yield both."""
    lower = re.sub(r"(?<=[0-9])_(?=[0-9]{3}(?![0-9]))", ",", _lower(text))
    for match in _NUMBER.finditer(lower) if _MAY_BE_NUMBER.search(lower) else ():
        (start, end), unit = match.span(), unit_of(match)
        if _NAMED.match(lower, end) or re.fullmatch(r"[0-9][:/]", lower[max(start - 2, 0) : start]):
            continue
        try:
            value = abs(value_of(match))
        except ValueError:
            continue
        amount = Decimal(value.numerator) / value.denominator
        if scale := _SCALE.match(lower, end):
            yield Quantity(start, scale.end(), amount * (10**6 if scale[1] else 10**9 if scale[2] else 1000), unit)
        if unit and (cents := _AND_CENTS.match(lower, end)):
            for part in quantities_in(cents[1]):
                yield Quantity(start, cents.end(), amount + part.amount / 100, unit)
        if unit is None and (named := _UNIT.match(lower, end)) and named.lastindex:
            unit, end = _UNITS[named.lastindex - 1][0], named.end()
        yield Quantity(start, end, amount, unit)
        if re.search(r"(?<![0-9.,])[1-9][0-9]{0,2}\.[0-9]{3}(?![0-9])", match[0]) and not (scale or match["scale"]):
            yield Quantity(start, end, amount * 1000, unit)


def conversions(quantity: Quantity) -> Iterator[tuple[Decimal, str | None]]:
    """Yield the same quantity in other units."""
    amount, unit = quantity.amount, quantity.unit
    kind = next((kind for names, kind in _UNITS if names == unit), None)
    if kind and unit:
        yield from ((amount * Decimal(kind[unit]) / Decimal(kind[other]), other) for other in kind if other != unit)
        if unit == "%":
            yield amount / 100, None
    elif amount < 1:
        yield amount * 100, "%"
    else:
        yield amount * 100, _CENTS
        if amount % 1 and amount >= 100:
            yield amount * 100, None


def significant_digits(amount: Decimal) -> int:
    return len(amount.normalize().as_tuple().digits)


# In English, German, French, Spanish, Italian, Portuguese, Dutch and Russian.
_MONTHS = (
    "jan(?:uary?|vier|eiro|uari)?|enero|gennaio|январ[яь]",
    "feb(?:ruary?|rero|braio|ruari)?|f[ée]v(?:rier|ereiro)?|феврал[яь]",
    "mar(?:ch|s|zo|ço)?|märz|maart|марта?", "apr(?:ile?)?|a[vb]ril|апрел[яь]", "may|mai|mayo|maggio|maio|mei|ма[яй]",
    "jun(?:e|i|io|ho)?|juin|giugno|июн[яь]", "jul(?:y|i|io|ho)?|juillet|luglio|июл[яь]",
    "aug(?:ust|ustus)?|août|agosto|августа?", "sep(?:t|tember|tembre|tiembre)?|sett?embr[eo]|сентябр[яь]",
    "o[ck]t(?:ober|obre|ubre)?|ottobre|outubro|октябр[яь]", "nov(?:ember|embre|iembre|embro)?|ноябр[яь]",
    "de[cz](?:ember|embro)?|décembre|dici?embre|декабр[яь]",
)  # fmt: skip
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_DAYS = {word: n for n, word in enumerate(_ORDINALS.split(), 1)} | {"thirtieth": 30}
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})"
_DAY = rf"(?P<day>[0-3]?[0-9](?![0-9])|(?:twenty|thirty)?[ -]?(?:{'|'.join(_DAYS)}))(?:st|nd|rd|th|er)?"
_YEAR = r"(?P<year>[12][0-9]{3}|'?[0-9]{2}|(?:nineteen|twenty|two[ ]thousand)(?:[ -][a-z]{2,9}){0,2})"
_GAP = r"(?:[\s\x1f,./_-]{0,3}|[ ](?:of|de|the)[ ])"
_WRITTEN = regex.compile(
    rf"(?<![^\W_])(?:(?:{_DAY}{_GAP}{_MONTH}|{_MONTH}{_GAP}{_DAY}){_GAP}{_YEAR}"
    rf"|(?P<year>[12][0-9]{{3}}){_GAP}{_MONTH}{_GAP}{_DAY})(?![0-9])"
)
_ANY_MONTH = re.compile(rf"(?<![^\W\d_])(?:{'|'.join(_MONTHS)})(?![^\W\d_])")
_NUMERIC = re.compile(
    r"(?<![0-9])(?=([0-9]{1,4})(?:[\s./_-]{1,3}|[年년] ?)([0-9]{1,2})(?:[\s./_-]{1,3}|[月월] ?)([0-9]{1,4})(?![0-9]))"
)
_PACKED = re.compile(r"(?<![0-9.])(?:[0-9]{8}|[0-9]{9,10}(?:000)?)(?![0-9])")


def dates_in(text: str) -> Iterator[DateMention]:
    """Yield each reading of each whole date: 03/04/2025 has two."""
    lower = _lower(text)
    for match in _NUMERIC.finditer(lower):
        a, b, c = match.groups()
        whole = lower[match.start() : match.end(3)]
        if len(a) == 4 or len(c) == 4 or re.fullmatch(r"[0-9]+([./-])[0-9]+\1[0-9]{2}", whole):
            yield from _valid_dates(match.start(), match.end(3), [(a, b, c)] if len(a) == 4 else [(c, a, b), (c, b, a)])
    for match in _PACKED.finditer(lower):
        if len(packed := match[0]) == 8:
            orders = [(packed[:4], packed[4:6], packed[6:]), (packed[4:], packed[:2], packed[2:4])]
            yield from _valid_dates(*match.span(), [*orders, (packed[4:], packed[2:4], packed[:2])])
        elif (seconds := int(packed[:-3] if len(packed) > 10 else packed)) % 1800 == 0:  # a midnight somewhere
            yield DateMention(*match.span(), datetime.fromtimestamp(seconds, UTC).date())
    for written in _WRITTEN.finditer(lower) if _ANY_MONTH.search(lower) else ():
        month = next(n for n, names in enumerate(_MONTHS, 1) if re.fullmatch(names, written["name"]))
        yield from _valid_dates(*written.span(), [(_year(written["year"]), str(month), _day(written["day"]))])


def _day(text: str) -> str:
    tens, word = re.split(r"(?<=ty)[ -]?|^(?!twenty|thirty)[ -]?", text, maxsplit=1)
    return text if text.isdigit() else str({"twenty": 20, "thirty": 30}.get(tens, 0) + _DAYS[word])


def _year(text: str) -> str:
    if text[-1].isdigit():
        return text.lstrip("'")
    century, rest = re.split(r"(?<=nineteen)|(?<=^twenty)|(?<=thousand)", text, maxsplit=1)
    within = _NUMBER.search(rest)
    return str((1900 if century == "nineteen" else 2000) + (int(value_of(within)) if within else 0))


def _valid_dates(start: int, end: int, orders: list[tuple[str, str, str]]) -> Iterator[DateMention]:
    for year, month, day in orders:
        for full in (f"20{year}", f"19{year}") if len(year) == 2 else (year,):
            if 1850 <= int(full) <= 2150:
                with suppress(ValueError):
                    yield DateMention(start, end, date(int(full), int(month), int(day)))
