"""Tables of text from columns that come named and typed, as those of frames, Parquet and JSON do."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from nextlike.parsing.table import NoRows, Table
from nextlike.sources.formats.grid import check_width, name_columns
from nextlike.sources.formats.spelling import as_text
from nextlike.sources.pieces import piece_rows, row_ranges

_PANDAS_INDEX = "__index_level_"  # pandas stores the row numbers of a filtered frame under such names


def read_arrow_table(name: str, table: pa.Table) -> Iterator[Table]:
    """`read_arrow_pieces` for a table of any size."""
    return read_arrow_pieces(name, (table[start:stop] for start, stop in row_ranges(*table.shape)))


def read_arrow_batches(name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[Table]:
    """`read_arrow_pieces` for a stream of batches of any size. At most two pieces' worth of them is held."""
    return read_arrow_pieces(name, map(drop_pandas_index, _regroup_batches(schema, batches)))


def _regroup_batches(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    size = piece_rows(len(schema))
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        while rows >= 2 * size:
            table = pa.Table.from_batches(held, schema)
            yield table[:size]
            held = table[size:].to_batches()
            rows -= size
    yield pa.Table.from_batches(held, schema)


def drop_pandas_index(table: pa.Table) -> pa.Table:
    """The table without the unnamed index that pandas stores in a file."""
    return table.drop_columns([name for name in table.column_names if name.startswith(_PANDAS_INDEX)])


def read_arrow_pieces(name: str, tables: Iterable[pa.Table]) -> Iterator[Table]:
    """Convert consecutive Arrow tables to pieces of text, which keep the typed columns too.

    Args:
        name: Names the source in messages.
        tables: Tables of one schema, each of about `pieces.piece_rows` rows. Empty ones are skipped.

    Raises:
        NoRows: No table has a row.
    """
    start = 0
    table = pa.table({})
    for table in tables:
        if table.num_rows:
            piece = convert_arrow(name, table, place=number_rows_from(start))
            yield replace(piece, typed=table)
            start += table.num_rows
    if start == 0:
        raise NoRows(name, flatten_structs(table).column_names)


def convert_arrow(name: str, table: pa.Table, place: Callable[[int], str]) -> Table:
    """Convert one Arrow table to text. `name` and `place` are those of the `Table`."""
    check_width(name, table.num_columns)
    table = flatten_structs(table)
    columns = [as_text(column) for column in table.columns]
    return make_table(name, table.column_names, columns, place)


def flatten_structs(table: pa.Table) -> pa.Table:
    """Give each nested field a column: `{"user": {"id": 1}}` becomes `user.id`."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def make_table(name: str, names: list[str], columns: list[pa.Array], place: Callable[[int], str]) -> Table:
    """A table of these text columns. Blank rows stay, so that answers line up with the rows that were given."""
    check_width(name, len(columns))
    if not columns or not len(columns[0]):
        raise NoRows(name, names)
    return Table(name=name, columns=name_columns(names, columns), has_header=any(names), place=place)


def number_rows_from(start: int) -> Callable[[int], str]:
    """`Table.place` for a piece that has `start` rows before it."""
    return lambda row: f"row {start + row + 1}"
