"""A log as batches of rows. Each batch holds whole histories, so it can be read without the others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import pyarrow.compute as pc

from nextlike.data.events import SECOND
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.data_kind import LOG
from nextlike.ingest.logs.owners import find_guests
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.schema import Schema
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing


@dataclass(frozen=True)
class RowBatch:
    """Some rows of a log, in the log's order."""

    table: Table
    row_numbers: Array  # of each row in the whole log, from 0

    @classmethod
    def whole(cls, table: Table) -> Self:
        return cls(table, np.arange(len(table)))

    def row_times(self) -> Array:
        """Times for a log whose row order is its time order: one second a row."""
        return self.row_numbers.astype(np.int64) * SECOND

    def read_times(self, schema: Schema) -> Array | None:
        """Each row's time, or None if the data has no order. Row order stands in for absent time columns."""
        clock = schema.clock
        if clock.columns and all(name in self.table.columns for name in clock.columns):
            return clock.read(self.table)
        if clock.columns or schema.file_order:
            return self.row_times()
        return None


class BatchedLog(Protocol):
    """A training log, and the few facts that must be taken from all of its rows at once."""

    guests: list[str]  # the user ids that stand for visitors who are not signed in
    sample: RowBatch  # the first batch, on which formats and feature encoders are fitted
    outline: Table  # for messages: the log's name, and the line of each row number

    def count_labels(self) -> tuple[Table, Array | None]:
        """A table with every value of the label column, and how often each row counts (None for once)."""

    def later_batches(self) -> Iterator[RowBatch]:
        """The batches after the sample. May be called again."""


class SmallLog:
    """A log or a table that is held in memory as one batch."""

    def __init__(self, table: Table, roles: Roles) -> None:
        require_items(table, roles)
        self.outline = blank_itemless_rows(table, roles)
        self.sample = RowBatch.whole(self.outline)
        self.guests = []
        if roles.user:
            users = Distinct.of(self.outline.columns[roles.user])
            self.guests = find_guests(users.values, users.counts)

    def count_labels(self) -> tuple[Table, None]:
        return self.sample.table, None

    def later_batches(self) -> Iterator[RowBatch]:
        return iter(())


def require_items(table: Table, roles: Roles) -> None:
    """Refuse a log whose item column is empty."""
    if roles.kind != LOG or roles.item is None:
        return
    if blank_missing(table.columns[roles.item]).null_count == len(table):
        raise NextlikeError(
            f"Column {roles.item} of {table.name} is empty. Name the items' column with --item-col, "
            "or for a plain table its yes/no column with --label-col."
        )


def blank_itemless_rows(table: Table, roles: Roles) -> Table:
    """Blank every cell of the rows that have no item.

    This comes before any parsing: a row of totals has no item, and its time and rating would not parse.
    """
    if roles.kind != LOG or roles.item is None:
        return table
    has_item = blank_missing(table.columns[roles.item]).is_valid()
    if not has_item.false_count:
        return table
    columns = {name: pc.if_else(has_item, column, None) for name, column in table.columns.items()}
    return replace(table, columns=columns)
