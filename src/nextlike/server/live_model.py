"""The model in use. When its file changes or items are posted, a new one is made ready beside it, and swapped in."""

import ctypes
import mmap
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from nextlike.api import serving
from nextlike.api.live_users import LiveUsers
from nextlike.api.recommender import Recommender, load
from nextlike.errors import NextlikeError
from nextlike.event_store.databases import StoreUnavailable
from nextlike.event_store.entries import Head
from nextlike.event_store.following import Changes, StoreReader, read_changes
from nextlike.event_store.store import EventStore
from nextlike.ingest.posted_items import PostedItem
from nextlike.runtime.notes import without_logging_notes
from nextlike.server import metrics
from nextlike.server.erasing import Eraser
from nextlike.server.messages import Health
from nextlike.server.model_stamps import make_stamp_reader
from nextlike.server.search import TitleSearch
from nextlike.sources.console import say

POLL_SECONDS = 0.25
LIST_WAIT_SECONDS = 2  # for the store; after that, a list is made without it
POLL_WAIT_SECONDS = 10
PRUNE_SECONDS = 3_600


class Status(ctypes.Structure):
    """In memory that the workers share with the process that loads the models."""

    _fields_ = (
        ("items_position", ctypes.c_int64),
        ("erased_position", ctypes.c_int64),
        ("store_is_lost", ctypes.c_bool),
    )


@dataclass(frozen=True)
class Served:
    model: Recommender
    titles: TitleSearch | None  # None for a model of a table
    health: Health
    users: LiveUsers | None = None  # None without a store
    taken: Head | None = None  # the model has the items posted up to there; None if the store was lost


