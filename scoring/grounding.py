"""The source check: some call must have been able to give the answer, so that a lucky guess fails."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from agentbench.inputs.json_text import json_or_text, leaves
from agentbench.records import CheckResult, Evidence, Task, Trajectory
from agentbench.scoring.attempts import Attempt
from agentbench.scoring.matching import matches
from agentbench.scoring.writes import Writes, spelled
from agentbench.tools.results import reports_failure

NAME = "source"
_NUMBER = re.compile(r"\W{0,2}\d[\d,]*(\.\d+)?\W?")
_WORKED_OUT = re.compile(r"(?i)yes|no|true|false")


def check_source(trajectory: Trajectory, writes: Writes) -> CheckResult:
    task, attempts = trajectory.task, writes.attempts
    assert task.calls and task.expected is not None
    in_results = (trajectory.evidence or Evidence()).answer_in_results
    succeeded = [each for each in attempts if each.worked]
    made = {each.fulfils for each in attempts}
    source = next((each for each in attempts if each.fulfils == len(task.calls) - 1), None)
    if source and not source.worked and not (task.answer or len(made - {None}) == len(task.calls)):
        source = None
    source = source or next((each for each in succeeded if _states_it(each, task)), None)
    if source is None and writes.reference and not in_results:  # the reply only reports that the work is done
        source = next(iter(writes.made), None)
    if source is None and task.match == "judge":  # nothing says what a judged answer needs
        source = next(iter(succeeded), None)
    source = source or _worked_out_from(succeeded, task, in_results)
    if source:
        return CheckResult(
            name=NAME, passed=True, reason=f"{spelled(source.tool, source.arguments)} could give the answer."
        )
    last = task.calls[-1]
    problem = "No call that succeeded could have given the answer" if attempts else "No call was made"
    return CheckResult(
        name=NAME, passed=False, reason=f"{problem}. The reference ends with {spelled(last.tool, last.arguments)}."
    )


def _states_it(attempt: Attempt, task: Task) -> bool:
    """A result that only repeats what the call said, as "No order is refunded" may, states nothing."""
    if task.match in ("judge", "regex") or reports_failure(attempt.result):
        return False
    given = " ".join(str(value) for _, value in leaves(attempt.arguments))
    data = json_or_text(task.expected) if task.match in ("json", "set") else task.expected
    ways = [[str(value) for _, value in leaves(data)], *([other] for other in task.accept)]
    echoed = not isinstance(json_or_text(attempt.result), dict | list)
    return any(
        parts
        and all(
            matches(attempt.result, part)
            and not (
                echoed and matches(given, part) and len(attempt.result) < 80 + len(given) and "\n" not in attempt.result
            )
            for part in parts
        )
        for parts in ways
    )


def _worked_out_from(succeeded: Sequence[Attempt], task: Task, in_results: bool | None) -> Attempt | None:
    """A count, a sum or a verdict stands in no result, and may come from a listing, or from several results."""
    expected = task.expected or ""
    is_number = task.match == "number" or _NUMBER.fullmatch(expected) is not None
    is_derived = is_number or task.match in ("regex", "judge") or _WORKED_OUT.fullmatch(expected) is not None
    if in_results and not is_derived:
        return None
    wanted = {str(value).casefold() for call in task.calls or () for _, value in leaves(call.arguments)}
    tools = {call.tool for call in task.calls or ()}

    def is_about_the_task(attempt: Attempt) -> bool:
        said = f"{attempt.arguments} {attempt.result}".casefold()
        return any(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", said) for value in wanted)

    for each in succeeded:
        lists = list(_lists(json_or_text(each.result)))
        has_records = any(
            isinstance(row, dict | list) or (isinstance(row, str) and " " in row) for rows in lists for row in rows
        )
        could_count = is_number and any(_as_count(expected) <= len(rows) for rows in lists)
        if could_count or (has_records and (is_derived or each.tool in tools or is_about_the_task(each))):
            return each
        if not in_results and not each.fits and (is_about_the_task(each) or (not wanted and not is_number)):
            return each
    others = {each.identity: each for each in succeeded if not each.fits and re.search(r"\d", each.result)}
    return next(iter(others.values())) if is_number and len(others) > 1 else None


def _lists(data: Any) -> Iterator[list[Any]]:
    if isinstance(data, str) and (data.count("\n") or data.startswith("[")):  # lines, or a list as Python prints it
        yield data.splitlines() if "\n" in data else re.split(r"(?<=[)}]),", data)
    elif isinstance(data, str) and reports_failure(data):  # "No orders found"
        yield []
    elif isinstance(data, list):
        yield data
    elif isinstance(data, dict):
        if (
            len(data) > 1
            and len({type(value) for value in data.values()}) == 1
            and not isinstance(next(iter(data.values())), str)
        ):
            yield [[key, value] for key, value in data.items()]
        yield from (value for value in data.values() if isinstance(value, list))


def _as_count(expected: str) -> float:
    return int(expected) if expected.isascii() and expected.isdigit() else float("inf")
