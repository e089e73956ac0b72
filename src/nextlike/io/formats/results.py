"""Answers as pandas frames. The usual constructor would be a fifth of the time of one user's list."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks

from nextlike.io.table import TEXT

STRINGS = pd.StringDtype("pyarrow", na_value=np.nan)


def frame_of(columns: dict[str, Any]) -> pd.DataFrame:
    """From arrays of equal length: NumPy's, with text as objects, or pandas' own."""
    blocks = [(_block(values), np.array([place])) for place, values in enumerate(columns.values())]
    rows = len(next(iter(columns.values())))
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(rows), _labels(tuple(columns)).view())


def _block(values: Any) -> Any:
    if not isinstance(values, np.ndarray):
        return values
    if values.dtype != object:
        return values[None]
    return pd.arrays.ArrowStringArray(pa.array(values, TEXT), dtype=STRINGS)  # type: ignore[call-arg]  # stale stubs


@cache
def _labels(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)
