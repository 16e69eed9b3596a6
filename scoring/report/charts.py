"""Charts, drawn by Matplotlib as inline SVG that takes its colours from the page, so it follows light and dark."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from markupsafe import Markup

LineStyle = Literal["line", "dashed", "dotted", "steps", "points"]

# Matplotlib takes only real colours, so each of the page's variables has a stand-in until the SVG is written.
_INK, _LINE = "#010101", "#010102"
_SERIES = tuple(f"#01011{number}" for number in range(8))  # the first is grey
_VARIABLES = {_INK: "muted", _LINE: "line"} | {colour: f"series-{n}" for n, colour in enumerate(_SERIES)}
_STYLE = {
    "svg.fonttype": "none", "svg.hashsalt": "agentbench", "text.parse_math": False, "font.size": 9,
    "text.color": _INK, "axes.labelcolor": _INK, "xtick.color": _INK, "ytick.color": _INK, "axes.edgecolor": _LINE,
    "axes.grid": True, "grid.color": _LINE, "axes.axisbelow": True, "axes.spines.top": False,
    "axes.spines.right": False, "xtick.major.size": 0, "ytick.major.size": 0,
}  # fmt: skip
_LINE_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "dashed": {"linestyle": "--"},
    "dotted": {"linestyle": ":"},
    "steps": {"drawstyle": "steps-post"},
    "points": {"linestyle": "none", "marker": "o"},
}


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    kind: LineStyle = "line"
    low: Sequence[float] | None = None  # with `high`, an interval around each y
    high: Sequence[float] | None = None
    labels: Sequence[str] = ()  # written beside the points
    links: Sequence[str] = ()  # an `address` for each point
    colour: int | None = None  # from 1, or 0 for grey; by default its place in the chart


def chart(
    title: str,
    x_label: str,
    y_label: str,
    series: Sequence[Series],
    x_rate: bool = False,
    y_rate: bool = False,
    *,
    y_dollars: bool = False,
    from_zero: bool = False,
    log_x: bool = False,
    small: bool = False,  # one of many, which share a `legend`
) -> Markup:
    """Draw a chart narrow enough for a phone. Several in a row sit side by side. An axis of rates is in per cent."""
    # Slow to import, and the page of a single run has no chart.
    from matplotlib import style, ticker
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure(figsize=(3.3, 1.9) if small else (4.8, 2.7), layout=None if small else "constrained")
        axes = figure.subplots(gridspec_kw={"left": 0.18, "right": 0.96, "bottom": 0.13, "top": 0.96} if small else {})
        for index, line in enumerate(series):
            _draw(axes, line, _SERIES[_colour(line, index)])
        if from_zero:
            axes.update_datalim([(0, 0)])
            axes.autoscale_view()
        _annotate(axes, series)
        if not small:
            axes.set(xlabel=x_label, ylabel=y_label)
        axes.yaxis.set_major_locator(ticker.MaxNLocator(4 if small else 6, steps=[1, 2, 2.5, 5, 10]))
        if y_dollars:
            axes.yaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: _dollars(value)))
        whole = all(isinstance(x, int) for line in series for x in line.x)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=whole, steps=[1, 2, 5, 10], min_n_ticks=1))
        if log_x:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_locator(ticker.NullLocator())
        for axis, is_rate in ((axes.xaxis, x_rate), (axes.yaxis, y_rate)):
            if is_rate:
                axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{round(value * 100, 6):g}%"))
        drawn = io.StringIO()
        figure.savefig(
            drawn, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    return Markup('<figure><figcaption>{}</figcaption>{}<div role="img" aria-label="{}">{}</div></figure>').format(
        title,
        legend(series) if len(series) > 1 and not small else "",
        f"{y_label} against {x_label}",
        Markup(_inline(drawn.getvalue())),
    )


def legend(series: Sequence[Series]) -> Markup:
    """Build the legend in HTML, where long names wrap."""
    key = Markup('<span><i class="{}" style="color:var(--series-{})"></i>{}</span>')
    keys = dict.fromkeys(
        key.format(line.kind, _colour(line, n), line.name) for n, line in enumerate(series) if line.name
    )
    return Markup('<div class="legend">{}</div>').format(Markup().join(keys))


def _colour(series: Series, index: int) -> int:
    number = index + 1 if series.colour is None else series.colour
    return number and 1 + (number - 1) % (len(_SERIES) - 1)


def _dollars(value: float) -> str:
    size, mark = next((scale for scale in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= scale[0]), (1, ""))
    return f"{'-' if value < 0 else ''}${abs(value) / size:.4g}{mark}"


def _draw(axes: Any, series: Series, colour: str) -> None:
    look = {"marker": "o" if series.kind == "line" and len(series.x) < 12 else "", **_LINE_STYLES[series.kind]}
    axes.plot(series.x, series.y, color=colour, markersize=4.5, **look)
    if series.low is not None and series.high is not None:
        if series.kind == "points" or len(series.x) < 12:
            axes.vlines(series.x, series.low, series.high, color=colour, alpha=0.4)
        else:
            axes.fill_between(series.x, series.low, series.high, color=colour, alpha=0.15, linewidth=0)
    for url, x, y in zip(series.links, series.x, series.y, strict=False):
        axes.plot(x, y, "o", color=colour, markersize=11, alpha=0.15, url=url)


def _annotate(axes: Any, series: Sequence[Series]) -> None:
    """Place the points' labels: each points towards the middle, and moves up until it clears the earlier ones."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    taken: list[tuple[float, float, float]] = []  # a label's start, end and height, as shares of the plot
    for line in series:
        for label, x, y in zip(line.labels, line.x, line.y, strict=False):
            across, up, width = (x - left) / (right - left), (y - bottom) / (top - bottom), 0.017 * len(label)
            flipped = across > 0.5
            start, height = across - width if flipped else across, up
            while any(start < end and begin < start + width and abs(height - at) < 0.07 for begin, end, at in taken):
                height += 0.025
            taken.append((start, start + width, height))
            place = (across + (-0.025 if flipped else 0.025), height + 0.015)
            axes.annotate(label, place, xycoords="axes fraction", ha="right" if flipped else "left", in_layout=False)


def _inline(svg: str) -> str:
    svg = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], flags=re.DOTALL)  # it would style the whole page
    svg = re.sub(r' xmlns(:\w+)?="[^"]*"| id="(?![mp][0-9a-f]{10}")[^"]*"', "", svg)  # HTML needs neither
    svg = re.sub(r'<a xlink:href="([^"]*)"[^>]*>', r'<a href="\1" tabindex="-1">', svg)  # a table has the same links
    return re.sub(r"(?<=: )#0101\d\d", lambda match: f"var(--{_VARIABLES.get(match[0], 'muted')})", svg)
