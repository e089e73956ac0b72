"""Rows that were read already, as a source. Messages about them still name their file and their lines."""

from collections.abc import Iterator

from nextlike.parsing.table import NoRows, Table
from nextlike.sources.base import ReadHints, SourceReader


class TableReader(SourceReader):
    """Passes a `Table` on as it is."""

    def recognises(self, source: object) -> bool:
        return isinstance(source, Table)

    def read(self, source: Table, hints: ReadHints) -> Iterator[Table]:
        if not len(source):
            raise NoRows(source.name)
        yield source
