"""A column as its distinct values, so that each is worked on once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.parsing.values import blank_missing, matches, to_numpy


def distinct(column: pa.Array) -> tuple[pa.Array, Array]:
    """The values in order of first appearance, and each row's index into them: -1 for a null."""
    encoded = pc.dictionary_encode(column)
    return encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()


def spread(per_value: Array, codes: Array, missing: float) -> Array:
    """Undoes `distinct`: one result a value becomes one a row."""
    return np.concatenate([per_value, np.full((1, *per_value.shape[1:]), missing, per_value.dtype)])[codes]


def counted_values(values: Array, given: Array, times: Array | None) -> tuple[Array, Array]:
    """The `given` values sorted, and their counts. A row counts as many `times` as it says, or else once."""
    if times is None:
        return np.unique(values[given], return_counts=True)
    found, index = np.unique(values[given], return_inverse=True)
    return found, np.bincount(index, times[given]).astype(np.int64)


@dataclass(frozen=True)
class Distinct:
    values: pa.Array  # in order of first appearance
    index: Array  # for each row, which value it holds; -1 for a missing one

    @classmethod
    def of(cls, column: pa.Array) -> Self:
        """The column's values, with NA, null and the like taken as missing."""
        every = cls(*distinct(column))
        return every.where(to_numpy(blank_missing(every.values).is_valid()))

    def where(self, keep: Array) -> Self:
        """With the values outside `keep` taken as missing."""
        if keep.all():
            return self
        return replace(self, values=self.values.filter(keep), index=self.spread(np.where(keep, keep.cumsum() - 1, -1)))

    def among(self, rows: Array) -> Self:
        """These rows only, with the values again in order of first appearance."""
        index = self.index[rows]
        given = index >= 0
        index[given], used = pd.factorize(index[given])
        return replace(self, values=self.values.take(used), index=index)

    def spread(self, per_value: Array, missing: Any = -1) -> Array:
        """One entry a row, from one entry a value."""
        return spread(per_value, self.index, missing)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.index + 1, minlength=len(self) + 1)[1:]

    def share_matching(self, pattern: str) -> float:
        return float(matches(self.values, pattern).mean()) if len(self) else 0.0
