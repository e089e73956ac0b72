"""What `compare` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from nextlike.experiments.standings import BETTER, Difference, Standings
from nextlike.experiments.verdict import verdict

BLOCKS = {
    "Next item": ("ndcg@10", "hr@10", "precision@10", "recall@10"),
    "Spread of the lists": ("coverage@10", "tail_share@10", "gini@10"),
    "Likes": ("auc", "logloss", "accuracy", "precision", "recall", "ece"),
    "Cost": ("seconds", "parameters", "epochs", "seeds"),
}
FORMATS = {"seconds": ",.1f", "parameters": ",.0f", "epochs": ".3g", "seeds": ".0f"}
COLUMNS = [column for block in BLOCKS.values() for column in block]


@dataclass(frozen=True, repr=False)
class Comparison:
    standings: Standings
    minutes: float | None = None
    failures: dict[str, str] = field(default_factory=dict)  # a model with a run that failed, and why
    interrupted: bool = False

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each finished run: model, seed, and its figures and costs."""
        rows = [
            {"model": name, "seed": run.training["seed"]} | run.answers.figures | run.costs
            for name, own in self.standings.runs.items()
            for run in own
        ]
        return pd.DataFrame(rows).filter(["model", "seed", *COLUMNS])

    @cached_property
    def means(self) -> pd.DataFrame:
        """Indexed by model, baselines last: the means over seeds, and as `FIGURE_sd` how far seeds differ."""
        seeds = self.runs.drop(columns="seed").groupby("model", sort=False)
        spread = seeds.std().filter(list(BETTER)).add_suffix("_sd").dropna(axis=1, how="all")
        simple = {name: own[0].figures for name, own in self.standings.answers.items() if name not in seeds.groups}
        means = pd.concat([seeds.mean().assign(seeds=seeds.size()), pd.DataFrame.from_dict(simple, orient="index")])
        return means.filter(COLUMNS).join(spread).rename_axis("model")

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Paired 95% intervals against the first model and against the plainest baseline: a `Difference` a row."""
        standings = self.standings
        rows = [
            row
            for figure in BETTER
            for against in dict.fromkeys(standings.references(figure).values())
            for row in standings.differences(figure, against)
        ]
        return pd.DataFrame(rows, columns=list(Difference._fields))

    @cached_property
    def verdict(self) -> str:
        return verdict(self.standings)

    def table(self) -> pd.DataFrame:
        """The means, with the differences beside them as `auc_vs_first`, `auc_vs_baseline_low` and so on."""
        table = self.means.copy()
        for figure in BETTER:
            for role, against in self.standings.references(figure).items():
                rows = self.differences.set_index("model")
                rows = rows[(rows["figure"] == figure) & (rows["against"] == against)]
                for end, column in (("", "difference"), ("_low", "low"), ("_high", "high")):
                    table[f"{figure}_vs_{role}{end}"] = rows[column]
        return table.dropna(axis=1, how="all").round(6).reset_index()

    def blocks(self) -> dict[str, pd.DataFrame]:
        """The means as text, in a few narrow tables."""
        blocks = {title: self.means.filter(columns).dropna(how="all") for title, columns in BLOCKS.items()}
        return {title: block.apply(_spelled).rename_axis(None) for title, block in blocks.items() if block.size}

    def warnings(self) -> list[str]:
        stopped = ["Interrupted, so only the runs that had finished are compared."] if self.interrupted else []
        return [f"{name} failed: {reason}" for name, reason in self.failures.items()] + stopped

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints. A figure that does not apply is absent."""
        plan = self.standings.plan
        frames = {"means": self.means.reset_index(), "differences": self.differences, "runs": self.runs}
        tables = {name: [row.dropna().to_dict() for _, row in frame.iterrows()] for name, frame in frames.items()}
        ending = {"failures": self.failures, "interrupted": self.interrupted}
        return {"data": plan.data, "split": plan.split, "verdict": self.verdict, **tables, **ending}

    def text(self) -> str:
        """The tables, for a terminal."""
        parts = [block.to_string() for block in self.blocks().values()]
        for (figure, against), rows in self.differences.groupby(["figure", "against"], sort=False):
            gaps = rows.set_index("model").rename_axis(None).drop(columns=["figure", "against"])
            parts.append(
                f"{figure} minus that of {against}, with 95% intervals\n{gaps.to_string(float_format=_signed)}"
            )
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        return "\n".join([self.text(), "", *self.warnings(), self.verdict])


def _spelled(column: "pd.Series[float]") -> "pd.Series[str]":
    return column.map(lambda value: "" if pd.isna(value) else format(value, FORMATS.get(str(column.name), ".4f")))


def _signed(value: float) -> str:
    return f"{value:+.4f}"
