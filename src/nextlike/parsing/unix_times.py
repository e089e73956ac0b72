"""Times written as numbers: epochs, spreadsheet days, `yyyymmdd`, and plain counters."""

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

EPOCH, EXCEL, POSITION, COMPACT = "epoch", "excel", "position", "yyyymmdd"
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
EPOCH_FORMATS = (EPOCH, *PER_SECOND)

_EXCEL_1970 = 25_569
_EXCEL_USUAL = (32_874, 54_789)  # 1990 to 2050
_USUAL_SECONDS = (631_152_000, 2_524_608_000)  # the same years
_SMALLEST_EPOCH = 10**8  # 1973 in seconds; a column of smaller numbers is a counter
_LARGEST_SECONDS = 253_402_300_800  # the end of the year 9999
_ROUNDED_DIGITS = 7  # a spreadsheet's scientific notation keeps no more


def read_counts(values: pa.Array) -> Array:
    """The numbers, NaN for text; as int64 where that is exact, since float64 cannot hold an epoch in nanoseconds."""
    whole = try_cast(values, pa.int64())
    if whole is None:
        numbers, _ = read_numbers(values, NumberStyle.DECIMAL_COMMA)
        if not (np.abs(numbers) > 2**53).any():
            return numbers
        whole = try_cast(pc.replace_substring_regex(values, r"[.,]0*$", ""), pa.int64())
    return numbers if whole is None else to_numpy(whole)


def numeric_format(counts: Array, name: str) -> str:
    if _is_compact(counts):
        return COMPACT
    if _typical(counts) >= _SMALLEST_EPOCH:
        return EPOCH
    in_excel_range = _EXCEL_USUAL[0] <= counts.min() and counts.max() < _EXCEL_USUAL[1]
    if in_excel_range and ((counts % 1).any() or re.search("dat[eu]|day|stamp", name, re.IGNORECASE)):
        return EXCEL
    return POSITION


def is_evidently_time(counts: Array) -> bool:
    """Whether numbers are times on their own evidence, with no help from the column's name."""
    return _is_compact(counts) or any(_usual(counts, unit).all() for unit in PER_SECOND.values())


def are_recent(times: Array) -> bool:
    """Whether times, in microseconds, begin in 1990 or later, but for strays. If so, one from 1975 is a mistake."""
    seconds = times[times != NO_TIME] // SECOND
    usual = np.count_nonzero(_usual(seconds, 1))
    in_the_eighties = np.count_nonzero((seconds >= _USUAL_SECONDS[1] // 10) & (seconds < _USUAL_SECONDS[0]))
    return bool(2 * usual >= len(seconds) and 1000 * in_the_eighties < usual)


def lack_digits(times: Array) -> Array:
    """Where times are what a recent epoch becomes without its last digits: before 1978, or in a wrong unit."""
    too_early = (times > 0) & (times < _USUAL_SECONDS[1] * SECOND // 10)
    return too_early | (times >= _USUAL_SECONDS[0] * SECOND * 10)


def to_microseconds(values: pa.Array, counts: Array, format: str) -> Array:
    if format == EXCEL:
        seconds = (counts - _EXCEL_1970) * (DAY / SECOND)
        _refuse_distant(values, seconds, format)
        # A day's fraction is usually printed to about a millisecond, and the time that it stands for is whole.
        seconds = np.where(np.abs(seconds - np.rint(seconds)) < 0.005, np.rint(seconds), seconds)
        return np.rint(seconds * 1000).astype(np.int64) * 1000
    per_second = _epoch_units(counts) if format == EPOCH else PER_SECOND.get(format, 1)
    _refuse_distant(values, counts / per_second, format)
    seconds, rest = np.divmod(counts, per_second)
    microseconds = rest * SECOND // per_second if rest.dtype.kind == "i" else np.rint(rest * SECOND / per_second)
    return seconds.astype(np.int64) * SECOND + microseconds.astype(np.int64)


def compact_as_text(counts: Array) -> pa.Array:
    """`yyyymmdd[hh[mm[ss]]]` as fourteen digits, which the reader of written dates takes."""
    digits = pa.array(np.clip(counts, 0, 10**15).astype(np.int64)).cast(TEXT)
    return pc.if_else(matches(digits, r"^\d{8}(\d\d)*$"), pc.utf8_rpad(digits, 14, "0"), None)


def _is_compact(counts: Array) -> bool:
    for clock_digits in (0, 2, 4, 6):
        scale = 10**clock_digits
        if counts.min() >= 19000101 * scale and counts.max() < 21000101 * scale:
            date, clock = np.divmod(counts, scale)
            month, day = date // 100 % 100, date % 100
            valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (clock * 100 < 24 * scale)
            # One impossible date is an error to report, not a reason to read the column as a counter.
            return bool(valid.mean() >= 0.9 and not (counts % 1).any())
    return False


def _typical(counts: Array) -> float:
    sample = counts[:: max(1, len(counts) // 10_000)]
    given = np.abs(sample[sample != 0].astype(np.float64))  # exports write 0 for "unknown"
    return float(np.median(given)) if len(given) else 0.0


def _usual(counts: Array, per_second: int) -> Array:
    return (counts >= _USUAL_SECONDS[0] * per_second) & (counts < _USUAL_SECONDS[1] * per_second)


def _epoch_units(counts: Array) -> Array | int:
    """The column's unit by its typical size, except for values that are plainly in another, as in merged logs."""
    typical = _typical(counts)
    common = next((unit for unit in PER_SECOND.values() if typical < 10**11 * unit), PER_SECOND["ns"])
    if _usual(counts, common).all():
        return common
    units = list(PER_SECOND.values())
    return np.select([_usual(counts, unit) for unit in units], units, common)


def _refuse_distant(values: pa.Array, seconds: Array, format: str) -> None:
    problem = f"is too large for the time format {format!r}. Correct it, or name its unit with --time-format."
    refuse_any(values, np.abs(seconds) >= _LARGEST_SECONDS, problem)


def refuse_rounded(values: pa.Array, counts: Array) -> None:
    if counts.dtype.kind == "i":
        return
    scientific = matches(values, r"\d[eE]") & (np.abs(counts) >= _SMALLEST_EPOCH)
    if not scientific.any() or matches(values, rf"[.,]\d{{{_ROUNDED_DIGITS},}}[eE]").any():
        return
    # R and Arrow write the odd round number as 1.7e+09 and lose nothing. A spreadsheet writes a capital E.
    rounded = scientific if scientific.all() else scientific & matches(values, "E")
    refuse_any(
        values,
        rounded,
        "is a time that a spreadsheet has rounded, so the order of events is lost. "
        "Export the file again with all the digits of this column.",
    )
