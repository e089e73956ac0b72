"""All that `fit` decides before it trains: the model, its settings and the split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nextlike.api import notebook
from nextlike.api.budget import Budget
from nextlike.api.costs import Workload
from nextlike.api.effort import FULL_EFFORT, Effort
from nextlike.api.problem import Problem
from nextlike.api.repeat_policy import is_order_log, measure_repeats
from nextlike.api.split_files import SplitFiles
from nextlike.api.splitting import split_by_files, split_by_rule
from nextlike.api.summary import VALID_FILE, in_words
from nextlike.api.time_budget import Planner
from nextlike.data import splits
from nextlike.data.fields import Array
from nextlike.data.histories import EventView
from nextlike.data.splits import TEST, TRAIN, VALIDATION
from nextlike.errors import NextlikeError
from nextlike.evaluation.calibration import Calibrating
from nextlike.evaluation.cutoffs import DEFAULT_CUTOFFS, Cutoffs
from nextlike.evaluation.holdout import Holdout
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.parsing.findings import Finding
from nextlike.settings import parse_settings
from nextlike.sources.console import lines
from nextlike.specs.base import LIKE, NEXT
from nextlike.specs.registry import get_model_spec

ALWAYS_SHOWN = ("width", "window", "batch", "epochs")  # the settings printed, with those that --minutes changed
WITHOUT_NETWORK = "signals"  # the model that a small budget buys in place of the default
MACHINE_SETTINGS = {"device", "precision"}  # setting any other says that the network is wanted
MOST_UNCOUNTED_SHARE = 0.05  # of the events, which the finished model's item graphs may lack
ONE_BASKET_EACH = Finding(
    "history", "nobody has a second basket, so lists come from what is popular and what is taken together", "--user-col"
)


@dataclass(frozen=True, repr=False)
class Plan:
    """What `fit(..., dry_run=True)` returns. It prints as the guesses that `fit` made.

    Attributes:
        model: The model's name.
        settings: Every setting of the model, as an attribute.
        split: How events are held out, such as "time:0.1".
        cutoffs: The list lengths at which the test's ranking metrics are computed.

    Example:
        plan = nextlike.fit("ratings.csv", dry_run=True)
        plan.settings.epochs
    """

    preprocessor: Preprocessor
    problem: Problem
    model: str
    settings: Any
    split: str
    part: Array  # TRAIN, VALIDATION or TEST for each event
    findings: list[Finding]
    cutoffs: Cutoffs = DEFAULT_CUTOFFS
    test_file: Holdout | None = None  # the events of --test, which are not among the problem's
    notes: Sequence[str] = ()  # of the dry run that returned it
    effort: Effort = FULL_EFFORT
    budget: Budget | None = None  # that it was planned for

    @cached_property
    def data(self) -> dict[str, int]:
        """The numbers of events, users and items, or of a table's rows."""
        problem = self.problem
        return problem.policy.count_training_data(problem.histories, problem.named_users, len(problem.item_fields))

    @property
    def calibrating(self) -> Calibrating:
        """When the like's probabilities are calibrated."""
        if not self.problem.outcomes:
            return Calibrating.ONCE
        tests_last_events = self.split.strip().lower().startswith("last")
        return Calibrating.AFTER_REFIT if tests_last_events else Calibrating.THROUGH_REFIT

    @property
    def last_part_before_test(self) -> int:
        """The tested model and the baselines know the events of this part and of the earlier ones."""
        return TRAIN if self.split == VALID_FILE else VALIDATION

    def make_test(self) -> Holdout:
        """Return the events that the model is scored on. With `--valid` alone, those are the validation events."""
        if self.test_file is not None:
            return self.test_file
        tested = VALIDATION if self.split == VALID_FILE else TEST
        return self.problem.test(self.part, tested, self.effort.tested_users)

    def __repr__(self) -> str:
        return lines(self.findings)

    def _repr_html_(self) -> str:
        return notebook.render_plan(self.model, self.findings, vars(self.settings))


