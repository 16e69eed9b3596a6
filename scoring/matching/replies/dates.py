"""Finds dates and times of day in folded text, with whichever parts they give."""

from typing import NamedTuple

import regex

from agentbench.scoring.matching.normalization import MONTH, hour_of, month_of

_MONTH = rf"{MONTH}\b\.??"
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?"
_DATE = rf"""(?: (?:{_MONTH}[ ](?:the[ ])?{_DAY}\b(?!:[0-9]) | {_DAY}\.?[ -](?:of[ ])?{_MONTH})
                 (?:\.?,?[ -](?P<year>[12][0-9]{{3}})\b)?
  | (?P<year>[12][0-9]{{3}})[-/年년][ ]?(?P<month>[01]?[0-9])[-/月월][ ]?(?P<day>[0-3]?[0-9])[日일]?
  | (?P<day>[0-3]?[0-9])\.(?P<month>[01]?[0-9])\.(?P<year>[12][0-9]{{3}})
  | (?P<slashed>(?P<month>[0-3]?[0-9])/(?P<day>[0-3]?[0-9]))/(?P<year>[12][0-9]{{3}}) )"""
_TIME = r"""(?: (?P<hour>[01]?[0-9]|2[0-3])
      (?::(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9])(?:\.[0-9]{1,9})?)? | (?=[ ]?(?:[ap]\.?m\b|o'clock)))
      (?:[ ]?(?P<half>[ap])(?:m\b|\.m\b))? (?:z\b|(?<=:[0-9]{2}:[0-9.]{2,12})[-+][01][0-9]:?[03]0)?
  | (?:12[ ])?(?P<named>noon|midday|midnight)\b )"""
_DATE_OR_TIME = regex.compile(
    rf"""(?<![a-z0-9_]|[0-9][.:/]) (?: {_DATE} (?:(?:t|,?[ ](?:at[ ]|from[ ]|starting[ ]at[ ]|[-@][ ])?){_TIME})?
      | {_TIME} (?:\.?(?:[ ][a-z]{{2,3}}t|[ ]utc)?,?[ ](?:on[ ])?(?:[a-z]{{3,6}}day,?[ ])?(?:the[ ])?{_DATE})? )
      (?![0-9])""",
    regex.VERBOSE,
)


class DateSpan(NamedTuple):
    """A date, a time of day or both. A part that the text leaves out is None."""

    start: int
    end: int
    year: int | None
    days: frozenset[tuple[int, int]]  # (month, day). 03/05/2024 gives two, and so equals no single day
    minutes: frozenset[int]  # since midnight; empty with no time
    second: int | None

    def is_on(self, wanted: "DateSpan") -> bool:
        """Tell whether it gives the wanted day, in that year or in none."""
        return self.days == wanted.days and (self.year is None or wanted.year in (None, self.year))

    def is_at(self, wanted: "DateSpan") -> bool:
        """Tell whether it gives the wanted time, with or without its seconds."""
        return bool(self.minutes & wanted.minutes) and self.second in (None, wanted.second or 0)


def find_dates(folded: str) -> list[DateSpan]:
    matches = _DATE_OR_TIME.finditer(folded)
    return [DateSpan(*m.span(), _int(m["year"]), _days(m), _minutes(m), _int(m["second"])) for m in matches]


def _int(digits: str | None) -> int | None:
    return int(digits) if digits else None


def _days(match: regex.Match[str]) -> frozenset[tuple[int, int]]:
    if not match["month"]:
        return frozenset()
    month, day = month_of(match), int(match["day"])
    readings = [(month, day), (day, month)] if match["slashed"] else [(month, day)]
    return frozenset(reading for reading in readings if reading[0] <= 12) or frozenset(readings)


def _minutes(match: regex.Match[str]) -> frozenset[int]:
    if match["named"]:
        return frozenset([0 if match["named"] == "midnight" else 12 * 60])
    return frozenset([60 * hour_of(match) + int(match["minute"] or 0)] if match["hour"] else [])
