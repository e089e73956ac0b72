"""What reading gives: the events of one batch of rows, and those of a whole training log."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from nextlike.data.events import NO_TIME, Events
from nextlike.data.fields import Array
from nextlike.ingest.catalogue.catalogue import find_commonest_texts
from nextlike.ingest.hashing import hash_rows
from nextlike.ingest.logs.batches import RowBatch
from nextlike.ingest.logs.dedup import DedupIndex, fingerprint
from nextlike.ingest.logs.item_values import LatestValues
from nextlike.ingest.logs.report import IngestReport
from nextlike.ingest.packing import Arrays
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding
from nextlike.parsing.table import Table


@dataclass(frozen=True)
class ParsedBatch:
    """The events of one batch of rows. A later file, or a request's history, is one batch."""

    batch: RowBatch
    schema: Schema  # the one that it was read by
    events: Events
    rows: Array  # for each event, the row of `table` that it came from
    users: Vocabulary
    items: Vocabulary
    first_user_rows: Array  # for each user code, the log's number of its first row that was kept
    first_item_rows: Array
    row_marks: Arrays  # the marks of the deduplication index, for each row of `table`
    lines: Array  # the line table: see `lines.py`
    time_span: Array
    report: IngestReport
    file_notes: list[Finding] = field(default_factory=list)

    @property
    def table(self) -> Table:
        return self.batch.table

    @property
    def findings(self) -> list[Finding]:
        """What the user should know, for a batch that is a whole file."""
        return self.file_notes + self.report.findings(self.table, self.schema.roles)

    def encode_features(self, schema: Schema) -> Self:
        """Give the events their context and details, by the encoders of `schema`."""
        events = schema.with_fields(self.events, self.table, self.rows)
        return replace(self, schema=schema, events=events)

    def build_dedup_index(self) -> DedupIndex:
        marks = {name: column[self.rows] for name, column in self.row_marks.items()}
        if self.schema.tells_by_time:
            return DedupIndex(marks, lines=self.lines)
        row_hashes = hash_rows(self.table, self.schema.roles.columns)
        return DedupIndex(marks, files=fingerprint(row_hashes), lines=self.lines)

    def read_titles(self) -> Distinct | None:
        """Each event's title, or None if the rows have no title column."""
        name = self.schema.roles.title
        if name is None or name not in self.table.columns:
            return None
        return Distinct.of(self.table.columns[name]).among(self.rows)

    def choose_titles(self) -> pa.Array | None:
        """For each item code, the title that most of its events have."""
        titles = self.read_titles()
        return None if titles is None else find_commonest_texts(titles, self.events.item, len(self.items))

    def read_item_values(self) -> dict[str, LatestValues]:
        """Of each item column that the rows have."""
        names = [name for name in self.schema.roles.item_columns if name in self.table.columns]
        if not names:
            return {}
        columns = {name: self.table.columns[name] for name in names}
        row = self.batch.row_numbers[self.rows]
        return LatestValues.of_columns(columns, self.rows, item=self.events.item, time=self.events.time, row=row)

    def choose_item_values(self) -> dict[str, pa.Array]:
        """For each item column that the rows have, a cell for each item code."""
        return {name: values.choose(len(self.items)) for name, values in self.read_item_values().items()}


@dataclass(frozen=True)
class ParsedLog:
    """The events of a whole training log."""

    events: Events
    users: Vocabulary
    items: Vocabulary
    dedup: DedupIndex
    titles: pa.Array | None  # for each item code
    item_values: dict[str, pa.Array]  # of each item column, for each item code
    time_span: Array
    report: IngestReport

    @classmethod
    def of(cls, parsed: ParsedBatch) -> Self:
        """A log that is one batch."""
        return cls(
            events=parsed.events,
            users=parsed.users,
            items=parsed.items,
            dedup=parsed.build_dedup_index().keep_latest_rows(),
            titles=parsed.choose_titles(),
            item_values=parsed.choose_item_values(),
            time_span=parsed.time_span,
            report=parsed.report,
        )


def find_time_span(time: Array | None) -> Array:
    """The first and the last of these times, or an empty array if there is none."""
    given = np.zeros(0, np.int64) if time is None else time[time != NO_TIME]
    return np.array([given.min(), given.max()]) if len(given) else given
