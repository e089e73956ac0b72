"""A catalogue column as numbers or as dates, and the range that a condition's value stands for among them."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.ingest.catalogue.conditions import Condition
from nextlike.ingest.features.coders import Coder, DateCoder, NumberCoder
from nextlike.parsing.cell_errors import BadCell
from nextlike.parsing.numbers import NumberStyle, read_numbers
from nextlike.parsing.table import TEXT
from nextlike.parsing.times import DATE, detect_format, is_calendar, looks_like_time, parse_instant, read_times
from nextlike.parsing.values import blank_missing, matches, to_numpy

_ROUNDING = 1e-15  # 12.3% and 0.123 may differ in their last bit
_YEAR = re.compile(r"\d{4}")
_MONTH = re.compile(r"\d{4}[-/]\d\d|\d\d/\d{4}|[^\W\d]+[-. ]+\d{4}")
_TIME_OF_DAY = re.compile(r":|\d ?[ap]\.?m\b|\dt\d|\d{9}|^\d+[.,]\d+$", re.IGNORECASE)


@dataclass(frozen=True)
class NumberScale:
    points: Array  # a list cell has one for each entry
    cell: Array  # the distinct cell that each point came from
    style: NumberStyle
    in_percent: bool
    words: list[str]  # the entries that are no numbers

    def read_range(self, condition: Condition) -> tuple[float, float]:
        """The lowest and the highest point that equal the condition's value."""
        text = condition.value or ""
        style = NumberStyle.PLAIN if condition.is_number else self.style
        try:
            number = float(read_numbers(pa.array([text], TEXT), style)[0][0])
        except BadCell:
            raise BadCell(text, "is ambiguous. Write it with a decimal point and no thousands separator.") from None
        if np.isnan(number):
            raise BadCell(text, f"is not a number, and {condition.column} holds numbers.")
        if self.in_percent and "%" not in text and abs(number) >= 1:
            raise BadCell(text, f"is ambiguous, since {condition.column} holds percentages. Write {text}%.")
        low, high = sorted([number * (1 - _ROUNDING), number * (1 + _ROUNDING)])
        return low, high


@dataclass(frozen=True)
class DateScale:
    points: Array  # microseconds
    cell: Array
    format: str

    def read_range(self, condition: Condition) -> tuple[int, int]:
        """The first and the last instant of the year, month, day or time that the condition names."""
        text = condition.value or ""
        is_year = bool(_YEAR.fullmatch(text)) and is_calendar(self.format)
        try:
            first = parse_instant(f"{text}-01-01", DATE) if is_year else parse_instant(text, self.format)
        except BadCell:
            example = "2024-01-31" if is_calendar(self.format) else "14:05"
            raise BadCell(text, f"is no clear date or time, which {condition.column} holds. Write {example}.") from None
        if _TIME_OF_DAY.search(text):
            return first, first
        unit = "Y" if is_year else "M" if _MONTH.fullmatch(text) else "D"
        period = np.array(first, "datetime64[us]").astype(f"datetime64[{unit}]")
        following = (period.astype(np.int64) + 1).astype(period.dtype)
        return first, int(following.astype("datetime64[us]").astype(np.int64)) - 1


Scale = NumberScale | DateScale


def read_scale(name: str, cells: pa.Array, coder: Coder | None) -> Scale | None:
    """None for a column of words. `coder` is the column's from training: it settles what 1,234 or 01/02/2024 means."""
    texts, cell = split_entries(cells)
    if isinstance(coder, DateCoder):
        return DateScale(read_times(texts, coder.format), cell, coder.format)
    style = NumberStyle(coder.style) if isinstance(coder, NumberCoder) else NumberStyle.PLAIN
    numbers, found_style = read_numbers(texts, style)
    numbers = numbers.copy()
    unread = np.isnan(numbers)
    if 2 * unread.sum() < len(texts) or (isinstance(coder, NumberCoder) and len(texts)):
        # An update's file may have had the other decimal mark.
        numbers[unread] = read_numbers(texts.filter(unread), style)[0]
        unread = np.isnan(numbers)
        in_percent = bool(matches(texts, "%").mean() > 0.5)
        words = texts.filter(unread).to_pylist()
        return NumberScale(numbers, cell, found_style if style == NumberStyle.PLAIN else style, in_percent, words)
    if looks_like_time(texts):
        time_format = detect_format(texts, name)
        return DateScale(read_times(texts, time_format), cell, time_format)
    return None


def split_entries(cells: pa.Array) -> tuple[pa.Array, Array]:
    """The entries that are not missing, and each one's cell. Only in brackets does a comma separate numbers."""
    bracketed = matches(cells, r"^[\[{].*[\]}]$")
    inner = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), ",", "|")
    lists = pc.split_pattern(pc.replace_substring(pc.if_else(bracketed, inner, cells), ";", "|"), "|")
    entries = blank_missing(pc.utf8_trim(lists.flatten(), " '\""))
    filled = to_numpy(pc.not_equal(entries, "").fill_null(False))
    return entries.filter(filled), to_numpy(pc.list_parent_indices(lists))[filled]
