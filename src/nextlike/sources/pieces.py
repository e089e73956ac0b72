"""A large source is read as a sequence of tables, its pieces. This module sizes them and joins them."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.parsing.table import TEXT, Table

PIECE_BYTES = 32 * 2**20  # of text. The last piece takes the remainder too, so a source under twice this is one piece.

_BYTES_PER_CELL = 8
_BYTES_PER_OFFSET = 8  # Arrow keeps one for each cell, where a file has one separator
_MIN_COLUMNS_COUNTED = 4
_MAX_COLUMNS_COUNTED = 16  # so that a piece of a wide table still has enough rows to guess the columns' roles from


def piece_rows(columns: int) -> int:
    """The number of rows in a piece of a typed table that has this many columns."""
    columns_counted = min(max(columns, _MIN_COLUMNS_COUNTED), _MAX_COLUMNS_COUNTED)
    return max(PIECE_BYTES // (_BYTES_PER_CELL * columns_counted), 1)


def row_ranges(rows: int, columns: int) -> Iterable[tuple[int, int]]:
    """The start and stop of each piece of a typed table of this shape. The last piece takes the remainder."""
    size = piece_rows(columns)
    cuts = range(size, rows - size + 1, size)
    return pairwise([0, *cuts, rows])


@dataclass
class Places:
    """`Table.place` for a sequence of pieces, whose rows are numbered through them all."""

    rows: int = 0
    starts: list[int] = field(default_factory=list)
    places: list[Callable[[int], str]] = field(default_factory=list)

    def add(self, piece: Table) -> None:
        """Append the next piece."""
        self.starts.append(self.rows)
        self.places.append(piece.place)
        self.rows += len(piece)

    def __call__(self, row: int) -> str:
        piece = bisect_right(self.starts, row) - 1
        return self.places[piece](row - self.starts[piece])


def join_pieces(pieces: Iterable[Table]) -> Table:
    """Concatenate pieces into one table. A column is blank in the rows of a piece that lacks it."""
    tables = list(pieces)
    if len(tables) == 1:
        return tables[0]
    places = Places()
    for table in tables:
        places.add(table)
    names = dict.fromkeys(name for table in tables for name in table.columns)
    return Table(
        name=tables[0].name,
        columns={name: pa.concat_arrays([column_or_blank(table, name) for table in tables]) for name in names},
        has_header=tables[0].has_header,
        place=places,
        notes=[note for table in tables for note in table.notes],
        typed=_join_typed(tables),
        export=_join_exports(tables),
    )


def _join_exports(tables: Sequence[Table]) -> Array | None:
    if all(table.export is None for table in tables):
        return None
    return np.concatenate([np.zeros(len(each), np.int32) if each.export is None else each.export for each in tables])


def _join_typed(tables: Sequence[Table]) -> pd.DataFrame | pa.Table | None:
    """The typed rows, if all the pieces have them and their types agree."""
    frames = [table.typed for table in tables if isinstance(table.typed, pd.DataFrame)]
    if len(frames) == len(tables) and all(frame.dtypes.equals(frames[0].dtypes) for frame in frames):
        return pd.concat(frames)
    if not all(isinstance(table.typed, pa.Table) for table in tables):
        return None
    try:
        return pa.concat_tables([table.typed for table in tables], promote_options="default")
    except pa.ArrowException:
        return None


def regroup_pieces(pieces: Iterable[Table]) -> Iterator[tuple[Table, bool]]:
    """Join small pieces into those that one file of the rows would have. Yields each, and whether it is the last."""
    full: list[Table] = []  # held back, since the last piece takes the remainder
    filling: list[Table] = []
    share = 0.0
    for piece in pieces:
        filling.append(piece)
        share += _measure_share(piece)
        if share >= 1:
            if full:
                yield join_pieces(full), False
            full, filling, share = filling, [], 0.0
    if full or filling:
        yield join_pieces(full + filling), True


def _measure_share(piece: Table) -> float:
    """How much of a whole piece this is, by its rows or by its text."""
    cells = len(piece) * len(piece.columns)
    text_bytes = sum(column.nbytes for column in piece.columns.values()) - (_BYTES_PER_OFFSET - 1) * cells
    return max(len(piece) / piece_rows(len(piece.columns)), text_bytes / PIECE_BYTES)


def column_or_blank(table: Table, name: str) -> pa.Array:
    """The column of that name, or a column of empty cells if the table has none."""
    return table.columns[name] if name in table.columns else pa.nulls(len(table), TEXT)
