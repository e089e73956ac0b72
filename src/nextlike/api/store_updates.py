"""What `update` and `forget` take from the server's store, and what a model has yet to take from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from nextlike.api.parts import Parts
from nextlike.api.rebuilding import anonymise_record, rebuild_without_users
from nextlike.data.events import SECOND
from nextlike.data.fields import Array
from nextlike.event_store.entries import FORGOTTEN, MERGED, Head, Removal
from nextlike.event_store.store import EventStore
from nextlike.ingest.additions import Addition, grow_dataset
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.event_checks import EventChecker
from nextlike.ingest.forgotten import Basis, ForgottenUsers
from nextlike.ingest.hashing import hash_ids
from nextlike.ingest.live_events import LiveEvent, StoredEvents, merge_live_events
from nextlike.ingest.logs.live_matching import LIVE_MARK
from nextlike.ingest.logs.merging import Merged
from nextlike.ingest.merged_visitors import add_merges
from nextlike.ingest.posted_items import PostedItem, select_newer_cells
from nextlike.ingest.removal import list_as_forgotten
from nextlike.ingest.stored import view_stored
from nextlike.ingest.stored_log import hash_by_code
from nextlike.ingest.touched import VISIT_MARKS, merge_touched
from nextlike.options import FilePath
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding, format_count
from nextlike.parsing.table import TEXT
from nextlike.sources.console import note

STORES = "stores"  # in a model's record: for each store's id, the position up to which the model holds it
FEATURES_READ = "item_features_read"  # and when it last read item features, in microseconds


class Unlearned(NamedTuple):
    """The changes of a store that a model does not hold."""

    head: Head
    events: list[LiveEvent]
    items: list[PostedItem]
    removals: list[Removal]


def get_learned_position(record: dict[str, Any], store_id: str) -> int:
    return record.get(STORES, {}).get(store_id, 0)


def record_update(record: dict[str, Any], taken: Unlearned) -> dict[str, Any]:
    head = taken.head
    record = anonymise_record(record) if taken.removals else record
    return record | {STORES: record.get(STORES, {}) | {head.id: head.position}}


def record_features(record: dict[str, Any], item_features: object, read_at: float) -> dict[str, Any]:
    """`read_at` is from `time.time`. Cells that were posted before it do not replace those of the `item_features`."""
    return record if item_features is None else record | {FEATURES_READ: int(read_at * SECOND)}


def attach_store(store: EventStore, parts: Parts, record: dict[str, Any]) -> Head:
    """Bring the store up to the model: it may be a backup, or hold users whom the model alone was told to forget."""
    parts.policy.require_log("use a store of events")
    head = store.read_head()
    learned = get_learned_position(record, head.id)
    if head.position < learned:
        store.advance_to(learned)
    forgotten = parts.preprocessor.dedup.forgotten
    if forgotten:
        listed = [each.user_hash for each in store.read_forgotten()]
        unlisted = np.setdiff1d(forgotten.user_hashes, np.array(listed, np.int64))
        if len(unlisted):
            unlisted = np.setdiff1d(unlisted, hash_by_code(parts.preprocessor.users))  # those have come back
        if len(unlisted):
            store.forget(unlisted.tolist(), stamp=False)
    return store.read_head()


def read_unlearned(location: FilePath, parts: Parts, record: dict[str, Any]) -> Unlearned:
    with EventStore(location) as store:
        head = attach_store(store, parts, record)
        learned = get_learned_position(record, head.id)
        events = store.read_events(learned, head.position)
        items, _ = read_posted_items(store, parts, record, after=learned)
        removals = store.read_all_removals(head.position, learned)
    return Unlearned(head, events, items, select_pending(removals, parts.preprocessor.dedup.forgotten, learned))


def read_posted_items(
    store: EventStore, parts: Parts, record: dict[str, Any], after: int
) -> tuple[list[PostedItem], int]:
    """The cells that were posted `after` a position and that the model is to take, and the last one's position."""
    cells, position = store.read_cells(after)
    return select_newer_cells(cells, parts.preprocessor, features_read=record.get(FEATURES_READ, 0)), position


