"""Held-out figures as the user gets them."""

from typing import Any

import pandas as pd

SHOWN = ("hr@10", "ndcg@10", "precision@10", "recall@10", "repeat_hits@10", "new_hits@10", "coverage@10")
SHOWN_FOR_LIKES = ("auc", "logloss", "accuracy", "ece")
DECIDING = ("ndcg@10", "auc", "accuracy")  # a baseline is compared on the first of these that it has


class Evaluation(dict[str, Any]):
    """The object that `--json` prints: "model", "data", "seconds", "split", "test" and "baselines"."""

    def table(self) -> pd.DataFrame:
        """A row for the model and one for each baseline."""
        rows = {self["model"]: self.get("test", {}), **self.get("baselines", {})}
        columns = [name for name in SHOWN + SHOWN_FOR_LIKES if name in self.get("test", {})]
        frame = pd.DataFrame(list(rows.values()), columns=columns).round(4)
        frame.insert(0, "model", list(rows))
        return frame

    def verdicts(self) -> list[str]:
        """A sentence for each baseline that beats the model."""
        test = self.get("test")
        if not test:
            return ["No events could be held out, so the model cannot be judged."]
        sentences = []
        for name, figures in self.get("baselines", {}).items():
            metric = next((each for each in DECIDING if each in figures and each in test), None)
            if metric and figures[metric] > test[metric]:
                sentences.append(
                    f"{self['model']} loses to the baseline {name} on {metric}: "
                    f"{test[metric]:.4f} against {figures[metric]:.4f}."
                )
        return sentences

    def __repr__(self) -> str:
        table = [self.table().to_string(index=False, na_rep="")] if self.get("test") else []
        return "\n".join([*table, *self.verdicts()])
