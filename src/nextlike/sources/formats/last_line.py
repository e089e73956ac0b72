"""Notice a text file that was cut short inside its last cell. A cut before that leaves too few fields."""

import pyarrow as pa
import pyarrow.compute as pc

from nextlike.parsing.cell_errors import make_cell_error
from nextlike.parsing.table import Table
from nextlike.parsing.times import looks_like_time
from nextlike.parsing.values import rewrite

_CELL_ENDINGS = tuple(bytes([byte]) for byte in b'\n\r",;\t|\x1a')
_ROWS_COMPARED = 10_000
_ROWS_FOR_A_FIXED_WIDTH = 100  # among fewer, one short id or number is no surprise
_PROBLEM = (
    "is shorter than the cells above it, and the file ends there with no line break, so it seems cut short. "
    "Export or copy it again. If the line is whole, end it with a line break."
)
# These reduce a time to its shape: "2 Jan 2024" becomes "0 a 0000".
_SHAPE_REWRITES = (
    (r"(:\d\d|^\d{9,})[.,]\d*", r"\1"),  # a second's fraction has any length
    (r"\pL+", "a"),
    (r"\d+(\D)", r"0\1"),  # so have days and hours, in many spellings
    (r"\d", "0"),
)


def refuse_cut_cell(table: Table, last_bytes: bytes) -> None:
    """Refuse a file that ends without a line break, in a cell that seems cut short.

    Many whole files lack the last line break too, so the cell must also be unlike those above it.

    Args:
        table: The file's last piece.
        last_bytes: The end of the file, in its own encoding.
    """
    if last_bytes.rstrip(b"\0").endswith(_CELL_ENDINGS):
        return
    name = list(table.columns)[-1]
    cells = table.columns[name][-_ROWS_COMPARED:]
    if cells[-1].is_valid and _is_last_cut(cells.drop_null()):
        raise make_cell_error(table, name, len(table) - 1, _PROBLEM)


def _is_last_cut(cells: pa.Array) -> bool:
    """Whether the last cell is shorter than ids of one fixed length above it, or unlike all the times above it."""
    last = cells[-1].as_py()
    above = cells[:-1]
    lengths = pc.unique(pc.utf8_length(above)).to_pylist()
    if len(last) >= max(lengths, default=0):
        return False
    if not looks_like_time(above):
        return len(lengths) == 1 and len(above) >= _ROWS_FOR_A_FIXED_WIDTH
    if last.isdecimal() and looks_like_time(pa.concat_arrays([above[-1:], cells[-1:]])):
        return False  # an epoch from before 2001, or in another unit
    shapes = rewrite(cells, _SHAPE_REWRITES)
    return not pc.equal(shapes[:-1], shapes[-1]).true_count
