"""Recognises values that a tool read from the clock."""

import re
from datetime import UTC, datetime
from typing import Any

_SLACK = 5  # seconds between a tool's look at the clock and the end of its call
_MINUTE, _DAY = 60, 86400
_TIME_OF_DAY = re.compile(r"(?<![\d:])(\d\d:\d\d(?::\d\d)?)(\.\d+)?(?![\d:])")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.,]*(Z| ?[+-][\d:]+)?)?")


def parse_time(value: Any) -> float | None:
    """Return the Unix time of an ISO date or time, or of a count of seconds or milliseconds since 1970."""
    if type(value) in (int, float):
        return next((value / scale for scale in (1, 1000) if 1e9 < value / scale < 4e9), None)
    if not isinstance(value, str) or not _ISO.fullmatch(value):
        return None
    try:
        parsed = datetime.fromisoformat(re.sub(r" (?=[+-])", "", value))
    except ValueError:
        return None
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def is_now(value: Any, now: float) -> bool:
    """Return whether a value is the time or the date of `now`, in UTC or in this machine's zone."""
    if (when := parse_time(value)) is None:
        return False
    precision = _DAY if len(str(value)) == len("2000-01-01") and isinstance(value, str) else _MINUTE
    local = datetime.fromtimestamp(now).replace(tzinfo=UTC).timestamp()
    return any(-_SLACK <= reading - when <= precision + _SLACK for reading in (now, local))


def mask_time_of_day(text: str, now: float) -> str:
    """Replace the time of `now` with a placeholder, in text of any format, such as "[14:05:59] note" or ctime's."""
    readings = [datetime.fromtimestamp(now - past, zone) for past in range(_SLACK) for zone in (None, UTC)]
    spellings = {f"{reading:{form}}" for reading in readings for form in ("%H:%M:%S", "%H:%M", "%I:%M:%S", "%I:%M")}
    return _TIME_OF_DAY.sub(lambda match: "(now)" if match[1] in spellings else match[0], text)


def same_by_the_clock(first: Any, first_at: float, second: Any, second_at: float) -> bool:
    """Return whether two times have the same offset from when each was written, as "a week from now" does."""
    if is_now(first, first_at) and is_now(second, second_at):
        return True
    one, other = parse_time(first), parse_time(second)
    if one is None or other is None or (one % _MINUTE == 0 and other % _MINUTE == 0):  # whole minutes were chosen
        return False
    return abs((one - first_at) - (other - second_at)) <= _SLACK
