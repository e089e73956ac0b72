"""A large source as a sequence of tables. A small one is a single piece."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import pandas as pd
import pyarrow as pa

from nextlike.parsing.table import TEXT, Table

PIECE_BYTES = 32 * 2**20  # of text. The last piece takes the remainder too, so a source under twice this is one piece.


def piece_rows(columns: int) -> int:
    """How many typed rows make a piece. However wide they are, it keeps enough of them to guess from."""
    return max(PIECE_BYTES // (8 * min(max(columns, 4), 16)), 1)


def row_ranges(rows: int, columns: int) -> Iterable[tuple[int, int]]:
    size = piece_rows(columns)
    return pairwise([0, *range(size, rows - size + 1, size), rows])


@dataclass
class Places:
    """Where each row of a sequence of pieces stands in the source, counting the rows through them all."""

    rows: int = 0
    starts: list[int] = field(default_factory=list)
    places: list[Callable[[int], str]] = field(default_factory=list)

    def add(self, piece: Table) -> None:
        self.starts.append(self.rows)
        self.places.append(piece.place)
        self.rows += len(piece)

    def __call__(self, row: int) -> str:
        piece = bisect_right(self.starts, row) - 1
        return self.places[piece](row - self.starts[piece])


def joined(pieces: Iterable[Table]) -> Table:
    tables, places = list(pieces), Places()
    if len(tables) == 1:
        return tables[0]
    for table in tables:
        places.add(table)
    names = list(tables[-1].columns)
    columns = {name: pa.concat_arrays([column_or_blank(table, name) for table in tables]) for name in names}
    notes = [note for table in tables for note in table.notes]
    return Table(tables[0].name, columns, tables[0].has_header, places, notes, _joined_types(tables))


def _joined_types(tables: Sequence[Table]) -> pd.DataFrame | pa.Table | None:
    typed = [table.typed for table in tables if table.typed is not None]
    if not typed:
        return None
    return pd.concat(typed) if isinstance(typed[0], pd.DataFrame) else pa.concat_tables(typed)


def column_or_blank(table: Table, name: str) -> pa.Array:
    return table.columns[name] if name in table.columns else pa.nulls(len(table), TEXT)
