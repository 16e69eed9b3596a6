"""The sections that show paired changes: for two runs, and for many pairs of runs by model and tier."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from markupsafe import Markup

from agentbench.scoring.compare.comparison import Comparison
from agentbench.scoring.compare.revisions import CellComparison, SweepComparison
from agentbench.scoring.metrics.definitions import UNKNOWN, metric_named
from agentbench.scoring.metrics.statistics import Change
from agentbench.scoring.metrics.summary import counted
from agentbench.scoring.report.sections import leakage_by_success, metric_filters, metric_title, uncertainty
from agentbench.scoring.report.shell import Section, bar, captioned, link, paragraph, table, toned

Labels = Mapping[Path, str]  # a run's folder → its name in the viewer
_TONES = {"helps": "better", "hurts": "worse", "mixed": "unfinished", "unclear": "unclear"}
_MAX_FLIPS, _MAX_UNFOLDED_FLIPS, _MAX_INLINE_FLIPS = 200, 12, 8


def _small_print(name: str, change: Change) -> str:
    return "" if change.low is None and not change.range else uncertainty(name, change)


def change_cell(name: str, change: Change, verdict: str) -> Markup:
    delta = metric_named(name).delta(change.delta)
    shown = delta if verdict == "unclear" else Markup("<b>{}</b>").format(delta)
    return captioned(toned(shown, verdict), _small_print(name, change))


def changes_section(comparison: Comparison, scope: Markup) -> Section:
    rows = []
    for name in leakage_by_success(comparison.shown):
        change, metric, verdict = comparison.metrics[name], metric_named(name), comparison.verdict(name)
        values = {"before": change.before, "after": change.after}
        p, interval = comparison.p_text(name), _small_print(name, change)
        rows.append([
            metric_title(name),
            *(
                UNKNOWN if value is None else link(metric.number(value), run=label, **metric_filters(name))
                for label, value in values.items()
            ),
            captioned(toned(metric.delta(change.delta), verdict), interval),
            bar(change.delta, change.low, change.high, signed=True, tone=verdict) if metric.bounded else "",
            "" if change.p is None else captioned(toned(verdict, verdict), f"p {p}"),
        ])  # fmt: skip
    body = table(["Figure", "Before", "After", "Change, 95% interval", "", "Verdict"], rows)
    method = (
        f"Each row uses the tasks that have its figure in both runs. {metric_named(comparison.main).title} is "
        "judged by its own p; every other p is corrected for the number of figures (Holm), and the intervals are not."
    )
    return Section("Changes", body + paragraph(f"{comparison.resolution} {method}", muted=True) + scope)


def flip_sections(comparison: Comparison) -> list[Section]:
    success, sections = metric_named("success"), []
    worse = [flip for flip in comparison.flipped if flip.after < flip.before]
    better = [flip for flip in reversed(comparison.flipped) if flip.after > flip.before]
    for word, tasks in (("Worse", worse), ("Better", better)):
        if not tasks:
            continue
        rows = [
            [link(flip.task_id, task=flip.task_id), success.number(flip.before), success.number(flip.after)]
            for flip in tasks[:_MAX_FLIPS]
        ]
        body = table(["Task", "Before", "After"], rows)
        body += paragraph(link("List all of their episodes", tag=f"got {word.lower()}"))
        sections.append(Section(f"{word} tasks ({len(tasks):,})", body, folded=len(tasks) > _MAX_UNFOLDED_FLIPS))
    return sections


def effects_section(changes: SweepComparison) -> Section:
    rows = []
    for cell in changes.cells:
        success = cell.metrics["success"]
        rows.append([
            changes.name(cell),
            captioned(toned(cell.effect, _TONES[cell.effect]), cell.describe(cell.deciding_metrics)),
            captioned(_values(cell, "success"), counted(success.tasks, "task")),
            _change(cell, "success"),
            bar(success.delta, success.low, success.high, signed=True, tone=cell.verdict("success")),
        ])  # fmt: skip
    body = table(["Model", "Effect", "Success (match)", "Change, 95% interval", ""], rows, text=[1])
    return Section("Effects", body + paragraph(changes.method, muted=True))


def model_sections(changes: SweepComparison, labels: Labels) -> list[Section]:
    sections = []
    for step, cells in changes.steps.items():
        for model in dict.fromkeys(cell.model for cell in cells):
            title = f"{model}, {step}" if len(changes.steps) > 1 else model
            sections.append(Section(title, _metrics_table([cell for cell in cells if cell.model == model], labels)))
    return sections


def _metrics_table(cells: Sequence[CellComparison], labels: Labels) -> Markup:
    rows: list[list[object]] = []
    for name in dict.fromkeys(name for cell in sorted(cells, key=lambda c: -len(c.shown)) for name in cell.shown):
        rows.append([metric_title(name)])
        for cell in cells:
            rows[-1] += [_values(cell, name, labels), _change(cell, name)] if name in cell.shown else [UNKNOWN, ""]
    headers = ["Figure", *(header for cell in cells for header in (cell.variant or "Before → after", "Change"))]
    return table(headers, rows) + Markup().join(_worse_tasks(cell) for cell in cells)


def _values(cell: CellComparison, name: str, labels: Labels | None = None) -> Markup:
    change, metric = cell.metrics[name], metric_named(name)
    return Markup(" → ").join(
        link(metric.number(value), run=labels[run.path], **metric_filters(name)) if labels else metric.number(value)
        for value, run in ((change.before, cell.before), (change.after, cell.after))
    )


def _change(cell: CellComparison, name: str) -> Markup:
    change, verdict = cell.metrics[name], cell.verdict(name)
    cell_text = change_cell(name, change, verdict)
    return Markup('<div title="{}, corrected p {}">{}</div>').format(verdict, cell.p_text(name), cell_text)


def _worse_tasks(cell: CellComparison) -> Markup:
    if not (worse := [flip.task_id for flip in cell.flipped if flip.after < flip.before]):
        return Markup()
    tasks = Markup(", ").join(link(task, task=task) for task in worse[:_MAX_INLINE_FLIPS])
    more = f" and {len(worse) - _MAX_INLINE_FLIPS:,} more" if len(worse) > _MAX_INLINE_FLIPS else ""
    where = f" ({cell.variant})" if cell.variant else ""
    return paragraph(Markup("Tasks that got worse{}: {}{}.").format(where, tasks, more), muted=True)
