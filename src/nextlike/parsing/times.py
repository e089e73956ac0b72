"""Detect the format of a column of times, and parse it as microseconds since 1970 UTC.

A time format is one of `FORMATS`, or a strptime pattern. A model stores it, to read later files the same way.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import DAY, NO_TIME
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.parsing import unix_times
from nextlike.parsing.cell_errors import BadCell, locate_errors, refuse_any
from nextlike.parsing.clocks import read_clocks
from nextlike.parsing.dates import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, WrittenDates, read_iso
from nextlike.parsing.distinct import factorize, spread
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.unix_times import COMPACT, EPOCH, EXCEL, PER_SECOND, POSITION
from nextlike.parsing.values import blank_missing, matches, to_numpy, try_cast

DATE = "date"  # written dates that leave no doubt about day and month, such as ISO 8601
CLOCK = "clock"  # a time of day alone
ORDERS = (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)
FORMATS = (*ORDERS, *PER_SECOND, EPOCH, EXCEL, COMPACT, POSITION, DATE, CLOCK)

_SYNONYMS = {"iso": DATE, "iso8601": DATE, "unix": EPOCH, "dmy": DAY_FIRST, "mdy": MONTH_FIRST, "ymd": YEAR_FIRST}
_SYNONYMS |= {"dayfirst": DAY_FIRST, "monthfirst": MONTH_FIRST, "yearfirst": YEAR_FIRST}
_SYNONYMS |= {"seconds": "s", "milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
_SAMPLE_ROWS = 1_000
_NEARLY_ALL = 0.9
_UNREADABLE = "is not a date or a time. Correct it, or give its spelling with --time-format, such as '%d/%m/%Y %H:%M'."


class AmbiguousDates(BadCell):
    """Dates that read equally well with the day first and with the month first."""


def detect_time_format(table: Table, name: str, given: str | None = None) -> str:
    """Find the format to pass to `parse_times`. Refuse dates whose order of day and month is ambiguous.

    Args:
        table: The table.
        name: Its column of times.
        given: The user's `--time-format`. It is checked and used in place of a guess.
    """
    if given is not None:
        return _check_given_format(given)
    with locate_errors(table, name) as column:
        return detect_format(blank_missing(column).drop_null(), name)


def parse_times(table: Table, name: str, time_format: str) -> Array:
    """Parse the column `name` as int64 microseconds, with NO_TIME where a value is missing. Refuse any other value.

    Example:
        parse_times(table, "date", detect_time_format(table, "date"))
    """
    with locate_errors(table, name) as column:
        return read_times(blank_missing(column), time_format)


def parse_instant(text: str, time_format: str) -> int:
    """Parse one time that the user typed, such as a split's cut-off, to compare it with a column in `time_format`."""
    values = pa.array([text.strip()], TEXT)
    return int(read_times(values, time_format)[0])


def is_calendar(time_format: str) -> bool:
    """Whether times in this format fall on dates, unlike a counter or a time of day."""
    return time_format != POSITION and not is_time_of_day(time_format)


def is_time_of_day(time_format: str) -> bool:
    """Whether this format has a time and no date."""
    if _is_pattern(time_format):
        return not re.search("%[YyGdmbBjcx]", time_format)
    return time_format == CLOCK


def looks_like_time(column: pa.Array) -> bool:
    """Whether a sample of the column is nearly all dates, times of day, or epochs of recent decades."""
    sample = _take_sample(blank_missing(column).drop_null())
    if len(sample) == 0:
        return False
    numbers = unix_times.read_time_numbers(sample)
    is_number = np.isfinite(numbers)
    if is_number.mean() >= _NEARLY_ALL:
        has_leading_zeros = matches(sample, "^0.").any()  # as ids have
        return not has_leading_zeros and unix_times.is_evidently_time(numbers[is_number])
    if matches(sample, r"\d").mean() < _NEARLY_ALL:
        return False
    dates = WrittenDates.split(sample)
    is_time = read_clocks(sample) != NO_TIME
    for order in ORDERS:
        is_time |= dates.to_instants(order) != NO_TIME
    return bool(is_time.mean() >= _NEARLY_ALL)


