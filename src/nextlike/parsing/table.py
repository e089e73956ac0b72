"""A table as read: every cell is text until a column's role says how to type it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError

TEXT = pa.large_string()


@dataclass(frozen=True)
class Table:
    name: str  # the file's name, or "the data frame", for messages
    columns: dict[str, pa.Array]  # large_string, trimmed; an empty cell is null
    has_header: bool  # without one, the columns are named "1", "2", "3" and so on
    place: Callable[[int], str]  # where row i stands in its source: "line 12" or "row 11"
    notes: list[str] = field(default_factory=list)  # what was skipped or assumed while reading
    typed: pd.DataFrame | pa.Table | None = None  # a frame or a Parquet file, as it was given

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def only(self, rows: Array) -> Self:
        """These rows, given in order, which still know where they stood in the file."""
        if len(rows) == len(self):
            return self
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, place=lambda row: self.place(int(rows[row])), typed=None)


class NoRows(NextlikeError):
    """A source has no rows. That is a refusal, unless the caller can take it for a quiet day or an empty list."""

    def __init__(self, name: str, header: Sequence[str] = ()) -> None:
        super().__init__(name, header)
        self.name, self.header = name, list(header)

    def __str__(self) -> str:
        return f"{self.name} has no rows of data. Check the export or the query that made it."
