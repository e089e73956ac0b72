"""Which charts a comparison has, and what each says."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nextlike.experiments.diagnostics import TAILS
from nextlike.experiments.report import breakdowns, charts
from nextlike.experiments.report.breakdowns import Breakdown, Points
from nextlike.experiments.report.charts import THIRD_OF_PAGE, Chart, choose_pens, make_chart
from nextlike.experiments.standings import Standings

MAX_FILTER_CHARTS = 2


class Grouping(NamedTuple):
    """The words for what a breakdown groups by."""

    name: str
    x_label: str
    caption: str


BY_HISTORY = Grouping(
    "history length", "the user's earlier events", "The left is the cold start: users with little history."
)
BY_POPULARITY = Grouping(
    "item popularity", "the item's earlier events", "The left is the long tail: items that few have taken."
)


class Gallery:
    """Makes the charts of one comparison. A chart that does not apply to its data or models is left out."""

    def __init__(self, standings: Standings) -> None:
        self.standings = standings
        self.cutoff = standings.plan.cutoffs[0]
        self.first_runs = {name: runs[0] for name, runs in standings.runs.items() if name not in standings.baselines}
        self.pens = choose_pens(self.first_runs, standings.baselines)
        sizes = standings.plan.problem.sizes
        self.has_users = sizes.users > 1
        self.has_items = sizes.items > 1

    def collect_diagnostics(self, key: str) -> dict[str, Any]:
        """Return this entry of the diagnostics of each model that has it, from its first seed."""
        entries = {name: runs[0].diagnostics.get(key) for name, runs in self.standings.runs.items()}
        return {name: entry for name, entry in entries.items() if entry}

    def make_sections(self) -> dict[str, list[Chart]]:
        """Return the charts under the titles of their sections."""
        sections = {
            "Training": list(self._chart_training()),
            "Calibration": list(self._chart_calibration()),
            "By history length and item popularity": list(self._chart_breakdowns()),
            "The tail trade-off": list(self._chart_tail()),
            "The learned filter": list(self._chart_filters()),
            "The data": list(self._chart_data()),
        }
        return {title: section for title, section in sections.items() if section}

    def _chart_training(self) -> Iterator[Chart]:
        """Models differ in their tasks and losses, so each curve is scaled by its own first or best value."""
        losses, scores = {}, {}
        for name, run in self.first_runs.items():
            if len(run.training["losses"]) > 1:  # one epoch makes no curve
                loss = np.array(run.training["losses"])
                losses[name] = loss / (loss[0] or 1)
            if len(run.training["validation"]) > 1:
                log_score = np.array(run.training["validation"])
                scores[name] = np.exp(log_score - log_score.max())
        if losses:
            caption = "Each model has a loss of its own."
            yield self._chart_epochs("Training loss", caption, losses, y_label="share of its first epoch's")
        if scores:
            caption = "How well the model does on data that it does not train on."
            yield self._chart_epochs("Validation", caption, scores, y_label="share of its best")

    def _chart_epochs(self, title: str, caption: str, values: dict[str, Any], y_label: str) -> Chart:
        best_epochs = {name: run.training["best_epoch"] for name, run in self.first_runs.items()}
        draw = partial(charts.draw_epochs, values=values, best_epochs=best_epochs, pens=self.pens)
        caption += " The dot is the epoch kept."
        return make_chart(title, caption, draw, x_label="epoch", y_label=y_label, legend=values)

    def _chart_calibration(self) -> Iterator[Chart]:
        liked = self.standings.test.labelled.label > 0
        series = {
            name: breakdowns.bin_probabilities(liked, self.standings.results[name][0].like)
            for name in self.standings.methods_with("logloss")
        }
        if series:
            yield make_chart(
                "Can the probabilities be trusted?",
                "On the diagonal, a probability of 70% comes true 70% of the time.",
                partial(charts.draw_calibration, series=series, pens=self.pens),
                x_label="probability given",
                y_label="share that came true",
                legend=series,
            )

    def _chart_breakdowns(self) -> Iterator[Chart]:
        standings = self.standings
        if standings.methods_with(standings.ndcg):
            yield from self._chart_groups(standings.ndcg, BY_HISTORY, breakdowns.ndcg_by_history(standings), "users")
            recall = breakdowns.recall_by_popularity(standings)
            yield from self._chart_groups(f"Share found in the top {self.cutoff}", BY_POPULARITY, recall, "events")
        if standings.methods_with("auc") and self.has_users:
            yield from self._chart_groups("AUC", BY_HISTORY, breakdowns.auc_by_history(standings), "labels")
        if standings.methods_with("auc") and self.has_items:
            yield from self._chart_groups("AUC", BY_POPULARITY, breakdowns.auc_by_popularity(standings), "labels")

    def _chart_groups(self, metric: str, grouping: Grouping, breakdown: Breakdown, noun: str) -> Iterator[Chart]:
        if len(breakdown.groups) > 1:
            yield make_chart(
                f"{metric}, by {grouping.name}",
                grouping.caption,
                partial(charts.draw_groups, breakdown=breakdown, pens=self.pens),
                x_label=f"{grouping.x_label} (number of {noun})",
                y_label="",
                legend=breakdown.values,
            )

    def _chart_tail(self) -> Iterator[Chart]:
        ndcg = self.standings.ndcg
        coverage = f"coverage@{self.cutoff}"
        metrics_by_tail = {
            name: points
            for name, points in self.collect_diagnostics("tail").items()
            if name in self.first_runs and all(coverage in point for point in points)
        }
        if not metrics_by_tail:
            return
        for metric, x_label, title in (
            (f"tail_share@{self.cutoff}", "share of places that go to the tail", "Rare items against accuracy"),
            (coverage, "share of the catalogue shown", "Coverage against accuracy"),
        ):
            series = {}
            for name, points in metrics_by_tail.items():
                x = np.array([point[metric] for point in points])
                y = np.array([point[ndcg] for point in points])
                series[name] = (x, y)
            yield make_chart(
                title,
                "Each dot is a value of recommend --tail, which needs no retraining.",
                partial(charts.draw_trade_off, series=series, pens=self.pens, tails=TAILS),
                x_label=x_label,
                y_label=ndcg,
                legend=series,
            )

    def _chart_filters(self) -> Iterator[Chart]:
        for name, gains in list(self.collect_diagnostics("gains").items())[:MAX_FILTER_CHARTS]:
            yield make_chart(
                "Frequency response",
                "Lasting taste is on the left, quick change on the right. Each thin line is a channel.",
                partial(charts.draw_frequency_response, gains=np.array(gains), pen=self.pens[name]),
                x_label="cycles a step of history",
                y_label="gain",
                legend=[name],
            )

    def _chart_data(self) -> Iterator[Chart]:
        if not self.has_items or self.standings.outcome is not None:
            return
        problem = self.standings.plan.problem
        long_tail = breakdowns.count_long_tail(problem.histories.events, problem.named_users)
        yield from _chart_scatter(
            "Item popularity",
            "How many items have each number of events.",
            long_tail.items_by_popularity,
            x_label="events of an item",
            y_label="items",
        )
        yield from _chart_scatter(
            "User activity",
            "How many named users have each number of events.",
            long_tail.users_by_activity,
            x_label="events of a user",
            y_label="users",
        )
        yield from _chart_scatter(
            "One against the other",
            "A fall means that active users take rarer items.",
            long_tail.popularity_by_activity,
            x_label="events of a user",
            y_label="mean popularity of their items",
            log_y=False,
        )


def _chart_scatter(
    title: str, caption: str, points: Points, *, x_label: str, y_label: str, log_y: bool = True
) -> Iterator[Chart]:
    x, _ = points
    if len(x):
        draw = partial(charts.draw_scatter, points=points, log_y=log_y)
        yield make_chart(title, caption, draw, x_label=x_label, y_label=y_label, legend=[], width=THIRD_OF_PAGE)
