"""Held-out figures as the user gets them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from nextlike.parsing.findings import counted

# Printed one below the other, so that each fits 80 columns.
BLOCKS = (
    ("hr@10", "ndcg@10", "precision@10", "recall@10", "coverage@10"),
    ("repeat_hits@10", "new_hits@10"),
    ("auc", "logloss", "accuracy", "ece"),
)
FEWEST_TO_JUDGE = 10
DECIDING = ("ndcg@10", "auc", "accuracy")  # a baseline is compared on the first of these that it has


def in_words(data: dict[str, int]) -> str:
    return ", ".join(counted(count, plural.removesuffix("s")) for plural, count in data.items())


class Evaluation(dict[str, Any]):
    """The object that `--json` prints: "model", "data", "seconds", "split", "test" and "baselines"."""

    notes: Sequence[str] = ()  # of the call that made it; the model file does not keep them

    def table(self) -> pd.DataFrame:
        """A row for the model and one for each baseline."""
        rows = {self["model"]: self.get("test", {}), **self.get("baselines", {})}
        columns = [name for block in BLOCKS for name in block if name in self.get("test", {})]
        frame = pd.DataFrame(list(rows.values()), columns=columns).round(4)
        frame.insert(0, "model", list(rows))
        return frame

    def verdicts(self) -> list[str]:
        """A sentence if the test is too small, and one for each baseline that beats the model."""
        test = self.get("test")
        if not test:
            return ["No events could be held out, so the model cannot be judged."]
        sentences = []
        if test["n"] < FEWEST_TO_JUDGE:
            size = counted(test["n"], "user" if "ndcg@10" in test else "label")
            sentences.append(f"The test has only {size}, so the model cannot be judged by it.")
        for name, figures in self.get("baselines", {}).items():
            metric = next((each for each in DECIDING if each in figures and each in test), None)
            if metric and figures[metric] > test[metric]:
                sentences.append(
                    f"{self['model']} loses to the baseline {name} on {metric}: "
                    f"{test[metric]:.4f} against {figures[metric]:.4f}."
                )
        return sentences

    def text(self) -> str:
        """The table, for a terminal."""
        table = self.table().set_index("model").rename_axis(None)
        blocks = (table.filter(block).dropna(how="all") for block in BLOCKS)
        return "\n\n".join(each.to_string(na_rep="", float_format="{:.4f}".format) for each in blocks if each.size)

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.text(), *self.verdicts()]))
