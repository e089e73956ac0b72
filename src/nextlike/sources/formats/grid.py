"""Make tables from the rows of a text file or a sheet: name the columns, and drop the rows that are not data."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import format_count
from nextlike.parsing.names import name_key
from nextlike.parsing.table import NoRows, Table
from nextlike.parsing.values import to_numpy

MAX_COLUMNS = 10_000
NUMBER_OR_DATE = re.compile(r"[-+$€£]?\.?\d[\d.,:/ +TZ-]*(?:[eE][-+]?\d+| ?[AP]M|%)?")

Row = list[str]  # trimmed cells; an empty one is ""

_WORDS_FOR_TOTAL = {"total", "totals", "grandtotal", "sum", "summe", "gesamt"}


@dataclass(frozen=True)
class Part:
    """Consecutive rows below the header, as they were parsed."""

    columns: list[pa.Array]  # trimmed text
    place: Callable[[int], str]  # as `Table.place`


def build_tables(name: str, header: Row | None, parts: Iterable[Part], notes: list[str]) -> Iterator[Table]:
    """Yield a table for each part, without empty rows, repeats of the header and a last row of totals.

    Args:
        name: The file's name, for messages.
        header: The columns' names, or None to number them.
        parts: The rows below the header.
        notes: They go on the last table, so `parts` may still add to them while it is consumed.

    Raises:
        NoRows: No row is left.
    """
    pending: tuple[Part, np.ndarray] | None = None  # held back until it is known whether it is the last
    empty_rows = 0
    header_repeats = 0
    first_repeat = ""
    for part in parts:
        keep = _find_filled_rows(part.columns)
        empty_rows += int((~keep).sum())
        repeats = _find_header_repeats(header, part.columns)
        if repeats:
            keep[repeats] = False
            header_repeats += len(repeats)
            first_repeat = first_repeat or part.place(repeats[0])
        if keep.any():
            if pending:
                yield _make_table(name, header, *pending, notes=[])
            pending = (part, keep)
    if pending is None:
        raise NoRows(name, [title for title in header or [] if title])

    notes = list(notes)
    if empty_rows:
        notes.append(f"Skipped {format_count(empty_rows, 'empty row')}.")
    if header_repeats:
        notes.append(f"Skipped {format_count(header_repeats, 'repeat')} of the header, the first on {first_repeat}.")
    part, keep = pending
    last_row = len(keep) - 1 - int(keep[::-1].argmax())
    if _is_total(part.columns, last_row):
        keep[last_row] = False
        notes.append(f"Skipped the totals on {part.place(last_row)}.")
    yield _make_table(name, header, part, keep, notes=notes)


def _make_table(name: str, header: Row | None, part: Part, keep: np.ndarray, notes: list[str]) -> Table:
    """A table of the rows in the mask `keep`, without the unnamed columns that hold nothing."""
    dropped_rows = np.flatnonzero(~keep)
    columns = [column.filter(keep) for column in part.columns] if len(dropped_rows) else part.columns
    has_values = [column.null_count < len(column) for column in columns]
    if header is None:
        # An empty column in the middle stays, so that the others keep their numbers.
        last_used = np.flatnonzero(has_values)[-1]
        used = list(range(last_used + 1))
        names = [""] * len(used)
    else:
        used = [position for position, title in enumerate(header) if title or has_values[position]]
        names = [header[position] or f"column {position + 1}" for position in used]
    place = part.place  # the table must not keep the part's columns alive
    return Table(
        name=name,
        columns=name_columns(names, [columns[position] for position in used]),
        has_header=header is not None,
        place=lambda row: place(find_original_row(row, dropped_rows)),
        notes=notes,
    )


def _find_filled_rows(columns: list[pa.Array]) -> np.ndarray:
    """A mask of the rows that have a value in some column."""
    if any(column.null_count == 0 for column in columns):
        return np.ones(len(columns[0]), dtype=bool)
    return to_numpy(reduce(pc.or_, (column.is_valid() for column in columns)))


def _find_header_repeats(header: Row | None, columns: list[pa.Array]) -> list[int]:
    """The rows that repeat the header, as happens when exports are joined end to end."""
    if header is None or len(columns) == 1:
        return []
    is_repeat = None
    for title, column in zip(header, columns, strict=True):
        if title:
            equals_title = pc.equal(column, title)
            is_repeat = equals_title if is_repeat is None else pc.and_(is_repeat, equals_title)
            if not is_repeat.true_count:
                return []
    return [] if is_repeat is None else pc.indices_nonzero(is_repeat).to_pylist()


def _is_total(columns: list[pa.Array], row: int) -> bool:
    """Whether `row` is a spreadsheet's sum: a word such as Total that no row above has, and then only numbers."""
    labels, *others = [column for column in columns if column[row].is_valid]
    if not others or name_key(labels[row].as_py()) not in _WORDS_FOR_TOTAL:
        return False
    rest_are_numbers = all(NUMBER_OR_DATE.fullmatch(column[row].as_py()) for column in others)
    is_first_use = pc.index(labels, labels[row]).as_py() == row
    has_values_above = labels[:row].null_count < row
    return bool(rest_are_numbers and is_first_use and has_values_above)


def name_columns(names: Sequence[str], columns: Sequence[pa.Array]) -> dict[str, pa.Array]:
    """Give each column a unique name: its position if it has none, and `rating (2)` for a second `rating`."""
    named: dict[str, pa.Array] = {}
    copies: dict[str, int] = {}
    for position, (given_name, column) in enumerate(zip(names, columns, strict=True), start=1):
        name = " ".join(given_name.split()) or str(position)
        unique_name = name
        while unique_name in named:
            copies[name] = copies.get(name, 1) + 1
            unique_name = f"{name} ({copies[name]})"
        named[unique_name] = column
    return named


def find_original_row(row: int, dropped: np.ndarray) -> int:
    """The index that `row` had before the rows at the sorted indices `dropped` were taken out."""
    kept_before_each = dropped - np.arange(len(dropped))
    return int(row + np.searchsorted(kept_before_each, row, side="right"))


def check_width(name: str, columns: int) -> None:
    """Refuse the source called `name` if it has more than `MAX_COLUMNS` columns."""
    if columns > MAX_COLUMNS:
        raise NextlikeError(
            f"{name} has more than {MAX_COLUMNS:,} columns, which is the limit. "
            "Give one row for each event, not one column for each item, or keep only the columns that matter."
        )
