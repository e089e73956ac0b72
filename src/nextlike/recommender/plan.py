"""All that `fit` decides before it trains: roles, model, settings and split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextlike.data import splits
from nextlike.data.cohort import Cohort
from nextlike.data.events import Kind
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

SPLIT_FORMS = "Give last:N, time:0.1, time:2024-06-01 or random:0.2."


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
    codec, events = dataset.codec, dataset.events
    codes = np.arange(events.users, dtype=np.int32)
    codes[len(codec.users) :] = 0
    problem = Problem(
        Cohort(events, dataset.user_fields, codes),
        dataset.item_fields,
        named_users=len(codec.users),
        has_like=codec.has_like,
        ordered=codec.ordered,
        calendar=codec.calendar,
        is_table=codec.is_table,
    )
    name = model or ("arfm" if codec.is_table else "fatrec")
    chosen = problem.settings_for(model_named(name), settings)
    _check_tasks(problem, name, chosen)
    rule = _parsed_rule(split, codec) if split else splits.default_rule(events, **_nature(codec))
    part = splits.split(events, rule)
    label = split or f"{rule.kind}:{rule.amount:g}"
    _check_split(problem, part, label, chosen=split is not None)
    plan = Plan(codec, problem, name, chosen, label, part, [])
    size = Finding("data", ", ".join(f"{count:,} {noun}" for noun, count in plan.data.items()))
    shown = [key for key in ("width", "window", "batch", "epochs") if hasattr(chosen, key)]
    own = [
        *([] if codec.is_table else [_repeat_policy(problem)]),
        _described_split(problem, rule, part, label),
        Finding("model", f"{name}: " + ", ".join(f"{key}={getattr(chosen, key)}" for key in shown), "--model, --set"),
    ]
    return replace(plan, findings=[size, *dataset.findings, *own])


def _nature(codec: Codec) -> dict[str, bool]:
    return {"ordered": codec.ordered, "calendar": codec.calendar, "table": codec.is_table}


def _check_tasks(problem: Problem, name: str, settings: Any) -> None:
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
        return Rule("time", float(amount)) if is_share else Rule("time", 0, codec.instant(amount))
    raise NextlikeError(f"Cannot read --split {spec}. {SPLIT_FORMS}")


def _check_split(problem: Problem, part: Array, label: str, *, chosen: bool) -> None:
    """A default split that leaves nothing to train on is given up; one that the user chose is refused."""
    events, trains = problem.cohort.events, part == TRAIN
    useful = (events.label >= 0) if problem.has_like else events.taken
    if chosen and not (part == TEST).any():
        raise NextlikeError(f"--split {label} leaves no events to test on. {SPLIT_FORMS}")
    if not (trains & useful).any():
        if chosen:
            raise NextlikeError(f"--split {label} leaves no events to train on. Hold out less.")
        part[:] = TRAIN


def _repeat_policy(problem: Problem) -> Finding:
    policy = "seen items may be recommended" if problem.sizes.repeats else "seen items are masked"
    return Finding("repeats", f"{problem.repeat_share:.1%} of events are repeats, so {policy}", "recommend --seen")


def _described_split(problem: Problem, rule: Rule, part: Array, label: str) -> Finding:
    events = problem.cohort.events
    tested = counted(len(np.unique(events.user[part == TEST])), "user")
    how = {
        "last": f"the last {counted(int(rule.amount), 'basket')} of each of {tested}, not one cut in time",
        "time": "one cut in time",
        "random": "held out at random",
    }[rule.kind]
    train, validate, test = (np.count_nonzero(part == each) for each in (TRAIN, VALIDATION, TEST))
    return Finding("split", f"{label}, {how}: {train:,} train, {validate:,} validate, {test:,} test", "--split")
