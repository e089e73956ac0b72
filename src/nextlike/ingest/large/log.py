"""A log of several pieces, kept on disk and read back in batches of whole histories."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.large.database import LogDatabase
from nextlike.ingest.large.piece_files import ROW_NUMBER, PieceFiles
from nextlike.ingest.large.queries import BatchCounts, PieceOrder, count_values, sort_into_batches
from nextlike.ingest.logs.batches import RowBatch, blank_itemless_rows
from nextlike.ingest.logs.owners import find_guests, may_be_anonymous
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing.groups import mark_changes
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import blank_missing, to_numpy
from nextlike.runtime.ordered_map import plain_thread_pool
from nextlike.sources import pieces as piece_sizes
from nextlike.sources.pieces import Places
from nextlike.sources.scratch import private_folder

MAX_ROWS = 2_000_000_000  # events are counted in 32-bit integers
BATCH_SIZE = 1.25  # in Arrow, as a multiple of a piece's text. That is 800,000 rows of four short cells.


class LargeLog:
    """A `BatchedLog` whose sample has users from all over the log. `cleanup` removes its files."""

    outline: Table

    def __init__(self, pieces: Iterator[Table], roles: Roles, cleanup: ExitStack) -> None:
        cleanup.enter_context(_explain_disk_errors())
        cleanup.callback(pa.default_memory_pool().release_unused)  # training has no use for what Arrow would keep
        folder = cleanup.enter_context(private_folder())
        self._roles = roles
        self._files = PieceFiles(folder)
        self._export_from: dict[int, int] = {}  # the number of the export that starts at a row
        may_lack_users = self._store(pieces)
        pa.default_memory_pool().release_unused()
        with (
            closing(LogDatabase(self._files, folder / "spill")) as database,
            plain_thread_pool(pa.cpu_count()) as parallel_map,
        ):
            self._label_counts = count_values(database, self._files, roles.label) if roles.label else None
            self.guests, named_rows = self._find_guests(database) if may_lack_users else ([], self._files.rows)
            batches = self._count_batches(named_rows)
            orders = sort_into_batches(database, self._files, roles, self.guests, batches)
            sizes = parallel_map(lambda order: self._group_by_batch(order, sum(batches)), orders)
            batch_sizes = np.array(list(sizes))
        # Piece p holds its rows of batch b at `_offsets[p, b]:_offsets[p, b + 1]`.
        self._offsets = np.pad(batch_sizes.cumsum(axis=1), ((0, 0), (1, 0)))
        first, *self._later = np.flatnonzero(batch_sizes.any(axis=0)).tolist()
        self.sample = self._read_batch(first)

    def count_labels(self) -> tuple[Table, Array]:
        assert self._roles.label is not None and self._label_counts is not None
        counts = self._label_counts
        table = self._make_table({self._roles.label: counts["value"].combine_chunks()}, counts["first_row"].to_numpy())
        return table, counts["count"].to_numpy()

    def later_batches(self) -> Iterator[RowBatch]:
        return map(self._read_batch, self._later)

    def _store(self, pieces: Iterator[Table]) -> bool:
        """Write each piece to its file while the next is parsed. Returns whether some row may lack a user."""

        def number_pieces() -> Iterator[tuple[int, Table]]:
            places = Places()
            notes: list[str] = []
            for piece in pieces:
                if places.rows + len(piece) > MAX_ROWS:
                    limit = f"more than {MAX_ROWS:,} rows, the limit"
                    raise NextlikeError(f"{piece.name} has {limit}. Give its later part.")
                export = np.zeros(1, np.int32) if piece.export is None else piece.export
                starts = np.flatnonzero(mark_changes(export))
                self._export_from |= zip(places.rows + starts, export[starts], strict=True)
                places.add(piece)
                notes += piece.notes
                self.outline = replace(piece, columns={}, place=places, notes=notes, typed=None, export=None)
                yield self._files.reserve(piece), piece

        with plain_thread_pool(pa.cpu_count(), most=2) as parallel_map:
            return any(list(parallel_map(self._write_piece, number_pieces())))

    def _write_piece(self, numbered_piece: tuple[int, Table]) -> bool:
        number, piece = numbered_piece
        piece = blank_itemless_rows(piece, self._roles)
        self._files.write(number, piece)
        return self._roles.user is None or may_be_anonymous(piece.columns[self._roles.user])

    def _find_guests(self, database: LogDatabase) -> tuple[list[str], int]:
        """The guests' ids, and the number of rows that name a real user."""
        if self._roles.user is None:
            return [], 0
        counts = count_values(database, self._files, self._roles.user)
        counts = counts.filter(blank_missing(counts["value"].combine_chunks()).is_valid())
        users = counts["value"].combine_chunks()
        rows = counts["count"].to_numpy()
        guests = find_guests(users, rows)
        is_guest = to_numpy(pc.is_in(users, pa.array(guests, TEXT)))
        return guests, int(rows[~is_guest].sum())

    def _count_batches(self, named_rows: int) -> BatchCounts:
        batch_bytes = BATCH_SIZE * piece_sizes.PIECE_BYTES
        rows_per_batch = self._files.rows * batch_bytes / self._files.bytes
        return BatchCounts(
            named=max(math.ceil(named_rows / rows_per_batch), 1),
            anonymous=math.ceil((self._files.rows - named_rows) / rows_per_batch),
        )

    def _group_by_batch(self, order: PieceOrder, batches: int) -> Array:
        """Put a piece's file in DuckDB's order. Returns how many rows of each batch it has."""
        self._files.reorder(order.piece, order.row_number)
        return np.bincount(order.batch, minlength=batches)

    def _read_batch(self, batch: int) -> RowBatch:
        files = self._files
        parts = [
            files.read(piece, files.names, slice(offsets[batch], offsets[batch + 1]))
            for piece, offsets in enumerate(self._offsets)
            if offsets[batch + 1] > offsets[batch]
        ]
        rows = pa.Table.from_batches(parts)
        columns = {name: pa.concat_arrays(rows[files.stored_name(name)].chunks) for name in files.names}
        row_numbers = rows[ROW_NUMBER].to_numpy().astype(np.int64)
        table = self._make_table(columns, row_numbers)
        return RowBatch(replace(table, export=self._find_exports(row_numbers)), row_numbers)

    def _find_exports(self, row_numbers: Array) -> Array | None:
        if not any(self._export_from.values()):
            return None
        starts, exports = np.array(list(self._export_from.items())).T
        return np.asarray(exports[np.searchsorted(starts, row_numbers, side="right") - 1])

    def _make_table(self, columns: dict[str, pa.Array], row_numbers: Array) -> Table:
        place = self.outline.place
        return replace(self.outline, columns=columns, place=lambda row: place(int(row_numbers[row])))


@contextmanager
def _explain_disk_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.OperationalError) as error:
        reason = getattr(error, "strerror", None) or error
        raise NextlikeError(
            f"Cannot sort the log in the temporary folder {tempfile.tempdir or ''}: {reason}. "
            "Free some space there, or set TMPDIR to a folder on a disk with room for five times the log as CSV."
        ) from error
