"""A log that is cut by time while it is still text, so that reading one part learns nothing from a later one."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nextlike.data.events import DAY, LATEST, NO_TIME
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.data_kind import LOG
from nextlike.ingest.dataset import read_as_text
from nextlike.ingest.logs.batches import blank_itemless_rows
from nextlike.ingest.logs.owners import read_ids
from nextlike.ingest.options import Command
from nextlike.ingest.roles.clock import Clock
from nextlike.ingest.schema import Schema
from nextlike.ingest.side_files import find_id_column
from nextlike.ingest.stored_log import find_plausible_end
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.findings import format_count
from nextlike.parsing.table import Table


class Period(NamedTuple):
    """Whole days. Number 0 is all that comes before the first period."""

    number: int
    start: int
    end: int  # the first moment after it

    @property
    def first_day(self) -> str:
        return format_day(self.start)

    @property
    def last_day(self) -> str:
        return format_day(self.end - 1)

    def __str__(self) -> str:
        return f"period {self.number} ({self.first_day} to {self.last_day})"


class TimedRows(NamedTuple):
    table: Table
    time: Array  # from when each row is known; NO_TIME for never

    def find(self, period: Period) -> Array:
        """The indices of the period's rows."""
        return np.flatnonzero((self.time >= period.start) & (self.time < period.end))

    def select(self, period: Period) -> Table | None:
        """The period's rows, if it has any."""
        rows = self.find(period)
        return self.table.only(rows) if len(rows) else None


@dataclass(frozen=True)
class DatedLog:
    """What is here comes from all rows. It cuts the log and checks other inputs, and no model is given it."""

    rows: TimedRows
    schema: Schema  # only the roles and the clock
    users: Vocabulary
    items: Vocabulary
    features: dict[str, TimedRows]  # by "item" and "user". A row is known from its id's first row in the log.

    def cut(self, count: int, days: int) -> list[Period]:
        """The past, and then `count` periods, of which the last ends with the log's last plausible day."""
        times = self.rows.time[self.rows.time != NO_TIME]
        times = times[times <= find_plausible_end(times)]
        first_day, last_day = int(times.min()) // DAY, int(times.max()) // DAY
        days_covered = last_day - first_day + 1
        days_needed = (count + 1) * days
        if days_covered < days_needed:
            raise NextlikeError(
                f"{self.rows.table.name} covers {format_count(days_covered, 'day')}, from {format_day(times.min())} to "
                f"{format_day(times.max())}. A backtest of {format_count(count, 'period')} of "
                f"{format_count(days, 'day')} needs {days_needed:,}, with one period before them to learn from. "
                "Lower --periods or --days, or give a longer log."
            )
        starts = [(last_day + 1 - (count - index) * days) * DAY for index in range(count)]
        past = Period(0, first_day * DAY, starts[0])
        return [past, *(Period(index + 1, start, start + days * DAY) for index, start in enumerate(starts))]


def format_day(time: int) -> str:
    return str(np.datetime64(int(time) // DAY, "D"))


def read_dated_log(command: Command) -> DatedLog:
    """Read a log of named users with dates, and refuse any other data."""
    table, roles, feature_tables = read_as_text(command)
    if roles.kind != LOG or roles.user is None:
        raise NextlikeError(
            f"A backtest needs a log of users, items and dates, and {table.name} has no column of "
            f"{'users' if roles.item else 'items'} with several events each. Name them with --user-col and --item-col."
        )
    with_items = blank_itemless_rows(table, roles)
    clock = Clock.fit(with_items, roles.time, command.options.time_format)
    time = clock.read(with_items) if clock.calendar else np.full(len(table), NO_TIME)
    if command.options.file_order or (time == NO_TIME).all():
        raise NextlikeError(
            f"A backtest cuts the log into periods of days, and {table.name} has no dates. Name their column with "
            "--time-col, and leave out --file-order. `nextlike compare` judges models on a log without dates."
        )

    vocabularies, features = {}, {}
    for role, column in (("user", roles.user), ("item", roles.item)):
        vocabularies[role], codes = Vocabulary().encode(read_ids(with_items, column))
        if role in feature_tables:
            first_times = np.full(len(vocabularies[role]), LATEST)
            is_dated = (time != NO_TIME) & (codes > 0)
            np.minimum.at(first_times, codes[is_dated], time[is_dated])
            features[role] = _date_features(feature_tables[role], role, str(column), vocabularies[role], first_times)
    schema = Schema(roles, clock, rule=None, file_order=False, encoding=command.options.encoding, guests=[])
    rows = TimedRows(replace(table, typed=None), time)
    return DatedLog(rows, schema, vocabularies["user"], vocabularies["item"], features)


def _date_features(table: Table, role: str, log_column: str, known: Vocabulary, first_times: Array) -> TimedRows:
    key = find_id_column(table, role, log_column, known)
    if key is None:
        raise NextlikeError(
            f"No id in {table.name} matches the log's {role}s. "
            f"Give --{role}-features a file that has those ids in a column named {log_column}."
        )
    return TimedRows(table, first_times[known.codes(table.columns[key])])
