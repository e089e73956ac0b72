"""Check that what was given as ids is a flat list of them. Spelled as text, anything would pass for an unknown id."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import quote_short
from nextlike.sources.reading import is_source_object

_NESTED = (Mapping, list, tuple, set, frozenset, np.ndarray, pd.Series, pd.DataFrame)


def is_nested(value: object) -> bool:
    return isinstance(value, _NESTED)


def as_id_list(ids: Any, option: str, cure: str = "Give one id, or a flat list of ids.") -> Any:
    """One id, or any flat collection of them, as something with a length. `option` names it in a refusal."""
    if is_source_object(ids) or isinstance(ids, Mapping):
        raise NextlikeError(f"{option} cannot be a {type(ids).__name__}. {cure}")
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        return [ids]
    if is_flat_array(ids):
        return ids
    entries = ids.to_pylist() if isinstance(ids, pa.Array | pa.ChunkedArray) else list(ids)
    if not any(issubclass(kind, _NESTED) for kind in set(map(type, entries))):
        return entries
    # A database gives a column as rows of one value.
    entries = [each[0] if isinstance(each, tuple | list | np.ndarray) and len(each) == 1 else each for each in entries]
    for number, entry in enumerate(entries, 1):
        if is_nested(entry):
            raise NextlikeError(f"Entry {number} of {option}, {quote_short(str(entry))}, is no id. {cure}")
    return entries


def is_flat_array(values: object) -> bool:
    """Whether the array's type alone shows that it holds plain values."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return not pa.types.is_nested(values.type)
    return isinstance(values, np.ndarray | pd.Series | pd.Index) and values.ndim == 1 and values.dtype.kind not in "OV"
