"""Exports that give an order's id, customer and time on its first line only, and leave them blank on the others."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.ingest.unnesting.rows import Columns
from nextlike.ingest.unnesting.step import Expansion, Step
from nextlike.parsing import names
from nextlike.parsing.findings import format_list
from nextlike.parsing.table import Table
from nextlike.parsing.values import to_numpy

_MIN_SHARE = 0.05  # of the rows. Fewer may be broken ones.


@dataclass(frozen=True, kw_only=True)
class ContinuedRows(Step):
    """A row that is blank in all the `keys` takes the `columns` from the row above."""

    keys: list[str]
    columns: list[str]

    def fits(self, table: Table) -> bool:
        return all(name in table.columns for name in self.keys)

    def follow(self, table: Table, previous: Table) -> Table:
        if not find_blank_rows(table, self.keys)[0]:
            return table
        present = [name for name in self.columns if name in table.columns and name in previous.columns]
        carried = {name: pa.concat_arrays([previous.columns[name][-1:], table.columns[name][1:]]) for name in present}
        return replace(table, columns=table.columns | carried)

    def expand(self, table: Table) -> Expansion:
        rows = np.arange(len(table))
        first_lines = np.maximum.accumulate(np.where(find_blank_rows(table, self.keys), 0, rows))
        filled = {name: table.columns[name].take(first_lines) for name in self.columns if name in table.columns}
        return Expansion(rows, filled, [])

    def describe(self) -> str:
        return f"a row with no {format_list(self.keys)} continues the order above it"


def find_blank_rows(table: Table, columns: list[str]) -> Array:
    return np.all([to_numpy(table.columns[name].is_null()) for name in columns], axis=0)


def guess_continued_rows(columns: Columns) -> ContinuedRows | None:
    """In a log of sales where many rows have no time, and none of those has a user or an order."""
    table, options = columns.table, columns.options
    time = columns.find(names.TIME, options.time_col)
    if time is None or table.columns[time].null_count < _MIN_SHARE * len(table) or columns.has_named_label:
        return None
    owners = [name for name in (columns.basket, columns.user) if name]
    if not owners or not (columns.basket or columns.find(names.QUANTITY, options.strength_col)):
        return None
    keys = [*owners, time]
    continues = find_blank_rows(table, keys)
    if continues[0] or continues.sum() < table.columns[time].null_count:
        return None
    blank = [name for name, cells in table.columns.items() if cells.filter(continues).null_count == continues.sum()]
    if len(blank) == len(table.columns) or columns.item in blank:
        return None
    return ContinuedRows(keys=keys, columns=[name for name in blank if columns.is_filled(name)])
