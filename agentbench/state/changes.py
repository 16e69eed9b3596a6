"""What a play of a task changed in all, written so that two plays can be compared.

Ids that the tools made up are replaced by a placeholder, time stamps are dropped, and secrets are hidden.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from agentbench.files import digest
from agentbench.inputs.json_text import leaves
from agentbench.limits import STATE_CHANGES
from agentbench.records import StateChange
from agentbench.secrets import secrets_in
from agentbench.state.bookkeeping import is_stamp, real
from agentbench.state.clocks import moment, without_time_of_day
from agentbench.state.diff import Difference, Path, canonical
from agentbench.state.ids import is_id, refers_to
from agentbench.state.watch import Play, WatchedCall, folded
from agentbench.tools.effects import name_words

NEW_ID = "(new id)"
ANY = "(any value)"  # where two plays of the reference differ, as a random token does
_DAY = 86400
_LONGEST_TEXT = 2000
_DISTINCTIVE = 12  # characters of an id that no other value equals by chance


def net_changes(play: Play, ignored: set[Path]) -> tuple[StateChange, ...]:
    changes = real(play.changes, ignored)
    authored = list(zip(changes, _authors(changes, play.calls), strict=True))
    new_ids = [new_id for change, call in authored if call for new_id in _new_ids(change, call)]
    stored = [_stored(change, call, new_ids, play.scrub) for change, call in authored]
    if len(stored) <= STATE_CHANGES:
        return tuple(stored)
    stored.sort(key=lambda change: canonical([change.path, change.before, change.after]))
    rest = [[change.path, change.before, change.after] for change in stored[STATE_CHANGES:]]
    summary = StateChange(kind="added", path=(f"{len(rest):,} more changes",), after=digest(rest))
    return (*stored[:STATE_CHANGES], summary)


def agreed(first: Sequence[StateChange], second: Sequence[StateChange]) -> tuple[StateChange, ...] | None:
    """What two plays of the same calls have in common. None if they changed different things."""
    if [(each.kind, each.path) for each in first] != [(each.kind, each.path) for each in second]:
        return None
    return tuple(
        one.model_copy(update={"before": _common(one.before, other.before), "after": _common(one.after, other.after)})
        for one, other in zip(first, second, strict=True)
    )


def _common(one: Any, other: Any) -> Any:
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return {key: _common(value, other[key]) for key, value in one.items()}
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return list(map(_common, one, other))
    return one if one == other else ANY


def _authors(changes: Sequence[Difference], calls: Sequence[WatchedCall]) -> list[WatchedCall | None]:
    """For each change, the last call that made just that change, or else that changed something on its path."""
    exactly = {_identity(each): call for call in calls for each in call.changes}
    at = {each.path: call for call in calls for each in call.changes}
    return [
        exactly.get(_identity(change))
        or next((at[path] for length in range(len(change.path), 0, -1) if (path := change.path[:length]) in at), None)
        for change in changes
    ]


def _identity(change: Difference) -> str:
    return canonical([change.path, change.before if change.kind == "removed" else change.after])


@dataclass(frozen=True)
class _NewId:
    text: str
    change: Difference  # that added its record
    label: str  # takes its place where another record refers to it

    def replace(self, value: Any, field: str, change: Difference) -> Any:
        is_own = change is self.change
        if len(self.text) >= _DISTINCTIVE and isinstance(value, str):
            return value.replace(self.text, NEW_ID if is_own else self.label)
        if str(value) != self.text or not is_id(field):
            return value
        if is_own:
            is_first = isinstance(change.after, dict) and next(iter(change.after)) == field
            return NEW_ID if is_first or len(name_words(field)) == 1 or refers_to(field, change.path) else value
        return self.label if refers_to(field, self.change.path) or "parent" in field else value


def _new_ids(change: Difference, call: WatchedCall) -> list[_NewId]:
    """An id that the call was given is none that the tool made up. A label names the record by its first text."""
    statements = " ".join(text for text in call.given if text.startswith(("insert ", "replace ")))
    passed = call.given | set(re.findall(r"[\w-]+", statements))
    texts = (text for _, text in leaves(change.after) if isinstance(text, str) and folded(text) in call.given)
    label = next((f"(id of {text[:40].casefold()})" for text in texts), NEW_ID)
    return [_NewId(text, change, label) for text in dict.fromkeys(change.ids) if folded(text) not in passed]


def _stored(
    change: Difference, call: WatchedCall | None, new_ids: Sequence[_NewId], scrub: Callable[[str], str]
) -> StateChange:
    given = call.given if call else set()

    def is_incidental(field: str, value: Any) -> bool:
        """A removed record is known by its other fields, and its times may be those of the session's start."""
        is_recent = call is not None and (when := moment(value)) is not None and abs(call.ended - when) < _DAY
        return is_stamp(field) or (change.kind == "removed" and is_recent)

    def cleaned(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            kept = {key: each for key, each in value.items() if folded(each) in given or not is_incidental(key, each)}
            return {scrub(key): cleaned(each, key) for key, each in kept.items() if each is not None}
        if isinstance(value, list):
            return [cleaned(each, name) for each in value]
        for new_id in new_ids:
            value = new_id.replace(value, name, change)
        if not isinstance(value, str):
            return value
        if any(secrets_in(value[:_LONGEST_TEXT], name)):
            return f"[secret {digest(value)[:4]}]"
        if call and ":" in value and moment(value) is None and not any(re.search(r"\d:\d\d", text) for text in given):
            value = without_time_of_day(value, call.ended)
        value = scrub(value)
        return value if len(value) <= _LONGEST_TEXT else f"{value[:200]}… [{digest(value.casefold().strip())}]"

    path = list(change.path)
    for new_id in new_ids:
        if new_id.change is change and not change.in_list and path[-1] == new_id.text:
            path[-1] = NEW_ID
        elif len(new_id.text) >= _DISTINCTIVE:
            path = [part.replace(new_id.text, new_id.label) for part in path]
    after = cleaned(change.after, change.path[-1])
    from_the_clock = call and any(moment(value) and folded(value) not in given for _, value in leaves(after))
    return StateChange(
        kind=change.kind,
        path=tuple(map(scrub, path)),
        before=cleaned(change.before, change.path[-1]),
        after=after,
        call_id=call.id if call else None,
        at=call.ended if call and from_the_clock else None,
        cased=change.cased,
    )
