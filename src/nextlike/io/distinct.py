"""Columns as distinct values and rows as numbered groups, so that nothing loops over rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.io.column_tools import distinct, matches, spread, to_numpy
from nextlike.io.numbers import blank_missing
from nextlike.io.table import Table

TEXT = pa.large_string()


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


def only_rows(table: Table, rows: Array) -> Table:
    """These rows of the table, which still know where they stood in the file."""
    if len(rows) == len(table):
        return table
    columns = {name: column.take(rows) for name, column in table.columns.items()}
    return replace(table, columns=columns, place=lambda row: table.place(int(rows[row])))


def groups(*keys: Array) -> Array:
    """Number the rows from 0 by first appearance, alike where all keys are equal."""
    group: Array = pd.factorize(keys[0])[0]
    for key in keys[1:]:
        index, values = pd.factorize(key)
        group = pd.factorize(group * len(values) + index)[0]
    return group


def firsts(group: Array) -> Array:
    """Which rows are the first of their group, for groups numbered by first appearance."""
    return np.diff(np.maximum.accumulate(group), prepend=-1) > 0


def changes(*keys: Array) -> Array:
    """Which rows differ in some key from the row before."""
    changed = np.ones(len(keys[0]), bool)
    changed[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return changed
