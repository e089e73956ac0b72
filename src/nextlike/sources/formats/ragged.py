"""Text with a basket or a history on each line, so that the lines differ in length and form no table."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.parsing.findings import format_count
from nextlike.parsing.names import name_key
from nextlike.parsing.table import TEXT, NoRows, Table
from nextlike.parsing.times import looks_like_time
from nextlike.parsing.values import blank_missing, matches
from nextlike.sources.formats.base import FileFormat, InputFile
from nextlike.sources.formats.dialect import UNIT_SEPARATOR, detect_dialect, sample_rows
from nextlike.sources.formats.grid import Row
from nextlike.sources.formats.header import LIST_HEADERS, SAMPLE_ROWS, is_numbered
from nextlike.sources.formats.text import Block

LINE_COLUMN = "line of ids"  # the one column that is read. `UNIT_SEPARATOR` stands between a line's cells.

_SEPARATORS = (",", "\t", ";", "|", " ")
_NO_LIST = r'^(?:"?sep=.|```|# )'  # Excel's mark for the separator, Markdown's fence, or a comment
_MOST_TITLE_LINES = 5
_HEAD_BYTES = 2**20
_MIN_WIDTHS = 3
_MAX_USUAL_SHARE = 0.75  # of the lines that have the commonest number of cells
_MANY_WIDTHS = 6  # no table with stray separators has as many


class RaggedFormat(FileFormat):
    """Reads each line as one cell. It is tried only for a log, since a list or a feature file is never ragged."""

    def recognises(self, file: InputFile) -> bool:
        if file.hints.lines == "never" or not file.head:
            return False
        head = _take_head(file)
        separator = _find_separator(head)
        if separator is None and file.hints.lines == "guess":
            return False
        rows = _split_sample(head, separator or detect_dialect(file.name, head).separator)
        if not rows or _has_header(rows, file.hints.known_names):
            return False
        return file.hints.lines == "always" or _holds_lists(rows)

    def read(self, file: InputFile) -> Iterator[Table]:
        head = _take_head(file)
        separator = _find_separator(head) or _find_even_separator(file.name, head)
        has_rows = False
        for block in file.read_blocks():
            table = _read_block(file.name, block, separator)
            if len(table):
                has_rows = True
                yield table
        if not has_rows:
            raise NoRows(file.name)


def _take_head(file: InputFile) -> bytes:
    data = file.peek_text()
    return data[: data.find(b"\n", _HEAD_BYTES) + 1 or len(data)]


def _split_sample(head: bytes, separator: str) -> list[Row]:
    """The first lines that hold something, without the empty cells that pad them."""
    rows, _ = sample_rows(head, separator)
    for row in rows:
        while row and not row[-1]:
            row.pop()
    return [row for row in rows if row]


def _find_separator(head: bytes) -> str | None:
    """The first separator that occurs in many lines, if it splits them unevenly."""
    uneven: list[str] = []
    for separator in _SEPARATORS:
        rows = _split_sample(head, separator)
        widths = Counter(map(len, rows))
        if widths[1] >= 0.9 * len(rows) or (separator == " " and (uneven or not _are_ids(rows))):
            continue
        if len(widths) >= _MIN_WIDTHS and max(widths.values()) <= _MAX_USUAL_SHARE * len(rows):
            uneven.append(separator)
        elif not uneven or len(widths) == 1:
            return None  # a table, whatever its cells hold
    return uneven[0] if uneven else None


def _find_even_separator(name: str, head: bytes) -> str:
    """For a few lines, which may well have one length, or one cell each."""
    present = [separator for separator in _SEPARATORS if separator.encode() in head]
    if present == [" "] and not _are_ids(_split_sample(head, " ")):
        return UNIT_SEPARATOR
    return present[0] if present else detect_dialect(name, head).separator


def _are_ids(rows: list[Row]) -> bool:
    """Titles hold spaces too, so only cells with digits are taken to be separated by them."""
    lists = [row for row in rows if name_key("".join(row)) not in LIST_HEADERS]
    return all(re.search(r"\d", cell) for row in lists for cell in row if cell)


def _has_header(rows: list[Row], known_names: Collection[str]) -> bool:
    """A basket may hold a `book`, but then other lines do too."""
    known_keys = {name_key(name) for name in known_names}
    below = {cell for row in rows[1:] for cell in row}
    if is_numbered(rows[0], rows[1:]):
        return True
    if name_key("".join(rows[0])) in LIST_HEADERS:
        return False  # it is skipped
    return any(name_key(cell) in known_keys and cell not in below for cell in rows[0])


def _holds_lists(rows: list[Row]) -> bool:
    """In a table with stray or missing cells a value keeps to its column. An item stands anywhere in its line."""
    if sum("" in row for row in rows) > 0.1 * len(rows):
        return False
    for position in range(_MIN_WIDTHS + 1):
        column = pa.array([row[position] for row in rows if len(row) > position], TEXT)
        if len(column) and matches(column, r"\D").any() and looks_like_time(column):
            return False
    positions = defaultdict(list)
    for row in rows:
        for position, cell in enumerate(row):
            positions[cell].append(position)
    moves = [len(set(found)) > 1 for found in positions.values() if len(found) > 1]
    if len(moves) < _MANY_WIDTHS:
        return len(set(map(len, rows))) >= _MANY_WIDTHS
    return bool(np.mean(moves) > 0.5)


def _read_block(name: str, block: Block, separator: str) -> Table:
    lines = pc.list_flatten(pc.split_pattern(pa.array([block.data], TEXT), "\n"))
    joined = pc.replace_substring(lines, separator, UNIT_SEPARATOR)
    is_quoted = matches(lines, '"')
    if is_quoted.any():
        unquoted = [_unquote(name, line, separator) for line in lines.filter(is_quoted).to_pylist()]
        joined = pc.replace_with_mask(joined, pa.array(is_quoted), pa.array(unquoted, TEXT))
    is_filled = matches(blank_missing(joined), rf"[^\s{UNIT_SEPARATOR}]")
    is_filled &= ~matches(lines, _NO_LIST)
    notes = []
    if block.first_line == 1:
        titles = _count_title_lines(lines, is_filled)
        if is_filled[:titles].any():
            notes.append(f"Skipped {format_count(titles, 'line')} above the lists.")
        is_filled[:titles] = False
    numbers = block.first_line + np.flatnonzero(is_filled)
    columns = {LINE_COLUMN: joined.filter(is_filled)}
    return Table(name=name, columns=columns, has_header=True, place=lambda row: f"line {numbers[row]}", notes=notes)


def _count_title_lines(lines: pa.Array, is_filled: Array) -> int:
    """A header, or the few lines above the only gap."""
    sample = is_filled[: min(len(lines) - 1, SAMPLE_ROWS)]
    gaps = np.flatnonzero(~sample & matches(lines[: len(sample)], r"^[\s,;]*$"))
    has_titles = len(gaps) and gaps[-1] <= _MOST_TITLE_LINES < len(sample) // 2
    count = int(gaps[-1]) + 1 if has_titles else 0
    return count + (name_key(lines[count].as_py()) in LIST_HEADERS)


def _unquote(name: str, line: str, separator: str) -> str:
    try:
        return UNIT_SEPARATOR.join(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    except csv.Error as error:
        raise NextlikeError(f"{name} has a line that cannot be split ({error}). Check its quotes.") from None
