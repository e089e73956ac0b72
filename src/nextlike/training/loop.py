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
    targets: int = 0
    seconds: float = 0.0  # in training steps, batches included


class Trainer:
    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.model, self.rng, self.settings = model, rng, model.settings
        self.objective = Objective(model)
        self.curve = Curve()
        self._steps = 0
        self.optimizer = AdamW(model, self.settings.decay)

    def train(self, data: Epochs, validate: Validate | None, stop: Deadline, on_progress: OnProgress) -> None:
        """Leave the model at its best validated epoch, or with no validation at its last."""
        deadline = stop(0)
        average = copy.deepcopy(self.model).eval()
        best, best_weights = -math.inf, average.state_dict()
        for epoch in range(1, self.settings.epochs + 1):
            self._epoch(data, average, epoch, deadline, on_progress)
            began = time.monotonic()
            figure = validate(average) if validate else float(epoch)
            deadline = stop(time.monotonic() - began)
            self.curve.validation += [figure] if validate else []
            if figure > best:
                best, best_weights, self.curve.best_epoch = figure, copy.deepcopy(average.state_dict()), epoch
            if epoch - self.curve.best_epoch >= self.settings.patience or time.monotonic() > deadline:
                break
        self.model.load_state_dict(best_weights)
        self.model.eval()

    def _epoch(self, data: Epochs, average: Model, epoch: int, deadline: float, on_progress: OnProgress) -> None:
        self.model.train()
        began, losses, averaged = time.monotonic(), [], 0.0
        for done, batch in data.epoch(self.rng):
            losses.append(self._step(batch, min(1, (self._steps + 1) / WARM_UP_STEPS)))
            self.curve.targets += len(batch.label)
            late = time.monotonic() > deadline
            if self._steps % AVERAGE_EVERY == 0 or done == 1 or late:
                # Early on the average is short, or it would still hold the random start.
                span = min(self.settings.averaging, (epoch - 1 + done) / 4)
                self._blend_into(average, min(1, (done - averaged) / span) if span else 1)
                averaged = done
                on_progress(epoch - 1 + done)
            if late:
                break
        self.curve.losses.append(_finite(torch.stack(losses).mean()))
        self.curve.seconds += time.monotonic() - began

    def refit(self, data: Epochs, epochs: int, deadline: float, on_progress: OnProgress) -> None:
        """Go on while the rate falls to zero, which does for the weights what averaging did."""
        self.model.train()
        began = time.monotonic()
        for epoch, (done, batch) in ((epoch, step) for epoch in range(epochs) for step in data.epoch(self.rng)):
            spent = (time.monotonic() - began) / max(deadline - began, 1e-9)
            loss = self._step(batch, max(0.02, 1 - max((epoch + done) / epochs, spent)))
            on_progress(epoch + done)
            if spent >= 1:
                break
        _finite(loss)
        self.model.eval()

    def _step(self, batch: Batch, rate_share: float) -> torch.Tensor:
        loss = self.objective(moved(batch, self.model.device))
        loss.backward()
        self.optimizer.step(self.settings.rate * rate_share)
        self._steps += 1
        return loss.detach()

    @torch.no_grad()
    def _blend_into(self, average: Model, share: float) -> None:
        for old, new in zip(average.parameters(), self.model.parameters(), strict=True):
            old.lerp_(new, share)


def _finite(loss: torch.Tensor) -> float:
    if not loss.isfinite():
        raise NextlikeError("Training diverged: the loss is no longer a number. Lower it with --set rate=0.001.")
    return float(loss)
