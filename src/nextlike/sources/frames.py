"""A data frame as a source: pandas, Polars, an Arrow table or dataset, or any Arrow C stream."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import fs

from nextlike.errors import NextlikeError
from nextlike.parsing.table import Table
from nextlike.sources.base import ReadHints, SourceReader
from nextlike.sources.formats.grid import check_width
from nextlike.sources.formats.spelling import as_text, from_pandas
from nextlike.sources.formats.typed import make_table, number_rows_from, read_arrow_batches, read_arrow_table
from nextlike.sources.pieces import row_ranges

_NAME = "the data frame"


class FrameReader(SourceReader):
    """Reads a table that is already in memory."""

    def recognises(self, source: object) -> bool:
        if isinstance(source, pd.DataFrame):
            return True
        is_one_column = isinstance(source, pa.ChunkedArray) or hasattr(source, "dtype")
        # A lazy frame has a schema and no stream. It is recognised so that `read` can say what to do with it.
        return not is_one_column and (hasattr(source, "__arrow_c_stream__") or hasattr(type(source), "schema"))

    def read(self, source: Any, hints: ReadHints) -> Iterator[Table]:
        if isinstance(source, pd.Series):
            source = source.to_frame()
        if isinstance(source, pd.DataFrame):
            return _read_pandas(source)
        return read_arrow_table(_NAME, _convert_to_arrow(source))


class DatasetReader(SourceReader):
    """Reads an Arrow dataset, a scanner of one or a stream of batches, without holding it whole."""

    def recognises(self, source: object) -> bool:
        return isinstance(source, pa.RecordBatchReader) or hasattr(type(source), "count_rows")

    def read(self, source: Any, hints: ReadHints) -> Iterator[Table]:
        try:
            if hasattr(source, "scanner"):
                source = source.scanner(batch_readahead=1, fragment_readahead=1, use_threads=False)
            batches = source if isinstance(source, pa.RecordBatchReader) else source.to_reader()
            yield from read_arrow_batches("the dataset", batches.schema, batches)
        except (pa.ArrowException, OSError) as error:
            raise NextlikeError(f"Cannot read the dataset: {error}") from error

    def list_files(self, source: Any) -> list[Path]:
        is_local = isinstance(getattr(source, "filesystem", None), fs.LocalFileSystem)
        return [Path(file) for file in source.files] if is_local else []


def _convert_to_arrow(frame: Any) -> pa.Table:
    kind = type(frame).__name__
    if not hasattr(frame, "__arrow_c_stream__"):
        hint = " Call .collect() on it first." if hasattr(frame, "collect") else ""
        raise NextlikeError(f"Expected a path, or a pandas, Polars or Arrow frame; got a {kind}.{hint}")
    try:
        return pa.table(frame)
    except pa.ArrowException as error:
        raise NextlikeError(f"This {kind} is not a table ({error}). Pass a data frame.") from error


def _read_pandas(frame: pd.DataFrame) -> Iterator[Table]:
    check_width(_NAME, frame.shape[1])
    for start, stop in row_ranges(*frame.shape):
        rows = frame if stop - start == len(frame) else frame.iloc[start:stop]
        named_columns = list(_list_pandas_columns(rows))
        names = [name for name, _ in named_columns]
        columns = [as_text(from_pandas(values)) for _, values in named_columns]
        table = make_table(_NAME, names, columns, place=number_rows_from(start))
        yield replace(table, typed=rows)


def _list_pandas_columns(frame: pd.DataFrame) -> Iterator[tuple[str, "pd.Series[Any] | pd.Index[Any]"]]:
    """The named levels of the index, then the columns."""
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            yield str(name), frame.index.get_level_values(level)
    for label, values in frame.items():
        parts = label if isinstance(label, tuple) else [label]
        yield " ".join(map(str, parts)), values
