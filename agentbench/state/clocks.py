"""Recognises values that a tool read from the clock."""

import re
from datetime import UTC, datetime
from typing import Any

_SLACK = 5  # seconds between a tool's look at the clock and the end of its call
_MINUTE, _DAY = 60, 86400
_TIME_OF_DAY = re.compile(r"(?<![\d:])(\d\d:\d\d(?::\d\d)?)(\.\d+)?(?![\d:])")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.,]*(Z| ?[+-][\d:]+)?)?")


def moment(value: Any) -> float | None:
    """The Unix time that an ISO date or time stands for, or a count of seconds or milliseconds since 1970."""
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
    """Whether a value is the time or the date of `now`, in UTC or in this machine's zone."""
    if (when := moment(value)) is None:
        return False
    precision = _DAY if len(str(value)) == len("2000-01-01") and isinstance(value, str) else _MINUTE
    local = datetime.fromtimestamp(now).replace(tzinfo=UTC).timestamp()
    return any(-_SLACK <= reading - when <= precision + _SLACK for reading in (now, local))


def without_time_of_day(text: str, now: float) -> str:
    """Puts a placeholder for the time of `now` in text of any format, such as "[14:05:59] note" or ctime's."""
    readings = [datetime.fromtimestamp(now - past, zone) for past in range(_SLACK) for zone in (None, UTC)]
    spellings = {f"{each:{form}}" for each in readings for form in ("%H:%M:%S", "%H:%M", "%I:%M:%S", "%I:%M")}
    return _TIME_OF_DAY.sub(lambda found: "(now)" if found[1] in spellings else found[0], text)


def same_by_the_clock(first: Any, first_at: float, second: Any, second_at: float) -> bool:
    """Whether two times lie equally far from the moments at which they were written, as "a week from now" does."""
    if is_now(first, first_at) and is_now(second, second_at):
        return True
    one, other = moment(first), moment(second)
    if one is None or other is None or (one % _MINUTE == 0 and other % _MINUTE == 0):  # whole minutes were chosen
        return False
    return abs((one - first_at) - (other - second_at)) <= _SLACK
