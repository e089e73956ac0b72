"""Find the columns that say when an event happened."""

import re
from contextlib import suppress

import numpy as np

from nextlike.data.events import DAY, NO_TIME, SECOND
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.doubt import Doubt
from nextlike.ingest.roles.cell_tests import holds_numbers
from nextlike.ingest.roles.profile import NEARLY_ALL, Profile
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing import names
from nextlike.parsing.clocks import HOUR, MINUTE, detect_digit_clock
from nextlike.parsing.columns import find_column, require_column, sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import mark_firsts, number_groups
from nextlike.parsing.table import Table
from nextlike.parsing.times import detect_time_format, looks_like_time, parse_times

_TIME_WORD = re.compile("time|date|stamp|zeit|datum|fecha|data|when|^(at|on|t|ts|dt|ms|utc|unix|epoch)$")
_TIME_OF_DAY = r"(?i)^(1899-12-3[01][ T])?\d\d?:\d\d(:[\d.]+)?\s*([ap]\.?m\.?)?$"  # 1899 is Excel's day 0
_FINER_THAN_A_DAY = r"[1-9]\d?:\d\d|:0?[1-9]|^\d{9,}(\.\d+)?$"
_ZONE_MARGIN = 14 * HOUR  # a local date may be so far from UTC
_COMPARED_ROWS = 5_000


def parse_time_option(table: Table, option: str) -> list[str]:
    """The columns that `--time-col` names: one, or several joined by + or a comma."""
    parts = [option] if find_column(table.columns, option) else re.split("[+,]", option)
    return [require_column(table, part, "--time-col") for part in parts]


def guess_log_time(profile: Profile, roles: Roles, free: list[str]) -> list[str]:
    """The `free` columns that add up to the time: a date with its time of day, a date's parts, or a named counter."""
    candidates = _TimeCandidates(profile.table, free)
    if candidates.date_parts:
        return candidates.choose_date()
    dates = [name for name in candidates.dates if _could_time_events(profile, roles, name, candidates.dates)]
    named_dates = names.TIME.among(dates) or ([] if dates else candidates.named_dates)
    dates = dates or candidates.dates
    if named_dates:
        return candidates.choose_finest(named_dates[0], dates)
    # Counters, and cells that should be times and are not, which the reader of times then reports.
    named = [name for name in names.TIME.among(candidates.others) if name not in candidates.dates]
    # A time of day alone, such as `1631`, belongs to a count of days.
    named = [name for name in named if not (names.DAY_COUNTER.among(free) and find_digit_clock(profile.table, [name]))]
    if named:
        return candidates.add_time_of_day(named[0])
    if len(dates) > 1 and profile.table.has_header:
        return candidates.choose_finest(_choose_earliest(profile, dates), dates)
    return candidates.add_time_of_day(dates[0]) if dates else []


def _could_time_events(profile: Profile, roles: Roles, name: str, dates: list[str]) -> bool:
    """Not a date that most rows lack, nor one that belongs to the user or the item, such as the day it was added."""
    if profile.is_mostly_blank(name):
        return False
    if len(dates) == 1 or profile.is_tiny:
        return True
    for owner in filter(None, (roles.user, roles.item)):
        if profile.determines(owner, name) and any(profile.varies_within(owner, other) for other in dates):
            return False
    return True


def _choose_earliest(profile: Profile, dates: list[str]) -> str:
    """An order is placed before it is approved or paid. Refuses unless one column always comes first."""
    times = _read_times(profile.table, dates)
    for name, time in times.items():
        comes_first = all(_comes_first(time, other) for other in times.values())
        if comes_first and len(times) == len(dates) and not profile.is_tiny:
            return name
    question = f"{profile.table.name} has several columns of dates: {', '.join(dates)}."
    raise Doubt(question, [{"time_col": name} for name in dates], "Say which holds the time of the event")


def _comes_first(time: Array, other: Array) -> bool:
    is_later = (other != NO_TIME) & ((time == NO_TIME) | (time > other))
    return bool(is_later.mean() <= 1 - NEARLY_ALL)


def _read_times(table: Table, columns: list[str]) -> dict[str, Array]:
    """The times of some rows, for each of the columns that can be read without an option."""
    table = table.only(np.arange(0, len(table), len(table) // _COMPARED_ROWS + 1))
    times = {}
    for name in columns:
        with suppress(NextlikeError):
            times[name] = parse_times(table, name, detect_time_format(table, name))
    return times


def _measure_resolution(time: Array) -> int:
    return next((unit for unit in (DAY, HOUR, MINUTE) if not (time[time != NO_TIME] % unit).any()), SECOND)


def _refines(fine: Array, coarse: Array) -> bool:
    """Whether `fine` gives the same times as `coarse`, in smaller units."""
    unit = _measure_resolution(coarse)
    given = coarse != NO_TIME
    if _measure_resolution(fine) >= unit or not given.any() or (fine[given] == NO_TIME).any():
        return False
    margin = _ZONE_MARGIN if unit == DAY else 0
    delay = fine[given] - coarse[given]
    return bool(((delay >= -margin) & (delay < unit + margin)).mean() >= NEARLY_ALL)


def find_named_time(table: Table, free: list[str]) -> list[str]:
    """For a file that is no log: the columns with a time's usual names, or else its only date."""
    candidates = _TimeCandidates(table, free)
    if candidates.named_dates or candidates.date_parts:
        return candidates.choose_date()
    found = names.TIME.among(candidates.others)[:1] or candidates.dates
    return candidates.add_time_of_day(found[0]) if len(found) == 1 else []


def guess_table_time(table: Table, free: list[str]) -> list[str]:
    """A table needs a time only for its split, so any date will do, and a counter is just a feature."""
    return _TimeCandidates(table, free).choose_date()


class _TimeCandidates:
    """The filled columns among `free`, sorted by what they could give to the time."""

    def __init__(self, table: Table, free: list[str]) -> None:
        filled = [name for name in free if len(sample_values(table.columns[name]))]
        self.table = table
        self.times_of_day = [name for name in filled if is_time_of_day_column(table, name)]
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

    def choose_finest(self, date: str, dates: list[str]) -> list[str]:
        """The `date` with its time of day, or another of `dates` that gives the same times more finely."""
        columns = self.add_time_of_day(date)
        if len(dates) == 1 or columns[-1] in self.times_of_day:
            return columns
        times = _read_times(self.table, dates)
        finer = [name for name in times if date in times and _refines(times[name], times[date])]
        return [min(finer, key=lambda name: _measure_resolution(times[name]))] if finer else columns

    def add_time_of_day(self, time: str) -> list[str]:
        if has_time_of_day(self.table, time):
            return [time]
        rest = [name for name in self.others if name != time and name not in self.dates]
        return [time, *_find_time_of_day(self.table, rest, self.times_of_day)]


def is_time_of_day_column(table: Table, name: str) -> bool:
    return sample_values(table.columns[name]).share_matching(_TIME_OF_DAY) > 0.9


def has_time_of_day(table: Table, name: str) -> bool:
    return sample_values(table.columns[name]).share_matching(_FINER_THAN_A_DAY) > 0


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
    return parts or find_digit_clock(table, numbers) or names.OFFSET.among(numbers)[:1]


def find_digit_clock(table: Table, free: list[str]) -> list[str]:
    """The column of times of day such as `1631`, or none."""
    named = names.CLOCK.among(free)
    return [name for name in named if detect_digit_clock(sample_values(table.columns[name]).values)][:1]
