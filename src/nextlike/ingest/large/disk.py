"""Temporary files that have no name, so that nothing is left behind however the process ends."""

import mmap
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NextlikeError(
            f"Cannot sort the log in the temporary folder {tempfile.tempdir or ''}: {error.strerror or error}. "
            "Free some space there, or set TMPDIR to a folder on a disk with room for five times the log as CSV."
        ) from error


class Extent(NamedTuple):
    start: int
    size: int


class TemporaryFile:
    """Any thread may append or read. The space is freed once it is closed and nothing maps it."""

    def __init__(self) -> None:
        with _explaining_failure():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (closed by its owner)
        self._size, self._lock = 0, Lock()

    def close(self) -> None:
        self._file.close()

    def append(self, content: Any) -> Extent:
        """Starts at a multiple of 64, which aligns any type."""
        with self._lock:
            extent = Extent(self._size + -self._size % 64, memoryview(content).nbytes)
            self._size = sum(extent)
        self.write(extent.start, content)
        return extent

    def write(self, start: int, content: Any) -> None:
        left = np.frombuffer(content, np.uint8)
        with self._lock, _explaining_failure():
            self._file.seek(start)
            while len(left):
                left = left[self._file.write(left.data) :]

    def read_into(self, start: int, target: Array) -> None:
        left = np.frombuffer(target, np.uint8)
        with self._lock, _explaining_failure():
            self._file.seek(start)
            while len(left) and (count := self._file.readinto(left.data)):
                left = left[count:]

    def mapped(self, extent: Extent) -> Array:
        """The bytes, copied only where they are written to. They leave memory with the last view of them."""
        if not extent.size:
            return np.zeros(0, np.uint8)
        lead = extent.start % mmap.ALLOCATIONGRANULARITY
        with _explaining_failure():
            pages = mmap.mmap(
                self._file.fileno(), lead + extent.size, access=mmap.ACCESS_COPY, offset=extent.start - lead
            )
        return np.frombuffer(pages, np.uint8)[lead:]


class Column:
    """An array that grows by blocks of rows. While all its rows are equal it takes no space."""

    def __init__(self, file: TemporaryFile, like: Array) -> None:
        self._file, self._first, self._rows, self._constant = file, like[:1].copy(), 0, True

    def append(self, block: Array) -> None:
        if self._constant and not np.array_equal(block, self._repeated(len(block)), equal_nan=True):
            self._constant = False
            for start in range(0, self._rows, len(block)):
                self._write(start, self._repeated(min(len(block), self._rows - start)))
        if not self._constant:
            self._write(self._rows, block)
        self._rows += len(block)

    def _repeated(self, rows: int) -> Array:
        return np.broadcast_to(self._first, (rows, *self._first.shape[1:]))

    def _write(self, row: int, block: Array) -> None:
        self._file.write(row * self._first.nbytes, np.ascontiguousarray(block))

    def mapped(self) -> Array:
        if self._constant:
            return self._repeated(self._rows)
        values = self._file.mapped(Extent(0, self._rows * self._first.nbytes)).view(self._first.dtype)
        return values.reshape(self._rows, *self._first.shape[1:])
