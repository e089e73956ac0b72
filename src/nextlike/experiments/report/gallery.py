"""Which charts a comparison has, and what each says."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from nextlike.experiments.diagnostics import TAILS
from nextlike.experiments.report import breakdowns, charts
from nextlike.experiments.report.charts import Draw, Pen
from nextlike.experiments.standings import Standings

MODEL_COLORS = ("#2456e0", "#e8820c", "#0b9a76", "#c9399b", "#7a4fd6", "#2fa9d6", "#a68a00", "#d1392e", "#5d8a1d")
BASELINE_COLORS = ("#3d465c", "#a3866a", "#9aa3b8", "#64808a", "#8d7d99", "#b5b08e")
HALF, THIRD = 5.0, 3.4  # of the page's width, in a chart's inches


class Chart(NamedTuple):
    title: str
    caption: str
    svg: Markup
    legend: list[str]


class Gallery:
    def __init__(self, standings: Standings) -> None:
        self.standings, simple = standings, standings.baselines
        self.first_runs = {name: own[0] for name, own in standings.runs.items() if name not in simple}
        self.pens = {name: Pen(color, "solid") for name, color in zip(self.first_runs, cycle(MODEL_COLORS))}
        self.pens |= {name: Pen(color, "dashed") for name, color in zip(simple, cycle(BASELINE_COLORS))}
        sizes = standings.plan.problem.sizes
        self.has_users, self.has_items = sizes.users > 1, sizes.items > 1

    def portraits(self, part: str) -> dict[str, Any]:
        """That part of each model that has it."""
        return {
            name: own[0].diagnostics[part] for name, own in self.standings.runs.items() if own[0].diagnostics.get(part)
        }

    def sections(self) -> dict[str, list[Chart]]:
        sections = {
            "Training": self._training(),
            "Calibration": self._calibration(),
            "By history length and item popularity": self._breakdowns(),
            "The tail trade-off": self._tail(),
            "The learned filter": self._filters(),
            "The data": self._data(),
        }
        return {title: shown for title, each in sections.items() if (shown := list(each))}

    def _training(self) -> Iterator[Chart]:
        """Models differ in their tasks and losses, so each curve is drawn against itself."""
        records = {name: run.training for name, run in self.first_runs.items()}
        kept = {name: record["best_epoch"] for name, record in records.items()}
        losses = {name: np.divide(own, own[0] or 1) for name, record in records.items() if (own := record["losses"])}
        figures = {name: np.exp(own - np.max(own)) for name, record in records.items() if (own := record["validation"])}
        for values, title, y_label, caption in (
            (losses, "Training loss", "share of its first epoch's", "Each model has a loss of its own."),
            (figures, "Validation", "share of its best", "It rises with ndcg and as log loss falls."),
        ):
            if values:
                draw = partial(charts.by_epoch, values=values, kept=kept, pens=self.pens)
                yield _chart(title, f"{caption} The dot is the epoch kept.", draw, "epoch", y_label, values)

    def _calibration(self) -> Iterator[Chart]:
        liked = self.standings.test.labelled.label > 0
        likes = {name: self.standings.answers[name][0].like for name in self.standings.having("logloss")}
        if series := {name: breakdowns.reliability(liked, like) for name, like in likes.items()}:
            caption = "On the diagonal, a probability of 70% comes true 70% of the time."
            draw = partial(charts.calibration, series=series, pens=self.pens)
            yield _chart("Can the probabilities be trusted?", caption, draw, "probability given", "share liked", series)

    def _breakdowns(self) -> Iterator[Chart]:
        lists, likes = bool(self.standings.having("ndcg@10")), bool(self.standings.having("auc"))
        history = (
            "history length",
            "the user's earlier events",
            "The left is the cold start: users with little history.",
        )
        popularity = (
            "item popularity",
            "the item's earlier events",
            "The left is the long tail: items that few have taken.",
        )
        for applies, make, figure, noun, (by, x_label, caption) in (
            (lists, breakdowns.ndcg_by_history, "ndcg@10", "users", history),
            (lists, breakdowns.recall_by_popularity, "Share found in the top 10", "events", popularity),
            (likes and self.has_users, breakdowns.auc_by_history, "AUC", "labels", history),
            (likes and self.has_items, breakdowns.auc_by_popularity, "AUC", "labels", popularity),
        ):
            if applies and len((breakdown := make(self.standings)).groups) > 1:
                draw = partial(charts.by_group, breakdown=breakdown, noun=noun, pens=self.pens)
                yield _chart(f"{figure}, by {by}", caption, draw, x_label, "", breakdown.values)

    def _tail(self) -> Iterator[Chart]:
        dials = {
            name: points
            for name, points in self.portraits("tail").items()
            if name in self.first_runs and all("coverage@10" in point for point in points)
        }
        if not dials:
            return
        for figure, x_label, title in (
            ("tail_share@10", "share of places that go to the tail", "Rare items against accuracy"),
            ("coverage@10", "share of the catalogue shown", "Coverage against accuracy"),
        ):
            series = {
                name: (np.array([each[figure] for each in points]), np.array([each["ndcg@10"] for each in points]))
                for name, points in dials.items()
            }
            draw = partial(charts.trade_off, series=series, pens=self.pens, tails=TAILS)
            yield _chart(
                title,
                "Each dot is a value of recommend --tail, which needs no retraining.",
                draw,
                x_label,
                "ndcg@10",
                series,
            )

    def _filters(self) -> Iterator[Chart]:
        caption = "Lasting taste is on the left, quick change on the right. Each thin line is a channel."
        for name, gains in list(self.portraits("gains").items())[:2]:
            draw = partial(charts.response, gains=np.array(gains), pen=self.pens[name])
            yield _chart("Frequency response", caption, draw, "cycles a step of history", "gain", [name])

    def _data(self) -> Iterator[Chart]:
        if not (self.has_users and self.has_items):
            return
        pictures = (
            ("Item popularity", "How many items have each number of events.", "events of an item", "items"),
            ("User activity", "How many users have each number of events.", "events of a user", "users"),
            (
                "One against the other",
                "A fall means that active users take rarer items.",
                "events of a user",
                "mean popularity of their items",
            ),
        )
        tallies = breakdowns.long_tail(self.standings.plan.problem.histories.events)
        for (title, caption, x_label, y_label), points in zip(pictures, tallies, strict=True):
            if len(points[0]):
                draw = partial(charts.tally, points=points, log_y=points is not tallies[-1])
                yield _chart(title, caption, draw, x_label, y_label, [], THIRD)


def _chart(
    title: str, caption: str, draw: Draw, x_label: str, y_label: str, legend: Iterable[str], width: float = HALF
) -> Chart:
    return Chart(title, caption, charts.svg(draw, x_label, y_label, width), list(legend))
