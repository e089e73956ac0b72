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
from nextlike.models.base import Model
from nextlike.training.process_group import SINGLE_PROCESS, ProcessGroup
from nextlike.training.running_statistics import list_running_statistics
from nextlike.training.stepping import Stepper

WARM_UP_STEPS = 20
AVERAGE_EVERY = 4  # steps between updates of the moving average, at least
AVERAGED_A_STEP = 250_000  # weights; a larger network is averaged less often
PAUSE_EVERY = 32  # updates of the average
LOWEST_RATE_SHARE = 0.02
TRAINING, REFITTING = 0, 1  # the stages, which get different random streams

Validate = Callable[[Model], float]  # higher is better
Deadline = Callable[[float], float]  # when to stop, given the seconds that one validation takes
OnProgress = Callable[[float], None]  # epochs done


class Hooks(NamedTuple):
    on_progress: OnProgress
    on_pause: Callable[["Trainer"], None]  # within an epoch, at points that training can resume from
    on_epoch: Callable[["Trainer"], None]  # after each whole epoch and its validation


@dataclass
class Curve:
    """The learning curve, and how far training has come."""

    losses: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best_epoch: int = 0
    cut_short: bool = False  # by the deadline or an interruption
    steps: int = 0
    into_epoch: int = 0  # steps of the epoch that is under way
    targets: int = 0  # of one process
    seconds: float = 0.0  # in training steps, batches included


