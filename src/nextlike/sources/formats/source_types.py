"""What reading as text forgets, and answers give back: the types of a frame's or a Parquet file's columns."""

from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import types

from nextlike.parsing.table import Table
from nextlike.sources.formats.zones import respell_zone


def integer_columns(table: Table) -> set[str]:
    if isinstance(table.typed, pd.DataFrame):
        levels = table.typed.index[:0].to_frame().dtypes.items()
        kinds = [(name, getattr(kind, "categories", kind)) for name, kind in [*table.typed.dtypes.items(), *levels]]
        found = [str(name) for name, kind in kinds if pd.api.types.is_integer_dtype(kind)]
    else:
        found = [] if table.typed is None else [each.name for each in table.typed.schema if types.is_integer(each.type)]
    return {" ".join(name.split()) for name in found}


def as_given(table: Table) -> pd.DataFrame:
    """The rows in the types that they came in, which from a text file is text."""
    if isinstance(table.typed, pd.DataFrame):
        return table.typed
    typed = pa.table(table.columns) if table.typed is None else table.typed
    return pd.concat(map(_series, typed.columns), axis=1, keys=typed.column_names)


def _series(column: pa.ChunkedArray) -> "pd.Series[Any]":
    """In pandas' own type where that loses nothing. It would make floats of integers with a gap, and round long ids."""
    kind = column.type
    if types.is_timestamp(kind):
        return respell_zone(column).to_pandas()
    whole = (types.is_integer(kind) or types.is_boolean(kind)) and not column.null_count
    texts = (types.is_string, types.is_large_string, types.is_string_view, types.is_dictionary)
    if whole or any(test(kind) for test in (types.is_floating, *texts)):
        return column.to_pandas()
    return pd.Series(pd.arrays.ArrowExtensionArray(column))
