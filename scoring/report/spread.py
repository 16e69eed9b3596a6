"""The distributions of tokens and time, on one scale for all runs."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from agentbench.scoring.metrics.definitions import metric_named
from agentbench.scoring.metrics.statistics import Array
from agentbench.scoring.report.reported_run import ReportedRun
from agentbench.scoring.report.shell import Section, captioned, table, viewer_url

_BINS = 24
_LOG_SCALE_RATIO = 50  # of maximum to minimum; beyond it, equal bins would put nearly all episodes in the first
_QUANTILES = {"Least": 0, "25%": 0.25, "Median": 0.5, "75%": 0.75, "95%": 0.95, "Most": 1}


def spread_sections(runs: Sequence[ReportedRun]) -> list[Section]:
    rows: list[list[object]] = []
    for name in ("tokens", "tokens_generated", "seconds", "turns"):
        metric = metric_named(name)
        # Rounded as the viewer's rows are, so that a bar and its link hold the same episodes.
        samples = [np.array([round(v, 3) for task in run.values(name).values() for v in task]) for run in runs]
        if not (pooled := np.concatenate(samples)).size:
            continue
        low, high = float(pooled.min()), float(pooled.max())
        wide = 0 < low * _LOG_SCALE_RATIO < high
        edges = (np.geomspace if wide else np.linspace)(low, high, _BINS + 1)[1:-1]
        title = f"{metric.title}, log scale" if wide else metric.title
        for run, values in zip(runs, samples, strict=True):
            if values.size:
                points = np.quantile(values, list(_QUANTILES.values()))
                cells = [run.link(metric.number(float(p)), sort=name, amount=name, between=(low, p)) for p in points]
                rows.append([captioned(title, run.label), _histogram(run, name, values, edges), *cells])
    return [Section("Spread", table(["An episode", "Distribution", *_QUANTILES], rows))] if rows else []


def _histogram(run: ReportedRun, name: str, values: Array, edges: Array) -> Markup:
    bins, metric = np.searchsorted(edges, values), metric_named(name)
    tallest, bars = np.bincount(bins).max(), []
    for index in range(_BINS):
        if not (in_bin := values[bins == index]).size:
            bars.append(Markup("<span></span>"))
            continue
        ends = float(in_bin.min()), float(in_bin.max())
        bars.append(
            Markup('<a href="{}" tabindex="-1" title="{} to {}: {:,}" style="--share:{:.0%}"></a>').format(
                viewer_url(run=run.label, sort=name, amount=name, between=ends),
                *map(metric.number, ends),
                in_bin.size,
                in_bin.size / tallest,
            )
        )
    return Markup('<div class="histogram" aria-hidden="true">{}</div>').format(Markup().join(bars))
