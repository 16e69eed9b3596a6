"""Which of several runs to use: a ranking that shows ties as ties, and success against cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

from markupsafe import Markup

from agentbench.scoring.compare.comparison import hardware_warning, paired_change
from agentbench.scoring.compare.pairing import axes_of
from agentbench.scoring.metrics.definitions import IDLE, Values, beside_idle, estimate, is_informative, metric_named
from agentbench.scoring.metrics.statistics import ALPHA, Estimate, holm
from agentbench.scoring.metrics.summary import counted
from agentbench.scoring.report.charts import Series, chart
from agentbench.scoring.report.sections import ReportedRun, figure_filters, main_figure
from agentbench.scoring.report.shell import Section, address, bar, explained, heading, link, paragraph, table

_MOST_NAMED = 3
_MOST_LABELLED = 6
_LONGEST_LABEL = 34


@dataclass(eq=False)
class Contender:
    """A run, or one model's runs taken together."""

    label: str
    sides: Sequence[ReportedRun]
    rank: int | None = None  # None where it shares no verdict on a task with another
    _figures: dict[str, Estimate] = field(default_factory=dict)

    @property
    def runs(self) -> list[str]:
        return [side.label for side in self.sides]

    def values(self, name: str) -> Values:
        pooled: Values = {}
        for side in self.sides:
            for task, own in side.values(name).items():
                pooled.setdefault(task, []).extend(own)
        return pooled

    def figure(self, name: str) -> Estimate:
        if len(self.sides) == 1:
            return self.sides[0].figure(name)
        if name not in self._figures:
            self._figures[name] = estimate(name, self.values(name))
        return self._figures[name]


