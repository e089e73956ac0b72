"""Columns of numbers, as programs, spreadsheets and people write them."""

from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.parsing.cell_errors import BadCell, located, refuse_any
from nextlike.parsing.distinct import distinct, spread
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing, matches, to_numpy, try_cast

_CURRENCY = r"(?:(?:US|AU?|CA?|NZ|HK|R)\$|\p{Sc}|\b(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|PLN|BRL|kr)\b|zł|Kč)"
_REWRITES = (
    (r"[\x{2212}\x{2013}]", "-"),
    (r"^'", ""),  # how a spreadsheet marks a number kept as text
    (rf"^([-+(]?)\pZ*{_CURRENCY}\pZ*", r"\1"),
    (rf"\pZ*(?:{_CURRENCY}|%)(\)?)$", r"\1"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^([\d.,]+)-$", r"-\1"),
    (r"[\pZ'\x{2019}]", " "),
)
_NUMBER_LIKE = r"(?i)\d|inf"


class NumberStyle(StrEnum):
    """Which marks a column uses. A model keeps it, to read a later `1,234` as it read the earlier ones."""

    PLAIN = "1234.5"
    COMMA_GROUPS = "1,234.5"
    DECIMAL_COMMA = "1234,5"
    POINT_GROUPS = "1.234,5"


def parse_numbers(table: Table, name: str) -> Array:
    """The column as float64, with NaN where a value is missing."""
    with located(table, name) as column:
        values, codes = distinct(blank_missing(column))
        numbers, _ = read_numbers(values)
        refuse_any(values, ~np.isfinite(numbers), "is not a number. Correct it, or leave the cell empty.")
    return spread(numbers, codes, np.nan)


def is_numeric(column: pa.Array) -> bool:
    """Whether the column holds numbers and nothing else, missing values apart."""
    values = pc.unique(blank_missing(column)).drop_null()
    # Any style will do: it only settles what `1,234` is worth.
    return len(values) > 0 and bool(np.isfinite(read_numbers(values, NumberStyle.COMMA_GROUPS)[0]).all())


def read_numbers(values: pa.Array, earlier: NumberStyle = NumberStyle.PLAIN) -> tuple[Array, NumberStyle]:
    """The numbers under the one decimal mark that reads the most of them, NaN for the rest, and the style found."""
    plain = try_cast(values, pa.float64())
    if plain is not None and not _may_be_point_groups(values, earlier):
        return to_numpy(plain), NumberStyle.PLAIN

    numbers = np.full(len(values), np.nan)
    candidate = matches(values, _NUMBER_LIKE)
    values = bare = values.filter(candidate)
    for pattern, replacement in _REWRITES:
        bare = pc.replace_substring_regex(bare, pattern, replacement)
    by_point, by_comma = _read_with(bare, decimal=".", group=","), _read_with(bare, decimal=",", group=".")
    point_lead = np.isnan(by_comma).sum() - np.isnan(by_point).sum()
    disputed = np.abs(by_point) != np.abs(by_comma)
    disputed &= ~np.isnan(by_point) & ~np.isnan(by_comma)
    if point_lead or not disputed.any():
        decimal_point = point_lead >= 0
    else:
        decimal_point = _tie_goes_to_point(values, bare, disputed, earlier)

    chosen = by_point if decimal_point else by_comma
    numbers[candidate] = chosen / np.where(matches(values, "%"), 100, 1)
    read = bare.filter(~np.isnan(chosen))
    if decimal_point:
        return numbers, NumberStyle.COMMA_GROUPS if matches(read, ",").any() else NumberStyle.PLAIN
    return numbers, NumberStyle.POINT_GROUPS if matches(read, r"\.").any() else NumberStyle.DECIMAL_COMMA


def _read_with(bare: pa.Array, decimal: str, group: str) -> Array:
    in_lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if group == "," else ""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+{in_lakhs})"
    valid = matches(bare, rf"(?i)^[-+]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?|inf(?:inity)?)$")
    digits = pc.replace_substring_regex(pc.if_else(valid, bare, None), f"[{group} ]", "")
    return to_numpy(pc.cast(pc.replace_substring(digits, decimal, "."), pa.float64()))


def _may_be_point_groups(values: pa.Array, earlier: NumberStyle) -> bool:
    other_decimals = matches(values, r"\.(?:\d{0,2}|\d{4,})$").any()
    return not other_decimals and (earlier == NumberStyle.POINT_GROUPS or _groups_evident(values))


def _groups_evident(bare: pa.Array) -> bool:
    """No format writes both 45 and 1.200 unless the mark groups thousands."""
    return bool(matches(bare, r"^-?[1-9]\d\d?$").any() and matches(bare, r"^-?\d{1,3}[.,]\d\d0$").any())


def _tie_goes_to_point(values: pa.Array, bare: pa.Array, disputed: Array, earlier: NumberStyle) -> bool:
    """Settles a column in which every mark is followed by three digits, as in `1,234` or `1.234`."""
    with_comma = disputed & matches(bare, ",")
    if not with_comma.any():
        return not _may_be_point_groups(bare, earlier)
    if earlier != NumberStyle.PLAIN:
        return earlier == NumberStyle.COMMA_GROUPS
    only_commas = not (disputed & ~with_comma).any()
    hundreds_or_money = matches(bare, r"^-?[1-9]\d\d$").any() or matches(values, "[$£¥₹]").any()
    if only_commas and (hundreds_or_money or _groups_evident(bare)):
        return True
    raise BadCell(
        values[int(with_comma.argmax())].as_py(),
        "is ambiguous: no value in the column shows whether its comma marks decimals or thousands. "
        "Write the numbers with a decimal point and no thousands separator.",
    )
