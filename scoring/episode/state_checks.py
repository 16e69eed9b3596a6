"""A task's state checks: calls made after the episode, and what each must return."""

from typing import Any

from agentbench.inputs.json_text import json_or_text
from agentbench.records import StateCheck
from agentbench.scoring.episode.state_changes import shown, spelled
from agentbench.scoring.matching.json_values import same_json
from agentbench.scoring.matching.values import matches


def holds(check: StateCheck, result: str) -> bool:
    """An expected mapping names the fields that matter, in the outermost records that have them all."""
    wanted, found = json_or_text(check.expected), json_or_text(result)
    if check.match == "json" and isinstance(wanted, dict) and wanted and isinstance(found, dict | list):
        return any(_has(record, wanted) for record in _records(found, wanted))
    return matches(result, check.expected, check.match)


def state_reason(check: StateCheck, result: str, passed: bool | None) -> str:
    call, wanted, found = spelled(check.tool, check.arguments), json_or_text(check.expected), json_or_text(result)
    if passed:
        return f"{call} gives {shown(found)}, as it should."
    if check.match == "json" and isinstance(wanted, dict) and len(records := _records(found, wanted)) == 1:
        fields = [name for name in wanted if not _has(records[0][name], wanted[name])]
        return " ".join(
            f'In {call}, "{name}" is {shown(records[0][name])}, and should be {shown(wanted[name])}.' for name in fields
        )
    should = "match the pattern" if check.match == "regex" else "give"
    return f"{call} gives {shown(found)}, and should {should} {shown(wanted)}."


def _has(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and wanted:
        return isinstance(found, dict) and all(
            name in found and _has(found[name], each) for name, each in wanted.items()
        )
    if isinstance(wanted, list) and isinstance(found, list):
        return len(found) == len(wanted) and all(map(_has, found, wanted))
    return same_json(found, wanted) or (isinstance(found, str) and type(wanted) is int and found == str(wanted))


def _records(found: Any, wanted: dict[str, Any]) -> list[dict[str, Any]]:
    level = [found]
    while level:
        if records := [each for each in level if isinstance(each, dict) and each.keys() >= wanted.keys()]:
            return records
        holders = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        level = [item for holder in holders for item in holder]
    return []
