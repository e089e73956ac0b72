"""A fit that is stopped loses little: Ctrl-C and SIGTERM keep the best model so far, and a kill leaves a checkpoint."""

import json
import os
import signal
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np

from nextlike.api.plan import Plan
from nextlike.data.events import BLOCK
from nextlike.errors import NextlikeError
from nextlike.parsing.findings import counted
from nextlike.runtime import termination
from nextlike.sources.access import copy_access
from nextlike.sources.console import note
from nextlike.sources.paths import expanded
from nextlike.storage.contents import pack_histories
from nextlike.storage.model_file import FORMAT_VERSION, read_model, write_model
from nextlike.training.loop import Curve, Trainer
from nextlike.training.snapshot import Snapshot, snapshot

WRITING_SHARE = 0.03  # of the time, at most, goes to checkpoints
WITHIN_EPOCHS = 120.0  # seconds between checkpoints in a long epoch

Handler = Callable[..., object]


def run_checksum(plan: Plan, seed: int) -> int:
    """Of the data, its split, the settings, the seed and the file format, since checkpoints are not migrated."""
    checksum, items = (
        zlib.crc32(json.dumps([FORMAT_VERSION, plan.model, asdict(plan.settings), seed]).encode()),
        plan.problem.item_fields,
    )
    for array in (plan.part, items.tokens, items.weights, *pack_histories(plan.problem.histories).values()):
        for start in range(0, len(array), BLOCK):  # a constant column is a view, which would be copied whole
            checksum = zlib.crc32(np.ascontiguousarray(array[start : start + BLOCK]).ravel().data, checksum)
    return checksum


def name_checkpoint(output: str | os.PathLike[str]) -> Path:
    return expanded(f"{os.fspath(output)}.checkpoint")


class Checkpoint:
    """A file beside the model's, rewritten as training goes on and removed when the model is saved."""

    def __init__(self, output: str | os.PathLike[str], run: list[int]) -> None:
        """`run` is all that the steps depend on."""
        self.path = name_checkpoint(output)
        self._model, self._run = expanded(output), run
        self._due, self._written = 0.0, time.monotonic()

    def write(self, trainer: Trainer) -> None:
        began = time.monotonic()
        if began >= max(self._due, self._written + WITHIN_EPOCHS if trainer.curve.into_epoch else 0):
            description, arrays = snapshot(trainer)
            write_model(self.path, description | {"run": self._run}, arrays)
            if self._model.exists():
                copy_access(self._model, self.path)  # whoever may write the model may resume or replace this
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


class Interruption:
    """Once `arm` is called, the first Ctrl-C or a SIGTERM only sets `requested`. Any other stops the program."""

    def __init__(self) -> None:
        self.requested = self._armed = False

    def arm(self) -> None:
        self._armed = True

    @contextmanager
    def deferred(self) -> Iterator[None]:
        with (
            _replacing_handler(signal.SIGINT, signal.default_int_handler, self._on_ctrl_c),
            _replacing_handler(signal.SIGTERM, termination.interrupt, self._on_sigterm),
        ):
            yield

    def _on_ctrl_c(self, *_: object) -> None:
        if self.requested or not self._armed:
            raise KeyboardInterrupt
        self.requested = True

    def _on_sigterm(self, *_: object) -> None:
        termination.record_sigterm()
        if not self._armed:
            raise KeyboardInterrupt
        self.requested = True


@contextmanager
def _replacing_handler(number: signal.Signals, usual: Handler, own: Handler) -> Iterator[None]:
    """Any but the `usual` handler means that the program has its own way with the signal."""
    if termination.is_handled_by(number, usual):
        signal.signal(number, own)
    try:
        yield
    finally:
        if termination.is_handled_by(number, own):
            signal.signal(number, usual)
