"""`forget`: take users out of a model, and keep their old events out of the file that held them."""

import os
from typing import Any

import numpy as np

from nextlike.api.isolation import isolate
from nextlike.api.parts import Parts
from nextlike.api.rebuilding import rebuild_without_users
from nextlike.api.store_updates import apply_removals, attach_store, select_pending
from nextlike.data.events import UNKNOWN
from nextlike.errors import NextlikeError
from nextlike.event_store.store import EventStore, hash_users
from nextlike.ingest.id_lists import as_id_list
from nextlike.ingest.removal import drop_old_events, list_as_forgotten
from nextlike.ingest.vocabulary import as_texts
from nextlike.options import FilePath
from nextlike.parsing.findings import format_count, format_list
from nextlike.sources.console import note
from nextlike.sources.reading import Source, is_source_object
from nextlike.storage.forgotten import read_forgotten


@isolate
def forget_users(
    parts: Parts, record: dict[str, Any], users: Any, listed_in: Source | None, store: FilePath | None
) -> Parts:
    """The parts without these users; the same parts if nothing changes. The store is cleared first."""
    if is_source_object(users):
        raise NextlikeError("forget takes ids. Give a file or a frame of them as listed_in.")
    users = list(as_id_list(users, "users"))
    if listed_in is not None:
        users.extend(parts.preprocessor.read_users(listed_in))
    if store is None:
        return _forget_in_model(parts, users)
    with EventStore(store) as opened:
        attach_store(opened, parts, record)
        user_hashes = set(hash_users(as_texts(users).drop_null().to_pylist()))
        if user_hashes:
            deleted, _ = opened.forget(user_hashes)
            note([f"deleted {format_count(deleted, 'event')} from the store"])
        removals = opened.read_forgotten()
    pending = select_pending(removals, parts.preprocessor.dedup.forgotten, learned=0)
    return apply_removals(_forget_in_model(parts, users), pending)


def _forget_in_model(parts: Parts, users: list[Any]) -> Parts:
    preprocessor = parts.preprocessor
    codes = preprocessor.users.codes(users)
    if not preprocessor.has_users:
        raise NextlikeError("This model's data had no user column, so it holds nobody. Fit it again without the rows.")
    absent = list(dict.fromkeys(user for user, code in zip(users, codes, strict=True) if code == UNKNOWN))
    if absent:
        note([f"the model does not hold {format_count(len(absent), 'user')}: {format_list(absent, 5)}"])
    codes = np.unique(codes[codes != UNKNOWN])
    if not len(codes):
        return parts
    keep = np.ones(len(parts.histories), bool)
    keep[codes] = False
    dataset = parts.dataset()
    result = rebuild_without_users(parts, dataset, keep, list_as_forgotten(dataset, codes))
    removed = len(parts.histories.events) - len(result.histories.events)
    forgotten = parts.policy.describe_forgotten(users=len(codes), events=removed)
    note([f"forgot {forgotten}", *_list_what_remains(parts)])
    return result


def honour_forgotten(parts: Parts, path: str | os.PathLike[str]) -> Parts:
    """Make the parts fit to replace the model at `path`: add its forgotten users, and drop their old events."""
    own = parts.preprocessor.dedup.forgotten
    forgotten = own.union(read_forgotten(path))
    if len(forgotten.entries) == len(own.entries):
        return parts
    stored = parts.dataset()
    dataset, keep = drop_old_events(stored, forgotten)
    if dataset is stored and keep.all():
        return parts._replace(preprocessor=stored.preprocessor.with_forgotten(forgotten))
    note([f"{path} has forgotten users whom this model holds, so it is saved without their old events"])
    return rebuild_without_users(parts, dataset, keep, forgotten)


def _list_what_remains(parts: Parts) -> list[str]:
    kept = ["what the shared weights learned from them", parts.policy.left_after_forgetting]
    if parts.preprocessor.schema.encoders:
        kept.append("feature values that the encoders learned, such as a town")
    hashed = "ids" if parts.preprocessor.schema.tells_by_time else "ids and of what they did"
    return [
        f"not removed: {'; '.join(kept)}. A new fit to this file removes that",
        f"the model keeps hashes of their {hashed}, so that a later export cannot bring their old events back. "
        "A short id can still be guessed from its hash",
        "copies and backups of the model file still hold them",
    ]