def detect_format(values: pa.Array, name: str) -> str:
    """`detect_time_format` for bare `values`, none of them missing. `name` is their column's."""
    if len(values) == 0 or read_iso(values) is not None:
        return DATE
    sample = _take_sample(values)
    if np.isfinite(unix_times.read_time_numbers(sample)).mean() > 0.5:
        numbers = unix_times.read_time_numbers(values)
        return unix_times.detect_numeric_format(numbers[np.isfinite(numbers)], name)
    if (read_clocks(sample) != NO_TIME).mean() > 0.5:
        return CLOCK
    values = pc.unique(values)
    return _detect_order(values, WrittenDates.split(values))


def read_times(column: pa.Array, time_format: str) -> Array:
    """`parse_times` for a bare column, whose missing values are null. It raises `BadCell`."""
    is_filled = to_numpy(column.is_valid())
    times = np.full(len(column), NO_TIME)
    if is_filled.any():
        read = _read_by_pattern if _is_pattern(time_format) else _read_by_name
        times[is_filled] = read(column.drop_null(), time_format)
    return times


def _is_pattern(time_format: str) -> bool:
    return "%" in time_format


def _check_given_format(given: str) -> str:
    if _is_pattern(given):
        return given
    word = given.strip().lower().replace("_", "-")
    time_format = _SYNONYMS.get(word, word)
    if time_format not in FORMATS:
        raise NextlikeError(
            f"--time-format {given!r} is not known. Give a pattern such as '%d/%m/%Y %H:%M', "
            f"or one of: {', '.join(FORMATS)}."
        )
    return time_format


def _take_sample(values: pa.Array) -> pa.Array:
    if len(values) <= _SAMPLE_ROWS:
        return values
    return values.take(np.linspace(0, len(values) - 1, _SAMPLE_ROWS).astype(int))


def _read_by_name(values: pa.Array, time_format: str) -> Array:
    """Parse values in one of `FORMATS`. Integers and ISO 8601 take a fast path."""
    integers = try_cast(values, pa.int64())
    if integers is not None:
        return _read_numbers(values, to_numpy(integers), time_format)
    iso_times = read_iso(values) if is_calendar(time_format) else None
    if iso_times is not None:
        return iso_times
    spellings, codes = factorize(values)
    if time_format == CLOCK:
        return _read_times_of_day(spellings)[codes]
    return _read_numbers_and_dates(spellings, time_format)[codes]


def _read_numbers_and_dates(values: pa.Array, time_format: str) -> Array:
    # A value with the marks of a date is not tried as a number, which saves a column of dates that work.
    may_be_number = ~matches(values, r"[:/]|\d-|[.].*[.]")
    numbers = unix_times.read_time_numbers(values.filter(may_be_number))
    is_finite = np.isfinite(numbers)
    is_number = np.zeros(len(values), dtype=bool)
    is_number[may_be_number] = is_finite

    times = np.full(len(values), NO_TIME)
    if not is_number.all():
        if time_format == POSITION:
            refuse_any(values, ~is_number, "is not a number, and the times here are counters such as 1, 2, 3.")
        times[~is_number] = _read_dates(values.filter(~is_number), time_format)
    if is_number.any():
        times[is_number] = _read_numbers(values.filter(is_number), numbers[is_finite], time_format)
    return times


def _read_numbers(values: pa.Array, numbers: Array, time_format: str) -> Array:
    unix_times.refuse_rounded(values, numbers)
    if time_format not in (*PER_SECOND, POSITION):
        time_format = _choose_numeric_format(values, numbers, time_format)
    if time_format != COMPACT:
        return unix_times.to_microseconds(values, numbers, time_format)
    digits, codes = factorize(unix_times.format_compact(numbers))
    instants = WrittenDates.split(digits).to_instants(YEAR_FIRST)
    times = spread(instants, codes, missing=NO_TIME)
    refuse_any(values, times == NO_TIME, _UNREADABLE)
    return times


