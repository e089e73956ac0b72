"""Pool a feature file that has several rows for an id, such as one for each tag, into one row for each."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.ingest.features.guess import is_code
from nextlike.ingest.features.vectors import find_vector_length
from nextlike.parsing import names
from nextlike.parsing.columns import find_column
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import mark_firsts, number_groups
from nextlike.parsing.numbers import is_numeric, parse_numbers
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.times import looks_like_time


def pool_rows(table: Table, codes: Array, amounts: Collection[str] = ()) -> tuple[Table, Array]:
    """One row for each distinct value of the rows' `codes`, and its code.

    The columns `amounts` are numbers to a fitted model, whatever their names suggest.
    """
    group = number_groups(codes)
    first_rows = np.flatnonzero(mark_firsts(group))
    if len(first_rows) == len(table):
        return table, codes
    columns = {name: _pool_column(table, name, group, len(first_rows), amounts) for name in table.columns}
    return replace(table.only(first_rows), columns=columns), codes[first_rows]


def _pool_column(table: Table, name: str, group: Array, group_count: int, amounts: Collection[str]) -> pa.Array:
    """Of numbers the median, of titles, dates and vectors the first, and of the rest a list of the values."""
    column = table.columns[name]
    cells = Distinct.of(column)
    may_be_amount = find_column(amounts, name) is not None or not is_code(name, cells.values)
    is_amount = may_be_amount and is_numeric(cells.values)
    if is_amount:
        rows = np.flatnonzero(cells.index >= 0)
        sort_key = parse_numbers(table, name)[rows]
    else:
        rows = np.flatnonzero((cells.index >= 0) & mark_firsts(number_groups(group, cells.index)))
        sort_key = rows
    rows = rows[np.lexsort((sort_key, group[rows]))]
    values = column.take(rows)
    offsets = np.searchsorted(group[rows], np.arange(group_count + 1))
    counts = np.diff(offsets)
    if is_amount:
        return values.take(pa.array(offsets[:-1] + (counts - 1) // 2, mask=counts == 0))
    if name in names.TITLE or looks_like_time(column) or find_vector_length(cells.values):
        return values.take(pa.array(offsets[:-1], mask=counts == 0))
    lists = pa.LargeListArray.from_arrays(offsets, values, mask=pa.array(counts == 0))
    return pc.binary_join(lists, pa.scalar("|", TEXT))
