"""What every way to unnest a table shares. A model stores its steps, so that later files are read by them too."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.hashing import hash_columns, hash_rows
from nextlike.parsing import names
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import to_numpy
from nextlike.sources import pieces

MAX_GROWTH = 1_000  # of a piece's bytes, when each entry of a list gets a copy of the rest of its row


class Expansion(NamedTuple):
    owner: Array  # for each new row, ascending, the row that it came from
    columns: dict[str, pa.Array]  # the new ones
    used: list[str]  # the columns that they were made of


@dataclass(frozen=True, kw_only=True)
class Step(ABC):
    """Makes several rows of each row, and repeats its other cells in them."""

    renamed: dict[str, str] = field(default_factory=dict)  # of the other columns
    dropped: list[str] = field(default_factory=list)
    row_id: str | None = None  # "basket" or "user": a column to add, which tells the given rows apart
    is_ordered: bool = False  # whether the new rows are in the order in which things happened

    @abstractmethod
    def fits(self, table: Table) -> bool:
        """Whether a later file has this layout. It may well have a row for each event instead."""

    @abstractmethod
    def expand(self, table: Table) -> Expansion: ...

    @abstractmethod
    def describe(self) -> str: ...

    def follow(self, table: Table, previous: Table) -> Table:
        """The piece, with whatever it needs of the rows that were made before it."""
        return table

    def apply(self, table: Table, start: int = 0) -> Iterator[Table]:
        """The new rows, in pieces. `start` counts the rows of the pieces before `table`."""
        owner, made, used = self.expand(table)
        kept = {self.renamed.get(name, name): table.columns[name] for name in table.columns if name not in used}
        kept = {name: column for name, column in kept.items() if name not in self.dropped}
        if self.row_id and self.row_id not in kept:
            kept = {self.row_id: self._identify_rows(table, start)} | kept
        notes = table.notes
        for first, last in _cut_pieces(table, list(kept.values()), owner):
            rows = owner[first:last]
            columns = {name: column.take(rows) for name, column in kept.items()}
            for name, column in made.items():
                own = column[first:last]
                columns[name] = pc.coalesce(own, columns[name]) if name in columns else own
            place = _Places(table.place, rows)
            yield Table(table.name, columns, has_header=True, place=place, notes=notes, export=table.find_exports(rows))
            notes = []

    def _identify_rows(self, table: Table, start: int) -> pa.Array:
        """A basket's id comes from its cells, so that another file's first basket is not taken for this one's."""
        numbers = start + 1 + np.arange(len(table))
        if self.row_id == "user":
            return pa.array(numbers).cast(TEXT)
        hashes = hash_rows(table, table.columns)
        if not names.TIME.among(table.columns):  # then equal rows are separate baskets
            hashes = hash_columns([hashes, numbers])
        return pc.binary_replace_slice(pa.array(hashes.view(np.uint64)).cast(TEXT), 0, 0, "b")


class _Places:
    """`Table.place` for the new rows. It keeps no column alive."""

    def __init__(self, place: Callable[[int], str], rows: Array) -> None:
        self._place = place
        self._first = int(rows[0])
        self._ends = np.bincount(rows - self._first).cumsum().astype(np.int32)

    def __call__(self, row: int) -> str:
        return self._place(self._first + int(np.searchsorted(self._ends, row, side="right")))


def _cut_pieces(table: Table, kept: list[pa.Array], owner: Array) -> Iterator[tuple[int, int]]:
    """The bounds of pieces of the usual size. The last takes the remainder."""
    if not len(owner):
        return iter(())
    row_bytes = np.full(len(table), pieces.PIECE_BYTES // pieces.piece_rows(1), np.int64)
    for column in kept:
        row_bytes += to_numpy(pc.binary_length(column).fill_null(0))
    ends = row_bytes[owner].cumsum()
    if ends[-1] > MAX_GROWTH * max(sum(column.nbytes for column in table.columns.values()), pieces.PIECE_BYTES // 32):
        raise NextlikeError(
            f"Unnesting {table.name} would make it over {MAX_GROWTH:,} times as large, which is the limit. "
            "Remove the long cells that stand beside its long lists."
        )
    sizes = np.arange(1, ends[-1] // pieces.PIECE_BYTES) * pieces.PIECE_BYTES
    return pairwise(np.unique([0, *np.searchsorted(ends, sizes), len(owner)]).tolist())
