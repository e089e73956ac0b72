"""Whole columns of text: missing values, patterns and casts."""

import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array

_MISSING_WORDS = ("na", "n/a", "n.a.", "<na>", "null", "(null)", "nan", "-nan", "nat", "none", "nil", "undefined")
_MISSING_SIGNS = ("?", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", r"\N", "NaN", "NaT", "0000-00-00")
_SPREADSHEET_ERRORS = ("#N/A", "#NA", "#NV", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?")
MISSING = [
    *(spell(word) for word in _MISSING_WORDS for spell in (str.lower, str.upper, str.title)),
    *_MISSING_SIGNS,
    *_SPREADSHEET_ERRORS,
    "0000-00-00 00:00:00",
]


def blank_missing(column: pa.Array) -> pa.Array:
    """The column with every way of writing "no value" turned into null."""
    missing = pc.is_in(column, value_set=pa.array(MISSING, column.type))
    return pc.if_else(missing, None, column) if missing.true_count else column


def matches(values: pa.Array, pattern: str) -> Array:
    return to_numpy(pc.match_substring_regex(values, pattern).fill_null(False))


def to_numpy(values: pa.Array) -> Array:
    return values.to_numpy(zero_copy_only=False)


def try_cast(values: pa.Array, target: pa.DataType) -> pa.Array | None:
    try:
        pc.cast(values[:100], target)  # a cast is slow to fail: it words an error for every bad value
        return pc.cast(values, target)
    except pa.ArrowInvalid:
        return None
