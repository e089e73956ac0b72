"""Held-out metrics and counts as the user gets them."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from nextlike.api import notebook
from nextlike.api.question_words import describe_question
from nextlike.parsing.findings import format_count

# The columns of the table. In a terminal the blocks stand one below the other, so that each fits 80 columns.
RANKING_BLOCKS = (  # at each cut-off
    ("hr", "ndcg", "precision", "recall", "coverage"),
    ("mrr", "map", "repeat_hits", "new_hits"),
)
LIKE_BLOCK = ("auc", "logloss", "accuracy", "ece")
MIN_TEST_SIZE = 10  # users or labels; with fewer, nothing is concluded

# The values of "split" where the user gave files.
VALID_FILE = "valid-file"
TEST_FILE = "test-file"
BOTH_FILES = "valid-and-test-files"
SCORED_ON_VALIDATION = (
    "These figures are from the --valid file, which also chose the epoch and the calibration, so they are "
    "optimistic. For fair ones, add --test."
)


def in_words(data: dict[str, int]) -> str:
    """Turn {"events": 1200, "users": 1} into "1,200 events, 1 user"."""
    return ", ".join(format_count(count, plural.removesuffix("s")) for plural, count in data.items())


def describe_update(report: dict[str, Any]) -> str:
    """Say in a sentence what an update did."""
    if not report["changed"]:
        return "Nothing to add or to learn: the model is as it was."
    unit, count = next(iter(report["data"].items()))
    added = [format_count(count, f"new {unit.removesuffix('s')}")]
    added += [
        format_count(number, f"new {name.removesuffix('s')}") for name, number in report["added"].items() if number
    ]
    clauses = [", ".join(added)]
    if report["known"]:
        clauses.append(f"{report['known']:,} already known")
    if report["revised"]:
        clauses.append(f"{report['revised']:,} revised")
    clauses.append("trained" if report["trained"] else "not trained")
    return "; ".join(clauses) + "."


def name_metrics(metrics: Iterable[str], cutoff: int) -> list[str]:
    """Turn ("hr", "ndcg") and 5 into ["hr@5", "ndcg@5"]."""
    return [f"{metric}@{cutoff}" for metric in metrics]


class Evaluation(dict[str, Any]):
    """A model's held-out metrics beside those of the simple baselines.

    It is the dictionary that `--json` prints, with the keys "model", "data", "seconds", "split", "test" and
    "baselines", and "questions" if the log supports more than the next item. It prints as a table, followed by any
    verdicts.

    Example:
        model = nextlike.fit("ratings.csv", k=[5, 20])
        model.evaluation["test"]["ndcg@5"]
        model.evaluation.table()
    """

    notes: Sequence[str] = ()  # of the call that made it; the model file does not keep them

    def table(self) -> pd.DataFrame:
        """Return the main metrics, with a row for the model and one for each baseline."""
        test = self.get("test", {})
        rows = {self["model"]: test, **self.get("baselines", {})}
        columns = [name for block in self._column_blocks() for name in block if name in test]
        # Last, since scripts read the other columns by position.
        columns.sort(key=lambda name: name.startswith(("mrr@", "map@")))
        table = pd.DataFrame(list(rows.values()), columns=columns).round(4)
        table.insert(0, "model", list(rows))
        return table

    def verdicts(self) -> list[str]:
        """Return a sentence if the test is too small or not fair, and one for each baseline that beats the model."""
        test = self.get("test")
        if not test and self.get("questions"):
            return ["No next item could be held out, so only the other questions are judged."]
        if not test:
            return ["No events could be held out, so the model cannot be judged."]
        cutoffs = self._cutoffs()
        sentences = []
        if self.get("split") == VALID_FILE:
            sentences.append(SCORED_ON_VALIDATION)
        if test["n"] < MIN_TEST_SIZE:
            size = format_count(test["n"], "user" if cutoffs else "label")
            sentences.append(f"The test has only {size}, so the model cannot be judged by it.")
        # A baseline is compared on the first of these that it has.
        deciding = [f"ndcg@{cutoff}" for cutoff in cutoffs] + ["auc", "accuracy"]
        for name, baseline in self.get("baselines", {}).items():
            metric = next((metric for metric in deciding if metric in baseline and metric in test), None)
            if metric and baseline[metric] > test[metric]:
                sentences.append(
                    f"{self['model']} loses to the baseline {name} on {metric}: "
                    f"{test[metric]:.4f} against {baseline[metric]:.4f}."
                )
        return sentences

    def text(self) -> str:
        """Return the table as text for a terminal."""
        return "\n\n".join(block.to_string(na_rep="", float_format="{:.4f}".format) for block in self._blocks())

    def questions_text(self) -> str:
        """Return a line for each further question that was scored, which says so if the simple method wins."""
        questions = self.get("questions", {})
        width = max(map(len, questions), default=0)
        return "\n".join(f"{name:<{width}}  {describe_question(name, score)}" for name, score in questions.items())

    def _cutoffs(self) -> list[int]:
        return [int(name.removeprefix("ndcg@")) for name in self.get("test", {}) if name.startswith("ndcg@")]

    def _column_blocks(self) -> list[list[str]]:
        ranking = [name_metrics(block, cutoff) for cutoff in self._cutoffs() for block in RANKING_BLOCKS]
        return [*ranking, list(LIKE_BLOCK)]

    def _blocks(self) -> list[pd.DataFrame]:
        """The table in narrow pieces, each with only the rows that have a value."""
        table = self.table().set_index("model").rename_axis(None)
        blocks = [table.filter(columns).dropna(how="all") for columns in self._column_blocks()]
        return [block for block in blocks if block.size]

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.text(), *self.verdicts(), self.questions_text()]))

    def _repr_html_(self) -> str:
        return notebook.render_evaluation(self._blocks(), [*self.verdicts(), *self.questions_text().splitlines()])
