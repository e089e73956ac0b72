"""Train with early stopping on a moving average of the weights; then continue briefly on all events."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from nextlike.data.samplers import BatchFactory, Sampler
from nextlike.errors import NextlikeError
from nextlike.layers.dice import running_statistics
from nextlike.models.base import Model
from nextlike.training.process_group import SINGLE_PROCESS, ProcessGroup
from nextlike.training.stepping import Stepper

WARM_UP_STEPS = 20
AVERAGE_EVERY = 4  # steps, or in a large network one for each AVERAGED_A_STEP of its weights
AVERAGED_A_STEP = 250_000
PAUSE_EVERY = 32  # averages
TRAINING, REFITTING = 0, 1

Validate = Callable[[Model], float]  # higher is better
Deadline = Callable[[float], float]  # when to stop, given the seconds that one validation takes
OnProgress = Callable[[float], None]  # epochs done


class Hooks(NamedTuple):
    on_progress: OnProgress
    on_pause: Callable[["Trainer"], None]  # often within an epoch, where training could be taken up again
    on_epoch: Callable[["Trainer"], None]  # after each whole epoch and its validation


@dataclass
class Curve:
    """How training went."""

    losses: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best_epoch: int = 0
    cut_short: bool = False  # by the deadline or an interruption
    steps: int = 0
    into_epoch: int = 0  # steps of the epoch that is under way
    targets: int = 0  # of one process
    seconds: float = 0.0  # in training steps, batches included


class Trainer:
    """All that is random in an epoch follows from the seed and the epoch's number, so it can be taken up anywhere."""

    def __init__(
        self, model: Model, seed: int, interrupted: Callable[[], bool] = bool, processes: ProcessGroup = SINGLE_PROCESS
    ) -> None:
        self.model, self.seed, self.settings, self.interrupted = model, seed, model.settings, interrupted
        self.processes, self.stepper = processes, Stepper(model, processes)
        self.curve = Curve()
        self.average = self.best = model

    def begin(self) -> None:
        """Before `train`, and before a checkpoint is restored."""
        self.processes.broadcast_tensors(self.model.parameters())
        self.average, self.best = copy.deepcopy(self.model).eval(), copy.deepcopy(self.model)

    def train(self, data: Sampler, validate: Validate | None, stop: Deadline, hooks: Hooks, noise: float = 0) -> None:
        """Leave the model at the last epoch that validated within `noise` of the best; with no validation, the last."""
        curve, deadline = self.curve, stop(0)
        while not self._finished():
            with self.stepper.training():
                whole = self._epoch(data, deadline, hooks)
            began = time.monotonic()
            curve.validation += [self.processes.broadcast(validate(self.average))] if validate else []
            deadline = stop(time.monotonic() - began)
            if not validate or curve.validation[-1] > max(curve.validation[:-1], default=-math.inf) - noise:
                curve.best_epoch = len(curve.losses)
                self.best.load_state_dict(self.average.state_dict())
            if whole:
                hooks.on_epoch(self)
            if self._must_stop(deadline):
                curve.cut_short = not (whole and self._finished())
                break
        self.model.load_state_dict(self.best.state_dict())
        self.average = self.best = self.model.eval()

    def _finished(self) -> bool:
        done, settings = len(self.curve.losses), self.settings
        stale = done - self.curve.best_epoch >= settings.patience
        if figures := self.curve.validation:  # a plateau ends too
            stale |= done - 1 - int(np.argmax(figures)) >= 2 * settings.patience
        return stale or done >= settings.epochs or not self.stepper.has_weights

    def _must_stop(self, deadline: float) -> bool:
        return bool(self.processes.reduce_max(time.monotonic() > deadline or self.interrupted()))

    def _steps(self, data: Sampler, stage: int, epoch: int) -> Iterator[tuple[float, BatchFactory, int]]:
        rng = np.random.default_rng([self.seed, stage, epoch, self.processes.rank])
        for done, factory in data.epoch(rng):
            yield done, factory, int(rng.integers(2**62))

    def _epoch(self, data: Sampler, deadline: float, hooks: Hooks) -> bool:
        """Whether it ran to its end."""
        curve, began, epoch = self.curve, time.monotonic() - self.curve.seconds, len(self.curve.losses)
        every = max(AVERAGE_EVERY, sum(each.numel() for each in self.model.members[0].parameters()) // AVERAGED_A_STEP)
        for done, factory, seed in islice(self._steps(data, TRAINING, epoch), curve.into_epoch, None):
            curve.targets += self._step(factory, seed, min(1, (curve.steps + 1) / WARM_UP_STEPS))
            curve.into_epoch += 1
            ends, pauses = self._must_stop(deadline) or done == 1, curve.into_epoch % (every * PAUSE_EVERY) == 0
            if ends or pauses:
                self.stepper.finish_all()
            if ends or curve.into_epoch % every == 0:
                # Early on the average is short, or it would still hold the random start.
                span = min(self.settings.averaging, (epoch + done) / 4)
                since = ((curve.into_epoch - 1) % every + 1) * done / curve.into_epoch
                self._average_in(min(1, since / span) if span else 1)
                curve.seconds = time.monotonic() - began
                hooks.on_progress(epoch + done)
            if ends:
                break
            if pauses:
                hooks.on_pause(self)
        curve.losses.append(self._taken_loss() / curve.into_epoch)
        curve.into_epoch = 0
        return done == 1

    def refit(self, data: Sampler, epochs: int, deadline: float, on_progress: OnProgress) -> None:
        """Go on while the rate falls to zero, which does for the weights what averaging did."""
        if not self.stepper.has_weights or self.processes.reduce_max(self.interrupted()):
            return
        self.processes.broadcast_tensors(self.model.parameters())
        began = time.monotonic()
        steps = ((epoch, step) for epoch in range(epochs) for step in self._steps(data, REFITTING, epoch))
        with self.stepper.training():
            for epoch, (done, factory, seed) in steps:
                spent = self.processes.reduce_max((time.monotonic() - began) / max(deadline - began, 1e-9))
                self._step(factory, seed, max(0.02, 1 - max((epoch + done) / epochs, spent)))
                on_progress(epoch + done)
                if self._must_stop(deadline):
                    break
        self._taken_loss()

    def _step(self, factory: BatchFactory, seed: int, rate_share: float) -> int:
        self.curve.steps += 1
        return self.stepper.start(factory, seed, self.settings.rate * rate_share, self.curve.steps)

    def _taken_loss(self) -> float:
        """The sum since the last call."""
        loss = self.stepper.loss.item()
        self.stepper.loss.zero_()
        if self.processes.reduce_max(not math.isfinite(loss)):
            raise NextlikeError("Training diverged: the loss is no longer a number. Lower it with --set rate=0.001.")
        return loss

    @torch.no_grad()
    def _average_in(self, share: float) -> None:
        for old, new in zip(self.average.parameters(), self.model.parameters(), strict=True):
            old.lerp_(new, share)
        for old_running, running in zip(running_statistics(self.average), running_statistics(self.model), strict=True):
            old_running.copy_(running)
