"""A DuckDB connection that downloads nothing, and that Ctrl-C stops at once."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa

T = TypeVar("T")


class DuckDBSession:
    """Long calls on `connection` go through `run`. Beyond `memory_mb`, DuckDB writes to `spill_folder`."""

    def __init__(self, spill_folder: Path, *, threads: int, memory_mb: int) -> None:
        self.connection = duckdb.connect(
            config={
                "threads": threads,
                "memory_limit": f"{memory_mb}MB",
                "temp_directory": str(spill_folder),
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "arrow_large_buffer_size": True,
            }
        )
        self.connection.execute("SET enable_progress_bar = false")
        self._query_thread = ThreadPoolExecutor(1)

    def close(self) -> None:
        self.connection.interrupt()
        self._query_thread.shutdown()
        self.connection.close()

    def run(self, call: Callable[[], T]) -> T:
        """Make the call on another thread, so that a signal reaches the caller at once."""
        return self._query_thread.submit(call).result()

    def stream(self, query: duckdb.DuckDBPyRelation) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        """Start a query. Returns the schema of its result, and the rows."""
        reader = self.run(lambda: pa.RecordBatchReader.from_stream(query))
        return reader.schema, self._read_batches(iter(reader))

    def _read_batches(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        while True:
            batch = self.run(lambda: next(batches, None))
            if batch is None:
                return
            yield batch
