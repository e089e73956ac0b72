"""Take users or events out of a model's data, and remember whom to keep out."""

from dataclasses import replace

import numpy as np

from nextlike.data.fields import Array
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.forgotten import Basis, ForgottenUsers
from nextlike.ingest.splicing import Splice
from nextlike.ingest.stored import view_stored
from nextlike.ingest.stored_log import hash_by_code


def keep_users(dataset: Dataset, keep: Array) -> Dataset:
    """Keep the users of a mask over all codes, anonymous ones included, and number them anew in the same order."""
    if keep.all():
        return dataset
    preprocessor, events = dataset.preprocessor, dataset.events
    new_code = (keep.cumsum() - 1).astype(np.int32)
    nobody = replace(events[:0], users=int(keep.sum()))
    dedup = view_stored(dataset).renumber_dedup(keep, new_code)
    ids = preprocessor.users.texts.filter(keep[1 : len(preprocessor.users)])
    return replace(
        dataset,
        preprocessor=replace(preprocessor, users=replace(preprocessor.users, texts=ids), dedup=dedup),
        events=Splice(events, keep, keep.cumsum() - keep, nobody).join_events(),
        user_fields=dataset.user_fields[keep],
    )


def list_as_forgotten(dataset: Dataset, users: Array) -> ForgottenUsers:
    """The dataset's forgotten users with these codes added, each with what marks their stored events as old."""
    hashes = _hash_users(dataset)
    no_values = np.zeros(len(users), np.int64)
    listed = dataset.preprocessor.dedup.forgotten.with_entries(hashes[users], Basis.NO_EVENTS, no_values)
    return view_stored(dataset).mark_as_old(listed, users, hashes)


def drop_old_events(dataset: Dataset, forgotten: ForgottenUsers) -> tuple[Dataset, Array]:
    """Drop what `forgotten` covers. Also returns a mask for `keep_users`, without the users who have nothing left."""
    stored = view_stored(dataset)
    hashes = _hash_users(dataset)
    owner = stored.owners
    is_forgotten = forgotten.includes(hashes)
    rows = np.flatnonzero(is_forgotten[owner])
    stays = np.ones(len(owner), bool)
    stays[rows] = ~forgotten.covers(hashes[owner[rows]], stored.gather_evidence(rows))
    has_events = np.bincount(owner[stays], minlength=len(hashes)) > 0
    if not stays.all():
        dataset = stored.select(stays)
    return dataset, ~is_forgotten | has_events


def _hash_users(dataset: Dataset) -> Array:
    """A hash for each user code; -1 for an anonymous one."""
    hashes = hash_by_code(dataset.preprocessor.users)
    return np.pad(hashes, (0, dataset.events.users - len(hashes)), constant_values=-1)
