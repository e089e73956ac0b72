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
from nextlike.parsing.values import holds_only_characters, matches
from nextlike.sources.formats.zones import format_local_times

_NULL = pa.scalar(None, TEXT)
_LIST_SEPARATOR = "|"
_END = 2**31 - 1  # of any cell
_DATE_LENGTH = len("2024-01-02")
_UNIFORM_OBJECTS = ("string", "integer", "floating", "boolean")  # as `pandas.api.types.infer_dtype` names them


def as_text(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert Arrow values of any type to one array of trimmed text, in which an empty cell is null."""
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    texts = [_trim(format_values(chunk)) for chunk in chunks]
    return pa.concat_arrays(texts or [pa.array([], TEXT)])


def objects_as_text(values: Iterable[Any]) -> pa.Array:
    """`as_text` for Python objects, which need not share a type."""
    texts = [_format_object(value) for value in values]
    try:
        return _trim(pa.array(texts, TEXT))
    except UnicodeEncodeError:  # half of an emoji, as cut-off text in JSON has
        return objects_as_text(text and text.encode(errors="backslashreplace") for text in texts)


def from_pandas(values: "pd.Series[Any] | pd.Index[Any]") -> pa.Array:
    """Convert a pandas column to its Arrow type, or to text if it has none."""
    # Left to guess a type for mixed objects, Arrow would round big integers and move times to one zone.
    is_mixed = values.dtype == object and pd.api.types.infer_dtype(values) not in _UNIFORM_OBJECTS
    if is_mixed or isinstance(values.dtype, pd.PeriodDtype | pd.IntervalDtype):
        return objects_as_text(values)
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return objects_as_text(values)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def format_values(values: pa.Array) -> pa.Array:
    """Convert Arrow values of any type to text, without trimming it."""
    kind = values.type
    if types.is_dictionary(kind):
        return format_values(values.dictionary).take(values.indices)
    if types.is_floating(kind):
        return _format_floats(values)
    if types.is_timestamp(kind):
        return _format_timestamps(values)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return _format_lists(values)
    if types.is_struct(kind):
        return pc.if_else(values.is_valid(), _format_json(values), _NULL)
    if types.is_decimal(kind):
        return _format_decimals(values)
    if types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType):
        return objects_as_text(values.to_pylist())
    try:
        return values.cast(TEXT)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # raw bytes and maps
        return objects_as_text(values.to_pylist())


def _trim(text: pa.Array) -> pa.Array:
    if not holds_only_characters(text, "!", "~"):  # none of these is white space
        text = pc.utf8_trim_whitespace(text)
    is_empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(is_empty, _NULL, text) if is_empty.true_count else text


def _format_floats(values: pa.Array) -> pa.Array:
    """Whole numbers are written as integers, because pandas turns a column of ids with one blank into floats."""
    numbers = values.to_numpy(zero_copy_only=False)
    is_whole = np.isfinite(numbers) & (numbers == np.trunc(numbers))
    exceeds_int64 = is_whole & (np.abs(numbers, dtype=np.float64) >= 2.0**63)
    integers = np.where(is_whole & ~exceeds_int64, numbers, 0).astype(np.int64)
    integer_text = pa.array(integers, mask=~is_whole).cast(TEXT)
    fraction_text = pa.array(numbers, mask=is_whole | np.isnan(numbers)).cast(TEXT)
    text = pc.coalesce(integer_text, fraction_text)
    if exceeds_int64.any():
        text = pc.replace_with_mask(text, pa.array(exceeds_int64), objects_as_text(numbers[exceeds_int64]))
    return text


def _format_decimals(values: pa.Array) -> pa.Array:
    text = values.cast(TEXT)
    if pc.match_substring(text, "E").true_count:  # Arrow gives very small ones an exponent
        return objects_as_text(values.to_pylist())
    zeros = "." + "0" * values.type.scale
    return pc.if_else(pc.ends_with(text, zeros), pc.binary_replace_slice(text, -len(zeros), _END, ""), text)


def _format_timestamps(values: pa.Array) -> pa.Array:
    """ISO 8601, with fractions of a second only if some value has one."""
    whole_seconds = values.cast(pa.timestamp("s", values.type.tz), safe=False)
    if whole_seconds.cast(values.type).equals(values):
        values = whole_seconds
    text = format_local_times(values)
    return pc.binary_replace_slice(text, start=_DATE_LENGTH, stop=_DATE_LENGTH + 1, replacement="T")


def _format_lists(values: pa.Array) -> pa.Array:
    lists = values.cast(pa.large_list(values.type.value_type))
    entries = format_values(lists.flatten())  # `values` would be those of the whole array that this is a slice of
    if entries.null_count or (_is_ambiguous(entries) and not types.is_nested(lists.values.type)):
        return objects_as_text(values.to_pylist())  # Arrow would make a list with a null entry null
    return pc.if_else(lists.is_valid(), _join_entries(lists, entries, _LIST_SEPARATOR), _NULL)


def _join_entries(lists: pa.Array, entries: pa.Array, separator: str) -> pa.Array:
    """`entries` is the text of the flattened lists."""
    offsets = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, entries), pa.scalar(separator, TEXT))


def _format_json(values: pa.Array) -> pa.Array:
    """Each value as JSON. On an order's lines, `json.dumps` would take as long as all the rest of reading."""
    kind = values.type
    if types.is_struct(kind):
        parts: list[str | pa.Array] = [pa.repeat(pa.scalar("{", TEXT), len(values))]
        for position, (field, cells) in enumerate(zip(kind, values.flatten(), strict=True)):
            key = json.dumps(field.name, ensure_ascii=False)
            parts += [f", {key}: " if position else f"{key}: ", _format_json(cells)]
        text = join_texts(*parts, "}")
    elif types.is_list(kind) or types.is_large_list(kind):
        text = join_texts("[", _join_entries(values, _format_json(values.flatten()), ", "), "]")
    elif types.is_floating(kind):
        text = pc.if_else(pc.is_finite(values), format_values(values), _NULL)
    elif types.is_integer(kind) or types.is_boolean(kind):
        text = format_values(values)
    else:
        text = _quote(format_values(values))
    return pc.if_else(values.is_valid(), text, _NULL).fill_null("null")


def _quote(texts: pa.Array) -> pa.Array:
    quoted = join_texts('"', texts, '"')
    needs_escapes = matches(texts, r'["\\\x00-\x1f]')
    if not needs_escapes.any():
        return quoted
    escaped = [json.dumps(text, ensure_ascii=False) for text in texts.filter(needs_escapes).to_pylist()]
    return pc.replace_with_mask(quoted, pa.array(needs_escapes), pa.array(escaped, TEXT))


def join_texts(*parts: str | pa.Array) -> pa.Array:
    """Put columns of text and fixed strings end to end, in each row."""
    typed = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*typed, pa.scalar("", TEXT))


def _is_ambiguous(entries: pa.Array) -> bool:
    """Whether joining would split an entry, such as the title `Mug | Blue`. Such a list is written as JSON."""
    return bool(pc.match_substring(entries, _LIST_SEPARATOR).true_count)


def _simplify(value: Any) -> Any:
    """For JSON. pandas holds a list that it read from Parquet as an array."""
    return value.tolist() if isinstance(value, np.ndarray) else str(value)


def _format_object(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        texts = [text for text in map(_format_object, value) if text]
        if isinstance(value, set | frozenset):
            texts.sort()
        if any(isinstance(entry, str) and _LIST_SEPARATOR in entry for entry in value):
            return json.dumps(texts, ensure_ascii=False)
        return _LIST_SEPARATOR.join(texts)
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=_simplify, skipkeys=True)
    if pd.isna(value) is True:
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, Decimal):
        is_whole = value.is_finite() and value == int(value)
        return str(int(value)) if is_whole else f"{value:f}"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if hasattr(value, "total_seconds"):
        return _format_object(value.total_seconds())
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