class Trainer:
    """Trains a model. An epoch's randomness depends only on the seed and its number, so training can resume anywhere.

    Args:
        model: Trained in place.
        seed: Seeds the batches and the dropout.
        interrupted: Says whether the user has asked to stop.
        processes: The processes that train together.
    """

    def __init__(
        self, model: Model, seed: int, interrupted: Callable[[], bool] = bool, processes: ProcessGroup = SINGLE_PROCESS
    ) -> None:
        self.model = model
        self.settings = model.settings
        self.seed = seed
        self.interrupted = interrupted
        self.processes = processes
        self.stepper = Stepper(model, processes)
        self.curve = Curve()
        self.average = self.best = model

    def begin(self) -> None:
        """Copy the starting weights. Call it before `train`, and before a checkpoint is restored."""
        self.processes.broadcast_tensors(self.model.state_dict().values())
        self.average = copy.deepcopy(self.model).eval()
        self.best = copy.deepcopy(self.model)

    def train(self, data: Sampler, validate: Validate | None, stop: Deadline, hooks: Hooks, noise: float = 0) -> None:
        """Leave the model at the last epoch that validated within `noise` of the best; with no validation, the last."""
        curve = self.curve
        deadline = stop(0)
        while not self._is_finished():
            with self.stepper.training():
                completed = self._run_epoch(data, deadline, hooks)
            began = time.monotonic()
            if validate:
                curve.validation.append(self.processes.broadcast(validate(self.average)))
            deadline = stop(time.monotonic() - began)
            best_before = max(curve.validation[:-1], default=-math.inf)
            if not validate or curve.validation[-1] > best_before - noise:
                curve.best_epoch = len(curve.losses)
                self.best.load_state_dict(self.average.state_dict())
            if completed:
                hooks.on_epoch(self)
            if self._must_stop(deadline):
                curve.cut_short = not (completed and self._is_finished())
                break
        self.model.load_state_dict(self.best.state_dict())
        self.average = self.best = self.model.eval()

    def _is_finished(self) -> bool:
        epochs_done = len(self.curve.losses)
        patience = self.settings.patience
        is_stale = epochs_done - self.curve.best_epoch >= patience
        if self.curve.validation:  # a plateau ends training too, after twice the patience
            peak_epoch = int(np.argmax(self.curve.validation)) + 1
            is_stale |= epochs_done - peak_epoch >= 2 * patience
        return is_stale or epochs_done >= self.settings.epochs or not self.stepper.has_weights

    def _must_stop(self, deadline: float) -> bool:
        return bool(self.processes.reduce_max(time.monotonic() > deadline or self.interrupted()))

    def _iterate_steps(self, data: Sampler, stage: int, epoch: int) -> Iterator[tuple[float, BatchFactory, int]]:
        """Yield each step's share of the epoch done, batch and seed."""
        rng = np.random.default_rng([self.seed, stage, epoch, self.processes.rank])
        for done, factory in data.epoch(rng):
            yield done, factory, int(rng.integers(2**62))

    def _run_epoch(self, data: Sampler, deadline: float, hooks: Hooks) -> bool:
        """Run the current epoch, or the rest of it. Return whether it ran to its end."""
        curve = self.curve
        began = time.monotonic() - curve.seconds
        epoch = len(curve.losses)
        weights = sum(parameter.numel() for parameter in self.model.members[0].parameters())
        average_every = max(AVERAGE_EVERY, weights // AVERAGED_A_STEP)
        remaining_steps = islice(self._iterate_steps(data, TRAINING, epoch), curve.into_epoch, None)
        for done, factory, seed in remaining_steps:
            warm_up = min(1, (curve.steps + 1) / WARM_UP_STEPS)
            curve.targets += self._step(factory, seed, rate_share=warm_up)
            curve.into_epoch += 1
            ends = self._must_stop(deadline) or done == 1
            pauses = curve.into_epoch % (average_every * PAUSE_EVERY) == 0
            if ends or pauses:
                self.stepper.finish_all()
            if ends or curve.into_epoch % average_every == 0:
                # Early on the average spans few epochs, or it would still hold the random start.
                span = min(self.settings.averaging, (epoch + done) / 4)
                steps_since_update = (curve.into_epoch - 1) % average_every + 1
                epochs_since_update = steps_since_update * done / curve.into_epoch
                self._update_average(min(1, epochs_since_update / span) if span else 1)
                curve.seconds = time.monotonic() - began
                hooks.on_progress(epoch + done)
            if ends:
                break
            if pauses:
                hooks.on_pause(self)
        curve.losses.append(self._pop_loss() / curve.into_epoch)
        curve.into_epoch = 0
        return done == 1

    def refit(self, data: Sampler, epochs: int, deadline: float, on_progress: OnProgress) -> None:
        """Train on while the learning rate falls linearly, which takes the place of the moving average."""
        if not self.stepper.has_weights or self.processes.reduce_max(self.interrupted()):
            return
        self.processes.broadcast_tensors(self.model.state_dict().values())
        began = time.monotonic()
        steps = ((epoch, step) for epoch in range(epochs) for step in self._iterate_steps(data, REFITTING, epoch))
        with self.stepper.training():
            for epoch, (done, factory, seed) in steps:
                time_share = (time.monotonic() - began) / max(deadline - began, 1e-9)
                progress = max((epoch + done) / epochs, self.processes.reduce_max(time_share))
                self._step(factory, seed, rate_share=max(LOWEST_RATE_SHARE, 1 - progress))
                on_progress(epoch + done)
                if self._must_stop(deadline):
                    break
        self._pop_loss()

    def _step(self, factory: BatchFactory, seed: int, rate_share: float) -> int:
        self.curve.steps += 1
        return self.stepper.start(factory, seed, self.settings.rate * rate_share, self.curve.steps)

    def _pop_loss(self) -> float:
        """Return the sum of the losses since the last call, and refuse a diverged one."""
        loss = self.stepper.loss.item()
        self.stepper.loss.zero_()
        if self.processes.reduce_max(not math.isfinite(loss)):
            raise NextlikeError("Training diverged: the loss is no longer a number. Lower it with --set rate=0.001.")
        return loss

    @torch.no_grad()
    def _update_average(self, share: float) -> None:
        for average, weight in zip(self.average.parameters(), self.model.parameters(), strict=True):
            average.lerp_(weight, share)
        copies = list_running_statistics(self.average)
        for target, source in zip(copies, list_running_statistics(self.model), strict=True):
            target.copy_(source)
