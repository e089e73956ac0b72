"""One writer for each format of results. To add one, write a function and list its extension in `WRITERS`."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from nextlike.parsing.findings import format_count
from nextlike.parsing.table import TEXT
from nextlike.sources.formats.formulas import guard_formulas
from nextlike.sources.formats.spelling import format_values

_NEEDS_QUOTES = r'[",;\t\r\n]'  # spreadsheets in many countries split at semicolons
_NEEDS_QUOTES_IN_A_LIST = r'[",;\t\r\n|: ]'  # with one column, no header shows a reader which is the separator


class Output(Protocol):
    """An open binary file."""

    def write(self, data: bytes, /) -> object: ...


# Takes batches of one schema, the file, and the names of the columns that hold ids. Returns notes for the user.
Writer = Callable[[Iterator[pa.RecordBatch], Output, Collection[str]], list[str]]


def write_parquet(batches: Iterator[pa.RecordBatch], file: Output, id_columns: Collection[str]) -> list[str]:
    """Write the columns in their own types. One that is blank throughout the first batch is text."""
    from pyarrow import parquet

    first = next(batches, pa.record_batch({}))
    schema = pa.schema((field.name, TEXT if types.is_null(field.type) else field.type) for field in first.schema)
    with parquet.ParquetWriter(file, schema) as writer:
        writer.write_batch(first.cast(schema))
        for batch in batches:
            writer.write_batch(batch.cast(schema))
    return []


def write_json_lines(batches: Iterator[pa.RecordBatch], file: Output, id_columns: Collection[str]) -> list[str]:
    """Write one object a row. Ids are strings, since many readers of JSON round long integers."""
    import duckdb

    # One thread keeps the rows in order and the process's CPU use as the caller set it.
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        for batch in batches:
            if not len(batch):
                continue
            # The names go in as parameters: DuckDB's own column names ignore case, and would have to be quoted.
            columns = {}
            for position, name in enumerate(batch.column_names):
                columns[f"c{position}"] = _convert_for_json(batch.column(position), is_id=name in id_columns)
            arguments = ", ".join(f"?, {column}" for column in columns)
            connection.register("batch", pa.table(columns))
            result = connection.sql(f"SELECT json_object({arguments}) FROM batch", params=batch.column_names)
            for lines in pa.table(result).column(0).chunks:
                file.write(_join_lines(lines.cast(TEXT)))
    return []


def _convert_for_json(column: pa.Array, is_id: bool) -> pa.Array:
    """The column as text, numbers or booleans, with null for NaN and infinity."""
    if is_id or not (_is_number(column) or types.is_boolean(column.type)):
        return format_values(column)
    if not types.is_floating(column.type):
        return column
    if not types.is_float64(column.type):
        column = format_values(column).cast(pa.float64())  # or float32's 0.8123 would become 0.8123000264167786
    return pc.if_else(pc.is_finite(column), column, None)


def write_delimited(
    batches: Iterator[pa.RecordBatch], file: Output, id_columns: Collection[str], separator: str = ","
) -> list[str]:
    """Write a header and rows, with quotes only where needed and an apostrophe before formulas.

    Arrow's CSV writer is not used because it quotes either every string or none.
    """
    guarded_cells = 0
    for index, batch in enumerate(batches):
        if index == 0:
            header = [pa.array([name], TEXT) for name in batch.column_names]
            guarded_cells += _write_rows(header, file, separator)
        guarded_cells += _write_rows(batch.columns, file, separator)
    if not guarded_cells:
        return []
    return [
        f"Put an apostrophe before {format_count(guarded_cells, 'cell')} that a spreadsheet would run as a formula. "
        "Parquet and JSON Lines output is exact."
    ]


def _write_rows(columns: list[pa.Array], file: Output, separator: str) -> int:
    """Write the rows, and return the number of cells that were guarded as formulas."""
    needs_quotes = _NEEDS_QUOTES if len(columns) > 1 else _NEEDS_QUOTES_IN_A_LIST
    guarded_cells = 0
    fields = []
    for column in columns:
        cells = format_values(column)
        if not _is_number(column):
            cells, count = guard_formulas(cells)
            guarded_cells += count
            cells = _quote_matching(cells, needs_quotes)
        fields.append(cells.fill_null(""))
    if len(fields[0]):
        file.write(_join_lines(pc.binary_join_element_wise(*fields, pa.scalar(separator, TEXT))))
    return guarded_cells


def _quote_matching(cells: pa.Array, pattern: str) -> pa.Array:
    is_match = pc.match_substring_regex(cells, pattern)
    if not is_match.true_count:
        return cells
    quote = pa.scalar('"', TEXT)
    escaped = pc.replace_substring(cells, '"', '""')
    quoted = pc.binary_join_element_wise(quote, escaped, quote, pa.scalar("", TEXT))
    return pc.if_else(is_match, quoted, cells)


def _is_number(column: pa.Array) -> bool:
    return bool(types.is_integer(column.type) or types.is_floating(column.type))


def _join_lines(lines: pa.Array) -> bytes:
    """One or more lines as UTF-8, each ended by a line feed."""
    one_list = pa.LargeListArray.from_arrays([0, len(lines)], lines)
    text = pc.binary_join(one_list, pa.scalar("\n", TEXT))[0]
    return b"".join([text.as_buffer(), b"\n"])


WRITERS: dict[str, Writer] = {
    ".csv": write_delimited,
    ".tsv": partial(write_delimited, separator="\t"),
    ".jsonl": write_json_lines,
    ".ndjson": write_json_lines,
    ".parquet": write_parquet,
}
