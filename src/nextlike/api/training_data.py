"""Events with their counts: what a model trains on, and what it ranks with."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nextlike.api.problem import Problem
from nextlike.data.histories import EventView
from nextlike.data.samplers import LastStepSampler, RowSampler, Sampler, Share, WindowSampler
from nextlike.data.statistics import Statistics
from nextlike.models.base import Model
from nextlike.ranking.blend import Blend
from nextlike.ranking.memory import Memory
from nextlike.ranking.ranker import Ranker
from nextlike.training.loop import Trainer


class TrainingData(NamedTuple):
    view: EventView
    statistics: Statistics
    memory: Memory | None

    @classmethod
    def of(cls, problem: Problem, view: EventView, kind: type[Model]) -> "TrainingData":
        items, sequential = len(problem.item_fields), kind.reads_history
        statistics = Statistics.of(view, items, problem.named_users, reactions=sequential)
        memory = Memory.of(view, items, ordered=problem.ordered, calendar=problem.calendar) if sequential else None
        return cls(view, statistics, memory)

    def ranker(self, model: Model, blend: Blend | None = None, calibration: tuple[float, float] = (1, 0)) -> Ranker:
        return Ranker(model, self.statistics, self.memory if blend else None, blend, calibration)

    def show(self, model: Model, rng: np.random.Generator) -> None:
        neighbours = self.memory.nearness() if self.memory else sparse.csr_array((0, 0))
        model.observe(self.statistics, neighbours, rng)

    def make_sampler(self, trainer: Trainer, problem: Problem) -> Sampler:
        model, settings = trainer.model, trainer.settings
        dealt = (
            self.view,
            self.statistics,
            settings.batch,
            Share(model.device, trainer.processes.rank, trainer.processes.size),
        )
        if not model.reads_history or not trainer.stepper.has_weights:
            return RowSampler(*dealt, optional_context=not problem.is_table)
        kind = WindowSampler if model.causal else LastStepSampler
        return kind(*dealt, settings.window, settings.negatives, problem.ordered)
