"""Drafts conversions for a tool that takes a time of day and two IANA time zones.

Only zones with no daylight saving are used: for any other, the answer would depend on the day of the run.
"""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from agentbench.generation.drafts import Draft
from agentbench.generation.results import ToolResult
from agentbench.generation.signatures import Param, Signature
from agentbench.generation.survey import Survey

_ZONES = (
    "Asia/Tokyo Asia/Seoul Asia/Shanghai Asia/Singapore Asia/Bangkok Asia/Jakarta Asia/Kolkata Asia/Kathmandu "
    "Asia/Karachi Asia/Dubai Asia/Riyadh Europe/Istanbul Africa/Nairobi Africa/Johannesburg Africa/Lagos "
    "Atlantic/Reykjavik America/Bogota America/Lima America/Phoenix Pacific/Honolulu Australia/Brisbane Australia/Perth"
)
_WORDINGS = (
    "It's {time} in {source}. What time is it in {target}?",
    "What time is it in {target} when it is {time} in {source}?",
    "Our call is at {time} {source} time. What time is that in {target}?",
    "Convert {time} in {source} to the local time in {target}.",
)


async def draft(survey: Survey, width: int) -> list[Draft]:
    drafts: list[Draft] = []
    for name in sorted(survey.caller.readers):
        signature = survey.signatures[name]
        zones = [p for p in signature.required if {"timezone", "zone", "tz"}.intersection(p.concept)]
        times = [p for p in signature.required if p not in zones and "time" in p.concept]
        if len(zones) == 2 and len(times) == 1 and len(signature.required) == 3:
            zones.sort(key=lambda parameter: not {"from", "source", "src"}.intersection(parameter.concept))
            found = [await _draft(survey, signature, (zones[0], times[0], zones[1]), n) for n in range(3 * width)]
            drafts += filter(None, found)
            survey.covered |= {name} if any(found) else set()
    return drafts


async def _draft(survey: Survey, signature: Signature, parameters: tuple[Param, ...], number: int) -> Draft | None:
    """Convert a time to one zone. Every other draft converts it to two, and asks for both."""
    rng, known = survey.rng("zones", number), available_timezones()
    if len(zones := [zone for zone in _ZONES.split() if zone in known]) < 3:
        return None
    source, *targets = rng.sample(zones, 2 + number % 2)
    start = datetime(2025, 1, 15, 7, tzinfo=ZoneInfo(source)) + timedelta(minutes=15 * rng.randrange(52))
    results: list[ToolResult] = []
    answers = [f"{start.astimezone(ZoneInfo(target)):%H:%M}" for target in targets]
    for target, answer in zip(targets, answers, strict=True):
        arguments = {p.name: value for p, value in zip(parameters, (source, f"{start:%H:%M}", target), strict=True)}
        result = await survey.caller.explore(signature.name, arguments)
        if not result or result.refused or answer not in result.text:  # the tool must agree
            return None
        results.append(result)
    if len({f"{start:%H:%M}", *answers}) <= len(answers):
        return None
    source_city, *cities = (zone.partition("/")[2] for zone in (source, *targets))
    wording = rng.randrange(len(_WORDINGS))
    prompt = _WORDINGS[wording].format(time=f"{start:%H:%M}", source=source_city, target=" and in ".join(cities))
    return Draft(
        group=f"{signature.name}.{'two-zones' if answers[1:] else 'one-zone'}.wording-{wording + 1}",
        prompt=prompt,
        meaning=prompt,
        calls=tuple(result.call for result in results),
        results=(),  # they hold today's date
        entities=(("zone", source),),
        expected=f'["{answers[0]}", "{answers[1]}"]' if answers[1:] else answers[0],
        match="set" if answers[1:] else "substring",
        answer=" ".join(f"It is {answer} in {city}." for answer, city in zip(answers, cities, strict=True)),
        derived=True,
        kind=f"zones {len(answers)}",
    )
