"""Rows on disk, sorted into buckets, so that all the rows of one id can be read back together."""

from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.ingest.large.disk import Extent, TemporaryFile
from nextlike.parsing.groups import stable_order
from nextlike.parsing.table import TEXT
from nextlike.parsing.values import to_numpy
from nextlike.sources import pieces

BUCKETS = 2**13
HALF = BUCKETS // 2
ROW = " row"  # the column of row numbers; no name of a user's starts with a space

_LETTERS = np.random.default_rng(0).integers(1, 2**32, 256, np.uint32)
_LETTERS[list(b"0.,")] = 0
_HASHED_AT_ONCE = 2**14  # ids, since the work takes several integers a letter
_SCATTER = np.uint32(0x9E3779B1)


def hashed(ids: pa.Array) -> Array:
    """A bucket below `HALF` for each id. Zeros, points and commas add nothing, so 14075 and 14075.0 agree."""
    slices = (ids[start : start + _HASHED_AT_ONCE] for start in range(0, len(ids), _HASHED_AT_ONCE))
    return np.concatenate([np.zeros(0, np.uint16), *map(_hashed, slices)])


def _hashed(ids: pa.Array) -> Array:
    _, offsets, data = ids.buffers()
    starts = np.frombuffer(offsets, np.int64)[ids.offset : ids.offset + len(ids) + 1]
    letters = _LETTERS[np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]]
    # Each letter is weighed by its place in the id, which is its place in the buffer less the id's start.
    sums = np.zeros(len(letters) + 1, np.uint32)
    np.cumsum(letters * _powers(_SCATTER, len(letters)), dtype=np.uint32, out=sums[1:])
    starts = starts - starts[0]
    back = _powers(np.uint32(pow(int(_SCATTER), -1, 2**32)), len(sums))[starts[:-1]]
    return ((np.diff(sums[starts]) * back * _SCATTER >> 16) % HALF).astype(np.uint16)


def _powers(base: np.uint32, count: int) -> Array:
    """`base` to the powers 1 to `count`, modulo 2 ** 32."""
    return np.cumprod(np.broadcast_to(base, count), dtype=np.uint32)


class _Batch(NamedTuple):
    schema: pa.Schema
    extent: Extent
    offsets: Array  # bucket b holds the rows `offsets[b]:offsets[b + 1]`


class Spill:
    """Any thread may add or read."""

    def __init__(self) -> None:
        self._file, self._batches = TemporaryFile(), list[_Batch]()

    def close(self) -> None:
        self._file.close()

    def add(self, rows: pa.RecordBatch, bucket: Array) -> None:
        extent = self._file.append(rows.take(np.argsort(bucket, kind="stable")).serialize())
        self._batches.append(_Batch(rows.schema, extent, np.append(0, np.bincount(bucket, minlength=BUCKETS).cumsum())))

    def partitions(self, start: int = 0) -> list[range]:
        """Ranges of buckets that hold about a piece of rows each, and none that spans both halves."""
        offsets = np.sum([batch.offsets for batch in self._batches], axis=0)
        size = sum(batch.extent.size for batch in self._batches)
        marks = np.linspace(0, offsets[-1], size // (2 * pieces.PIECE_BYTES) + 2)[1:-1]
        cuts = np.unique([start, HALF, BUCKETS, *np.searchsorted(offsets, marks).clip(start)]).tolist()
        return [range(first, stop) for first, stop in pairwise(cuts) if offsets[stop] > offsets[first]]

    def slices(self, buckets: range = range(BUCKETS)) -> Iterator[pa.RecordBatch]:
        """The rows of these buckets in no order, as views of the file: one for each batch that was added."""
        for schema, extent, offsets in self._batches:
            if offsets[buckets.stop] > offsets[buckets.start]:
                batch = pa.ipc.read_record_batch(pa.py_buffer(self._file.mapped(extent)), schema)
                yield batch[offsets[buckets.start] : offsets[buckets.stop]]

    def read(self, buckets: range, names: Collection[str]) -> pa.RecordBatch:
        """These columns and `ROW`, in the order of the source. Copied batch by batch, so that few pages are mapped."""
        parts = [_in_row_order(with_columns(batch, names)) for batch in self.slices(buckets)]
        parts.sort(key=lambda part: part[ROW][0].as_py())
        [joined] = pa.Table.from_batches(parts).combine_chunks().to_batches()  # pyarrow 18 has no concat_batches
        return _in_row_order(joined, copy=False)


def _in_row_order(rows: pa.RecordBatch, *, copy: bool = True) -> pa.RecordBatch:
    row = to_numpy(rows[ROW])
    return rows.take(stable_order(row)) if copy or (row[1:] < row[:-1]).any() else rows


def with_columns(rows: pa.RecordBatch, names: Collection[str]) -> pa.RecordBatch:
    """Blank where the rows were spilled before the source had such a column."""
    held = set(rows.schema.names)
    return pa.record_batch({name: rows[name] if name in held else pa.nulls(len(rows), TEXT) for name in [*names, ROW]})
