"""Find the separator of delimited text from its first rows."""

import re
from collections import Counter
from dataclasses import dataclass

from nextlike.parsing.table import NoRows
from nextlike.sources.formats.grid import MAX_COLUMNS, Row
from nextlike.sources.formats.header import SAMPLE_ROWS
from nextlike.sources.formats.quotes import Grammar

# Stands in for "::", since Arrow splits on one character. It also "separates" a list of one column.
UNIT_SEPARATOR = "\x1f"

_SEPARATORS = ("\t", UNIT_SEPARATOR, ";", ",", "|")  # on a tie the first wins: commas and pipes often occur in cells
_SEP_LINE = re.compile(rb'"?sep=([\t !#-~])"?[,; ]*\n', re.IGNORECASE)  # Excel's way to declare the separator
_SAMPLE_BYTES = 2**16
_MIN_SAMPLE_ROWS = 20  # however long they are
_HEAD_BYTES = 2**20


@dataclass(frozen=True)
class Dialect:
    """How a file separates its cells."""

    separator: str
    start: int  # the offset of the first row, after blank lines or a `sep=` line
    has_double_colons: bool = False  # if so, pass the text through `replace_double_colons`


def detect_dialect(name: str, data: bytes) -> Dialect:
    """Choose the separator that splits the first rows of `data` most evenly. `name` is the file's, for messages."""
    declared = _SEP_LINE.match(data)
    if declared:
        return Dialect(separator=declared[1].decode(), start=declared.end())
    first_content = re.search(rb"[^\s,;]", data)
    if first_content is None:
        raise NoRows(name)
    start = data.rfind(b"\n", 0, first_content.start()) + 1
    end = data.find(b"\n", start + _HEAD_BYTES) + 1 or len(data)
    head = data[start:end]

    evenness = {}
    for separator in _SEPARATORS:
        text = replace_double_colons(head) if separator == UNIT_SEPARATOR else head
        rows, _ = sample_rows(text, separator)
        evenness[separator] = _measure_evenness(rows)
    best = max(_SEPARATORS, key=lambda separator: evenness[separator])
    if evenness[best] > 0:
        return Dialect(separator=best, start=start, has_double_colons=best == UNIT_SEPARATOR)
    return Dialect(separator=" " if _has_spaces_between_ids(head) else UNIT_SEPARATOR, start=start)


def replace_double_colons(data: bytes) -> bytes:
    """Put `UNIT_SEPARATOR` for each `::`."""
    return data.replace(b"::", UNIT_SEPARATOR.encode())


def sample_rows(data: bytes, separator: str, start: int = 0) -> tuple[list[Row], list[int]]:
    """Split the first rows from the offset `start`, however ragged they are and whatever their quotes.

    Returns:
        The rows, and the offset of each and of the row after the last.
    """
    cell_pattern = re.compile(Grammar(separator).any_cell.encode())
    rows: list[Row] = []
    offsets = [start]
    row: Row = []
    for cell in cell_pattern.finditer(data, start):
        text = cell["quoted"][1:-1].replace(b'""', b'"') if cell["quoted"] else cell["bare"]
        row.append(text.decode().strip())
        is_too_wide = len(row) > MAX_COLUMNS
        if cell["end"] == b"\n" or is_too_wide:
            rows.append(row)
            offsets.append(cell.end())
            row = []
            rows_wanted = SAMPLE_ROWS if cell.end() - start < _SAMPLE_BYTES else _MIN_SAMPLE_ROWS
            if len(rows) >= rows_wanted or is_too_wide:
                break
    return rows, offsets


def find_usual_width(widths: list[int]) -> int:
    """The commonest of the rows' numbers of fields."""
    return Counter(widths).most_common(1)[0][0]


def _has_spaces_between_ids(head: bytes) -> bool:
    """Research data sets put spaces between ids. A list of titles has spaces too, so every cell must hold a digit."""
    rows, _ = sample_rows(head, " ")
    filled_rows = [[cell for cell in row if cell] for row in rows]
    all_ids = all(re.search(r"\d", cell) for row in filled_rows[1:] for cell in row)
    return len(rows) > 1 and all_ids and _measure_evenness(filled_rows) == 1


def _measure_evenness(rows: list[Row]) -> float:
    """The share of rows that have the usual number of fields, or 0 if the separator does not split the table."""
    widths = [len(row) for row in rows if any(row)]
    split_widths = [width for width in widths if width > 1]
    if not split_widths:
        return 0
    usual = find_usual_width(split_widths)
    mostly_split = 2 * len(split_widths) >= len(widths)
    # Title lines may outnumber the rows of a tiny table.
    ends_in_table = len(split_widths) >= 2 and usual >= 3 and widths[-len(split_widths) :] == split_widths
    if not (mostly_split or ends_in_table):
        return 0
    # Count from the first three even rows, since a title may happen to split as the rows do.
    start = next((row for row in range(len(widths)) if set(widths[row : row + 3]) == {usual}), 0)
    return widths[start:].count(usual) / len(widths)
