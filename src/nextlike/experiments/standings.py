"""Models and baselines on one test: who is ahead of whom, and how surely."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextlike.api.plan import Plan
from nextlike.api.summary import FEWEST_TO_JUDGE
from nextlike.data.fields import Array
from nextlike.data.splits import VALIDATION
from nextlike.data.statistics import Statistics
from nextlike.evaluation.evaluate import Answers, baseline_answers
from nextlike.experiments import bootstrap
from nextlike.experiments.runs import Run
from nextlike.ranking.memory import Memory

# The figures that get intervals: which way is better, and the baselines that they are held against.
BETTER = {"ndcg@10": 1, "auc": 1, "logloss": -1}
YARDSTICKS = ("popular", "bias", "base-rate")


class Difference(NamedTuple):
    """`model`'s figure minus `against`'s."""

    model: str
    against: str
    figure: str
    difference: float
    low: float
    high: float
    verdict: str  # better, worse or unclear


class Standings:
    def __init__(self, plan: Plan, runs: Mapping[str, Sequence[Run]]) -> None:
        problem = plan.problem
        sizes, before = problem.sizes, problem.up_to(plan.part, VALIDATION)
        self.plan = plan
        self.test = problem.test(plan.part)
        self.item_counts = Statistics.of(before, sizes.items, problem.named_users).item_counts
        self.answers: dict[str, list[Answers]] = {name: [run.answers for run in own] for name, own in runs.items()}
        memory = None
        if self.having("ndcg@10"):
            memory = Memory.of(before, sizes.items, ordered=problem.ordered, calendar=problem.calendar)
        simple = baseline_answers(self.test, sizes, self.item_counts, memory, likes=bool(self.having("logloss")))
        self.baselines = list(simple)
        self.answers |= {name: [answers] for name, answers in simple.items()}
        # `popular` and `counter` are models too. Running one adds its costs, and never moves the yardstick.
        self.runs = {
            name: [replace(run, answers=simple.get(name, run.answers)) for run in own] for name, own in runs.items()
        }

    def having(self, figure: str) -> list[str]:
        return [name for name, own in self.answers.items() if figure in own[0].figures]

    def mean(self, name: str, figure: str) -> float:
        return float(np.mean([answers.figures[figure] for answers in self.answers[name]]))

    def ranked(self, figure: str) -> list[str]:
        """Best first. A model that only equals a baseline comes after it."""
        return sorted(
            self.having(figure),
            key=lambda name: (-BETTER[figure] * self.mean(name, figure), name not in self.baselines),
        )

    def references(self, figure: str) -> dict[str, str]:
        """The first model that has this figure, and the plainest baseline that has."""
        names = self.having(figure)
        found = {"first": names, "baseline": [name for name in YARDSTICKS if name in names]}
        return {role: each[0] for role, each in found.items() if each}

    def difference(self, name: str, against: str, figure: str) -> Difference:
        low, high = bootstrap.interval(self._draws[name][figure] - self._draws[against][figure])
        sign = BETTER[figure] * ((low > 0) - (high < 0)) * (self.sample_size(figure) >= FEWEST_TO_JUDGE)
        gap = self.mean(name, figure) - self.mean(against, figure)
        return Difference(name, against, figure, gap, low, high, {1: "better", -1: "worse", 0: "unclear"}[sign])

    def differences(self, figure: str, against: str) -> list[Difference]:
        return [self.difference(name, against, figure) for name in self.having(figure) if name != against]

    def sample_size(self, figure: str) -> int:
        """The users, or the rows, that the bootstrap draws from."""
        return len(self.test.listed) if figure == "ndcg@10" else int(bootstrap.units(self.test.labelled).max()) + 1

    @cached_property
    def _draws(self) -> dict[str, dict[str, Array]]:
        """Each method's resampled figures, averaged over its seeds."""
        draws = {}
        for name, own in self.answers.items():
            seeds = [bootstrap.resampled(answers, self.test.labelled) for answers in own]
            draws[name] = {figure: np.mean([each[figure] for each in seeds], axis=0) for figure in seeds[0]}
        return draws
