"""Dictionary-encode a column, so that each distinct value is parsed only once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.parsing.values import blank_missing, matches, to_numpy


def factorize(column: pa.Array) -> tuple[pa.Array, Array]:
    """The column's values in order of first appearance, and each row's code: its index into them, or -1 for null.

    Example:
        factorize(pa.array(["b", "a", None, "b"]))  # ["b", "a"], [0, 1, -1, 0]
    """
    encoded = pc.dictionary_encode(column)
    return encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()


def spread(per_value: Array, codes: Array, missing: float) -> Array:
    """Expand one result for each distinct value to one for each row.

    Args:
        per_value: A result for each of the values that `factorize` gave.
        codes: The codes that it gave.
        missing: The result for a row whose code is -1.
    """
    last_entry = np.full((1, *per_value.shape[1:]), missing, per_value.dtype)
    return np.concatenate([per_value, last_entry])[codes]


def count_values(values: Array, given: Array, times: Array | None) -> tuple[Array, Array]:
    """The distinct values, sorted, and their counts.

    Args:
        values: One for each row.
        given: A mask of the rows to count.
        times: How many times each row counts, or None for once.
    """
    if times is None:
        return np.unique(values[given], return_counts=True)
    found, codes = np.unique(values[given], return_inverse=True)
    return found, np.bincount(codes, weights=times[given]).astype(np.int64)


@dataclass(frozen=True)
class Distinct:
    """A dictionary-encoded column. Its length is the number of distinct values.

    Attributes:
        values: The distinct values, in order of first appearance.
        index: For each row, which value it holds, or -1 if it is missing.
    """

    values: pa.Array
    index: Array

    @classmethod
    def of(cls, column: pa.Array) -> Self:
        """Encode a column of text. NA, null and the like count as missing."""
        values, codes = factorize(column)
        is_real_value = to_numpy(blank_missing(values).is_valid())
        return cls(values=values, index=codes).where(is_real_value)

    def where(self, keep: Array) -> Self:
        """Keep the values that the mask `keep` marks. The rows that hold any other become missing."""
        if keep.all():
            return self
        new_codes = np.where(keep, keep.cumsum() - 1, -1)
        return replace(self, values=self.values.filter(keep), index=self.spread(new_codes))

    def among(self, rows: Array) -> Self:
        """Keep these rows, and number their values anew by first appearance."""
        index = self.index[rows]
        is_filled = index >= 0
        new_codes, used_values = pd.factorize(index[is_filled])
        index[is_filled] = new_codes
        return replace(self, values=self.values.take(used_values), index=index)

    def spread(self, per_value: Array, missing: Any = -1) -> Array:
        """Expand one result for each value to one for each row, with `missing` where a row has no value."""
        return spread(per_value, self.index, missing)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def counts(self) -> Array:
        """The number of rows that hold each value."""
        return np.bincount(self.index + 1, minlength=len(self) + 1)[1:]

    def share_matching(self, pattern: str) -> float:
        """The share of the distinct values in which the regular expression `pattern` is found."""
        return float(matches(self.values, pattern).mean()) if len(self) else 0.0
