"""Finds out which fields change by themselves, and which calls change something."""

import asyncio
import time
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any

from agentbench.generation import vocabulary as english
from agentbench.generation.links import is_distinctive
from agentbench.generation.results import Field, Result, is_number, moment
from agentbench.generation.survey import Survey
from agentbench.records import ExpectedCall
from agentbench.state.reference import Reference

_PANEL = 10  # reads that watch one write


def differences(one: Result, other: Result) -> set[Field]:
    if one.text == other.text:
        return set()
    return {at for at in one.columns.keys() | other.columns.keys() if one.columns.get(at) != other.columns.get(at)}


def reads_the_clock(value: Any, since: float) -> bool:
    """Whether a value is the time or date at which it was made. `since` is when the tools were started."""
    if is_number(value):
        return any(since - 2 <= value / scale <= time.time() + 2 for scale in (1, 1000))
    if (when := moment(value)) is None:
        return False
    if len(value) == len("2000-01-01"):
        return when.date() in (date.today(), datetime.now(UTC).date())
    readings = (when.timestamp(), when.replace(tzinfo=None).timestamp())
    return any(since - 2 <= reading <= time.time() + 2 for reading in readings)


async def find_unstable(survey: Survey, tools: Sequence[str], since: float) -> None:
    """Marks the fields that differ when a call is made again, or that tell the time."""
    await asyncio.sleep(max(0.0, since + 1.1 - time.time()))  # so that a count of seconds has moved
    for tool in tools:
        await survey.caller.restore(always=tool == tools[0])
        finds = survey.finds[tool]
        for find in (finds * 4)[:4]:
            survey.unstable |= differences(find, (await survey.caller.replay([find.call]))[0])
    for at, seen in survey.sightings.items():
        named = english.words(" ".join((at.tool, *at.key)))
        is_time = survey.sense(at) in (("time",), ("current", "time"), ("local", "time")) and not at.key
        if english.CLOCKS.intersection(named) or is_time or all(reads_the_clock(value, since) for value in seen):
            survey.unstable.add(at)


async def is_seen_to_write(survey: Survey, tool: str, others: Sequence[str]) -> bool:
    """Whether calling a tool on fresh state changes that state, or what the tool or any of the others returns next."""
    caller = survey.caller
    for find in (survey.finds[tool] or caller.successes(tool))[:3]:
        if shows_a_change(await caller.observe([find.call], [find.call])):
            return True
        if tool not in caller.readers:  # it may keep its data where no snapshot reaches, as in a file
            panel = _panel(survey, [find], [other for other in others if other != tool])
            if await _changes_results(survey, [find.call], [*panel, find.call]):
                return True
    return False


async def changes_something(survey: Survey, made: Sequence[Result]) -> bool:
    """Whether a task's calls change anything, so that the outcome check can tell them from doing nothing."""
    caller, calls = survey.caller, [result.call for result in made]
    writes = [result for result in made if result.tool not in caller.readers]
    reference = await caller.observe(calls, [result.call for result in writes])
    if shows_a_change(reference):
        return True
    if reference.idle or reference.problem or caller.is_leaky:
        return False
    return await _changes_results(survey, calls, _panel(survey, writes, sorted(caller.readers)))


def shows_a_change(reference: Reference) -> bool:
    """Only a reference that changed something is played a second time."""
    return reference.changed_something


async def _changes_results(survey: Survey, calls: Sequence[ExpectedCall], panel: Sequence[ExpectedCall]) -> bool:
    # Without the calls both before and after, so that a passing clock is not taken for their doing.
    runs = [await survey.caller.replay(each) for each in (panel, [*calls, *panel], panel)]
    return any(
        differences(before, after) - differences(before, again) - survey.unstable
        for before, after, again in zip(runs[0], runs[1][len(calls) :], runs[2], strict=True)
    )


def _panel(survey: Survey, made: Sequence[Result], tools: Sequence[str]) -> list[ExpectedCall]:
    """The reads that watch some calls."""
    panel = _lookups(survey, made, tools)
    return panel + [result.call for result in _related(survey, made, tools) if result.call not in panel]


def _related(survey: Survey, calls: Sequence[Result], tools: Sequence[str]) -> list[Result]:
    """The known reads most likely to show what some calls did: those about the same things, then the listings."""
    values = {str(value) for call in calls for value in call.arguments.values()}
    named = {(survey.signatures[c.tool].parameter(k).kind, str(v)) for c in calls for k, v in c.arguments.items()}
    ranked = []
    for result in survey.caller.results.values():
        if result.tool not in tools or not result.ok or result.cut:
            continue
        parameter = survey.signatures[result.tool].parameter
        passed = {(parameter(name).kind, str(value)) for name, value in result.arguments.items()}
        if passed <= named:
            ranked.append((0, result))
        elif any(value in values for _, value in passed) or not values.isdisjoint(result.fields_by_value):
            ranked.append((1 if any(is_distinctive(v) and v in result.fields_by_value for v in values) else 2, result))
    chosen: list[Result] = []
    for _, result in sorted(ranked, key=lambda pair: pair[0]):
        if sum(other.tool == result.tool for other in chosen) < 2:
            chosen.append(result)
    return chosen[:_PANEL]


def _lookups(survey: Survey, made: Sequence[Result], tools: Sequence[str]) -> list[ExpectedCall]:
    """A read of each thing that the writes name or return."""
    things = [(survey.signatures[r.tool].parameter(k).sense, v) for r in made for k, v in r.arguments.items()]
    things += [(survey.sense(at), value) for result in made for at, _, value in result.cells[:10]]
    calls = []
    for tool in tools:
        if len(required := survey.signatures[tool].required) == 1:
            sense = required[0].sense
            values = [required[0].fit(value) for named, value in things if sense and named[-len(sense) :] == sense]
            calls += [ExpectedCall(tool=tool, arguments={required[0].name: v}) for v in values if v is not None]
    return [call for index, call in enumerate(calls) if call not in calls[:index]][:_PANEL]
