"""Joins the network's logits and the memory's signals into one score, with weights fitted on validation events."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nextlike.data.cooccurrence import TIES
from nextlike.data.popularity import ITEM_SIGNALS
from nextlike.ranking.memory import OWN_SIGNALS
from nextlike.runtime.random_streams import draw_from_run_generator

SIGNALS = 1 + len(TIES) + ITEM_SIGNALS
NETWORK, VOTES, ITEMS = 0, slice(1, 1 + len(TIES)), slice(1 + len(TIES), SIGNALS)  # their places among them
OWN_HIDDEN = 16


class Signals(NamedTuple):
    """What is known of some user-item pairs."""

    general: Tensor  # [SIGNALS, pairs]
    own_pair: Tensor  # the places of the pairs whose user took the item before
    own: Tensor  # [OWN_SIGNALS + SIGNALS, own pairs]


def own_inputs(own: Tensor, general: Tensor) -> Tensor:
    """`Signals.own`, from [pairs, OWN_SIGNALS] and the same pairs' general signals."""
    return torch.cat([own.T, general / 3])


class Blend(nn.Module):
    """Linear in the general signals; a small network adds what a user's own record with an item says."""

    @draw_from_run_generator()
    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.tensor([0.7, 0.6, 0.5, 0.0, 0.2] + [0.0] * ITEM_SIGNALS))
        self.own_linear = nn.Linear(OWN_SIGNALS + SIGNALS, 1)
        self.own_hidden = nn.Linear(OWN_SIGNALS + SIGNALS, OWN_HIDDEN)
        self.own_out = nn.Linear(OWN_HIDDEN, 1, bias=False)
        for parameter in (*self.own_linear.parameters(), self.own_out.weight):
            nn.init.zeros_(parameter)

    @classmethod
    def fixed(cls, weights: tuple[float, ...]) -> "Blend":
        blend = cls().requires_grad_(False)
        blend.weights.zero_()[: len(weights)] = torch.tensor(weights)
        return blend

    @torch.no_grad()
    def scaled(self, factor: float) -> "Blend":
        for parameter in (self.weights, *self.own_linear.parameters(), self.own_out.weight):
            parameter.mul_(factor)
        return self

    def bonus(self, own: Tensor) -> Tensor:
        """linear(own) + out(tanh(hidden(own))), with tanh(x) as 2 sigmoid(2x) - 1, in a third of the time."""
        linear, hidden, out = self.own_linear, self.own_hidden, self.own_out.weight
        gates = torch.addmm(2 * hidden.bias[:, None], 2 * hidden.weight, own).sigmoid_()
        return (linear.weight @ own + 2 * out @ gates + (linear.bias - out.sum())).squeeze(0)

    def forward(self, signals: Signals) -> Tensor:
        scores = (self.weights[None] @ signals.general).squeeze(0)
        return scores.index_add_(0, signals.own_pair, self.bonus(signals.own)) if len(signals.own_pair) else scores
