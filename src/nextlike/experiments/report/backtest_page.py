"""Fill the template of a backtest's report."""

from importlib.metadata import version
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from nextlike.experiments.backtest_result import Backtest
from nextlike.experiments.bootstrap import DRAWS
from nextlike.experiments.report import charts
from nextlike.experiments.report.charts import Pen
from nextlike.experiments.report.gallery import BASELINE_COLORS, HALF_PAGE, MODEL_COLORS
from nextlike.experiments.report.page import load_template


def render_backtest(result: Backtest, data_name: str) -> str:
    """Return the report as one HTML document."""
    systems = [result.model, *result.rivals]
    baselines = [name for name in result.means.index if name not in systems]
    pens = {name: Pen(color, "solid") for name, color in zip(systems, cycle(MODEL_COLORS))}
    pens |= {name: Pen(color, "dashed") for name, color in zip(baselines, cycle(BASELINE_COLORS))}
    main_figures = [figure for figure in result.figures if figure.startswith(("ndcg", "value"))]
    return load_template("backtest.html").render(
        result=result,
        source=data_name,
        periods=result.periods.drop_duplicates("period").to_dict("records"),
        baselines=baselines,
        pens=pens,
        panels={figure: _make_panel(result, figure) for figure in main_figures},
        charts={figure: _chart_periods(result, figure, pens) for figure in main_figures},
        draws=DRAWS,
        version=version("nextlike"),
    )


def _make_panel(result: Backtest, figure: str) -> dict[str, Any]:
    """Return the model's differences at one figure, and the scale to draw them on."""
    rows = [row for row in result.to_dict()["differences"] if row["figure"] == figure]
    ends = [0.0, *(row[end] for row in rows for end in ("low", "difference", "high"))]
    return {"rows": rows, "start": min(ends), "span": max(ends) - min(ends) or 1}


def _chart_periods(result: Backtest, figure: str, pens: dict[str, Pen]) -> str:
    by_method = result.periods.groupby("model", sort=False)
    series = {str(name): (rows["period"].to_numpy(), rows[figure].to_numpy()) for name, rows in by_method}

    def draw(axes: Axes) -> None:
        charts.draw_curves(axes, series, pens)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_ylim(bottom=0)

    return charts.render_svg(draw, "period", figure, HALF_PAGE)
