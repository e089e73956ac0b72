"""DIN (Zhou et al. 2018): the history summed with weights that an activation unit gives it for each candidate."""

import torch
from torch import Tensor, nn

from nextlike.models.base import Sizes, State
from nextlike.models.click import ClickModel, gathered

UNITS = 36


class Dice(nn.Module):
    """Eq. 3: a PReLU whose bend follows the mean of its input."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(size, eps=1e-8, affine=False)
        self.slope = nn.Parameter(torch.zeros(size))

    def forward(self, values: Tensor) -> Tensor:
        self.norm.train(self.training and len(values) > 1)  # one row has no variance
        return values * torch.addcmul(self.slope, self.norm(values).sigmoid(), 1 - self.slope)


class Din(ClickModel):
    def __init__(self, settings: ClickModel.Settings, sizes: Sizes) -> None:
        super().__init__(settings, sizes, settings.width, Dice)
        # The unit's first layer, split by input so that only the product costs anything for each pair.
        self.of_step, self.of_item, self.of_product = (nn.Linear(settings.width, UNITS) for _ in range(3))
        self.weight = nn.Sequential(Dice(UNITS), nn.Linear(UNITS, 1))

    def summary(self, state: State, slot: Tensor, item: Tensor) -> Tensor:
        slots, exists = self.look_back(state, slot)
        candidate, slots = exists.nonzero()[:, 0], slots[exists]  # real pairs only: padding must not reach Dice
        past = gathered(state.outputs, slots)
        units = gathered(self.of_step(state.outputs), slots) + self.of_item(item).index_select(0, candidate)
        weight = self.weight(units + self.of_product(past * item.index_select(0, candidate)))
        # No softmax: the size of the sum is the strength of the interest.
        return torch.zeros_like(item).index_add(0, candidate, past * weight) / self.settings.span
