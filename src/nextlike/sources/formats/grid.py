"""Find the table in a grid of cells, from a text file or a sheet: where it starts, its header, its real rows."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.errors import NextlikeError
from nextlike.parsing.findings import counted, shortened
from nextlike.parsing.names import name_key
from nextlike.parsing.table import NoRows, Table
from nextlike.parsing.values import MISSING, to_numpy

MAX_COLUMNS = 10_000
SAMPLE_ROWS = 200

Row = list[str]  # trimmed cells; an empty one is ""
Part = tuple[list[pa.Array], Callable[[int], str]]  # columns of text, and where each of their rows stands

_NUMBER_OR_DATE = re.compile(r"[-+$€£]?\.?\d[\d.,:/ +TZ-]*(?:[eE][-+]?\d+| ?[AP]M|%)?")
_ID = re.compile(r"[^\s\d]*\d\S*")
_DIGIT = re.compile(r"\d")
_TOTALS = {"total", "totals", "grandtotal", "sum", "summe", "gesamt"}
_MISSING = {"", "inf", *map(str.lower, MISSING)}


@dataclass(frozen=True)
class Top:
    start: int  # the index of the table's first row, be it the header or data
    has_header: bool
    notes: list[str]


def find_top(rows: Sequence[Row], known_names: Collection[str]) -> Top:
    """Look at a grid's first rows, of which at least one is not blank."""
    known = {name_key(name) for name in known_names} - {""}
    start = _table_start(rows, known)
    notes = []
    if titles := [row for row in rows[:start] if any(row)]:
        first = shortened(" ".join(filter(None, titles[0])))
        notes.append(f"Skipped {counted(len(titles), 'line')} above the table, starting with {first}.")
    header = _is_header(rows[start], rows[start + 1 :], known)
    if header is None:
        # Words above words: tables usually have a header, and lists of ids usually do not.
        header = len(rows[start]) > 1
        if header:
            notes.append(f"Took the first row, {shortened(', '.join(rows[start]))}, for the columns' names.")
    return Top(start, header, notes)


def _table_start(rows: Sequence[Row], known: set[str]) -> int:
    filled = {index: sum(map(bool, row)) for index, row in enumerate(rows) if any(row)}
    if max(filled.values()) == 1:
        # In one column, only a gap and then a known name tell a title from an id.
        headers = (i for i in list(filled)[:5] if i - 1 not in filled and name_key("".join(rows[i])) in known)
        return next(headers, min(filled))
    usual = median_high(count for count in filled.values() if count > 1)
    start = next((i for i, count in filled.items() if count >= usual and not _is_comment(rows, i)), min(filled))
    all_words = not any(map(_NUMBER_OR_DATE.fullmatch, rows[start]))
    sure_header = all_words and _is_header(rows[start], rows[start + 1 :], known)
    if sure_header and 2 * filled[start] > len(rows[start]):
        return start
    # Part-filled rows just above belong to the table: a header with blank names, or data with blank cells.
    for index in reversed([i for i in filled if i < start]):
        row = rows[index]
        if filled[index] == 1:
            is_title = row[0] and not _ID.fullmatch(row[0])
            if is_title or sure_header or len(row) != len(rows[start]):
                break
        elif _is_comment(rows, index) or (index + 1 not in filled and len(row) != len(rows[start])):
            break
        start = index
        if _is_header(row, rows[index + 1 :], known):
            break
    return start


def _is_comment(rows: Sequence[Row], index: int) -> bool:
    """A header or an id may start with # too, but then the row is as wide as the next."""
    following = next((row for row in rows[index + 1 :] if any(row)), rows[index])
    return rows[index][0].startswith("#") and len(rows[index]) != len(following)


def _is_header(row: Row, below: Sequence[Row], known: set[str]) -> bool | None:
    """Whether `row` names the columns, or None where nothing in the cells tells."""
    values = sum(bool(_NUMBER_OR_DATE.fullmatch(cell)) for cell in row)
    unlike = alike = 0
    for position, cell in enumerate(row):
        column = [other[position] for other in below if position < len(other) and other != row]
        column = [other for other in column if other.lower() not in _MISSING]
        if name_key(cell) in known and not (values and cell in column):  # "like" may be an event type
            return True
        if cell.lower() in _MISSING or not column or _NUMBER_OR_DATE.fullmatch(cell):
            continue
        if _DIGIT.search(cell):
            above_numbers = not values and all(map(_NUMBER_OR_DATE.fullmatch, column))
            unlike += above_numbers
            alike += not above_numbers and all(map(_DIGIT.search, column))
        else:
            unlike += all(map(_DIGIT.search, column))
            alike += cell in column
    if unlike > values:
        return True
    return False if values or alike or all(map(_DIGIT.search, row)) else None


