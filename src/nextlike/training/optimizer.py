"""Fused AdamW through PyTorch's functional form. `torch.optim.AdamW` imports the compiler, which costs a second."""

import torch
from torch import nn
from torch.optim.adamw import adamw


class AdamW:
    """Matrices decay; biases and norms do not."""

    def __init__(self, module: nn.Module, decay: float) -> None:
        self.decay = decay
        self.parameters = [parameter for parameter in module.parameters() if parameter.numel()]
        self.moments = [
            (torch.zeros_like(each), torch.zeros_like(each), torch.zeros((), device=each.device))
            for each in self.parameters
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients, and drop them."""
        for matrices in (True, False):
            group = [
                (parameter, parameter.grad, *moments)
                for parameter, moments in zip(self.parameters, self.moments, strict=True)
                if parameter.grad is not None and (parameter.ndim > 1) == matrices
            ]
            if group:
                parameters, gradients, means, squares, steps = map(list, zip(*group, strict=True))
                adamw(
                    *(parameters, gradients, means, squares, [], steps),
                    fused=True,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.98,
                    lr=rate,
                    weight_decay=self.decay * matrices,
                    eps=1e-8,
                    maximize=False,
                )
        for parameter in self.parameters:
            parameter.grad = None
