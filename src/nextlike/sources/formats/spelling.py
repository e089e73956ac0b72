"""Typed values as text, so that every source gives the cells that a CSV file of it would."""

import json
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from nextlike.parsing.table import TEXT
from nextlike.sources.formats.zones import format_local_times

NULL = pa.scalar(None, TEXT)

# What a spreadsheet would run, as an RE2 pattern. A CSV cell that starts so is written behind an apostrophe.
FORMULA = r"\s*(?:=|[-+@][^(|!]*[(|!])"


def as_text(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array of trimmed text, in which an empty cell is null."""
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    return pa.concat_arrays([_trimmed(spelled(chunk)) for chunk in chunks] or [pa.array([], TEXT)])


def objects_as_text(values: Iterable[Any]) -> pa.Array:
    """The same for Python objects, which need not share a type."""
    texts = [_object_text(value) for value in values]
    try:
        return _trimmed(pa.array(texts, TEXT))
    except UnicodeEncodeError:  # half of an emoji, as cut-off text in JSON has
        return objects_as_text(text and text.encode(errors="backslashreplace") for text in texts)


def from_pandas(values: "pd.Series[Any] | pd.Index[Any]") -> pa.Array:
    """A pandas column in its own type where Arrow has one, and as text otherwise."""
    # Left to guess a type for mixed objects, Arrow would round big integers and move times to one zone.
    uniform = ("string", "integer", "floating", "boolean")
    mixed = values.dtype == object and pd.api.types.infer_dtype(values) not in uniform
    if mixed or isinstance(values.dtype, pd.PeriodDtype | pd.IntervalDtype):
        return objects_as_text(values)
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return objects_as_text(values)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def spelled(values: pa.Array) -> pa.Array:
    """Values of any Arrow type as text, untrimmed."""
    kind = values.type
    if types.is_dictionary(kind):
        return spelled(values.dictionary).take(values.indices)
    if types.is_floating(kind):
        return _float_text(values)
    if types.is_timestamp(kind):
        return _timestamp_text(values)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lists = values.cast(pa.large_list(kind.value_type))
        entries = spelled(lists.values)
        if not entries.null_count:
            joined = pc.binary_join(pa.LargeListArray.from_arrays(lists.offsets, entries), pa.scalar("|", TEXT))
            return pc.if_else(lists.is_valid(), joined, NULL)
    elif not (types.is_decimal(kind) or types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType)):
        try:
            return values.cast(TEXT)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass  # raw bytes, records and maps
    return objects_as_text(values.to_pylist())


def _trimmed(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(empty, NULL, text) if empty.true_count else text


def _float_text(values: pa.Array) -> pa.Array:
    """Whole numbers are spelled as integers: pandas turns a column of ids with one blank into floats."""
    numbers = values.to_numpy(zero_copy_only=False)
    whole = np.isfinite(numbers) & (numbers == np.trunc(numbers))
    huge = whole & (np.abs(numbers, dtype=np.float64) >= 2.0**63)
    integers = pa.array(np.where(whole & ~huge, numbers, 0).astype(np.int64), mask=~whole).cast(TEXT)
    text = pc.coalesce(integers, pa.array(numbers, mask=whole | np.isnan(numbers)).cast(TEXT))
    return pc.replace_with_mask(text, pa.array(huge), objects_as_text(numbers[huge])) if huge.any() else text


def _timestamp_text(values: pa.Array) -> pa.Array:
    seconds = values.cast(pa.timestamp("s", values.type.tz), safe=False)
    if seconds.cast(values.type).equals(values):
        values = seconds
    return pc.binary_replace_slice(format_local_times(values), 10, 11, "T")


def _object_text(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        texts = [text for entry in value if (text := _object_text(entry))]
        return "|".join(sorted(texts) if isinstance(value, set | frozenset) else texts)
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    if pd.isna(value) is True:
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, Decimal):
        return str(int(value)) if value.is_finite() and value == int(value) else f"{value:f}"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if hasattr(value, "total_seconds"):
        return _object_text(value.total_seconds())
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
