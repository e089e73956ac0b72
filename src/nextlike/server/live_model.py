"""The model in use, which follows its file. A successor is loaded and tried beside it, off the request path."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextlike.api.recommender import Recommender, load
from nextlike.errors import NextlikeError
from nextlike.server import metrics
from nextlike.server.messages import Health
from nextlike.server.search import TitleSearch
from nextlike.sources.console import say

SECONDS_BETWEEN_LOOKS = 0.25


class Stamp(NamedTuple):
    """Differs after any write, rename or change of permissions. All zero for a file that is not there."""

    modified: float = 0
    changed: float = 0
    inode: int = 0
    size: int = 0


@dataclass(frozen=True)
class Served:
    model: Recommender
    titles: TitleSearch | None  # None for a model of a table
    health: Health


class LiveModel:
    """`served` is replaced whole, so a request that has read it keeps one model to its end."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._tried = self._stamp()
        self.served = self._opened(generation=1)
        metrics.STALE.set_function(lambda: self.served.health.status == "stale")
        metrics.MODIFIED.set_function(lambda: self.served.health.modified.timestamp())

    @contextmanager
    def following(self) -> Iterator[None]:
        stop = threading.Event()
        watcher = threading.Thread(target=self._watch, args=[stop], name="watcher")
        watcher.start()
        try:
            yield
        finally:
            stop.set()
            watcher.join()

    def _watch(self, stop: threading.Event) -> None:
        before = self._tried
        while not stop.wait(SECONDS_BETWEEN_LOOKS):
            now = self._stamp()
            if now == before and now != self._tried:  # a file that still changes is being copied
                self._tried = now
                self._swap()
            before = now

    def _swap(self) -> None:
        old = self.served
        try:
            new = self._opened(old.health.generation + 1)
            if (new.titles is None) != (old.titles is None):
                raise NextlikeError(
                    f"Of {self._path} and the model in use, one is of a table and one of a log, so they answer "
                    "different requests. Restart the server to change over."
                )
        except Exception as error:  # whatever is wrong with the new model, the old one goes on
            problem = str(error) if isinstance(error, NextlikeError) else f"{self._path} fails with {error!r}."
            metrics.SWAPS.labels("refused").inc()
            say(f"Keeping the model in use. {problem}")
            public = problem.replace(str(self._path), self._path.name)  # /health needs no token
            self.served = replace(old, health=old.health.model_copy(update={"status": "stale", "problem": public}))
        else:
            metrics.SWAPS.labels("loaded").inc()
            say(f"Now serving the new {self._path}, generation {new.health.generation}.")
            self.served = new

    def _opened(self, generation: int) -> Served:
        model = load(self._path)
        facts, modified = model.inspect(), datetime.fromtimestamp(self._tried.modified, UTC)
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
        self._warm(model, catalogue["item"].head(1).tolist())
        return Served(model, TitleSearch(catalogue), health)

    def _warm(self, model: Recommender, items: list[object]) -> None:
        """Fill the caches that a first request would wait for, and see that numbers come out."""
        model.stored_users(items)
        figures = model.recommend(history=[], among=items, seen="include").filter(["score", "like"])
        if figures.empty or not np.isfinite(figures.to_numpy()).all():
            raise NextlikeError(f"The model in {self._path} gives scores that are not numbers. Fit it again.")

    def _stamp(self) -> Stamp:
        try:
            status = self._path.stat()
        except OSError:
            return Stamp()
        return Stamp(status.st_mtime, status.st_ctime, status.st_ino, status.st_size)
