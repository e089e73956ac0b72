"""AdamW for the layers, and RMSProp for those rows of the id tables that a step touched."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from nextlike.layers.embeddings import RowTable

BETAS = (0.9, 0.98)
LONGEST_REST = 50  # steps; over a longer one a row would forget its gradients' size, and leap at the next


class AdamW:
    """Matrices decay; biases and norms do not. `torch.optim.AdamW` would import the compiler, which costs a second."""

    def __init__(self, parameters: list[nn.Parameter], decay: float) -> None:
        self.parameters, self.decay = parameters, decay
        self.moments = [
            (torch.zeros_like(each), torch.zeros_like(each), torch.zeros((), device=each.device)) for each in parameters
        ]

    def state(self) -> list[Tensor]:
        return [tensor for moments in self.moments for tensor in moments]

    @torch.no_grad()
    def step(self, gradients: list[Tensor | None], rate: float) -> None:
        for matrices in (True, False):
            group = [
                (parameter, gradient, *moments)
                for parameter, gradient, moments in zip(self.parameters, gradients, self.moments, strict=True)
                if gradient is not None and (parameter.ndim > 1) == matrices
            ]
            if group:
                parameters, given, means, squares, steps = map(list, zip(*group, strict=True))
                adamw(
                    *(parameters, given, means, squares, [], steps),
                    fused=True,
                    amsgrad=False,
                    beta1=BETAS[0],
                    beta2=BETAS[1],
                    lr=rate,
                    weight_decay=self.decay * matrices,
                    eps=1e-8,
                    maximize=False,
                )


class RowRmsProp:
    """One running square a row and no momentum, so a step costs nothing per row that it did not touch.

    A row catches up on the decay of the steps that it sat out, and so moves about as far as AdamW would move it.
    """

    def __init__(self, table: RowTable, decay: float) -> None:
        self.table, self.decay = table, decay * (table.weight.shape[1] > 1)
        self.squares = table.weight.new_zeros(len(table.weight))
        self.last_step = torch.zeros_like(self.squares, dtype=torch.int64)
        self._place = torch.zeros_like(self.last_step)  # scratch

    def state(self) -> list[Tensor]:
        return [self.squares, self.last_step]

    @torch.no_grad()
    def step(self, ids: Tensor, gradients: Tensor, rate: float, number: int) -> None:
        """`ids` may repeat: each one's last place gets the sum, with no sort and no wait for the device."""
        places, weight = torch.arange(len(ids), device=ids.device), self.table.weight
        place = self._place.scatter_reduce_(0, ids, places, "amax", include_self=False).index_select(0, ids)
        summed = torch.zeros_like(gradients).index_add_(0, place, gradients)
        rows, rest = weight.index_select(0, ids), number - self.last_step.index_select(0, ids)
        if self.table.prior:
            summed.addcmul_(rows, (rest * (place == places))[:, None], value=self.table.prior)
        rest = rest.clamp_(max=LONGEST_REST)
        latest = torch.linalg.vector_norm(summed, dim=1).square_().index_select(0, place) / weight.shape[1]
        squares = (BETAS[1] ** rest).mul_(self.squares.index_select(0, ids)).add_(latest, alpha=1 - BETAS[1])
        self.squares.index_copy_(0, ids, squares)
        self.last_step.index_fill_(0, ids, number)
        stride = (squares / (1 - BETAS[1] ** number)).sqrt_().add_(1e-8).reciprocal_().mul_(-rate)
        fading = ((1 - min(rate * self.decay, 1)) ** rest - 1).mul_(place == places)
        weight.index_add_(0, ids, summed.mul_(stride[:, None]).addcmul_(rows, fading[:, None]))
