"""What `backtest` returns: the figures, the paired differences and the verdict."""

import math
import textwrap
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import pandas as pd

from nextlike.api import notebook
from nextlike.api.summary import MIN_TEST_SIZE
from nextlike.evaluation.cutoffs import Cutoffs
from nextlike.experiments import bootstrap
from nextlike.ingest.dated_log import Period
from nextlike.parsing.findings import format_count
from nextlike.sources.console import printable

COMPARED = ("ndcg", "hr", "precision", "recall", "value")  # at each cut-off
POWER = 0.8  # of the A/B test
DIFFERENCE_COLUMNS = (
    *("model", "against", "figure", "users", "model_mean", "against_mean"),
    *("difference", "low", "high", "verdict", "ab_users"),
)


def count_ab_users(first: pd.Series, second: pd.Series) -> int | None:
    """The users that an A/B test needs, in its two equal groups together, to tell these two means apart.

    The groups hold different users, so the variances add, where a paired interval has only that of the differences.
    """
    difference = first.mean() - second.mean()
    if math.isclose(first.mean(), second.mean()) or len(first) < MIN_TEST_SIZE:
        return None
    z = NormalDist().inv_cdf((1 + bootstrap.CONFIDENCE) / 2) + NormalDist().inv_cdf(POWER)
    in_each_group = z**2 * (first.var() + second.var()) / difference**2
    return 2 * max(math.ceil(in_each_group), MIN_TEST_SIZE)


