"""The sections for many pairs of runs: who is helped and who is hurt, then each model's figures by tier."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from markupsafe import Markup

from agentbench.scoring.compare.revisions import Cell, Changes
from agentbench.scoring.metrics.definitions import UNKNOWN, metric_named
from agentbench.scoring.metrics.summary import counted
from agentbench.scoring.report.sections import figure_filters, figure_title
from agentbench.scoring.report.shell import Section, bar, explained, link, paragraph, table, toned

Labels = Mapping[Path, str]  # a run's folder → its name in the viewer
_TONES = {"helps": "better", "hurts": "worse", "mixed": "unfinished", "unclear": "unclear"}
_MOST_FLIPS = 8


def effects(changes: Changes) -> Section:
    rows = []
    for cell in changes.cells:
        success = cell.metrics["success"]
        rows.append([
            changes.name(cell),
            explained(toned(cell.effect, _TONES[cell.effect]), cell.told(cell.grounds)),
            explained(_values(cell, "success"), counted(success.tasks, "task")),
            _change(cell, "success"),
            bar(success.delta, success.low, success.high, signed=True, tone=cell.verdict("success")),
        ])  # fmt: skip
    body = table(["Model", "Effect", "Success (match)", "Change, 95% interval", ""], rows, text=[1])
    return Section("Effects", body + paragraph(changes.method, muted=True))


def by_model(changes: Changes, labels: Labels) -> list[Section]:
    found = []
    for step, cells in changes.steps.items():
        for model in dict.fromkeys(cell.model for cell in cells):
            title = f"{model}, {step}" if len(changes.steps) > 1 else model
            found.append(Section(title, _figures([cell for cell in cells if cell.model == model], labels)))
    return found


def _figures(cells: Sequence[Cell], labels: Labels) -> Markup:
    rows: list[list[object]] = []
    for name in dict.fromkeys(name for cell in sorted(cells, key=lambda c: -len(c.shown)) for name in cell.shown):
        rows.append([figure_title(name)])
        for cell in cells:
            rows[-1] += [_values(cell, name, labels), _change(cell, name)] if name in cell.shown else [UNKNOWN, ""]
    headers = ["Figure", *(header for cell in cells for header in (cell.variant or "Before → after", "Change"))]
    return table(headers, rows) + Markup().join(_flips(cell) for cell in cells)


def _values(cell: Cell, name: str, labels: Labels | None = None) -> Markup:
    change, kind = cell.metrics[name], metric_named(name)
    return Markup(" → ").join(
        link(kind.number(value), run=labels[run.path], **figure_filters(name)) if labels else kind.number(value)
        for value, run in ((change.before, cell.before), (change.after, cell.after))
    )


def _change(cell: Cell, name: str) -> Markup:
    change, kind, verdict = cell.metrics[name], metric_named(name), cell.verdict(name)
    delta = kind.delta(change.delta)
    shown = toned(delta if verdict == "unclear" else Markup("<b>{}</b>").format(delta), verdict)
    cell_text = explained(shown, "" if change.low is None else kind.interval(change))
    return Markup('<div title="{}, corrected p {}">{}</div>').format(verdict, cell.p_text(name), cell_text)


def _flips(cell: Cell) -> Markup:
    if not (worse := [flip.task_id for flip in cell.flipped if flip.after < flip.before]):
        return Markup()
    tasks = Markup(", ").join(link(task, task=task) for task in worse[:_MOST_FLIPS])
    more = f" and {len(worse) - _MOST_FLIPS:,} more" if len(worse) > _MOST_FLIPS else ""
    where = f" ({cell.variant})" if cell.variant else ""
    return paragraph(Markup("Tasks that got worse{}: {}{}.").format(where, tasks, more), muted=True)
