"""One model trained with one seed: what is kept of it, in memory and on disk."""

import copy
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from nextlike.api.callbacks import InternalCallback
from nextlike.api.fitting import train
from nextlike.api.isolation import isolate
from nextlike.api.plan import Plan
from nextlike.api.recommender import Recommender
from nextlike.evaluation.evaluate import MethodResult
from nextlike.evaluation.holdout import Holdout
from nextlike.experiments.diagnostics import diagnose
from nextlike.options import Options
from nextlike.ranking.ranker import Ranker
from nextlike.sources.console import note
from nextlike.storage.model_file import read_model, write_model
from nextlike.training.process_group import SINGLE_PROCESS, ProcessGroup


@dataclass(frozen=True)
class Run:
    """The results of one training run. The model itself is not kept."""

    result: MethodResult
    costs: dict[str, float]  # seconds, parameters and epochs
    training: dict[str, Any]  # the seed, the curves and the best epoch
    diagnostics: dict[str, Any]  # what the report shows besides the metrics

    def save(self, path: Path) -> None:
        arrays = self.result._asdict()
        metrics = arrays.pop("metrics")
        write_model(path, vars(self) | {"result": metrics}, arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        description, arrays = read_model(path)
        metrics = description.pop("result")
        return cls(MethodResult(metrics, **arrays), **description)


class _KeepTestedModel(InternalCallback):
    """Copies the model as it was tested, so that examining it takes none of the fit's minutes."""

    ranker: Ranker
    test: Holdout
    result: MethodResult
    seconds: float

    def __init__(self) -> None:
        self._started = time.monotonic()

    def on_tested(self, ranker: Ranker, test: Holdout, result: MethodResult) -> None:
        self.ranker = replace(ranker, model=copy.deepcopy(ranker.model))
        self.test = test
        self.result = result
        self.seconds = time.monotonic() - self._started


@isolate
def train_and_examine(
    plan: Plan, options: Options, began: float, processes: ProcessGroup = SINGLE_PROCESS
) -> tuple[Recommender, Run]:
    """Train the model, and return it with the run that describes it as it was tested."""
    tested = _KeepTestedModel()
    fitted = train(plan, options, began, [tested], processes)
    facts = fitted.inspect()
    costs = {
        "seconds": round(tested.seconds, 2),
        "parameters": facts["parameters"],
        "epochs": len(facts["training"]["losses"]),
    }
    diagnostics = {"importance": facts.get("importance", {}), "questions": fitted.evaluation.get("questions", {})}
    try:
        diagnostics |= diagnose(tested.ranker, tested.test, plan.preprocessor, plan.cutoffs[0])
    except Exception as error:  # the training and its metrics are worth more than the pictures
        note([f"a report will lack the examples, tail and filter of {plan.model}: {type(error).__name__}: {error}"])
    training = facts["training"] | {"interrupted": "interrupted" in fitted.evaluation}
    return fitted, Run(tested.result, costs, training, diagnostics)
