"""Tells real changes from a program's bookkeeping: caches, call counters, logs of calls, and time stamps."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from agentbench.inputs.json_text import leaves
from agentbench.state.clocks import is_now, moment
from agentbench.state.diff import Difference, Path
from agentbench.state.watch import WatchedCall, folded
from agentbench.tools.effects import name_words
from agentbench.tools.snapshots import load
from agentbench.tools.source import Snapshot

_CACHE = re.compile(r"\b(caches?|cached|memo|memoized?|memoised?|lru)\b")
_LOG = re.compile(
    r"\b(logs?|audit|history|journal|trace|calls?|requests|counters?|hits|metrics|stats|telemetry|seq|next id)\b"
)
_STAMP = re.compile(
    r"(last )?(updated|modified|changed|edited|accessed|viewed|touched|created)( at| on| time| date| ts)?"
    r"|last (access|seen|used|read)( at)?|timestamp|mtime|atime|etag|version|revision|views"
    r"|(view|access|read|call|hit) count"
)


def is_stamp(field: str) -> bool:
    """Whether a field is one that a program keeps up by itself, on any record."""
    return _STAMP.fullmatch(_spaced([field])) is not None


def bookkeeping(calls: Sequence[WatchedCall], first: Snapshot) -> set[Path]:
    """The places whose changes look like bookkeeping. `first` is the state as first seen, before any cache filled."""
    rules = (_is_cache, _is_log, _is_restamped, _is_counter)
    return {
        change.place for call in calls for change in call.changes if any(rule(change, call, first) for rule in rules)
    }


def holding_the_work(reference: Sequence[WatchedCall], suspected: set[Path]) -> set[Path]:
    """The suspected places in which a reference's write put an argument and nowhere else, as `log_hours` does."""
    found = set()
    for call in (call for call in reference if call.effect == "writes" and not call.failed):
        only_here = call.given - {text for change in real(call.changes, suspected) for text in _texts(change)}
        found |= {
            change.place
            for change in call.changes
            if only_here & _texts(change) and not _CACHE.search(_holder(change)) and not _counts_up(change)
        }
    return found


def real(changes: Iterable[Difference], ignored: set[Path]) -> list[Difference]:
    return [change for change in changes if change.place not in ignored]


def _is_cache(change: Difference, call: WatchedCall, first: Snapshot) -> bool:
    """It is named so, or it began empty and a reading tool fills it."""
    if _CACHE.search(_holder(change)):
        return True
    is_private = change.path[0].rpartition(".")[2].startswith("_")
    if not (_reads(call) or (call.effect == "unknown" and is_private)):
        return False
    if change.kind == "changed":  # loaded on first use, or a note of the last call
        return _is_variable(change) and (change.before is None or _retells(change.after, call))
    if change.kind == "added" and change.after in ([], {}, 0):  # a defaultdict was read
        return True
    return not _first_value(change, first) and (is_private or not change.in_list or _retells(change.after, call))


def _is_log(change: Difference, call: WatchedCall, first: Snapshot) -> bool:
    """A log only grows. To edit or delete a row of `calls` is a change."""
    if change.kind == "added":
        tool = call.route.original.casefold()
        names_the_tool = change.in_list and "_" in tool and any(tool in text for text in _texts(change))
        return names_the_tool or _LOG.search(_holder(change)) is not None
    grew = type(change.after) in (int, float) and type(change.before) in (int, float) and change.after > change.before
    return grew and len(change.path) <= 2 and _LOG.search(_holder(change)) is not None


def _is_restamped(change: Difference, call: WatchedCall, first: Snapshot) -> bool:
    """A time or a version moved on by itself. A time that is set for the first time, as `deleted_at` is, counts."""
    if change.kind != "changed" or folded(change.after) in call.given:
        return False
    had_a_time = moment(change.before) is not None or len(change.path) == 1
    return is_stamp(change.path[-1]) or (had_a_time and is_now(change.after, call.ended))


def _is_counter(change: Difference, call: WatchedCall, first: Snapshot) -> bool:
    """A number that a read raises by one, or a variable that goes up by one beside a call's real work."""
    if not _counts_up(change):
        return False
    if _reads(call):
        return True
    if not _is_variable(change) or change.path[-1].casefold() in call.given:
        return False
    return len(call.changes) > 1 or (call.effect == "unknown" and not _first_value(change, first))


def _reads(call: WatchedCall) -> bool:
    return call.failed or call.effect in ("reads", "probably reads")


def _is_variable(change: Difference) -> bool:
    """As opposed to a field of one record among many."""
    return "*" not in change.place and len(change.path) <= 2


def _counts_up(change: Difference) -> bool:
    return type(change.after) is int and type(change.before or 0) is int and change.after - (change.before or 0) == 1


def _holder(change: Difference) -> str:
    """The words of the variable's name, and of the table or the first key in it."""
    return _spaced(change.place[:2])


def _spaced(names: Iterable[str]) -> str:
    return " ".join(word for name in names for word in name_words(name))


def _texts(change: Difference) -> set[str]:
    keys = [part.partition("=")[2] or part for part in change.path[1:]]
    return {folded(value) for value in (*keys, *(value for _, value in leaves([change.before, change.after])))}


def _retells(value: Any, call: WatchedCall) -> bool:
    """Whether a value holds only what the call said or gave back, as an entry of a log or a cache does."""
    tool = call.route.original.casefold()
    said = f"{tool} {call.arguments} {call.result.content}".casefold()
    texts = [text.casefold() for _, text in leaves(value) if isinstance(text, str) and moment(text) is None]
    return bool(texts or isinstance(value, dict | list)) and all(text in said or tool in text for text in texts)


def _first_value(change: Difference, first: Snapshot) -> Any:
    """What the change's place held when the state was first seen. Inside a record, it counts as filled."""
    value = load(first[change.path[0]]) if change.path[0] in first else None
    for key in change.place[1:]:
        if not isinstance(value, dict) or key not in value:
            break
        value = value[key]
    return value
