"""Visitors who have signed in. Their posted events are the account's, though an export has them under the old id."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from nextlike.data.events import spans
from nextlike.data.fields import Array
from nextlike.ingest.additions import Addition
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.hashing import pair_off
from nextlike.ingest.logs.live_matching import LIVE_MARK, Origin, hash_live_keys, pair_by_time
from nextlike.ingest.stored import view_stored
from nextlike.ingest.stored_log import hash_by_code

_COLUMNS = ["visitor", "account"]


def add_merges(known: Array, new: Array) -> Array:
    """Both as rows of a visitor's hash and an account's. Events follow an account that is merged in its turn."""
    onward = pd.DataFrame(new, columns=["account", "target"])
    merges = pd.DataFrame(np.vstack([known, new]), columns=_COLUMNS).drop_duplicates()
    while True:
        followed = merges.merge(onward)[["visitor", "target"]].set_axis(_COLUMNS, axis=1)
        grown = pd.concat([merges, followed]).drop_duplicates()
        if len(grown) == len(merges):
            return merges[merges["visitor"] != merges["account"]].to_numpy()
        merges = grown


def drop_moved_copies(addition: Addition, just_merged: Collection[int]) -> tuple[Addition, Array]:
    """Drop the visitors' exported events that their accounts hold as posted ones.

    Each event is looked at once: when it is new, or when its visitor's hash is among the `just_merged`.
    Also returns a mask for `keep_users`, without the visitors who have nothing left.
    """
    dataset = addition.dataset
    events, dedup = dataset.events, dataset.preprocessor.dedup
    keep = np.ones(events.users, bool)
    if not len(dedup.merges) or LIVE_MARK not in dedup.marks:
        return addition, keep
    copies = _find_copies(dataset, addition.new, just_merged)
    if not len(copies):
        return addition, keep
    stays = np.ones(len(events), bool)
    stays[copies] = False
    remaining = view_stored(dataset).select(stays)
    visitors = np.unique(events.user[copies])
    keep[visitors] = np.diff(remaining.events.offsets)[visitors] > 0
    known = addition.known + int(addition.new[copies].sum())
    return Addition(remaining, new=addition.new[stays], revised=addition.revised[stays], known=known), keep


def _find_copies(dataset: Dataset, is_new: Array, just_merged: Collection[int]) -> Array:
    events, preprocessor = dataset.events, dataset.preprocessor
    merges, origin = preprocessor.dedup.merges, preprocessor.dedup.marks[LIVE_MARK]
    hashes = pd.Index(hash_by_code(preprocessor.users))
    visitors = hashes.get_indexer(pd.Index(merges[:, 0]))
    accounts = hashes.get_indexer(pd.Index(merges[:, 1]))
    are_held = (visitors > 0) & (accounts > 0)
    visitors, accounts = visitors[are_held], accounts[are_held]
    is_just_merged = np.isin(merges[are_held, 0], list(just_merged))

    # A shared device's events are listed once for each of its accounts.
    exported, merge = spans(events.offsets[visitors], events.offsets[visitors + 1])
    is_candidate = (origin[exported] == Origin.EXPORTED.value) & (is_new[exported] | is_just_merged[merge])
    exported, exported_account = exported[is_candidate], accounts[merge[is_candidate]]
    distinct = np.unique(exported_account)
    posted, _ = spans(events.offsets[distinct], events.offsets[distinct + 1])
    posted = posted[origin[posted] != Origin.EXPORTED.value]

    both = events[np.append(posted, exported)]
    owner = np.append(events.user[posted], exported_account)
    key = hash_live_keys(both, owner, by_type=preprocessor.schema.has_event_types)
    if not preprocessor.calendar:  # positions change with the history that they count in
        return np.unique(exported[pair_off(key[: len(posted)], key[len(posted) :]) >= 0])
    rows = np.arange(len(both))
    pairs = pair_by_time(rows[: len(posted)], rows[len(posted) :], key, both.time, calendar=True)
    return np.unique(exported[pairs[:, 1] - len(posted)])
