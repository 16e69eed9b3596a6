"""Whether a write of the episode does what a write of the reference does, where nothing but the calls can tell."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from agentbench.inputs.json_text import json_or_text, leaves
from agentbench.records import ExpectedCall
from agentbench.scoring.episode.attempts import Attempt, Schema, wrong_argument
from agentbench.scoring.episode.state_changes import same_value
from agentbench.state.diff import is_cased
from agentbench.state.ids import is_id
from agentbench.tools.effects import EDITING_VERBS, WRITE_VERBS, is_edit, name_words

_Called = TypeVar("_Called", ExpectedCall, Attempt)
_FREE_TEXT = frozenset({"comment", "message", "note", "notes", "reason"})


def differing_argument(attempt: Attempt, call: ExpectedCall, schema: Schema, others: Sequence[Attempt]) -> str | None:
    """An argument that the reference does not list is free, unless it makes an edit set a further field."""
    given = attempt.arguments | {name: value for name, value in call.arguments.items() if _gives(attempt, name, value)}
    renamed = any(each.fault == "renamed" and each.tool == call.tool for each in others)
    if name := wrong_argument(given, call, schema, renamed):
        return name
    if renamed or not is_edit(call.tool):
        return None
    results = [json_or_text(each.result) for each in others if each.round < attempt.round]
    known = [record for record in _records(results) if targets(record) & targets(attempt.arguments)]
    for name, value in further_arguments(attempt, call, schema).items():
        sent_back = any(record.get(name) == value for record in known)  # as a PUT does with the fields that it keeps
        if not (sent_back or name in _FREE_TEXT or name in schema.get("required", ())):
            return name
    return None


def further_arguments(attempt: Attempt, call: ExpectedCall, schema: Schema) -> dict[str, Any]:
    """Those that the reference does not list, and that differ from their defaults."""
    declared = {name: each for name, each in schema.get("properties", {}).items() if isinstance(each, dict)}
    return {
        name: value
        for name, value in attempt.arguments.items()
        if name not in call.arguments and value not in (None, declared.get(name, {}).get("default"))
    }


def stands_in_for(attempt: Attempt, call: ExpectedCall) -> bool:
    """Whether another tool did the same to the same thing, as update(7, status="closed") does for close(7)."""
    if (
        attempt.tool == call.tool
        or not targets(call.arguments)
        or targets(call.arguments) != targets(attempt.arguments)
    ):
        return False
    wanted, given = _fields(call.arguments), _fields(attempt.arguments)
    if not wanted or not given:
        return _is_named_for_status(attempt.tool, wanted) or _is_named_for_status(call.tool, given)
    same = wanted.keys() == given.keys() and all(_gives(attempt, name, value) for name, value in wanted.items())
    return same and _both_set(call.tool, attempt.tool, wanted)


def edits_of(call: ExpectedCall, others: Sequence[_Called]) -> list[_Called]:
    """The calls that edit the same record with the same tool."""
    if not is_edit(call.tool) or not (record := targets(call.arguments)) or _names_its_field(call):
        return []
    return [each for each in others if each.tool == call.tool and targets(each.arguments) == record]


def merged(edits: Sequence[ExpectedCall | Attempt]) -> dict[str, Any]:
    """The arguments of one edit that does what several do in turn."""
    return {name: value for each in edits for name, value in each.arguments.items() if value is not None}


def targets(arguments: Mapping[str, Any]) -> set[str]:
    """The ids among a call's arguments."""
    return {str(value) for name, value in leaves(dict(arguments)) if is_id(name)}


def _names_its_field(call: ExpectedCall) -> bool:
    """In update(id, field, value), a later call does not undo an earlier one."""
    return any(name_words(name)[-1] == "value" for name in call.arguments)


def _gives(attempt: Attempt, name: str, value: Any) -> bool:
    return name in attempt.arguments and same_value(value, attempt.arguments[name], is_id(name) or is_cased(name))


def _fields(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if not is_id(name) and value is not None}


def _records(data: Any) -> Iterator[dict[str, Any]]:
    """Each mapping inside JSON data, with its first id alone, since any other refers to another record."""
    if isinstance(data, dict):
        own = next(filter(is_id, data), None)
        yield {name: value for name, value in data.items() if name == own or not is_id(name)}
    for inner in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _records(inner)


def _is_named_for_status(tool: str, fields: Mapping[str, Any]) -> bool:
    """Whether the only field is a status that the tool's verb gives: "closed" for `close_ticket`."""
    if len(fields) != 1 or name_words(name := next(iter(fields)))[-1] not in ("status", "state"):
        return False
    verbs = WRITE_VERBS.intersection(name_words(tool)) - EDITING_VERBS
    return any(str(fields[name]).casefold().startswith(verb.rstrip("e")) for verb in verbs)


def _both_set(one: str, other: str, fields: Mapping[str, Any]) -> bool:
    """One tool is a general edit. The other is named for a field, as `assign` is, or edits the same kind of thing."""
    edit, second = (one, other) if is_edit(one) else (other, one)
    stems = {word[:5] for name in fields for word in name_words(name)}
    named_for_a_field = any(word[:5] in stems for tool in (one, other) for word in name_words(tool))
    nouns = [{word.removesuffix("s") for word in name_words(tool)} - WRITE_VERBS for tool in (one, other)]
    return is_edit(edit) and (named_for_a_field or (is_edit(second) and not nouns[0].isdisjoint(nouns[1])))
