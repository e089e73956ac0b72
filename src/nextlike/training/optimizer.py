"""AdamW for the layers, and RMSProp for those rows of the id tables that a step touched."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from nextlike.layers.embeddings import RowTable

BETA_1 = 0.9
BETA_2 = 0.98
EPSILON = 1e-8
MOST_IDLE_STEPS = 50  # that count; after more, a row's running square would vanish and its next update be huge


class AdamW:
    """Matrices decay; biases and norms do not. `torch.optim.AdamW` would import the compiler, which costs a second."""

    def __init__(self, parameters: list[nn.Parameter], decay: float) -> None:
        self.parameters = parameters
        self.decay = decay
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.steps = [torch.zeros((), device=parameter.device) for parameter in parameters]

    def state(self) -> list[Tensor]:
        by_parameter = zip(self.means, self.squares, self.steps, strict=True)
        return [tensor for tensors in by_parameter for tensor in tensors]

    @torch.no_grad()
    def step(self, gradients: list[Tensor | None], rate: float) -> None:
        given = {index: gradient for index, gradient in enumerate(gradients) if gradient is not None}
        for decays in (True, False):
            group = [index for index in given if (self.parameters[index].ndim > 1) == decays]
            if not group:
                continue
            adamw(
                params=[self.parameters[index] for index in group],
                grads=[given[index] for index in group],
                exp_avgs=[self.means[index] for index in group],
                exp_avg_sqs=[self.squares[index] for index in group],
                max_exp_avg_sqs=[],
                state_steps=[self.steps[index] for index in group],
                fused=True,
                amsgrad=False,
                beta1=BETA_1,
                beta2=BETA_2,
                lr=rate,
                weight_decay=self.decay if decays else 0.0,
                eps=EPSILON,
                maximize=False,
            )


class RowRmsProp:
    """One running square a row and no momentum, so the rows that a step did not touch cost nothing.

    A row catches up on the decay of the steps in which it was idle, and so moves about as far as AdamW would move it.
    """

    def __init__(self, table: RowTable, decay: float) -> None:
        is_bias = table.weight.shape[1] == 1
        self.table = table
        self.decay = 0.0 if is_bias else decay
        self.squares = table.weight.new_zeros(len(table.weight))
        self.last_step = torch.zeros_like(self.squares, dtype=torch.int64)
        self._scratch = torch.zeros_like(self.last_step)

    def state(self) -> list[Tensor]:
        return [self.squares, self.last_step]

    @torch.no_grad()
    def step(self, ids: Tensor, gradients: Tensor, rate: float, number: int) -> None:
        """Update the rows `ids` by their `gradients`, at the learning `rate`, in the step `number`."""
        weight = self.table.weight
        ids, summed = self._sum_by_id(ids, gradients)
        rows = weight.index_select(0, ids)
        idle_steps = (number - self.last_step.index_select(0, ids)).to(weight.dtype)
        self.last_step.index_fill_(0, ids, number)
        if self.table.prior:
            summed.addcmul_(rows, idle_steps[:, None], value=self.table.prior)
        idle_steps.clamp_(max=MOST_IDLE_STEPS)

        squared_norms = torch.linalg.vector_norm(summed, dim=1).square_()
        squares = (BETA_2**idle_steps).mul_(self.squares.index_select(0, ids))
        squares.add_(squared_norms, alpha=(1 - BETA_2) / weight.shape[1])
        self.squares.index_copy_(0, ids, squares)

        unbiased_squares = squares / (1 - BETA_2**number)
        step_size = unbiased_squares.sqrt_().add_(EPSILON).reciprocal_()
        if self.decay:
            kept_per_step = 1 - min(rate * self.decay, 1)
            rows.mul_(kept_per_step ** idle_steps[:, None])
        weight.index_copy_(0, ids, rows.addcmul_(summed, step_size[:, None], value=-rate))

    def _sum_by_id(self, ids: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
        """Return ids, each with the sum of all its gradients. It needs no sort.

        On a GPU, dropping the repeated ids would make the host wait. They stay, and each gives the same new row.
        """
        positions = torch.arange(len(ids), device=ids.device)
        self._scratch.scatter_reduce_(0, ids, positions, "amax", include_self=False)
        last_position = self._scratch.index_select(0, ids)
        if not ids.is_cpu:
            summed = torch.zeros_like(gradients).index_add_(0, last_position, gradients)
            return ids, summed.index_select(0, last_position)
        is_last = last_position == positions
        distinct = ids.masked_select(is_last)
        row = is_last.cumsum(0).sub_(1).index_select(0, last_position)
        return distinct, gradients.new_zeros(len(distinct), gradients.shape[1]).index_add_(0, row, gradients)
