"""Keep up with a store that may be slow or gone."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from nextlike.event_store.databases import StoreUnavailable
from nextlike.event_store.entries import Head, Removal
from nextlike.event_store.store import EventStore
from nextlike.sources.databases.postgres_connection import is_postgres_url

R = TypeVar("R")

MOST_EVENTS_FOLLOWED = 20_000  # after more, a reader starts afresh
RETRY_SHARE = 0.125  # of the usual wait, after a failure


class Changes(NamedTuple):
    head: Head
    is_complete: bool  # these are all the removals and stock, and not only the new ones
    active: list[int] | None  # the hashes of the users with new events; None if that may be anyone
    removals: list[Removal]
    stock: list[tuple[str, bool]]


def read_changes(store: EventStore, since: Head | None, learned: int = 0) -> Changes:
    """What has changed `since`. Merges up to the position `learned` are left out."""
    head = store.read_head()
    if head == since:
        return Changes(head, False, [], [], [])
    if since is None or not since.leads_to(head):
        return Changes(head, True, None, store.read_all_removals(head.position, learned), store.read_stock(0))
    count = head.position - since.position
    active = store.read_active_users(since.position, head.position) if count <= MOST_EVENTS_FOLLOWED else None
    if active is not None and len(active) == count:  # every change was an event
        return Changes(head, False, active, [], [])
    removals = store.read_removals(since.position, head.position)
    return Changes(head, False, active, removals, store.read_stock(since.position))


class StoreReader:
    """Reads from any thread. A database across a network is read on a thread of its own, in case it hangs."""

    def __init__(self, location: str, seconds: float) -> None:
        """`seconds` is the longest wait for an answer."""
        self._store = EventStore(location)
        self._seconds = seconds
        self._is_local = not is_postgres_url(location)
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "store")
        self._unfinished: Future[Any] | None = None  # the last call, unless it succeeded

    def read(self, read: Callable[[EventStore], R]) -> R:
        """Raises `NextlikeError` if the store does not answer."""
        with self._lock:
            if self._is_local:
                return read(self._store)
            if not self._is_hanging():
                seconds = self._seconds if self._unfinished is None else self._seconds * RETRY_SHARE
                self._unfinished = self._thread.submit(read, self._store)
                with suppress(TimeoutError):
                    result = self._unfinished.result(seconds)
                    self._unfinished = None
                    return result
            raise StoreUnavailable(f"The store {self._store.name} does not answer.")

    def close(self) -> None:
        """The next read connects again."""
        with self._lock:
            if not self._is_hanging():
                self._store.close()

    def _is_hanging(self) -> bool:
        return self._unfinished is not None and not self._unfinished.done()
