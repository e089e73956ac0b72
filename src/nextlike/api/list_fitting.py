"""Fit what turns the network's logits and the signals into lists: the blend, and then the learned ranker."""

import copy
from dataclasses import replace

from nextlike.api.effort import Effort, count_usual_cases
from nextlike.api.new_item_fitting import NewItemFitting
from nextlike.api.plan import Plan
from nextlike.api.training_data import TrainingData
from nextlike.data.splits import TEST, VALIDATION
from nextlike.evaluation.blend_fitting import fit_blend
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.ranker_fitting import RankerSample, fit_ranker, sample_candidates
from nextlike.evaluation.rolling import make_cases
from nextlike.models.base import NEXT, Model
from nextlike.ranking.blend import Blend
from nextlike.ranking.ranker import Ranker
from nextlike.signals.trend import Trend


class ListFitting:
    """Each method takes `data` counted on the events before the part that it learns from."""

    def __init__(self, plan: Plan, model: Model) -> None:
        self.plan = plan
        self.model = model
        self.blend: Blend | None = None
        self._samples: list[RankerSample] = []
        self._new_items = NewItemFitting(plan, model)

    def fit_on_validation(self, data: TrainingData, effort: Effort) -> None:
        model = self.model
        if model.fixed_blend and data.signals:
            self.blend = Blend.fixed(data.signals, model.fixed_blend)
        elif model.uses_memory and NEXT in model.learns:
            ranker, cases = self._prepare(data, VALIDATION, effort)
            self.blend = fit_blend(ranker, cases)
            if effort.learns_ranker and getattr(model.settings, "ranker", True):
                self._fit_ranker(replace(ranker, blend=self.blend), cases)
            if effort.other_questions:
                self._fit_new_items(data, VALIDATION, effort)

    def refit_with_test(self, data: TrainingData, effort: Effort) -> None:
        """Once the test is over, the ranker learns from its events too, as the network does in its refit."""
        if self.blend is not None and self.blend.ranker is not None and (self.plan.part == TEST).any():
            ranker, cases = self._prepare(data, TEST, effort)
            self._fit_ranker(replace(ranker, blend=self.blend), cases)
        if self._new_items.blend is not None and (self.plan.part == TEST).any():
            self._fit_new_items(data, TEST, effort)

    def _fit_new_items(self, data: TrainingData, part: int, effort: Effort) -> None:
        assert self.blend is not None
        self._new_items.learn(data, part, effort)
        self.blend = self.blend.with_new_items(self._new_items.blend)

    def _prepare(self, data: TrainingData, part: int, effort: Effort) -> tuple[Ranker, Holdout]:
        problem = self.plan.problem
        most = effort.scale_cases(count_usual_cases(problem.sizes.items))
        holdout = problem.test(self.plan.part, tested=part)
        cases = make_cases(holdout, most, ordered=problem.ordered, newest=find_newest_time(data))
        if cases.before.asked is None:  # with no time to stop at, later counts would hold the targets
            return Ranker(self.model, data.statistics, data.signals), cases
        until_end = problem.up_to(self.plan.part, part)
        signals = {name: signal.with_later_events(until_end) for name, signal in data.signals.items()}
        return Ranker(self.model, data.statistics, signals), cases

    def _fit_ranker(self, ranker: Ranker, cases: Holdout) -> None:
        if self.blend is not None and len(cases.listed):
            self._samples.append(sample_candidates(ranker, cases))
            weights = fit_ranker(RankerSample.concatenate(self._samples), ranker.second_stage.features.names)
            self.blend = copy.copy(self.blend)  # reports still score the test with the earlier one
            self.blend.ranker = weights or self.blend.ranker


def find_newest_time(data: TrainingData) -> int | None:
    """The time of the last interaction, if the signals tell one time of a request from another."""
    trend = data.signals.get(Trend.name)
    return trend.counts.newest if isinstance(trend, Trend) and trend.counts else None
