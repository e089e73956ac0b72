"""Sources whose columns come named and typed: pandas, Polars and Arrow frames, and what Parquet and JSON load as."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.parsing.table import NoRows, Table
from nextlike.sources.formats import grid
from nextlike.sources.formats.spelling import as_text, from_pandas
from nextlike.sources.pieces import piece_rows, row_ranges

_FRAME = "the data frame"


def read_frame(frame: Any) -> Iterator[Table]:
    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    if isinstance(frame, pd.DataFrame):
        for start, stop in row_ranges(*frame.shape):
            rows = frame if stop - start == len(frame) else frame.iloc[start:stop]
            yield replace(_read_pandas(rows, _rows_from(start)), typed=rows)
        return
    if not hasattr(frame, "__arrow_c_stream__"):
        hint = " Call .collect() on it first." if hasattr(frame, "collect") else ""
        raise NextlikeError(f"Expected a path, or a pandas, Polars or Arrow frame; got a {type(frame).__name__}.{hint}")
    try:
        table = pa.table(frame)
    except pa.ArrowException as error:
        raise NextlikeError(f"This {type(frame).__name__} is not a table ({error}). Pass a data frame.") from error
    for start, stop in row_ranges(*table.shape):
        yield _read_typed(_FRAME, table[start:stop], start)


def read_parquet(name: str, file: BinaryIO | pa.NativeFile) -> Iterator[Table]:
    start = 0
    for table in _parquet_pieces(name, file):
        # pandas stores the row numbers of a filtered frame under such names.
        table = table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])
        yield _read_typed(name, table, start)
        start += len(table)


def _parquet_pieces(name: str, file: BinaryIO | pa.NativeFile) -> Iterator[pa.Table]:
    from pyarrow import parquet

    try:
        opened = parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**16)
        size = piece_rows(len(opened.schema_arrow))
        if opened.metadata.num_rows < 2 * size:
            yield opened.read()
        else:
            yield from (pa.table(batch) for batch in opened.iter_batches(size))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise NextlikeError(f"{name} is a damaged or cut-short Parquet file. Copy or export it again.") from error


def _read_typed(name: str, table: pa.Table, start: int) -> Table:
    return replace(read_arrow(name, table, _rows_from(start)), typed=table)


def _rows_from(start: int) -> Callable[[int], str]:
    return lambda row: f"row {start + row + 1}"


def read_arrow(name: str, table: pa.Table, place: Callable[[int], str]) -> Table:
    grid.check_width(name, table.num_columns)
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()  # {"user": {"id": 1}} gives the column user.id
    return typed_table(name, table.column_names, [as_text(column) for column in table.columns], place)


def typed_table(name: str, names: list[str], columns: list[pa.Array], place: Callable[[int], str]) -> Table:
    """Blank rows stay, so that an answer for each row lines up with the frame that was given."""
    grid.check_width(name, len(columns))
    if not columns or not len(columns[0]):
        raise NoRows(name, names)
    return Table(name, grid.name_columns(names, columns), any(names), place)


def _read_pandas(frame: pd.DataFrame, place: Callable[[int], str]) -> Table:
    grid.check_width(_FRAME, frame.shape[1])
    named = list(_pandas_columns(frame))
    columns = [as_text(from_pandas(values)) for _, values in named]
    return typed_table(_FRAME, [name for name, _ in named], columns, place)


def _pandas_columns(frame: pd.DataFrame) -> Iterator[tuple[str, "pd.Series[Any] | pd.Index[Any]"]]:
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            yield str(name), frame.index.get_level_values(level)
    for label, values in frame.items():
        yield " ".join(map(str, label)) if isinstance(label, tuple) else str(label), values
