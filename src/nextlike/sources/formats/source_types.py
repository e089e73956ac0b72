"""The original types of a frame's or a Parquet file's columns. Results restore them."""

from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import types

from nextlike.parsing.table import Table
from nextlike.sources.formats.zones import normalise_zone


def find_integer_columns(table: Table) -> set[str]:
    """The names of the columns that were integers in the source. A text file has none."""
    if table.typed is None:
        return set()
    if isinstance(table.typed, pd.DataFrame):
        index_dtypes = table.typed.index[:0].to_frame().dtypes
        dtypes = [*table.typed.dtypes.items(), *index_dtypes.items()]
        names = [str(name) for name, dtype in dtypes if _holds_integers(dtype)]
    else:
        names = [field.name for field in table.typed.schema if types.is_integer(field.type)]
    return {" ".join(name.split()) for name in names}  # as `grid.name_columns` tidies them


def _holds_integers(dtype: Any) -> bool:
    values = dtype.categories if isinstance(dtype, pd.CategoricalDtype) else dtype
    return pd.api.types.is_integer_dtype(values)


def restore_types(table: Table) -> pd.DataFrame:
    """The table as a pandas frame, in the types that the source had. Those of a text file are text."""
    if isinstance(table.typed, pd.DataFrame):
        return table.typed
    typed = pa.table(table.columns) if table.typed is None else table.typed
    return pd.concat(map(_convert_to_series, typed.columns), axis=1, keys=typed.column_names)


def _convert_to_series(column: pa.ChunkedArray) -> "pd.Series[Any]":
    """Use a NumPy type only where it loses nothing: integers with a null would become floats, and long ids round."""
    kind = column.type
    if types.is_timestamp(kind):
        return normalise_zone(column).to_pandas()
    is_exact_in_numpy = (types.is_integer(kind) or types.is_boolean(kind)) and not column.null_count
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    if is_exact_in_numpy or is_text or types.is_floating(kind) or types.is_dictionary(kind):
        return column.to_pandas()
    return pd.Series(pd.arrays.ArrowExtensionArray(column))
