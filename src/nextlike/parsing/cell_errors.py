"""Errors that name the cell which could not be parsed."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.parsing.findings import quote_short
from nextlike.parsing.table import Table


class BadCell(NextlikeError):
    """A value that cannot be parsed. Raised inside `locate_errors`, it gains its file, line and column.

    Args:
        value: The cell's text.
        problem: The rest of a sentence that starts with the value, such as "is not a number.", and the cure.
    """

    def __init__(self, value: str, problem: str) -> None:
        super().__init__(f"{quote_short(value)} {problem}")
        self.value = value
        self.problem = problem


def refuse_any(values: pa.Array, bad: Array, problem: str) -> None:
    """Raise `BadCell` with `problem` for the first of `values` that the mask `bad` marks, if it marks any."""
    if bad.any():
        raise BadCell(values[int(bad.argmax())].as_py(), problem)


@contextmanager
def locate_errors(table: Table, name: str) -> Iterator[pa.Array]:
    """Yield the column `name`, and report a `BadCell` from the block at the first row that holds its value.

    Example:
        with locate_errors(table, "price") as column:
            refuse_any(column, prices < 0, "is negative. Correct it.")
    """
    column = table.columns[name]
    try:
        yield column
    except BadCell as error:
        row = pc.index(column, error.value).as_py()
        raise make_cell_error(table, name, row, error.problem) from None


def make_cell_error(table: Table, name: str, row: int, problem: str) -> NextlikeError:
    """Make the error for the cell at `row` of the column `name`. `problem` is worded as for `BadCell`."""
    value = quote_short(table.columns[name][row].as_py())
    return NextlikeError(f"{table.name}, {table.place(row)}, column {name!r}: {value} {problem}")
