"""Operations on NumPy arrays and tensors alike, for code that answers requests and is also exported to ONNX.

One request's arrays are so small that the time goes to the calls, and NumPy's cost a third of PyTorch's. Such code may
also use what both spell the same: arithmetic, slices, `@`, `clip`, `sum`, `reshape`, `swapaxes` and `ravel`.
"""

import copy
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from torch import nn

Values: TypeAlias = Any  # an array or a tensor
T = TypeVar("T")
BLAS_THREADING_SIZE = 2**19  # multiplications in a matrix product, from which OpenBLAS wakes its threads


def with_tensors(owner: T) -> T:
    """A shallow copy of an object, with a tensor for each attribute that is an array."""
    twin = copy.copy(owner)
    for name, value in vars(owner).items():
        if isinstance(value, np.ndarray):
            setattr(twin, name, torch.tensor(value))
    return twin


def get_library(values: Values) -> Any:
    """NumPy or PyTorch, for the functions that both have: `arange`, `concatenate`, `log`, `where` and so on."""
    return np if isinstance(values, np.ndarray) else torch


def to_float(values: Values) -> Values:
    return values.astype(np.float32) if isinstance(values, np.ndarray) else values.float()


def look_up(table: Values, index: Values) -> Values:
    """`table[index]` for a table of one or two dimensions, in a third of the time."""
    if isinstance(table, np.ndarray):
        return table.take(index, axis=0)
    return table[index] if table.ndim == 1 else nn.functional.embedding(index, table)


def multiply_matrices(left: Values, right: Values) -> Values:
    """`left @ right`, for a `right` of two dimensions.

    PyTorch takes a large product of arrays. NumPy's threads would compete with its own, at milliseconds a request.
    """
    if isinstance(left, np.ndarray) and left.size * right.shape[1] >= BLAS_THREADING_SIZE:
        return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()
    return left @ right


def sum_by_index(values: Values, index: Values, size: int) -> Values:
    """[size]: the sum of the values at each index. `values` and `index` have one shape."""
    if not isinstance(values, np.ndarray):
        return values.new_zeros(size).index_add(0, index.flatten(), values.flatten())
    sums = np.zeros(size, values.dtype)
    np.add.at(sums, index.ravel(), values.ravel())
    return sums


def max_by_index(values: Values, index: Values, size: int) -> Values:
    """[size]: the largest of the floats at each index, or minus infinity. Both arguments have one dimension."""
    if not isinstance(values, np.ndarray):
        return values.new_full((size,), -np.inf).scatter_reduce(0, index, values, "amax")
    largest = np.full(size, -np.inf, values.dtype)
    np.maximum.at(largest, index, values)
    return largest


def log_softmax(scores: Values) -> Values:
    """Along each row. A row needs a finite score."""
    if not isinstance(scores, np.ndarray):
        return scores.log_softmax(1)
    shifted = scores - scores.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def search_sorted(keys: Values, values: Values) -> Values:
    """How many of the sorted `keys` lie below each value. ONNX has no such operator, so tensors take a bisection."""
    if isinstance(keys, np.ndarray):
        return keys.searchsorted(values)
    below = torch.zeros_like(values)
    for power in reversed(range(len(keys).bit_length())):
        more = below + 2**power
        fits = (more <= len(keys)) & (keys[more.clamp(max=len(keys)) - 1] < values)
        below = torch.where(fits, more, below)
    return below