class Backtest:
    """The figures of a model, of the baselines and of other systems over the last periods of a log.

    It prints as a table, followed by the verdicts.

    Attributes:
        means: A row for each method: its metrics, as means over the lists of all periods.
        periods: The same for each period, with its `start`, its `end` and the number of `users`.
        differences: The model's lead over each other method at each `figure`, on the users for whom both had a list:
            the `difference`, its 95% interval from `low` to `high`, a `verdict`, and `ab_users`.
        notes: What was left out or assumed.

    Example:
        result = nextlike.backtest("orders.csv", against={"current": "sent.csv"})
        result.differences.query("against == 'current'")
    """

    def __init__(
        self,
        model: str,
        rivals: list[str],
        cutoffs: Cutoffs,
        periods: list[Period],
        scores: pd.DataFrame,
        value: str,
        notes: Sequence[str],
    ) -> None:
        self.model = model
        self.rivals = rivals
        self.cutoffs = cutoffs
        self.value = value  # the columns whose product is a row's value, or ""
        self.notes = notes
        metrics = [name for name in scores.columns if "@" in name]
        methods = list(dict.fromkeys([model, *rivals, *scores["method"]]))
        self.means = scores.groupby("method")[metrics].mean().loc[methods].rename_axis("model")
        self.periods = _average_by_period(scores, metrics, periods)
        self.figures = [f"{name}@{k}" for k in cutoffs for name in COMPARED if f"{name}@{k}" in metrics]
        rows = [row for other in methods[1:] for row in self._compare(scores, other)]
        self.differences = pd.DataFrame(rows, columns=list(DIFFERENCE_COLUMNS)).astype({"ab_users": "Int64"})

    def table(self) -> pd.DataFrame:
        """Return a row for each method: its means, and the model's lead over it at the first NDCG."""
        at_ndcg = self.differences[self.differences["figure"] == self.figures[0]]
        leads = at_ndcg.set_index("against")[["difference", "low", "high", "verdict", "ab_users"]]
        return self.means.join(leads.rename(columns={"difference": "lead"})).round(4).reset_index()

    def verdicts(self) -> list[str]:
        """Return a sentence on the model beside each other system, and beside the best baseline."""
        sentences = []
        for figure in (self.figures[0], f"value@{self.cutoffs[0]}"):
            if figure not in self.means:
                continue
            baselines = self.means[figure].drop([self.model, *self.rivals])
            for other in [*self.rivals, *baselines.nlargest(1).index]:
                sentences.append(self._describe(other, figure))
        return list(dict.fromkeys(sentences))

    def text(self) -> str:
        """Return the means and each period's NDCG as text for a terminal."""
        blocks = [block.to_string(float_format="{:.4f}".format) for block in self._blocks().values()]
        return printable("\n\n".join(blocks))

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {
            "model": self.model,
            "value": self.value or None,
            "means": self.means.to_dict("index"),
            "periods": self.periods.to_dict("records"),
            "differences": self.differences.astype(object).where(self.differences.notna(), None).to_dict("records"),
            "verdicts": self.verdicts(),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return "\n".join([self.text(), "", *(textwrap.fill(printable(each), 100) for each in self.verdicts())])

    def _repr_html_(self) -> str:
        return notebook.render_evaluation(self._blocks().values(), self.verdicts())

    def _blocks(self) -> dict[str, pd.DataFrame]:
        """Narrow tables by their titles, with a row for each method."""
        blocks = {}
        for k in self.cutoffs:
            blocks[f"Lists of {k}"] = self.means[[name for name in self.figures if name.endswith(f"@{k}")]]
        ndcg = self.figures[0]
        by_period = self.periods.pivot(index="model", columns="start", values=ndcg).loc[self.means.index]
        blocks["By period"] = by_period.rename_axis(columns=f"{ndcg} from")
        return {title: block.rename_axis(None) for title, block in blocks.items()}

    def _compare(self, scores: pd.DataFrame, other: str) -> list[tuple[Any, ...]]:
        """The rows of `differences` against one method."""
        theirs = scores[scores["method"] == other].set_index(["period", "user"])
        if other in self.rivals:
            theirs = theirs[theirs["length"] > 0]
        if theirs.empty:
            return []
        ours = scores[scores["method"] == self.model].set_index(["period", "user"]).loc[theirs.index]
        gaps = ours[self.figures] - theirs[self.figures]
        # A user's periods are alike, so they are drawn together.
        unit, users = pd.factorize(gaps.index.get_level_values("user"))
        draws = bootstrap.resample_means(gaps.to_numpy(), unit)
        rows = []
        for figure, figure_draws in zip(self.figures, draws.T, strict=True):
            low, high = bootstrap.find_interval(figure_draws)
            verdict = "unclear"
            if (low > 0 or high < 0) and len(users) >= MIN_TEST_SIZE:
                verdict = "better" if low > 0 else "worse"
            means = (float(ours[figure].mean()), float(theirs[figure].mean()), float(gaps[figure].mean()))
            ab_users = count_ab_users(ours[figure], theirs[figure])
            rows.append((self.model, other, figure, len(users), *means, low, high, verdict, ab_users))
        return rows

    def _describe(self, other: str, figure: str) -> str:
        found = self.differences[(self.differences["against"] == other) & (self.differences["figure"] == figure)]
        if found.empty:
            return f"{other} had no list for any user of these periods, so it cannot be compared."
        row = found.iloc[0]
        if row["users"] < MIN_TEST_SIZE:
            return f"With only {format_count(row['users'], 'user')}, {self.model} cannot be compared with {other}."
        name = other if other in self.rivals else f"the best baseline, {other},"
        outcome = {"better": "beats", "worse": "loses to", "unclear": "cannot be told from"}[row["verdict"]]
        digits = 2 if figure.startswith("value") else 4
        sentence = (
            f"{self.model} {outcome} {name} on {figure}: {row['model_mean']:.{digits}f} against "
            f"{row['against_mean']:.{digits}f} (a difference of {row['low']:+.{digits}f} to {row['high']:+.{digits}f})."
        )
        if pd.isna(row["ab_users"]):
            return sentence
        return f"{sentence} An A/B test would need {row['ab_users']:,} active users to see that difference."


def _average_by_period(scores: pd.DataFrame, metrics: list[str], periods: list[Period]) -> pd.DataFrame:
    groups = scores.rename(columns={"method": "model"}).groupby(["period", "model"], sort=False)
    means = groups[metrics].mean().reset_index()
    means.insert(1, "start", means["period"].map({period.number: period.first_day for period in periods}))
    means.insert(2, "end", means["period"].map({period.number: period.last_day for period in periods}))
    means.insert(3, "users", groups.size().to_numpy())
    return means
