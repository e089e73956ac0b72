"""Events with what is counted from them: what a model trains on, and what it ranks with."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nextlike.api.problem import Problem
from nextlike.data.combinations import CombinationCounts
from nextlike.data.histories import EventView
from nextlike.data.samplers import LastStepSampler, RowSampler, Sampler, Shard, WindowSampler
from nextlike.data.statistics import Statistics
from nextlike.models.base import Model
from nextlike.ranking.blend import Blend
from nextlike.ranking.like_stack import LikeStack
from nextlike.ranking.ranker import Ranker
from nextlike.signals import Signals, fit_signals, update_signals
from nextlike.signals.base import TrainingEvents
from nextlike.signals.cooccurrence import Cooccurrence
from nextlike.training.loop import Trainer


class TrainingData(NamedTuple):
    view: EventView
    statistics: Statistics
    signals: Signals | None  # None for a model that reads no history

    @classmethod
    def of(cls, problem: Problem, view: EventView, kind: type[Model], earlier: Signals | None = None) -> Self:
        """Count the events of `view` for a model of this kind. `earlier` are a fitted model's signals, to update."""
        statistics = Statistics.of(view, len(problem.item_fields), problem.named_users, reactions=kind.reads_history)
        if not kind.reads_history:
            return cls(view, statistics, None)
        events = TrainingEvents(view, problem.item_fields, ordered=problem.ordered, calendar=problem.calendar)
        signals = fit_signals(events) if earlier is None else update_signals(earlier, events)
        return cls(view, statistics, signals)

    def count_combinations(self, chosen: CombinationCounts | None) -> Self:
        """Add the counts of the `chosen` combinations of columns in these events, if there are any."""
        if chosen is None:
            return self
        return self._replace(statistics=replace(self.statistics, combinations=chosen.count(self.view)))

    def ranker(
        self,
        model: Model,
        blend: Blend | None = None,
        calibration: tuple[float, float] = (1, 0),
        like_stack: LikeStack | None = None,
    ) -> Ranker:
        return Ranker(model, self.statistics, self.signals if blend else None, blend, calibration, like_stack)

    def start_like_stack(self, problem: Problem) -> LikeStack:
        return LikeStack.start(self.view, problem.item_fields, self._get_cooccurrence().neighbours["around"])

    def recount_like_stack(self, stack: LikeStack | None, problem: Problem) -> LikeStack | None:
        """The stack's weights on the rates of these events. A model without a stack stays so."""
        if stack is None:
            return None
        return stack.recount(self.view, problem.item_fields, self._get_cooccurrence().neighbours["around"])

    def _get_cooccurrence(self) -> Cooccurrence:
        assert self.signals is not None
        cooccurrence = self.signals[Cooccurrence.name]
        assert isinstance(cooccurrence, Cooccurrence)
        return cooccurrence

    def show(self, model: Model, rng: np.random.Generator) -> None:
        """Give the model the statistics and the item graph of these events."""
        graph = sparse.csr_array((0, 0)) if self.signals is None else self._get_cooccurrence().item_graph()
        model.observe(self.statistics, graph, rng)

    def make_sampler(self, trainer: Trainer, problem: Problem) -> Sampler:
        model, settings = trainer.model, trainer.settings
        shard = Shard(model.device, trainer.processes.rank, trainer.processes.size)
        if not model.reads_history or not trainer.stepper.has_weights:
            optional_context = problem.policy.optional_context
            return RowSampler(self.view, self.statistics, settings.batch, shard, optional_context=optional_context)
        sampler = WindowSampler if model.causal else LastStepSampler
        return sampler(
            self.view, self.statistics, settings.batch, shard, settings.window, settings.negatives, problem.ordered
        )
