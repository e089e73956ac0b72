"""FAT-Rec's frequency filter (Eq. 1 to 3), made causal."""

import math

import torch
from torch import Tensor, nn


class CausalFilter(nn.Module):
    """One kernel a channel, learned in time so that it can be zero for the future. It also tells position."""

    def __init__(self, window: int, width: int) -> None:
        super().__init__()
        time_constants = torch.logspace(math.log10(0.3), math.log10(30), width)
        decay = torch.exp(-torch.arange(window)[:, None] / time_constants)
        self.kernel = nn.Parameter(decay / decay.square().sum(0).sqrt() * 0.5)  # [lag, width]

    def forward(self, steps: Tensor) -> Tensor:
        """[rows, steps, width], with the filtered signal added."""
        length = steps.shape[1]
        size = 2 * length  # zero-padded, or the end would wrap round to the start
        spectrum = torch.fft.rfft(steps.transpose(1, 2), size) * torch.fft.rfft(self.kernel[:length].T, size)
        return steps + torch.fft.irfft(spectrum, size)[..., :length].transpose(1, 2)
