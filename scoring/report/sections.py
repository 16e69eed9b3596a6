"""The sections that describe runs: their figures, their failures and their settings."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from agentbench.scoring.episode.causes import REMEDIES, Failure
from agentbench.scoring.episode.score import Score
from agentbench.scoring.metrics.definitions import (
    HORIZON,
    IDLE,
    LABEL,
    MAIN_METRICS,
    MARKER,
    PARTS,
    UNKNOWN,
    Values,
    is_informative,
    main_metric,
    metric_named,
    values_by_task,
    worth_showing,
)
from agentbench.scoring.metrics.statistics import Estimate, rate
from agentbench.scoring.metrics.summary import Summary, counted, trip_of
from agentbench.scoring.report.shell import Section, bar, explained, heading, link, paragraph, table
from agentbench.scoring.report.viewer import FINDINGS, IDLE_TAG, trip_tag
from agentbench.store import Run

CAUSES: dict[Failure, str] = {
    "parse_error": "A call could not be read",
    "truncated": "A reply was cut at the token limit",
    "unknown_tool": "Called a tool that does not exist",
    "wrong_tool": "Chose the wrong tool",
    "malformed_arguments": "Arguments failed the schema",
    "wrong_arguments": "Arguments had the wrong values",
    "no_call": "Answered without the call that was needed",
    "gave_up": "Stopped before the task was done",
    "loop": "Repeated the same call",
    "limit": "Ran out of steps, time or context",
    "silent": "Made no call and gave no answer",
    "wrong_answer": "The final answer was wrong",
    "wrong_state": "The final state was wrong",
    "failed_check": "The task's check function failed it",
}
_TAGS = {
    "success": "passed", "strict_success": "repaired", "success_faulted": "faulted", "recovery": "errors",
    "error_rate": "errors", "silent_rate": "silent", "leakage": "leaked", "judge_agreement": "judge disagrees",
    "cli_as_tool": "CLI called as a tool", "survival": "survived", IDLE: IDLE_TAG,
    **{name: name for name in FINDINGS},
}  # fmt: skip
_SORTS = {
    "turns": "turns", "tool_calls": "turns", "tokens": "tokens", "tokens_new": "tokens", "cost": "tokens",
    "tokens_generated": "tokens_generated", "seconds": "seconds",
}  # fmt: skip
_TILES = (*MAIN_METRICS, IDLE, "leakage", "turns", "tokens", "seconds", "cost")


@dataclass(frozen=True)
class ReportedRun:
    """A run on a page."""

    run: Run
    scores: Sequence[Score]
    summary: Summary
    label: str = ""  # needed where a page has several

    def link(self, text: object, tag: str | None = None, **filters: object) -> Markup:
        return link(text, tag=tag, run=self.label, **filters)

    def figure(self, name: str) -> Estimate:
        return self.summary.metrics.get(name, Estimate())

    def values(self, name: str) -> Values:
        return values_by_task(self.run, self.scores, name)


def main_figure(sides: Sequence[ReportedRun]) -> str:
    """What runs are judged by."""
    scored = [side for side in sides if side.summary.tasks]
    return main_metric(lambda name: bool(scored) and all(side.figure(name).value is not None for side in scored))


def figure_title(name: str) -> Markup:
    return explained(metric_named(name).title, metric_named(name).meaning, part=name in PARTS)


def figure_tag(name: str) -> str | None:
    """The tag of the episodes that explain a figure."""
    if name.startswith("leakage_"):
        return f"leaked: {name.removeprefix('leakage_')}"
    return name.replace(".", ": ", 1) if name.startswith((MARKER, LABEL)) else _TAGS.get(name)


def figure_filters(name: str) -> dict[str, Any]:
    """The episodes that explain a figure, with those that weigh most on it first."""
    return {"tag": figure_tag(name), "sort": _SORTS.get(name)}


def overview(side: ReportedRun) -> list[Section]:
    known = _known([side], _TILES)
    tile = Markup("<div><small>{}</small>{}</div>")
    each = Markup().join(tile.format(metric_named(name).title, _figure(side, name)) for name in known)
    return [Section("Overview", Markup('<div class="tiles">{}</div>').format(each))] if known else []


def figures(sides: Sequence[ReportedRun]) -> Section:
    """All but those of the sections on leakage and the horizon."""
    metrics = sorted((side.summary.metrics for side in sides), key=len, reverse=True)
    names = list(dict.fromkeys(name for each in metrics for name in each if not name.startswith("leakage_")))
    shown = [name for name in worth_showing(_known(sides, names), names) if name not in HORIZON]
    return Section("Figures", _table(sides, leakage_by_success(shown)) + interval_scope(sides))


def figure_table(sides: Sequence[ReportedRun], names: Sequence[str]) -> Markup:
    """Of those among these figures that some run has."""
    return _table(sides, _known(sides, names))


def leakage_by_success(names: Sequence[str]) -> list[str]:
    """So that neither is read without the other."""
    leakage = [name for name in names if name.startswith("leakage")]
    return [each for name in names if name not in leakage for each in (name, *leakage * (name == "success"))]


def _known(sides: Sequence[ReportedRun], names: Sequence[str]) -> list[str]:
    return [name for name in names if is_informative(name, *(side.figure(name).value for side in sides))]


def _table(sides: Sequence[ReportedRun], names: Sequence[str]) -> Markup:
    rows = []
    for name in names:
        cells = [_figure(side, name) for side in sides]
        if len(sides) == 1:
            figure = sides[0].figure(name)
            cells.append(bar(figure.value, figure.low, figure.high) if metric_named(name).bounded else Markup())
        rows.append([figure_title(name), *cells])
    headers = [side.label for side in sides] if len(sides) > 1 else ["Value, 95% interval", ""]
    return table(["Figure", *headers], rows)


def interval_scope(sides: Sequence[ReportedRun]) -> Markup:
    groups = max(side.summary.groups for side in sides)
    scope = f"new tasks from the same {counted(groups, 'template')}" if groups else "new tasks like these"
    return paragraph(
        f"Each task counts once, however often it was repeated, and amounts are means. Unless its row says otherwise, "
        f"a 95% interval speaks of {scope}. {UNKNOWN} is a figure that is not known.",
        muted=True,
    )


def failures(sides: Sequence[ReportedRun]) -> list[Section]:
    totals = sum((Counter(side.summary.causes) for side in sides), Counter[Failure]())
    if not totals:
        return []
    headers = [side.label or "Episodes" for side in sides]
    rows = [
        [
            explained(cause, CAUSES[cause]),
            *(_count(side, side.summary.causes.get(cause, 0), f"cause: {cause}") for side in sides),
            Markup("<b>{}.</b> {}").format(REMEDIES[cause].change.capitalize(), REMEDIES[cause].advice),
        ]
        for cause, _ in totals.most_common()
    ]
    fixable = sum(number for cause, number in totals.items() if REMEDIES[cause].change != "model")
    failed = totals.total() + sum(side.summary.unexplained for side in sides)
    body = paragraph(
        f"{fixable:,} of {counted(failed, 'failure')} began with a cause that a change of prompt, schema or "
        "setting could fix."
    )
    body += table(["Cause", *headers, "What to try"], rows, text=[len(sides) + 1])
    trips = [Counter(trip_of(score) for score in side.scores if score.failure_tool) for side in sides]
    worst = [trip for trip, _ in sum(trips, Counter[tuple[str, str | None, str | None]]()).most_common(10)]
    if worst:
        trip_rows = [
            [
                Markup("{} <i>in place of</i> {}").format(trip[0], trip[2]) if trip[2] else trip[0],
                trip[1] or "",
                *(_count(side, own[trip], trip_tag(*trip)) for side, own in zip(sides, trips, strict=True)),
            ]
            for trip in worst
        ]
        body += heading("Where failures began") + table(["Tool", "Argument", *headers], trip_rows, text=[1])
    return [Section("Failures", body)]


def groups(sides: Sequence[ReportedRun]) -> list[Section]:
    """Success by template, worst first."""
    found: dict[str, list[Estimate]] = {}
    for index, side in enumerate(sides):
        members: dict[str, list[Score]] = {}
        for score in side.scores:
            if score.group is not None:
                members.setdefault(score.group, []).append(score)
        if len(members) == len({score.task_id for score in side.scores}):
            continue  # a group a task tells nothing more than the list of episodes
        for group, scores in members.items():
            estimate = rate(values_by_task(side.run, scores, "success"))
            found.setdefault(group, [Estimate()] * len(sides))[index] = estimate
    if len(found) < 2:
        return []
    success, rows = metric_named("success"), []
    for group, estimates in sorted(found.items(), key=lambda item: (item[1][-1].value or 0, item[0])):
        cells = [
            explained(side.link(success.number(each.value), f"group: {group}"), success.interval(each))
            for side, each in zip(sides, estimates, strict=True)
        ]
        last = estimates[-1]
        rows.append([group, *cells, *([bar(last.value, last.low, last.high)] if len(sides) == 1 else [])])
    headers = [side.label for side in sides] if len(sides) > 1 else ["Success", ""]
    return [Section("Templates", table(["Group", *headers], rows), folded=len(rows) > 25)]


def settings(sides: Sequence[ReportedRun]) -> Section:
    """Those that differ come first."""
    configs = [_flat(side.run.config) for side in sides]
    rows = [[key, *(config.get(key, UNKNOWN) for config in configs)] for key in {k: 0 for c in configs for k in c}]
    rows.sort(key=lambda row: len(set(row[1:])) == 1)
    headers = ["Setting", *(side.label or "Value" for side in sides)]
    return Section("Settings", table(headers, rows, text=range(len(headers))), folded=True)


def _figure(side: ReportedRun, name: str) -> Markup:
    figure, kind, unfinished = side.figure(name), metric_named(name), side.summary.unfinished
    if figure.value is None:
        return Markup(UNKNOWN)
    beside = f"; {unfinished:,} unfinished" if unfinished and kind.bounded else ""
    return explained(side.link(kind.number(figure.value), **figure_filters(name)), kind.interval(figure) + beside)


def _count(side: ReportedRun, number: int, tag: str) -> object:
    return side.link(f"{number:,}", tag) if number else "0"


def _flat(config: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            found |= _flat(value, f"{prefix}{key}.")
        elif value not in (None, []):
            found[f"{prefix}{key}"] = value if isinstance(value, str) else json.dumps(value, default=str)
    return found
