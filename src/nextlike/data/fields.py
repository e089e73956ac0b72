"""Feature columns of any type, in one form: weighted tokens."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Layout:
    """How a set of columns is laid out in `Fields`."""

    slots: tuple[int, ...] = ()  # how many slots each column takes, in order
    tokens: int = 0  # the columns share one range of tokens, 0 to `tokens` - 1
    scales: tuple[tuple[int, int], ...] = ()  # for each number or date, its first quantile's token and their count


@dataclass(frozen=True)
class Fields:
    """A column's vector is the weighted sum of the embeddings of the tokens in its slots.

    A category is one token, a number is shared between its two nearest quantiles, a list or a text is several
    tokens. An unused slot has weight 0, and a row of zeros means that nothing was given.
    """

    tokens: Array  # int32 [rows, slots]
    weights: Array  # float32 [rows, slots]
    layout: Layout

    @classmethod
    def blank(cls, rows: int, layout: Layout | None = None) -> Self:
        layout = layout or Layout()
        shape = (rows, sum(layout.slots))
        return cls(np.zeros(shape, np.int32), np.zeros(shape, np.float32), layout)

    @classmethod
    def concatenate(cls, parts: "list[Fields]") -> Self:
        tokens = np.concatenate([part.tokens for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        return cls(tokens, weights, parts[0].layout)

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: Array | slice) -> Self:
        if not self.layout.slots and isinstance(rows, np.ndarray):  # NumPy would walk through every empty row
            count = int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)
            return self.blank(count, self.layout)
        return type(self)(self.tokens[rows], self.weights[rows], self.layout)

    @property
    def given(self) -> Array:
        """Which rows hold anything."""
        return np.asarray(self.weights.any(axis=1))
