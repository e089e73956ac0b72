"""Answers as pandas frames."""

from typing import Any

import numpy as np
import pandas as pd

TEXT_DTYPE = pd.Index([""]).dtype  # `str` in pandas 3, and `object` before


def frame_of(columns: dict[str, Any]) -> pd.DataFrame:
    """From arrays of equal length: NumPy's, with text as objects, or pandas' own."""
    typed = {name: _type_text(values) for name, values in columns.items()}
    return pd.DataFrame(typed, copy=False)


def _type_text(values: Any) -> Any:
    """pandas would guess the type, and guess wrong for a column that is empty or all missing."""
    is_text = isinstance(values, np.ndarray) and values.dtype == object
    return pd.array(values, dtype=TEXT_DTYPE, copy=False) if is_text else values
