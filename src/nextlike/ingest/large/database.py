"""The DuckDB connection that counts, joins and sorts a large log's rows out of core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from nextlike.ingest.large.piece_files import PieceFiles
from nextlike.runtime.cpu_quota import count_usable_cpus

T = TypeVar("T")

MAX_THREADS = 4
BASE_MEMORY_MB = 128
MEMORY_MB_PER_THREAD = 128
CHUNK_ROWS = 2**17  # DuckDB's threads take the rows in chunks of this size


class LogDatabase:
    """Queries see the files as the table `log`, with the number of each row's file in the column `piece`."""

    def __init__(self, files: PieceFiles, spill_folder: Path) -> None:
        self._files = files
        self._connection = _connect(spill_folder)
        # Queries run on a thread of their own, so that Ctrl-C reaches the caller at once.
        self._query_thread = ThreadPoolExecutor(1)

    def close(self) -> None:
        self._connection.interrupt()
        self._query_thread.shutdown()
        self._connection.close()

    def register(self, name: str, table: pa.Table) -> None:
        """Make a small table known to later queries."""
        self._run(lambda: self._connection.register(name, table))

    def execute(self, statement: str, columns: Sequence[str]) -> None:
        """Run a statement that scans these `columns` of `log` once."""
        self._open_log(columns)
        self._run(lambda: self._connection.execute(statement))

    def query(self, query: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Stream the result of a query that scans these `columns` of `log` once."""
        self._open_log(columns)
        chunks = self._run(lambda: iter(pa.RecordBatchReader.from_stream(self._connection.sql(query))))
        while True:
            chunk = self._run(lambda: next(chunks, None))
            if chunk is None:
                return
            yield chunk

    def _run(self, call: Callable[[], T]) -> T:
        return self._query_thread.submit(call).result()

    def _open_log(self, columns: Sequence[str]) -> None:
        schema = self._files.read(0, columns).schema.append(pa.field("piece", pa.uint16()))
        reader = pa.RecordBatchReader.from_batches(schema, self._scan(columns))
        # Given the reader itself, DuckDB wraps it in an Arrow scanner, which reads far ahead.
        self._run(lambda: self._connection.register("log", reader.__arrow_c_stream__()))

    def _scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for piece in range(len(self._files.starts)):
            rows = self._files.read(piece, columns)
            rows = rows.append_column("piece", pa.array(np.full(len(rows), piece, np.uint16)))
            for start in range(0, len(rows), CHUNK_ROWS):
                yield rows[start : start + CHUNK_ROWS]


def _connect(spill_folder: Path) -> duckdb.DuckDBPyConnection:
    threads = min(pa.cpu_count(), count_usable_cpus(), MAX_THREADS)  # Arrow's count follows OMP_NUM_THREADS
    connection = duckdb.connect(
        config={
            "threads": threads,
            "memory_limit": f"{BASE_MEMORY_MB + threads * MEMORY_MB_PER_THREAD}MB",
            "temp_directory": str(spill_folder),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "preserve_insertion_order": False,
            "arrow_large_buffer_size": True,
        }
    )
    connection.execute("SET enable_progress_bar = false")
    # DuckDB cannot tell the size of `log`, and might choose it as the side of a join to hold in memory.
    connection.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    return connection
