"""A large log's text on disk, as one Arrow file for each piece."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.parsing.table import TEXT, Table

ROW_NUMBER = "row_number"


class PieceFiles:
    """Each file has the column `ROW_NUMBER`, and the log's columns under the names that `stored_name` gives."""

    def __init__(self, folder: Path) -> None:
        self.names: list[str] = []  # the log's own names of its columns
        self.starts: list[int] = []  # each piece's first row number
        self.rows = 0
        self.bytes = 0
        self._folder = folder

    def stored_name(self, name: str) -> str:
        """Columns go by position, so that no text of the user's is ever part of a query."""
        return f"column_{self.names.index(name)}"

    def reserve(self, table: Table) -> int:
        """Count the next piece in, and return its number. It may have columns that the earlier ones lack."""
        self.names = self.names + [name for name in table.columns if name not in self.names]
        self.starts.append(self.rows)
        self.rows += len(table)
        self.bytes += sum(column.nbytes for column in table.columns.values())
        return len(self.starts) - 1

    def write(self, piece: int, table: Table) -> None:
        """Write a reserved piece. Several threads may write at once."""
        columns = {self.stored_name(name): column for name, column in table.columns.items()}
        columns[ROW_NUMBER] = self.starts[piece] + np.arange(len(table), dtype=np.int32)
        self._write_file(piece, pa.record_batch(columns))

    def read(self, piece: int, names: Sequence[str], rows: slice = slice(None)) -> pa.RecordBatch:
        """These columns and `ROW_NUMBER`, memory-mapped. A column is blank in pieces from before the log had it."""
        stored = self._map(piece)[rows]
        columns = {}
        for name in map(self.stored_name, names):
            columns[name] = stored[name] if name in stored.schema.names else pa.nulls(len(stored), TEXT)
        return pa.record_batch(columns | {ROW_NUMBER: stored[ROW_NUMBER]})

    def reorder(self, piece: int, row_numbers: Array) -> None:
        """Rewrite a piece with its rows in this order."""
        self._write_file(piece, self._map(piece).take(row_numbers - self.starts[piece]))

    def _path(self, piece: int) -> Path:
        return self._folder / f"{piece}.arrow"

    def _map(self, piece: int) -> pa.RecordBatch:
        with pa.memory_map(str(self._path(piece))) as file:
            return pa.ipc.open_file(file).get_batch(0)

    def _write_file(self, piece: int, rows: pa.RecordBatch) -> None:
        self._path(piece).unlink(missing_ok=True)  # truncating it would pull the pages from under any mapping
        with self._path(piece).open("wb") as file, pa.ipc.new_file(file, rows.schema) as writer:
            writer.write_batch(rows)
