"""FAT-Rec's frequency filter (Eq. 1 to 3). Each takes [rows, steps, width], and its `kernel` is [lag, width]."""

import math

import torch
from torch import Tensor, nn


def _convolved(steps: Tensor, spectrum: Tensor, size: int) -> Tensor:
    filtered = torch.fft.irfft(torch.fft.rfft(steps.transpose(1, 2), size) * spectrum, size)
    return filtered[..., : steps.shape[1]].transpose(1, 2)


class CausalFilter(nn.Module):
    """One kernel a channel, learned in time so that it can be zero for the future. It also tells position."""

    def __init__(self, window: int, width: int) -> None:
        super().__init__()
        time_constants = torch.logspace(math.log10(0.3), math.log10(30), width)
        decay = torch.exp(-torch.arange(window)[:, None] / time_constants)
        self.kernel = nn.Parameter(decay / decay.square().sum(0).sqrt() * 0.5)

    def forward(self, steps: Tensor) -> Tensor:
        length = steps.shape[1]
        if torch.compiler.is_exporting():  # the same sum, by an operator that every ONNX runtime has
            padded, taps = nn.functional.pad(steps.mT, (length - 1, 0)), self.kernel[:length].flip(0).T[:, None]
            return nn.functional.conv1d(padded, taps, groups=steps.shape[2]).mT
        size = 2 * length  # zero-padded, or the end would wrap round to the start
        return _convolved(steps, torch.fft.rfft(self.kernel[:length].T, size), size)


class FrequencyFilter(nn.Module):
    """The paper's own: a complex weight for each frequency of the window. It is circular, so steps see later ones."""

    def __init__(self, window: int, width: int) -> None:
        super().__init__()
        self.window = window
        self.weight = nn.Parameter(torch.randn(width, window // 2 + 1, 2) * 0.02)

    @property
    def kernel(self) -> Tensor:
        return torch.fft.irfft(torch.view_as_complex(self.weight), self.window).T

    def forward(self, steps: Tensor) -> Tensor:
        return _convolved(steps, torch.view_as_complex(self.weight), self.window)
