"""A column of times: finding its format, and reading it as microseconds since 1970 UTC."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import DAY, NO_TIME
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.parsing import unix_times
from nextlike.parsing.cell_errors import BadCell, located, refuse_any
from nextlike.parsing.dates import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, WrittenDates, read_clocks, read_iso
from nextlike.parsing.distinct import distinct, spread
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.unix_times import COMPACT, EPOCH, EXCEL, PER_SECOND, POSITION
from nextlike.parsing.values import blank_missing, matches, to_numpy, try_cast

DATE = "date"  # written dates that leave no doubt about day and month, such as ISO 8601
CLOCK = "clock"
ORDERS = (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)
FORMATS = (*ORDERS, *PER_SECOND, EPOCH, EXCEL, COMPACT, POSITION, DATE, CLOCK)

_SYNONYMS = {"iso": DATE, "iso8601": DATE, "unix": EPOCH, "dmy": DAY_FIRST, "mdy": MONTH_FIRST, "ymd": YEAR_FIRST}
_SYNONYMS |= {"dayfirst": DAY_FIRST, "monthfirst": MONTH_FIRST, "yearfirst": YEAR_FIRST}
_SYNONYMS |= {"seconds": "s", "milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
_SAMPLE = 1_000
_MOSTLY = 0.9
_UNREADABLE = "is not a date or a time. Correct it, or give its spelling with --time-format, such as '%d/%m/%Y %H:%M'."


class AmbiguousDates(BadCell):
    """Dates that read equally well with the day first and with the month first."""


def detect_time_format(table: Table, name: str, given: str | None = None) -> str:
    """A format to store and to pass to `parse_times`: one of `FORMATS`, or a strptime pattern."""
    if given is not None:
        return _checked(given)
    with located(table, name) as column:
        return format_of(blank_missing(column).drop_null(), name)


def parse_times(table: Table, name: str, format: str) -> Array:
    """int64 microseconds, with NO_TIME where a value is missing."""
    with located(table, name) as column:
        return read_times(blank_missing(column), format)


def parse_instant(text: str, format: str) -> int:
    """One time typed by the user, such as a split's cut, on the scale of a column in this format."""
    return int(read_times(pa.array([text.strip()], TEXT), format)[0])


def is_calendar(format: str) -> bool:
    """Whether times in this format fall on dates, unlike a counter or a clock."""
    return format != POSITION and not is_time_of_day(format)


def is_time_of_day(format: str) -> bool:
    return format == CLOCK or ("%" in format and not re.search("%[YyGdmbBjcx]", format))


def looks_like_time(column: pa.Array) -> bool:
    """Whether a sample is nearly all dates, clock times, or epochs of recent decades. A counter is not."""
    sample = _sample(blank_missing(column).drop_null())
    if len(sample) == 0:
        return False
    counts = unix_times.read_counts(sample)
    numeric = np.isfinite(counts)
    if numeric.mean() >= _MOSTLY:
        return not matches(sample, "^0.").any() and unix_times.is_evidently_time(counts[numeric])
    if matches(sample, r"\d").mean() < _MOSTLY:
        return False
    dates = WrittenDates.cut(sample)
    readings = [read_clocks(sample), *(dates.instants(order) for order in ORDERS)]
    return bool(np.any([reading != NO_TIME for reading in readings], axis=0).mean() >= _MOSTLY)


def format_of(values: pa.Array, name: str) -> str:
    """The format of values of which none is missing."""
    if len(values) == 0 or read_iso(values) is not None:
        return DATE
    sample = _sample(values)
    if np.isfinite(unix_times.read_counts(sample)).mean() > 0.5:
        counts = unix_times.read_counts(values)
        return unix_times.numeric_format(counts[np.isfinite(counts)], name)
    if (read_clocks(sample) != NO_TIME).mean() > 0.5:
        return CLOCK
    values = pc.unique(values)
    return _order_of(values, WrittenDates.cut(values))


def read_times(column: pa.Array, format: str) -> Array:
    """As `parse_times`, for a column whose missing values are null."""
    given = to_numpy(column.is_valid())
    times = np.full(len(column), NO_TIME)
    if given.any():
        values = column.drop_null()
        times[given] = _read_pattern(values, format) if "%" in format else _read(values, format)
    return times


def _checked(given: str) -> str:
    word = given.strip().lower().replace("_", "-")
    format = given if "%" in given else _SYNONYMS.get(word, word)
    if "%" not in format and format not in FORMATS:
        raise NextlikeError(
            f"--time-format {given!r} is not known. Give a pattern such as '%d/%m/%Y %H:%M', "
            f"or one of: {', '.join(FORMATS)}."
        )
    return format


def _sample(values: pa.Array) -> pa.Array:
    return values if len(values) <= _SAMPLE else values.take(np.linspace(0, len(values) - 1, _SAMPLE).astype(int))