def select_pending(removals: Sequence[Removal], forgotten: ForgottenUsers, learned: int) -> list[Removal]:
    """The removals that a model has not applied. Its list of forgotten users has each applied one, with its time."""
    if not removals:
        return []
    applied = forgotten.list_values(Basis.NO_EVENTS)
    return [
        each
        for each in removals
        if (each.position > learned if each.reason == MERGED else (each.user_hash, each.time) not in applied)
    ]


def apply_removals(parts: Parts, removals: Sequence[Removal]) -> Parts:
    """Forget the deleted users, and drop the posted events of merged visitors, which the store has for the account."""
    if not removals:
        return parts
    parts = _record_merges(parts, removals)
    stored = parts.dataset()
    hashes = pd.Index(hash_by_code(stored.preprocessor.users))
    deleted = [each for each in removals if each.reason == FORGOTTEN]
    deleted_codes = np.flatnonzero(hashes.isin([each.user_hash for each in deleted]))
    merged_codes = np.flatnonzero(hashes.isin([each.user_hash for each in removals if each.reason == MERGED]))
    forgotten = _list_deleted(stored, deleted, deleted_codes)

    was_posted = stored.preprocessor.dedup.marks.get(LIVE_MARK, 0) > 0
    has_moved = was_posted & np.isin(stored.events.user, merged_codes)
    dataset = view_stored(stored).select(~has_moved) if has_moved.any() else stored
    keep = np.ones(stored.events.users, bool)
    keep[np.setdiff1d(stored.events.user[has_moved], dataset.events.user)] = False
    keep[deleted_codes] = False
    if len(deleted_codes):
        note([f"forgot {format_count(len(deleted_codes), 'user')} whom the store lists as deleted"])
    if dataset is not stored or len(deleted_codes):
        return rebuild_without_users(parts, dataset, keep, forgotten)
    return parts._replace(preprocessor=stored.preprocessor.with_forgotten(forgotten)) if deleted else parts


def _record_merges(parts: Parts, removals: Sequence[Removal]) -> Parts:
    new = [(each.user_hash, each.account_hash) for each in removals if each.account_hash is not None]
    if not new:
        return parts
    preprocessor = parts.preprocessor
    dedup = replace(preprocessor.dedup, merges=add_merges(preprocessor.dedup.merges, np.array(new, np.int64)))
    return parts._replace(preprocessor=replace(preprocessor, dedup=dedup))


def _list_deleted(stored: Dataset, deleted: list[Removal], held_codes: Array) -> ForgottenUsers:
    """All that a deleted user did until then is old, though the model had not yet seen it."""
    forgotten = list_as_forgotten(stored, held_codes) if len(held_codes) else stored.preprocessor.dedup.forgotten
    user_hashes = np.array([each.user_hash for each in deleted], np.int64)
    times = np.array([each.time for each in deleted], np.int64)
    forgotten = forgotten.with_entries(user_hashes, Basis.NO_EVENTS, times)
    return forgotten.with_entries(user_hashes, Basis.DATE, times) if stored.preprocessor.calendar else forgotten


def add_live_events(stored: Dataset, events: Sequence[LiveEvent], *, repeats: bool) -> Addition:
    """Merge the store's events into the model's. `stored` is not changed."""
    preprocessor = stored.preprocessor
    checker = EventChecker(preprocessor.schema)
    readable = [event for event in events if checker.can_read(event)]
    findings = []
    if len(readable) < len(events):
        count = format_count(len(events) - len(readable), "event")
        findings.append(Finding("store", f"{count} of the store left out, with labels that this model does not have"))
    if not readable:
        return Addition.empty(replace(stored, findings=findings))
    users = preprocessor.users.extended([event.user for event in readable])
    items = preprocessor.items.extended([event.item for event in readable])

    def merge_into(part: Dataset) -> Merged:
        own = StoredEvents(preprocessor.schema, part.events, part.preprocessor.dedup, len(preprocessor.users), repeats)
        return merge_live_events(own, readable, users, items)

    visits = hash_ids(Distinct.of(pa.array([event.basket for event in readable], TEXT)))
    codes = users.codes([event.user for event in readable])
    merged = merge_touched(stored, codes, dict.fromkeys(VISIT_MARKS, visits), len(users), merge_into)
    extended = replace(preprocessor, users=users, items=items)
    return grow_dataset(stored, extended, merged, offered=len(readable), findings=findings)
