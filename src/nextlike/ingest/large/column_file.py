"""Arrays that grow in temporary files. The files have no names, so nothing is left however the process ends."""

import mmap
import tempfile
from collections.abc import Mapping
from typing import IO

import numpy as np

from nextlike.data.fields import Array
from nextlike.ingest.packing import Arrays


class ColumnFile:
    """An array that grows by blocks of rows. While all its rows are equal it takes no space."""

    def __init__(self, first_block: Array) -> None:
        self._first_row = first_block[:1].copy()
        self._rows = 0
        self._file: IO[bytes] | None = None

    def append(self, block: Array) -> None:
        if self._file is None and not self._repeats_first_row(block):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115  (`close` closes it)
            for start in range(0, self._rows, len(block)):
                count = min(len(block), self._rows - start)
                self._file.write(self._repeat_first_row(count).tobytes())
        if self._file is not None:
            self._file.write(np.ascontiguousarray(block).data)
            self._file.flush()
        self._rows += len(block)

    def map(self) -> Array:
        """All rows, memory-mapped and copied on write. The mapping outlives `close`."""
        if self._file is None:
            return self._repeat_first_row(self._rows)
        pages = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY)
        return np.frombuffer(pages, self._first_row.dtype).reshape(self._rows, *self._first_row.shape[1:])

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _repeats_first_row(self, block: Array) -> bool:
        return np.array_equal(block, self._repeat_first_row(len(block)), equal_nan=block.dtype.kind == "f")

    def _repeat_first_row(self, count: int) -> Array:
        return np.broadcast_to(self._first_row, (count, *self._first_row.shape[1:]))


class ColumnFiles:
    """Named arrays of equal length, each in a `ColumnFile`."""

    def __init__(self) -> None:
        self._columns: dict[str, ColumnFile] = {}

    def append(self, blocks: Mapping[str, Array]) -> None:
        for name, block in blocks.items():
            if name not in self._columns:
                self._columns[name] = ColumnFile(block)
            self._columns[name].append(block)

    def map(self) -> Arrays:
        return {name: column.map() for name, column in self._columns.items()}

    def close(self) -> None:
        for column in self._columns.values():
            column.close()
