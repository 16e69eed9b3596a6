"""Long runs: success against a task's length, the growth of the context, and each game's curve."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median, median_high

from markupsafe import Markup

from agentbench.records import Task
from agentbench.scoring.horizon.episodes import context_sizes
from agentbench.scoring.metrics.definitions import HORIZON, metric_named
from agentbench.scoring.report.charts import LineStyle, Series, chart, legend
from agentbench.scoring.report.reported_run import ReportedRun, ranking_metric
from agentbench.scoring.report.sections import metric_table
from agentbench.scoring.report.shell import Section, link, paragraph, viewer_url
from agentbench.suites.bundled import GAMES
from agentbench.suites.game import Game

_LONG_TASK = 6  # calls
_MAX_SEEDS = 60
_MAX_POINTS = 150  # of a line, which a small chart has no room to show more of
_BASELINE_LINES: tuple[LineStyle, ...] = ("line", "dashed", "dotted")


def horizon_sections(runs: Sequence[ReportedRun]) -> list[Section]:
    curves = {n: run.summary.curve for n, run in enumerate(runs) if run.summary.curve}
    long_tasks = any(curve.points[-1].longest >= _LONG_TASK for curve in curves.values())
    if not long_tasks and all(run.estimate("errors_late").value is None for run in runs):
        return []
    brief = not long_tasks and ranking_metric(runs) == "success"  # some episodes ran long, though no task needed it
    series, body = [], Markup()
    for number, curve in curves.items():
        run, points = runs[number], curve.points
        body += paragraph(f"{run.label}: {curve.sentence}" if run.label else curve.sentence)
        x = [math.sqrt(point.shortest * point.longest) for point in points]
        y, low, high = ([getattr(p.success, end) or 0.0 for p in points] for end in ("value", "low", "high"))
        links = [viewer_url(run=run.label, tag=f"length: {point.label}") for point in points]
        series.append(Series(run.label, x, y, "line", low, high, links=links, colour=number + 1))
    if series:
        axis = "Steps needed" if all(curve.basis == "needed" for curve in curves.values()) else "Calls made"
        body += chart("Success against length", axis, "Success", series, y_rate=True, log_x=True)
    return [Section("Horizon", body + _context_charts(runs) + metric_table(runs, list(HORIZON)), folded=brief)]


def length_tags(run: ReportedRun) -> dict[str, str]:
    """Map each task to the tag of the curve's point that it counts in."""
    if (curve := run.summary.curve) is None:
        return {}
    lengths: dict[str, list[float]] = {}
    for score in run.scores:
        if score.success is not None:
            length = score.figures.get("steps_needed") if curve.basis == "needed" else score.tool_calls
            lengths.setdefault(score.task_id, []).append(length or 0)
    return {
        task: f"length: {point.label}"
        for task, task_lengths in lengths.items()
        for point in curve.points
        if point.shortest <= median_high(task_lengths) <= point.longest
    }


def game_sections(runs: Sequence[ReportedRun]) -> list[Section]:
    return [section for game in GAMES for section in _game_curves(game, runs)]


def _game_curves(game: Game, runs: Sequence[ReportedRun]) -> list[Section]:
    """Draw a chart for each seed, since luck differs more between seeds than many policies do."""
    tasks: dict[str, Task] = {}
    lines_by_task: dict[str, list[Series]] = {}
    for number, run in enumerate(runs):
        for trajectory in run.trajectories() if run.estimate(game.main_metric).value is not None else ():
            if game.has_outcome(trajectory):
                tasks.setdefault(trajectory.task.id, trajectory.task)
                line = _line(run.label or run.summary.model or "This run", game.curve(trajectory), "line", number + 1)
                lines_by_task.setdefault(trajectory.task.id, []).append(line)
    if not lines_by_task:
        return []
    charts, keys = Markup(), []
    for task in sorted(lines_by_task, key=lambda task: (len(task), task))[:_MAX_SEEDS]:
        baselines = zip(game.baseline_curves(tasks[task]).items(), _BASELINE_LINES, strict=False)
        series = [_line(f"{name} baseline", curve, style, 0) for (name, curve), style in baselines]
        title, lines = link(task, task=task), series + lines_by_task[task]
        charts += chart(title, "Day", game.curve_title, lines, y_dollars=True, from_zero=True, small=True)
        keys += lines_by_task[task] + series
    rest = f" These are the first {_MAX_SEEDS} of {len(lines_by_task):,}." if len(lines_by_task) > _MAX_SEEDS else ""
    lead = paragraph(game.curve_caption + rest)
    return [Section(game.curve_title, lead + legend(keys) + Markup('<div class="multiples">{}</div>').format(charts))]


def game_facts(metrics: dict[str, float | None]) -> dict[str, str]:
    names = (name for game in GAMES for name in game.episode_metrics if name in metrics)
    return {metric_named(name).title: metric_named(name).number(metrics[name]) for name in names}


def _line(name: str, values: Sequence[float], style: LineStyle, colour: int) -> Series:
    places = sorted({*range(0, len(values), math.ceil(len(values) / _MAX_POINTS)), len(values) - 1})
    return Series(name, places, [values[place] for place in places], style, colour=colour)


def _context_charts(runs: Sequence[ReportedRun]) -> Markup:
    by_unit: dict[str, dict[int, list[list[int]]]] = {}  # a unit → a run → an episode → its size at each step
    for number, run in enumerate(runs):
        for sizes, unit in (context_sizes(episode) for episode in run.trajectories() if episode.stop != "outage"):
            if sizes:
                by_unit.setdefault(unit, {}).setdefault(number, []).append(sizes)
    charts = Markup()
    for unit, by_run in by_unit.items():
        series = []
        for n, episodes in by_run.items():
            medians = [median(size for size in step if size is not None) for step in zip_longest(*episodes)]
            series.append(Series(runs[n].label, range(1, len(medians) + 1), medians, colour=n + 1))
        charts += chart("Context by step", "Step", f"Median {unit} read", series, from_zero=True)
    return charts
