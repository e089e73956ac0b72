"""`update`: score new events, add them, and learn from them."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from nextlike.api.isolation import isolate
from nextlike.api.later_events import compute_metrics, sizes_of
from nextlike.api.parts import Parts, Rebuilt
from nextlike.api.replay import fine_tune
from nextlike.errors import NextlikeError
from nextlike.evaluation.cutoffs import Cutoffs
from nextlike.ingest.additions import Addition, add_events, add_features
from nextlike.parsing.findings import counted
from nextlike.settings import check_seed
from nextlike.sources.console import note
from nextlike.sources.reading import Source


@isolate
def update_parts(
    parts: Parts,
    data: Source | None,
    item_features: Source | None,
    user_features: Source | None,
    train: bool,
    seed: int,
    cutoffs: Cutoffs,
) -> tuple[Parts, dict[str, Any]]:
    """The parts themselves if nothing is new, and a report."""
    began, stored = time.monotonic(), parts.dataset()
    _check(parts, seed)
    nothing = np.zeros(len(stored.events), bool)
    addition = Addition(stored, nothing, nothing, 0) if data is None else add_events(stored, data)
    note(finding.text for finding in addition.dataset.findings if finding.topic != "rows")
    report = _scored(parts, addition, cutoffs)
    if parts.preprocessor.is_table and not train and addition.new.any():
        note(["a model of a table stores no rows, so without training they are only scored"])
        addition = Addition(stored, nothing, nothing, 0)
    dataset, waiting = replace(addition.dataset, findings=[]), addition.new | addition.revised
    if not waiting.any():
        dataset, waiting = stored, nothing
    dataset = add_features(dataset, item_features, user_features)
    note(finding.text for finding in dataset.findings)
    marks = dict(dataset.preprocessor.dedup.marks)
    waiting = waiting | marks.pop("waiting", False)

    result, trained = parts, False
    if dataset is not stored or (train and waiting.any()):
        rebuilt = Rebuilt(parts, dataset, np.ones(len(parts.preprocessor.users), bool), np.random.default_rng(seed))
        trained = train and fine_tune(rebuilt, waiting, seed)
        marks |= {"waiting": waiting} if not train and waiting.any() else {}
        result = rebuilt.parts(replace(dataset.preprocessor, dedup=replace(dataset.preprocessor.dedup, marks=marks)))
    added = {
        name: len(getattr(result.preprocessor, name)) - len(getattr(parts.preprocessor, name))
        for name in ("users", "items")
    }
    seconds = {"total": round(time.monotonic() - began, 2)}
    return result, report | {"added": added, "trained": trained, "changed": result is not parts, "seconds": seconds}


def _check(parts: Parts, seed: int) -> None:
    if not parts.has_histories:
        raise NextlikeError(
            "This model was saved without histories, so it cannot tell new events from old ones, count them together "
            "or replay them. Update the model that has its histories, and save that without them."
        )
    check_seed(seed)


def _scored(parts: Parts, addition: Addition, cutoffs: Cutoffs) -> dict[str, Any]:
    """By the model as it was. Anonymous events are counted and not scored, as in `evaluate`."""
    named, events = len(addition.dataset.preprocessor.users), addition.dataset.events[addition.new]
    report: dict[str, Any] = {"data": sizes_of(events, named, parts.preprocessor)}
    report |= {"known": addition.known, "revised": int(addition.revised.sum())}
    if len(events := events[events.user < named]):
        test, baselines = compute_metrics(replace(events, users=named), *parts, cutoffs)
        report |= {"test": test, "baselines": baselines} if test else {}
    return report


def in_words(report: dict[str, Any]) -> str:
    """What an update did, in a sentence."""
    if not report["changed"]:
        return "Nothing to add or to learn: the model is as it was."
    unit, count = next(iter(report["data"].items()))
    added = [counted(count, f"new {unit[:-1]}")]
    added += [counted(number, f"new {name[:-1]}") for name, number in report["added"].items() if number]
    known = f"; {report['known']:,} already known" if report["known"] else ""
    revised = f"; {report['revised']:,} revised" if report["revised"] else ""
    return f"{', '.join(added)}{known}{revised}; {'trained' if report['trained'] else 'not trained'}."
