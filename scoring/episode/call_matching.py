"""Decides from the calls alone whether a write of the episode does what a write of the reference does."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from agentbench.identifiers import name_words
from agentbench.inputs.json_text import json_or_text, leaves
from agentbench.records import ExpectedCall
from agentbench.scoring.episode.attempts import Attempt, Schema, wrong_argument
from agentbench.scoring.episode.state_changes import same_value
from agentbench.state.diff import is_cased
from agentbench.state.ids import is_id
from agentbench.tools.effects import EDITING_VERBS, WRITE_VERBS, is_edit

_Called = TypeVar("_Called", ExpectedCall, Attempt)
_FREE_TEXT = frozenset({"comment", "message", "note", "notes", "reason"})


def differing_argument(attempt: Attempt, call: ExpectedCall, schema: Schema, others: Sequence[Attempt]) -> str | None:
    """Name the first wrong argument. One that the reference does not list is wrong only if an edit sets it."""
    given = attempt.arguments | {name: value for name, value in call.arguments.items() if _gives(attempt, name, value)}
    renamed = any(other.fault == "renamed" and other.tool == call.tool for other in others)
    if name := wrong_argument(given, call, schema, renamed):
        return name
    if renamed or not is_edit(call.tool):
        return None
    results = [json_or_text(other.result) for other in others if other.round < attempt.round]
    known = [record for record in _records(results) if target_ids(record) & target_ids(attempt.arguments)]
    for name, value in extra_arguments(attempt, call, schema).items():
        sent_back = any(record.get(name) == value for record in known)  # as a PUT does with the fields that it keeps
        if not (sent_back or name in _FREE_TEXT or name in schema.get("required", ())):
            return name
    return None


def extra_arguments(attempt: Attempt, call: ExpectedCall, schema: Schema) -> dict[str, Any]:
    """Return the arguments that the reference does not list, and that differ from their defaults."""
    declared = {name: spec for name, spec in schema.get("properties", {}).items() if isinstance(spec, dict)}
    return {
        name: value
        for name, value in attempt.arguments.items()
        if name not in call.arguments and value not in (None, declared.get(name, {}).get("default"))
    }


def stands_in_for(attempt: Attempt, call: ExpectedCall) -> bool:
    """Return whether another tool did the same to the same record, as update(7, status="closed") does for close(7)."""
    ids = target_ids(call.arguments)
    if attempt.tool == call.tool or not ids or ids != target_ids(attempt.arguments):
        return False
    wanted, given = _fields(call.arguments), _fields(attempt.arguments)
    if not wanted or not given:
        return _is_named_for_status(attempt.tool, wanted) or _is_named_for_status(call.tool, given)
    same = wanted.keys() == given.keys() and all(_gives(attempt, name, value) for name, value in wanted.items())
    return same and _both_set(call.tool, attempt.tool, wanted)


def edits_of_same_record(call: ExpectedCall, others: Sequence[_Called]) -> list[_Called]:
    """Return those of `others` that edit the same record as `call`, with the same tool."""
    if not is_edit(call.tool) or not (record := target_ids(call.arguments)):
        return []
    if any(name_words(name)[-1] == "value" for name in call.arguments):
        return []  # in update(id, field, value), a later call does not undo an earlier one
    return [other for other in others if other.tool == call.tool and target_ids(other.arguments) == record]


def merge_edits(edits: Sequence[ExpectedCall | Attempt]) -> dict[str, Any]:
    """Return the arguments of one edit that does what these do in turn."""
    return {name: value for edit in edits for name, value in edit.arguments.items() if value is not None}


def target_ids(arguments: Mapping[str, Any]) -> set[str]:
    """Return the ids among a call's arguments."""
    return {str(value) for name, value in leaves(dict(arguments)) if is_id(name)}


def _gives(attempt: Attempt, name: str, value: Any) -> bool:
    return name in attempt.arguments and same_value(value, attempt.arguments[name], is_id(name) or is_cased(name))


def _fields(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if not is_id(name) and value is not None}


def _records(data: Any) -> Iterator[dict[str, Any]]:
    """Yield each mapping inside JSON data, keeping only its first id: any other refers to another record."""
    if isinstance(data, dict):
        record_id = next(filter(is_id, data), None)
        yield {name: value for name, value in data.items() if name == record_id or not is_id(name)}
    for inner in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _records(inner)


def _is_named_for_status(tool: str, fields: Mapping[str, Any]) -> bool:
    """Return whether the only field is a status that the tool's verb implies: "closed" for `close_ticket`."""
    if len(fields) != 1 or name_words(name := next(iter(fields)))[-1] not in ("status", "state"):
        return False
    verbs = WRITE_VERBS.intersection(name_words(tool)) - EDITING_VERBS
    return any(str(fields[name]).casefold().startswith(verb.rstrip("e")) for verb in verbs)


def _both_set(one: str, other: str, fields: Mapping[str, Any]) -> bool:
    """Return whether one tool is a general edit, and the other is named for a field or edits the same kind of thing."""
    edit, second = (one, other) if is_edit(one) else (other, one)
    stems = {word[:5] for name in fields for word in name_words(name)}
    named_for_a_field = any(word[:5] in stems for tool in (one, other) for word in name_words(tool))
    nouns = [{word.removesuffix("s") for word in name_words(tool)} - WRITE_VERBS for tool in (one, other)]
    return is_edit(edit) and (named_for_a_field or (is_edit(second) and not nouns[0].isdisjoint(nouns[1])))
