"""What the training data holds, once every guess about it is made."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.events import NO_TIME, Events
from nextlike.data.fields import Array
from nextlike.io.cells.distinct import Distinct
from nextlike.io.features.catalogue import most_frequent
from nextlike.io.findings import Finding
from nextlike.io.forgotten import ForgottenUsers
from nextlike.io.ledger import Ledger
from nextlike.io.logs.account import Account
from nextlike.io.logs.owners import find_guests
from nextlike.io.logs.reader import Reading, blank_itemless_rows
from nextlike.io.logs.roles import Roles
from nextlike.io.schema import Schema
from nextlike.io.table import Table
from nextlike.io.vocabulary import Vocabulary


class FirstLook(NamedTuple):
    """The sample as read, before its feature columns are."""

    reading: Reading
    account: Account
    rows: Array
    time: Array | None


class Contents(NamedTuple):
    events: Events
    users: Vocabulary
    items: Vocabulary
    ledger: Ledger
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
        table, (reading, account, rows, time) = self.sample, look
        account.require_rows(table)
        events, titles = schema.with_fields(reading.events, table, rows), None
        if name := schema.roles.title:
            titles = most_frequent(Distinct.of(table.columns[name]).among(rows), events.item, len(reading.items))
        ledger = Ledger.of(table, schema, reading, rows).bounded()
        return Contents(events, reading.users, reading.items, ledger, titles, time_span(time), reading.findings)


def time_span(time: Array | None) -> Array:
    """The first and the last time given, or nothing."""
    given = np.zeros(0, np.int64) if time is None else time[time != NO_TIME]
    return np.array([given.min(), given.max()]) if len(given) else given
