"""From a problem to a ranker: train, stop early, calibrate, test, and refit on all events."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit

from nextlike.api.problem import Problem
from nextlike.api.training_data import TrainingData
from nextlike.data.fields import Array
from nextlike.data.splits import TEST, TRAIN, VALIDATION, default_rule, split
from nextlike.evaluation import evaluate
from nextlike.evaluation.calibration import Calibrating, find_shift, fit_blend, like_calibration
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.importance import permutation_importance
from nextlike.evaluation.metrics import Metrics
from nextlike.models.base import LIKE, NEXT, Model
from nextlike.models.ensemble import build_model
from nextlike.ranking.blend import Blend
from nextlike.ranking.ranker import Ranker
from nextlike.training.device import use_device
from nextlike.training.loop import Curve, Deadline, Hooks, Trainer
from nextlike.training.machine import reuse_freed_memory
from nextlike.training.process_group import SINGLE_PROCESS, ProcessGroup

TRAINING_SHARE = 0.72  # of the time that a deadline leaves for steps; the rest is the refit's
MATCHED_SHARE = 0.3  # of the events tell the real rate of likes, with those that would validate
SAVING_SHARE = 0.3  # of the time that counting takes, since both grow with the log

OnProgress = Callable[[str, float, float], None]  # the stage, epochs done, and the most epochs in it
OnTest = Callable[[Ranker, Holdout, evaluate.Answers], None]


class Outcome(NamedTuple):
    ranker: Ranker
    curve: Curve
    test: Metrics
    baselines: dict[str, Metrics]
    importance: list[float]  # for each context column


@dataclass
class Learner:
    problem: Problem
    part: Array  # TRAIN, VALIDATION or TEST for each event
    kind: type[Model]
    settings: Any
    seed: int = 0
    deadline: float = math.inf
    on_progress: OnProgress = lambda stage, done, total: None
    on_test: OnTest = lambda ranker, test, answers: None  # the model before it sees the test events
    validation_only: bool = False  # stop before calibrating, testing and refitting
    on_start: Callable[[Trainer], None] = lambda trainer: None  # the moment to restore a checkpoint
    on_epoch: Callable[[Trainer], None] = lambda trainer: None  # after each whole epoch and its validation
    on_pause: Callable[[Trainer], None] = lambda trainer: None  # within an epoch, where it could be taken up again
    interrupted: Callable[[], bool] = bool  # once true, no more steps are taken
    processes: ProcessGroup = SINGLE_PROCESS
    calibrating: Calibrating = Calibrating.ONCE

    def learn(self) -> Outcome:
        reuse_freed_memory()
        with use_device(self.settings.device, self.seed, self.processes) as device:
            return self._learn(device)

    def _learn(self, device: torch.device) -> Outcome:
        began, settings, rng = time.monotonic(), self.settings, np.random.default_rng(self.seed)
        self.on_progress("Counting", 0, 0)
        counted = self._counted(TRAIN)
        model = build_model(self.kind, settings, self.problem.sizes).to(device)
        model.describe_items(self.problem.item_fields)
        counting = time.monotonic() - began
        counted.show(model, rng)
        trainer = Trainer(model, self.seed, self.interrupted, self.processes)
        validation = self.problem.validation(self.part, self.kind)

        def stop(validating: float) -> float:
            # Two more counts and a save follow. Calibrating and testing take about as long as ten validations.
            return began + TRAINING_SHARE * (self.deadline - began - 2.5 * counting - 10 * validating)

        self._train(trainer, counted, validation, stop)
        if self.validation_only:
            return Outcome(counted.ranker(model), trainer.curve, {}, {}, [])

        self.on_progress("Calibrating and testing", 0, 0)
        blend, calibration = self._calibrated(counted, model, validation)
        importance = permutation_importance(counted.ranker(model, blend, calibration), validation)
        known_items = counted.statistics.item_counts > 0
        del counted  # a large log's counts are too large to hold twice
        figures, baselines = self._tested(model, blend, calibration, rng)

        everything = self._counted(TEST)
        everything.show(model, rng)
        refit = partial(self._refit, trainer, everything, self.deadline - SAVING_SHARE * counting)
        if self.calibrating == Calibrating.AFTER_REFIT and LIKE in model.learns:
            refit()
            calibration = self._match_real_rate(everything.ranker(model))
        elif self.calibrating == Calibrating.THROUGH_REFIT and evaluate.judges_likes(model, validation):
            # The refit trains on every label, so none is left to calibrate on. The rate before it is kept.
            asked = validation.as_future(known_items)
            rate = expit(evaluate.like_logits(everything.ranker(model, None, calibration), asked)).mean()
            refit()
            calibration = _match_rate(everything.ranker(model, None, calibration), asked, float(rate))
        else:
            refit()
        return Outcome(
            everything.ranker(model.cpu(), blend, calibration), trainer.curve, figures, baselines, importance
        )

    def _train(self, trainer: Trainer, counted: TrainingData, validation: Holdout, stop: Deadline) -> None:
        def validate(average: Model) -> float:
            return evaluate.validation_figure(counted.ranker(average), validation)

        trainer.begin()
        self.on_start(trainer)
        trainer.train(
            counted.make_sampler(trainer, self.problem),
            validate if evaluate.can_judge(trainer.model, validation) else None,
            stop,
            Hooks(self._reporter("Training", self.settings.epochs), self.on_pause, self.on_epoch),
            evaluate.validation_noise(trainer.model, validation),
        )

    def _refit(self, trainer: Trainer, everything: TrainingData, deadline: float) -> None:
        epochs = math.ceil(self.settings.refit * trainer.curve.best_epoch)
        if epochs:
            data = everything.make_sampler(trainer, self.problem)
            trainer.refit(data, epochs, deadline, self._reporter("Refitting on all events", epochs))

    def _match_real_rate(self, ranker: Ranker) -> tuple[float, float]:
        """On events held out as the default split does. The model has trained on them, so only the intercept is set."""
        problem, histories = self.problem, self.problem.histories
        rule = default_rule(histories, ordered=problem.ordered, calendar=problem.calendar, table=False, outcomes=True)
        part = split(histories.events, replace(rule, amount=MATCHED_SHARE)).clip(max=VALIDATION)
        counts = problem.up_to(part, TRAIN).counts(lambda block: block.taken, "item", problem.sizes.items)
        asked = problem.validation(part, self.kind).as_future(counts > 0)
        labels = asked.labelled.label
        if not 0 < np.count_nonzero(labels) < len(labels):
            return ranker.calibration
        return _match_rate(ranker, asked, float(labels.mean()))

    def _tested(
        self, model: Model, blend: Blend | None, calibration: tuple[float, float], rng: np.random.Generator
    ) -> tuple[Metrics, dict[str, Metrics]]:
        counted, test = self._counted(VALIDATION), self.problem.test(self.part)
        counted.show(model, rng)
        ranker = counted.ranker(model, blend, calibration)
        answers, baselines = evaluate.judge(ranker, test, counted.memory)
        self.on_test(ranker, test, answers)
        return answers.figures, baselines

    def _reporter(self, stage: str, epochs: int) -> Callable[[float], None]:
        return lambda done: self.on_progress(stage, done, epochs)

    def _counted(self, last_part: int) -> TrainingData:
        return TrainingData.of(self.problem, self.problem.up_to(self.part, last_part), self.kind)

    def _calibrated(
        self, counted: TrainingData, model: Model, validation: Holdout
    ) -> tuple[Blend | None, tuple[float, float]]:
        ranker, blend, calibration = counted.ranker(model), None, (1.0, 0.0)
        if model.fixed_blend:
            blend = Blend.fixed(model.fixed_blend)
        elif model.uses_memory and NEXT in model.learns:
            blend = fit_blend(replace(ranker, memory=counted.memory), validation)
        if self.calibrating != Calibrating.AFTER_REFIT and evaluate.judges_likes(model, validation):
            calibration = like_calibration(evaluate.like_logits(ranker, validation), validation.labelled.label)
        return blend, calibration


def _match_rate(ranker: Ranker, asked: Holdout, rate: float) -> tuple[float, float]:
    """The ranker's calibration, with the intercept at which its mean like of these events is `rate`."""
    slope, intercept = ranker.calibration
    return slope, intercept + find_shift(evaluate.like_logits(ranker, asked), rate)
