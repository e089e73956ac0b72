"""All that `fit` decides before it trains: roles, model, settings and split."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nextlike.api.problem import Problem
from nextlike.api.summary import in_words
from nextlike.api.time_budget import upgrade_settings
from nextlike.data import splits
from nextlike.data.events import DAY, Kind
from nextlike.data.fields import Array
from nextlike.data.histories import EventView, Histories, every
from nextlike.data.repeats import REPEAT_THRESHOLD, repeat_share
from nextlike.data.splits import TEST, TRAIN, VALIDATION, Rule
from nextlike.errors import NextlikeError
from nextlike.evaluation.calibration import Calibrating
from nextlike.evaluation.holdout import most_tested
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.labels.rules import RatingRule
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.models import get_model_class
from nextlike.models.base import LIKE, NEXT
from nextlike.parsing.findings import Finding, counted
from nextlike.settings import parse_settings
from nextlike.sources.console import lines

SPLIT_FORMS = "Give last:N, time:0.1, time:2024-06-01, midway:0.1 or random:0.2."
UNFAIR_LIKES = "; people leave after they buy or click, so likes are tested unfairly there"
ALWAYS_SHOWN = ("width", "window", "batch", "epochs")  # of the settings; so are those that --minutes changed
ONE_BASKET_EACH = Finding(
    "history", "nobody has a second basket, so lists come from what is popular and what is taken together", "--user-col"
)


@dataclass(frozen=True, repr=False)
class Plan:
    """What `fit(..., dry_run=True)` returns."""

    preprocessor: Preprocessor
    problem: Problem
    model: str
    settings: Any
    split: str
    part: Array
    findings: list[Finding]
    notes: Sequence[str] = ()  # of the dry run that returned it

    @cached_property
    def data(self) -> dict[str, int]:
        events = self.problem.histories.events
        if self.preprocessor.is_table:
            return {"rows": len(events)}
        active = np.count_nonzero(np.diff(events.offsets)[: len(self.preprocessor.users)])
        called_off = sum(np.count_nonzero(block.kind >= Kind.RETURNED.value) for _, block in events.blocks())
        items = np.count_nonzero(EventView(self.problem.histories).counts(every, "item", self.problem.sizes.items))
        return {"events": len(events) - int(called_off), "users": int(active), "items": int(items)}

    @property
    def calibrating(self) -> Calibrating:
        if not self.problem.outcomes:
            return Calibrating.ONCE
        is_last = self.split.strip().lower().startswith("last")
        return Calibrating.AFTER_REFIT if is_last else Calibrating.THROUGH_REFIT

    def __repr__(self) -> str:
        return lines(self.findings)


def make_plan(
    dataset: Dataset, model: str | None, settings: Mapping[str, object], split: str | None, minutes: float | None = None
) -> Plan:
    """`minutes` may buy a larger model than the default."""
    preprocessor, problem = (
        dataset.preprocessor,
        Problem.of(dataset, np.arange(len(dataset.preprocessor.users), dtype=np.int32)),
    )
    name = model or ("arfm" if preprocessor.is_table else "fatrec")
    learns = _tasks(problem, name, problem.settings_for(get_model_class(name), settings))
    label, part, held_out = _split(problem, learns, split, preprocessor)
    problem = replace(
        problem, repeat_share=_repeat_share(problem, part, preprocessor), outcomes=_has_outcomes(preprocessor)
    )
    chosen = default = problem.settings_for(get_model_class(name), settings)
    if minutes:
        chosen = upgrade_settings(
            get_model_class(name), chosen, problem.sizes, minutes, parse_settings(type(chosen), settings)
        )
    plan = Plan(preprocessor, problem, name, chosen, label, part, [])
    size = Finding("data", in_words(plan.data))
    shown = [key for key, value in vars(chosen).items() if key in ALWAYS_SHOWN or value != getattr(default, key)]
    own = [
        *([] if preprocessor.is_table else [_repeat_policy(problem)]),
        *([ONE_BASKET_EACH] if NEXT in learns and not splits.has_steps(EventView(problem.histories)) else []),
        Finding("split", held_out, "--split"),
        Finding(
            "model",
            f"{name}: " + ", ".join(f"{key}={getattr(chosen, key)}" for key in shown),
            "--model, --minutes, --set",
        ),
    ]
    plan.findings.extend([size, *dataset.findings, *own])
    return plan


def _tasks(problem: Problem, name: str, settings: Any) -> frozenset[str]:
    kind, histories = get_model_class(name), problem.histories
    if problem.is_table and kind.reads_history:
        raise NextlikeError(f"{name} learns from a log with a user and an item column. For a table, use --model arfm.")
    learns = kind.learnable(settings, problem.sizes)
    if not learns:
        cause = "all its tasks are switched off" if problem.has_like or NEXT in kind.tasks else "the data has no likes"
        raise NextlikeError(f"{name} has nothing to learn: {cause}. Check --set, --label-col and --like.")
    if NEXT in learns and EventView(histories).counts(lambda block: block.taken, "user", len(histories)).max() < 2:
        cure = " To learn only what is liked, use --model arfm." if LIKE in learns else ""
        raise NextlikeError(f"There is no next item to learn: no user has more than one event. Check --user-col.{cure}")
    return learns


def _split(
    problem: Problem, learns: frozenset[str], spec: str | None, preprocessor: Preprocessor
) -> tuple[str, Array, str]:
    """Its label, each event's part, and both in words. A useless split is refused if chosen, and else given up."""
    histories = problem.histories
    table, outcomes = preprocessor.is_table or preprocessor.schema.roles.keeps_every_row, _has_outcomes(preprocessor)
    if spec is None:
        rule = splits.default_rule(
            histories, ordered=preprocessor.ordered, calendar=preprocessor.calendar, table=table, outcomes=outcomes
        )
    else:
        rule = _parsed_rule(spec, preprocessor)
    whole_pairs = rule.kind == "random" and not table and _pairs_leak(problem, preprocessor)
    rule = replace(rule, table=table, whole_pairs=whole_pairs)
    label, part = spec or f"{rule.kind}:{rule.amount:g}", splits.split(histories.events, rule)
    lack = _lack(histories, part, learns)
    if lack is None:
        return label, part, _described_split(problem, rule, part, label, outcomes=outcomes)
    if spec is not None:
        raise NextlikeError(f"--split {label} leaves {lack}. Choose another cut, or leave the option out.")
    return "none", np.full_like(part, TRAIN), f"none, since {label} would leave {lack}: all events train"


