"""Finds state checks that would pass without the work being done."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from agentbench.inputs.json_text import json_or_text
from agentbench.records import StateCheck, Tool, Trajectory
from agentbench.scoring.episode.state_changes import spelled
from agentbench.scoring.episode.state_checks import holds
from agentbench.scoring.matching.values import matches


def already_holds(reference: Trajectory) -> bool:
    """Whether a task has work to do, and all its state checks pass before it. Beside others, one may be a guard."""
    task, evidence = reference.task, reference.evidence
    if evidence is None or not evidence.state_before or any(check.match == "judge" for check in task.state):
        return False
    has_work = any(evidence.wrote.values()) or (task.reference is None and task.expected is None and not task.check)
    return has_work and all(map(holds, task.state, evidence.state_before))


def unnamed_field(check: StateCheck, result: str, reference: Trajectory) -> str | None:
    """Says why a check for a bare value would pass with that value in another field of `result`, and the fix."""
    if check.match != "substring" or re.search(r'"\s*:', check.expected):  # which names its field
        return None
    fields = list(_fields(json_or_text(result)))
    names = list(dict.fromkeys(name for name, _ in fields))
    if len(names) < 2:
        return None
    holders = [(name, value) for name, value in fields if matches(_as_text(value), check.expected)]
    name, value = holders[0] if holders else (_likely_field(names, check.expected, reference), check.expected)
    written = value if isinstance(value, str) and re.fullmatch(r"[^\W\d][\w -]*", value) else json.dumps(value)
    return (
        f'its state check passes with "{check.expected}" in any field of {spelled(check.tool, check.arguments)}. '
        f"Name the field, as in `expected: {{{name}: {written}}}`"
    )


def _fields(data: Any) -> Iterator[tuple[str, Any]]:
    """Each named value, or list of plain values, at any depth."""
    pending = [("", data)]
    for name, value in pending:
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list) and any(isinstance(each, dict | list) for each in value):
            pending += [(name, each) for each in value]
        elif name:
            yield name, value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _likely_field(names: Sequence[str], value: str, reference: Trajectory) -> str:
    """With no reference to put the value in place: the field whose parameter offers it, or that the prompt names."""
    offering = (name for name in names if any(_offers(tool, name, value) for tool in reference.tools))
    in_prompt = (name for name in names if name != "id" and matches(reference.task.prompt, name.replace("_", " ")))
    return next(offering, None) or next(in_prompt, "FIELD")


def _offers(tool: Tool, parameter: str, value: str) -> bool:
    schema = tool.parameters.get("properties", {}).get(parameter)
    return schema is not None and matches(_as_text(schema), value)
