"""Callbacks: code that `fit` calls as it goes, to log the run or to stop it early."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nextlike.api.summary import Evaluation
from nextlike.errors import NextlikeError

if TYPE_CHECKING:
    from nextlike.evaluation.evaluate import MethodResult
    from nextlike.evaluation.holdout import Holdout
    from nextlike.ranking.ranker import Ranker
    from nextlike.training.loop import Trainer


@dataclass(frozen=True)
class RunInfo:
    """What is about to be trained, as `Callback.on_start` gets it.

    Attributes:
        model: The model's name, such as "fatrec".
        settings: Every setting, with the defaults that were chosen for this data.
        seed: The random seed.
        split: How events are held out, such as "time:0.1".
        data: The numbers of events, users and items, or of a table's rows.

    Example:
        def on_start(self, run):
            print(run.model, run.settings["width"])
    """

    model: str
    settings: dict[str, Any]
    seed: int
    split: str
    data: dict[str, int]


@dataclass(frozen=True)
class Epoch:
    """A finished epoch, as `Callback.on_epoch` gets it.

    Attributes:
        number: 1 for the first epoch. A resumed fit goes on counting.
        loss: The mean training loss.
        validation: The validation metrics, or nothing if no events validate. Early stopping maximises "score".
        best_epoch: The epoch whose weights would be kept if training ended now.

    Example:
        def on_epoch(self, epoch):
            print(epoch.number, epoch.validation.get("score"))
    """

    number: int
    loss: float
    validation: dict[str, float]
    best_epoch: int


class Callback:
    """Subclass this and override any of its methods, to follow a fit or to stop it early.

    Under torchrun only the first process calls its callbacks. An exception in one ends the fit.

    Example:
        class PrintLoss(nextlike.Callback):
            def on_epoch(self, epoch):
                print(epoch.number, epoch.loss, epoch.validation)
        model = nextlike.fit("ratings.csv", callbacks=[PrintLoss()])
    """

    def on_start(self, run: RunInfo) -> None:
        """Called once the data is read and the settings are chosen.

        Args:
            run: The model's name, its settings, the seed, the split and the size of the data.
        """

    def on_epoch(self, epoch: Epoch) -> bool | None:
        """Called after each training epoch and its validation. The refit's epochs are not reported.

        Args:
            epoch: Its number, loss and validation metrics.

        Returns:
            True to stop training. As after early stopping, the best epoch is then calibrated, tested and refitted.
        """
        return None

    def on_test(self, metrics: dict[str, float], baselines: dict[str, dict[str, float]]) -> None:
        """Called after the test, unless no events could be held out.

        Args:
            metrics: The model's test metrics.
            baselines: Those of each baseline, by its name.
        """

    def on_end(self, evaluation: Evaluation) -> None:
        """Called when the model is complete, and saved if `fit` has an `output`.

        Args:
            evaluation: The fitted model's `evaluation`.
        """


class InternalCallback(Callback):
    """A callback of the library's own. It also sees the trainer and the ranker, which are not public."""

    def on_progress(self, stage: str, epochs_done: float, max_epochs: float) -> None:
        """Called every few steps, and when a stage without epochs begins."""

    def on_trainer_ready(self, trainer: Trainer) -> None:
        """Called before the first step, when a checkpoint may be restored."""

    def on_resumable(self, trainer: Trainer) -> None:
        """Called wherever training could be resumed: after each whole epoch, and now and then within a long one."""

    def on_tested(self, ranker: Ranker, test: Holdout, result: MethodResult) -> None:
        """Called with the model as it was tested, which a refit may then change."""


def check_callbacks(callbacks: Callback | Sequence[Callback] | None) -> list[Callback]:
    """Return the user's `callbacks=` as a list, and refuse anything that is not a callback."""
    if callbacks is None:
        return []
    given = list(callbacks) if isinstance(callbacks, Sequence) else [callbacks]
    for callback in given:
        if not isinstance(callback, Callback):
            raise NextlikeError(
                f"callbacks holds {callback!r}. Give instances of a subclass of nextlike.Callback, "
                "as in callbacks=[MyCallback()]."
            )
    return given
