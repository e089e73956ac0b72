"""Build the pandas frames that the library returns."""

from typing import Any

import numpy as np
import pandas as pd

TEXT_DTYPE = pd.Index([""]).dtype  # `str` in pandas 3, and `object` before


def make_frame(columns: dict[str, Any]) -> pd.DataFrame:
    """Make a frame, without copying, from NumPy or pandas arrays of equal length. An array of objects is text."""
    typed = {name: _set_text_dtype(values) for name, values in columns.items()}
    return pd.DataFrame(typed, copy=False)


def _set_text_dtype(values: Any) -> Any:
    """pandas would guess the type, and guess wrong for a column that is empty or all missing."""
    is_text = isinstance(values, np.ndarray) and values.dtype == object
    return pd.array(values, dtype=TEXT_DTYPE, copy=False) if is_text else values
