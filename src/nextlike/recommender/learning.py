"""From a problem to a ranker: train, stop early, calibrate, test, and refit on all events."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse

from nextlike.data.cohort import Cohort
from nextlike.data.epochs import Epochs, RowEpochs, WindowEpochs
from nextlike.data.fields import Array
from nextlike.data.splits import TEST, TRAIN, VALIDATION, VALIDATION_USERS
from nextlike.data.statistics import Statistics
from nextlike.errors import NextlikeError
from nextlike.evaluation import judge
from nextlike.evaluation.calibration import fitted_blend, like_calibration
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.metrics import Figures
from nextlike.models.base import NEXT, Model
from nextlike.ranking.memory import Memory
from nextlike.ranking.ranker import Ranker
from nextlike.recommender.problem import Problem
from nextlike.training.loop import Curve, Trainer

VALIDATION_LABELS = 100_000
TEST_USERS_IN_A_HURRY = 2_000

OnProgress = Callable[[str, float, float], None]  # the stage, epochs done, and the most epochs in it


@dataclass(frozen=True)
class Outcome:
    ranker: Ranker
    curve: Curve
    test: Figures = field(default_factory=dict)
    baselines: dict[str, Figures] = field(default_factory=dict)


def chosen_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise NextlikeError("device=cuda was set, but PyTorch finds no GPU. Leave the setting out to use the CPU.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@dataclass
class Learner:
    problem: Problem
    part: Array  # TRAIN, VALIDATION or TEST for each event
    kind: type[Model]
    settings: Any
    seed: int = 0
    deadline: float = math.inf
    on_progress: OnProgress = lambda stage, done, total: None

    def learn(self) -> Outcome:
        with torch.random.fork_rng():
            torch.manual_seed(self.seed)
            return self._learn()

    def _learn(self) -> Outcome:
        began, settings = time.monotonic(), self.settings
        self._rng = np.random.default_rng(self.seed)
        model = self.kind(settings, self.problem.sizes).to(chosen_device(settings.device))
        model.describe_items(self.problem.item_fields)
        trainer = Trainer(model, self._rng)
        self.on_progress("Training", 0, settings.epochs)
        ranker, _ = self._counted(Ranker(model, Statistics.of(self._up_to(TRAIN).events[:0], 1, 1)), TRAIN)
        data = self._start_on(ranker, TRAIN)
        validation = self._holdout(VALIDATION).sample(VALIDATION_USERS, VALIDATION_LABELS)

        def validate(average: Model) -> float:
            return judge.validation_figure(Ranker(average, ranker.statistics), validation)

        judged = judge.judges_lists(ranker, validation) or judge.judges_likes(ranker, validation)
        # Counting twice more, calibrating and testing take a few times what the first counting took.
        closing = 5 * (time.monotonic() - began)
        stop = time.monotonic() + 0.7 * (self.deadline - time.monotonic() - closing)
        trainer.train(data, validate if judged else None, stop, self._reporter("Training", settings.epochs))

        self.on_progress("Testing", 0, 0)
        calibrated = self._calibrated(replace(ranker), validation)
        test, baselines = self._tested(calibrated)
        if not settings.refit:
            return Outcome(self._counted(calibrated, TEST)[0], trainer.curve, test, baselines)
        final, _ = self._counted(calibrated, TEST)
        epochs = math.ceil(settings.refit * trainer.curve.best_epoch)
        trainer.refit(self._start_on(final, TEST), epochs, self.deadline, self._reporter("Refitting", epochs))
        return Outcome(replace(final), trainer.curve, test, baselines)

    def _reporter(self, stage: str, epochs: int) -> Callable[[float], None]:
        return lambda done: self.on_progress(stage, done, epochs)

    def _up_to(self, part: int) -> Cohort:
        return self.problem.cohort.where(self.part <= part)

    def _holdout(self, part: int) -> Holdout:
        return Holdout(self._up_to(part - 1), self.problem.cohort.events[self.part == part], self.problem.sizes.items)

    def _counted(self, ranker: Ranker, part: int) -> tuple[Ranker, Memory | None]:
        """The ranker with the counts of the events up to this part."""
        problem, events, model = self.problem, self._up_to(part).events, ranker.model
        statistics = Statistics.of(events, problem.sizes.items, problem.named_users, reactions=model.reads_history)
        self._memory = None
        if model.reads_history:
            self._memory = Memory.of(events, problem.sizes.items, ordered=problem.ordered, calendar=problem.calendar)
        memory = self._memory if model.uses_memory and NEXT in model.learns else None
        return replace(ranker, statistics=statistics, memory=memory), self._memory

    def _start_on(self, ranker: Ranker, part: int) -> Epochs:
        settings, cohort = self.settings, self._up_to(part)
        neighbours = self._memory.neighbours if self._memory else sparse.csr_array((0, 0))
        ranker.model.observe(ranker.statistics, neighbours, self._rng)
        if not ranker.model.reads_history:
            return RowEpochs(cohort, ranker.statistics, settings.batch, optional_context=not self.problem.is_table)
        ordered = self.problem.ordered
        return WindowEpochs(cohort, ranker.statistics, settings.batch, settings.window, settings.negatives, ordered)

    def _calibrated(self, ranker: Ranker, validation: Holdout) -> Ranker:
        if ranker.memory is not None:
            ranker = replace(ranker, blend=fitted_blend(ranker, validation))
        if judge.judges_likes(ranker, validation):
            logits = judge.like_logits(ranker, validation)
            ranker = replace(ranker, calibration=like_calibration(logits, validation.labelled.label))
        return ranker

    def _tested(self, ranker: Ranker) -> tuple[Figures, dict[str, Figures]]:
        test = self._holdout(TEST)
        if self.deadline < math.inf and False:
            test = test.sample(TEST_USERS_IN_A_HURRY, VALIDATION_LABELS)
        ranker, memory = self._counted(ranker, VALIDATION)
        return judge.judge(ranker, test, memory)
