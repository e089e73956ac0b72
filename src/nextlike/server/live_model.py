"""The model in use. When its file changes, a background thread loads and checks the new model, and swaps it in."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from nextlike.api.recommender import Recommender, load
from nextlike.errors import NextlikeError
from nextlike.runtime.notes import without_logging_notes
from nextlike.server import metrics
from nextlike.server.messages import Health
from nextlike.server.model_stamps import make_stamp_reader
from nextlike.server.search import TitleSearch
from nextlike.sources.console import say

POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Served:
    model: Recommender
    titles: TitleSearch | None  # None for a model of a table
    health: Health


class LiveModel:
    """`served` is replaced whole, so a request that has read it keeps one model to its end."""

    def __init__(self, path: str | Path, rules: str | None = None) -> None:
        self._path = path
        self._rules = rules  # a file, which is read again with each new model
        self._read_stamp = make_stamp_reader(path)
        self._last_tried = self._read_stamp()
        self.served = self._load(generation=1)
        metrics.STALE.set_function(lambda: self.served.health.status == "stale")
        metrics.MODIFIED.set_function(lambda: self.served.health.modified.timestamp())

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch the file for the length of the block."""
        stop = threading.Event()
        watcher = threading.Thread(target=self._watch, args=[stop], name="watcher")
        watcher.start()
        try:
            yield
        finally:
            stop.set()
            watcher.join()

    def _watch(self, stop: threading.Event) -> None:
        before = self._last_tried
        while not stop.wait(POLL_SECONDS):
            now = self._read_stamp()
            if now == before and now != self._last_tried:  # a file that still changes is being copied
                self._last_tried = now
                self._swap()
            before = now

    def _swap(self) -> None:
        old = self.served
        try:
            new = self._load(old.health.generation + 1)
            if (new.titles is None) != (old.titles is None):
                raise NextlikeError(
                    f"Of {self._path} and the model in use, one is of a table and one of a log, so they answer "
                    "different requests. Restart the server to change over."
                )
        except Exception as error:  # whatever is wrong with the new model, the old one goes on
            problem = str(error) if isinstance(error, NextlikeError) else f"{self._path} fails with {error!r}."
            metrics.SWAPS.labels("refused").inc()
            say(f"Keeping the model in use. {problem}")
            public = problem.replace(str(self._path), Path(self._path).name)  # /health needs no token
            health = old.health.model_copy(update={"status": "stale", "problem": public})
            self.served = replace(old, health=health)
        else:
            metrics.SWAPS.labels("loaded").inc()
            say(f"Now serving the new {self._path}, generation {new.health.generation}.")
            self.served = new

    def _load(self, generation: int) -> Served:
        model = load(self._path).with_rules(self._rules)
        facts = model.inspect()
        modified = datetime.fromtimestamp(self._last_tried.modified, UTC)
        health = Health(
            status="ok",
            problem=None,
            model=facts["model"],
            tasks=facts["tasks"],
            generation=generation,
            modified=modified,
        )
        try:
            catalogue = model.catalogue()
        except NextlikeError:
            return Served(model, None, health)
        self._warm_up(model, catalogue["item"].head(1).tolist())
        return Served(model, TitleSearch(catalogue), health)

    def _warm_up(self, model: Recommender, items: list[object]) -> None:
        """Fill the caches that a first request would wait for, and check that the scores are finite."""
        model.stored_users(items)
        with without_logging_notes():
            scores = model.recommend(history=[], k=1, seen="include").filter(["score", "like"])
        if scores.empty and "rules" in model.inspect():
            raise NextlikeError(f"The rules leave the model in {self._path} no item to list. Check `keep` and `block`.")
        if scores.empty or not np.isfinite(scores.to_numpy()).all():
            raise NextlikeError(f"The model in {self._path} gives scores that are not numbers. Fit it again.")
