"""Operations on whole columns of text: missing values, regular expressions and casts."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array

_MISSING_WORDS = ("na", "n/a", "n.a.", "<na>", "null", "(null)", "nan", "-nan", "nat", "none", "nil", "undefined")
_MISSING_SIGNS = ("?", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", r"\N", "NaN", "NaT", "0000-00-00")
_SPREADSHEET_ERRORS = ("#N/A", "#NA", "#NV", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?")
MISSING = [
    *(set_case(word) for word in _MISSING_WORDS for set_case in (str.lower, str.upper, str.title)),
    *_MISSING_SIGNS,
    *_SPREADSHEET_ERRORS,
    "0000-00-00 00:00:00",
]


def blank_missing(column: pa.Array) -> pa.Array:
    """Replace every way of writing "no value", as listed in `MISSING`, with null."""
    if holds_only_characters(column, "0", "9"):
        return column
    is_missing = pc.is_in(column, value_set=pa.array(MISSING, column.type))
    return pc.if_else(is_missing, None, column) if is_missing.true_count else column


def holds_only_characters(values: pa.Array, lowest: str, highest: str) -> bool:
    """A quick test that every character is in this ASCII range. It may say no for a slice of which that is true."""
    text_bytes = np.frombuffer(values.buffers()[2] or b"", np.uint8)
    return not len(text_bytes) or bool(text_bytes.min() >= ord(lowest) and text_bytes.max() <= ord(highest))


def matches(values: pa.Array, pattern: str) -> Array:
    """A mask of the values in which the RE2 expression `pattern` is found. A null does not match."""
    return to_numpy(pc.match_substring_regex(values, pattern).fill_null(False))


def rewrite(values: pa.Array, rules: Iterable[tuple[str, str]]) -> pa.Array:
    """Apply each of the `rules`, an RE2 expression and its replacement, in order."""
    for pattern, replacement in rules:
        values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def to_numpy(values: pa.Array) -> Array:
    """Convert to NumPy, with a copy if one is needed."""
    return values.to_numpy(zero_copy_only=False)


def try_cast(values: pa.Array, target: pa.DataType) -> pa.Array | None:
    """Cast to the type `target`, or return None if some value does not fit it."""
    try:
        pc.cast(values[:100], target)  # a cast is slow to fail, since it words an error for every bad value
        return pc.cast(values, target)
    except pa.ArrowInvalid:
        return None