def build_tables(name: str, header: Row | None, parts: Iterable[Part], notes: list[str]) -> Iterator[Table]:
    """Leave out the rows that hold nothing. The last table has the notes, to which `parts` may add as it goes."""
    held: tuple[list[pa.Array], Callable[[int], str], np.ndarray] | None = None
    empty, repeated, first_repeat = 0, 0, ""
    for columns, place in parts:
        keep = np.ones(len(columns[0]), dtype=bool)
        if all(column.null_count for column in columns):
            keep = to_numpy(reduce(pc.or_, (column.is_valid() for column in columns)))
            empty += int((~keep).sum())
        if header and len(columns) > 1 and len(repeats := _repeats_of(header, columns)):
            keep[repeats] = False
            repeated, first_repeat = repeated + len(repeats), first_repeat or place(repeats[0])
        if keep.any():
            if held:
                yield _named(name, header, *held, [])
            held = columns, place, keep
    if not held:
        raise NoRows(name, list(filter(None, header or [])))
    notes = [*notes, f"Skipped {counted(empty, 'empty row')}."] if empty else list(notes)
    if repeated:
        notes.append(f"Skipped {counted(repeated, 'repeat')} of the header, the first on {first_repeat}.")
    columns, place, keep = held
    last = len(keep) - 1 - int(keep[::-1].argmax())
    if _is_total(columns, last):
        keep[last] = False
        notes.append(f"Skipped the totals on {place(last)}.")
    yield _named(name, header, *held, notes)


def _named(
    name: str,
    header: Row | None,
    columns: list[pa.Array],
    place: Callable[[int], str],
    keep: np.ndarray,
    notes: list[str],
) -> Table:
    """The rows to keep, without the unnamed columns that hold nothing."""
    dropped = np.flatnonzero(~keep)
    if len(dropped):
        columns = [column.filter(keep) for column in columns]

    used = [i for i, column in enumerate(columns) if column.null_count < len(column) or (header and header[i])]
    if header is None:
        named = name_columns([""] * (used[-1] + 1), columns[: used[-1] + 1])
    else:
        named = name_columns([header[i] or f"column {i + 1}" for i in used], [columns[i] for i in used])
    return Table(name, named, header is not None, lambda row: place(index_before_dropping(row, dropped)), notes)


def _repeats_of(header: Row, columns: list[pa.Array]) -> list[int]:
    """The rows that repeat the header, as happens when exports are joined end to end."""
    same = None
    for title, column in zip(header, columns, strict=True):
        if title:
            same = pc.equal(column, title) if same is None else pc.and_(same, pc.equal(column, title))
            if not same.true_count:
                return []
    return [] if same is None else pc.indices_nonzero(same).to_pylist()


def _is_total(columns: list[pa.Array], row: int) -> bool:
    """Whether `row` is a spreadsheet's sum: a word such as Total that no row above has, and then only numbers."""
    first, *others = (column for column in columns if column[row].is_valid)
    return (
        bool(others)
        and name_key(first[row].as_py()) in _TOTALS
        and all(_NUMBER_OR_DATE.fullmatch(column[row].as_py()) for column in others)
        and pc.index(first, first[row]).as_py() == row > first[:row].null_count
    )


def name_columns(names: Sequence[str], columns: Sequence[pa.Array]) -> dict[str, pa.Array]:
    """A column with no name gets its position; a second `rating` becomes `rating (2)`."""
    named: dict[str, pa.Array] = {}
    copies: dict[str, int] = {}
    for position, (name, column) in enumerate(zip(names, columns, strict=True), start=1):
        unique = name = " ".join(name.split()) or str(position)
        while unique in named:
            copies[name] = copies.get(name, 1) + 1
            unique = f"{name} ({copies[name]})"
        named[unique] = column
    return named


def index_before_dropping(row: int, dropped: np.ndarray) -> int:
    """Where `row` stood before the rows at the sorted indices `dropped` were taken out."""
    return int(row + np.searchsorted(dropped - np.arange(len(dropped)), row, side="right"))


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise NextlikeError(
            f"{name} has more than {MAX_COLUMNS:,} columns, which is the limit. "
            "Give one row for each event, not one column for each item, or keep only the columns that matter."
        )
