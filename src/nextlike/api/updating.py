"""`update`: score new events, add them, and learn from them."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nextlike.api.isolation import isolate
from nextlike.api.later_events import compute_metrics
from nextlike.api.parts import Parts
from nextlike.api.rebuilding import RebuiltModel
from nextlike.api.replay import fine_tune
from nextlike.api.store_updates import Unlearned, add_live_events, apply_removals
from nextlike.api.unseen_events import make_holdout
from nextlike.data.events import BLOCK, Events
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.evaluation.cutoffs import Cutoffs
from nextlike.ingest.additions import Addition, add_events, add_features, add_more_events
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.merged_visitors import drop_moved_copies
from nextlike.ingest.posted_items import PostedItem, add_posted_items
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.removal import keep_users
from nextlike.settings import check_seed
from nextlike.sources.console import note
from nextlike.sources.reading import Source

UNTRAINED_MARK = "waiting"  # marks the stored events that were added without training
MOST_SCORES = 100_000_000  # users times items
FEWEST_SCORED_USERS = 500


@isolate
def update_parts(
    parts: Parts,
    data: Source | None,
    item_features: Source | None,
    user_features: Source | None,
    train: bool,
    seed: int,
    cutoffs: Cutoffs,
    unlearned: Unlearned | None = None,
) -> tuple[Parts, dict[str, Any]]:
    """Return the updated parts, or the same ones if nothing is new, and the update's report."""
    began = time.monotonic()
    _check_updatable(parts)
    check_seed(seed)
    original = parts
    if unlearned is not None:
        parts = apply_removals(parts, unlearned.removals)
    stored = parts.dataset()
    addition = _add_all_events(parts, stored, data, unlearned)
    removals = [] if unlearned is None else unlearned.removals
    addition, keep = drop_moved_copies(addition, just_merged=[each.user_hash for each in removals])
    note(finding.text for finding in addition.dataset.findings if finding.topic != "rows")
    report = _score_new_events(parts, addition, cutoffs)
    if not train:
        addition = parts.policy.defer_training(stored, addition)
    to_learn = addition.new | addition.revised
    staying = keep[: len(parts.preprocessor.users)]
    if to_learn.any() or not staying.all():
        dataset = keep_users(replace(addition.dataset, findings=[]), keep)
    else:
        dataset = stored
        to_learn = np.zeros(len(stored.events), bool)
    if unlearned is not None:
        dataset = add_posted_items(dataset, unlearned.items)
    dataset = add_features(dataset, item_features, user_features)
    note(finding.text for finding in dataset.findings)
    to_learn = to_learn | dataset.preprocessor.dedup.marks.get(UNTRAINED_MARK, False)

    result = parts
    trained = False
    if dataset is not stored or (train and to_learn.any()):
        rebuilt = RebuiltModel(parts, dataset, staying=staying, rng=np.random.default_rng(seed))
        trained = train and fine_tune(rebuilt, to_learn, seed)
        untrained = None if train or not to_learn.any() else to_learn
        result = rebuilt.to_parts(_mark_untrained(dataset.preprocessor, untrained))
    added = {
        "users": len(result.preprocessor.users) - int(staying.sum()),
        "items": len(result.preprocessor.items) - len(parts.preprocessor.items),
    }
    seconds = {"total": round(time.monotonic() - began, 2)}
    return result, report | {"added": added, "trained": trained, "changed": result is not original, "seconds": seconds}


def _add_all_events(parts: Parts, stored: Dataset, data: Source | None, unlearned: Unlearned | None) -> Addition:
    if unlearned is None:
        return Addition.empty(stored) if data is None else add_events(stored, data)
    addition = add_live_events(stored, unlearned.events, repeats=parts.ranker.model.sizes.repeats)
    return addition if data is None else add_more_events(addition, data)


@isolate
def add_items(parts: Parts, items: Sequence[PostedItem]) -> Parts:
    """The parts with items that were posted to the server. Nothing is trained."""
    _check_updatable(parts)
    stored = parts.dataset()
    dataset = add_posted_items(stored, items)
    note(finding.text for finding in dataset.findings)
    if dataset.preprocessor is stored.preprocessor:
        return parts
    all_stay = np.ones(len(parts.preprocessor.users), bool)
    return RebuiltModel(parts, dataset, staying=all_stay, rng=np.random.default_rng(0)).to_parts(dataset.preprocessor)


def _mark_untrained(preprocessor: Preprocessor, untrained: Array | None) -> Preprocessor:
    """Record which events the next update has to train on."""
    marks = {name: mark for name, mark in preprocessor.dedup.marks.items() if name != UNTRAINED_MARK}
    if untrained is not None:
        marks[UNTRAINED_MARK] = untrained
    return replace(preprocessor, dedup=replace(preprocessor.dedup, marks=marks))


def _check_updatable(parts: Parts) -> None:
    if not parts.has_histories:
        raise NextlikeError(
            "This model was saved without histories, so it cannot tell new events from old ones, count them together "
            "or replay them. Update the model that has its histories, and save that without them."
        )


def _sample_users(events: Events, parts: Parts) -> Events:
    """In a large log, the events of a fixed sample of the users. Each one costs several passes over the catalogue."""
    users = np.unique(events.user)
    most = max(FEWEST_SCORED_USERS, MOST_SCORES // len(parts.preprocessor.items))
    if len(users) <= most or len(parts.histories.events) <= BLOCK:
        return events
    return events[np.isin(events.user, np.random.default_rng(0).choice(users, most, replace=False))]


def _score_new_events(parts: Parts, addition: Addition, cutoffs: Cutoffs) -> dict[str, Any]:
    """Score the new events with the model as it was. Anonymous ones are counted and not scored, as in `evaluate`."""
    named_users = len(addition.dataset.preprocessor.users)
    events = addition.dataset.events[addition.new]
    report: dict[str, Any] = {
        "data": parts.policy.count_later_data(events, named_users),
        "known": addition.known,
        "revised": int(addition.revised.sum()),
    }
    named_events = _sample_users(events[events.user < named_users], parts)
    if len(named_events):
        holdout = make_holdout(replace(named_events, users=named_users), parts.preprocessor, parts.histories)
        scored = parts._replace(ranker=replace(parts.ranker))  # so that what it caches is freed
        test, baselines = compute_metrics(holdout, scored, cutoffs)
        if test:
            report |= {"test": test, "baselines": baselines}
    return report
