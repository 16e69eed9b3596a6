"""Drafts conversions for a tool that takes a time of day and two IANA time zones.

Only zones with no daylight saving are used: for any other, the answer would depend on the day of the run.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from agentbench.generation.drafts import Draft
from agentbench.generation.signatures import Param, Signature
from agentbench.generation.survey import Survey

_ZONES = (
    "Asia/Tokyo Asia/Seoul Asia/Shanghai Asia/Singapore Asia/Bangkok Asia/Jakarta Asia/Kolkata Asia/Kathmandu "
    "Asia/Karachi Asia/Dubai Asia/Riyadh Europe/Istanbul Africa/Nairobi Africa/Johannesburg Africa/Lagos "
    "Atlantic/Reykjavik America/Bogota America/Lima America/Phoenix Pacific/Honolulu Australia/Brisbane Australia/Perth"
)


class _Kind(NamedTuple):
    """A question with one time of day for its answer. A reply with two could swap them unnoticed."""

    name: str
    wording: str  # {0} and {1} are the times given, in the cities {a} and {b}
    pick: Callable[[list[datetime]], datetime] = min
    minutes: int = 0  # added to the converted time


_KINDS = (
    _Kind("convert", "It's {0} in {a}. What time is it in {target}?"),
    _Kind("convert", "Our call is at {0} {a} time. What time is that in {target}?"),
    _Kind("end", "A 90-minute webinar starts at {0} {a} time. What time does it end in {target}?", minutes=90),
    _Kind(
        "before", "I'm in {target}, with a call at {0} {a} time. What's my local time half an hour before?", min, -30
    ),
    _Kind("first", "I have calls at {0} {a} time and {1} {b} time. What time is the earlier one for me in {target}?"),
    _Kind("last", "Two reports are due, at {0} {a} time and {1} {b} time. When is the later one in {target}?", max),
    _Kind(
        "both",
        "Our {a} office is free from {0} and our {b} office from {1}, their local times. "
        "What's the earliest I can call both, in {target} time?",
        max,
    ),
)


async def draft(survey: Survey, width: int) -> list[Draft]:
    drafts: list[Draft] = []
    for name in sorted(survey.caller.readers):
        signature = survey.signatures[name]
        zones = [p for p in signature.required if {"timezone", "zone", "tz"}.intersection(p.concept)]
        times = [p for p in signature.required if p not in zones and "time" in p.concept]
        if len(zones) == 2 and len(times) == 1 and len(signature.required) == 3:
            zones.sort(key=lambda parameter: not {"from", "source", "src"}.intersection(parameter.concept))
            found = [await _draft(survey, signature, (zones[0], times[0], zones[1]), n) for n in range(2 * width)]
            drafts += filter(None, found)
            survey.covered |= {name} if any(found) else set()
    return drafts


async def _draft(survey: Survey, signature: Signature, parameters: tuple[Param, ...], number: int) -> Draft | None:
    kind, rng, known = _KINDS[number % len(_KINDS)], survey.rng("zones", number), available_timezones()
    if len(zones := [zone for zone in _ZONES.split() if zone in known]) < 3:
        return None
    for _ in range(20):  # until every time falls in the waking hours of one day
        target, *sources = rng.sample(zones, 2 + ("{b}" in kind.wording))
        starts = [
            datetime(2025, 1, 15, 7, tzinfo=ZoneInfo(s)) + timedelta(minutes=15 * rng.randrange(52)) for s in sources
        ]
        local = [start.astimezone(ZoneInfo(target)) for start in starts]
        is_distinct = len({f"{time:%H:%M}" for time in (*starts, *local)}) == 2 * len(starts)
        if is_distinct and all(time.day == 15 and 6 <= time.hour < 22 for time in local):
            break
    else:
        return None
    calls = []
    for source, start, converted in zip(sources, starts, local, strict=True):
        arguments = {p.name: value for p, value in zip(parameters, (source, f"{start:%H:%M}", target), strict=True)}
        result = await survey.caller.explore(signature.name, arguments)
        if not result or result.refused or f"{converted:%H:%M}" not in result.text:  # the tool must agree
            return None
        calls.append(result.call)
    cities = dict(zip(("target", "a", "b"), (zone.partition("/")[2] for zone in (target, *sources)), strict=False))
    prompt = kind.wording.format(*(f"{start:%H:%M}" for start in starts), **cities)
    answer = f"{kind.pick(local) + timedelta(minutes=kind.minutes):%H:%M}"
    return Draft(
        group=f"{signature.name}.{kind.name}",
        prompt=prompt,
        meaning=prompt,
        calls=tuple(calls),
        results=(),  # they hold today's date
        entities=(("zone", sources[0]),),
        expected=answer,
        answer=f"It is {answer} in {cities['target']}.",
        derived=True,
        kind=f"zones {kind.name}",
    )
