"""One model trained with one seed: what is kept of it, in memory and on disk."""

import copy
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.judge import Answers
from nextlike.experiments.portrait import portrait
from nextlike.io.model_file import read_model, write_model
from nextlike.ranking.ranker import Ranker
from nextlike.recommender.console import note
from nextlike.recommender.fitted import Recommender
from nextlike.recommender.fitting import FitOptions, train
from nextlike.recommender.isolation import isolate
from nextlike.recommender.plan import Plan
from nextlike.training.team import ALONE, Team


@dataclass(frozen=True)
class Run:
    answers: Answers
    costs: dict[str, float]
    training: dict[str, Any]  # the seed, the curves and the best epoch
    portrait: dict[str, Any]

    def save(self, path: Path) -> None:
        arrays = self.answers._asdict()
        write_model(path, vars(self) | {"answers": arrays.pop("figures")}, arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        description, arrays = read_model(path)
        return cls(Answers(description.pop("answers"), **arrays), **description)


@isolate
def trained_and_examined(plan: Plan, options: FitOptions, began: float, team: Team = ALONE) -> tuple[Recommender, Run]:
    """The run describes a copy of the model as it was tested, so that examining takes none of its minutes."""
    started, tested = time.monotonic(), []

    def keep(ranker: Ranker, test: Holdout, answers: Answers) -> None:
        tested.append((replace(ranker, model=copy.deepcopy(ranker.model)), test, answers, time.monotonic() - started))

    fitted = train(plan, options, began, keep, team)
    [(ranker, test, answers, seconds)], facts = tested, fitted.inspect()
    costs = {
        "seconds": round(seconds, 2),
        "parameters": facts["parameters"],
        "epochs": len(facts["training"]["losses"]),
    }
    shown = {"importance": facts.get("importance", {})}
    try:
        shown |= portrait(ranker, test, plan.codec)
    except Exception as error:  # the training and its figures are worth more than the pictures
        note([f"a report will lack the examples, tail and filter of {plan.model}: {type(error).__name__}: {error}"])
    return fitted, Run(answers, costs, facts["training"], shown)
