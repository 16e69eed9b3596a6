"""Which of several runs to use: a ranking that shows ties as ties, and success against cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

from markupsafe import Markup

from agentbench.scoring.compare.comparison import hardware_warning
from agentbench.scoring.compare.pairing import axes_of
from agentbench.scoring.metrics.definitions import IDLE, metric_named
from agentbench.scoring.metrics.display import idle_baseline_sentence, is_informative
from agentbench.scoring.metrics.statistics import ALPHA, Estimate, holm
from agentbench.scoring.metrics.summary import counted
from agentbench.scoring.metrics.values import Values, estimate_metric, paired_change
from agentbench.scoring.report.charts import Series, chart
from agentbench.scoring.report.reported_run import ReportedRun, ranking_metric
from agentbench.scoring.report.sections import metric_filters
from agentbench.scoring.report.shell import Section, bar, captioned, heading, link, paragraph, table, viewer_url

_MAX_NAMED = 3
_MAX_LABELLED = 6
_MAX_LABEL_LENGTH = 34


@dataclass(eq=False)
class Contender:
    """A run, or one model's runs taken together."""

    label: str
    runs: Sequence[ReportedRun]
    rank: int | None = None  # None where it shares no verdict on a task with another
    _estimates: dict[str, Estimate] = field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        return [run.label for run in self.runs]

    def values(self, name: str) -> Values:
        pooled: Values = {}
        for run in self.runs:
            for task, values in run.values(name).items():
                pooled.setdefault(task, []).extend(values)
        return pooled

    def estimate(self, name: str) -> Estimate:
        if len(self.runs) == 1:
            return self.runs[0].estimate(name)
        if name not in self._estimates:
            self._estimates[name] = estimate_metric(name, self.values(name))
        return self._estimates[name]

    def value(self, name: str) -> float:
        return self.estimate(name).value or 0.0


