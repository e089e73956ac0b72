"""Features of users, items and pairs at one time, from the events up to that time alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nextlike.audiences.event_log import EventLog
from nextlike.data.fields import Array

HALF_LIVES = (5, 20, 60, 240)  # days
USUAL = HALF_LIVES.index(60)
PROFILE_HALF_LIFE = 120
SHRINKAGE = 3  # of a co-occurrence cosine, in users
FULL_REPEAT_SHARE = 0.05  # of the events; with fewer repeats, the simple rate of taking an item again falls
MOST_CELLS = 4_000_000  # of one [users, items asked] or [items, items asked] array


class Snapshot:
    """What was known `cut` days before the end of the log.

    The first feature of a user or a pair is the logarithm of a simple daily rate, which the hazard model corrects.
    """

    def __init__(self, log: EventLog, cut: float = 0) -> None:
        self.log = log
        self.cut = cut
        self._age = log.age - np.float32(cut)
        self._past = np.flatnonzero(self._age >= 0)
        self.span = max(log.span - cut, 1)
        self.users = np.flatnonzero(np.bincount(log.user[self._past]))  # those with an event

    def split_items(self, items: Array) -> list[Array]:
        """The items in chunks that `describe_pairs` can take with little memory."""
        size = max(MOST_CELLS // max(self.log.users, self.log.items), 1)
        return [items[start : start + size] for start in range(0, len(items), size)]

    def count(self, rows: Array, keys: Array, size: int) -> Array:
        """[half-lives, size]: faded counts of these events by key."""
        age = self._age[rows]
        counts = [np.bincount(keys, np.exp2(-age / half_life), size) for half_life in HALF_LIVES]
        return np.array(counts, np.float32)

    def _find_ages(self, rows: Array, keys: Array, size: int) -> tuple[Array, Array]:
        """The ages of each key's last and first event. A key with none gets the log's span, and 0."""
        last, first = np.full(size, self.span, np.float32), np.zeros(size, np.float32)
        age = np.minimum(self._age[rows], np.float32(self.span))
        np.minimum.at(last, keys, age)
        np.maximum.at(first, keys, age)
        return last, first

    @cached_property
    def _visits(self) -> Array:
        return self._past[self.log.opens_visit[self._past]]

    @cached_property
    def visit_counts(self) -> Array:
        return self.count(self._visits, self.log.user[self._visits], self.log.users)

    @cached_property
    def basket_counts(self) -> Array:
        rows = self._past[self.log.opens_basket[self._past]]
        return self.count(rows, self.log.user[rows], self.log.users)

    @cached_property
    def event_counts(self) -> Array:
        return self.count(self._past, self.log.user[self._past], self.log.users)

    @cached_property
    def item_counts(self) -> Array:
        return self.count(self._past, self.log.item[self._past], self.log.items)

    @cached_property
    def is_sold(self) -> Array:
        """[items]: whether each has an event."""
        return np.bincount(self.log.item[self._past], minlength=self.log.items) > 0

    @cached_property
    def user_features(self) -> Array:
        """[users, features]"""
        user = self.log.user[self._visits]
        last, first = self._find_ages(self._visits, user, self.log.users)
        visits = np.bincount(user, minlength=self.log.users)
        usual_gap = (np.maximum(first - last, 0) + 7) / np.maximum(visits - 0.75, 0.25)
        days = _fade_days(first + 14)
        columns = [
            np.log((self.visit_counts[USUAL] + 0.1) / days[USUAL]),
            *np.log((self.visit_counts + 0.1) / _fade_days(self.span)[:, None]),
            np.log((self.basket_counts[USUAL] + 0.1) / days[USUAL]),
            *np.log((self.event_counts[1:] + 1) / days[1:]),
            np.log1p(last),
            np.log((first + 7) / (self.span + 7)),
            np.log(usual_gap),
            np.log1p(last / usual_gap),
            1 / np.maximum(visits, 1),
        ]
        return np.stack(columns, axis=1, dtype=np.float32)

    @cached_property
    def item_features(self) -> Array:
        """[items, features]"""
        item = self.log.item[self._past]
        last, first = self._find_ages(self._past, item, self.log.items)
        days = _fade_days(np.minimum(first + 3, self.span))
        buyers = np.bincount(self._profiles.indices, minlength=self.log.items)
        events = np.bincount(item, minlength=self.log.items)
        columns = [
            *np.log((self.item_counts + 0.3) / days / max(len(self.users), 1)),
            np.log((events + 1) / (buyers + 1)),
            np.log1p(last),
            np.log((first + 3) / (self.span + 3)),
            1 / np.sqrt(buyers + 1),
        ]
        return np.stack(columns, axis=1, dtype=np.float32)

    @cached_property
    def _profiles(self) -> sparse.csr_array:
        """[users, items]: damped, faded counts."""
        entry, pairs = self.log.pairs
        fading = np.exp2(-self._age[self._past].astype(float) / PROFILE_HALF_LIFE)
        counts = np.bincount(entry[self._past], fading, pairs.nnz)
        profiles = pairs.copy()
        profiles.data = np.sqrt(counts).astype(np.float32)
        profiles.eliminate_zeros()
        return profiles

    @cached_property
    def repeat_factor(self) -> float:
        """1 in a log with repeats, and nearly 0 in one where nobody takes an item twice."""
        entry, _ = self.log.pairs
        repeats = len(self._past) - int(np.count_nonzero(np.bincount(entry[self._past])))
        return min((repeats + 0.1) / len(self._past) / FULL_REPEAT_SHARE, 1)

    @cached_property
    def _buyers(self) -> sparse.csr_array:
        """[items, users], whose rows' products are cosines. A user who takes everything says little of each item."""
        sizes = self._profiles.sum(1)
        weights = 1 / np.sqrt(1 + sizes / sizes[self.users].mean())
        buyers = (sparse.diags_array(weights) @ self._profiles).T.tocsr()
        lengths = np.sqrt(buyers.power(2).sum(1) + SHRINKAGE)
        return (sparse.diags_array(1 / lengths) @ buyers).astype(np.float32)

    def describe_pairs(self, items: Array) -> "Pairs":
        """Every user with each of these items."""
        rows, position = self.log.find_events_of(items)
        is_past = self._age[rows] >= 0
        rows = rows[is_past]
        cells = self.log.user[rows].astype(np.int64) * len(items) + position[is_past]
        seen_cells, keys = np.unique(cells, return_inverse=True)
        # Entry 0 stands for every pair with no event.
        entry = np.zeros((self.log.users, len(items)), np.int32)
        entry.flat[seen_cells] = np.arange(1, len(seen_cells) + 1)
        last, _ = self._find_ages(rows, keys + 1, len(seen_cells) + 1)
        counts = self.count(rows, keys + 1, len(seen_cells) + 1)
        return Pairs(self, items, entry, counts, np.log((last + 1) / (self.span + 1)), self._measure_affinities(items))

    def _measure_affinities(self, items: Array) -> list[Array]:
        """Each [users, items]: how like the item the user's other items are, relative to everyone's."""
        profiles = self._profiles
        sizes = profiles.sum(1)[:, None]
        affinities = []
        for vectors in (self._buyers, self.log.content):
            cosines = np.maximum(vectors @ vectors[items].toarray().T, 0)
            cosines[items, np.arange(len(items))] = 0
            loose = cosines * cosines
            close = loose * loose
            close *= loose
            for similarity in (loose, close):
                totals = profiles @ similarity
                mean = totals.sum(0) / sizes.sum() + 1e-20
                affinities.append(np.log((totals / mean + 5) / (sizes + 5) + 0.05))
        return affinities


