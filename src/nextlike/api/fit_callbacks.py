"""The callbacks that `fit` itself uses: the progress bar and the checkpoints."""

import time
from collections.abc import Callable

from nextlike.api.callbacks import InternalCallback
from nextlike.api.interruption import Checkpoint, Interruption
from nextlike.runtime import launch
from nextlike.training.loop import Trainer
from nextlike.training.snapshot import restore


class ShowProgress(InternalCallback):
    """Passes the progress on to a progress bar."""

    def __init__(self, progress_bar: Callable[[str, float, float], None]) -> None:
        self._progress_bar = progress_bar

    def on_progress(self, stage: str, epochs_done: float, max_epochs: float) -> None:
        self._progress_bar(stage, epochs_done, max_epochs)


class Checkpointing(InternalCallback):
    """Restores and writes the checkpoint, and lets Ctrl-C keep the model once an epoch is done.

    Every process needs one, even without a `checkpoint`, because restoring is collective.
    """

    def __init__(self, checkpoint: Checkpoint | None, interruption: Interruption, *, resume: bool) -> None:
        self._checkpoint = checkpoint
        self._interruption = interruption
        self._resume = resume
        self.ready_at = time.monotonic()  # when the trainer was ready for its first step

    def on_trainer_ready(self, trainer: Trainer) -> None:
        self.ready_at = time.monotonic()
        saved = None
        if self._checkpoint and (self._resume or launch.may_be_restarted()):
            saved = self._checkpoint.read(asked=self._resume)
        restore(trainer, saved)

    def on_resumable(self, trainer: Trainer) -> None:
        if trainer.curve.into_epoch == 0:
            self._interruption.arm()  # before the end of an epoch there is no model worth keeping
        if self._checkpoint:
            self._checkpoint.write(trainer)
