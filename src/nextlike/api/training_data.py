"""Events with what is counted from them: what a model trains on, and what it ranks with."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from nextlike.api.effort import wants_ease
from nextlike.api.problem import Problem
from nextlike.data.combinations import CombinationCounts
from nextlike.data.cooccurrence import join_relations
from nextlike.data.histories import EventView
from nextlike.data.samplers import LastStepSampler, RowSampler, Sampler, Shard, WindowSampler
from nextlike.data.statistics import Statistics
from nextlike.evaluation.baselines import fit_baseline_signals
from nextlike.models.base import NEXT, Model, Sizes
from nextlike.ranking.blend import Blend
from nextlike.ranking.like_stack import LikeStack
from nextlike.ranking.ranker import Ranker
from nextlike.signals import SIGNALS, Signals, fit_signals, update_signals
from nextlike.signals.base import Signal, TrainingEvents
from nextlike.signals.ease import Ease
from nextlike.signals.repeats import Repeats
from nextlike.signals.trend import Trend
from nextlike.training.loop import Trainer

Neighbours = dict[str, sparse.csr_array]


def choose_signals(kind: type[Model], settings: Any, sizes: Sizes) -> list[type[Signal]]:
    """The signals that a new model ranks with, and so stores."""
    if not kind.has_memory(settings) or NEXT not in kind.learnable(settings, sizes):
        return []
    if not kind.fixed_blend:
        return [signal for signal in SIGNALS if signal is not Ease or wants_ease(sizes)]
    # Every blend reads the repeats, and the trend is small and gives the baselines.
    names = {feature.partition(".")[0] for feature in kind.fixed_blend} | {Repeats.name, Trend.name}
    return [signal for signal in SIGNALS if signal.name in names]


class TrainingData(NamedTuple):
    view: EventView
    statistics: Statistics
    events: TrainingEvents | None  # None for a model that reads no history
    signals: Signals

    @classmethod
    def of(
        cls,
        problem: Problem,
        view: EventView,
        kind: type[Model],
        earlier: Signals | None = None,
        signal_kinds: Iterable[type[Signal]] = (),
        neighbours: Neighbours | None = None,
    ) -> Self:
        """Count the events of `view` for a model of this kind. Update the `earlier` signals, and fit `signal_kinds`.

        The co-occurrence is counted unless `neighbours` gives it.
        """
        statistics = Statistics.of(view, len(problem.item_fields), problem.named_users, reactions=kind.reads_history)
        statistics = replace(statistics, charges=problem.charges)
        if not kind.reads_history:
            return cls(view, statistics, None, {})
        events = TrainingEvents(
            view, problem.item_fields, ordered=problem.ordered, calendar=problem.calendar, repeats=problem.sizes.repeats
        )
        if neighbours is not None:
            vars(events)["neighbours"] = neighbours  # a cached property
        signals = {**update_signals(earlier or {}, events), **fit_signals(events, signal_kinds)}
        signals = {kind.name: signals[kind.name] for kind in SIGNALS if kind.name in signals}  # as a file gives them
        return cls(view, statistics, events, signals)

    def fit_baseline_signals(self, *, ease: bool = True) -> Signals | None:
        """The signals of the baselines that make lists. Those that the model has are not fitted again."""
        return None if self.events is None else fit_baseline_signals(self.events, self.signals, ease=ease)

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
        return LikeStack.start(self.view, problem.item_fields, self._get_neighbours()["around"])

    def recount_like_stack(self, stack: LikeStack | None, problem: Problem) -> LikeStack | None:
        """The stack's weights on the rates of these events. A model without a stack stays so."""
        if stack is None:
            return None
        return stack.recount(self.view, problem.item_fields, self._get_neighbours()["around"])

    def _get_neighbours(self) -> dict[str, sparse.csr_array]:
        assert self.events is not None
        return self.events.neighbours

    def show(self, model: Model, rng: np.random.Generator, *, with_graph: bool = True) -> None:
        """Give the model the statistics and the item graph of these events."""
        graph = sparse.csr_array((0, 0))
        if self.events is not None and with_graph:
            graph = join_relations(self.events.neighbours)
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
