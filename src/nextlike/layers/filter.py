"""FAT-Rec's frequency filter (Eq. 1 to 3). Each takes [rows, steps, width], and its `kernel` is [lag, width]."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor, fft, nn

from nextlike.layers.precision import full_precision

LONGEST_BY_MATRIX = 64  # steps; up to here, a CPU multiplies by the transform's matrix faster than it runs an FFT


class _MatrixTransform:
    """A Fourier transform as a matrix product. A spectrum is [2, frequencies, rows, width]: real and imaginary parts.

    The frequencies lie halfway between the usual ones, so that the zero and Nyquist frequencies need no special case.
    """

    def __init__(self, length: int) -> None:
        with torch.inference_mode(False):
            angles = torch.pi * torch.outer(torch.arange(length) + 0.5, torch.arange(length).double()) / length
            self.forward_matrix = torch.cat([angles.cos(), angles.sin()]).float()
            self.inverse_matrix = self.forward_matrix.T / length

    def to_spectrum(self, steps: Tensor) -> Tensor:
        return (self.forward_matrix @ steps.transpose(0, 1).flatten(1)).view(2, steps.shape[1], len(steps), -1)

    def convolve(self, one: Tensor, other: Tensor, *, conjugate: bool = False, summed: bool = False) -> Tensor:
        """Multiply two spectra and transform back. `conjugate` applies to `other`; `summed` sums over the rows."""
        sign = 1 if conjugate else -1
        product = one * other[0]
        product[0].addcmul_(one[1], other[1], value=sign)
        product[1].addcmul_(one[0], other[1], value=-sign)
        product = product.sum(2, keepdim=True) if summed else product
        steps = self.inverse_matrix @ product.flatten(0, 1).flatten(1)
        return steps.view(product.shape[1:]).transpose(0, 1)


class _FftTransform:
    """The same by an FFT. A spectrum is [rows, width, frequencies]."""

    def __init__(self, length: int) -> None:
        # A power of two, or three quarters of one. A size with a large prime factor takes three times as long.
        power = 1 << (2 * length - 1).bit_length()
        three_quarters = power * 3 // 4
        self.size = three_quarters if three_quarters >= 2 * length else power
        self.length = length

    def to_spectrum(self, steps: Tensor) -> Tensor:
        return fft.rfft(steps.mT, self.size)

    def convolve(self, one: Tensor, other: Tensor, *, conjugate: bool = False, summed: bool = False) -> Tensor:
        product = one * (other.conj() if conjugate else other)
        product = product.sum(0, keepdim=True) if summed else product
        return fft.irfft(product, self.size)[..., : self.length].mT


@cache
def _choose_transform(length: int, on_cpu: bool) -> _MatrixTransform | _FftTransform:
    """Both pad with zeros to twice the length, or the end would wrap round to the start."""
    return _MatrixTransform(length) if on_cpu and length <= LONGEST_BY_MATRIX else _FftTransform(length)


class _Convolution(torch.autograd.Function):
    """The backward pass is two more products of spectra, which is half of what autograd would do."""

    @staticmethod
    def forward(context: Any, steps: Tensor, kernel: Tensor) -> Tensor:
        transform = _choose_transform(len(kernel), steps.is_cpu)
        signal = transform.to_spectrum(steps)
        response = transform.to_spectrum(kernel[None])
        context.save_for_backward(signal, response)
        return transform.convolve(signal, response)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        signal, response = context.saved_tensors
        transform = _choose_transform(gradient.shape[1], gradient.is_cpu)
        spectrum = transform.to_spectrum(gradient)
        grad_kernel = transform.convolve(spectrum, signal, conjugate=True, summed=True)[0]
        grad_steps = transform.convolve(spectrum, response, conjugate=True)
        return grad_steps, grad_kernel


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
