"""The trials of a search. Each trains as `fit` does, and ends before anything is tested."""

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

MAX_FAILURES = 5  # with no success; by then the cause is not a setting that is being varied
OPTUNA_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}

Row = dict[str, Any]  # one trial, as in `Tuning.trials`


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
    """Adds trials to a study, until the `time.monotonic()` of `deadline`."""

    study: optuna.Study
    plan: Plan
    space: dict[str, BaseDistribution]
    seed: int
    deadline: float
    quiet: bool

    def run(self, max_trials: int | None) -> None:
        """Run trials, the defaults first, until time is up or the study holds `max_trials`."""
        self._enqueue_defaults()
        with suppress(OutOfTime):
            while self._should_continue(max_trials):
                self._run_trial(self.study.ask(self.space))

    def list_trials(self) -> list[Row]:
        """Return the trials that came to an end: complete, pruned or failed."""
        return [trial.user_attrs["row"] for trial in self.study.get_trials(deepcopy=False) if "row" in trial.user_attrs]

    def _enqueue_defaults(self) -> None:
        already_tried = any(row["defaults"] for row in self.list_trials())
        already_queued = bool(self.study.get_trials(states=[TrialState.WAITING]))
        if not (already_tried or already_queued):
            defaults = {name: getattr(self.plan.settings, name) for name in self.space}
            self.study.enqueue_trial(defaults, user_attrs={"defaults": True})

    def _should_continue(self, max_trials: int | None) -> bool:
        rows = self.list_trials()
        has_enough = max_trials is not None and len(rows) >= max_trials
        is_hopeless = len(rows) >= MAX_FAILURES and all(row["state"] == "failed" for row in rows)
        return time.monotonic() < self.deadline and not has_enough and not is_hopeless

    def _run_trial(self, trial: optuna.Trial) -> None:
        began = time.monotonic()
        is_default = "defaults" in trial.user_attrs
        values = {name: value if is_default else _round(value) for name, value in trial.params.items()}
        row: Row = {"trial": trial.number, "defaults": is_default, "state": "failed"}
        try:
            row |= self._train(trial, values, is_default)
            row |= {"seconds": round(time.monotonic() - began, 2), "settings": values}
            trial.set_user_attr("row", row)
        finally:  # also after Ctrl-C, or the study would hold a trial that runs for ever
            score = row["validation"] if row["state"] == "complete" else None
            self.study.tell(trial, score, OPTUNA_STATES[row["state"]])
        if not self.quiet:
            result = row["error"] if "error" in row else f"validation {row['validation']:.4f}"
            settings = "the defaults" if is_default else " ".join(f"{name}={value}" for name, value in values.items())
            say(f"Trial {trial.number} {row['state']}: {result} ({settings})")

    def _train(self, trial: optuna.Trial, values: dict[str, Any], is_default: bool) -> Row:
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


def _round(value: Any) -> Any:
    """Round a float to three digits, for a command that a person can read."""
    return float(f"{value:.3g}") if isinstance(value, float) else value
