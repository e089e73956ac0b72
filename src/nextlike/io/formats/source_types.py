"""The one thing that reading as text forgets: which columns were integers."""

import os
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nextlike.io.reading import Source


def integer_columns(source: Source) -> set[str]:
    """The names of a frame's or a Parquet file's integer columns, as `read_table` spells them."""
    if isinstance(source, pd.DataFrame):
        levels = source.index[:0].to_frame().dtypes.items()
        types = [(name, getattr(kind, "categories", kind)) for name, kind in [*source.dtypes.items(), *levels]]
        return {" ".join(str(name).split()) for name, kind in types if pd.api.types.is_integer_dtype(kind)}
    if isinstance(source, str | os.PathLike):
        from pyarrow import parquet

        path = Path(source)
        try:
            schema = parquet.read_schema(path) if path.is_file() else ()  # a pipe cannot be read twice
        except (pa.ArrowException, OSError):
            return set()  # not Parquet
    else:
        schema = pa.table(source).schema
    return {" ".join(column.name.split()) for column in schema if pa.types.is_integer(column.type)}