def _pairs_leak(problem: Problem, preprocessor: Preprocessor) -> bool:
    """Whether a user's item on both sides of a split would give its label away, or be tested while masked as seen."""
    if preprocessor.has_like:
        return True
    unsplit = np.full(len(problem.histories.events), TRAIN, np.int8)
    return _repeat_share(problem, unsplit, preprocessor) < REPEAT_THRESHOLD


def _has_outcomes(preprocessor: Preprocessor) -> bool:
    """Whether a log's like is something that happened, such as a purchase or a click, and not a rating on a scale."""
    if preprocessor.is_table or not preprocessor.has_like:
        return False
    rule = preprocessor.schema.rule
    is_scale = isinstance(rule, RatingRule) and len(rule.steps) > 2
    return not is_scale or preprocessor.schema.roles.clicked is not None


def _lack(histories: Histories, part: Array, learns: frozenset[str]) -> str | None:
    trains, tests = EventView(histories, part == TRAIN), EventView(histories, part == TEST)
    if not tests.any(every):
        return "no events to test on"
    if not trains.any(every):
        return "no events to train on"
    if LIKE in learns and not trains.any(lambda block: block.labelled):
        return "no likes to train on"
    # Where nobody has a second basket, the first ones are all there is to learn from.
    stepless = NEXT in learns and not splits.has_steps(trains)
    if stepless and (splits.has_steps(EventView(histories)) or not trains.any(lambda block: block.taken)):
        return "no next item to train on"
    if LIKE in learns and tests.any(lambda block: block.labelled):
        return None
    judges_lists = NEXT in learns and splits.returning_users(histories, part, TEST)
    return None if judges_lists else "no like and no returning user to test on"


