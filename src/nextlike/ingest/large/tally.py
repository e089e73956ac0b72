"""The distinct values of columns that come a batch at a time."""

import pyarrow as pa

from nextlike.ingest.large.spill import ROW

COUNT = " count"


def tallied(rows: pa.RecordBatch, *names: str) -> pa.Table:
    """Each combination of values with its `COUNT` and its first `ROW`."""
    grouped = pa.table(rows).group_by(names, use_threads=False).aggregate([(ROW, "count"), (ROW, "min")])
    return grouped.rename_columns([*names, COUNT, ROW])


class Tally:
    def __init__(self) -> None:
        self._parts: list[pa.Table] = []

    def add(self, part: pa.Table) -> None:
        self._parts.append(part)
        if sum(map(len, self._parts[1:])) > 2 * len(self._parts[0]):  # seldom enough for the work to stay linear
            self._parts = [self._summed()]

    def _summed(self) -> pa.Table:
        names = self._parts[0].column_names
        grouped = pa.concat_tables(self._parts).group_by(names[:-2], use_threads=False)
        return grouped.aggregate([(COUNT, "sum"), (ROW, "min")]).rename_columns(names)

    def total(self) -> pa.RecordBatch:
        """In order of first appearance."""
        table = self._summed().sort_by(ROW)
        return pa.record_batch([column.combine_chunks() for column in table.columns], table.column_names)
