"""DIN (Zhou et al. 2018): the history summed with weights that an activation unit gives it for each candidate."""

import torch
from torch import Tensor, nn

from nextlike.layers.dice import Dice
from nextlike.models.base import Sizes, State
from nextlike.models.click import ClickModel

UNITS = 36


class Din(ClickModel):
    def __init__(self, settings: ClickModel.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes, settings.width)
        # The unit's first layer, split by input. For one candidate it is a matrix that multiplies each step.
        self.of_step = nn.Linear(settings.width, UNITS, bias=False)
        self.of_product = nn.Linear(settings.width, UNITS, bias=False)
        self.of_item = nn.Linear(settings.width, UNITS)
        self.dice = Dice(UNITS)
        self.out = nn.Linear(UNITS, 1)

    def summarize_history(self, state: State, slot: Tensor, item: Tensor) -> Tensor:
        slots, exists = self.look_back(state, slot)
        steps = nn.functional.pad(state.outputs.flatten(0, 1), (0, 1), value=1.0)  # a last column of ones, for the bias
        steps = nn.functional.pad(steps, (0, 0, 1, 0))  # a first row of zeros, for steps that do not exist
        past = steps.index_select(0, ((slots + 1) * exists).flatten()).unflatten(0, slots.shape)
        matrices = torch.addcmul(self.of_step.weight.T, item[..., None], self.of_product.weight.T.contiguous())
        units = past @ torch.cat([matrices, self.of_item(item)[:, None]], dim=1)
        weight = self.dice.project(units, exists.sum(), self.out.weight[0]) + self.out.bias
        # No softmax: the size of the sum is the strength of the interest.
        return (weight[:, None] @ past)[:, 0, :-1] / self.settings.span
