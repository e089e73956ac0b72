"""All that `fit` decides before it trains: roles, model, settings and split."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextlike.data import splits
from nextlike.data.events import Events, Kind
from nextlike.data.fields import Array
from nextlike.data.splits import TEST, TRAIN, VALIDATION, Rule
from nextlike.errors import NextlikeError
from nextlike.io.codec import Codec
from nextlike.io.dataset import Dataset
from nextlike.io.findings import Finding, counted
from nextlike.models import model_named
from nextlike.models.base import LIKE, NEXT
from nextlike.recommender.console import lines
from nextlike.recommender.problem import Problem
from nextlike.recommender.summary import in_words

SPLIT_FORMS = "Give last:N, time:0.1, time:2024-06-01 or random:0.2."
ONE_BASKET_EACH = Finding(
    "history", "nobody has a second basket, so lists come from what is popular and what is taken together", "--user-col"
)


@dataclass(frozen=True, repr=False)
class Plan:
    """What `fit(..., dry_run=True)` returns."""

    codec: Codec
    problem: Problem
    model: str
    settings: Any
    split: str
    part: Array
    findings: list[Finding]

    @property
    def data(self) -> dict[str, int]:
        events = self.problem.cohort.events
        if self.codec.is_table:
            return {"rows": len(events)}
        active = np.count_nonzero(np.diff(events.offsets)[: len(self.codec.users)])
        counts = {"events": np.count_nonzero(events.kind != Kind.RETURNED), "users": active}
        return {name: int(count) for name, count in counts.items()} | {"items": len(np.unique(events.item))}

    def __repr__(self) -> str:
        return lines(self.findings)


def planned(dataset: Dataset, model: str | None, settings: Mapping[str, object], split: str | None) -> Plan:
    codec, problem = dataset.codec, Problem.of(dataset, np.arange(len(dataset.codec.users), dtype=np.int32))
    name = model or ("arfm" if codec.is_table else "fatrec")
    chosen = problem.settings_for(model_named(name), settings)
    learns = _tasks(problem, name, chosen)
    label, part, held_out = _split(problem, learns, split, codec)
    plan = Plan(codec, problem, name, chosen, label, part, [])
    size = Finding("data", in_words(plan.data))
    shown = [key for key in ("width", "window", "batch", "epochs") if hasattr(chosen, key)]
    own = [
        *([] if codec.is_table else [_repeat_policy(problem)]),
        *([ONE_BASKET_EACH] if NEXT in learns and not splits.has_steps(dataset.events) else []),
        Finding("split", held_out, "--split"),
        Finding("model", f"{name}: " + ", ".join(f"{key}={getattr(chosen, key)}" for key in shown), "--model, --set"),
    ]
    return replace(plan, findings=[size, *dataset.findings, *own])


def _tasks(problem: Problem, name: str, settings: Any) -> frozenset[str]:
    kind, events = model_named(name), problem.cohort.events
    if problem.is_table and kind.reads_history:
        raise NextlikeError(f"{name} learns from a log with a user and an item column. For a table, use --model arfm.")
    learns = kind.learnable(settings, problem.sizes)
    if not learns:
        cause = "all its tasks are switched off" if problem.has_like or NEXT in kind.tasks else "the data has no likes"
        raise NextlikeError(f"{name} has nothing to learn: {cause}. Check --set, --label-col and --like.")
    if NEXT in learns and np.bincount(events.user[events.taken]).max(initial=0) < 2:
        cure = " To learn only what is liked, use --model arfm." if LIKE in learns else ""
        raise NextlikeError(f"There is no next item to learn: no user has more than one event. Check --user-col.{cure}")
    return learns


def _split(problem: Problem, learns: frozenset[str], spec: str | None, codec: Codec) -> tuple[str, Array, str]:
    """Its label, each event's part, and both in words. A useless split is refused if chosen, and else given up."""
    events = problem.cohort.events
    if spec is None:
        table = codec.is_table or codec.schema.roles.keeps_every_row
        rule = splits.default_rule(events, ordered=codec.ordered, calendar=codec.calendar, table=table)
    else:
        rule = _parsed_rule(spec, codec)
    label, part = spec or f"{rule.kind}:{rule.amount:g}", splits.split(events, rule)
    lack = _lack(events, part, learns)
    if lack is None:
        return label, part, _described_split(events, rule, part, label)
    if spec is not None:
        raise NextlikeError(f"--split {label} leaves {lack}. Choose another cut, or leave the option out.")
    return "none", np.full_like(part, TRAIN), f"none, since {label} would leave {lack}: all events train"


def _lack(events: Events, part: Array, learns: frozenset[str]) -> str | None:
    trains, tests, labelled = part == TRAIN, part == TEST, events.label >= 0
    if not tests.any():
        return "no events to test on"
    if not trains.any():
        return "no events to train on"
    if LIKE in learns and not (trains & labelled).any():
        return "no likes to train on"
    if NEXT in learns:
        # Where nobody has a second basket, the first ones are all there is to learn from.
        can_train = splits.has_steps(events[trains]) if splits.has_steps(events) else (trains & events.taken).any()
        if not can_train:
            return "no next item to train on"
    judges_likes = LIKE in learns and (tests & labelled).any()
    judges_lists = NEXT in learns and splits.returning_users(events, part, TEST)
    return None if judges_likes or judges_lists else "no like and no returning user to test on"


def _parsed_rule(spec: str, codec: Codec) -> Rule:
    kind, _, amount = (word.strip() for word in spec.partition(":"))
    kind = kind.lower()
    if kind in ("last", "time") and not codec.ordered:
        raise NextlikeError(f"--split {spec} needs times, and the data has none. Use random:0.2, or --file-order.")
    if kind == "last" and codec.is_table:
        raise NextlikeError(f"--split {spec} needs users' histories, and this is a table. Use time:0.1 or random:0.2.")
    if kind == "last" and amount.isdecimal() and 0 < int(amount) < 2**31:
        return Rule("last", int(amount))
    is_share = amount.startswith(("0.", ".")) and amount.replace(".", "", 1).isdecimal() and float(amount) > 0
    if kind == "random" and is_share:
        return Rule("random", float(amount))
    if kind == "time" and amount:
        with suppress(NextlikeError):  # its advice is about the log's own times
            return Rule("time", float(amount)) if is_share else Rule("time", 0, codec.instant(amount))
    raise NextlikeError(f"Cannot read --split {spec}. {SPLIT_FORMS}")


def _repeat_policy(problem: Problem) -> Finding:
    policy = "seen items may be recommended" if problem.sizes.repeats else "seen items are masked"
    return Finding("repeats", f"{problem.repeat_share:.1%} of events are repeats, so {policy}", "recommend --seen")


def _described_split(events: Events, rule: Rule, part: Array, label: str) -> str:
    tested = counted(len(np.unique(events.user[part == TEST])), "user")
    baskets = "basket" if rule.amount == 1 else f"{rule.amount:.0f} baskets"
    how = {
        "last": f"the last {baskets} of each of {tested}, not one cut in time",
        "time": "one cut in time",
        "random": "held out at random",
    }[rule.kind]
    train, validate, test = (np.count_nonzero(part == each) for each in (TRAIN, VALIDATION, TEST))
    unguided = "" if validate else "; with nothing to validate on, all epochs run and nothing is calibrated"
    return f"{label}, {how}: {train:,} train, {validate:,} validate, {test:,} test{unguided}"
