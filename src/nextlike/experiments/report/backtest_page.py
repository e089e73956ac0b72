"""The report of a backtest."""

import math
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from nextlike.api.question_words import describe_figures
from nextlike.api.summary import MIN_TEST_SIZE
from nextlike.experiments.backtest_result import Backtest
from nextlike.experiments.bootstrap import DRAWS
from nextlike.experiments.report import charts
from nextlike.experiments.report.charts import Chart, Pen
from nextlike.experiments.report.glossary import define_terms, introduce_method
from nextlike.experiments.report.opening import Opening, Tile, advise, describe_lists, format_gain
from nextlike.experiments.report.page import Interval, Page, Panel, PanelRow, Table
from nextlike.ingest.schema import Schema
from nextlike.ingest.verbs import choose_verbs
from nextlike.parsing.findings import format_count

Difference = dict[str, Any]  # a row of `Backtest.differences`

PERIODS = (
    "The model was fitted on the rows before the first period, and updated after each. Every named user who was "
    "active in a period got one list at its start, ranked over the whole catalogue as it was known then."
)
INTERVALS = (
    f"{DRAWS:,} resamples of the users, each with all their periods. They cover the luck of the users, and not that "
    "of the periods or the seed."
)
AB_TEST = (
    "Active users in one period, in two equal groups together, for an 80% chance of seeing this difference at the 5% "
    "level. A backtest measures how well lists foresee what users chose, and not what showing them would change."
)


def render_backtest(result: Backtest, data_name: str, schema: Schema) -> str:
    """Return the report as one HTML document."""
    systems = [result.model, *result.rivals]
    baselines = [name for name in result.means.index if name not in systems]
    pens = charts.choose_pens(systems, baselines)
    verb = str(choose_verbs(schema)[0])
    differences = {(row["against"], row["figure"]): row for row in result.to_dict()["differences"]}
    main_figures = [figure for figure in result.figures if figure.startswith(("ndcg", "value"))]
    periods = result.periods.drop_duplicates("period").set_index("period")
    period_cells = periods[["start", "end"]].assign(users=periods["users"].map("{:,}".format))
    period_charts = [_chart_periods(result, figure, pens) for figure in main_figures if len(periods) > 1]
    method = [("periods", PERIODS), ("intervals", INTERVALS), ("A/B test", AB_TEST)]
    if result.value:
        method.append(("value", f"{result.value}, summed over a user's hits in the period, less returns in it."))
    page = Page(
        source=data_name,
        about=f"backtest from {periods['start'].iloc[0]} to {periods['end'].iloc[-1]}",
        opening=_write_opening(result, differences, baselines, verb),
        warnings=result.notes,
        panels=[_make_panel(result, differences, figure) for figure in main_figures],
        sections={"By period": period_charts} if period_charts else {},
        tables=[*(_make_table(result, k) for k in result.cutoffs), Table("Periods", period_cells)],
        terms=define_terms(baselines, result.means.columns),
        method=method,
        pens=pens,
        baselines=baselines,
        verb=verb,
    )
    return page.render()


def _write_opening(
    result: Backtest, differences: dict[tuple[str, str], Difference], baselines: list[str], verb: str
) -> Opening:
    """The advice is against the other system, or the best simple method, that the model does worst against."""
    ndcg, k = result.figures[0], result.cutoffs[0]
    simple = list(result.means[ndcg][baselines].nlargest(1).index)
    leads = [differences[name, ndcg] for name in [*result.rivals, *simple] if (name, ndcg) in differences]
    leads = [lead for lead in leads if lead["users"] >= MIN_TEST_SIZE]
    if not leads:
        return Opening("These periods have too few users to say what to ship.")

    severity = ("worse", "unclear", "better")
    hardest = min(leads, key=lambda lead: (severity.index(lead["verdict"]), lead["difference"]))
    other, verdict = hardest["against"], hardest["verdict"]
    hits = differences[other, f"precision@{k}"]
    named = other if other in result.rivals else f"the best simple method, {other}"
    gain = describe_lists(ours=hits["model_mean"], theirs=hits["against_mean"], other=named, verdict=verdict, verb=verb)
    remarks = [sentence for name in simple for sentence in introduce_method(name)]
    if hardest["ab_users"] is not None:
        remarks.insert(0, f"An A/B test against {other} would need {hardest['ab_users']:,} active users.")
    titles = {f"precision@{k}": "Hits", f"value@{k}": "Spending foreseen"}
    tiles = [
        _make_tile(title, differences[lead["against"], figure])
        for lead in leads
        for figure, title in titles.items()
        if figure in result.figures
    ]
    return Opening(advise(result.model, verdict), gain, remarks, result.model, tiles)


def _make_tile(title: str, row: Difference) -> Tile:
    metric, other = row["figure"], row["against"]
    figure, its_figure, unit = describe_figures(metric, row["model_mean"], row["against_mean"])
    return Tile(
        title=f"{title}, against {other}",
        gain=format_gain(metric, row["model_mean"], row["against_mean"]),
        figure=f"{figure} {unit}",
        against=f"{its_figure} for {other}",
        cases=format_count(row["users"], "user"),
        verdict=row["verdict"],
    )


def _make_panel(result: Backtest, differences: dict[tuple[str, str], Difference], figure: str) -> Panel:
    mean, digits = result.means[figure][result.model], _count_digits(figure)
    rows = [PanelRow(result.model, mean, None)]
    for row in differences.values():
        if row["figure"] == figure:
            interval = Interval(row["difference"], row["low"], row["high"], row["verdict"])
            remark = format_count(row["users"], "user")
            if not math.isclose(row["model_mean"], mean):  # the other system lacks some lists
                remark += f", on whom {result.model} has {row['model_mean']:,.{digits}f}"
            if row["ab_users"] is not None:
                remark += f"; an A/B test needs {row['ab_users']:,}"
            rows.append(PanelRow(row["against"], row["against_mean"], interval, remark))
    return Panel(figure, f"the lead of {result.model} over each", rows, digits)


def _make_table(result: Backtest, k: int) -> Table:
    means = result.means.filter(regex=f"@{k}$")
    cells = pd.DataFrame({name: means[name].map(f"{{:,.{_count_digits(name)}f}}".format) for name in means.columns})
    best = {name: list(means.index[means[name] == means[name].max()]) for name in means.columns}
    return Table(f"Lists of {k}", cells, best)


def _count_digits(figure: str) -> int:
    return 2 if figure.startswith("value") else 4


def _chart_periods(result: Backtest, figure: str, pens: dict[str, Pen]) -> Chart:
    by_method = result.periods.groupby("model", sort=False)
    series = {str(name): (rows["period"].to_numpy(), rows[figure].to_numpy()) for name, rows in by_method}

    def draw(axes: Axes) -> None:
        charts.draw_curves(axes, series, pens)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_ylim(bottom=0)

    caption = "A lead that holds in every period is more likely to last."
    return charts.make_chart(figure, caption, draw, x_label="period", y_label=figure, legend=pens)
