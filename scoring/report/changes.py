"""The sections of a comparison: each figure's paired change, and the tasks that flipped."""

from markupsafe import Markup

from agentbench.scoring.compare.comparison import Comparison
from agentbench.scoring.metrics.definitions import UNKNOWN, metric_named
from agentbench.scoring.report.sections import figure_filters, figure_title, leakage_by_success
from agentbench.scoring.report.shell import Section, bar, explained, link, paragraph, table

_MOST_FLIPS = 200
_OPEN_FLIPS = 12


def changes(comparison: Comparison, scope: Markup) -> Section:
    rows = []
    for name in leakage_by_success(comparison.shown):
        change, kind, verdict = comparison.metrics[name], metric_named(name), comparison.verdict(name)
        values = {"before": change.before, "after": change.after}
        p = comparison.p_text(name)
        rows.append([
            figure_title(name),
            *(
                UNKNOWN if value is None else link(kind.number(value), run=side, **figure_filters(name))
                for side, value in values.items()
            ),
            explained(Markup('<span class="{}">{}</span>').format(verdict, kind.delta(change.delta)),
                      "" if change.low is None else kind.interval(change)),
            bar(change.delta, change.low, change.high, signed=True, tone=verdict) if kind.bounded else "",
            "" if change.p is None else explained(Markup('<span class="{0}">{0}</span>').format(verdict), f"p {p}"),
        ])  # fmt: skip
    body = table(["Figure", "Before", "After", "Change, 95% interval", "", "Verdict"], rows)
    method = (
        f"Each row uses the tasks that have its figure in both runs. {metric_named(comparison.main).title} is "
        "judged by its own p; every other p is corrected for the number of figures (Holm), and the intervals are not."
    )
    return Section("Changes", body + paragraph(f"{comparison.resolution} {method}", muted=True) + scope)


def flips(comparison: Comparison) -> list[Section]:
    success, found = metric_named("success"), []
    worse = [flip for flip in comparison.flipped if flip.after < flip.before]
    better = [flip for flip in reversed(comparison.flipped) if flip.after > flip.before]
    for word, tasks in (("Worse", worse), ("Better", better)):
        if not tasks:
            continue
        rows = [
            [link(flip.task_id, task=flip.task_id), success.number(flip.before), success.number(flip.after)]
            for flip in tasks[:_MOST_FLIPS]
        ]
        body = table(["Task", "Before", "After"], rows)
        body += paragraph(link("List all of their episodes", tag=f"got {word.lower()}"))
        found.append(Section(f"{word} tasks ({len(tasks):,})", body, folded=len(tasks) > _OPEN_FLIPS))
    return found
