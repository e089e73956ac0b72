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

from nextlike.data.events import BLOCK
from nextlike.errors import NextlikeError
from nextlike.io.findings import counted
from nextlike.io.model_file import FORMAT_VERSION, read_model, write_model
from nextlike.io.paths import expanded
from nextlike.recommender.console import note
from nextlike.recommender.plan import Plan
from nextlike.recommender.storage import pack_cohort
from nextlike.training.loop import Curve, Trainer
from nextlike.training.snapshot import Snapshot, snapshot

WRITING_SHARE = 0.03  # of the time, at most, goes to checkpoints
WITHIN_EPOCHS = 120.0  # seconds between checkpoints in a long epoch


def run_checksum(plan: Plan, seed: int) -> int:
    """Of the data, its split, the settings, the seed and the file format, since checkpoints are not migrated."""
    checksum, items = (
        zlib.crc32(json.dumps([FORMAT_VERSION, plan.model, asdict(plan.settings), seed]).encode()),
        plan.problem.item_fields,
    )
    for array in (plan.part, items.tokens, items.weights, *pack_cohort(plan.problem.cohort).values()):
        for start in range(0, len(array), BLOCK):  # a constant column is a view, which would be copied whole
            checksum = zlib.crc32(np.ascontiguousarray(array[start : start + BLOCK]).ravel().data, checksum)
    return checksum


class Checkpoint:
    """A file beside the model's, rewritten as training goes on and removed when the model is saved."""

    def __init__(self, output: str | os.PathLike[str], run: list[int]) -> None:
        """`run` is all that the steps depend on."""
        self.path, self._run = expanded(f"{os.fspath(output)}.checkpoint"), run
        self._due, self._written = 0.0, time.monotonic()

    def write(self, trainer: Trainer) -> None:
        began = time.monotonic()
        if began >= max(self._due, self._written + WITHIN_EPOCHS if trainer.curve.into_epoch else 0):
            description, arrays = snapshot(trainer)
            write_model(self.path, description | {"run": self._run}, arrays)
            self._written = time.monotonic()
            self._due = began + (self._written - began) / WRITING_SHARE

    def read(self, *, asked: bool) -> Snapshot | None:
        """Unless the user `asked` for it, a checkpoint that is absent or of another run is no news."""
        if not self.path.exists():
            note([f"there is no checkpoint {self.path}, so training starts afresh"] if asked else [])
            return None
        description, arrays = read_model(self.path)
        if description.get("run") != self._run:
            if not asked:
                return None
            raise NextlikeError(
                f"{self.path} was made from other data, options or settings, or by another number of processes or "
                "version of nextlike. Repeat that command, with the same --minutes, or drop --resume."
            )
        curve = Curve(**description["curve"])
        more = f" and {counted(curve.into_epoch, 'step')}" if curve.into_epoch else ""
        note([f"resuming after epoch {len(curve.losses)}{more}"])
        return description, arrays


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
