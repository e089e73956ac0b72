"""Parse times written as numbers: Unix epochs, spreadsheet days, `yyyymmdd`, and plain counters."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import DAY, NO_TIME, SECOND
from nextlike.data.fields import Array
from nextlike.parsing.cell_errors import refuse_any
from nextlike.parsing.numbers import NumberStyle, read_numbers
from nextlike.parsing.table import TEXT
from nextlike.parsing.values import matches, to_numpy, try_cast

EPOCH = "epoch"  # since 1970, in a unit that the numbers' size shows
EXCEL = "excel"  # days since 1900
POSITION = "position"  # a counter, which only orders the events
COMPACT = "yyyymmdd"  # perhaps followed by hh, hhmm or hhmmss
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
EPOCH_FORMATS = (EPOCH, *PER_SECOND)

# A number is usually a time only if it falls between 1990 and 2050.
_EXCEL_1970 = 25_569
_EXCEL_1990 = 32_874
_EXCEL_2050 = 54_789
_SECONDS_1990 = 631_152_000
_SECONDS_2050 = 2_524_608_000
_SECONDS_1978 = _SECONDS_2050 // 10  # a usual epoch that has lost its last digit falls before this
_SECONDS_10000 = 253_402_300_800
_SMALLEST_EPOCH = 10**8  # 1973 in seconds; a column of smaller numbers is a counter
_LARGEST_EPOCH = 10**11  # in seconds; larger numbers are in a finer unit
_MAX_EXACT_FLOAT = 2**53
_ROUNDED_DIGITS = 7  # a spreadsheet's scientific notation keeps no more
_SAMPLE_ROWS = 10_000


def read_time_numbers(values: pa.Array) -> Array:
    """Parse text as numbers, with NaN for what is none. Integers stay int64, since float64 would round nanoseconds."""
    integers = try_cast(values, pa.int64())
    if integers is not None:
        return to_numpy(integers)
    floats, _ = read_numbers(values, earlier=NumberStyle.DECIMAL_COMMA)
    if not (np.abs(floats) > _MAX_EXACT_FLOAT).any():
        return floats
    without_zero_fraction = pc.replace_substring_regex(values, r"[.,]0*$", "")
    integers = try_cast(without_zero_fraction, pa.int64())
    return floats if integers is None else to_numpy(integers)


def detect_numeric_format(numbers: Array, name: str) -> str:
    """COMPACT, EPOCH, EXCEL or POSITION. The column's `name` tells whole spreadsheet days from a counter."""
    if _is_compact(numbers):
        return COMPACT
    if _measure_typical_size(numbers) >= _SMALLEST_EPOCH:
        return EPOCH
    in_excel_range = numbers.min() >= _EXCEL_1990 and numbers.max() < _EXCEL_2050
    is_named_as_date = re.search("dat[eu]|day|stamp", name, re.IGNORECASE)
    if in_excel_range and (is_named_as_date or (numbers % 1).any()):
        return EXCEL
    return POSITION


def is_evidently_time(numbers: Array) -> bool:
    """Whether the numbers alone, with no help from the column's name, show that they are times."""
    return _is_compact(numbers) or any(_is_usual_epoch(numbers, unit).all() for unit in PER_SECOND.values())


def are_recent(times: Array) -> bool:
    """Whether a log's times, in microseconds, begin in 1990 or later, but for strays. If so, 1975 is a mistake."""
    seconds = times[times != NO_TIME] // SECOND
    usual = np.count_nonzero(_is_usual_epoch(seconds, per_second=1))
    in_the_eighties = np.count_nonzero((seconds >= _SECONDS_1978) & (seconds < _SECONDS_1990))
    mostly_usual = 2 * usual >= len(seconds)
    return bool(mostly_usual and 1000 * in_the_eighties < usual)


def lack_digits(times: Array) -> Array:
    """A mask of the times that look like a recent epoch without its last digits: before 1978, or in a wrong unit."""
    too_early = (times > 0) & (times < _SECONDS_1978 * SECOND)
    too_late = times >= 10 * _SECONDS_1990 * SECOND
    return too_early | too_late


