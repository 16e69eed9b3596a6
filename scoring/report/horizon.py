"""Long runs: success against a task's length, the growth of the context, and each game's curve."""

import math
from collections.abc import Sequence
from statistics import median, median_high

from markupsafe import Markup

from agentbench.records import Task
from agentbench.scoring.horizon.episodes import context_sizes
from agentbench.scoring.metrics.definitions import HORIZON, metric_named
from agentbench.scoring.report.charts import Kind, Series, chart, legend
from agentbench.scoring.report.sections import ReportedRun, figure_table, main_figure
from agentbench.scoring.report.shell import Section, address, link, paragraph
from agentbench.suites.bundled import GAMES
from agentbench.suites.game import Game

_LONG = 6  # calls
_MOST_WORLDS = 60
_MOST_POINTS = 150  # of a line, which a small chart has no room to show more of
_BASELINE_LINES: tuple[Kind, ...] = ("line", "dashed", "dotted")


def horizon(sides: Sequence[ReportedRun]) -> list[Section]:
    curves = {n: side.summary.curve for n, side in enumerate(sides) if side.summary.curve}
    long_tasks = any(curve.points[-1].longest >= _LONG for curve in curves.values())
    if not long_tasks and all(side.figure("errors_late").value is None for side in sides):
        return []
    brief = not long_tasks and main_figure(sides) == "success"  # some episodes ran long, though no task needed it
    series, body = [], Markup()
    for number, curve in curves.items():
        side, points = sides[number], curve.points
        body += paragraph(f"{side.label}: {curve.sentence}" if side.label else curve.sentence)
        x = [math.sqrt(point.shortest * point.longest) for point in points]
        y, low, high = ([getattr(p.success, end) or 0.0 for p in points] for end in ("value", "low", "high"))
        links = [address(run=side.label, tag=f"length: {point.label}") for point in points]
        series.append(Series(side.label, x, y, "line", low, high, links=links, colour=number + 1))
    if series:
        axis = "Steps needed" if all(curve.basis == "needed" for curve in curves.values()) else "Calls made"
        body += chart("Success against length", axis, "Success", series, y_rate=True, log_x=True)
    return [Section("Horizon", body + _context(sides) + figure_table(sides, list(HORIZON)), folded=brief)]


def length_tags(side: ReportedRun) -> dict[str, str]:
    """A task → the point of the curve that it counts in."""
    if (curve := side.summary.curve) is None:
        return {}
    lengths: dict[str, list[float]] = {}
    for score in side.scores:
        if score.success is not None:
            length = score.figures.get("steps_needed") if curve.basis == "needed" else score.tool_calls
            lengths.setdefault(score.task_id, []).append(length or 0)
    return {
        task: f"length: {point.label}"
        for task, own in lengths.items()
        for point in curve.points
        if point.shortest <= median_high(own) <= point.longest
    }


def game_sections(sides: Sequence[ReportedRun]) -> list[Section]:
    return [section for game in GAMES for section in _game_curves(game, sides)]


def _game_curves(game: Game, sides: Sequence[ReportedRun]) -> list[Section]:
    """A chart for each seed, since luck differs more between seeds than many policies do."""
    tasks: dict[str, Task] = {}
    played: dict[str, list[Series]] = {}
    for number, side in enumerate(sides):
        for trajectory in side.run.trajectories() if side.figure(game.main_metric).value is not None else ():
            if game.has_outcome(trajectory):
                tasks.setdefault(trajectory.task.id, trajectory.task)
                line = _line(side.label or side.summary.model or "This run", game.curve(trajectory), "line", number + 1)
                played.setdefault(trajectory.task.id, []).append(line)
    if not played:
        return []
    charts, keys = Markup(), []
    for task in sorted(played, key=lambda task: (len(task), task))[:_MOST_WORLDS]:
        baselines = zip(game.baseline_curves(tasks[task]).items(), _BASELINE_LINES, strict=False)
        series = [_line(f"{name} baseline", curve, kind, 0) for (name, curve), kind in baselines]
        title, lines = link(task, task=task), series + played[task]
        charts += chart(title, "Day", game.curve_title, lines, y_dollars=True, from_zero=True, small=True)
        keys += played[task] + series
    rest = f" These are the first {_MOST_WORLDS} of {len(played):,}." * (len(played) > _MOST_WORLDS)
    lead = paragraph(game.curve_caption + rest)
    return [Section(game.curve_title, lead + legend(keys) + Markup('<div class="multiples">{}</div>').format(charts))]


def game_facts(figures: dict[str, float | None]) -> dict[str, str]:
    names = (name for game in GAMES for name in game.episode_metrics if name in figures)
    return {metric_named(name).title: metric_named(name).number(figures[name]) for name in names}


def _line(name: str, values: Sequence[float], kind: Kind, colour: int) -> Series:
    places = sorted({*range(0, len(values), math.ceil(len(values) / _MOST_POINTS)), len(values) - 1})
    return Series(name, places, [values[place] for place in places], kind, colour=colour)


def _context(sides: Sequence[ReportedRun]) -> Markup:
    found: dict[str, dict[int, list[list[int]]]] = {}  # a unit → a run → a step → each episode's size there
    for number, side in enumerate(sides):
        for trajectory in side.run.trajectories():
            sizes, unit = context_sizes(trajectory) if trajectory.stop != "outage" else ([], "")
            for step, size in enumerate(sizes):
                steps = found.setdefault(unit, {}).setdefault(number, [])
                if step == len(steps):
                    steps.append([])
                steps[step].append(size)
    charts = Markup()
    for unit, runs in found.items():
        series = [
            Series(sides[n].label, range(1, len(steps) + 1), [median(each) for each in steps], colour=n + 1)
            for n, steps in runs.items()
        ]
        charts += chart("Context by step", "Step", f"Median {unit} read", series, from_zero=True)
    return charts
