"""What the training data holds, once every guess about it is made."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.events import NO_TIME, Events
from nextlike.data.fields import Array
from nextlike.ingest.catalogue.catalogue import most_frequent
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.logs.dedup import DedupIndex
from nextlike.ingest.logs.owners import find_guests
from nextlike.ingest.logs.reader import Reading, blank_itemless_rows
from nextlike.ingest.logs.report import IngestReport
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding
from nextlike.parsing.table import Table


class FirstLook(NamedTuple):
    """The sample as read, before its feature columns are."""

    reading: Reading
    report: IngestReport
    rows: Array
    time: Array | None


class Contents(NamedTuple):
    events: Events
    users: Vocabulary
    items: Vocabulary
    dedup: DedupIndex
    titles: pa.Array | None  # one an item code
    span: Array
    findings: list[Finding]


class WholeLog:
    """A log or a table that is held in memory, and so is its own sample."""

    def __init__(self, table: Table, roles: Roles) -> None:
        self.sample = blank_itemless_rows(table, roles)
        self.guests = []
        if roles.user:
            users = Distinct.of(self.sample.columns[roles.user])
            self.guests = find_guests(users.values, users.counts)

    def labels(self) -> tuple[Table, None]:
        return self.sample, None

    def contents(self, schema: Schema, look: FirstLook, forgotten: ForgottenUsers) -> Contents:
        """The first look was of the whole log, so it has already left out the `forgotten`."""
        table, (reading, report, rows, time) = self.sample, look
        report.require_rows(table)
        events, titles = schema.with_fields(reading.events, table, rows), None
        if name := schema.roles.title:
            titles = most_frequent(Distinct.of(table.columns[name]).among(rows), events.item, len(reading.items))
        dedup = DedupIndex.of(table, schema, reading, rows).bounded()
        return Contents(events, reading.users, reading.items, dedup, titles, time_span(time), reading.findings)


def time_span(time: Array | None) -> Array:
    """The first and the last time given, or nothing."""
    given = np.zeros(0, np.int64) if time is None else time[time != NO_TIME]
    return np.array([given.min(), given.max()]) if len(given) else given
