"""Train with early stopping on a moving average of the weights; then continue briefly on all events."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch

from nextlike.data.batch import Batch, moved
from nextlike.data.epochs import Epochs
from nextlike.errors import NextlikeError
from nextlike.models.base import Model
from nextlike.training.objective import Objective
from nextlike.training.optimizer import AdamW

WARM_UP_STEPS = 20
AVERAGE_EVERY = 4  # steps

Validate = Callable[[Model], float]  # higher is better
Deadline = Callable[[float], float]  # when to stop, given the seconds that one validation takes
OnProgress = Callable[[float], None]  # epochs done


@dataclass
class Curve:
    """How training went."""

    losses: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best_epoch: int = 0
    steps: int = 0
    targets: int = 0
    seconds: float = 0.0  # in training steps, batches included


class Trainer:
    def __init__(self, model: Model, rng: np.random.Generator, interrupted: Callable[[], bool] = bool) -> None:
        self.model, self.rng, self.settings, self.interrupted = model, rng, model.settings, interrupted
        self.objective = Objective(model)
        self.optimizer = AdamW(model, self.settings.decay)
        self.curve = Curve()
        self.average = self.best = model

    def begin(self) -> None:
        """Before `train`, and before a checkpoint is restored."""
        self.average, self.best = copy.deepcopy(self.model).eval(), copy.deepcopy(self.model)

    def train(
        self,
        data: Epochs,
        validate: Validate | None,
        stop: Deadline,
        on_progress: OnProgress,
        on_epoch: Callable[["Trainer"], None],
    ) -> None:
        """Leave the model at its best validated epoch, or with no validation at its last."""
        curve, deadline = self.curve, stop(0)
        while not self._finished():
            whole = self._epoch(data, deadline, on_progress)
            began = time.monotonic()
            curve.validation += [validate(self.average)] if validate else []
            deadline = stop(time.monotonic() - began)
            if not validate or curve.validation[-1] > max(curve.validation[:-1], default=-math.inf):
                curve.best_epoch = len(curve.losses)
                self.best.load_state_dict(self.average.state_dict())
            if whole:
                on_epoch(self)
            if self._must_stop(deadline):
                break
        self.model.load_state_dict(self.best.state_dict())
        self.model.eval()

    def _finished(self) -> bool:
        done, settings = len(self.curve.losses), self.settings
        stale = done - self.curve.best_epoch >= settings.patience
        return stale or done >= settings.epochs or not self.optimizer.parameters

    def _must_stop(self, deadline: float) -> bool:
        return time.monotonic() > deadline or self.interrupted()

    def _epoch(self, data: Epochs, deadline: float, on_progress: OnProgress) -> bool:
        """Whether it ran to its end."""
        self.model.train()
        curve, began, losses, averaged = self.curve, time.monotonic(), [], 0.0
        for done, batch in data.epoch(self.rng):
            losses.append(self._step(batch, min(1, (curve.steps + 1) / WARM_UP_STEPS)))
            curve.targets += len(batch.label)
            late = self._must_stop(deadline)
            if curve.steps % AVERAGE_EVERY == 0 or done == 1 or late:
                # Early on the average is short, or it would still hold the random start.
                span = min(self.settings.averaging, (len(curve.losses) + done) / 4)
                self._average_in(min(1, (done - averaged) / span) if span else 1)
                averaged = done
                on_progress(len(curve.losses) + done)
            if late:
                break
        curve.losses.append(_finite(torch.stack(losses).mean()))
        curve.seconds += time.monotonic() - began
        return done == 1

    def refit(self, data: Epochs, epochs: int, deadline: float, on_progress: OnProgress) -> None:
        """Go on while the rate falls to zero, which does for the weights what averaging did."""
        if not self.optimizer.parameters or self.interrupted():
            return
        self.model.train()
        began, loss = time.monotonic(), torch.zeros(())
        for epoch, (done, batch) in ((epoch, step) for epoch in range(epochs) for step in data.epoch(self.rng)):
            spent = (time.monotonic() - began) / max(deadline - began, 1e-9)
            loss = self._step(batch, max(0.02, 1 - max((epoch + done) / epochs, spent)))
            on_progress(epoch + done)
            if self._must_stop(deadline):
                break
        _finite(loss)
        self.model.eval()

    def _step(self, batch: Batch, rate_share: float) -> torch.Tensor:
        loss = self.objective(moved(batch, self.model.device))
        loss.backward()
        self.optimizer.step(self.settings.rate * rate_share)
        self.curve.steps += 1
        return loss.detach()

    @torch.no_grad()
    def _average_in(self, share: float) -> None:
        for old, new in zip(self.average.parameters(), self.model.parameters(), strict=True):
            old.lerp_(new, share)
        for name, running in self.model.named_buffers():
            if "running_" in name:  # batch norm's statistics
                self.average.get_buffer(name).copy_(running)


def _finite(loss: torch.Tensor) -> float:
    if not loss.isfinite():
        raise NextlikeError("Training diverged: the loss is no longer a number. Lower it with --set rate=0.001.")
    return float(loss)
