"""Another system's lists, from a file of `--against`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nextlike.data.events import NO_TIME
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.dated_log import DatedLog, Period, format_day
from nextlike.ingest.later_files import read_later
from nextlike.ingest.request_times import read_time_column
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing import names
from nextlike.parsing.cell_errors import make_cell_error
from nextlike.parsing.columns import describe_columns, find_column
from nextlike.parsing.findings import format_list
from nextlike.parsing.numbers import is_numeric, parse_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.times import looks_like_time
from nextlike.sources.reading import Source

_RANK = names.Names(("rank position pos slot",))
_SCORE = names.Names(("score",))
_PERIOD = names.Names(("period week",))
_SENT = names.Names(("(?:sent|send|served|shown)(?:at|on|date|time)? at",))
_LARGEST_PERIOD_NUMBER = 9_999  # anything larger is a date, such as 20240630


@dataclass(frozen=True)
class SentLists:
    """The lists, with the codes of the `DatedLog`. An item that the log never names has code 0, and keeps its place."""

    name: str  # of the file
    rows: pd.DataFrame  # user, sent and item; each list's rows are in order of rank
    dated_by: str | None  # "time", "period", or None if one list serves all periods

    def select(self, period: Period) -> pd.DataFrame:
        """The `user`, `rank` and `item` of the lists that stood when the period began."""
        rows = self.rows
        if self.dated_by == "period":
            rows = rows[rows["sent"] == period.number]
        elif self.dated_by == "time":  # a later list could know what happened in the period
            rows = rows[rows["sent"] <= period.start]
            rows = rows[rows["sent"] == rows.groupby("user")["sent"].transform("max")]
        return rows.assign(rank=rows.groupby("user").cumcount() + 1)

    def count_sent_during(self, period: Period) -> int:
        """How many lists were sent after the period began, and so do not count for it."""
        if self.dated_by != "time":
            return 0
        during = self.rows[self.rows["sent"].between(period.start, period.end, inclusive="neither")]
        return len(during.drop_duplicates(["user", "sent"]))


def read_sent_lists(source: Source, log: DatedLog, periods: list[Period]) -> SentLists:
    """Read a table of user and item, perhaps with a rank or a score, and with a time or a period's number."""
    table = read_later(source, log.schema)
    user_column = _find_id_column(table, "user", log.schema.roles.user, names.USER)
    item_column = _find_id_column(table, "item", log.schema.roles.item, names.ITEM)
    others = [name for name in table.columns if name not in (user_column, item_column)]
    dated_by, sent = _read_sent(table, others, log, periods)
    rows = pd.DataFrame(
        {
            "user": _read_codes(table, user_column, "user", log.users),
            "sent": sent,
            "item": _read_codes(table, item_column, "item", log.items),
            "order": _read_order(table, others),
        }
    )
    rows = rows[rows["user"] > 0].sort_values("order", kind="stable")
    rows = rows[~rows.duplicated(["user", "sent", "item"]) | (rows["item"] == 0)]
    if _RANK.among(others):
        _refuse_shared_ranks(table, rows[rows["item"] > 0], _RANK.among(others)[0])
    return SentLists(table.name, rows.drop(columns="order"), dated_by)


def _find_id_column(table: Table, role: str, log_column: str | None, usual_names: names.Names) -> str:
    found = find_column(table.columns, log_column or role) or next(iter(usual_names.among(table.columns)), None)
    if found is None or not table.has_header:
        raise NextlikeError(
            f"--against finds no column of {role}s in {table.name}. {describe_columns(table)} "
            "Give it the columns `user` and `item`, and perhaps `rank` and `time`."
        )
    return found


def _read_codes(table: Table, column: str, role: str, known: Vocabulary) -> Array:
    codes = known.codes(table.columns[column])
    if not codes.any():
        raise NextlikeError(
            f"No {role} of {table.name} is in the log, whose {role}s are written like "
            f"{format_list(known.texts[:3].to_pylist())}. Give --against the ids as they stand in the log."
        )
    return codes


def _read_order(table: Table, others: list[str]) -> Array:
    """Sort keys: the rank, or else the score from the highest, or else the order of the rows."""
    for usual_names, sign in ((_RANK, 1), (_SCORE, -1)):
        for column in usual_names.among(others):
            numbers = parse_numbers(table, column)
            _refuse_blanks(table, column, np.isnan(numbers))
            return sign * numbers
    return np.arange(len(table))


def _read_sent(table: Table, others: list[str], log: DatedLog, periods: list[Period]) -> tuple[str | None, Array]:
    """What dates the lists, and each row's time or period."""
    clock = log.schema.clock
    dates = [name for name in others if not is_numeric(table.columns[name]) and looks_like_time(table.columns[name])]
    like_the_log = [name for name in others if [name] == clock.columns]
    candidates = [*_PERIOD.among(others), *_SENT.among(others), *like_the_log, *names.TIME.among(others), *dates]
    if not candidates:
        return None, np.zeros(len(table), np.int64)

    column = candidates[0]
    if column in _PERIOD and is_numeric(table.columns[column]):
        numbers = parse_numbers(table, column)
        _refuse_blanks(table, column, np.isnan(numbers))
        if numbers.max() <= _LARGEST_PERIOD_NUMBER:
            is_wrong = ~np.isin(numbers, [period.number for period in periods])
            problem = (
                f"is no period. Number them from 1, the earliest, to {len(periods)}; or give the dates of sending."
            )
            if is_wrong.any():
                raise make_cell_error(table, column, int(is_wrong.argmax()), problem)
            return "period", numbers.astype(np.int64)
    time = read_time_column(table, column, clock)
    _refuse_blanks(table, column, time == NO_TIME)
    if time.min() > periods[-1].start:
        raise NextlikeError(
            f"The earliest list of {table.name} is of {format_day(time.min())}, after the last period began at 00:00 "
            f"on {periods[-1].first_day}. A period is judged on lists from before it, so give earlier ones."
        )
    return "time", time


def _refuse_blanks(table: Table, column: str, is_blank: Array) -> None:
    if is_blank.any():
        place = table.place(int(is_blank.argmax()))
        raise NextlikeError(f"{table.name}, {place}, has no {column}. Fill the cell, or remove the row.")


def _refuse_shared_ranks(table: Table, rows: pd.DataFrame, column: str) -> None:
    """They are the sign of several lists with nothing to tell them apart."""
    shared = rows.index[rows.duplicated(["user", "sent", "order"])]
    if len(shared):
        problem = "is the rank of another item of that user's. If they are two lists, add a column `time` or `period`."
        raise make_cell_error(table, column, int(shared.min()), problem)
