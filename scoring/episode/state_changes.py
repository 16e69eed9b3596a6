"""Compares the changes that an episode made with those of the task's reference, and says in words how they differ."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agentbench.records import StateChange
from agentbench.scoring.matching.assignment import pair
from agentbench.state.changes import ANY
from agentbench.state.clocks import same_by_the_clock

_EMPTY: tuple[Any, ...] = (None, "", [], {})
_SHOWN = 160  # characters of a value


def unmatched(
    expected: Sequence[StateChange], made: Sequence[StateChange]
) -> tuple[list[StateChange], list[StateChange]]:
    """The expected changes that are missing, and those made that nobody asked for."""
    by_place: defaultdict[Any, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, changes in enumerate((expected, made)):
        for index, change in enumerate(changes):
            by_place[change.kind, change.path][side].append(index)
    pairs: dict[int, int] = {}
    for wanted, offered in by_place.values():
        pairs |= pair(wanted, offered, lambda want, offer: not differing_fields(expected[want], made[offer]))
    used = set(pairs.values())
    return [c for i, c in enumerate(expected) if i not in pairs], [c for i, c in enumerate(made) if i not in used]


def differing_fields(expected: StateChange, made: StateChange) -> list[tuple[str, Any, Any]]:
    """Each field in which two changes at one place differ, with its expected value and the one found."""

    def differ(wanted: Any, found: Any, name: str) -> list[tuple[str, Any, Any]]:
        if isinstance(wanted, dict) and isinstance(found, dict):
            return [each for key in wanted | found for each in differ(wanted.get(key), found.get(key), key)]
        if isinstance(wanted, list) and isinstance(found, list) and len(wanted) == len(found):
            same = _same_items(wanted, found, lambda one, other: not differ(one, other, name))
        else:
            same = wanted == ANY or same_value(wanted, found, cased=name in expected.cased or name in made.cased)
            if not same and expected.at and made.at:
                same = same_by_the_clock(wanted, expected.at, found, made.at)
        return [] if same or wanted == found else [(name, wanted, found)]

    return differ(_value(expected), _value(made), expected.path[-1])


def _same_items(wanted: list[Any], found: list[Any], same: Callable[[Any, Any], bool]) -> bool:
    """Tags and rows may come in any order. A list with a number in it, such as [9, 17], has its own."""
    if any(type(item) in (int, float) for item in wanted):
        return all(map(same, wanted, found))
    indexes = range(len(wanted))
    return len(pair(indexes, indexes, lambda one, other: same(wanted[one], found[other]))) == len(wanted)


def same_value(wanted: Any, found: Any, cased: bool = False) -> bool:
    """30 and "30" are one value. In free text, neither case nor the space around it counts."""
    if isinstance(wanted, float | int) and isinstance(found, float | int):
        return abs(wanted - found) <= 1e-9 * abs(wanted) if float in (type(wanted), type(found)) else wanted == found

    def text(value: Any) -> str:
        spelled = value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
        return spelled if cased else spelled.strip().casefold()

    return (wanted in _EMPTY and found in _EMPTY) or text(wanted) == text(found)


def explain(missing: Sequence[StateChange], stray: Sequence[StateChange]) -> list[str]:
    """A sentence for each difference. A stray change in a missing one's place is told by the field that differs."""
    sentences, left = [], list(stray)
    for wanted in missing:
        rivals = [
            each for each in left if (each.kind, each.path) == (wanted.kind, wanted.path) and each.kind != "removed"
        ]
        if not rivals:
            sentences.append(f"Missing: {_described(wanted, 'should be')}.")
            continue
        nearest = min(rivals, key=lambda each: len(differing_fields(wanted, each)))
        left.remove(nearest)
        for name, should, found in differing_fields(wanted, nearest):
            field = _place(wanted) if wanted.kind == "changed" else f'In the new record of {_place(wanted)}, "{name}"'
            sentences.append(f"{field} is {shown(found)}, and should be {shown(should)}.")
    return sentences + [f"Stray: {_described(each, 'was')}." for each in left]


def shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}…"


def spelled(tool: str, arguments: Mapping[str, Any]) -> str:
    return f"{tool}({', '.join(f'{name}={shown(value)}' for name, value in arguments.items())})"


def _value(change: StateChange) -> Any:
    return change.before if change.kind == "removed" else change.after


def _place(change: StateChange) -> str:
    return change.path[0] + "".join(f".{part}" if part.isidentifier() else f"[{part}]" for part in change.path[1:])


def _described(change: StateChange, tense: str) -> str:
    if change.kind == "changed":
        return f"{_place(change)} {tense} changed from {shown(change.before)} to {shown(change.after)}"
    return (
        f"{shown(_value(change))} {tense} {'added to' if change.kind == 'added' else 'removed from'} {_place(change)}"
    )
