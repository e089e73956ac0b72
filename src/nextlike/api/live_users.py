"""What a served model's answers take from the store: users' live events, deletions, and what is sold out."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from nextlike.api.joined_users import join_users
from nextlike.api.live_histories import ONE_CODE, ONE_NAME, LiveUser, build_live_users
from nextlike.api.query_users import EMPTY_USER, QueryUsers
from nextlike.api.recommender import Recommender
from nextlike.api.store_updates import get_learned_position, select_pending
from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.event_store.entries import FORGOTTEN, Head, Removal
from nextlike.event_store.following import Changes, StoreReader, read_changes
from nextlike.event_store.store import EventStore, hash_users
from nextlike.ingest.event_checks import EventChecker, normalise_user
from nextlike.ingest.live_events import LiveEvent
from nextlike.ingest.stored_log import hash_by_code
from nextlike.sources.console import note

MOST_LIVE_EVENTS = 2_000  # of one user's that shape an answer. An update learns them all.
MOST_CACHED_EVENTS = 1_000_000  # in all cached histories, where each user counts for `USER_COST` more
USER_COST = 20
USERS_AT_ONCE = 32
UNREACHABLE = "the store cannot be reached, so this answer may lack the newest events"


@dataclass
class _Cached:
    user_hash: int
    person: QueryUsers | None  # None if the model's own history is all there is

    @property
    def cost(self) -> int:
        return USER_COST + (0 if self.person is None else len(self.person.source.events))


class LiveUsers:
    """One model's view of the store. A user's history and state are cached until their next event."""

    def __init__(self, model: Recommender, reader: StoreReader, changes: Changes) -> None:
        """From now on the `model` answers with it. `changes` must be complete."""
        self._parts = model._parts
        self._record = model._record
        self._user_states = model._user_states
        self._reader = reader
        self._lock = threading.RLock()
        self._is_reachable = True
        self._cache: OrderedDict[str, _Cached] = OrderedDict()  # the least recently used first
        self._cached_by_hash: dict[int, str] = {}
        self._cost = 0
        self._stale: dict[str, None] = {}  # the cached users who have changed since
        self._removals: list[Removal] = []
        self._sold_out_ids: set[str] = set()
        self._merged: set[int] = set()
        self.deleted: frozenset[int] = frozenset()
        self.sold_out: Array | None = None
        self.checker = EventChecker(self._parts.preprocessor.schema)
        self.head: Head = changes.head
        self._apply(changes)
        model._live = self

    def copy_changes(self) -> Changes:
        """For the next model, if the store cannot be reached when that is loaded."""
        with self._lock:
            return Changes(self.head, True, None, list(self._removals), [(item, False) for item in self._sold_out_ids])

    def get_erased_position(self) -> int:
        """The model holds nobody who was deleted up to this position."""
        with self._lock:
            return 0 if self.deleted else self.head.position

    def follow(self, reader: StoreReader) -> None:
        """Take the store's changes, without holding up any request meanwhile."""
        since = self.head
        changes = reader.read(lambda store: read_changes(store, since))
        with self._lock:
            if self.head == since:
                self._apply(changes)

    def refresh(self, users: Collection[str] = ()) -> None:
        """Take all that the store has acknowledged so far. Naming a few users saves them a second read."""
        with self._lock:
            self._renew([normalise_user(user) for user in users][:USERS_AT_ONCE])

    def select_users(self, users: Sequence[str | None]) -> tuple[QueryUsers, list[str]]:
        ids = {user: normalise_user(user) for user in users if user is not None}
        if "" in ids.values():
            raise NextlikeError(EMPTY_USER)
        people: dict[str | None, QueryUsers] = {None: self._select_stored(UNKNOWN)}
        given = list(ids)
        for start in range(0, len(given), USERS_AT_ONCE):
            with self._lock:
                some = given[start : start + USERS_AT_ONCE]
                if self._is_reachable and not all(self._is_current(ids[user]) for user in some):
                    self._renew([ids[user] for user in some])
                people |= {user: self._look_up(ids[user]) for user in some}
        if not self._is_reachable:
            note([UNREACHABLE])
        stored = self._parts.histories
        unknown = [user for user in given if people[user].source is stored and people[user].rows[0] == UNKNOWN]
        if len(users) == 1:
            return people[users[0]], unknown
        return join_users([people[user] for user in users], self._parts.ranker), unknown

    def _is_current(self, user: str) -> bool:
        return user in self._cache and user not in self._stale

    def _look_up(self, user: str) -> QueryUsers:
        cached = self._cache.get(user)
        if cached is not None:
            self._cache.move_to_end(user)
            if cached.person is not None:
                return cached.person
        return self._select_stored(self._find_code(user))

    def _find_code(self, user: str) -> int:
        code = int(self._parts.preprocessor.users.codes([user])[0])
        return UNKNOWN if code in self.deleted else code

    def _select_stored(self, code: int) -> QueryUsers:
        return QueryUsers(self._parts.histories, np.array([code]), ONE_NAME, ONE_CODE, states=self._user_states)

    def _renew(self, users: list[str]) -> None:
        """One trip to the store, for its changes and for the events of those `users` who need them."""
        since = self.head

        def read(store: EventStore) -> tuple[Changes, dict[str, int], list[LiveEvent]]:
            changes = read_changes(store, since)
            wanted = self._choose_to_renew(users, changes)
            hashes = dict(zip(wanted, hash_users(wanted), strict=True))
            learned = get_learned_position(self._record, changes.head.id)
            events = store.read_latest_events([*hashes.values()], learned, MOST_LIVE_EVENTS) if wanted else []
            return changes, hashes, events

        try:
            changes, hashes, events = self._reader.read(read)
        except NextlikeError:
            self._is_reachable = False
            return
        self._is_reachable = True
        self._apply(changes)
        if hashes:
            self._build(hashes, events)

    def _choose_to_renew(self, users: list[str], changes: Changes) -> list[str]:
        if changes.active is None:
            return list(dict.fromkeys(users))
        touched = [*changes.active, *(each.user_hash for each in changes.removals)]
        changed = dict.fromkeys(filter(None, map(self._cached_by_hash.get, touched)))
        wanted = dict.fromkeys(user for user in users if user in changed or not self._is_current(user))
        if wanted:  # most of the cost is the same for one user as for many
            others = [*islice(changed, USERS_AT_ONCE), *islice(self._stale, USERS_AT_ONCE)]
            wanted |= dict.fromkeys(others[: max(USERS_AT_ONCE - len(wanted), 0)])
        return list(wanted)

    def _build(self, hashes: dict[str, int], events: list[LiveEvent]) -> None:
        item_codes = self._parts.preprocessor.items.codes([event.item for event in events])
        by_user: dict[str, list[LiveEvent]] = {user: [] for user in hashes}
        for event, item in zip(events, item_codes.tolist(), strict=True):
            if item != UNKNOWN and event.user in by_user and self.checker.can_read(event):
                by_user[event.user].append(event)
        users = [LiveUser(user, self._find_code(user), own) for user, own in by_user.items()]
        users = [user._replace(was_merged=user.code in self._merged) for user in users]
        changed = [user for user in users if user.events or user.was_merged]
        built = build_live_users(self._parts, changed) if changed else []
        people = {user.id: person for user, person in zip(changed, built, strict=True)}
        for user, user_hash in hashes.items():
            self._drop(user)
            self._cache[user] = _Cached(user_hash, people.get(user))
            self._cached_by_hash[user_hash] = user
            self._cost += self._cache[user].cost
        while self._cost > MOST_CACHED_EVENTS and len(self._cache) > 2 * USERS_AT_ONCE:
            self._drop(next(iter(self._cache)))

    def _drop(self, user: str | None) -> None:
        if user is not None and user in self._cache:
            cached = self._cache.pop(user)
            self._cached_by_hash.pop(cached.user_hash, None)
            self._stale.pop(user, None)
            self._cost -= cached.cost

    def _apply(self, changes: Changes) -> None:
        self.head = changes.head
        if changes.is_complete:
            self._removals, self._sold_out_ids, self._merged = [], set(), set()
            self.deleted, self.sold_out = frozenset(), None
        active = self._cached_by_hash if changes.active is None else changes.active
        self._stale |= dict.fromkeys(filter(None, map(self._cached_by_hash.get, active)))
        if changes.removals:
            self._apply_removals(changes.removals)
        if changes.stock:
            self._apply_stock(changes.stock)

    def _apply_removals(self, removals: list[Removal]) -> None:
        for each in removals:
            self._drop(self._cached_by_hash.get(each.user_hash))
        learned = get_learned_position(self._record, self.head.id)
        pending = select_pending(removals, self._parts.preprocessor.dedup.forgotten, learned)
        if not pending:
            return
        self._removals += pending
        for reason in {each.reason for each in pending}:
            hashes = [each.user_hash for each in pending if each.reason == reason]
            codes = self._user_hashes.get_indexer_for(pd.Index(hashes))
            held = codes[codes > UNKNOWN].tolist()
            if reason == FORGOTTEN:
                self.deleted |= frozenset(held)
            else:
                self._merged.update(held)

    def _apply_stock(self, stock: list[tuple[str, bool]]) -> None:
        """A request that has read the mask keeps it, so a new one takes its place."""
        items = self._parts.preprocessor.items
        sold_out = np.zeros(len(items), bool) if self.sold_out is None else self.sold_out.copy()
        for (item, in_stock), code in zip(stock, items.codes([item for item, _ in stock]).tolist(), strict=True):
            sold_out[code] = not in_stock
            if in_stock:
                self._sold_out_ids.discard(item)
            else:
                self._sold_out_ids.add(item)
        self.sold_out = sold_out if self._sold_out_ids else None

    @cached_property
    def _user_hashes(self) -> "pd.Index[Any]":
        return pd.Index(hash_by_code(self._parts.preprocessor.users))
