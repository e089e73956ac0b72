"""Joins the network's logits and the memory's signals into one score, with weights fitted on validation events."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nextlike.data.popularity import ITEM_SIGNALS
from nextlike.ranking.memory import FADES, OWN_SIGNALS

SIGNALS = 1 + len(FADES) + ITEM_SIGNALS
NETWORK, FOLLOWS, ITEMS = 0, slice(1, 1 + len(FADES)), slice(1 + len(FADES), SIGNALS)  # their places among them
OWN_HIDDEN = 16


class Signals(NamedTuple):
    """What is known of some user-item pairs."""

    general: Tensor  # [SIGNALS, pairs]
    own_pair: Tensor  # the places of the pairs whose user took the item before
    own: Tensor  # [own pairs, OWN_SIGNALS + SIGNALS]


def own_inputs(own: Tensor, general: Tensor) -> Tensor:
    """`Signals.own`, from the same pairs' own and general signals."""
    return torch.cat([own, general.T / 3], dim=1)


class Blend(nn.Module):
    """Linear in the general signals; a small network adds what a user's own record with an item says."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.tensor([0.7, 0.3, 0.1] + [0.0] * ITEM_SIGNALS))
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
        return (self.own_linear(own) + self.own_out(self.own_hidden(own).tanh())).squeeze(1)

    def forward(self, signals: Signals) -> Tensor:
        scores = (self.weights[None] @ signals.general).squeeze(0)
        return scores.index_add_(0, signals.own_pair, self.bonus(signals.own)) if len(signals.own) else scores
