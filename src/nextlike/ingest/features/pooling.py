"""A feature file with several rows an id, such as one row a tag, as one row an id."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.ingest.features.guess import is_code
from nextlike.parsing import names
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import firsts, groups
from nextlike.parsing.numbers import is_numeric, parse_numbers
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.times import looks_like_time


def pooled(table: Table, codes: Array) -> tuple[Table, Array]:
    """One row for each of the rows' codes, and its code."""
    owner = groups(codes)
    rows = np.flatnonzero(firsts(owner))
    if len(rows) == len(table):
        return table, codes
    columns = {name: _pooled_column(table, name, owner, len(rows)) for name in table.columns}
    return replace(table.only(rows), columns=columns), codes[rows]


def _pooled_column(table: Table, name: str, owner: Array, owners: int) -> pa.Array:
    """Of numbers the median, of titles and dates the first, and of anything else a list of the different values."""
    column, cells = table.columns[name], Distinct.of(table.columns[name])
    measured = is_numeric(cells.values) and not is_code(name, cells.values)
    rows = np.flatnonzero((cells.index >= 0) & (measured | firsts(groups(owner, cells.index))))
    rows = rows[np.lexsort((parse_numbers(table, name)[rows] if measured else rows, owner[rows]))]
    offsets = np.searchsorted(owner[rows], np.arange(owners + 1))
    counts, values = np.diff(offsets), column.take(rows)
    if measured or name in names.TITLE or looks_like_time(column):
        return values.take(pa.array(offsets[:-1] + measured * (counts - 1) // 2, mask=counts == 0))
    lists = pa.LargeListArray.from_arrays(offsets, values, mask=pa.array(counts == 0))
    return pc.binary_join(lists, pa.scalar("|", TEXT))
