"""Fit the blend and the learned ranker of "new to you" lists: `--seen exclude` in a log with repeats."""

import copy
from dataclasses import replace

from nextlike.api.effort import Effort
from nextlike.api.plan import Plan
from nextlike.api.training_data import TrainingData
from nextlike.evaluation.blend_fitting import fit_blend
from nextlike.evaluation.first_time import keep_first_time_items, starts_after
from nextlike.evaluation.ranker_fitting import RankerSample, fit_ranker, sample_candidates
from nextlike.models.base import Model
from nextlike.ranking.blend import Blend
from nextlike.ranking.ranker import Ranker

FEWEST_USERS = 100  # with a held-out item that is new to them; with fewer, the usual blend serves these lists too
MOST_USERS = 3_000
MOST_SCORES = 100_000_000  # users times items


class NewItemFitting:
    """A case is a user at the start of a held-out part, and its targets are the items that they first took in it."""

    def __init__(self, plan: Plan, model: Model) -> None:
        self.plan = plan
        self.model = model
        self.blend: Blend | None = None
        self._samples: list[RankerSample] = []

    def learn(self, data: TrainingData, part: int, effort: Effort) -> None:
        """Learn from a part, with `data` counted before it. The first part fits the blend, and all fit the ranker."""
        problem = self.plan.problem
        if not (problem.sizes.repeats and problem.ordered):
            return
        cases = keep_first_time_items(problem.test(self.plan.part, tested=part))
        if len(cases.listed_users) < FEWEST_USERS:
            return
        most = effort.scale_cases(min(MOST_SCORES // problem.sizes.items, MOST_USERS))
        cases = cases.sample(users=max(most, FEWEST_USERS), labels=0)
        ranker = Ranker(self.model, data.statistics, data.signals)
        if ranker.buyers is not None and not starts_after(cases, ranker.buyers.newest):
            # Each user's part starts at a time of its own, of which the newest buyers say nothing. The trend does.
            cases = cases.asked_before_targets(ranker.buyers.newest)
            signals = {name: signal for name, signal in data.signals.items() if signal is not ranker.buyers}
            ranker = replace(ranker, signals=signals)
        blend = copy.copy(self.blend) if self.blend else fit_blend(ranker, cases, new_only=True)
        if getattr(self.model.settings, "ranker", True):
            ranker = replace(ranker, blend=blend)
            self._samples.append(sample_candidates(ranker, cases))
            weights = fit_ranker(RankerSample.concatenate(self._samples), ranker.second_stage.features.names)
            blend.ranker = weights or blend.ranker
        self.blend = blend
