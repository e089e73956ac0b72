"""Train a few small tensors. `torch.optim.AdamW` would import the compiler, which costs a second."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw


def minimise_by_batches(
    compute_loss: Callable[[Tensor], Tensor],
    parameters: Sequence[Tensor],
    batches: Sequence[Tensor],
    *,
    rate: float,
    weight_decay: float = 0.0,
) -> None:
    """Change the parameters in place by one AdamW step a batch of row numbers, while the rate falls linearly."""
    trained = [parameter.requires_grad_() for parameter in parameters]
    means = [torch.zeros_like(parameter) for parameter in trained]
    squares = [torch.zeros_like(parameter) for parameter in trained]
    counters = [torch.zeros(()) for _ in trained]
    for step, batch in enumerate(batches):
        gradients = list(torch.autograd.grad(compute_loss(batch), trained))
        with torch.no_grad():
            adamw(
                trained,
                gradients,
                exp_avgs=means,
                exp_avg_sqs=squares,
                max_exp_avg_sqs=[],
                state_steps=counters,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate * (1 - step / len(batches)),
                weight_decay=weight_decay,
                eps=1e-8,
                maximize=False,
            )
    for parameter in trained:
        parameter.requires_grad_(False)
