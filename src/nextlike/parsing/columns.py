"""Finding a column by the name in an option, and telling what sort of thing it holds."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.parsing import names
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import listed
from nextlike.parsing.names import name_key
from nextlike.parsing.table import Table
from nextlike.parsing.values import to_numpy, try_cast

SAMPLE_ROWS = 20_000
_UNNAMED = names.Names((r"(?:unnamed|column)?\d+ index idx rownames? rownum(?:ber)? row x",))


def find_column(columns: Iterable[str], name: str) -> str | None:
    """The column of that name, or else the only one that differs just in case, or else in punctuation."""
    columns = list(columns)
    for key in (str, str.casefold, name_key):
        if len(found := [column for column in columns if key(column) == key(name.strip())]) == 1:
            return found[0]
    return None


def named_column(table: Table, name: str, option: str) -> str:
    if (found := find_column(table.columns, name)) is None:
        raise NextlikeError(f"{option} names {name!r}, which is not a column of {table.name}. {columns_of(table)}")
    return found


def columns_of(table: Table) -> str:
    if table.has_header:
        return f"Its columns are {listed(table.columns, 40)}."
    return f"It has no header, so its columns are numbered 1 to {len(table.columns)}."


def sample(column: pa.Array) -> Distinct:
    """The values of rows spread evenly over the column."""
    step = len(column) // SAMPLE_ROWS
    return Distinct.of(column.take(np.arange(0, len(column), step)) if step > 1 else column)


def is_row_number(table: Table, name: str) -> bool:
    """The index that pandas or R wrote, gaps and all, or any column that counts the rows."""
    numbers = try_cast(table.columns[name], pa.int64())
    if numbers is None or numbers.null_count or len(numbers) < 5:
        return False
    if table.has_header and name in _UNNAMED and name == next(iter(table.columns)):
        return len(numbers.unique()) == len(numbers)
    return numbers[0].as_py() in (0, 1) and bool((np.diff(to_numpy(numbers)) == 1).all())


def is_mostly_distinct(cells: Distinct) -> bool:
    return bool(len(cells) > 0.9 * cells.counts.sum())


def is_link(cells: Distinct) -> bool:
    return cells.share_matching(r"(?i)^(https?://|www\.)|\.(jpe?g|png|gif|webp)$") > 0.5
