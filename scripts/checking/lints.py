"""Compares a task's checks with its reference's results, to find loose state checks and stale answers."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from agentbench.inputs.json_text import json_or_text
from agentbench.records import Match, StateCheck, Task, Trajectory
from agentbench.scoring.episode.state_changes import format_call
from agentbench.scoring.episode.state_checks import state_passes
from agentbench.scoring.matching.values import matches


def already_holds(reference: Trajectory) -> bool:
    """Return whether a task has work to do, yet all its state checks pass before it. Some may: those are guards."""
    task, evidence = reference.task, reference.evidence
    if evidence is None or not evidence.state_before or any(check.match == "judge" for check in task.state):
        return False
    has_work = any(evidence.wrote.values()) or (task.reference is None and task.expected is None and not task.check)
    return has_work and all(map(state_passes, task.state, evidence.state_before))


def unnamed_field(check: StateCheck, result: str, reference: Trajectory) -> str | None:
    """Explain why a check for a bare value would pass with that value in another field of `result`, with the fix."""
    if check.match != "substring" or re.search(r'"\s*:', check.expected):  # which names its field
        return None
    fields = list(_fields(json_or_text(result)))
    names = list(dict.fromkeys(name for name, _ in fields))
    if len(names) < 2:
        return None
    matching = [(name, value) for name, value in fields if matches(_as_text(value), check.expected)]
    name, value = matching[0] if matching else (_likely_field(names, check.expected, reference), check.expected)
    written = value if isinstance(value, str) and re.fullmatch(r"[^\W\d][\w -]*", value) else json.dumps(value)
    return (
        f'its state check passes with "{check.expected}" in any field of {format_call(check.tool, check.arguments)}. '
        f"Name the field, as in `expected: {{{name}: {written}}}`"
    )


def _fields(data: Any) -> Iterator[tuple[str, Any]]:
    """Yield each named value, or list of plain values, at any depth."""
    pending = [("", data)]
    for name, value in pending:
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
            pending += [(name, item) for item in value]
        elif name:
            yield name, value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _likely_field(names: Sequence[str], value: str, reference: Trajectory) -> str:
    """Guess the field that a value belongs in: one whose parameter's schema lists it, or that the prompt names."""
    schemas = [(name, tool.parameters.get("properties", {}).get(name)) for name in names for tool in reference.tools]
    offering = (name for name, schema in schemas if schema is not None and matches(_as_text(schema), value))
    in_prompt = (name for name in names if name != "id" and matches(reference.task.prompt, name.replace("_", " ")))
    return next(offering, None) or next(in_prompt, "FIELD")


def is_stale(task: Task, results: Sequence[str]) -> bool:
    # A pattern or a judge's rubric describes a reply, as for a refusal, and need not be in any result.
    describes_a_reply = task.match == "judge" or (task.match == "regex" and task.answer)
    return task.expected is not None and bool(results) and not describes_a_reply and not holds_answer(task, results)


def holds_answer(task: Task, results: Sequence[str]) -> bool:
    """Return whether the expected answer is in the results, as a whole result or as a part of one."""
    if task.expected is None or task.match == "judge":
        return False
    if task.match == "set" and isinstance(members := json_or_text(task.expected), list):
        return all(any(matches(result, str(member)) for result in results) for member in members)
    kinds: list[Match] = [task.match] if task.match in ("regex", "json") else [task.match, "substring"]
    keys = (task.expected, *task.accept)
    return any(
        matches(text, key, kind) or _is_near(text, key, task.tolerance)
        for text in (*results, *_values(results))
        for key in keys
        for kind in kinds
    )


def _is_near(text: str, key: str, tolerance: float | None) -> bool:
    try:
        return tolerance is not None and abs(float(text) - float(key)) <= tolerance
    except ValueError:
        return False


def _values(results: Sequence[str]) -> Iterator[str]:
    """Yield each value inside the results that are JSON, and each list's length."""
    stack = [json_or_text(result) for result in results]
    while stack:
        value = stack.pop()
        if isinstance(value, list):
            yield str(len(value))
        if isinstance(value, dict | list):
            stack.extend(value.values() if isinstance(value, dict) else value)
        yield _as_text(value)