def make_plan(
    dataset: Dataset,
    model: str | None,
    settings: Mapping[str, object],
    split: str | SplitFiles | None,
    budget: Budget | None = None,
    cutoffs: Cutoffs = DEFAULT_CUTOFFS,
) -> Plan:
    """Decide how to fit a dataset.

    Args:
        dataset: The training data, with the events of a validation file if there is one.
        model: The model's name, or None for the default.
        settings: The settings that the user gave.
        split: A rule such as "last:2", the user's own files, or None for the default rule.
        budget: The time, which may buy a larger model than the default, or only a smaller one.
        cutoffs: The list lengths of the test's ranking metrics.
    """
    preprocessor = dataset.preprocessor
    problem = Problem.of(dataset, np.arange(len(preprocessor.users), dtype=np.int32))
    policy = problem.policy
    problem = replace(problem, outcomes=policy.likes_are_outcomes(preprocessor))
    name = model or policy.default_model
    model_class = get_model_spec(name)
    tasks = _find_tasks(problem, name, problem.settings_for(model_class, settings))

    test_file = None
    if isinstance(split, SplitFiles):
        chosen_split = split_by_files(problem, preprocessor, tasks, split)
        test_file = split.test
    else:
        chosen_split = split_by_rule(problem, preprocessor, tasks, split)
    events_before_test = problem.up_to(chosen_split.part, VALIDATION)
    problem = replace(problem, repeat_share=measure_repeats(events_before_test, preprocessor))

    default_settings = problem.settings_for(model_class, settings)
    chosen_settings = default_settings
    effort = FULL_EFFORT
    if budget is not None:
        pinned = parse_settings(model_class.Settings, settings)
        planner = Planner(model_class, default_settings, pinned, Workload.of(problem, chosen_split.part), budget)
        needs_network = model is not None or bool(pinned.keys() - MACHINE_SETTINGS)
        chosen_settings, effort, _ = planner.choose(needs_network=needs_network)
        if chosen_settings is None:
            name = WITHOUT_NETWORK
            chosen_settings = default_settings = problem.settings_for(get_model_spec(name), pinned)
    if not effort.counts_at_end:
        if split is None:
            chosen_split = split_by_rule(problem, preprocessor, tasks, split, small=True)
        held_out_share = np.count_nonzero(chosen_split.part != TRAIN) / problem.sizes.events
        effort = replace(effort, counts_at_end=bool(held_out_share > MOST_UNCOUNTED_SHARE))

    plan = Plan(
        preprocessor=preprocessor,
        problem=problem,
        model=name,
        settings=chosen_settings,
        split=chosen_split.label,
        part=chosen_split.part,
        findings=[],
        cutoffs=cutoffs,
        test_file=test_file,
        effort=effort,
        budget=budget,
    )
    plan.findings.append(Finding("data", in_words(plan.data)))
    plan.findings.extend(dataset.findings)
    plan.findings.extend(
        policy.describe_repeats(
            problem.repeat_share, recommends_seen=problem.sizes.repeats, has_orders=is_order_log(preprocessor)
        )
    )
    if NEXT in tasks and not splits.has_steps(EventView(problem.histories)):
        plan.findings.append(ONE_BASKET_EACH)
    split_options = "--valid, --test" if isinstance(split, SplitFiles) else "--split"
    plan.findings.append(Finding("split", chosen_split.description, split_options))
    plan.findings.append(_describe_model(name, chosen_settings, default_settings))
    savings = ["no network"] * (name == WITHOUT_NETWORK and model is None) + effort.describe()
    if savings:
        plan.findings.append(Finding("time", f"to save time: {'; '.join(savings)}", "--minutes"))
    return plan


def _find_tasks(problem: Problem, name: str, settings: Any) -> frozenset[str]:
    """Return which of NEXT and LIKE the model will learn, and refuse a model that does not suit the data."""
    model_class = get_model_spec(name)
    problem.policy.check_model(name, model_class)
    tasks = model_class.learnable(settings, problem.sizes)
    if not tasks:
        data_has_a_task = problem.has_like or NEXT in model_class.tasks
        cause = "all its tasks are switched off" if data_has_a_task else "the data has no likes"
        raise NextlikeError(f"{name} has nothing to learn: {cause}. Check --set, --label-col and --like.")
    if NEXT in tasks:
        histories = problem.histories
        events_per_user = EventView(histories).counts(lambda block: block.taken, "user", len(histories))
        if events_per_user.max() < 2:
            cure = " To learn only what is liked, use --model arfm." if LIKE in tasks else ""
            raise NextlikeError(
                f"There is no next item to learn: no user has more than one event. Check --user-col.{cure}"
            )
    return tasks


def _describe_model(name: str, settings: Any, defaults: Any) -> Finding:
    shown = [
        f"{key}={value}"
        for key, value in vars(settings).items()
        if key in ALWAYS_SHOWN or value != getattr(defaults, key)
    ]
    return Finding("model", f"{name}: {', '.join(shown)}", "--model, --minutes, --set")
