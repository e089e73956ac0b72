"""FAT-Rec's frequency filter (Eq. 1 to 3). Each takes [rows, steps, width], and its `kernel` is [lag, width]."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor, fft, nn

from nextlike.layers.precision import full_precision

LONGEST_BY_MATRIX = 64  # steps; up to here a CPU takes a product with the transform's matrix faster than an FFT


class _ByMatrix:
    """A spectrum is [2, frequencies, rows, width], at frequencies halfway between the usual ones: none is real."""

    def __init__(self, length: int) -> None:
        with torch.inference_mode(False):
            angles = torch.pi * torch.outer(torch.arange(length) + 0.5, torch.arange(length).double()) / length
            self.there = torch.cat([angles.cos(), angles.sin()]).float()
            self.back = self.there.T / length

    def spectrum(self, steps: Tensor) -> Tensor:
        return (self.there @ steps.transpose(0, 1).flatten(1)).view(2, steps.shape[1], len(steps), -1)

    def steps(self, one: Tensor, other: Tensor, *, conjugate: bool = False, summed: bool = False) -> Tensor:
        """Back from the product of two spectra."""
        product, sign = one * other[0], 1 if conjugate else -1
        product[0].addcmul_(one[1], other[1], value=sign)
        product[1].addcmul_(one[0], other[1], value=-sign)
        product = product.sum(2, keepdim=True) if summed else product
        return (self.back @ product.flatten(0, 1).flatten(1)).view(product.shape[1:]).transpose(0, 1)


class _ByFft:
    """A spectrum is [rows, width, frequencies]."""

    def __init__(self, length: int) -> None:
        # A power of two, or three quarters of one. A size with a large prime factor takes three times as long.
        power = 1 << (2 * length - 1).bit_length()
        self.length, self.size = length, power * 3 // 4 if power * 3 // 4 >= 2 * length else power

    def spectrum(self, steps: Tensor) -> Tensor:
        return fft.rfft(steps.mT, self.size)

    def steps(self, one: Tensor, other: Tensor, *, conjugate: bool = False, summed: bool = False) -> Tensor:
        product = one * (other.conj() if conjugate else other)
        return fft.irfft(product.sum(0, keepdim=True) if summed else product, self.size)[..., : self.length].mT


@cache
def _transform(length: int, on_cpu: bool) -> _ByMatrix | _ByFft:
    """Both pad with zeros to twice the length, or the end would wrap round to the start."""
    return _ByMatrix(length) if on_cpu and length <= LONGEST_BY_MATRIX else _ByFft(length)


class _Convolution(torch.autograd.Function):
    """The backward pass is two more products of spectra, which is half of what autograd would do."""

    @staticmethod
    def forward(context: Any, steps: Tensor, kernel: Tensor) -> Tensor:
        transform = _transform(len(kernel), steps.is_cpu)
        signal, response = transform.spectrum(steps), transform.spectrum(kernel[None])
        context.save_for_backward(signal, response)
        return transform.steps(signal, response)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (signal, response), transform = context.saved_tensors, _transform(gradient.shape[1], gradient.is_cpu)
        spectrum = transform.spectrum(gradient)
        to_kernel = transform.steps(spectrum, signal, conjugate=True, summed=True)[0]
        return transform.steps(spectrum, response, conjugate=True), to_kernel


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
        with full_precision(steps):
            return _Convolution.apply(steps.float(), self.kernel[:length])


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