def _read(values: pa.Array, format: str) -> Array:
    whole = try_cast(values, pa.int64())
    if whole is not None:
        return _read_numeric(values, to_numpy(whole), format)
    if is_calendar(format) and (iso := read_iso(values)) is not None:
        return iso
    values, codes = distinct(values)
    if format == CLOCK:
        return _read_clocks(values)[codes]
    # Only a value of digits and marks is worth trying as a number, which spares a column of dates that work.
    numeric = ~matches(values, r"[:/]|\d-|[.].*[.]")
    counts = unix_times.read_counts(values.filter(numeric))
    numeric[numeric] = finite = np.isfinite(counts)
    times = np.full(len(values), NO_TIME)
    if not numeric.all():
        if format == POSITION:
            refuse_any(values, ~numeric, "is not a number, and the times here are counters such as 1, 2, 3.")
        times[~numeric] = _read_dates(values.filter(~numeric), format)
    if numeric.any():
        times[numeric] = _read_numeric(values.filter(numeric), counts[finite], format)
    return times[codes]


def _read_numeric(values: pa.Array, counts: Array, format: str) -> Array:
    unix_times.refuse_rounded(values, counts)
    if format not in (*PER_SECOND, POSITION):
        # These formats say "a calendar time", so numbers that show their own kind are read as that.
        found = unix_times.numeric_format(counts, "date")
        if format == CLOCK or (found == POSITION and format not in (EXCEL, COMPACT)):
            raise BadCell(
                values[0].as_py(),
                f"does not fit the time format {format!r}. Correct it, or name its unit with --time-format.",
            )
        format = format if found == POSITION else found
    if format != COMPACT:
        return unix_times.to_microseconds(values, counts, format)
    digits, codes = distinct(unix_times.compact_as_text(counts))
    times = spread(WrittenDates.cut(digits).instants(YEAR_FIRST), codes, NO_TIME)
    refuse_any(values, times == NO_TIME, _UNREADABLE)
    return times


def _read_clocks(values: pa.Array) -> Array:
    times = read_clocks(values)
    # A spreadsheet keeps a time of day as a date and time on its day zero.
    times = np.where(times == NO_TIME, WrittenDates.cut(values).instants(YEAR_FIRST), times)
    refuse_any(values, times == NO_TIME, "is not a time of day such as 14:05. Correct it, or leave the cell empty.")
    return times % DAY


def _read_dates(values: pa.Array, format: str) -> Array:
    dates = WrittenDates.cut(values)
    order = format if format in ORDERS else _order_of(values, dates)
    times = dates.instants(order)
    reading = f"does not fit the order {order}, or " if order in ORDERS else ""
    refuse_any(values, times == NO_TIME, reading + _UNREADABLE)
    return times


def _order_of(values: pa.Array, dates: WrittenDates) -> str:
    """The order of day and month that reads the most values, or DATE if it makes no difference."""
    readings = {order: dates.instants(order) for order in ORDERS}
    read = {order: times[times != NO_TIME] for order, times in readings.items()}
    most = max(len(times) for times in read.values())
    orders = [order for order in ORDERS if len(read[order]) == most]
    # Nearly any 15/01/24 can be read as the year 2015, but a column read that way is scattered over decades.
    if most and YEAR_FIRST in orders[1:] and np.ptp(read[YEAR_FIRST]) >= np.ptp(read[orders[0]]):
        orders.remove(YEAR_FIRST)
    if len(orders) == 1:
        return orders[0]
    differs = np.any([readings[order] != readings[orders[0]] for order in orders], axis=0)
    if differs.any():
        options = " or ".join(f"--time-format {order}" for order in orders)
        problem = f"is ambiguous: no date in the column shows which part is the day. Give {options}."
        raise AmbiguousDates(values[int(differs.argmax())].as_py(), problem)
    return DATE


def _read_pattern(column: pa.Array, pattern: str) -> Array:
    values, codes = distinct(column)
    with_digits = pc.if_else(matches(values, r"\d"), values, None)  # pandas would read "now" from the clock
    try:
        parsed = pd.to_datetime(to_numpy(with_digits), format=pattern, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise NextlikeError(f"--time-format {pattern!r} is not a strptime pattern: {error}.") from None
    times = parsed.as_unit("us").tz_localize(None).to_numpy().astype(np.int64)
    unread = times == NO_TIME
    if not unread.any():
        return (times % DAY if is_time_of_day(pattern) else times)[codes]
    try:
        return _read(values, _nearest_word(pattern))[codes]
    except BadCell:
        problem = f"does not match the time format {pattern!r}. Correct it, or give another --time-format."
        raise BadCell(values[int(unread.argmax())].as_py(), problem) from None


def _nearest_word(pattern: str) -> str:
    """The format that reads other spellings while keeping a pattern's order of day and month."""
    if is_time_of_day(pattern):
        return CLOCK
    leading = re.search("%([dmy])", pattern)
    if leading is None or pattern.startswith("%Y"):
        return DATE
    return {"d": DAY_FIRST, "m": MONTH_FIRST, "y": YEAR_FIRST}[leading[1]]