def _choose_numeric_format(values: pa.Array, numbers: Array, time_format: str) -> str:
    """A format without a unit only says "a calendar time". Numbers that show their own format are read in that."""
    detected = unix_times.detect_numeric_format(numbers, name="date")
    if detected != POSITION and time_format != CLOCK:
        return detected
    if time_format in (EXCEL, COMPACT):
        return time_format
    problem = f"does not fit the time format {time_format!r}. Correct it, or name its unit with --time-format."
    raise BadCell(values[0].as_py(), problem)


def _read_times_of_day(values: pa.Array) -> Array:
    times = read_clocks(values)
    # A spreadsheet keeps a time of day as a date and time on its day zero.
    with_dates = WrittenDates.split(values).to_instants(YEAR_FIRST)
    times = np.where(times == NO_TIME, with_dates, times)
    refuse_any(values, times == NO_TIME, "is not a time of day such as 14:05. Correct it, or leave the cell empty.")
    return times % DAY


def _read_dates(values: pa.Array, time_format: str) -> Array:
    dates = WrittenDates.split(values)
    order = time_format if time_format in ORDERS else _detect_order(values, dates)
    times = dates.to_instants(order)
    problem = f"does not fit the order {order}, or {_UNREADABLE}" if order in ORDERS else _UNREADABLE
    refuse_any(values, times == NO_TIME, problem)
    return times


def _detect_order(values: pa.Array, dates: WrittenDates) -> str:
    """The order of day and month that reads the most values, or DATE if the order makes no difference."""
    times = {order: dates.to_instants(order) for order in ORDERS}
    valid_times = {order: times[order][times[order] != NO_TIME] for order in ORDERS}
    most_read = max(map(len, valid_times.values()))
    orders = [order for order in ORDERS if len(valid_times[order]) == most_read]
    if most_read and YEAR_FIRST in orders[1:]:
        # Nearly any 15/01/24 can be read as the year 2015, but a column read that way is scattered over decades.
        is_more_scattered = np.ptp(valid_times[YEAR_FIRST]) >= np.ptp(valid_times[orders[0]])
        if is_more_scattered:
            orders.remove(YEAR_FIRST)
    if len(orders) == 1:
        return orders[0]

    depends_on_order = np.any([times[order] != times[orders[0]] for order in orders], axis=0)
    if depends_on_order.any():
        options = " or ".join(f"--time-format {order}" for order in orders)
        problem = f"is ambiguous: no date in the column shows which part is the day. Give {options}."
        raise AmbiguousDates(values[int(depends_on_order.argmax())].as_py(), problem)
    return DATE


def _read_by_pattern(column: pa.Array, pattern: str) -> Array:
    values, codes = factorize(column)
    with_digits = pc.if_else(matches(values, r"\d"), values, None)  # pandas would read "now" from the clock
    try:
        parsed = pd.to_datetime(to_numpy(with_digits), format=pattern, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise NextlikeError(f"--time-format {pattern!r} is not a strptime pattern: {error}.") from None
    times = parsed.as_unit("us").tz_localize(None).to_numpy().astype(np.int64)
    is_unread = times == NO_TIME
    if not is_unread.any():
        if is_time_of_day(pattern):
            times %= DAY
        return times[codes]

    # A later file, or a time typed as an option, may be spelled another way.
    try:
        return _read_by_name(values, _find_nearest_format(pattern))[codes]
    except BadCell:
        problem = f"does not match the time format {pattern!r}. Correct it, or give another --time-format."
        raise BadCell(values[int(is_unread.argmax())].as_py(), problem) from None


def _find_nearest_format(pattern: str) -> str:
    """The one of `FORMATS` that has a strptime pattern's order of day and month."""
    if is_time_of_day(pattern):
        return CLOCK
    first_part = re.search("%([dmy])", pattern)
    if first_part is None or pattern.startswith("%Y"):
        return DATE
    return {"d": DAY_FIRST, "m": MONTH_FIRST, "y": YEAR_FIRST}[first_part[1]]
