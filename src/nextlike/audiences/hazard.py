"""A discrete-time hazard model: a network gives a rate for each stretch of days, so one fit serves any horizon."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from nextlike.data.fields import Array
from nextlike.layers.descent import minimise_by_batches

STRETCH_ENDS = (1, 3, 7, 14, 28, 56, 112)  # days
LATER_GROWTH = 0.7  # past the last stretch the cumulative hazard grows with this power of the days, as users leave
HIDDEN_UNITS = 32
BATCH = 512
EPOCHS = 6
FEWEST_STEPS, MOST_STEPS = 100, 700
RATE = 1e-2
PRIOR_PRECISION = 30.0  # of the weights, so that with few events the simple rate stands
CLIPPED_SHARE = 0.0005  # of each feature's values, at either end
MOST_LOG_RATE = 3.0


class Sample(NamedTuple):
    """Users or pairs, each described at a past time and followed from then on."""

    features: Array  # [rows, features]; the first is the logarithm of a simple daily rate
    wait: Array  # days until the first event, or infinity
    followed: Array  # days from that time to the end of the log
    weight: Array

    @classmethod
    def concatenate(cls, samples: list[Self]) -> Self:
        return cls._make(np.concatenate(column, dtype=np.float32) for column in zip(*samples, strict=True))


class _Network(NamedTuple):
    hidden: Tensor  # [features, HIDDEN_UNITS]
    hidden_bias: Tensor
    linear: Tensor  # [features, 2]: the log rate, and its slope over the stretches
    output: Tensor  # [HIDDEN_UNITS, 2]
    bias: Tensor  # [stretches]

    def __call__(self, features: Tensor, simple: Tensor) -> Tensor:
        """[rows, stretches]: daily rates."""
        hidden = torch.addmm(self.hidden_bias, features, self.hidden).relu()
        level, slope = torch.addmm(features @ self.linear, hidden, self.output).split(1, dim=1)
        places = torch.linspace(-1, 1, len(self.bias))
        return (simple[:, None] + level + slope * places + self.bias).clamp(-40, MOST_LOG_RATE).exp()


class Hazard:
    """The probability of a first event within any number of days, fitted to a sample."""

    def __init__(self, sample: Sample) -> None:
        self.horizon = float(sample.followed.max())  # the most days that it has seen
        self._edges = np.array([0, *(end for end in STRETCH_ENDS if end < self.horizon), self.horizon], np.float32)
        some = sample.features[:: len(sample.features) // 20_000 + 1]
        self._low, self._high = np.quantile(some, [CLIPPED_SHARE, 1 - CLIPPED_SHARE], axis=0).astype(np.float32)
        self._mean = some.mean(0)
        self._scale = 1 / np.maximum(some.std(0), 0.1)
        self._network = self._train(sample)

    def predict(self, features: Array, days: float) -> Array:
        """[rows]: the probability of an event within `days`."""
        rates = self._network(*self._prepare(features)).numpy()
        cumulative = rates @ self._split_days(np.array([days]))[0]
        return -np.expm1(-cumulative * max(days / self.horizon, 1) ** LATER_GROWTH)

    def _prepare(self, features: Array) -> tuple[Tensor, Tensor]:
        standard = features.clip(self._low, self._high)
        standard -= self._mean
        standard *= self._scale
        return torch.from_numpy(standard), torch.from_numpy(features[:, 0].copy())

    def _split_days(self, days: Array) -> Array:
        """[rows, stretches]: how many of the first `days` lie in each stretch."""
        return np.clip(days[:, None] - self._edges[:-1], 0, np.diff(self._edges))

    def _train(self, sample: Sample) -> _Network:
        features, simple = self._prepare(sample.features)
        wait = sample.wait[:, None]
        is_waiting = wait > self._edges[:-1]
        exposure = torch.from_numpy(self._split_days(sample.followed) * is_waiting)
        happened = torch.from_numpy(is_waiting & (wait <= self._edges[1:]))
        weight = torch.from_numpy(sample.weight)[:, None]
        event_weight = float((happened * weight).sum()) + 1

        generator = torch.Generator().manual_seed(0)
        inputs = features.shape[1]
        random = torch.randn(inputs + 1, HIDDEN_UNITS, generator=generator) / inputs**0.5
        outputs = torch.zeros(inputs, 2), torch.zeros(HIDDEN_UNITS, 2), torch.zeros(len(self._edges) - 1)
        network = _Network(random[1:], random[0], *outputs)

        def calibrate() -> None:
            """Make each stretch's expected events match the real ones."""
            for _ in range(4):
                expected = -torch.expm1(-network(features, simple) * exposure)
                network.bias.add_(((happened * weight).sum(0) + 0.5).log() - ((expected * weight).sum(0) + 0.5).log())

        def compute_loss(rows: Tensor) -> Tensor:
            hazard = network(features[rows], simple[rows]) * exposure[rows]
            losses = torch.where(happened[rows], -torch.log(1e-12 - torch.expm1(-hazard)), hazard)
            total = (losses * weight[rows]).sum() * len(features) / len(rows)
            squares = network.hidden.square().sum() / 4 + network.linear.square().sum() + network.output.square().sum()
            return (total + PRIOR_PRECISION / 2 * squares) / event_weight

        calibrate()
        steps = int(np.clip(EPOCHS * len(features) // BATCH, FEWEST_STEPS, MOST_STEPS))
        batches = torch.randint(len(features), (steps, BATCH), generator=generator)
        minimise_by_batches(compute_loss, network, batches.unbind(), rate=RATE)
        calibrate()
        return network
