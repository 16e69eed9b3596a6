"""A sweep read one axis at a time: each value against the axis's first, with every other setting held."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from markupsafe import Markup

from agentbench.scoring.compare.comparison import changed_settings, choices, paired_change, verdict_of
from agentbench.scoring.compare.pairing import axes_of
from agentbench.scoring.metrics.definitions import UNKNOWN, Values, metric_named
from agentbench.scoring.metrics.statistics import Change, holm, task_means
from agentbench.scoring.report.sections import ReportedRun, main_figure
from agentbench.scoring.report.shell import Answer, Section, bar, explained, heading, link, paragraph, table, toned

QUESTION = "Did the change help?"
_CHOOSE_TASKS = ("suite", "split", "limit", "repeats", "shard", "command")
_PLAIN = ("none", "null", "json", "jsonagent", "bare", "full", "false")  # what a change is a change from
_SIZES = {"m": 1e6, "b": 1e9}
_MOST_TOLD = 2


@dataclass(frozen=True)
class Move:
    axis: str
    old: str
    new: str
    held: str  # the other axes' values
    before: ReportedRun
    after: ReportedRun
    changes: dict[str, Change]  # the main figure first

    def verdict(self, name: str) -> str:
        return verdict_of(name, self.changes[name].delta, self.changes[name].p_holm)

    @property
    def title(self) -> str:
        return f"{self.old} → {self.new}" if self.axis == "model" else f"{self.axis} {self.old} → {self.new}"


def moves(sides: Sequence[ReportedRun]) -> list[Move]:
    axes = axes_of([side.run for side in sides])
    names = [main_figure(sides), "leakage", "tokens", "seconds"]
    names = [names[0], *(name for name in names[1:] if any(side.figure(name).value is not None for side in sides))]

    @cache
    def values(index: int, name: str) -> Values:
        return sides[index].values(name)

    found = []
    for axis in sorted(axes.keys() - _CHOOSE_TASKS, key=lambda key: (key == "model", key)):
        rows: dict[str, list[int]] = {}
        for index in sorted(range(len(sides)), key=lambda index: _order(axes[axis][index])):
            if sides[index].summary.tasks:
                rows.setdefault(cell_label({k: v[index] for k, v in axes.items() if k != axis}), []).append(index)
        for held, (first, *others) in sorted(rows.items(), key=lambda row: _order(row[0])):
            for other in others:
                changes = {name: paired_change(name, values(first, name), values(other, name)) for name in names}
                old, new = axes[axis][first], axes[axis][other]
                if old != new and changes[names[0]].tasks:
                    found.append(Move(axis, old, new, held, sides[first], sides[other], changes))
    for family in (names[:1], names[1:]):
        tested = {(n, name): p for n, m in enumerate(found) for name in family if (p := m.changes[name].p) is not None}
        for (number, name), p in holm(tested).items():
            found[number].changes[name] = found[number].changes[name].model_copy(update={"p_holm": p})
    return found


def cell_label(values: dict[str, str]) -> str:
    return ", ".join(value if key == "model" else f"{key}={value}" for key, value in values.items())


def answer(found: Sequence[Move]) -> list[Answer]:
    """The largest clear changes. Another model counts as a change only where nothing else varies."""
    found = [move for move in found if move.axis != "model"] or found
    if not found:
        return []
    main = next(iter(found[0].changes))
    for name in (main, "leakage", "tokens"):
        clear = [move for move in found if name in move.changes and move.verdict(name) != "unclear"]
        if not clear:
            continue
        clear.sort(key=lambda move: -abs(move.changes[name].delta or 0))
        verdicts = {move.verdict(name) for move in clear}
        shown = [next(m for m in clear if m.verdict(name) == each) for each in sorted(verdicts)]
        if name != main:
            return [Answer(QUESTION, f"No clear change in {metric_named(main).title.lower()}. {_told(clear[0], name)}")]
        told = [_told(move, name) for move in (shown if len(verdicts) > 1 else clear[:_MOST_TOLD])]
        if len(found) > len(told):
            told.append(f"The change is clear in {len(clear)} of {len(found)} pairs.")
        return [Answer(QUESTION, " ".join(told), min(verdicts) if len(verdicts) == 1 else "")]
    largest = max(found, key=lambda move: abs(move.changes[main].delta or 0))
    return [Answer(QUESTION, f"No change is clear. The largest could be chance: {_told(largest, main)}")]


def section(found: Sequence[Move]) -> list[Section]:
    if not found:
        return []
    main, *others = found[0].changes
    body = Markup()
    for axis in dict.fromkeys(move.axis for move in found):
        rows = [_row(move, main, others) for move in found if move.axis == axis]
        headers = ["From → to", metric_named(main).title, "Change, 95% interval", "", "Tasks better, worse"]
        body += heading(axis) + table([*headers, *(metric_named(name).title for name in others)], rows)
    method = (
        "Each row pairs two runs by task. A change is bold where it is clear after Holm's correction: the first figure "
        "over all rows, and the others over all rows and figures. The intervals are not corrected."
    )
    return [Section("Changes by axis", body + paragraph(method, muted=True))]


def _row(move: Move, main: str, others: Sequence[str]) -> list[object]:
    change, kind, runs = move.changes[main], metric_named(main), [move.before.label, move.after.label]
    differ = choices(changed_settings(move.before.run, move.after.run))
    about = "; ".join(filter(None, (move.held, f"several settings differ: {', '.join(differ)}" * (len(differ) > 1))))
    old, new = (task_means(side.values("success")) for side in (move.before, move.after))
    signs = [(new[task] > old[task]) - (new[task] < old[task]) for task in old.keys() & new.keys()]
    flips = {"better": signs.count(1), "worse": signs.count(-1)}
    return [
        explained(link(f"{move.old} → {move.new}", run=runs), about),
        Markup("{} → {}").format(
            move.before.link(kind.number(change.before)), move.after.link(kind.number(change.after))
        ),
        _change(move, main),
        bar(change.delta, change.low, change.high, signed=True, tone=move.verdict(main)) if kind.bounded else "",
        Markup(", ").join(link(f"{n:,}", run=runs, change=word) if n else "0" for word, n in flips.items()),
        *(_change(move, name) for name in others),
    ]


def _change(move: Move, name: str) -> Markup:
    change, kind, verdict = move.changes[name], metric_named(name), move.verdict(name)
    if change.delta is None:
        return Markup(UNKNOWN)
    delta = kind.delta(change.delta)
    shown = toned(delta if verdict == "unclear" else Markup("<b>{}</b>").format(delta), verdict)
    return explained(shown, kind.interval(change))


def _told(move: Move, name: str) -> str:
    change, kind = move.changes[name], metric_named(name)
    where = f" ({move.held})" if move.held else ""
    return f"{move.title}{where}: {kind.title.lower()} {kind.delta(change.delta)} ({kind.interval(change)})."


def _order(value: str) -> tuple[bool, list[tuple[str, float]]]:
    """Numbers count as numbers, so 360M comes before 1.7B. The results play no part, which would bias the test."""
    parts = re.findall(r"(\D*)(\d+(?:\.\d+)?|$)([mb](?![a-z]))?", value.lower())
    return value.lower() not in _PLAIN, [(text, float(n or 0) * _SIZES.get(unit, 1)) for text, n, unit in parts]
