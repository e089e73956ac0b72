"""Build the pandas frames that the library returns."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

IS_PANDAS_3 = int(pd.__version__.partition(".")[0]) >= 3


def make_frame(columns: dict[str, Any]) -> pd.DataFrame:
    """Make a frame, without copying, from NumPy or pandas arrays of equal length. An array of objects is text."""
    if IS_PANDAS_3:
        return _make_from_blocks(columns)
    return pd.DataFrame(columns, copy=False)


def _make_from_blocks(columns: dict[str, Any]) -> pd.DataFrame:
    """The usual constructor's checks take a tenth of the time of one user's list."""
    from pandas.api.internals import create_dataframe_from_blocks

    blocks = []
    for position, values in enumerate(columns.values()):
        blocks.append((_make_block(values), np.array([position])))
    rows = len(next(iter(columns.values())))
    index = pd.RangeIndex.from_range(range(rows))
    return create_dataframe_from_blocks(blocks, index, _make_labels(tuple(columns)).view())


def _make_block(values: Any) -> Any:
    if not isinstance(values, np.ndarray):
        return values
    if values.dtype != object:
        return values[None]
    texts = pa.array(values, pa.large_string())
    return pd.arrays.ArrowStringArray(texts, dtype=_make_text_dtype())  # type: ignore[call-arg]


@cache
def _make_text_dtype() -> Any:
    return pd.StringDtype("pyarrow", na_value=np.nan)


@cache
def _make_labels(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)
