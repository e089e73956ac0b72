"""Parse columns of numbers, as programs, spreadsheets and people write them."""

from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.parsing.cell_errors import BadCell, locate_errors, refuse_any
from nextlike.parsing.distinct import factorize, spread
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing, matches, rewrite, to_numpy, try_cast

_CURRENCY = r"(?:(?:US|AU?|CA?|NZ|HK|R)\$|\p{Sc}|\b(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|PLN|BRL|kr)\b|zł|Kč)"
# These leave a bare number: a sign, digits, and the marks between them.
_REWRITES = (
    (r"[\x{2212}\x{2013}]", "-"),  # a typographic minus or dash
    (r"^'", ""),  # how a spreadsheet marks a number kept as text
    (rf"^([-+(]?)\pZ*{_CURRENCY}\pZ*", r"\1"),  # $5
    (rf"\pZ*(?:{_CURRENCY}|%)(\)?)$", r"\1"),  # 5 EUR, 5%
    (r"^\((.*)\)$", r"-\1"),  # (5) is negative
    (r"^([\d.,]+)-$", r"-\1"),  # and so is 5-
    (r"[\pZ'\x{2019}]", " "),  # 1'234 is 1 234
)
_NUMBER_LIKE = r"(?i)\d|inf"


class NumberStyle(StrEnum):
    """The decimal and thousands marks of a column. A model stores it, to read `1,234` in a later file the same way."""

    PLAIN = "1234.5"
    COMMA_GROUPS = "1,234.5"
    DECIMAL_COMMA = "1234,5"
    POINT_GROUPS = "1.234,5"


def parse_numbers(table: Table, name: str) -> Array:
    """Parse the column `name` as float64, with NaN where a value is missing. Refuse a value that is no number."""
    with locate_errors(table, name) as column:
        values, codes = factorize(blank_missing(column))
        numbers, _ = read_numbers(values)
        refuse_any(values, ~np.isfinite(numbers), "is not a number. Correct it, or leave the cell empty.")
    return spread(numbers, codes, missing=np.nan)


def is_numeric(column: pa.Array) -> bool:
    """Whether the column holds numbers and nothing else, missing values apart."""
    values = pc.unique(blank_missing(column)).drop_null()
    if len(values) == 0:
        return False
    # Any style but PLAIN will do: it only settles what `1,234` is worth.
    numbers, _ = read_numbers(values, earlier=NumberStyle.COMMA_GROUPS)
    return bool(np.isfinite(numbers).all())


def read_numbers(values: pa.Array, earlier: NumberStyle = NumberStyle.PLAIN) -> tuple[Array, NumberStyle]:
    """Parse text with the one decimal mark that reads the most values.

    Args:
        values: The text.
        earlier: The style that this column had in an earlier file. It decides where the values do not.

    Returns:
        The numbers, with NaN for what is none, and the style that was found.

    Raises:
        BadCell: Nothing shows whether a comma marks decimals or thousands.

    Example:
        read_numbers(pa.array(["1.234,5", "7 €", "x"]))  # [1234.5, 7, nan], NumberStyle.POINT_GROUPS
    """
    plain = try_cast(values, pa.float64())
    if plain is not None and not _points_mark_thousands(values, earlier):
        return to_numpy(plain), NumberStyle.PLAIN

    is_candidate = matches(values, _NUMBER_LIKE)
    candidates = values.filter(is_candidate)
    bare = rewrite(candidates, _REWRITES)
    with_point = _parse_with_marks(bare, decimal=".", thousands=",")
    with_comma = _parse_with_marks(bare, decimal=",", thousands=".")
    point_reads = ~np.isnan(with_point)
    comma_reads = ~np.isnan(with_comma)
    is_disputed = point_reads & comma_reads & (np.abs(with_point) != np.abs(with_comma))
    if point_reads.sum() == comma_reads.sum() and is_disputed.any():
        uses_point = _prefers_decimal_point(candidates, bare, is_disputed, earlier)
    else:
        uses_point = point_reads.sum() >= comma_reads.sum()

    if uses_point:
        parsed = with_point
        has_thousands = matches(bare.filter(point_reads), ",").any()
        style = NumberStyle.COMMA_GROUPS if has_thousands else NumberStyle.PLAIN
    else:
        parsed = with_comma
        has_thousands = matches(bare.filter(comma_reads), r"\.").any()
        style = NumberStyle.POINT_GROUPS if has_thousands else NumberStyle.DECIMAL_COMMA
    numbers = np.full(len(values), np.nan)
    numbers[is_candidate] = parsed / np.where(matches(candidates, "%"), 100, 1)
    return numbers, style


def _parse_with_marks(bare: pa.Array, decimal: str, thousands: str) -> Array:
    """The numbers that are well formed with these marks, and NaN for the rest."""
    spellings = [r"\d+", rf"[1-9]\d{{0,2}}(?:[{thousands} ]\d{{3}})+"]
    if thousands == ",":
        spellings.append(r"[1-9]\d?(?:,\d\d)+,\d{3}")  # India's 12,34,567
    whole_part = f"(?:{'|'.join(spellings)})"
    mantissa = rf"(?:{whole_part}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    is_valid = matches(bare, rf"(?i)^[-+]?(?:{mantissa}(?:e[-+]?\d+)?|inf(?:inity)?)$")
    text = pc.if_else(is_valid, bare, None)
    text = pc.replace_substring_regex(text, f"[{thousands} ]", "")
    text = pc.replace_substring(text, decimal, ".")
    return to_numpy(text.cast(pa.float64()))


def _points_mark_thousands(values: pa.Array, earlier: NumberStyle) -> bool:
    """Whether `1.200` is twelve hundred. It cannot be if any point is followed by other than three digits."""
    has_true_decimals = matches(values, r"\.(?:\d{0,2}|\d{4,})$").any()
    return not has_true_decimals and (earlier == NumberStyle.POINT_GROUPS or _shows_thousands_mark(values))


def _shows_thousands_mark(bare: pa.Array) -> bool:
    """No format writes both 45 and 1.200 unless the mark separates thousands."""
    has_small_integer = matches(bare, r"^-?[1-9]\d\d?$").any()
    has_trailing_zero = matches(bare, r"^-?\d{1,3}[.,]\d\d0$").any()
    return bool(has_small_integer and has_trailing_zero)


def _prefers_decimal_point(values: pa.Array, bare: pa.Array, is_disputed: Array, earlier: NumberStyle) -> bool:
    """Decide for a column in which every mark is followed by three digits, as in `1,234` or `1.234`."""
    has_disputed_comma = is_disputed & matches(bare, ",")
    if not has_disputed_comma.any():
        return not _points_mark_thousands(bare, earlier)
    if earlier != NumberStyle.PLAIN:
        return earlier == NumberStyle.COMMA_GROUPS
    only_commas = not (is_disputed & ~has_disputed_comma).any()
    has_hundreds = matches(bare, r"^-?[1-9]\d\d$").any()
    has_decimal_point_currency = matches(values, "[$£¥₹]").any()
    if only_commas and (has_hundreds or has_decimal_point_currency or _shows_thousands_mark(bare)):
        return True
    raise BadCell(
        values[int(has_disputed_comma.argmax())].as_py(),
        "is ambiguous: no value in the column shows whether its comma marks decimals or thousands. "
        "Write the numbers with a decimal point and no thousands separator.",
    )
