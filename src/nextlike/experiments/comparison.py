"""What `compare` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from nextlike.api import notebook
from nextlike.api.summary import SCORED_ON_VALIDATION, VALID_FILE, name_metrics
from nextlike.experiments.standings import Difference, Standings
from nextlike.experiments.verdict import write_verdict

# The columns, in blocks that each fit a terminal.
RANKING_BLOCKS = {  # at each cut-off
    "Next item": ("ndcg", "hr", "precision", "recall"),
    "Rank of the hits": ("mrr", "map"),
    "Spread of the lists": ("coverage", "tail_share", "gini"),
}
LIKE_BLOCK = ["auc", "logloss", "accuracy", "precision", "recall", "ece"]
COST_FORMATS = {"seconds": ",.1f", "parameters": ",.0f", "epochs": ".3g", "seeds": ".0f"}
METRIC_FORMAT = ".4f"


@dataclass(frozen=True, repr=False)
class Comparison:
    """Several models and the simple baselines on one test. It prints as tables, followed by the verdict.

    Attributes:
        minutes: The time that each run was given, if it was capped.
        failures: Each model with a run that failed, and why.
        interrupted: Whether Ctrl-C ended the comparison early.

    Example:
        comparison = nextlike.compare("ratings.csv", ["fatrec", "sasrec"])
        print(comparison.verdict)
        comparison.means[["auc", "seconds"]]
    """

    standings: Standings
    minutes: float | None = None
    failures: dict[str, str] = field(default_factory=dict)
    interrupted: bool = False

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each finished run: its model, seed, metrics and costs."""
        rows = [
            {"model": name, "seed": run.training["seed"], **run.result.metrics, **run.costs}
            for name, runs in self.standings.runs.items()
            for run in runs
        ]
        return pd.DataFrame(rows).filter(["model", "seed", *self._columns()])

    @cached_property
    def means(self) -> pd.DataFrame:
        """The means over seeds, indexed by model, baselines last. `auc_sd` and the like say how far seeds differ."""
        by_model = self.runs.drop(columns="seed").groupby("model", sort=False)
        models = by_model.mean().assign(seeds=by_model.size())
        deviations = by_model.std().filter(self.standings.main_metrics).add_suffix("_sd").dropna(axis=1, how="all")
        baselines = {
            name: seeds[0].metrics for name, seeds in self.standings.results.items() if name not in models.index
        }
        means = pd.concat([models, pd.DataFrame.from_dict(baselines, orient="index")])
        return means.filter(self._columns()).join(deviations).rename_axis("model")

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Paired differences with 95% intervals, against the first model, the simplest baseline and the best one."""
        rows = []
        for metric in self.standings.main_metrics:
            for against in dict.fromkeys(self.standings.references(metric).values()):
                rows += self.standings.differences(metric, against)
        return pd.DataFrame(rows, columns=list(Difference._fields))

    @cached_property
    def verdict(self) -> str:
        """One sentence on which method is best at each task, and how surely."""
        return write_verdict(self.standings)

    def table(self) -> pd.DataFrame:
        """Return the means, with the differences beside them as `auc_vs_first`, `auc_vs_baseline_low` and so on."""
        table = self.means.copy()
        differences = self.differences.set_index("model")
        for metric in self.standings.main_metrics:
            for role, against in self.standings.references(metric).items():
                rows = differences[(differences["figure"] == metric) & (differences["against"] == against)]
                table[f"{metric}_vs_{role}"] = rows["difference"]
                table[f"{metric}_vs_{role}_low"] = rows["low"]
                table[f"{metric}_vs_{role}_high"] = rows["high"]
        return table.dropna(axis=1, how="all").round(6).reset_index()

    def blocks(self) -> dict[str, pd.DataFrame]:
        """Return the means as text, in a few narrow tables by their titles."""
        blocks = {}
        for title, columns in self._column_blocks().items():
            block = self.means.filter(columns).dropna(how="all")
            if block.size:
                blocks[title] = block.apply(_format_column).rename_axis(None)
        return blocks

    def warnings(self) -> list[str]:
        """Return a sentence for each reason to read the results with care."""
        warnings = [f"{name} failed: {reason}" for name, reason in self.failures.items()]
        if self.interrupted:
            warnings.append("Interrupted, so only the runs that had finished are compared.")
        for name, runs in self.standings.runs.items():
            stopped = [run.training for run in runs if run.training["cut_short"]]
            if stopped:
                cause = "An interruption" if stopped[0].get("interrupted") else "--minutes"
                epoch = max(len(stopped[0]["losses"]), 1)
                warnings.append(f"{cause} cut the training of {name} short, in epoch {epoch}, so it may do better.")
        if self.standings.plan.split == VALID_FILE:
            warnings.append(SCORED_ON_VALIDATION)
        return warnings

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints. A metric that does not apply is absent."""
        return {
            "data": self.standings.plan.data,
            "split": self.standings.plan.split,
            "verdict": self.verdict,
            "means": to_records(self.means.reset_index()),
            "differences": to_records(self.differences),
            "runs": to_records(self.runs),
            "failures": self.failures,
            "interrupted": self.interrupted,
        }

    def text(self) -> str:
        """Return the tables as text for a terminal."""
        parts = [block.to_string() for block in self.blocks().values()]
        for title, table in self._difference_tables().items():
            parts.append(f"{title}\n{table.to_string(float_format='{:+.4f}'.format)}")
        return "\n\n".join(parts)

    def _column_blocks(self) -> dict[str, list[str]]:
        cutoffs = self.standings.plan.cutoffs
        blocks = {}
        for cutoff in cutoffs:
            suffix = f", top {cutoff}" if len(cutoffs) > 1 else ""
            for title, metrics in RANKING_BLOCKS.items():
                blocks[title + suffix] = name_metrics(metrics, cutoff)
        return blocks | {self.standings.outcome or "Likes": LIKE_BLOCK, "Cost": list(COST_FORMATS)}

    def _columns(self) -> list[str]:
        return [column for block in self._column_blocks().values() for column in block]

    def _difference_tables(self) -> dict[str, pd.DataFrame]:
        tables = {}
        for (metric, against), rows in self.differences.groupby(["figure", "against"], sort=False):
            title = f"{metric} minus that of {against}, with 95% intervals"
            tables[title] = rows.set_index("model").rename_axis(None).drop(columns=["figure", "against"])
        return tables

    def __repr__(self) -> str:
        return "\n".join([self.text(), "", *self.warnings(), self.verdict])

    def _repr_html_(self) -> str:
        return notebook.render_comparison(self.verdict, self.warnings(), self.blocks(), self._difference_tables())


def to_records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """Return a dictionary for each row, without its missing values."""
    return [row.dropna().to_dict() for _, row in frame.iterrows()]


def _format_column(column: "pd.Series[float]") -> "pd.Series[str]":
    number_format = COST_FORMATS.get(str(column.name), METRIC_FORMAT)
    return column.map(lambda value: "" if pd.isna(value) else format(value, number_format))
