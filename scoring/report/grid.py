"""Every task against every run, with the tasks that tell the runs apart first."""

from collections.abc import Sequence
from statistics import fmean

from markupsafe import Markup

from agentbench.scoring.metrics.definitions import UNKNOWN
from agentbench.scoring.metrics.summary import counted
from agentbench.scoring.report.sections import ReportedRun
from agentbench.scoring.report.shell import Section, address, link, paragraph, table

_MOST_CELLS = 6000  # more would slow the page's opening


def grid(sides: Sequence[ReportedRun]) -> list[Section]:
    values = [side.values("success") for side in sides]
    played = [{score.task_id for score in side.scores} for side in sides]
    tasks = dict.fromkeys(score.task_id for side in sides for score in side.scores)
    rates = {task: [fmean(each[task]) for each in values if task in each] for task in tasks}
    if not any(rates.values()):
        return []
    split = {task for task, own in rates.items() if len(set(own)) > 1}
    order = sorted(tasks, key=lambda task: (task not in split, -fmean(rates[task] or [-1]), [-r for r in rates[task]]))
    shown = order[: _MOST_CELLS // len(sides)]
    rows = [
        [
            link(task, task=task),
            *(_cell(s, task, v.get(task)) if task in p else "" for s, v, p in zip(sides, values, played, strict=True)),
        ]
        for task in shown
    ]
    always, never = (sum(set(own) == {rate} for own in rates.values()) for rate in (1, 0))
    lead = (
        f"The runs differ on {len(split):,} of {counted(len(tasks), 'task')}, which come first. "
        f"Always solved: {always:,}. Never solved: {never:,}."
    )
    rest = f" The first {len(shown):,} are shown; the list of episodes has all." * (len(shown) < len(order))
    body = Markup('<div class="grid">{}</div>').format(table(["Task", *(side.label for side in sides)], rows))
    return [Section("Tasks", paragraph(lead + rest) + body)]


def _cell(side: ReportedRun, task: str, outcomes: Sequence[float] | None) -> Markup:
    target = address(task=task, run=side.label)
    if not outcomes:
        return Markup('<a class="unfinished" href="{}" tabindex="-1" title="No verdict">{}</a>').format(target, UNKNOWN)
    passed = round(sum(outcomes))
    text = f"{passed}/{len(outcomes)}" if len(outcomes) > 1 else "✓" if passed else "✗"
    return Markup('<a href="{}" tabindex="-1" style="--share:{:.0%}">{}</a>').format(target, fmean(outcomes), text)
