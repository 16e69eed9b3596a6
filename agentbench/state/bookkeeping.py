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
_LOG = re.compile(r"\b(logs?|audit|history|journal|trace|calls?|counters?|hits|metrics|stats|telemetry|seq|next id)\b")
# A field that the program keeps up by itself, on any record.
_STAMP = re.compile(
    r"(last )?(updated|modified|accessed|viewed|touched|created)( at| on| time| date| ts)?"
    r"|last (access|seen|used|read)( at)?|timestamp|mtime|atime|etag|version|revision|views"
    r"|(view|access|read|call|hit) count"
)


def is_stamp(name: str) -> bool:
    return _STAMP.fullmatch(" ".join(name_words(name))) is not None


def bookkeeping(reference: Sequence[WatchedCall], episode: Sequence[WatchedCall], first: Snapshot) -> set[Path]:
    """The places whose changes do not count. `first` is the state as it was first seen, before any cache was filled."""
    found = set()
    for call in (*reference, *episode):
        found |= {change.place for change in call.changes if _is_upkeep(change, call, first)}
    return found - {place for call in reference for place in _holding_the_work(call, found)}


def real(changes: Iterable[Difference], ignored: set[Path]) -> list[Difference]:
    return [change for change in changes if change.place not in ignored]


def _is_upkeep(change: Difference, call: WatchedCall, first: Snapshot) -> bool:
    # The variable's name, and in a mapping or a database the first key or the table.
    holder = " ".join(word for part in change.place[:2] for word in name_words(part))
    own_keys = len(change.path) == 1 or change.place[1:2] != ("*",)
    if _CACHE.search(holder) or _LOG.search(holder if own_keys else " ".join(name_words(change.path[0]))):
        return True
    if change.kind == "changed" and (is_stamp(change.path[-1]) or _is_restamped(change, call)):
        return True
    reads = call.failed or call.effect in ("reads", "probably reads")
    is_variable = "*" not in change.place and len(change.path) <= 2
    if _counts_up(change) and (reads or (is_variable and (call.effect != "writes" or len(call.changes) > 1))):
        return True
    is_private = change.path[0].rpartition(".")[2].startswith("_")
    if not (reads or (call.effect == "unknown" and is_private)):
        return False
    if change.kind == "changed":  # loaded on first use, or a note of the last call
        return (change.before is None and is_variable) or (len(change.path) == 1 and _retells(change.after, call))
    if change.kind == "added" and change.after in ([], {}, 0):  # a defaultdict was read
        return True
    return _began_empty(change, first) and (is_private or not change.in_list or _retells(change.after, call))


def _holding_the_work(call: WatchedCall, ignored: set[Path]) -> set[Path]:
    """The ignored places in which a writing call put an argument that it put nowhere else, as `log_hours` does."""
    if call.effect != "writes" or call.failed:
        return set()
    kept = {text for change in real(call.changes, ignored) for text in _texts(change)}
    return {
        change.place
        for change in call.changes
        if not _CACHE.search(" ".join(name_words(change.path[0]))) and not _counts_up(change)
        if (call.given - kept) & _texts(change)
    }


def _texts(change: Difference) -> set[str]:
    parts = [part.partition("=")[2] or part for part in change.path[1:]]
    return {folded(value) for value in (*parts, *(value for _, value in leaves([change.before, change.after])))}


def _counts_up(change: Difference) -> bool:
    return type(change.after) is int and type(change.before or 0) is int and change.after - (change.before or 0) == 1


def _is_restamped(change: Difference, call: WatchedCall) -> bool:
    """A time moved on to now. One that is set for the first time, such as `deleted_at`, is a change."""
    had_a_time = moment(change.before) is not None or len(change.path) == 1
    return had_a_time and is_now(change.after, call.ended) and folded(change.after) not in call.given


def _retells(value: Any, call: WatchedCall) -> bool:
    """Whether a value holds only what the call said or gave back, as an entry of a log or a cache does."""
    said = f"{call.route.original} {call.arguments} {call.result.content}".casefold()
    texts = [text.casefold() for _, text in leaves(value) if isinstance(text, str) and moment(text) is None]
    return any(call.route.original.casefold() in text for text in texts) or all(text in said for text in texts)


def _began_empty(change: Difference, first: Snapshot) -> bool:
    value = load(first[change.path[0]]) if change.path[0] in first else None
    for key in change.path[1:] if change.in_list else change.path[1:-1]:
        if not isinstance(value, dict) or key not in value:
            return not value
        value = value[key]
    return not value and "*" not in change.place
