"""Find where the table starts in the first rows of a text file or a sheet, and whether it has a header."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median_high

from nextlike.parsing.findings import format_count, quote_short
from nextlike.parsing.names import name_key
from nextlike.parsing.values import MISSING
from nextlike.sources.formats.grid import NUMBER_OR_DATE, Row

SAMPLE_ROWS = 200
LIST_HEADERS = ("items", "products", "baskets", "transactions")  # of a file with one column

_ID = re.compile(r"[^\s\d]*\d\S*")
_DIGIT = re.compile(r"\d")
_UNIT = re.compile(r"(?i)[-%$€£¥]|[(\[]\D+[)\]]|eur|usd|gbp|pcs|stars|k?g|[ck]?m|m?s|sec|min|h|days")
_MISSING = {"", "inf", *map(str.lower, MISSING)}
_MIN_MATRIX_COLUMNS = 12
_LIST_ROWS_SEARCHED = 5  # for the header of a one-column list


@dataclass(frozen=True)
class TableStart:
    """Where a table starts, below any titles."""

    row: int  # the index of its first row, be that the header or data
    has_header: bool
    notes: list[str]
    has_units: bool = False  # in a row below the header

    @property
    def first_data_row(self) -> int:
        return self.row + self.has_header + self.has_units


def find_table_start(rows: Sequence[Row], known_names: Collection[str]) -> TableStart:
    """Skip titles and comments, and decide whether the row after them is a header.

    Args:
        rows: Up to `SAMPLE_ROWS` first rows, of which at least one is not blank.
        known_names: Column names that mark a row as the header.
    """
    known_keys = {name_key(name) for name in known_names} - {""}
    start = _find_first_row(rows, known_keys)
    notes = []
    titles = [row for row in rows[:start] if any(row)]
    if titles:
        first_title = quote_short(" ".join(cell for cell in titles[0] if cell))
        notes.append(f"Skipped {format_count(len(titles), 'line')} above the table, starting with {first_title}.")

    has_header = _is_header(rows, start, known_keys)
    if has_header is None:
        # Words above words: tables usually have a header, and lists of ids usually do not.
        has_header = len(rows[start]) > 1
        if has_header:
            notes.append(f"Took the first row, {quote_short(', '.join(rows[start]))}, for the columns' names.")
    has_units = has_header and _starts_with_units(rows[start + 1 :])
    if has_units:
        notes.append("Skipped a row of units below the header.")
    return TableStart(row=start, has_header=has_header, notes=notes, has_units=has_units)


def _starts_with_units(rows: Sequence[Row]) -> bool:
    """Whether the first row holds only units, such as `kg` or `(EUR)`, each above a column of numbers."""
    if len(rows) < 2 or len(rows[0]) < 2 or not any(rows[0]):
        return False
    for position, cell in enumerate(rows[0]):
        if not cell:
            continue
        column = [row[position] for row in rows[1:] if position < len(row)]
        holds_numbers = all(value.lower() in _MISSING or NUMBER_OR_DATE.fullmatch(value) for value in column)
        if not (_UNIT.fullmatch(cell) and holds_numbers):
            return False
    return True


def _find_first_row(rows: Sequence[Row], known_keys: set[str]) -> int:
    filled_cells = {index: sum(map(bool, row)) for index, row in enumerate(rows) if any(row)}
    if max(filled_cells.values()) == 1:
        return _find_first_row_of_list(rows, list(filled_cells), known_keys)

    first = min(filled_cells)
    if _names_a_matrix(rows[first], rows[first + 1 :]) or is_numbered(rows[first], rows[first + 1 :]):
        return first

    usual_count = median_high(count for count in filled_cells.values() if count > 1)
    full_rows = (index for index, count in filled_cells.items() if count >= usual_count)
    start = next((index for index in full_rows if not _is_comment(rows, index)), min(filled_cells))
    has_values = any(map(NUMBER_OR_DATE.fullmatch, rows[start]))
    is_sure_header = not has_values and _is_header(rows, start, known_keys)
    if is_sure_header and 2 * filled_cells[start] > len(rows[start]):
        return start

    # Part-filled rows just above belong to the table: a header with blank names, or data with blank cells.
    rows_above = [index for index in filled_cells if index < start]
    for index in reversed(rows_above):
        row = rows[index]
        has_other_width = len(row) != len(rows[start])
        if filled_cells[index] == 1:
            is_title = row[0] and not _ID.fullmatch(row[0])
            is_outside = is_title or is_sure_header or has_other_width
        else:
            has_gap_below = index + 1 not in filled_cells
            is_outside = _is_comment(rows, index) or (has_gap_below and has_other_width)
        if is_outside:
            break
        start = index
        if _is_header(rows, index, known_keys):
            break
    return start


def _find_first_row_of_list(rows: Sequence[Row], filled_rows: list[int], known_keys: set[str]) -> int:
    """In one column a title looks like an id. It shows only by a blank line and then a known name below it."""
    for index in filled_rows[:_LIST_ROWS_SEARCHED]:
        has_gap_above = index - 1 not in filled_rows
        if has_gap_above and name_key("".join(rows[index])) in known_keys:
            return index
    return filled_rows[0]


def _is_comment(rows: Sequence[Row], index: int) -> bool:
    """A header or an id may start with # too, but then the row is as wide as the next."""
    next_row = next((row for row in rows[index + 1 :] if any(row)), rows[index])
    return rows[index][0].startswith("#") and len(rows[index]) != len(next_row)


