"""The DuckDB connection that counts, joins and sorts a large log's rows out of core."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from nextlike.ingest.large.piece_files import PieceFiles
from nextlike.runtime.cpu_quota import count_usable_cpus
from nextlike.sources.duckdb_session import DuckDBSession

MAX_THREADS = 4
BASE_MEMORY_MB = 128
MEMORY_MB_PER_THREAD = 128
CHUNK_ROWS = 2**17  # DuckDB's threads take the rows in chunks of this size


class LogDatabase:
    """Queries see the files as the table `log`, with the number of each row's file in the column `piece`."""

    def __init__(self, files: PieceFiles, spill_folder: Path) -> None:
        self._files = files
        self._session = _connect(spill_folder)
        self._connection = self._session.connection

    def close(self) -> None:
        self._session.close()

    def register(self, name: str, table: pa.Table) -> None:
        """Make a small table known to later queries."""
        self._session.run(lambda: self._connection.register(name, table))

    def execute(self, statement: str, columns: Sequence[str]) -> None:
        """Run a statement that scans these `columns` of `log` once."""
        self._open_log(columns)
        self._session.run(lambda: self._connection.execute(statement))

    def query(self, query: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Stream the result of a query that scans these `columns` of `log` once."""
        self._open_log(columns)
        _, chunks = self._session.stream(self._connection.sql(query))
        yield from chunks

    def _open_log(self, columns: Sequence[str]) -> None:
        schema = self._files.read(0, columns).schema.append(pa.field("piece", pa.uint16()))
        reader = pa.RecordBatchReader.from_batches(schema, self._scan(columns))
        # Given the reader itself, DuckDB wraps it in an Arrow scanner, which reads far ahead.
        self._session.run(lambda: self._connection.register("log", reader.__arrow_c_stream__()))

    def _scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for piece in range(len(self._files.starts)):
            rows = self._files.read(piece, columns)
            rows = rows.append_column("piece", pa.array(np.full(len(rows), piece, np.uint16)))
            for start in range(0, len(rows), CHUNK_ROWS):
                yield rows[start : start + CHUNK_ROWS]


def _connect(spill_folder: Path) -> DuckDBSession:
    threads = min(pa.cpu_count(), count_usable_cpus(), MAX_THREADS)  # Arrow's count follows OMP_NUM_THREADS
    session = DuckDBSession(spill_folder, threads=threads, memory_mb=BASE_MEMORY_MB + threads * MEMORY_MB_PER_THREAD)
    session.connection.execute("SET preserve_insertion_order = false")
    # DuckDB cannot tell the size of `log`, and might choose it as the side of a join to hold in memory.
    session.connection.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    return session
