"""What the readers of numbers, times and features share: distinct values, patterns, and naming a bad cell."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.io.table import Table

SHOWN_CHARACTERS = 60


class BadCell(NextlikeError):
    """A value that cannot be read. `located` adds its column and its place."""

    def __init__(self, value: str, problem: str) -> None:
        shown = value if len(value) <= SHOWN_CHARACTERS else value[:SHOWN_CHARACTERS] + "..."
        super().__init__(f"{shown!r} {problem}")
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
        row = pc.index(column, bad.value).as_py()
        raise NextlikeError(f"{table.name}, {table.place(row)}, column {name!r}: {bad}") from None


def distinct(column: pa.Array) -> tuple[pa.Array, Array]:
    """The values in order of first appearance, and each row's index into them: -1 for a null."""
    encoded = pc.dictionary_encode(column)
    return encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()


def spread(per_value: Array, codes: Array, missing: float) -> Array:
    """Undoes `distinct`: one result a value becomes one a row."""
    return np.concatenate([per_value, np.full((1, *per_value.shape[1:]), missing, per_value.dtype)])[codes]


def matches(values: pa.Array, pattern: str) -> Array:
    return to_numpy(pc.match_substring_regex(values, pattern).fill_null(False))


def to_numpy(values: pa.Array) -> Array:
    return values.to_numpy(zero_copy_only=False)


def try_cast(values: pa.Array, target: pa.DataType) -> pa.Array | None:
    try:
        pc.cast(values[:100], target)  # a cast is slow to fail: it words an error for every bad value
        return pc.cast(values, target)
    except pa.ArrowInvalid:
        return None
