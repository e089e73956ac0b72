"""A fit that is stopped loses little: Ctrl-C keeps the best model so far, and a kill leaves a checkpoint."""

import json
import os
import signal
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np

from nextlike.errors import NextlikeError
from nextlike.io.model_file import read_model, write_model
from nextlike.io.paths import expanded
from nextlike.recommender.console import note
from nextlike.recommender.plan import Plan
from nextlike.recommender.storage import pack_cohort
from nextlike.training.loop import Trainer
from nextlike.training.snapshot import restore, snapshot

WRITING_SHARE = 0.03  # of the time, at most, goes to checkpoints


class Checkpoint:
    """A file beside the model's, rewritten at the end of an epoch and removed when the model is saved."""

    def __init__(self, output: str | os.PathLike[str], plan: Plan, seed: int) -> None:
        self.path = expanded(f"{os.fspath(output)}.checkpoint")
        self._due, self._run = 0.0, zlib.crc32(json.dumps([plan.model, asdict(plan.settings), seed]).encode())
        items = plan.problem.item_fields
        for array in (plan.part, items.tokens, items.weights, *pack_cohort(plan.problem.cohort).values()):
            self._run = zlib.crc32(np.ascontiguousarray(array).ravel().data, self._run)

    def write(self, trainer: Trainer) -> None:
        if (began := time.monotonic()) >= self._due:
            description, arrays = snapshot(trainer)
            write_model(self.path, description | {"run": self._run}, arrays)
            self._due = began + (time.monotonic() - began) / WRITING_SHARE

    def restore(self, trainer: Trainer) -> None:
        if not self.path.exists():
            note([f"there is no checkpoint {self.path}, so training starts afresh"])
            return
        description, arrays = read_model(self.path)
        if description.get("run") != self._run:
            raise NextlikeError(
                f"{self.path} was made from other data, options or settings. Repeat that command, or drop --resume."
            )
        restore(trainer, description, arrays)
        note([f"resuming after epoch {len(trainer.curve.losses)}"])


class CtrlC:
    """Once `arm` is called, the first Ctrl-C only sets `pressed`. Any other stops the program as usual."""

    def __init__(self) -> None:
        self.pressed = self._armed = False

    def arm(self) -> None:
        self._armed = True

    @contextmanager
    def deferred(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield  # the program has its own way with signals
            return
        signal.signal(signal.SIGINT, self._handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _handle(self, *_: object) -> None:
        if self.pressed or not self._armed:
            raise KeyboardInterrupt
        self.pressed = True
