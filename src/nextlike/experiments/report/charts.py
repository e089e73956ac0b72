"""Charts as inline SVG. No text of the user's goes into one: names stand in the page's legends."""

import io
from collections.abc import Callable, Iterable, Mapping
from itertools import cycle
from typing import NamedTuple

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter
from matplotlib.transforms import Bbox

from nextlike.data.fields import Array
from nextlike.experiments.report.breakdowns import Breakdown

INK = "#55607a"
FAINT = "#e6e9f0"
MODEL_COLORS = ("#2456e0", "#e8820c", "#0b9a76", "#c9399b", "#7a4fd6", "#2fa9d6", "#a68a00", "#d1392e", "#5d8a1d")
BASELINE_COLORS = ("#3d465c", "#a3866a", "#9aa3b8", "#64808a", "#8d7d99", "#b5b08e")
HALF_PAGE = 4.6  # a chart's width, in inches
THIRD_OF_PAGE = 3.4
HEIGHT = 2.8
LABEL_GAP = 2  # pixels around a label
WIDE_RANGE = 100  # a log axis whose ends differ by a larger factor is labelled only at powers of ten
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
Series = Mapping[str, tuple[Array, Array]]  # each method's x and y values


class Pen(NamedTuple):
    """How one method is drawn, in every chart."""

    color: str
    linestyle: str


class Chart(NamedTuple):
    title: str
    caption: str
    svg: Markup
    legend: list[str]  # the names of the methods drawn


def choose_pens(models: Iterable[str], baselines: Iterable[str]) -> dict[str, Pen]:
    pens = {name: Pen(color, "solid") for name, color in zip(models, cycle(MODEL_COLORS))}
    return pens | {name: Pen(color, "dashed") for name, color in zip(baselines, cycle(BASELINE_COLORS))}


def make_chart(
    title: str, caption: str, draw: Draw, *, x_label: str, y_label: str, legend: Iterable[str], width: float = HALF_PAGE
) -> Chart:
    return Chart(title, caption, _render_svg(draw, x_label, y_label, width), list(legend))


def _render_svg(draw: Draw, x_label: str, y_label: str, width: float) -> Markup:
    """Call `draw` on new axes, and return the chart. `width` is in inches; the page scales it to its column."""
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.style.context(["default", STYLE]), io.StringIO() as buffer:
        figure = Figure((width, HEIGHT), layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        draw(axes)
        figure.draw_without_rendering()
        for labels in (axes.get_xticklabels(), axes.get_yticklabels(), axes.texts):
            _hide_crowded(labels)
        figure.savefig(buffer, format="svg", transparent=True, metadata=no_metadata)
        document = buffer.getvalue()
    return Markup(document[document.index("<svg") :])  # without the XML header


def _hide_crowded(labels: Iterable[Text]) -> None:
    """Hide each label that would touch an earlier one."""
    boxes: list[Bbox] = []
    for label in labels:
        box = label.get_window_extent().padded(LABEL_GAP)
        if box.count_overlaps(boxes):
            label.set_visible(False)
        else:
            boxes.append(box)


def draw_curves(
    axes: Axes, series: Series, pens: Mapping[str, Pen], dots: Mapping[str, list[int]] | None = None
) -> None:
    """Draw a line for each method, the first on top. `dots` says which points to mark, if not all."""
    for name, (x, y) in reversed(list(series.items())):
        axes.plot(x, y, marker="o", markevery=dots[name] if dots else None, **pens[name]._asdict())


def draw_epochs(
    axes: Axes, values: Mapping[str, Array], best_epochs: Mapping[str, int], pens: Mapping[str, Pen]
) -> None:
    """Draw each model's value by epoch, with a dot at the epoch that was kept."""
    series = {name: (np.arange(len(by_epoch)) + 1, by_epoch) for name, by_epoch in values.items()}
    draw_curves(axes, series, pens, dots={name: [best_epochs[name] - 1] for name in values})
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def draw_calibration(axes: Axes, series: Series, pens: Mapping[str, Pen]) -> None:
    """Draw a reliability diagram."""
    axes.plot([0, 1], [0, 1], color=INK, linewidth=0.7)
    draw_curves(axes, series, pens)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))


def draw_groups(axes: Axes, breakdown: Breakdown, pens: Mapping[str, Pen]) -> None:
    """Draw a metric by group, with each group's size in brackets."""
    positions = np.arange(len(breakdown.groups))
    draw_curves(axes, {name: (positions, values) for name, values in breakdown.values.items()}, pens)
    labels = [f"{group}\n({size:,})" for group, size in zip(breakdown.groups, breakdown.sizes, strict=True)]
    axes.set_xticks(positions, labels)
    axes.set_xlim(-0.4, len(positions) - 0.6)


def draw_trade_off(axes: Axes, series: Series, pens: Mapping[str, Pen], tails: tuple[float, ...]) -> None:
    """Draw a point for each value of `tail`. Those of the first model are labelled."""
    draw_curves(axes, series, pens)
    first_x, first_y = next(iter(series.values()))
    for tail, x, y in zip(tails, first_x, first_y, strict=True):
        axes.annotate(f"{tail:g}", (x, y), xytext=(3, 5), textcoords="offset points")
    axes.margins(0.08, 0.12)
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def draw_scatter(axes: Axes, points: tuple[Array, Array], *, log_y: bool) -> None:
    """Draw points over a logarithmic x axis."""
    x, y = points
    axes.plot(x, y, "o", markersize=4.5, markeredgewidth=0, color=INK, alpha=0.7)
    axes.set(xscale="log", yscale="log" if log_y else "linear")
    _label_log_axis(axes.xaxis, x)
    if log_y:
        _label_log_axis(axes.yaxis, y)


def _label_log_axis(axis: Axis, values: Array) -> None:
    is_wide = values.max() > WIDE_RANGE * values.min()
    axis.set_major_locator(LogLocator(subs=(1,) if is_wide else (1, 2, 5)))
    axis.set_major_formatter("{x:,.7g}")
    axis.set_minor_formatter(NullFormatter())


def draw_frequency_response(axes: Axes, gains: Array, pen: Pen) -> None:
    """Draw each channel's gain by frequency, and their median. `gains` is [frequency, channel]."""
    frequencies = np.linspace(0, 0.5, len(gains))
    axes.plot(frequencies, gains, color=pen.color, linewidth=0.6, alpha=0.25)
    axes.plot(frequencies, np.median(gains, axis=1), color=pen.color, linewidth=2.4)
    axes.axhline(1, color=INK, linewidth=0.7)
    axes.set_ylim(bottom=0)
