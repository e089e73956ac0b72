"""FAT-Rec's frequency filter (Eq. 1 to 3). Each takes [rows, steps, width], and its `kernel` is [lag, width]."""

import math
from typing import Any

import torch
from torch import Tensor, fft, nn

from nextlike.layers.precision import full_precision

# The same causal convolution in three ways, each the quickest on a CPU up to so many steps. Beyond is the FFT.
LONGEST_BY_SHIFTS = 12
LONGEST_BY_MATRIX = 64


class _ShiftConvolution(torch.autograd.Function):
    """One pass over the steps for each lag."""

    @staticmethod
    def forward(context: Any, steps: Tensor, kernel: Tensor) -> Tensor:
        context.save_for_backward(steps, kernel)
        filtered = steps * kernel[0]
        for lag in range(1, len(kernel)):
            filtered[:, lag:].addcmul_(steps[:, :-lag], kernel[lag])
        return filtered

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        steps, kernel = context.saved_tensors
        grad_steps = gradient * kernel[0]
        grad_taps = [(gradient * steps).sum(0).sum(0)]  # quicker than one sum over both
        for lag in range(1, len(kernel)):
            later = gradient[:, lag:]
            grad_steps[:, :-lag].addcmul_(later, kernel[lag])
            grad_taps.append((later * steps[:, :-lag]).sum(0).sum(0))
        return grad_steps, torch.stack(grad_taps)


class _MatrixConvolution(torch.autograd.Function):
    """Each channel is multiplied by the Toeplitz matrix of its kernel, [input step, output step]."""

    @staticmethod
    def forward(context: Any, steps: Tensor, kernel: Tensor) -> Tensor:
        length = len(kernel)
        padded = nn.functional.pad(kernel.T, (length - 1, 0))
        matrices = padded.unfold(1, length, 1).flip(1)
        channels = _put_channels_first(steps)
        context.save_for_backward(channels, matrices)
        return _put_channels_last(channels @ matrices)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        channels, matrices = context.saved_tensors
        length = gradient.shape[1]
        grad_channels = _put_channels_first(gradient)
        grad_steps = _put_channels_last(grad_channels @ matrices.mT)
        # A lag's gradient is the sum of a diagonal. Read in rows that are one entry longer, diagonals are columns.
        padded = nn.functional.pad(channels.mT @ grad_channels, (0, length))
        by_lag = padded.flatten(1).unfold(1, length, 2 * length + 1)
        return grad_steps, by_lag.sum(1).T


def _put_channels_first(steps: Tensor) -> Tensor:
    """By way of a matrix, which a CPU transposes much faster than it permutes three dimensions."""
    return steps.flatten(0, 1).T.contiguous().unflatten(1, steps.shape[:2])


def _put_channels_last(channels: Tensor) -> Tensor:
    return channels.flatten(1).T.contiguous().unflatten(0, channels.shape[1:])


class _FftConvolution(torch.autograd.Function):
    """The backward pass is two more products of spectra, which is half of what autograd would do."""

    @staticmethod
    def forward(context: Any, steps: Tensor, kernel: Tensor) -> Tensor:
        length = len(kernel)
        size = _choose_fft_size(length)
        signal = fft.rfft(steps.mT, size)
        response = fft.rfft(kernel.T, size)
        context.save_for_backward(signal, response)
        return fft.irfft(signal * response, size)[..., :length].mT

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        signal, response = context.saved_tensors
        length = gradient.shape[1]
        size = _choose_fft_size(length)
        spectrum = fft.rfft(gradient.mT, size)
        grad_steps = fft.irfft(spectrum * response.conj(), size)
        grad_kernel = fft.irfft((spectrum * signal.conj()).sum(0), size)
        return grad_steps[..., :length].mT, grad_kernel[:, :length].T


def _choose_fft_size(length: int) -> int:
    """At least twice the length, or the end would wrap round to the start.

    It is a power of two, or three quarters of one. A size with a large prime factor takes three times as long.
    """
    power = 1 << (2 * length - 1).bit_length()
    three_quarters = power * 3 // 4
    return three_quarters if three_quarters >= 2 * length else power


def _convolve(steps: Tensor, kernel: Tensor) -> Tensor:
    if len(kernel) <= LONGEST_BY_SHIFTS and steps.is_cpu:  # a GPU would wait for its many small operations
        return _ShiftConvolution.apply(steps, kernel)
    if len(kernel) <= LONGEST_BY_MATRIX:
        return _MatrixConvolution.apply(steps, kernel)
    return _FftConvolution.apply(steps, kernel)


class CausalFilter(nn.Module):
    """A causal convolution with one kernel a channel. It also stands in for position embeddings."""

    def __init__(self, window: int, width: int) -> None:
        super().__init__()
        time_constants = torch.logspace(math.log10(0.3), math.log10(30), width)
        decay = torch.exp(-torch.arange(window)[:, None] / time_constants)
        self.kernel = nn.Parameter(decay / decay.square().sum(0).sqrt() * 0.5)

    def forward(self, steps: Tensor) -> Tensor:
        length = steps.shape[1]
        if torch.compiler.is_exporting():  # the same sum, by an operator that every ONNX runtime has
            padded = nn.functional.pad(steps.mT, (length - 1, 0))
            taps = self.kernel[:length].flip(0).T[:, None]
            return nn.functional.conv1d(padded, taps, groups=steps.shape[2]).mT
        with full_precision(steps):
            return _convolve(steps.float(), self.kernel[:length])


class FrequencyFilter(nn.Module):
    """The paper's own: a complex weight for each frequency of the window. It is circular, so steps see later ones."""

    def __init__(self, window: int, width: int) -> None:
        super().__init__()
        self.window = window
        self.weight = nn.Parameter(torch.randn(width, window // 2 + 1, 2) * 0.02)

    @property
    def kernel(self) -> Tensor:
        if torch.compiler.is_exporting():
            return self._compute_taps(torch.arange(self.window)).T
        return fft.irfft(torch.view_as_complex(self.weight), self.window).T

    def forward(self, steps: Tensor) -> Tensor:
        if torch.compiler.is_exporting():  # the same sum, since older ONNX runtimes have no inverse real FFT
            lags = self.window - 1 - torch.arange(2 * self.window - 1)
            taps = self._compute_taps(lags)[:, None]
            return nn.functional.conv1d(steps.mT, taps, padding=self.window - 1, groups=steps.shape[2]).mT
        spectrum = fft.rfft(steps.mT, self.window) * torch.view_as_complex(self.weight)
        return fft.irfft(spectrum, self.window)[..., : steps.shape[1]].mT

    def _compute_taps(self, lags: Tensor) -> Tensor:
        """The kernel at these lags, as [width, lag], with no FFT."""
        frequencies = torch.arange(self.weight.shape[1])[:, None]
        angles = (frequencies * lags % self.window) * (2 * math.pi / self.window)
        has_mirror = (frequencies > 0) & (2 * frequencies < self.window)
        shares = (1 + has_mirror.float()) / self.window
        real, imaginary = self.weight.unbind(2)
        return real @ (shares * angles.cos()) - imaginary @ (shares * angles.sin())
