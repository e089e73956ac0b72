"""Naming a cell that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.parsing.findings import shortened
from nextlike.parsing.table import Table


class BadCell(NextlikeError):
    """A value that cannot be read. `located` adds its column and its place."""

    def __init__(self, value: str, problem: str) -> None:
        super().__init__(f"{shortened(value)} {problem}")
        self.value, self.problem = value, problem


def refuse_any(values: pa.Array, bad: Array, problem: str) -> None:
    if bad.any():
        raise BadCell(values[int(bad.argmax())].as_py(), problem)


@contextmanager
def located(table: Table, name: str) -> Iterator[pa.Array]:
    """Gives a column, and reports a `BadCell` at the first row that holds its value."""
    column = table.columns[name]
    try:
        yield column
    except BadCell as bad:
        raise bad_cell(table, name, pc.index(column, bad.value).as_py(), bad.problem) from None


def bad_cell(table: Table, name: str, row: int, problem: str) -> NextlikeError:
    value = shortened(table.columns[name][row].as_py())
    return NextlikeError(f"{table.name}, {table.place(row)}, column {name!r}: {value} {problem}")
