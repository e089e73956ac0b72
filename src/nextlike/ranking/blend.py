"""Joins the network's logit and the signals' features into one score. Its weights are fitted on validation events."""

import copy
from collections.abc import Mapping
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from nextlike.ranking.learned import RankerWeights
from nextlike.runtime.random_streams import draw_from_run_generator
from nextlike.signals import Signals
from nextlike.signals.base import Prior
from nextlike.signals.repeats import Repeats

NETWORK = "network"  # the feature that is the network's logit; the others are named "signal.feature"
NETWORK_PRIOR = Prior(0.7)
NEW_ITEM_NETWORK_PRIOR = Prior(0.3)  # the network has learned mostly from repeats
HIDDEN_UNITS = 16


class BlendInputs(NamedTuple):
    """The features of some user-item pairs."""

    linear: Tensor  # [linear features, pairs]
    repeat_index: Tensor  # which of the pairs are repeats: the user has had the item before
    repeat: Tensor  # [repeat inputs, repeats], from `join_repeat_inputs`


def join_repeat_inputs(repeat_features: Tensor, linear_features: Tensor) -> Tensor:
    """The inputs of the repeat network. Both arguments are [features, repeats]."""
    return torch.cat([repeat_features, linear_features / 3])


def lists_repeats(blend: "Blend | None", *, repeats: bool) -> bool:
    """Whether the blend scores the user's own items as such, given whether the log has `repeats`."""
    return repeats and not (blend is not None and blend.new_only)


class Blend(nn.Module):
    """A weighted sum of the linear features, plus a small network's bonus for each of the user's own items.

    Attributes:
        priors: The linear features' priors by name, in the order of `weights`. The network is first.
        repeat_inputs: The names of the repeat network's inputs, in order.
        ranker: The weights of the learned ranker, which re-scores the blend's best items; or None.
        new_only: Whether it ranks only items that are new to the user, in a log with repeats. It then has no bonus.
        for_new_items: Such a blend, which answers in this one's place when a request excludes seen items; or None.
    """

    @draw_from_run_generator()
    def __init__(self, signals: Signals, *, new_only: bool = False) -> None:
        super().__init__()
        self.ranker: RankerWeights | None = None
        self.new_only = new_only
        self.for_new_items: Blend | None = None
        self.priors = {NETWORK: NEW_ITEM_NETWORK_PRIOR if new_only else NETWORK_PRIOR}
        for name, signal in signals.items():
            if name != Repeats.name:
                features = signal.features | (signal.new_item_features if new_only else {})
                self.priors |= {f"{name}.{feature}": prior for feature, prior in features.items()}
        self.repeat_inputs = [f"{Repeats.name}.{feature}" for feature in Repeats.features] + list(self.priors)

        self.weights = nn.Parameter(torch.tensor([prior.mean for prior in self.priors.values()]))
        self.repeat_linear = nn.Linear(len(self.repeat_inputs), 1)
        self.repeat_hidden = nn.Linear(len(self.repeat_inputs), HIDDEN_UNITS)
        self.repeat_output = nn.Linear(HIDDEN_UNITS, 1, bias=False)
        for parameter in self._bonus_scales():
            nn.init.zeros_(parameter)

    @classmethod
    def fixed(cls, signals: Signals, weights: Mapping[str, float]) -> Self:
        """A blend with the given linear weights, by feature name, and all others 0."""
        blend = cls(signals).requires_grad_(False)
        blend.weights.copy_(torch.tensor([weights.get(name, 0.0) for name in blend.priors]))
        return blend

    def with_new_items(self, blend: "Blend | None") -> Self:
        """A copy that shares this one's weights, and has `blend` for new items."""
        joined = copy.copy(self)
        vars(joined)["for_new_items"] = blend  # as a submodule, it would be set in the original too
        return joined

    def named_weights(self) -> dict[str, float]:
        return dict(zip(self.priors, self.weights.tolist(), strict=True))

    @torch.no_grad()
    def scale(self, factor: float) -> None:
        """Multiply every score by `factor`."""
        for parameter in (self.weights, *self._bonus_scales()):
            parameter.mul_(factor)

    def _bonus_scales(self) -> list[Tensor]:
        """The parameters in which the bonus is linear."""
        return [self.repeat_linear.weight, self.repeat_linear.bias, self.repeat_output.weight]

    def repeat_bonus(self, inputs: Tensor) -> Tensor:
        """linear(x) + output(tanh(hidden(x))), with tanh(x) as 2 sigmoid(2x) - 1, which takes a third of the time."""
        linear, hidden, output = self.repeat_linear, self.repeat_hidden, self.repeat_output.weight
        gates = torch.addmm(2 * hidden.bias[:, None], 2 * hidden.weight, inputs).sigmoid_()
        return (linear.weight @ inputs + 2 * output @ gates + (linear.bias - output.sum())).squeeze(0)

    def forward(self, inputs: BlendInputs) -> Tensor:
        scores = (self.weights[None] @ inputs.linear).squeeze(0)
        if len(inputs.repeat_index):
            scores.index_add_(0, inputs.repeat_index, self.repeat_bonus(inputs.repeat))
        return scores
