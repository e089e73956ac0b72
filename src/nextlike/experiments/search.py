"""The trials of a study. Each trains as `fit` does, and ends before anything is tested."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState

from nextlike.api.callbacks import Epoch, InternalCallback
from nextlike.api.learning import TrainingRun
from nextlike.api.plan import Plan
from nextlike.errors import NextlikeError
from nextlike.sources.console import say

MOST_FAILURES = 5  # with no success; by then the cause is not a setting that is being varied
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}

Row = dict[str, Any]


class OutOfTime(Exception):
    """A trial cut short could not be repeated by `fit`, so it does not count."""


class _WatchTrial(InternalCallback):
    """Reports each epoch to Optuna, and ends the trial if it is pruned or the search is out of time."""

    def __init__(self, trial: optuna.Trial, deadline: float, max_epochs: int, *, may_prune: bool) -> None:
        self.scores: list[float] = []  # on the validation events, for each epoch
        self._trial = trial
        self._deadline = deadline
        self._max_epochs = max_epochs
        self._may_prune = may_prune

    def on_progress(self, stage: str, epochs_done: float, max_epochs: float) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def on_epoch(self, epoch: Epoch) -> None:
        if not epoch.validation:
            return
        self.scores.append(epoch.validation["score"])
        self._trial.report(max(self.scores), epoch.number)  # the best so far, which is what early stopping keeps
        if self._may_prune and epoch.number < self._max_epochs and self._trial.should_prune():
            raise optuna.TrialPruned


@dataclass
class Search:
    study: optuna.Study
    plan: Plan
    space: dict[str, BaseDistribution]
    seed: int
    deadline: float
    quiet: bool

    def go_on(self, most_trials: int | None) -> None:
        if not any(row["defaults"] for row in self.trials()) and not self.study.get_trials(states=[TrialState.WAITING]):
            self.study.enqueue_trial(
                {name: getattr(self.plan.settings, name) for name in self.space}, {"defaults": True}
            )
        with suppress(OutOfTime):
            while time.monotonic() < self.deadline and len(rows := self.trials()) < (most_trials or math.inf):
                if len(rows) >= MOST_FAILURES and all(row["state"] == "failed" for row in rows):
                    return
                self._try(self.study.ask(self.space))

    def trials(self) -> list[Row]:
        """Those that came to an end: complete, pruned or failed."""
        return [trial.user_attrs["row"] for trial in self.study.get_trials(deepcopy=False) if "row" in trial.user_attrs]

    def _try(self, trial: optuna.Trial) -> None:
        began, is_default, row = time.monotonic(), "defaults" in trial.user_attrs, Row()
        values = {name: value if is_default else _short(value) for name, value in trial.params.items()}
        try:
            row = {"trial": trial.number, "defaults": is_default} | self._outcome(trial, values, is_default)
            trial.set_user_attr("row", row | {"seconds": round(time.monotonic() - began, 2), "settings": values})
        finally:
            state = STATES.get(row.get("state", ""), TrialState.FAIL)
            self.study.tell(trial, row["validation"] if state == TrialState.COMPLETE else None, state)
        if not self.quiet:
            result = row["error"] if "error" in row else f"validation {row['validation']:.4f}"
            settings = "the defaults" if is_default else " ".join(f"{name}={value}" for name, value in values.items())
            say(f"Trial {trial.number} {row['state']}: {result} ({settings})")

    def _outcome(self, trial: optuna.Trial, values: dict[str, Any], is_default: bool) -> Row:
        plan = replace(self.plan, settings=replace(self.plan.settings, **values))
        watcher = _WatchTrial(trial, self.deadline, plan.settings.epochs, may_prune=not is_default)
        try:
            curve = TrainingRun(plan, seed=self.seed, callbacks=[watcher], validation_only=True).run().curve
        except optuna.TrialPruned:
            return {"state": "pruned", "validation": max(watcher.scores), "epochs": len(watcher.scores)}
        except (NextlikeError, RuntimeError, MemoryError) as error:  # divergence, or too large a model
            return {"state": "failed", "error": str(error)}
        if not curve.losses:
            raise NextlikeError(f"{plan.model} only counts, so it has nothing to tune. Choose another --model.")
        if not watcher.scores:
            raise NextlikeError("No events can be held out to validate on. Give more data, or choose a --split.")
        return {"state": "complete", "validation": max(watcher.scores), "epochs": len(watcher.scores)}


def _short(value: Any) -> Any:
    """Three digits, for a command that a person can read."""
    return float(f"{value:.3g}") if isinstance(value, float) else value
