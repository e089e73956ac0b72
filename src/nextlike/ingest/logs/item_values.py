"""One value for each item, from a log's column that describes items: the commonest of its latest few.

So a price follows its changes, and one odd row changes nothing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.parsing.distinct import factorize
from nextlike.parsing.groups import argsort_by, argsort_stable, mark_changes, number_groups
from nextlike.parsing.values import blank_missing, to_numpy

LATEST = 5


@dataclass(frozen=True)
class LatestValues:
    """One column's cells in each item's latest events that have one. They are sorted by item, and then by time."""

    item: Array  # codes
    time: Array
    row: Array  # in the whole log; of two rows with one time, the lower comes first
    text: pa.Array

    @classmethod
    def of_columns(
        cls, columns: dict[str, pa.Array], cells: Array, *, item: Array, time: Array, row: Array
    ) -> dict[str, Self]:
        """Of each of the `columns`. The arrays have an entry for each event, and `cells` says where its cells are."""
        order = argsort_stable(cells)
        order = order[argsort_by(time[order])]  # which is quick if the rows were in order of time
        order = order[argsort_stable(item[order])]
        sorted_cells, sorted_item = cells[order], item[order]
        found = {}
        for name, column in columns.items():
            is_filled = to_numpy(blank_missing(column).is_valid())
            filled = slice(None) if is_filled.all() else is_filled[sorted_cells]
            kept = order[filled][_mark_latest(sorted_item[filled])]
            found[name] = cls(item[kept], time[kept], row[kept], column.take(cells[kept]))
        return found

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Those of several batches, whose item codes agree."""
        item = np.concatenate([part.item for part in parts])
        time = np.concatenate([part.time for part in parts])
        row = np.concatenate([part.row for part in parts])
        text = pa.concat_arrays([part.text for part in parts])
        order = argsort_by(item, time, row)
        kept = order[_mark_latest(item[order])]
        return cls(item[kept], time[kept], row[kept], text.take(kept))

    def __len__(self) -> int:
        return len(self.item)

    def choose(self, items: int) -> pa.Array:
        """The value of each of `items` codes, or null. Of equally common ones the later wins."""
        _, value = factorize(self.text)
        pair = number_groups(self.item, value)
        votes = np.bincount(pair)[pair]
        order = argsort_by(self.item, votes)[::-1]
        best = order[mark_changes(self.item[order])]
        index = np.full(items, -1)
        index[self.item[best]] = best
        return self.text.take(pa.array(index, mask=index < 0))


def _mark_latest(item: Array) -> Array:
    """A mask of the last `LATEST` entries of each run of one item."""
    is_latest = np.ones(len(item), bool)
    is_latest[:-LATEST] = item[:-LATEST] != item[LATEST:]
    return is_latest