class Ranking:
    def __init__(self, runs: Sequence[ReportedRun]) -> None:
        self.main = ranking_metric(runs)
        begun = [run for run in runs if run.summary.tasks]
        known = (name for name in ("cost", "tokens") if all(run.estimate(name).value is not None for run in begun))
        self.cost = next(known, "turns")
        self.by_run = self._ranked([Contender(run.label, [run]) for run in runs])
        self.by_model = self._ranked(_pool_by_model(runs))
        beside = (name for name in (IDLE, "leakage") if is_informative(name, (s.estimate(name).value for s in runs)))
        self.columns = [self.main, *beside, self.cost]
        self._timed = not hardware_warning(runs)

    @property
    def answer(self) -> str:
        idle = idle_baseline_sentence((self.by_model or self.by_run)[0].estimate(IDLE).value)
        if not self.by_model:
            return self._sentence(self.by_run) + idle
        return f"Over {counted(len(self.by_model[0].runs), 'setting')}: {self._sentence(self.by_model)}{idle}"

    def place(self, contender: Contender, among: Sequence[Contender]) -> str:
        tied = sum(other.rank == contender.rank for other in among) > 1
        return "" if contender.rank is None else f"{'=' if tied else ''}{contender.rank}"

    def section(self) -> Section:
        body = self._table("Model", self.by_model) + heading("Each run") if self.by_model else Markup()
        body += self._table("Run", self.by_run) + paragraph(
            "A rank is one more than the number of others that clearly do better, by a paired test on their shared "
            "tasks, corrected for the number of pairs (Holm). No run is both cheaper and better than a best trade-off.",
            muted=True,
        )
        body += self._trade_offs(self.cost) + (self._trade_offs("seconds") if self._timed else "")
        return Section("Ranking", body)

    def _ranked(self, contenders: Sequence[Contender]) -> list[Contender]:
        """Rank by paired tests between all contenders, with Holm's correction, and return them best first."""
        values = [entry.values(self.main) for entry in contenders]
        pairs = combinations(range(len(contenders)), 2)
        changes = {(a, b): paired_change(self.main, values[a], values[b]) for a, b in pairs}
        adjusted = holm({pair: change.p for pair, change in changes.items() if change.p is not None})
        losers = [a if (changes[a, b].delta or 0) > 0 else b for (a, b), p in adjusted.items() if p < ALPHA]
        for index in {index for pair in adjusted for index in pair}:
            contenders[index].rank = 1 + losers.count(index)
        return sorted(contenders, key=lambda c: (c.rank or len(contenders) + 1, -c.value(self.main)))

    def _sentence(self, contenders: Sequence[Contender]) -> str:
        metric, cost = metric_named(self.main), self.cost
        top = [entry for entry in contenders if entry.rank == 1]
        if not top:
            return f"These runs cannot be ranked by {metric.title.lower()}."
        if not any(entry.estimate(self.main).value for entry in contenders):
            return "None of these solved a task."
        score = f"{metric.number(top[0].estimate(self.main).value)} {metric.title.lower()}"
        if (leakage := top[0].estimate("leakage").value) is not None:
            score += f" and {metric_named('leakage').number(leakage)} leakage"
        if len(top) == 1:
            return f"{top[0].label} leads, with {score}."
        others = [entry.label for entry in top[1:]]
        rivals = " or ".join(others) if len(others) <= _MAX_NAMED else f"{len(others)} others"
        useful = [entry for entry in top if entry.value(self.main) > 0]  # failing sooner is no saving
        cheapest = min(useful or top, key=lambda entry: entry.value(cost))
        saving = f" Of these, {cheapest.label} {'costs least' if cost == 'cost' else 'needs the fewest ' + cost}."
        differ = len(useful) == len(top) and len({entry.estimate(cost).value for entry in top}) > 1
        return f"{top[0].label} has {score}, but these tasks can't tell it from {rivals}.{saving if differ else ''}"

    def _table(self, header: str, contenders: Sequence[Contender]) -> Markup:
        frontier, rows = self._pareto_frontier(contenders, self.cost), []
        for entry in contenders:
            unfinished = sum(run.summary.unfinished for run in entry.runs)
            about = counted(max(run.summary.tasks for run in entry.runs), "task")
            about += f", {unfinished:,} unfinished" if unfinished else ""
            cells, trade_off = [], "best trade-off" if entry in frontier else ""
            for name in self.columns:
                estimate, metric = entry.estimate(name), metric_named(name)
                shown = link(metric.number(estimate.value), run=entry.labels, **metric_filters(name))
                cells.append(captioned(shown, trade_off if name == self.cost else metric.interval(estimate)))
            main = entry.estimate(self.main)
            cells.insert(1, bar(main.value, main.low, main.high) if metric_named(self.main).bounded else Markup())
            rows.append([captioned(link(entry.label, run=entry.labels), about), self.place(entry, contenders), *cells])
        first, *rest = (metric_named(name).title for name in self.columns)
        return table([header, "Rank", f"{first}, 95% interval", "", *rest], rows)

    def _pareto_frontier(self, contenders: Sequence[Contender], cost: str) -> list[Contender]:
        useful = [c for c in contenders if c.estimate(cost).value is not None and c.value(self.main) > 0]
        points = {entry: (entry.value(cost), entry.value(self.main)) for entry in useful}
        return [
            entry
            for entry, point in sorted(points.items(), key=lambda item: item[1])
            if not any(other != point and other[0] <= point[0] and other[1] >= point[1] for other in points.values())
        ]

    def _trade_offs(self, cost: str) -> Markup:
        known = [c for c in self.by_run if None not in (c.estimate(cost).value, c.estimate(self.main).value)]
        best, series = self._pareto_frontier(known, cost), []
        for name, chosen in (("Best trade-offs", best), ("Others", [entry for entry in known if entry not in best])):
            if not chosen:
                continue
            estimates = [entry.estimate(self.main) for entry in chosen]
            x, y = [entry.value(cost) for entry in chosen], [e.value or 0.0 for e in estimates]
            low = [value if e.low is None else e.low for e, value in zip(estimates, y, strict=True)]
            high = [value if e.high is None else e.high for e, value in zip(estimates, y, strict=True)]
            named = chosen is best or len(known) <= _MAX_LABELLED
            labels = [c.label if len(c.label) <= _MAX_LABEL_LENGTH else c.runs[0].summary.model or "" for c in chosen]
            links = [viewer_url(run=entry.labels) for entry in chosen]
            series.append(Series(name, x, y, "points", low, high, labels if named else (), links, int(chosen is best)))
            if chosen is best:
                series.append(Series("", x, y, "dotted", colour=1))
        if not series:
            return Markup()
        metric = metric_named(self.main)
        axis = {"cost": "US dollars a task", "seconds": "Seconds an episode"}.get(cost)
        title = f"{metric.title} against {'time' if cost == 'seconds' else cost}"
        return chart(
            title, axis or f"{metric_named(cost).title} an episode",
            metric.title, series, y_rate=metric.bounded, y_dollars=not metric.bounded, from_zero=True,
        )  # fmt: skip


def _pool_by_model(runs: Sequence[ReportedRun]) -> list[Contender]:
    """Pool each model's runs over the settings that all models share. Return nothing if only the model varies."""
    axes = axes_of(runs)
    by_model: dict[str, dict[tuple[str, ...], ReportedRun]] = {}
    for index, model in enumerate(axes.pop("model", [])):
        if runs[index].summary.tasks:
            by_model.setdefault(model, {})[tuple(values[index] for values in axes.values())] = runs[index]
    shared = sorted(set.intersection(*map(set, by_model.values()))) if len(by_model) > 1 else []
    if len(shared) < 2:
        return []
    return [Contender(model, [cells[key] for key in shared]) for model, cells in by_model.items()]
