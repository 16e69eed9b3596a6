"""For the source check: finds a call whose result could have given the answer."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from agentbench.identifiers import name_words
from agentbench.inputs.json_text import json_or_text, leaves
from agentbench.records import Task
from agentbench.scoring.episode.attempts import Attempt
from agentbench.scoring.episode.writes import WriteAnalysis
from agentbench.scoring.matching.values import matches
from agentbench.state.ids import is_id
from agentbench.tools.results import reports_failure

_NUMBER = re.compile(r"\W{0,2}(\d[\d,]*(?:\.\d+)?)\W?")
_YES_OR_NO = re.compile(r"(?i)yes|no|true|false")
# Words of tool names, SQL and questions that name no subject.
_STOP_WORDS = re.compile(
    r"get|list|find|search|read|fetch|show|look|lookup|query|sql|run|execute|count|sum|total|all|api|post|by|for|name"
    r"|select|from|where|group|limit|and|the|how|many|much|what|which|who|are|ha|have|there|doe|with|\w{1,2}|\d+"
)


def find_source(writes: WriteAnalysis) -> Attempt | None:
    task, attempts, in_results = writes.task, writes.attempts, writes.evidence.answer_in_results
    last = len(task.calls or ()) - 1
    candidates = [attempt for attempt in attempts if attempt.fulfils == last]
    candidates += [attempt for attempt in attempts if attempt.status == "ok" and _states_the_answer(attempt, task)]
    if writes.reference and not in_results:  # the reply only reports that the work is done
        candidates += writes.made
    succeeded = [attempt for attempt in attempts if attempt.worked]
    if task.match == "judge":  # nothing says what a judged answer needs
        candidates += succeeded
    return next(iter(candidates), None) or _find_derivation(succeeded, task, in_results)


def _states_the_answer(attempt: Attempt, task: Task) -> bool:
    """Return whether the result holds the answer. An echo of the call's arguments counts only within a listing."""
    if task.match in ("judge", "regex") or reports_failure(attempt.result):
        return False
    passed = "" if _rows(attempt) else " ".join(str(value) for _, value in leaves(attempt.arguments))
    expected = json_or_text(task.expected) if task.match in ("json", "set") else task.expected
    answers = [[str(value) for _, value in leaves(expected)], *([other] for other in task.accept)]
    return any(
        parts and all(matches(attempt.result, part) and not matches(passed, part) for part in parts)
        for parts in answers
    )


def _find_derivation(succeeded: Sequence[Attempt], task: Task, in_results: bool | None) -> Attempt | None:
    """Find a call about the task's subject from which a count, a sum or a yes could be derived."""
    numeral = _NUMBER.fullmatch(task.expected or "")
    number = float(numeral[1].replace(",", "")) if numeral else None
    can_be_derived = numeral or task.match in ("number", "regex") or _YES_OR_NO.fullmatch(task.expected or "")
    if in_results and not can_be_derived:
        return None
    reference = task.calls or ()
    subject = _words(task.prompt).union(*(_subject(call.tool, call.arguments) for call in reference))
    named = [str(value) for call in reference for _, value in leaves(call.arguments)]
    pieces: dict[tuple[str, str], Attempt] = {}
    for attempt in succeeded:
        rows = _rows(attempt)
        if rows and number is not None and _adds_up_to(rows, number):
            return attempt
        fields = {name for name, _ in leaves(rows) if not is_id(name)}
        if subject.isdisjoint(_subject(attempt.tool, attempt.arguments) | _words(" ".join(fields))):
            continue
        # Bare ids give nothing but their count.
        has_records = any(isinstance(r, dict | list) or (isinstance(r, str) and " " in r.strip()) for r in rows or ())
        if has_records or (rows is not None and number is not None and number <= len(rows)):
            return attempt
        if attempt.fits:  # a step of the reference, short of its end
            continue
        same_things = all(matches(f"{attempt.arguments} {attempt.result}", value) for value in named if value.strip())
        if not in_results and same_things and all(attempt.tool != call.tool for call in reference):
            return attempt
        pieces[attempt.identity] = attempt
    return next(iter(pieces.values())) if number is not None and len(pieces) > 1 else None


def _subject(tool: str, arguments: Mapping[str, Any]) -> set[str]:
    return _words(" ".join([tool, *(value for _, value in leaves(dict(arguments)) if isinstance(value, str))]))


def _words(text: str) -> set[str]:
    return {stem for word in name_words(text) if not _STOP_WORDS.fullmatch(stem := word.removesuffix("s"))}


def _rows(attempt: Attempt) -> list[Any] | None:
    """Return the listing in a result, or None if it holds none."""
    data = json_or_text(attempt.result)
    if isinstance(data, dict):
        values = list(data.values())
        if lists := [value for value in values if isinstance(value, list)]:
            return max(lists, key=len)
        is_table = len(values) > 1 and len(set(map(type, values))) == 1 and not isinstance(values[0], str)
        return [[key, value] for key, value in data.items()] if is_table and not any(map(is_id, data)) else None
    if isinstance(data, str) and data.startswith("["):  # a list as Python prints it
        return re.split(r"(?<=[)}]),|\n", data)
    if isinstance(data, str):
        return data.splitlines() if "\n" in data else [] if reports_failure(data) else None  # "No orders found"
    return data if isinstance(data, list) else None


def _adds_up_to(rows: list[Any], number: float) -> bool:
    totals: defaultdict[str, float] = defaultdict(float)
    for name, value in leaves(rows):
        if type(value) in (int, float) and abs(value) < 1e300 and not is_id(name):
            totals[name] += value
    return any(math.isclose(total, number) for total in totals.values())
