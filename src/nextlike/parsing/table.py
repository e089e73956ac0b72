"""A table as it was read: every cell is text until its column's role says how to parse it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError

TEXT = pa.large_string()
FURTHER_UNIT = -1  # as the `export` of a line that an earlier export has too, but less often


@dataclass(frozen=True)
class Table:
    """Columns of text, from a whole source or from one piece of it.

    Attributes:
        name: The file's name, or "the data frame", for messages.
        columns: Arrays of type `TEXT`, trimmed. An empty cell is null.
        has_header: Without one, the columns are named "1", "2", "3" and so on.
        place: Gives the place of a row in the source, such as "line 12" or "row 11", from its index.
        notes: What was skipped or assumed while reading.
        typed: The same rows in their original types, if the source had types.
        export: For a log of several exports, the number of each row's.
    """

    name: str
    columns: dict[str, pa.Array]
    has_header: bool
    place: Callable[[int], str]
    notes: list[str] = field(default_factory=list)
    typed: pd.DataFrame | pa.Table | None = None
    export: Array | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def only(self, rows: Array) -> Self:
        """Keep the rows at these ascending indices. `place` still gives their places in the source."""
        if len(rows) == len(self):
            return self
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        export = self.find_exports(rows)
        return replace(self, columns=columns, place=lambda row: self.place(int(rows[row])), typed=None, export=export)

    def find_exports(self, rows: Array) -> Array | None:
        return None if self.export is None else self.export[rows]


class NoRows(NextlikeError):
    """A source has no rows. Callers for which that is no mistake, such as `update` and `--exclude`, catch it.

    Args:
        name: The source's name, for messages.
        header: Its columns' names, if it has any.
    """

    def __init__(self, name: str, header: Sequence[str] = ()) -> None:
        super().__init__(name, header)
        self.name = name
        self.header = list(header)

    def __str__(self) -> str:
        return f"{self.name} has no rows of data. Check the export or the query that made it."
