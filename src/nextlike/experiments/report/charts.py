"""Charts as inline SVG. No text of the user's goes into one: names stand in the page's legends."""

import io
from collections.abc import Callable, Mapping
from typing import NamedTuple

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from nextlike.data.fields import Array
from nextlike.experiments.report.breakdowns import Breakdown

INK, FAINT = "#55607a", "#e6e9f0"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nextlike",
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.edgecolor": "#c5cad8",
    "grid.color": FAINT,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size", "xtick.minor.size", "ytick.minor.size"), 0),
}

Draw = Callable[[Axes], None]
Series = Mapping[str, tuple[Array, Array]]


class Pen(NamedTuple):
    color: str
    linestyle: str


def svg(draw: Draw, x_label: str, y_label: str, width: float) -> Markup:
    """`width` is in inches; the page scales the chart to its column."""
    with matplotlib.style.context(["default", STYLE]), io.StringIO() as text:
        figure = Figure((width, 3), layout="constrained")
        draw(figure.add_subplot(xlabel=x_label, ylabel=y_label))
        figure.savefig(
            text, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
        return Markup("<svg" + text.getvalue().partition("<svg")[2])


def curves(axes: Axes, series: Series, pens: Mapping[str, Pen], dots: Mapping[str, list[int]] | None = None) -> None:
    """The first is drawn on top. `dots` says which points to mark, if not all."""
    for name, points in reversed(list(series.items())):
        axes.plot(*points, marker="o", markevery=dots[name] if dots else None, **pens[name]._asdict())


def by_epoch(axes: Axes, values: Mapping[str, Array], kept: Mapping[str, int], pens: Mapping[str, Pen]) -> None:
    series = {name: (np.arange(len(own)) + 1, own) for name, own in values.items()}
    curves(axes, series, pens, {name: [kept[name] - 1] for name in values})
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def calibration(axes: Axes, series: Series, pens: Mapping[str, Pen]) -> None:
    axes.plot([0, 1], [0, 1], color=INK, linewidth=0.7)
    curves(axes, series, pens)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))


def by_group(axes: Axes, breakdown: Breakdown, noun: str, pens: Mapping[str, Pen]) -> None:
    places = np.arange(len(breakdown.groups))
    curves(axes, {name: (places, values) for name, values in breakdown.values.items()}, pens)
    labels = [f"{group}\n{size:,} {noun}" for group, size in zip(breakdown.groups, breakdown.sizes, strict=True)]
    axes.set_xticks(places, labels)
    axes.set_xlim(-0.4, len(places) - 0.6)


def trade_off(axes: Axes, series: Series, pens: Mapping[str, Pen], tails: tuple[float, ...]) -> None:
    """The first curve's points say their `tail`."""
    curves(axes, series, pens)
    for tail, x, y in zip(tails, *next(iter(series.values())), strict=True):
        axes.annotate(f"{tail:g}", (x, y), (3, 5), textcoords="offset points")
    axes.margins(0.08, 0.12)
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def tally(axes: Axes, points: tuple[Array, Array], *, log_y: bool) -> None:
    axes.plot(*points, "o", markersize=4.5, markeredgewidth=0, color=INK, alpha=0.7)
    axes.set(xscale="log", yscale="log" if log_y else "linear")
    for axis, values in list(zip((axes.xaxis, axes.yaxis), points, strict=True))[: 1 + log_y]:
        axis.set_major_locator(LogLocator(subs=(1,) if values.max() > 300 * values.min() else (1, 2, 5)))
        axis.set_major_formatter("{x:,.7g}")
        axis.set_minor_formatter(NullFormatter())


def response(axes: Axes, gains: Array, pen: Pen) -> None:
    frequencies = np.linspace(0, 0.5, len(gains))
    axes.plot(frequencies, gains, color=pen.color, linewidth=0.6, alpha=0.25)
    axes.plot(frequencies, np.median(gains, axis=1), color=pen.color, linewidth=2.4)
    axes.axhline(1, color=INK, linewidth=0.7)
    axes.set_ylim(bottom=0)