def to_microseconds(values: pa.Array, numbers: Array, time_format: str) -> Array:
    """Convert numbers to microseconds since 1970. A counter's steps count as seconds.

    Args:
        values: The numbers' text, for messages.
        numbers: As `read_time_numbers` gives them.
        time_format: EXCEL, POSITION or one of EPOCH_FORMATS.
    """
    if time_format == EXCEL:
        return _convert_excel_days(values, numbers)
    per_second = _detect_epoch_units(numbers) if time_format == EPOCH else PER_SECOND.get(time_format, 1)
    _refuse_distant(values, numbers / per_second, time_format)
    seconds, rest = np.divmod(numbers, per_second)
    is_integer = rest.dtype.kind == "i"
    microseconds = rest * SECOND // per_second if is_integer else np.rint(rest * SECOND / per_second)
    return seconds.astype(np.int64) * SECOND + microseconds.astype(np.int64)


def format_compact(numbers: Array) -> pa.Array:
    """Write `yyyymmdd[hh[mm[ss]]]` as fourteen digits, which `WrittenDates` reads. Any other number gives null."""
    digits = pa.array(np.clip(numbers, 0, 10**15).astype(np.int64)).cast(TEXT)
    is_compact = matches(digits, r"^\d{8}(\d\d)*$")
    return pc.if_else(is_compact, pc.utf8_rpad(digits, width=14, padding="0"), None)


def refuse_rounded(values: pa.Array, numbers: Array) -> None:
    """Refuse epochs that a spreadsheet has saved as `1.7E+09`. `values` is the text of the `numbers`."""
    if numbers.dtype.kind == "i":
        return
    is_scientific = matches(values, r"\d[eE]") & (np.abs(numbers) >= _SMALLEST_EPOCH)
    if not is_scientific.any():
        return
    keeps_all_digits = matches(values, rf"[.,]\d{{{_ROUNDED_DIGITS},}}[eE]").any()
    if keeps_all_digits:
        return
    # R and Arrow write the odd round number as 1.7e+09 and lose nothing. A spreadsheet writes a capital E.
    is_rounded = is_scientific if is_scientific.all() else is_scientific & matches(values, "E")
    problem = (
        "is a time that a spreadsheet has rounded, so the order of events is lost. "
        "Export the file again with all the digits of this column."
    )
    refuse_any(values, is_rounded, problem)


def _convert_excel_days(values: pa.Array, days: Array) -> Array:
    seconds = (days - _EXCEL_1970) * (DAY / SECOND)
    _refuse_distant(values, seconds, EXCEL)
    # A day's fraction is usually printed to about a millisecond, and stands for a whole second.
    whole_seconds = np.rint(seconds)
    seconds = np.where(np.abs(seconds - whole_seconds) < 0.005, whole_seconds, seconds)
    milliseconds = np.rint(seconds * 1000).astype(np.int64)
    return milliseconds * 1000


def _is_compact(numbers: Array) -> bool:
    for clock_digits in (0, 2, 4, 6):
        scale = 10**clock_digits
        if numbers.min() >= 1900_01_01 * scale and numbers.max() < 2100_01_01 * scale:
            date, clock = np.divmod(numbers, scale)
            month = date // 100 % 100
            day = date % 100
            has_valid_hour = clock * 100 < 24 * scale
            is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & has_valid_hour
            # One impossible date is an error to report, not a reason to read the column as a counter.
            return bool(is_valid.mean() >= 0.9 and not (numbers % 1).any())
    return False


def _measure_typical_size(numbers: Array) -> float:
    """The median absolute value of a sample, without the zeros that exports write for "unknown"."""
    step = max(1, len(numbers) // _SAMPLE_ROWS)
    sample = numbers[::step]
    sizes = np.abs(sample[sample != 0].astype(np.float64))
    sizes.sort()  # on a request's few times, `np.median` takes ten times as long
    return float(sizes[(len(sizes) - 1) // 2] + sizes[len(sizes) // 2]) / 2 if len(sizes) else 0.0


def _is_usual_epoch(numbers: Array, per_second: int) -> Array:
    return (numbers >= _SECONDS_1990 * per_second) & (numbers < _SECONDS_2050 * per_second)


def _detect_epoch_units(numbers: Array) -> Array | int:
    """Units per second: one for the column, or one for each row where merged logs plainly mix units."""
    typical_size = _measure_typical_size(numbers)
    units = list(PER_SECOND.values())
    column_unit = next((unit for unit in units if typical_size < _LARGEST_EPOCH * unit), PER_SECOND["ns"])
    if _is_usual_epoch(numbers, column_unit).all():
        return column_unit
    return np.select([_is_usual_epoch(numbers, unit) for unit in units], units, default=column_unit)


def _refuse_distant(values: pa.Array, seconds: Array, time_format: str) -> None:
    problem = f"is too large for the time format {time_format!r}. Correct it, or name its unit with --time-format."
    refuse_any(values, np.abs(seconds) >= _SECONDS_10000, problem)
