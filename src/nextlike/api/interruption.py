"""A fit that is stopped loses little: Ctrl-C and SIGTERM keep the best model so far, and a kill leaves a checkpoint."""

import json
import os
import signal
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np

from nextlike.api.budget import Budget
from nextlike.api.plan import Plan
from nextlike.data.events import BLOCK
from nextlike.errors import NextlikeError
from nextlike.parsing.findings import format_count
from nextlike.runtime import termination
from nextlike.sources.access import copy_access
from nextlike.sources.console import note
from nextlike.sources.paths import make_local_path
from nextlike.storage.checkpoint_path import name_checkpoint
from nextlike.storage.contents import pack_histories
from nextlike.storage.model_file import FORMAT_VERSION, read_model, write_model
from nextlike.training.loop import Curve, Trainer
from nextlike.training.snapshot import Snapshot, snapshot

WRITING_SHARE = 0.03  # the most of the training time that goes to writing checkpoints
SECONDS_BETWEEN_CHECKPOINTS = 120.0  # within an epoch

Handler = Callable[..., object]


def run_checksum(plan: Plan, seed: int) -> int:
    """Checksum all that a checkpoint depends on. That includes the file format, since checkpoints are not migrated."""
    description = json.dumps([FORMAT_VERSION, plan.model, asdict(plan.settings), asdict(plan.effort), seed])
    checksum = zlib.crc32(description.encode())
    items = plan.problem.item_fields
    history_arrays = pack_histories(plan.problem.histories).values()
    for array in (plan.part, items.tokens, items.weights, *history_arrays):
        for start in range(0, len(array), BLOCK):  # a constant column is a view, which would be copied whole
            block = np.ascontiguousarray(array[start : start + BLOCK])
            checksum = zlib.crc32(block.ravel().data, checksum)
    return checksum


class Checkpoint:
    """A file beside the model's, rewritten as training goes on and removed when the model is saved."""

    def __init__(self, output: str | os.PathLike[str], run: list[int], budget: Budget | None) -> None:
        """`run` identifies the fit, so that no other fit resumes from this checkpoint."""
        self.path = name_checkpoint(output)
        self._model_path = make_local_path(output)
        self._run = run
        self._budget = budget._asdict() if budget else None  # a fit that resumes plans for it again
        self._next_allowed = 0.0
        self._last_written = time.monotonic()

    def write(self, trainer: Trainer) -> None:
        """Write the trainer's state, unless the last write was too recent."""
        began = time.monotonic()
        if began < self._next_allowed:
            return
        if trainer.curve.into_epoch and began < self._last_written + SECONDS_BETWEEN_CHECKPOINTS:
            return
        description, arrays = snapshot(trainer)
        write_model(self.path, description | {"run": self._run, "budget": self._budget}, arrays)
        if self._model_path.exists():
            copy_access(self._model_path, self.path)  # whoever may write the model may resume or replace this
        self._last_written = time.monotonic()
        self._next_allowed = began + (self._last_written - began) / WRITING_SHARE

    def read(self, *, asked: bool) -> Snapshot | None:
        """Read this run's checkpoint. One that is absent or of another run is reported only if the user `asked`."""
        if not self.path.exists():
            if asked:
                note([f"there is no checkpoint {self.path}, so training starts afresh"])
            return None
        description, arrays = read_model(self.path)
        if description.get("run") != self._run:
            if not asked:
                return None
            raise NextlikeError(
                f"{self.path} was made from other data, options or settings, or by another number of processes or "
                "version of nextlike. Repeat that command, or drop --resume."
            )
        curve = Curve(**description["curve"])
        more = f" and {format_count(curve.into_epoch, 'step')}" if curve.into_epoch else ""
        note([f"resuming after epoch {len(curve.losses)}{more}"])
        return description, arrays


class Interruption:
    """Once `arm` is called, the first Ctrl-C or a SIGTERM only sets `requested`. Any other stops the program."""

    def __init__(self) -> None:
        self.requested = False
        self._armed = False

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
    """Replace the `usual` handler for the block. Any other handler is the program's own, and stays."""
    if termination.is_handled_by(number, usual):
        signal.signal(number, own)
    try:
        yield
    finally:
        if termination.is_handled_by(number, own):
            signal.signal(number, usual)