class LiveModel:
    """`served` is replaced whole, so a request that has read it keeps one model to its end."""

    def __init__(
        self,
        path: str | Path,
        rules: str | None = None,
        store: str | None = None,
        *,
        keep_days: int | None = None,
        forks: bool = False,
    ) -> None:
        """`rules` is a file, which is read again with each new model. `forks` says that workers will share it."""
        self.path = path
        self.store_location = store
        self.status = Status.from_buffer(mmap.mmap(-1, ctypes.sizeof(Status)))
        self._rules = rules
        self._forks = forks
        self._keep_days = keep_days
        self._next_pruning = 0.0
        self._store = None if store is None else StoreReader(store, POLL_WAIT_SECONDS)
        self._reader = None if store is None else StoreReader(store, LIST_WAIT_SECONDS)
        self._eraser = None if store is None else Eraser(path, store)
        self._read_stamp = make_stamp_reader(path)
        self._last_seen = self._last_tried = self._read_stamp()
        model = load(path).with_rules(rules)
        if store is not None:
            serving.require_log(model)
            with EventStore(store) as opened:
                opened.create()
        self.served = self._prepare(model, self._describe(model, generation=1), old=None)
        self.publish()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Poll on a thread for the length of the block."""
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(POLL_SECONDS):
                self.poll()
                self.publish()

        watcher = threading.Thread(target=watch, name="watcher")
        watcher.start()
        try:
            yield
        finally:
            stop.set()
            watcher.join()
            self.stop()

    def poll(self) -> None:
        """Look at the file and the store once. It may replace `served`."""
        now = self._read_stamp()
        if now == self._last_seen and now != self._last_tried:  # a file that still changes is being copied
            self._last_tried = now
            self._swap()
        self._last_seen = now
        if self._store is not None:
            self._follow_store(self._store)

    def publish(self) -> None:
        """Say that `served` now answers every request."""
        health = self.served.health
        self.status.items_position = 0 if self.served.taken is None else self.served.taken.position
        self.status.erased_position = 0 if self.served.users is None else self.served.users.get_erased_position()
        metrics.STALE.set(health.status == "stale")
        metrics.MODIFIED.set(health.modified.timestamp())

    def disconnect(self) -> None:
        """Before a fork, which a connection does not survive."""
        if self._store is not None:
            self._store.close()

    def stop(self) -> None:
        self.disconnect()
        if self._eraser is not None:
            self._eraser.stop()

    def _swap(self) -> None:
        old = self.served
        try:
            model = load(self.path).with_rules(self._rules)
            if serving.is_table(model) != (old.titles is None):
                raise NextlikeError(
                    f"Of {self.path} and the model in use, one is of a table and one of a log, so they answer "
                    "different requests. Restart the server to change over."
                )
            new = self._prepare(model, self._describe(model, old.health.generation + 1), old)
        except Exception as error:  # whatever is wrong with the new model, the old one goes on
            problem = str(error) if isinstance(error, NextlikeError) else f"{self.path} fails with {error!r}."
            metrics.SWAPS.labels("refused").inc()
            say(f"Keeping the model in use. {problem}")
            public = problem.replace(str(self.path), Path(self.path).name)  # /health needs no token
            health = old.health.model_copy(update={"status": "stale", "problem": public})
            self.served = replace(old, health=health)
        else:
            metrics.SWAPS.labels("loaded").inc()
            say(f"Now serving the new {self.path}, generation {new.health.generation}.")
            self.served = new
            self._next_pruning = 0.0

    def _follow_store(self, store: StoreReader) -> None:
        served = self.served
        assert served.users is not None and self._eraser is not None
        try:
            served.users.follow(store)
            taken = served.taken if served.taken is not None and served.taken.leads_to(served.users.head) else None
            has_items = taken is None or bool(store.read(lambda opened: opened.read_cells(taken.position)[0]))
        except NextlikeError as error:
            self._report_store(error)
            return
        self._report_store(None)
        if has_items:
            try:
                self.served = self._prepare(served.model, served.health, served, taken)
            except Exception as error:  # the model in use goes on, and is not rebuilt for these items again
                say(f"The posted items are not served. {error if isinstance(error, NextlikeError) else repr(error)}")
                self.served = replace(served, taken=served.users.head)
        if served.users.deleted:
            self._eraser.start(job=(served.health.generation, len(served.users.deleted)))
        if time.monotonic() >= self._next_pruning:
            self._prune(store)

    def _prune(self, store: StoreReader) -> None:
        """A little at each poll, so that no write waits long."""
        has_more = False
        with suppress(StoreUnavailable):
            has_more = store.read(lambda opened: serving.prune(self.served.model, opened, self._keep_days))
        self._next_pruning = 0.0 if has_more else time.monotonic() + PRUNE_SECONDS

    def _report_store(self, error: NextlikeError | None) -> None:
        is_lost = error is not None
        if is_lost != self.status.store_is_lost:
            say(f"{error} Lists go on, and writes are refused." if is_lost else "The store is back.")
        self.status.store_is_lost = is_lost
        metrics.STORE_LOST.set(is_lost)

    def _describe(self, model: Recommender, generation: int) -> Health:
        facts = model.inspect()
        return Health(
            status="ok",
            problem=None,
            model=facts["model"],
            tasks=facts["tasks"],
            generation=generation,
            modified=datetime.fromtimestamp(self._last_tried.modified, UTC),
        )

    def _prepare(self, model: Recommender, health: Health, old: Served | None, taken: Head | None = None) -> Served:
        """Add what the store has, and warm the model up. If `taken` is given, it has the items posted up to there."""
        if serving.is_table(model):
            return Served(model, None, health)
        if self._store is None or self._reader is None:
            return Served(model, self._warm_up(model), health)

        def read(store: EventStore) -> tuple[list[PostedItem], Head | None, Changes]:
            learned = serving.attach(model, store)
            changes = read_changes(store, since=None, learned=learned)
            items, position = serving.read_new_items(model, store, after=learned if taken is None else taken.position)
            return items, Head(changes.head.id, position), changes

        try:
            items, taken, changes = self._store.read(read)
        except StoreUnavailable:
            if old is None or old.users is None:
                raise
            items, changes = [], old.users.copy_changes()
        model = serving.with_items(model, items)
        titles = self._warm_up(model)
        return Served(model, titles, health, LiveUsers(model, self._reader, changes), taken)

    def _warm_up(self, model: Recommender) -> TitleSearch:
        """Fill the caches that a first request would wait for, and check that the scores are finite."""
        catalogue = model.catalogue()
        items = catalogue["item"].head(1).tolist()
        model.stored_users(items)
        with without_logging_notes():
            scores = model.recommend(history=[], k=1, seen="include").filter(["score", "like"])
            model.recommend(history=items, k=1)
            if self._forks:  # or each worker would make its own counts
                with suppress(NextlikeError):
                    model.recommend(cart=items, k=1)
        if scores.empty and "rules" in model.inspect():
            raise NextlikeError(f"The rules leave the model in {self.path} no item to list. Check `keep` and `block`.")
        if scores.empty or not np.isfinite(scores.to_numpy()).all():
            raise NextlikeError(f"The model in {self.path} gives scores that are not numbers. Fit it again.")
        return TitleSearch(catalogue)
