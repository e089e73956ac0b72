"""Sources whose columns come named and typed: pandas, Polars and Arrow frames, and what Parquet and JSON load as."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.io.formats import grid
from nextlike.io.formats.spelling import as_text, from_pandas
from nextlike.io.table import Table

_FRAME = "the data frame"


def read_frame(frame: Any) -> Table:
    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    if isinstance(frame, pd.DataFrame):
        return replace(_read_pandas(frame), typed=frame)
    if not hasattr(frame, "__arrow_c_stream__"):
        hint = " Call .collect() on it first." if hasattr(frame, "collect") else ""
        raise NextlikeError(f"Expected a path, or a pandas, Polars or Arrow frame; got a {type(frame).__name__}.{hint}")
    try:
        table = pa.table(frame)
    except pa.ArrowException as error:
        raise NextlikeError(f"This {type(frame).__name__} is not a table ({error}). Pass a data frame.") from error
    return replace(read_arrow(_FRAME, table), typed=table)


def read_arrow(name: str, table: pa.Table, place: Callable[[int], str] | None = None) -> Table:
    grid.check_width(name, table.num_columns)
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()  # {"user": {"id": 1}} gives the column user.id
    return typed_table(name, table.column_names, [as_text(column) for column in table.columns], place)


def typed_table(name: str, names: list[str], columns: list[pa.Array], place: Callable[[int], str] | None) -> Table:
    """Blank rows stay, so that an answer for each row lines up with the frame that was given."""
    grid.check_width(name, len(columns))
    if not columns or not len(columns[0]):
        raise grid.no_rows(name)
    return Table(name, grid.name_columns(names, columns), any(names), place or (lambda row: f"row {row + 1}"))


def _read_pandas(frame: pd.DataFrame) -> Table:
    grid.check_width(_FRAME, frame.shape[1])
    named = list(_pandas_columns(frame))
    columns = [as_text(from_pandas(values)) for _, values in named]
    return typed_table(_FRAME, [name for name, _ in named], columns, None)


def _pandas_columns(frame: pd.DataFrame) -> Iterator[tuple[str, "pd.Series[Any] | pd.Index[Any]"]]:
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            yield str(name), frame.index.get_level_values(level)
    for label, values in frame.items():
        yield " ".join(map(str, label)) if isinstance(label, tuple) else str(label), values