class Ranking:
    def __init__(self, sides: Sequence[ReportedRun]) -> None:
        self.main = main_figure(sides)
        begun = [side for side in sides if side.summary.tasks]
        known = (name for name in ("cost", "tokens") if all(side.figure(name).value is not None for side in begun))
        self.cost = next(known, "turns")
        self.runs = self._ranked([Contender(side.label, [side]) for side in sides])
        self.models = self._ranked(_by_model(sides))
        beside = (name for name in (IDLE, "leakage") if is_informative(name, *(s.figure(name).value for s in sides)))
        self.columns = [self.main, *beside, self.cost]
        self._timed = not hardware_warning([side.run for side in sides])

    @property
    def answer(self) -> str:
        idle = beside_idle((self.models or self.runs)[0].figure(IDLE).value)
        if not self.models:
            return self._sentence(self.runs) + idle
        return f"Over {counted(len(self.models[0].sides), 'setting')}: {self._sentence(self.models)}{idle}"

    def place(self, contender: Contender, among: Sequence[Contender]) -> str:
        tied = sum(other.rank == contender.rank for other in among) > 1
        return "" if contender.rank is None else f"{'=' * tied}{contender.rank}"

    def section(self) -> Section:
        body = self._table("Model", self.models) + heading("Each run") if self.models else Markup()
        body += self._table("Run", self.runs) + paragraph(
            "A rank is one more than the number of others that clearly do better, by a paired test on their shared "
            "tasks, corrected for the number of pairs (Holm). No run is both cheaper and better than a best trade-off.",
            muted=True,
        )
        body += self._trade_offs(self.cost) + (self._trade_offs("seconds") if self._timed else "")
        return Section("Ranking", body)

    def _ranked(self, contenders: Sequence[Contender]) -> list[Contender]:
        """Best first."""
        values = [each.values(self.main) for each in contenders]
        pairs = combinations(range(len(contenders)), 2)
        changes = {(a, b): paired_change(self.main, values[a], values[b]) for a, b in pairs}
        adjusted = holm({pair: change.p for pair, change in changes.items() if change.p is not None})
        losers = [a if (changes[a, b].delta or 0) > 0 else b for (a, b), p in adjusted.items() if p < ALPHA]
        for index in {index for pair in adjusted for index in pair}:
            contenders[index].rank = 1 + losers.count(index)
        return sorted(contenders, key=lambda c: (c.rank or len(contenders) + 1, -(c.figure(self.main).value or 0)))

    def _sentence(self, contenders: Sequence[Contender]) -> str:
        kind, cost = metric_named(self.main), self.cost
        top = [each for each in contenders if each.rank == 1]
        if not top:
            return f"These runs cannot be ranked by {kind.title.lower()}."
        if not any(each.figure(self.main).value for each in contenders):
            return "None of these solved a task."
        score = f"{kind.number(top[0].figure(self.main).value)} {kind.title.lower()}"
        if (leakage := top[0].figure("leakage").value) is not None:
            score += f" and {metric_named('leakage').number(leakage)} leakage"
        if len(top) == 1:
            return f"{top[0].label} leads, with {score}."
        others = [each.label for each in top[1:]]
        rivals = " or ".join(others) if len(others) <= _MOST_NAMED else f"{len(others)} others"
        useful = [each for each in top if (each.figure(self.main).value or 0) > 0]  # failing sooner is no saving
        cheapest = min(useful or top, key=lambda each: each.figure(cost).value or 0)
        saving = f" Of these, {cheapest.label} {'costs least' if cost == 'cost' else 'needs the fewest ' + cost}."
        differ = len(useful) == len(top) and len({each.figure(cost).value for each in top}) > 1
        return f"{top[0].label} has {score}, but these tasks can't tell it from {rivals}.{saving if differ else ''}"

    def _table(self, what: str, contenders: Sequence[Contender]) -> Markup:
        frontier, rows = self._frontier(contenders, self.cost), []
        for each in contenders:
            unfinished = sum(side.summary.unfinished for side in each.sides)
            about = counted(max(side.summary.tasks for side in each.sides), "task")
            about += f", {unfinished:,} unfinished" * bool(unfinished)
            cells = []
            for name in self.columns:
                figure, kind = each.figure(name), metric_named(name)
                small = "best trade-off" * (each in frontier) if name == self.cost else kind.interval(figure)
                cells.append(explained(link(kind.number(figure.value), run=each.runs, **figure_filters(name)), small))
            main = each.figure(self.main)
            cells.insert(1, bar(main.value, main.low, main.high) if metric_named(self.main).bounded else Markup())
            rows.append([explained(link(each.label, run=each.runs), about), self.place(each, contenders), *cells])
        first, *rest = (metric_named(name).title for name in self.columns)
        return table([what, "Rank", f"{first}, 95% interval", "", *rest], rows)

    def _frontier(self, contenders: Sequence[Contender], cost: str) -> list[Contender]:
        points = [
            (each, (spent, gained))
            for each in contenders
            if (spent := each.figure(cost).value) is not None and (gained := each.figure(self.main).value or 0) > 0
        ]
        return [
            each
            for each, own in sorted(points, key=lambda point: point[1])
            if not any(other != own and other[0] <= own[0] and other[1] >= own[1] for _, other in points)
        ]

    def _trade_offs(self, cost: str) -> Markup:
        known = [each for each in self.runs if None not in (each.figure(cost).value, each.figure(self.main).value)]
        best, series = self._frontier(known, cost), []
        for name, chosen in (("Best trade-offs", best), ("Others", [each for each in known if each not in best])):
            if not chosen:
                continue
            figures = [each.figure(self.main) for each in chosen]
            x, y = [each.figure(cost).value or 0.0 for each in chosen], [each.value or 0.0 for each in figures]
            low = [value if each.low is None else each.low for each, value in zip(figures, y, strict=True)]
            high = [value if each.high is None else each.high for each, value in zip(figures, y, strict=True)]
            named = chosen is best or len(known) <= _MOST_LABELLED
            labels = [
                each.label if len(each.label) <= _LONGEST_LABEL else each.sides[0].summary.model or ""
                for each in chosen
            ]
            links = [address(run=each.runs) for each in chosen]
            series.append(Series(name, x, y, "points", low, high, labels if named else (), links, int(chosen is best)))
            if chosen is best:
                series.append(Series("", x, y, "dotted", colour=1))
        if not series:
            return Markup()
        kind = metric_named(self.main)
        axis = {"cost": "US dollars a task", "seconds": "Seconds an episode"}.get(cost)
        title = f"{kind.title} against {'time' if cost == 'seconds' else cost}"
        return chart(
            title, axis or f"{metric_named(cost).title} an episode",
            kind.title, series, y_rate=kind.bounded, y_dollars=not kind.bounded, from_zero=True,
        )  # fmt: skip


def _by_model(sides: Sequence[ReportedRun]) -> list[Contender]:
    """Where more than the model varies, each model over the settings that all met: none has it easier."""
    axes = axes_of([side.run for side in sides])
    runs: dict[str, dict[tuple[str, ...], ReportedRun]] = {}
    for index, model in enumerate(axes.pop("model", [])):
        if sides[index].summary.tasks:
            runs.setdefault(model, {})[tuple(values[index] for values in axes.values())] = sides[index]
    shared = sorted(set.intersection(*map(set, runs.values()))) if len(runs) > 1 else []
    return [Contender(model, [own[each] for each in shared]) for model, own in runs.items()] if len(shared) > 1 else []
