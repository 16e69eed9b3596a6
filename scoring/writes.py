"""Which of an episode's calls wrote, and which of the reference's writes each one makes."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from agentbench.inputs.json_text import json_or_text, leaves
from agentbench.records import Evidence, ExpectedCall, Tool, Trajectory
from agentbench.scoring.assignment import pair
from agentbench.scoring.attempts import Attempt, wrong_argument
from agentbench.scoring.state_changes import same_value, shown
from agentbench.state.ids import is_id
from agentbench.tools.effects import WRITE_VERBS, call_effect, name_words
from agentbench.tools.results import reports_failure

# What a tool of unknown effect returns when it has done something.
_CONFIRMATION = re.compile(
    r"""(?i)\W*(ok|done|success\w*)\W*$|.{0,80}\b(successfully|(has been|have been|was) (?!found)\w+ed"""
    r"|deleted|removed|erased|wiped|saved)\b"
)
_EDITING = frozenset({"edit", "modify", "patch", "put", "set", "update"})
_IDEMPOTENT = _EDITING | {"approve", "archive", "assign", "cancel", "close", "delete", "disable", "enable", "mark"}
_IDEMPOTENT |= {"move", "redirect", "remove", "rename", "reopen", "write"}
_FREE_TEXT = frozenset({"comment", "message", "note", "notes", "reason"})


class Writes:
    """What was observed decides whether a call wrote. Otherwise its tool's effect does, and its result."""

    def __init__(self, trajectory: Trajectory, attempts: Sequence[Attempt]) -> None:
        self._task, self.attempts = trajectory.task, attempts
        self._evidence = trajectory.evidence or Evidence()
        self._tools = {tool.name: tool for tool in trajectory.tools}

    @cached_property
    def reference(self) -> list[tuple[ExpectedCall, bool]]:
        """The reference's writes, each with whether its changes were seen."""
        calls = self._task.reference or ()
        observed = self._evidence.reference_wrote or (None,) * len(calls)
        return [
            (call, bool(seen))
            for call, seen in zip(calls, observed, strict=True)
            if (self._is_write(call) if seen is None else seen)
        ]

    @cached_property
    def made(self) -> list[Attempt]:
        """The episode's calls that changed something, or may have."""
        return [each for each in self.attempts if self._wrote(each)]

    @cached_property
    def paired(self) -> dict[int, Attempt]:
        """For each index of `reference` that was made, the call that made it."""
        # An error can be the finding, as with an order that does not exist. Such a task spells out its `answer`.
        usable = [
            each
            for each in self.attempts
            if each.well_formed
            and not each.spoiled
            and ((self._task.answer and self._task.expected) or self._succeeded(each))
        ]
        usable.sort(key=lambda each: not self._wrote(each))
        pairs = pair(
            range(len(self.reference)),
            range(len(usable)),
            lambda want, at: self.fits(usable[at], self.reference[want][0]),
        )
        return {want: usable[at] for want, at in pairs.items()}

    def fits(self, attempt: Attempt, call: ExpectedCall) -> bool:
        return attempt.tool == call.tool and self.wrong_argument(attempt, call) is None

    def wrong_argument(self, attempt: Attempt, call: ExpectedCall) -> str | None:
        """One that the reference does not list is free, unless it makes an edit set a further field."""
        schema = self._tool(call.tool).parameters
        given = {
            name: wanted
            if name in call.arguments and same_value(wanted := call.arguments[name], value, _is_cased(name))
            else value
            for name, value in attempt.arguments.items()
        }
        renamed = any(each.fault == "renamed" and each.tool == call.tool for each in self.attempts)
        if name := wrong_argument(given, call, schema, renamed):
            return name
        if renamed or _EDITING.isdisjoint(name_words(call.tool)):
            return None
        properties, earlier = schema.get("properties", {}), [a.result for a in self.attempts if a.round < attempt.round]
        for name, value in attempt.arguments.items():
            default = declared.get("default") if isinstance(declared := properties.get(name), dict) else None
            is_free = name in call.arguments or name in schema.get("required", ()) or name in _FREE_TEXT
            if not is_free and value not in (None, default) and not any(_shows(text, name, value) for text in earlier):
                return name
        return None

    def is_harmless_repeat(self, attempt: Attempt) -> bool:
        """Closing a ticket twice leaves it closed. Sending a message twice does not leave one."""
        is_repeat = any(each.identity == attempt.identity for each in self.paired.values())
        return is_repeat and not _IDEMPOTENT.isdisjoint(name_words(attempt.tool))

    def stands_in_for(self, attempt: Attempt, call: ExpectedCall) -> bool:
        """Whether another tool did the same to the same thing, as update(7, status="closed") does for close(7)."""
        ids = {str(value) for name, value in call.arguments.items() if is_id(name)}
        fields = {name: value for name, value in call.arguments.items() if not is_id(name)}
        if attempt.tool == call.tool or not ids or ids != targets(attempt.arguments):
            return False
        others = {name: value for name, value in attempt.arguments.items() if not is_id(name) and value is not None}
        if not fields:
            return len(others) == 1 and _names_the_status(call.tool, others)
        if not others and len(fields) == 1 and _names_the_status(attempt.tool, fields):
            return True
        return (
            fields.keys() == others.keys()
            and all(same_value(fields[name], others[name], _is_cased(name)) for name in fields)
            and (_are_edits(call.tool, attempt.tool, fields))
        )

    def _tool(self, name: str) -> Tool:
        return self._tools.get(name) or Tool(name=name)

    def _is_write(self, call: ExpectedCall) -> bool:
        """In a question's path, a tool of unknown effect is taken for a look-up."""
        found = call_effect(self._tool(call.tool), call.arguments)
        if self._task.writes is not None or found == "writes":
            return True
        is_seen_to_read = (
            self._evidence.seen_by and self._evidence.expected is not None and self._evidence.expected != ()
        )
        return found == "unknown" and self._task.expected is None and not is_seen_to_read

    def _wrote(self, attempt: Attempt) -> bool:
        if (seen := self._evidence.wrote.get(attempt.id)) is not None:
            return seen
        if not self._succeeded(attempt):
            return False
        found = call_effect(self._tool(attempt.tool), attempt.arguments)
        if found != "unknown":
            return found == "writes"
        return any(call.tool == attempt.tool for call, _ in self.reference) or (
            not any(call.tool == attempt.tool for call in self._task.calls or ()) and _confirms(attempt.result)
        )

    def _succeeded(self, attempt: Attempt) -> bool:
        return self._evidence.wrote.get(attempt.id) or (attempt.worked and not reports_failure(attempt.result))


def targets(arguments: Mapping[str, Any]) -> set[str]:
    """The ids among a call's arguments."""
    return {str(value) for name, value in leaves(dict(arguments)) if is_id(name)}


def spelled(tool: str, arguments: Mapping[str, Any]) -> str:
    return f"{tool}({', '.join(f'{name}={shown(value)}' for name, value in arguments.items())})"


def _is_cased(argument: str) -> bool:
    return is_id(argument) or name_words(argument)[-1] in ("status", "state", "path", "password", "code", "sku")


def _confirms(result: str) -> bool:
    data = json_or_text(result)
    if isinstance(data, dict) and len(data) <= 2:
        return (any(data.get(key) is True for key in ("ok", "success")) and len(data) == 1) or any(
            key in ("deleted", "removed", "updated") for key in data
        )
    return isinstance(data, str) and _CONFIRMATION.match(data) is not None


def _shows(result: str, name: str, value: Any) -> bool:
    """Whether a result gives a field this value, so that sending it back changes nothing."""
    return f"{json.dumps(name)}:{json.dumps(value, ensure_ascii=False, separators=(',', ':'))}" in re.sub(
        r'": ', '":', result
    )


def _names_the_status(tool: str, fields: Mapping[str, Any]) -> bool:
    ((name, value),) = fields.items()
    verbs = WRITE_VERBS.intersection(name_words(tool)) - _EDITING
    return name_words(name)[-1] in ("status", "state") and any(
        str(value).casefold().startswith(verb.rstrip("e")) for verb in verbs
    )


def _are_edits(one: str, other: str, fields: Mapping[str, Any]) -> bool:
    """Both tools set these fields: one is a general edit, and the other is one too or is named after a field."""
    stems = {word[:5] for name in fields for word in name_words(name)}
    edits = [not _EDITING.isdisjoint(name_words(tool)) for tool in (one, other)]
    named = [not stems.isdisjoint(word[:5] for word in name_words(tool)) for tool in (one, other)]
    nouns = [{word.removesuffix("s") for word in name_words(tool)} - WRITE_VERBS for tool in (one, other)]
    return any(edits) and all(map(max, edits, named)) and (any(named) or not nouns[0].isdisjoint(nouns[1]))
