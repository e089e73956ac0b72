"""One training run: train with early stopping, calibrate, test, and refit on all stored events."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit

from nextlike.api.callbacks import Callback, Epoch, InternalCallback, RunInfo
from nextlike.api.cart_fitting import CartFitting
from nextlike.api.controls import make_stored_request
from nextlike.api.counting import Counting
from nextlike.api.effort import FULL_EFFORT, Effort
from nextlike.api.list_fitting import ListFitting, find_newest_time
from nextlike.api.plan import Plan
from nextlike.api.questions import score_questions
from nextlike.api.schedule import Schedule
from nextlike.api.training_data import TrainingData
from nextlike.data.fields import Array
from nextlike.data.splits import TEST, TRAIN, VALIDATION, VALIDATION_USERS, default_rule, split
from nextlike.evaluation import evaluate
from nextlike.evaluation.calibration import Calibrating, find_shift, like_calibration
from nextlike.evaluation.count_share import fit_count_share
from nextlike.evaluation.holdout import VALIDATION_LABELS, Holdout
from nextlike.evaluation.importance import permutation_importance
from nextlike.evaluation.like_stacking import fit_like_stack
from nextlike.evaluation.metrics import Metrics
from nextlike.evaluation.predictions import like_logits
from nextlike.evaluation.validation import validation_metrics, validation_noise
from nextlike.models import get_model_class
from nextlike.models.base import LIKE, Model
from nextlike.models.ensemble import build_model
from nextlike.ranking.like_stack import LikeStack
from nextlike.ranking.ranker import Ranker
from nextlike.runtime.command_line import is_running_command
from nextlike.training.device import use_device
from nextlike.training.loop import Curve, Deadline, Hooks, Trainer
from nextlike.training.process_group import SINGLE_PROCESS, ProcessGroup

RATE_SAMPLE_SHARE = 0.3  # of the events; they and their validation part give the real rate of likes

Calibration = tuple[float, float]  # the slope and the intercept of the like's logit


class Outcome(NamedTuple):
    """What a training run produced."""

    ranker: Ranker
    curve: Curve
    test: Metrics
    baselines: dict[str, Metrics]
    importance: list[float]  # for each context column
    questions: dict[str, dict[str, Any]]
    effort: Effort = FULL_EFFORT  # less than was planned, if the time ran short


class TrainingRun:
    """Carries out a plan.

    Args:
        plan: The data, its split, the model and the settings.
        seed: The random seed.
        deadline: The `time.monotonic()` by which the model should be saved.
        callbacks: Called in this order. `on_end` is left to whoever saves the model.
        interrupted: Once it returns true, no more steps are taken, not even the refit's.
        processes: The processes that train together.
        validation_only: Stop before calibrating, testing and refitting.
    """

    def __init__(
        self,
        plan: Plan,
        *,
        seed: int = 0,
        deadline: float = math.inf,
        callbacks: Sequence[Callback] = (),
        interrupted: Callable[[], bool] = bool,
        processes: ProcessGroup = SINGLE_PROCESS,
        validation_only: bool = False,
    ) -> None:
        self.plan = plan
        self.problem = plan.problem
        self.settings = plan.settings
        self.model_class = get_model_class(plan.model)
        self.seed = seed
        self.deadline = deadline
        self.processes = processes
        self.validation_only = validation_only
        self._callbacks = callbacks
        self._internal_callbacks = [callback for callback in callbacks if isinstance(callback, InternalCallback)]
        self._interrupted = interrupted
        self._stop_requested = False  # by a callback
        self._reported_epochs = 0
        self._validation_metrics: Metrics = {}  # of the latest epoch
        self._questions: dict[str, dict[str, Any]] = {}

    def run(self) -> Outcome:
        """Train the model and, unless `validation_only`, calibrate, test and refit it."""
        self._report_start()
        with use_device(self.settings.device, self.seed, self.processes, model_class=self.model_class) as device:
            return self._run_on(device)

    def _run_on(self, device: torch.device) -> Outcome:
        rng = np.random.default_rng(self.seed)
        self._report_progress("Counting")
        model = build_model(self.model_class, self.settings, self.problem.sizes).to(device)
        model.describe_items(self.problem.item_fields)
        counting = Counting(self.plan, model, rng)
        # A program wants the model in every process. The command line saves the leader's.
        leader_finishes = self.processes.broadcast(is_running_command())
        if leader_finishes and not self.processes.is_leader:
            return self._take_steps_only(model, counting)
        schedule = Schedule(self.plan, model, self.deadline, SINGLE_PROCESS if leader_finishes else self.processes)
        data = counting.count(TRAIN, schedule.effort)
        schedule.end_counting()
        trainer = Trainer(model, self.seed, self._should_stop, self.processes)
        validation = self.problem.validation(self.plan.part, self.model_class)
        self._train(trainer, data, validation, schedule.find_training_deadline)
        if self.validation_only:
            return Outcome(data.ranker(model), trainer.curve, test={}, baselines={}, importance=[], questions={})

        self._report_progress("Calibrating and testing")
        schedule.begin_learning()
        lists = ListFitting(self.plan, model)
        lists.fit_on_validation(data, schedule.effort)
        blend = lists.blend
        carts = CartFitting(self.plan, model, self.seed)
        carts.fit_on_validation(data.ranker(model, blend), schedule.effort)
        calibration, stack = self._calibrate(data, model, validation)
        importance = permutation_importance(data.ranker(model, blend, calibration, stack), validation)
        known_items = data.statistics.item_counts > 0
        del data  # a large log's counts are too large to hold twice
        schedule.end_learning()
        # Stored events are tested before the refit trains on them. A test file scores the finished model.
        tests_finished_model = self.plan.test_file is not None
        if not tests_finished_model:
            data = counting.count(self.plan.last_part_before_test, schedule.effort)
            stack = data.recount_like_stack(stack, self.problem)
            tested = carts.add_to(data.ranker(model, blend, calibration, stack), data).with_index()
            metrics, baselines = self._test(tested, data, schedule.effort)
            schedule.end_testing()
            if schedule.effort.learns_from_test:
                carts.refit_with_test(tested, schedule.effort)
            del tested  # with its item vectors and index, before the lists' ranker makes its own
            if schedule.effort.learns_from_test:
                lists.refit_with_test(data, schedule.effort)
                blend = lists.blend
            del data

        all_data = counting.count(TEST, schedule.effort)
        stack = all_data.recount_like_stack(stack, self.problem)
        calibration = self._refit_and_recalibrate(
            trainer,
            all_data,
            schedule.find_refit_deadline(),
            calibration=calibration,
            stack=stack,
            validation=validation,
            known_items=known_items,
        )
        ranker = carts.add_to(all_data.ranker(model.cpu(), blend, calibration, stack), all_data).with_index()
        if tests_finished_model:
            self._report_progress("Testing")
            metrics, baselines = self._test(ranker, all_data, schedule.effort)
        return Outcome(ranker, trainer.curve, metrics, baselines, importance, self._questions, schedule.effort)

    def _take_steps_only(self, model: Model, counting: Counting) -> Outcome:
        """Train and refit with the leader, which alone holds the item graphs, tests, and watches the deadline."""
        trainer = Trainer(model, self.seed, self._should_stop, self.processes)
        validation = self.problem.validation(self.plan.part, self.model_class)
        self._train(trainer, counting.count_for_steps(TRAIN), validation, deadline=lambda _: math.inf)
        all_data = counting.count_for_steps(TEST)
        self._refit(trainer, all_data, deadline=math.inf)
        return Outcome(all_data.ranker(model.cpu()), trainer.curve, test={}, baselines={}, importance=[], questions={})

    def _should_stop(self) -> bool:
        return self._stop_requested or self._interrupted()

    def _train(self, trainer: Trainer, data: TrainingData, validation: Holdout, deadline: Deadline) -> None:
        if self.plan.effort.case_share < 1:
            validation = validation.sample(self.plan.effort.scale_cases(VALIDATION_USERS), labels=VALIDATION_LABELS)

        def validate(averaged_model: Model) -> float:
            if not self.processes.is_leader and is_running_command():
                return 0.0  # the leader's score is used
            ranker = data.ranker(averaged_model)
            fit_count_share(ranker, validation)
            self._validation_metrics = validation_metrics(ranker, validation)
            return self._validation_metrics["score"]

        def end_epoch(trainer: Trainer) -> None:
            self._report_resumable(trainer)
            self._report_epoch(trainer.curve)

        trainer.begin()
        for callback in self._internal_callbacks:
            callback.on_trainer_ready(trainer)
        self._reported_epochs = len(trainer.curve.losses)
        on_progress = partial(self._report_progress, "Training", max_epochs=self.settings.epochs)
        trainer.train(
            data.make_sampler(trainer, self.problem),
            validate if validation.tests(trainer.model) else None,
            deadline,
            Hooks(on_progress=on_progress, on_pause=self._report_resumable, on_epoch=end_epoch),
            validation_noise(trainer.model, validation),
        )
        if self._stop_requested:
            trainer.curve.cut_short = False  # like early stopping, and unlike a deadline
        if len(trainer.curve.losses) > self._reported_epochs:
            self._report_epoch(trainer.curve)  # it was cut short
        self._stop_requested = False  # the refit still runs

    def _calibrate(self, data: TrainingData, model: Model, validation: Holdout) -> tuple[Calibration, LikeStack | None]:
        """Fit the like's calibration on the validation events, together with its stack if the model has a memory."""
        ranker = data.ranker(model)
        can_calibrate = self.plan.calibrating != Calibrating.AFTER_REFIT and validation.tests_likes(model)
        if model.uses_memory and LIKE in model.learns:
            return fit_like_stack(ranker, data.start_like_stack(self.problem), validation if can_calibrate else None)
        if can_calibrate:
            return like_calibration(like_logits(ranker, validation), validation.labelled.label), None
        return (1.0, 0.0), None

    def _test(self, ranker: Ranker, known: TrainingData, effort: Effort) -> tuple[Metrics, dict[str, Metrics]]:
        """Return the test metrics of the model and of the baselines, which learn from the same `known` events."""
        test = self.plan.make_test()
        newest = find_newest_time(known)
        if newest is not None and self.plan.test_file is None:  # a test file is scored as by `evaluate`
            test = test.asked_before_targets(newest)
        signals = known.fit_baseline_signals(ease=effort.ease) if test.tests_lists(ranker.model) else None
        request = make_stored_request(self.plan.preprocessor, ranker.model)
        result, baselines = evaluate.evaluate_with_baselines(ranker, test, signals, self.plan.cutoffs, request)
        if effort.other_questions:
            self._questions |= score_questions(self.plan, ranker, known, test)
        for internal_callback in self._internal_callbacks:
            internal_callback.on_tested(ranker, test, result)
        self._report_test(result.metrics, baselines)
        return result.metrics, baselines

    def _refit_and_recalibrate(
        self,
        trainer: Trainer,
        all_data: TrainingData,
        deadline: float,
        *,
        calibration: Calibration,
        stack: LikeStack | None,
        validation: Holdout,
        known_items: Array,
    ) -> Calibration:
        """Refit on all events, and return the calibration that suits the refitted model."""
        model = trainer.model
        make_ranker = partial(all_data.ranker, model, None, calibration, stack)
        if self.plan.calibrating == Calibrating.AFTER_REFIT and LIKE in model.learns:
            self._refit(trainer, all_data, deadline)
            return self._match_real_rate(make_ranker())
        if self.plan.calibrating == Calibrating.THROUGH_REFIT and validation.tests_likes(model):
            # The refit trains on every label, so none is left to calibrate on. Keep the mean like from before it.
            sample = validation.as_future(known_items)
            logits = like_logits(make_ranker(), sample)
            rate = float(expit(logits).mean())
            self._refit(trainer, all_data, deadline)
            return _match_rate(make_ranker(), sample, rate)
        self._refit(trainer, all_data, deadline)
        return calibration

    def _refit(self, trainer: Trainer, all_data: TrainingData, deadline: float) -> None:
        epochs = math.ceil(self.settings.refit * trainer.curve.best_epoch)
        if epochs:
            sampler = all_data.make_sampler(trainer, self.problem)
            on_progress = partial(self._report_progress, "Refitting on all events", max_epochs=epochs)
            trainer.refit(sampler, epochs, deadline, on_progress)

    def _match_real_rate(self, ranker: Ranker) -> Calibration:
        """Calibrate on the events that the default split would hold out.

        The model has trained on them, so only the intercept is set.
        """
        problem = self.problem
        rule = default_rule(
            problem.histories, ordered=problem.ordered, calendar=problem.calendar, table=False, outcomes=True
        )
        part = split(problem.histories.events, replace(rule, amount=RATE_SAMPLE_SHARE)).clip(max=VALIDATION)
        item_counts = problem.up_to(part, TRAIN).counts(lambda block: block.taken, "item", problem.sizes.items)
        sample = problem.validation(part, self.model_class).as_future(item_counts > 0)
        labels = sample.labelled.label
        has_both_classes = 0 < np.count_nonzero(labels) < len(labels)
        if not has_both_classes:
            return ranker.calibration
        return _match_rate(ranker, sample, float(labels.mean()))

    def _report_start(self) -> None:
        if not self._callbacks:
            return
        plan = self.plan
        run = RunInfo(plan.model, asdict(plan.settings), self.seed, plan.split, dict(plan.data))
        for callback in self._callbacks:
            callback.on_start(run)

    def _report_progress(self, stage: str, epochs_done: float = 0, max_epochs: float = 0) -> None:
        for callback in self._internal_callbacks:
            callback.on_progress(stage, epochs_done, max_epochs)

    def _report_resumable(self, trainer: Trainer) -> None:
        for callback in self._internal_callbacks:
            callback.on_resumable(trainer)

    def _report_epoch(self, curve: Curve) -> None:
        self._reported_epochs = len(curve.losses)
        epoch = Epoch(len(curve.losses), curve.losses[-1], dict(self._validation_metrics), curve.best_epoch)
        for callback in self._callbacks:
            if callback.on_epoch(epoch):
                self._stop_requested = True

    def _report_test(self, metrics: Metrics, baselines: dict[str, Metrics]) -> None:
        if not metrics:
            return
        for callback in self._callbacks:
            callback.on_test(dict(metrics), copy.deepcopy(baselines))


def _match_rate(ranker: Ranker, sample: Holdout, rate: float) -> Calibration:
    """Return the ranker's calibration with the intercept at which its mean like on the sample is `rate`."""
    slope, intercept = ranker.calibration
    shift = find_shift(like_logits(ranker, sample), rate)
    return slope, intercept + shift