@dataclass(frozen=True)
class Pairs:
    """What a snapshot knows of every user with a few items."""

    snapshot: Snapshot
    items: Array
    entry: Array  # [users, items]: each pair's place in the next two, or 0
    own_counts: Array  # [half-lives, entries]
    recency: Array  # [entries]
    affinities: list[Array]  # each [users, items]

    @cached_property
    def is_seen(self) -> Array:
        return self.entry > 0

    def gather(self, user: Array, position: Array) -> Array:
        """[pairs, features] for each `user` with the item at its `position` in `items`."""
        known, item, entry = self.snapshot, self.items[position], self.entry[user, position]
        own_counts = self.own_counts[:, entry]
        item_share = (known.item_counts[USUAL, item] + 0.3) / (known.item_counts[USUAL].sum() + 1)
        expected = (known.event_counts[USUAL, user] + 1) * item_share
        simple_rate = (own_counts[USUAL] + expected) / 2 / _fade_days(known.span)[USUAL]
        columns = [
            np.log(simple_rate * np.where(entry > 0, known.repeat_factor, 1)),
            entry > 0,
            *np.log1p(4 * own_counts),
            np.sqrt(own_counts[-1] / (known.visit_counts[-1, user] + 1)),
            self.recency[entry],
            *(affinity[user, position] for affinity in self.affinities),
        ]
        pairs = np.stack(columns, axis=1, dtype=np.float32)
        return np.hstack([pairs, known.user_features[user], known.item_features[item]])


def _fade_days(days: Array | float) -> Array:
    """[half-lives, ...]: the faded count of one event a day for so many days."""
    return np.array([half_life / np.log(2) * (1 - np.exp2(-days / half_life)) for half_life in HALF_LIVES])
