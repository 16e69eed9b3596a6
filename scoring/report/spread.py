"""The distributions of tokens and time, on one scale for all runs."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from agentbench.scoring.metrics.definitions import metric_named
from agentbench.scoring.metrics.statistics import Array
from agentbench.scoring.report.sections import ReportedRun
from agentbench.scoring.report.shell import Section, address, explained, table

_BINS = 24
_WIDE = 50  # where the most is so many times the least, equal bins would put nearly all episodes in the first
_POINTS = {"Least": 0, "25%": 0.25, "Median": 0.5, "75%": 0.75, "95%": 0.95, "Most": 1}


def spread(sides: Sequence[ReportedRun]) -> list[Section]:
    rows: list[list[object]] = []
    for name in ("tokens", "tokens_generated", "seconds", "turns"):
        kind = metric_named(name)
        # Rounded as the viewer's rows are, so that a bar and its link hold the same episodes.
        samples = [np.array([round(v, 3) for each in side.values(name).values() for v in each]) for side in sides]
        if not (pooled := np.concatenate(samples)).size:
            continue
        least, most = float(pooled.min()), float(pooled.max())
        wide = 0 < least * _WIDE < most
        edges = (np.geomspace if wide else np.linspace)(least, most, _BINS + 1)[1:-1]
        title = kind.title + ", log scale" * wide
        for side, values in zip(sides, samples, strict=True):
            if values.size:
                points = np.quantile(values, list(_POINTS.values()))
                cells = [side.link(kind.number(float(p)), sort=name, amount=name, between=(least, p)) for p in points]
                rows.append([explained(title, side.label), _histogram(side, name, values, edges), *cells])
    return [Section("Spread", table(["An episode", "Distribution", *_POINTS], rows))] if rows else []


def _histogram(side: ReportedRun, name: str, values: Array, edges: Array) -> Markup:
    places, kind = np.searchsorted(edges, values), metric_named(name)
    tallest, bars = np.bincount(places).max(), []
    for place in range(_BINS):
        if not (own := values[places == place]).size:
            bars.append(Markup("<span></span>"))
            continue
        ends = float(own.min()), float(own.max())
        bars.append(
            Markup('<a href="{}" tabindex="-1" title="{} to {}: {:,}" style="--share:{:.0%}"></a>').format(
                address(run=side.label, sort=name, amount=name, between=ends),
                *map(kind.number, ends),
                own.size,
                own.size / tallest,
            )
        )
    return Markup('<div class="histogram" aria-hidden="true">{}</div>').format(Markup().join(bars))
