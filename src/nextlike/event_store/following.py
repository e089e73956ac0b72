"""Keep up with a store that may be slow or gone."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from nextlike.errors import NextlikeError
from nextlike.event_store.store import EventStore, Head, Removal
from nextlike.sources.databases.postgres_connection import is_postgres_url

R = TypeVar("R")

MOST_EVENTS_FOLLOWED = 20_000  # after more, a reader starts afresh
WAIT_SECONDS = 2.0
RETRY_SECONDS = 0.25  # the wait after a failure


class Changes(NamedTuple):
    head: Head
    is_complete: bool  # these are all the removals and stock, and not only the new ones
    active: list[int] | None  # the hashes of the users with new events; None if that may be anyone
    removals: list[Removal]
    stock: list[tuple[str, bool]]


def read_changes(store: EventStore, since: Head | None) -> Changes:
    head = store.read_head()
    if head == since:
        return Changes(head, False, [], [], [])
    if since is None or head.id != since.id or head.position < since.position:
        return Changes(head, True, None, store.read_removals(0, head.position), store.read_stock(0))
    count = head.position - since.position
    active = store.read_active_users(since.position, head.position) if count <= MOST_EVENTS_FOLLOWED else None
    if active is not None and len(active) == count:  # every change was an event
        return Changes(head, False, active, [], [])
    removals = store.read_removals(since.position, head.position)
    return Changes(head, False, active, removals, store.read_stock(since.position))


class StoreReader:
    """Reads from any thread. A database across a network is read on a thread of its own, in case it hangs."""

    def __init__(self, location: str) -> None:
        self._store = EventStore(location)
        self._thread = ThreadPoolExecutor(1, "store")
        self._failed: Future[Any] | None = None
        self._lock = threading.Lock()
        self._is_local = not is_postgres_url(location)

    def read(self, read: Callable[[EventStore], R]) -> R | None:
        """The result, or None if the store does not give it."""
        with self._lock:
            try:
                return read(self._store) if self._is_local else self._read_remote(read)
            except (NextlikeError, TimeoutError):
                return None

    def _read_remote(self, read: Callable[[EventStore], R]) -> R | None:
        if self._failed is not None and not self._failed.done():
            return None
        seconds = WAIT_SECONDS if self._failed is None else RETRY_SECONDS
        self._failed = self._thread.submit(read, self._store)  # until it has succeeded
        result = self._failed.result(seconds)
        self._failed = None
        return result
