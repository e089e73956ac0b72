"""Readers that make one event of every row: of a log that is read as rows, and of a plain table."""

import numpy as np

from nextlike.data.events import Kind
from nextlike.data.fields import Array
from nextlike.ingest.forgotten import Evidence, row_basis
from nextlike.ingest.hashing import hash_rows
from nextlike.ingest.logs.dedup import DedupIndex, fingerprint
from nextlike.ingest.logs.log_reader import LogReader
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.packing import Arrays


class RowReader(LogReader):
    """Keeps even the rows that have no user, item or time."""

    own_visits = True

    def _handle_unusable(self, columns: Arrays) -> None:
        if self._has(self.roles.item):
            itemless = np.flatnonzero(self.item.index < 0)
            self.report.record("no item", itemless, "kept, with the item unknown", "--item-col")


class ParsedTable(ParsedBatch):
    def build_dedup_index(self) -> DedupIndex:
        """A table's rows are not stored, so the index remembers each by its hash and its user."""
        roles = self.schema.roles
        row_hashes = hash_rows(self.table, roles.columns)
        marks = {"row": row_hashes[self.rows]}
        if roles.user:
            marks["user"] = self.events.user
        return DedupIndex(marks, files=fingerprint(row_hashes), lines=self.lines)


class TableReader(RowReader):
    """Makes no histories: no item counts as taken, and each row is a basket of its own."""

    result_class = ParsedTable

    def _read_columns(self) -> Arrays:
        columns = super()._read_columns()
        columns["kind"][:] = Kind.SHOWN
        return columns

    def _find_baskets(self, rows: Array) -> Array:
        return rows

    def _number_anonymous(self, user: Array, rows: Array, start: int) -> int:
        """Rows with no user all stay with the unknown one."""
        return start

    def _gather_evidence(self) -> Evidence:
        row_hashes = hash_rows(self.table, self.roles.columns)
        return super()._gather_evidence() | {row_basis(self.schema): row_hashes}
