"""Events with what is counted from them: what a model trains on, and what it ranks with."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from nextlike.api.problem import Problem
from nextlike.data.histories import EventView
from nextlike.data.samplers import LastStepSampler, RowSampler, Sampler, Shard, WindowSampler
from nextlike.data.statistics import Statistics
from nextlike.models.base import Model
from nextlike.ranking.blend import Blend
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

    def ranker(self, model: Model, blend: Blend | None = None, calibration: tuple[float, float] = (1, 0)) -> Ranker:
        return Ranker(model, self.statistics, self.signals if blend else None, blend, calibration)

    def show(self, model: Model, rng: np.random.Generator) -> None:
        """Give the model the statistics and the item graph of these events."""
        graph = sparse.csr_array((0, 0))
        if self.signals is not None:
            cooccurrence = self.signals[Cooccurrence.name]
            assert isinstance(cooccurrence, Cooccurrence)
            graph = cooccurrence.item_graph()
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
