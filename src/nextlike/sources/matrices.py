"""A SciPy sparse matrix as a source: a row for each user, and a column for each item."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.parsing.table import Table
from nextlike.sources.base import ReadHints, SourceReader
from nextlike.sources.formats.typed import read_arrow_table

_NAME = "the matrix"
_TOP_RATING = 10


class MatrixReader(SourceReader):
    """Reads each entry that is not 0 as an event. The ids are the numbers of its row and its column."""

    def recognises(self, source: object) -> bool:
        return hasattr(type(source), "tocoo")

    def read(self, source: Any, hints: ReadHints) -> Iterator[Table]:
        if source.ndim != 2 or source.dtype.kind not in "biuf":
            raise NextlikeError("A matrix needs a row for each user, a column for each item, and real numbers.")
        matrix = source.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        entries = matrix.tocoo(copy=False)
        columns = {"user": entries.row, "item": entries.col}
        if (entries.data != 1).any():
            columns["rating" if _are_ratings(entries.data) else "count"] = entries.data
        return read_arrow_table(_NAME, pa.table(columns))


def _are_ratings(values: Array) -> bool:
    """Ratings are steps of a short scale. Counts and weights are above 0, and the lowest is by far the commonest."""
    steps, counts = np.unique(values, return_counts=True)
    if steps[0] < 0:
        return True
    is_short_scale = len(steps) > 1 and steps[-1] <= _TOP_RATING and not (2.0 * steps % 1).any()
    return bool(is_short_scale and counts[0] < 1.5 * counts[1:].max())