def _is_header(rows: Sequence[Row], index: int, known_keys: set[str]) -> bool | None:
    """Whether the row at `index` names the columns, or None where nothing in the cells tells."""
    row = rows[index]
    rows_below = [other for other in rows[index + 1 :] if other != row]
    if _names_a_matrix(row, rows_below) or is_numbered(row, rows_below):
        return True
    if len(row) == 1 and name_key(row[0]) in LIST_HEADERS:
        return True
    value_count = sum(bool(NUMBER_OR_DATE.fullmatch(cell)) for cell in row)
    header_votes = 0  # cells that are unlike the column below them
    data_votes = 0  # cells that are like it
    for position, cell in enumerate(row):
        column = [other[position] for other in rows_below if position < len(other)]
        column = [value for value in column if value.lower() not in _MISSING]
        is_value_too = value_count > 0 and cell in column  # "like" is a known name, and also an event type
        if name_key(cell) in known_keys and not is_value_too:
            return True
        if cell.lower() in _MISSING or not column or NUMBER_OR_DATE.fullmatch(cell):
            continue
        column_has_digits = all(map(_DIGIT.search, column))
        if not _DIGIT.search(cell):
            header_votes += column_has_digits
            data_votes += cell in column
        elif value_count == 0 and all(map(NUMBER_OR_DATE.fullmatch, column)):
            header_votes += 1  # a name such as x1, above numbers
        else:
            data_votes += column_has_digits

    if header_votes > value_count:
        return True
    if value_count or data_votes or all(map(_DIGIT.search, row)):
        return False
    return None


def is_numbered(row: Row, rows_below: Sequence[Row]) -> bool:
    """Whether the row ends in names that count up, such as Item 1, Item 2 and Item 3, and are no values below."""
    stem = re.sub(r"\d+$", "", row[-1])
    first = f"{stem}1"
    if not stem or first not in row[:-2]:
        return False
    numbered = row[row.index(first) :]
    counts_up = numbered == [f"{stem}{number + 1}" for number in range(len(numbered))]
    return counts_up and not any(cell.startswith(stem) for other in rows_below for cell in other)


def _names_a_matrix(row: Row, rows_below: Sequence[Row]) -> bool:
    """Ids, all different, above rows that hold the same few ratings or marks over and over."""
    if len(row) < _MIN_MATRIX_COLUMNS or len(set(row)) < len(row) or not rows_below:
        return False
    values = {cell for other in rows_below for cell in other[1:]}
    return 2 * len(values) <= len(row)
