"""Find a column by the name that an option gives, and tell what kind of values it holds."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import format_list
from nextlike.parsing.names import Names, name_key
from nextlike.parsing.table import Table
from nextlike.parsing.values import to_numpy, try_cast

SAMPLE_ROWS = 20_000

_INDEX_NAMES = Names((r"(?:unnamed|column)?\d+ index idx rownames? rownum(?:ber)? row x",))
_MIN_ROWS_FOR_AN_INDEX = 5  # among fewer, ids may count up by chance
_MAX_COLUMNS_LISTED = 40
_LINK = r"(?i)^(https?://|www\.)|\.(jpe?g|png|gif|webp)$"


def find_column(columns: Iterable[str], name: str) -> str | None:
    """The one of `columns` called `name`: exactly, or else ignoring case, or else ignoring punctuation too.

    Example:
        find_column(["User ID", "item"], "user_id")  # "User ID"
    """
    columns = list(columns)
    for normalise in (str, str.casefold, name_key):
        wanted = normalise(name.strip())
        found = [column for column in columns if normalise(column) == wanted]
        if len(found) == 1:
            return found[0]
    return None


def require_column(table: Table, name: str, option: str) -> str:
    """`find_column` for a name that the user gave with `option`, such as "--user-col". Refuse if there is none."""
    found = find_column(table.columns, name)
    if found is None:
        raise NextlikeError(
            f"{option} names {name!r}, which is not a column of {table.name}. {describe_columns(table)}"
        )
    return found


def describe_columns(table: Table) -> str:
    """A sentence that lists the table's columns, for an error message."""
    if table.has_header:
        return f"Its columns are {format_list(table.columns, most=_MAX_COLUMNS_LISTED)}."
    return f"It has no header, so its columns are numbered 1 to {len(table.columns)}."


def sample_values(column: pa.Array) -> Distinct:
    """The distinct values of about `SAMPLE_ROWS` rows, spread evenly over the column."""
    step = len(column) // SAMPLE_ROWS
    if step > 1:
        column = column.take(np.arange(0, len(column), step))
    return Distinct.of(column)


def is_row_number(table: Table, name: str) -> bool:
    """Whether the column `name` counts the rows, or is the index that pandas or R wrote, which may have gaps."""
    numbers = try_cast(table.columns[name], pa.int64())
    if numbers is None or numbers.null_count or len(numbers) < _MIN_ROWS_FOR_AN_INDEX:
        return False
    is_first_column = name == next(iter(table.columns))
    if table.has_header and is_first_column and name in _INDEX_NAMES:
        return len(numbers.unique()) == len(numbers)
    steps = np.diff(to_numpy(numbers))
    return numbers[0].as_py() in (0, 1) and bool((steps == 1).all())


def is_mostly_distinct(cells: Distinct) -> bool:
    """Whether there are more than nine distinct values for every ten filled cells."""
    return bool(len(cells) > 0.9 * cells.counts.sum())


def is_link(cells: Distinct) -> bool:
    """Whether most values are web addresses or the names of images."""
    return cells.share_matching(_LINK) > 0.5
