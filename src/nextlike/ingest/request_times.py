"""Read `at`, the time of a request: one time for everyone, or a table with each user's."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from nextlike.data.events import NO_TIME, UNKNOWN
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.id_lists import is_nested
from nextlike.ingest.later_files import read_later, require_header
from nextlike.ingest.roles.clock import Clock
from nextlike.ingest.roles.time_columns import find_named_time
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary, as_texts
from nextlike.options import InlineText
from nextlike.parsing import names
from nextlike.parsing.cell_errors import BadCell, locate_errors
from nextlike.parsing.columns import describe_columns, find_column
from nextlike.parsing.findings import format_count, format_list, quote_short
from nextlike.parsing.table import NoRows, Table
from nextlike.parsing.times import AmbiguousDates, read_times
from nextlike.parsing.unix_times import EPOCH, EPOCH_FORMATS, POSITION
from nextlike.parsing.values import blank_missing, to_numpy
from nextlike.sources.paths import expand_path
from nextlike.sources.reading import Source, is_source, is_source_object
from nextlike.urls import get_scheme

_SHAPES = "Give one time, a mapping from user to time, or a file or frame of `user` and `time`."
_LATEST = np.iinfo(np.int64).max


class UserTimes(NamedTuple):
    """The rows of a table of users and times."""

    name: str  # of the table, for messages
    user: pa.Array  # ids as text
    time: Array  # NO_TIME for an empty cell

    def look_up(self, vocabulary: Vocabulary, users: Array) -> tuple[Array, list[str]]:
        """The time of each of the `users`, who are codes in `vocabulary`, or NO_TIME; and notes on what was assumed."""
        codes = vocabulary.codes(self.user)
        is_usable = (codes != UNKNOWN) & (self.time != NO_TIME)
        earliest = np.full(len(vocabulary), _LATEST)
        latest = np.full(len(vocabulary), NO_TIME)
        np.minimum.at(earliest, codes[is_usable], self.time[is_usable])
        np.maximum.at(latest, codes[is_usable], self.time[is_usable])
        earliest, latest = earliest[users], latest[users]

        is_missing = latest == NO_TIME
        outcomes = {
            f"with no time in {self.name} answered as without --at": users[is_missing],
            f"with several times in {self.name} answered at the earliest": users[earliest < latest],
        }
        notes = []
        for outcome, chosen in outcomes.items():
            if len(chosen):
                notes.append(f"{format_count(len(chosen), 'user')} {outcome}: {format_list(vocabulary.ids(chosen), 5)}")
        return np.where(is_missing, NO_TIME, earliest), notes


def require_times(schema: Schema, option: str) -> None:
    """Refuse an `option` that speaks of times, for a model whose log had none."""
    if not schema.clock.columns:
        raise NextlikeError(
            f"This model's log had no usable times, so {option} has nothing to compare with. "
            f"Leave out {option}, or fit on a log with a time column."
        )


def read_request_times(at: Any, schema: Schema) -> int | UserTimes:
    """Read `at` onto the scale of the events' times.

    Args:
        at: One time, as text, a number or a datetime; or a file, a frame, a mapping or pairs of user and time.
        schema: The training data's, by which times are read.
    """
    require_times(schema, "--at")
    if isinstance(at, str) and not isinstance(at, InlineText) and _names_file(at):
        return _read_file(at, schema)
    if isinstance(at, str | Real | Decimal | date | np.datetime64):
        return _read_one_time(at, schema.clock)
    if is_source(at):
        return _read_file(at, schema)
    return _read_entries(at, schema)


def _names_file(text: str) -> bool:
    """A folder does not count: a log that is kept by day has folders named like dates."""
    if get_scheme(text) is not None:
        return True
    path = expand_path(text)
    return os.path.exists(path) and not os.path.isdir(path)  # noqa: PTH110, PTH112  (Path raises on a long name)


def _read_one_time(at: Any, clock: Clock) -> int:
    try:
        [time] = _parse(as_texts([at]), clock)
    except BadCell as error:
        problem = error.problem
    else:
        if time != NO_TIME:
            return int(time)
        problem = _describe_spelling(clock)
    if isinstance(at, str) and not isinstance(at, InlineText):
        problem += " No file has that name either."
    raise NextlikeError(f"--at {quote_short(str(at))} {problem}")


def _parse(values: pa.Array, clock: Clock) -> Array:
    """Times spelled as in the log or as ISO 8601. The parser's own advice, `--time-format`, is only for `fit`."""
    time_format = clock.instant_format
    if time_format in EPOCH_FORMATS and clock.recent:
        time_format = EPOCH  # seconds will do for a log in milliseconds
    try:
        return read_times(blank_missing(values), time_format)
    except AmbiguousDates as error:
        raise BadCell(error.value, "could have the day or the month first. Write it as 2024-06-30.") from None
    except BadCell as error:
        raise BadCell(error.value, _describe_spelling(clock)) from None


