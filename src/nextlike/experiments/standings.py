"""Models and baselines on one test: who is ahead of whom, and how surely."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextlike.api.controls import make_item_request
from nextlike.api.plan import Plan
from nextlike.api.summary import MIN_TEST_SIZE
from nextlike.data.fields import Array
from nextlike.data.statistics import Statistics
from nextlike.evaluation.baselines import fit_baseline_signals
from nextlike.evaluation.evaluate import MethodResult, evaluate_baselines
from nextlike.experiments import bootstrap
from nextlike.experiments.runs import Run
from nextlike.ingest.data_kind import TABLE
from nextlike.ingest.like_report import state_rule
from nextlike.signals.base import TrainingEvents

SIMPLEST_BASELINES = ("popular", "bias", "base-rate")  # every method is compared with the one that has its metric
LOWER_IS_BETTER = ("logloss", "ece", "gini")


def list_main_metrics(plan: Plan) -> tuple[str, str, str]:
    """Return the metrics that get confidence intervals: NDCG at the first cut-off, AUC and log loss."""
    return f"ndcg@{plan.cutoffs[0]}", "auc", "logloss"


def is_higher_better(metric: str) -> bool:
    return metric.partition("@")[0] not in LOWER_IS_BETTER


class Difference(NamedTuple):
    """`model`'s value of the metric `figure` minus that of `against`, with its confidence interval."""

    model: str
    against: str
    figure: str
    difference: float
    low: float
    high: float
    verdict: str  # better, worse or unclear


class Standings:
    """The results of every method, a method being a model or a baseline.

    Args:
        plan: Any of the models' plans, since they share the data and the split.
        runs: Each model's runs, one for each seed.
    """

    def __init__(self, plan: Plan, runs: Mapping[str, Sequence[Run]]) -> None:
        problem = plan.problem
        self.plan = plan
        self.test = plan.make_test()
        self.main_metrics = list_main_metrics(plan)
        self.ndcg = self.main_metrics[0]
        schema = plan.preprocessor.schema
        self.outcome = state_rule(schema) if schema.roles.kind == TABLE else None  # such as "churn is yes"
        self.results: dict[str, list[MethodResult]] = {name: [run.result for run in runs[name]] for name in runs}

        known_events = problem.up_to(plan.part, plan.last_part_before_test)
        statistics = Statistics.of(known_events, problem.sizes.items, problem.named_users)
        self.item_counts = replace(statistics, charges=problem.charges).goods_counts
        signals = None
        if self.methods_with(self.ndcg):
            events = TrainingEvents(known_events, problem.item_fields, problem.ordered, problem.calendar)
            signals = fit_baseline_signals(events)
        has_likes = bool(self.methods_with("logloss"))
        request = make_item_request(plan.preprocessor, {"k": max(plan.cutoffs)})  # with the stored rules
        baselines = evaluate_baselines(
            self.test, problem.sizes, self.item_counts, signals, likes=has_likes, cutoffs=plan.cutoffs, request=request
        )
        self.baselines = list(baselines)
        self.results |= {name: [result] for name, result in baselines.items()}
        # Some baselines are models too. Running one adds its costs, and never changes the baseline's metrics.
        self.runs = {
            name: [replace(run, result=baselines.get(name, run.result)) for run in runs[name]] for name in runs
        }

    def methods_with(self, metric: str) -> list[str]:
        """Return the names of the methods that have this metric, models first."""
        return [name for name, seeds in self.results.items() if metric in seeds[0].metrics]

    def mean(self, name: str, metric: str) -> float:
        """Return a method's metric, averaged over its seeds."""
        return float(np.mean([result.metrics[metric] for result in self.results[name]]))

    def rank(self, metric: str) -> list[str]:
        """Return the methods, best first. A model that only equals a baseline comes after it."""
        sign = -1 if is_higher_better(metric) else 1

        def sort_key(name: str) -> tuple[float, bool]:
            return sign * self.mean(name, metric), name not in self.baselines

        return sorted(self.methods_with(metric), key=sort_key)

    @property
    def deciding_metrics(self) -> list[str]:
        """One metric for each task that was tested, the next item first."""
        like_metric = "auc" if self.methods_with("auc") else "logloss"  # a test of one class has no AUC
        return [metric for metric in (self.ndcg, like_metric) if self.methods_with(metric)]

    def find_best_model(self, metric: str) -> str:
        """Return the best of those that were run. It is a baseline only if all of them are."""
        were_run = [name for name in self.rank(metric) if name in self.runs]
        return min(were_run, key=lambda name: name in self.baselines)

    def references(self, metric: str) -> dict[str, str]:
        """Return those with the metric that all are compared with: "first", "baseline" and "best_baseline"."""
        methods = self.methods_with(metric)
        candidates = {
            "first": methods,
            "baseline": [name for name in SIMPLEST_BASELINES if name in methods],
            "best_baseline": [name for name in self.rank(metric) if name in self.baselines],
        }
        return {role: names[0] for role, names in candidates.items() if names}

    def difference(self, name: str, against: str, metric: str) -> Difference:
        """Return the paired difference between two methods."""
        low, high = bootstrap.find_interval(self._draws[name][metric] - self._draws[against][metric])
        verdict = "unclear"
        if (low > 0 or high < 0) and self.sample_size(metric) >= MIN_TEST_SIZE:
            verdict = "better" if (low > 0) == is_higher_better(metric) else "worse"
        gap = self.mean(name, metric) - self.mean(against, metric)
        return Difference(name, against, metric, gap, low, high, verdict)

    def differences(self, metric: str, against: str) -> list[Difference]:
        """Return every other method's difference from `against`."""
        return [self.difference(name, against, metric) for name in self.methods_with(metric) if name != against]

    def sample_size(self, metric: str) -> int:
        """Return how many users, or rows, the bootstrap draws from."""
        if metric == self.ndcg:
            return len(self.test.listed)
        return int(bootstrap.find_units(self.test.labelled).max()) + 1

    @cached_property
    def _draws(self) -> dict[str, dict[str, Array]]:
        """Each method's resampled metrics, averaged over its seeds."""
        draws = {}
        for name, seeds in self.results.items():
            resampled = [bootstrap.resample(result, self.test.labelled, self.ndcg) for result in seeds]
            draws[name] = {metric: np.mean([seed[metric] for seed in resampled], axis=0) for metric in resampled[0]}
        return draws
