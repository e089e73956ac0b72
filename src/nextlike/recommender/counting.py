"""Events with their counts: what a model trains on, and what it ranks with."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nextlike.data.cohort import Excerpt
from nextlike.data.epochs import Epochs, LastStepEpochs, RowEpochs, Share, WindowEpochs
from nextlike.data.statistics import Statistics
from nextlike.models.base import Model
from nextlike.ranking.blend import Blend
from nextlike.ranking.memory import Memory
from nextlike.ranking.ranker import Ranker
from nextlike.recommender.problem import Problem
from nextlike.training.loop import Trainer


class Counted(NamedTuple):
    excerpt: Excerpt
    statistics: Statistics
    memory: Memory | None

    @classmethod
    def of(cls, problem: Problem, excerpt: Excerpt, kind: type[Model]) -> "Counted":
        items, sequential = len(problem.item_fields), kind.reads_history
        statistics = Statistics.of(excerpt, items, problem.named_users, reactions=sequential)
        memory = Memory.of(excerpt, items, ordered=problem.ordered, calendar=problem.calendar) if sequential else None
        return cls(excerpt, statistics, memory)

    def ranker(self, model: Model, blend: Blend | None = None, calibration: tuple[float, float] = (1, 0)) -> Ranker:
        return Ranker(model, self.statistics, self.memory if blend else None, blend, calibration)

    def show(self, model: Model, rng: np.random.Generator) -> None:
        neighbours = self.memory.nearness() if self.memory else sparse.csr_array((0, 0))
        model.observe(self.statistics, neighbours, rng)

    def epochs_for(self, trainer: Trainer, problem: Problem) -> Epochs:
        model, settings = trainer.model, trainer.settings
        dealt = (
            self.excerpt,
            self.statistics,
            settings.batch,
            Share(model.device, trainer.team.rank, trainer.team.size),
        )
        if not model.reads_history or not trainer.stepper.has_weights:
            return RowEpochs(*dealt, optional_context=not problem.is_table)
        kind = WindowEpochs if model.causal else LastStepEpochs
        return kind(*dealt, settings.window, settings.negatives, problem.ordered)
