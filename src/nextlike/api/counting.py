"""A fit counts its events three times: to train, to test, and for the finished model. The slow parts may be reused."""

from functools import cached_property

import numpy as np

from nextlike.api.effort import Effort
from nextlike.api.plan import Plan
from nextlike.api.training_data import Neighbours, TrainingData, choose_signals
from nextlike.data.combinations import CombinationCounts
from nextlike.data.cooccurrence import count_neighbours
from nextlike.data.splits import TEST, TRAIN, part_sizes
from nextlike.models.base import Model
from nextlike.models.counts import Popular
from nextlike.signals import SIGNALS, Signals
from nextlike.signals.content import Content
from nextlike.signals.ease import Ease


class Counting:
    """Counts the events up to one part of the split after another, and shows them to the model."""

    def __init__(self, plan: Plan, model: Model, rng: np.random.Generator) -> None:
        self._plan = plan
        self._model = model
        self._model_class = type(model.members[0])
        self._rng = rng
        self._part_sizes = part_sizes(plan.part)
        self._kept_signals: Signals = {}
        self._neighbours: Neighbours | None = None
        self._counted_events = 0  # those that the item graphs are of

    def count(self, up_to: int, effort: Effort) -> TrainingData:
        plan, problem = self._plan, self._plan.problem
        view = problem.up_to(plan.part, up_to)
        events = sum(self._part_sizes[: up_to + 1])
        is_wanted = effort.counts_at_end if up_to == TEST else effort.counts_for_test
        recounts = self._neighbours is None or (is_wanted and events > self._counted_events)
        if recounts and self._model.reads_history:
            self._neighbours = None  # a large log's counts are too large to hold twice
            if up_to == TEST or not problem.ordered or self._model.fixed_blend:  # or else EASE adds little to a test
                self._kept_signals = {name: kept for name, kept in self._kept_signals.items() if name != Ease.name}
            item_counts = view.counts(lambda block: block.taken, "item", problem.sizes.items)
            self._neighbours = count_neighbours(view, item_counts, ordered=problem.ordered, reach=effort.reach)
            self._counted_events = events

        kinds = choose_signals(self._model_class, plan.settings, problem.sizes)
        if not self._model.fixed_blend:
            kinds = [kind for kind in kinds if {Ease: effort.ease, Content: effort.content}.get(kind, True)]
        kinds = [kind for kind in kinds if kind.name not in self._kept_signals]
        data = TrainingData.of(problem, view, self._model_class, signal_kinds=kinds, neighbours=self._neighbours)
        fitted = {**data.signals, **self._kept_signals}
        signals = {kind.name: fitted[kind.name] for kind in SIGNALS if kind.name in fitted}  # as a file gives them
        self._kept_signals = {
            name: signal for name, signal in signals.items() if isinstance(signal, Ease) or not signal.reads_events
        }
        data = data._replace(signals=signals).count_combinations(self._combinations)
        data.show(self._model, self._rng, with_graph=self._needs_graph(up_to, recounts=recounts))
        return data

    def count_for_steps(self, up_to: int) -> TrainingData:
        """Only what a training step reads, for a process that gets its starting weights from the leader."""
        problem = self._plan.problem
        view = problem.up_to(self._plan.part, up_to)
        nothing = count_neighbours(view, np.zeros(problem.sizes.items), ordered=problem.ordered)
        data = TrainingData.of(problem, view, self._model_class, neighbours=nothing)
        data = data.count_combinations(self._combinations)
        data.show(self._model, self._rng)
        return data

    def _needs_graph(self, up_to: int, *, recounts: bool) -> bool:
        """A model without a network factorises every graph that it is shown, for `similar` and a learned ranker."""
        model = self._model.members[0]
        if not isinstance(model, Popular):
            return True
        if not model.uses_memory or model.fixed_blend:
            return up_to == TEST
        return recounts

    @cached_property
    def _combinations(self) -> CombinationCounts | None:
        """The combinations of columns that the model reads the counts of, chosen once, on the training rows."""
        limit = self._model_class.limit_combinations(self._plan.settings)
        if not limit:
            return None
        problem = self._plan.problem
        sizes = problem.sizes
        training = problem.up_to(self._plan.part, TRAIN)
        return CombinationCounts.choose(training, limit, has_users=sizes.users > 1, has_items=sizes.items > 1)