def _describe_spelling(clock: Clock) -> str:
    if clock.instant_format == POSITION:
        return "is not a number, and this model's times are counters such as 1, 2, 3."
    if not clock.calendar:
        return "is not a time of day such as 14:05, which this model's times are."
    return "is not a time. Write it as 2024-06-30, as 2024-06-30T18:00:00Z, or as in the training log."


def _read_entries(at: Any, schema: Schema) -> UserTimes:
    if isinstance(at, pd.Series):
        at = list(at.items())
    elif isinstance(at, Mapping):
        at = [at] if set(at) == {"user", "time"} else list(at.items())
    if isinstance(at, bytes) or not isinstance(at, Iterable):
        raise NextlikeError(f"at cannot be a {type(at).__name__}. {_SHAPES}")
    pairs = [_as_pair(entry) for entry in at]
    users = as_texts([user for user, _ in pairs])
    times = as_texts([time for _, time in pairs])
    table = Table("at", {"user": users, "time": times}, True, lambda row: f"entry {row + 1}")
    return UserTimes(table.name, users, read_time_column(table, "time", schema.clock))


def _as_pair(entry: Any) -> Any:
    pair = (entry["user"], entry["time"]) if isinstance(entry, Mapping) and set(entry) == {"user", "time"} else entry
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    if not is_pair or any(is_nested(each) or is_source_object(each) for each in pair):
        raise NextlikeError(f"at holds {quote_short(str(entry))}, which is not one user and one time. {_SHAPES}")
    return pair


def _read_file(source: Source, schema: Schema) -> UserTimes:
    try:
        table = read_later(source, schema)
    except NoRows as empty:
        require_header(empty, schema.roles)
        return UserTimes(empty.name, as_texts([]), np.zeros(0, np.int64))
    user = _find_user_column(table, schema)
    table = table.only(np.flatnonzero(to_numpy(table.columns[user].is_valid())))
    return UserTimes(table.name, table.columns[user], _read_table_times(table, user, schema))


def _find_user_column(table: Table, schema: Schema) -> str:
    roles = schema.roles
    if not table.has_header:
        found = next(iter(table.columns)) if len(table.columns) == 2 else None
    else:
        trained_on = find_column(table.columns, roles.user) if roles.user and roles.has_header else None
        found = trained_on or next(iter(names.USER.among(table.columns)), None)
    if found is None:
        raise _make_columns_error(table, "users")
    return found


def _read_table_times(table: Table, user: str, schema: Schema) -> Array:
    """The times are in the log's own columns, in the only other column, or where a log's would be found."""
    clock = schema.clock
    others = [name for name in table.columns if name != user]
    has_log_columns = table.has_header and schema.roles.has_header and set(clock.columns) <= set(others)
    if has_log_columns and len(clock.columns) > 1:
        return clock.read(table)
    if has_log_columns:
        columns = clock.columns
    elif len(others) == 1:
        columns = others
    else:
        columns = _guess_time_columns(table, others)
    if len(columns) == 1:
        return read_time_column(table, columns[0], clock)
    return Clock.fit(table, columns, clock.instant_format).read(table)


def _guess_time_columns(table: Table, others: list[str]) -> list[str]:
    columns = find_named_time(table, others)
    if not columns:
        raise _make_columns_error(table, "times")
    return columns


def read_time_column(table: Table, name: str, clock: Clock) -> Array:
    with locate_errors(table, name) as column:
        return _parse(column, clock)


def _make_columns_error(table: Table, lacking: str) -> NextlikeError:
    return NextlikeError(
        f"--at finds no column of {lacking} in {table.name}. {describe_columns(table)} "
        "Give it the columns `user` and `time`."
    )