def _parsed_rule(spec: str, preprocessor: Preprocessor) -> Rule:
    kind, _, amount = (word.strip() for word in spec.partition(":"))
    kind = kind.lower()
    if kind in ("last", "time", "midway") and not preprocessor.ordered:
        raise NextlikeError(f"--split {spec} needs times, and the data has none. Use random:0.2, or --file-order.")
    if kind in ("last", "midway") and preprocessor.is_table:
        raise NextlikeError(f"--split {spec} needs users' histories, and this is a table. Use time:0.1 or random:0.2.")
    if kind == "last" and amount.isdecimal() and 0 < int(amount) < 2**31:
        return Rule("last", int(amount))
    is_share = amount.startswith(("0.", ".")) and amount.replace(".", "", 1).isdecimal() and float(amount) > 0
    if kind == "random" and is_share:
        return Rule("random", float(amount))
    if kind == "midway" and is_share:
        return Rule("midway", float(amount))
    if kind == "time" and amount:
        with suppress(NextlikeError):  # its advice is about the log's own times
            return Rule("time", float(amount)) if is_share else Rule("time", 0, preprocessor.instant(amount))
    raise NextlikeError(f"Cannot read --split {spec}. {SPLIT_FORMS}")


def _repeat_share(problem: Problem, part: Array, preprocessor: Preprocessor) -> float:
    """Among the events that do not test."""
    schema, blocks = preprocessor.schema, problem.histories.events.blocks()
    # With only dates, and no orders or quantities, identical lines are separate events that were merged.
    has_units = schema.roles.basket is not None or schema.roles.strength is not None
    counts_events = preprocessor.calendar and not has_units and not any((block.time % DAY).any() for _, block in blocks)
    return repeat_share(
        problem.up_to(part, VALIDATION),
        problem.named_users,
        event_types=schema.has_event_types,
        strength_counts_events=counts_events,
    )


def _repeat_policy(problem: Problem) -> Finding:
    policy = "seen items may be recommended" if problem.sizes.repeats else "seen items are masked"
    return Finding("repeats", f"{problem.repeat_share:.1%} of events are repeats, so {policy}", "recommend --seen")


def _described_split(problem: Problem, rule: Rule, part: Array, label: str, *, outcomes: bool) -> str:
    histories, most = problem.histories, most_tested(problem.histories, problem.sizes.items)
    tested = int(np.count_nonzero(EventView(histories, part == TEST).users_with()))
    baskets = "basket" if rule.amount == 1 else f"{rule.amount:.0f} baskets"
    how = {
        "last": f"the last {baskets} of each of {counted(tested, 'user')}, not one cut in time",
        "time": "one cut in time",
        "midway": f"what follows a random point in the history of each of {counted(tested, 'user')}",
        "random": "held out at random",
    }[rule.kind]
    train, validate, test = splits.part_sizes(part)
    returning = splits.returning_users(histories, part, TEST) if tested > most and not problem.is_table else 0
    sampled = f"; a fixed sample of {most:,} of the {returning:,} returning users is judged" if returning > most else ""
    unguided = "" if validate else "; with nothing to validate on, all epochs run and nothing is calibrated"
    unfair = UNFAIR_LIKES if outcomes and rule.kind == "last" else ""
    return f"{label}, {how}: {train:,} train, {validate:,} validate, {test:,} test{sampled}{unguided}{unfair}"
