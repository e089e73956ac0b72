"""Read each row's time, from one column or several."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from nextlike.data.events import DAY, NO_TIME, SECOND
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.parsing import names
from nextlike.parsing.cell_errors import make_cell_error
from nextlike.parsing.clocks import HOUR, MINUTE, detect_digit_clock, read_digit_clocks
from nextlike.parsing.columns import sample_values
from nextlike.parsing.dates import MONTHS, compute_midnights
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.numbers import is_numeric, parse_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.times import DATE, detect_time_format, is_calendar, is_time_of_day, parse_instant, parse_times
from nextlike.parsing.unix_times import EPOCH_FORMATS, are_recent, lack_digits
from nextlike.parsing.values import blank_missing, to_numpy

_DATE_PARTS = ("year", "month", "day")
_UNITS = {"hour": HOUR, "minute": MINUTE, "second": SECOND, "millisecond": 1000, "microsecond": 1}
_LIMITS = {"year": 9999, "month": 12, "day": 31}
_MAX_OFFSET = 2**60  # microseconds, so that no sum overflows


@dataclass(frozen=True)
class Clock:
    """A row's time is the sum of its columns."""

    formats: dict[str, str] = field(default_factory=dict)  # columns that hold a date, a time of day or a counter
    parts: dict[str, str] = field(default_factory=dict)  # columns of plain numbers: "year", "hour", "millisecond"...
    recent: bool = False  # the training file had epochs, of recent decades

    @classmethod
    def fit(cls, table: Table, columns: list[str], time_format: str | None) -> Self:
        """Detect each column's format or unit. `time_format` is the user's, for the first column."""
        clock = cls()
        for name in columns:
            part = next((part for part, spellings in names.DATE_PARTS.items() if name in spellings), None)
            numeric = len(columns) > 1 and is_numeric(table.columns[name])
            digits = detect_digit_clock(sample_values(table.columns[name]).values) if numeric else None
            most = _LIMITS["day"] if part == "day" and name == columns[0] and len(columns) == 2 else 9999
            if part and len(columns) > 1 and (part == "month" or (numeric and _find_largest(table, name) <= most)):
                clock.parts[name] = part
            elif clock.columns and digits:
                clock.parts[name] = digits
            elif clock.columns and numeric:
                # An offset into the day: the coarsest unit in which it fits.
                largest = _find_largest(table, name)
                fitting = (unit for unit in ("second", "millisecond") if largest * _UNITS[unit] <= DAY)
                clock.parts[name] = next(fitting, "microsecond")
            else:
                clock.formats[name] = detect_time_format(table, name, None if clock.columns else time_format)
        dates = [name for name, form in clock.formats.items() if not is_time_of_day(form)]
        date_parts = set(_DATE_PARTS).intersection(clock.parts.values())
        if len(dates) + bool(date_parts) > 1 or (date_parts and "year" not in date_parts):
            raise NextlikeError(
                f"The columns {' and '.join(columns)} of {table.name} do not add up to one time. "
                "Give --time-col one column, a date and a time of day, or a year, month and day."
            )
        epoch_columns = [name for name, form in clock.formats.items() if form in EPOCH_FORMATS]
        recent = any(are_recent(parse_times(table, name, clock.formats[name])) for name in epoch_columns)
        return replace(clock, recent=recent)

    @property
    def columns(self) -> list[str]:
        return [*self.formats, *self.parts]

    @property
    def calendar(self) -> bool:
        return "year" in self.parts.values() or any(map(is_calendar, self.formats.values()))

    def read(self, table: Table) -> Array:
        """Microseconds; `NO_TIME` where a part is missing, or an epoch lacks digits."""
        terms = [self._read_column(table, name) for name in self.formats]
        date_columns = {part: name for name, part in self.parts.items() if part in _DATE_PARTS}
        if date_columns:
            terms.append(_read_dates(table, date_columns))
        terms += [self._read_offsets(table, name) for name, part in self.parts.items() if part not in _DATE_PARTS]
        if len(terms) == 1:
            return terms[0]
        is_incomplete = np.equal(terms, NO_TIME).any(axis=0)
        return np.where(is_incomplete, NO_TIME, np.sum(terms, axis=0))

    @property
    def instant_format(self) -> str:
        """The format of a whole time that is given as one value."""
        dated = (form for form in self.formats.values() if not (self.calendar and is_time_of_day(form)))
        return next(dated, DATE)

    def _read_column(self, table: Table, name: str) -> Array:
        times = parse_times(table, name, self.formats[name])
        if self.formats[name] in EPOCH_FORMATS and (self.recent or are_recent(times)):
            times[lack_digits(times)] = NO_TIME
        return times

    def _read_offsets(self, table: Table, name: str) -> Array:
        part = self.parts[name]
        numbers = parse_numbers(table, name)
        _refuse_any(table, np.abs(numbers) > _MAX_OFFSET / _UNITS.get(part, SECOND), name, "time within a day")
        if part in _UNITS:
            offsets = numbers * _UNITS[part]
        else:
            # A counter of days has steps of a second, and the time of day must fit into one.
            offsets = read_digit_clocks(numbers, part) / (1 if self.calendar else DAY // SECOND)
        return np.where(np.isnan(offsets), NO_TIME, np.nan_to_num(offsets).astype(np.int64))

    def find_broken(self, table: Table, time: Array) -> Array:
        """The rows that `read` gave no `time`, though none of its cells is empty."""
        broken = time == NO_TIME
        rows = np.flatnonzero(broken)
        if not len(rows):
            return broken
        for name in self.columns:
            broken[rows] &= to_numpy(blank_missing(table.columns[name].take(rows)).is_valid())
        return broken

    def instant(self, text: str) -> int:
        return parse_instant(text, self.instant_format)


def _find_largest(table: Table, name: str) -> float:
    return float(np.nanmax(parse_numbers(table, name), initial=0))


def _read_dates(table: Table, columns: dict[str, str]) -> Array:
    """Midnights, from the `columns` of a year, and perhaps of a month and a day."""
    parts = np.array(
        [
            _read_date_part(table, columns[part], part) if part in columns else np.ones(len(table))
            for part in _DATE_PARTS
        ]
    )
    missing = np.isnan(parts).any(axis=0)
    days = compute_midnights(*np.where(missing, 1, parts).astype(np.int64))
    _refuse_any(table, days == NO_TIME, columns.get("day", ""), "day of that month")
    return np.where(missing, NO_TIME, days)


def _read_date_part(table: Table, name: str, part: str) -> Array:
    cells = Distinct.of(table.columns[name])
    if part == "month" and not is_numeric(cells.values):
        months = [MONTHS.get(text.casefold().rstrip("."), 0) for text in cells.values.to_pylist()]
        numbers = cells.spread(np.array(months, float), np.nan)
    else:
        numbers = parse_numbers(table, name)
    if part == "year":
        numbers = np.where(numbers < 100, numbers + np.where(numbers < 69, 2000, 1900), numbers)
    _refuse_any(table, (numbers < 1) | (numbers > _LIMITS[part]), name, part)
    return numbers


def _refuse_any(table: Table, wrong: Array, name: str, what: str) -> None:
    if wrong.any():
        problem = f"is no {what}. Correct it, or choose other columns with --time-col."
        raise make_cell_error(table, name, int(wrong.argmax()), problem)
