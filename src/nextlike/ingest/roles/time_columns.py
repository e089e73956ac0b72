"""Find the columns that say when an event happened."""

import re

from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command
from nextlike.ingest.roles.cell_tests import holds_numbers
from nextlike.parsing import names
from nextlike.parsing.columns import find_column, require_column, sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import mark_firsts, number_groups
from nextlike.parsing.table import Table
from nextlike.parsing.times import looks_like_time

_TIME_WORD = re.compile("time|date|stamp|zeit|datum|fecha|data|when|^(at|on|ts|dt)$")
_TIME_OF_DAY = r"(?i)^(1899-12-3[01][ T])?\d\d?:\d\d(:[\d.]+)?\s*([ap]\.?m\.?)?$"  # 1899 is Excel's day 0
_FINER_THAN_A_DAY = r"[1-9]\d?:\d\d|:0?[1-9]|^\d{9,}(\.\d+)?$"


def parse_time_option(table: Table, option: str) -> list[str]:
    """The columns that `--time-col` names: one, or several joined by + or a comma."""
    parts = [option] if find_column(table.columns, option) else re.split("[+,]", option)
    return [require_column(table, part, "--time-col") for part in parts]


def guess_log_time(table: Table, free: list[str], user: str | None, command: Command) -> list[str]:
    """The `free` columns that add up to the time: a date with its time of day, a date's parts, or a counter."""
    candidates = _TimeCandidates(table, free)
    if candidates.named_dates or candidates.date_parts:
        return candidates.choose_date()
    # Counters, and cells that should be times and are not, which the reader of times then reports.
    named = names.TIME.among(candidates.others)
    if named:
        return candidates.add_time_of_day(named[0])
    dates = candidates.dates
    if len(dates) > 1 and table.has_header:
        raise NextlikeError(
            f"{table.name} has several columns of dates: {', '.join(dates)}. "
            f"Say which holds the time of the event, for example{command.format_with(time_col=dates[0])}"
        )
    return candidates.choose_date() or _find_position_column(table, candidates.others, user)


def guess_table_time(table: Table, free: list[str]) -> list[str]:
    """A table needs a time only for its split, so any date will do, and a counter is just a feature."""
    return _TimeCandidates(table, free).choose_date()


class _TimeCandidates:
    """The filled columns among `free`, sorted by what they could give to the time."""

    def __init__(self, table: Table, free: list[str]) -> None:
        filled = [name for name in free if len(sample_values(table.columns[name]))]
        self.table = table
        self.times_of_day = [
            name for name in filled if sample_values(table.columns[name]).share_matching(_TIME_OF_DAY) > 0.9
        ]
        self.others = [name for name in filled if name not in self.times_of_day]
        self.dates = [name for name in self.others if not names.is_other_date(name) and _holds_dates(table, name)]
        self.named_dates = names.TIME.among(self.dates)
        self.date_parts = [] if self.named_dates else _find_date_parts(self.others)

    def choose_date(self) -> list[str]:
        """The columns of the likeliest date and its time of day, if there is a date."""
        if self.date_parts:
            return self.date_parts + names.CLOCK.among(self.times_of_day)[:1]
        dates = self.named_dates or self.dates
        return self.add_time_of_day(dates[0]) if dates else []

    def add_time_of_day(self, time: str) -> list[str]:
        if sample_values(self.table.columns[time]).share_matching(_FINER_THAN_A_DAY) > 0:
            return [time]
        rest = [name for name in self.others if name != time and name not in self.dates]
        return [time, *_find_time_of_day(self.table, rest, self.times_of_day)]


def numbers_each_users_rows(table: Table, name: str, user: str) -> bool:
    """Whether the column holds whole numbers, none of which a user has twice."""
    cells = Distinct.of(table.columns[name])
    if cells.share_matching(r"^\d+$") < 1:
        return False
    pairs = number_groups(Distinct.of(table.columns[user]).index, cells.index)
    return bool(mark_firsts(pairs).all())


def _holds_dates(table: Table, name: str) -> bool:
    """A number can be an id as well as an epoch, so it needs a name that speaks of time."""
    has_time_name = name in names.TIME or any(map(_TIME_WORD.search, names.split_words(name)))
    return (has_time_name or not holds_numbers(table, name)) and looks_like_time(table.columns[name])


def _find_date_parts(free: list[str]) -> list[str]:
    """Year, month and day, and as many finer parts as follow."""
    parts = []
    for usual_names in names.DATE_PARTS.values():
        found = usual_names.among(free)
        if not found:
            break
        parts.append(found[0])
    return parts if len(parts) >= 3 else []


def _find_time_of_day(table: Table, free: list[str], times_of_day: list[str]) -> list[str]:
    """What to add to a date: a column such as 14:05, or hours and minutes, or an offset."""
    named = names.CLOCK.among(times_of_day) or names.TIME.among(times_of_day)
    if named:
        return named[:1]
    numbers = [name for name in free if holds_numbers(table, name)]
    parts = []
    for part in ("hour", "minute", "second"):
        parts += names.DATE_PARTS[part].among(numbers)[:1]
    return parts or names.OFFSET.among(numbers)[:1]


def _find_position_column(table: Table, free: list[str], user: str | None) -> list[str]:
    if user is None:
        return []
    return [name for name in names.POSITION.among(free) if numbers_each_users_rows(table, name, user)][:1]
