"""From a problem to a ranker: train, stop early, calibrate, test, and refit on all events."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from nextlike.data.cohort import Cohort
from nextlike.data.epochs import Epochs, RowEpochs, WindowEpochs
from nextlike.data.fields import Array
from nextlike.data.splits import TEST, TRAIN, VALIDATION, VALIDATION_USERS
from nextlike.data.statistics import Statistics
from nextlike.evaluation import judge
from nextlike.evaluation.calibration import fitted_blend, like_calibration
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.importance import permutation_importance
from nextlike.evaluation.metrics import Figures
from nextlike.models.base import NEXT, Model
from nextlike.ranking.blend import Blend
from nextlike.ranking.memory import Memory
from nextlike.ranking.ranker import Ranker
from nextlike.recommender.problem import Problem
from nextlike.training.loop import Curve, Trainer
from nextlike.training.machine import chosen_device, reuse_freed_memory

VALIDATION_LABELS = 100_000
TRAINING_SHARE = 0.72  # of the time that a deadline leaves for steps; the rest is the refit's

OnProgress = Callable[[str, float, float], None]  # the stage, epochs done, and the most epochs in it


class Outcome(NamedTuple):
    ranker: Ranker
    curve: Curve
    test: Figures
    baselines: dict[str, Figures]
    importance: list[float]  # for each context column


class Counted(NamedTuple):
    """Some of the events, with their counts."""

    cohort: Cohort
    statistics: Statistics
    memory: Memory | None

    def ranker(self, model: Model, blend: Blend | None = None, calibration: tuple[float, float] = (1, 0)) -> Ranker:
        return Ranker(model, self.statistics, self.memory if blend else None, blend, calibration)


@dataclass
class Learner:
    problem: Problem
    part: Array  # TRAIN, VALIDATION or TEST for each event
    kind: type[Model]
    settings: Any
    seed: int = 0
    deadline: float = math.inf
    on_progress: OnProgress = lambda stage, done, total: None
    on_test: Callable[[Ranker, Holdout], None] = lambda ranker, test: None  # the model before it sees the test events

    def learn(self) -> Outcome:
        reuse_freed_memory()
        with torch.random.fork_rng():
            torch.manual_seed(self.seed)
            return self._learn()

    def _learn(self) -> Outcome:
        began, settings = time.monotonic(), self.settings
        self.on_progress("Counting", 0, 0)
        model = self.kind(settings, self.problem.sizes).to(chosen_device(settings.device))
        model.describe_items(self.problem.item_fields)
        training = self._counted(TRAIN)
        counting = time.monotonic() - began
        trainer = Trainer(model, np.random.default_rng(self.seed))
        data = self._start(trainer, training)
        validation = self._holdout(training, VALIDATION).sample(VALIDATION_USERS, VALIDATION_LABELS)

        def validate(average: Model) -> float:
            return judge.validation_figure(training.ranker(average), validation)

        def stop(validating: float) -> float:
            # Calibrating and testing, with the baselines, take about as long as ten validations.
            return began + TRAINING_SHARE * (self.deadline - began - 2 * counting - 10 * validating)

        judged = judge.can_judge(model, validation)
        trainer.train(data, validate if judged else None, stop, self._reporter("Training", settings.epochs))

        self.on_progress("Calibrating and testing", 0, 0)
        blend, calibration = self._calibrated(training, model, validation)
        importance = permutation_importance(training.ranker(model, blend, calibration), validation)
        before_test = self._counted(VALIDATION)
        test = self._holdout(before_test, TEST)
        tested = before_test.ranker(model, blend, calibration)
        figures, baselines = judge.judge(tested, test, before_test.memory)
        self.on_test(tested, test)

        everything = self._counted(TEST)
        data = self._start(trainer, everything)
        if epochs := math.ceil(settings.refit * trainer.curve.best_epoch):
            trainer.refit(data, epochs, self.deadline, self._reporter("Refitting on all events", epochs))
        return Outcome(
            everything.ranker(model.cpu(), blend, calibration), trainer.curve, figures, baselines, importance
        )

    def _reporter(self, stage: str, epochs: int) -> Callable[[float], None]:
        return lambda done: self.on_progress(stage, done, epochs)

    def _counted(self, last_part: int) -> Counted:
        problem, cohort = self.problem, self.problem.cohort.where(self.part <= last_part)
        events, items, sequential = cohort.events, problem.sizes.items, self.kind.reads_history
        statistics = Statistics.of(events, items, problem.named_users, reactions=sequential)
        memory = Memory.of(events, items, ordered=problem.ordered, calendar=problem.calendar) if sequential else None
        return Counted(cohort, statistics, memory)

    def _holdout(self, before: Counted, part: int) -> Holdout:
        return Holdout(before.cohort, self.problem.cohort.events[self.part == part], self.problem.sizes.items)

    def _start(self, trainer: Trainer, counted: Counted) -> Epochs:
        """Show the model the counts of these events, and batch them."""
        (cohort, statistics, memory), settings = counted, self.settings
        trainer.model.observe(statistics, memory.neighbours if memory else sparse.csr_array((0, 0)), trainer.rng)
        if not self.kind.reads_history:
            return RowEpochs(cohort, statistics, settings.batch, optional_context=not self.problem.is_table)
        return WindowEpochs(
            cohort, statistics, settings.batch, settings.window, settings.negatives, self.problem.ordered
        )

    def _calibrated(
        self, counted: Counted, model: Model, validation: Holdout
    ) -> tuple[Blend | None, tuple[float, float]]:
        ranker, blend, calibration = counted.ranker(model), None, (1.0, 0.0)
        if model.uses_memory and NEXT in model.learns:
            blend = fitted_blend(replace(ranker, memory=counted.memory), validation)
        if judge.judges_likes(model, validation):
            calibration = like_calibration(judge.like_logits(ranker, validation), validation.labelled.label)
        return blend, calibration
