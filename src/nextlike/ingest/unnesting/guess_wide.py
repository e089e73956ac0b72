"""Tell a matrix of users and items from a plain table, which also has many columns of numbers."""

import re
from collections import Counter
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command
from nextlike.ingest.roles.cell_tests import holds_two_values
from nextlike.ingest.unnesting.rows import NO_UNNESTING, Columns, ask, is_unnamed
from nextlike.ingest.unnesting.wide import Matrix, Slots, read_marks
from nextlike.parsing import names
from nextlike.parsing.columns import find_column
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import format_list
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing, matches, to_numpy

MATRIX = "matrix"  # as a value of `--unnest`

_MIN_COLUMNS = 8  # for a guess
_MAX_KEYS = 4
_MAX_CELLS_SAMPLED = 500_000
_MAX_DENSITY = 0.5  # of marks. Customers buy a small part of a catalogue.
_MIN_SHARE_BLANK = 0.3
_MAX_RATING = 10
_ID_NAMES = (names.USER, names.ITEM, names.BASKET, names.SESSION)
_KEY_NAMES = (names.USER, names.BASKET, names.BARE_BASKET, names.SESSION, names.TIME)
_FEATURE_NAME = re.compile(r"(?i)^(?:(?:is|has|was|flag|feature|feat|attr|var|col|pixel)(?:[\W_\d]|$)|[fxvq]_?\d+$)")


class _Cells(NamedTuple):
    names: list[str]
    amounts: Array  # [columns, rows], with NaN for an empty cell

    @property
    def is_event(self) -> Array:
        return np.nan_to_num(self.amounts) != 0


def guess_slots(columns: Columns) -> Slots | None:
    """The step for columns such as `item1`, `item2` and `item3`, of which a short basket leaves the last empty."""
    table = columns.table
    stems = Counter(names.name_key(name).rstrip("0123456789") for name in table.columns if name[-1].isdigit())
    stem = next((stem for stem, count in stems.items() if count >= 3 and names.ITEM.is_sure(stem)), None)
    if stem is None or columns.has_named_label:
        return None
    used = Slots(stem=stem).list_columns(table)
    if columns.item not in (None, *used) and names.name_key(columns.item or "") != stem:
        return None
    is_filled = np.stack([to_numpy(blank_missing(table.columns[name]).is_valid()) for name in used])
    has_gap = (is_filled[1:] & ~is_filled[:-1]).any(axis=0)
    if is_filled.all() or has_gap.mean() > 0.05:
        return None
    counts = [name for name in table.columns if name not in used and names.name_key(name).rstrip("s") == stem]
    renamed, row_id = columns.name_baskets()
    return Slots(stem=stem, renamed=renamed, row_id=row_id, dropped=counts)


def guess_matrix(columns: Columns, command: Command) -> Matrix | None:
    """The step for a matrix, or None for any other table. Asks if it could be either."""
    table = columns.table
    if len(table.columns) < _MIN_COLUMNS or columns.has_named_label or columns.options.item_col:
        return None
    ids = _find_id_columns(columns)
    candidates = [name for name in table.columns if name not in ids]
    has_both_ids = columns.user in ids and columns.item in ids
    if has_both_ids or len(candidates) < _MIN_COLUMNS or any(map(_FEATURE_NAME.match, candidates)):
        return None
    cells = _sample_cells(table, candidates)
    if len(cells.names) < _MIN_COLUMNS or len(table.columns) - len(cells.names) > _MAX_KEYS or not cells.is_event.any():
        return None
    if holds_two_values(table, candidates[-1]) and not table.columns[candidates[-1]].null_count:  # it may be a label
        only_marks = table.has_header and cells.names == candidates and (cells.amounts[cells.is_event] == 1).all()
        if not only_marks or cells.is_event.mean() > _MAX_DENSITY or _stands_apart(table, candidates):
            return None
        if not _are_ids(candidates):
            raise _ask_about_marks(table, candidates, command)
    is_sparse = cells.is_event.mean() <= _MAX_DENSITY or np.isnan(cells.amounts).mean() > _MIN_SHARE_BLANK
    has_users = columns.user in ids
    if not (is_sparse or has_users) or not _share_a_scale(cells) or (columns.options.like and not is_sparse):
        return None
    if table.has_header and (is_sparse or _are_ids(cells.names)):
        return make_matrix(columns)
    doubt = f"{table.name} has {len(cells.names):,} columns of numbers. For a plain table, name its label: --label-col."
    raise ask(doubt, command, {MATRIX: "If each is an item"})


def _ask_about_marks(table: Table, used: list[str], command: Command) -> NextlikeError:
    doubt = f"{table.name} has {len(used):,} columns of yes or no: {format_list(used, 3)}."
    choices = {MATRIX: "If each is an item", NO_UNNESTING: f"If they are features, and {used[-1]} is to be predicted"}
    return ask(doubt, command, choices)


def make_matrix(columns: Columns) -> Matrix:
    """The step that reads the table as a matrix."""
    table = columns.table
    ids = _find_id_columns(columns)
    cells = _sample_cells(table, [name for name in table.columns if name not in ids])
    if not cells.is_event.any():
        raise NextlikeError(f"--unnest {MATRIX} needs columns of marks, counts or ratings, and {table.name} has none.")
    used = set(cells.names)
    keys = [name for name in table.columns if name not in used]
    is_zero, is_blank = cells.amounts == 0, np.isnan(cells.amounts)
    # Among empty cells a 0 was written on purpose, as a dislike.
    zero_is_blank = bool(is_zero.sum() > is_blank.sum() or not is_zero.any())
    value = _name_values(cells.amounts[cells.is_event if zero_is_blank else ~is_blank])
    across = "user" if columns.item in keys and columns.user not in keys else "item"
    step = Matrix(keys=keys, across=across, value=value, zero_is_blank=zero_is_blank)
    if across == "user" or columns.user in keys or columns.basket in keys:
        return step
    is_rated = value in ("rating", "liked")
    first = next(iter(table.columns))
    if first in ids and first not in names.TIME and first not in columns.options.ignore:
        counts_rows = is_unnamed(first) and matches(table.columns[first], r"^\d+$").all()
        if is_rated or not counts_rows:
            return replace(step, renamed={first: "user"})
    return replace(step, row_id="user" if is_rated else "basket")


def _find_id_columns(columns: Columns) -> list[str]:
    """The columns that say whose a row is. They come first, or are surely ids, or an option names them."""
    table = columns.table
    options = columns.options
    given = [options.user_col, options.basket_col, options.time_col, *options.ignore, *options.context]
    found = {find_column(table.columns, name) for name in given if name}
    found |= {name for name in table.columns if names.is_id_name(name) and any(name in usual for usual in _ID_NAMES)}
    for position, name in enumerate(list(table.columns)[:_MAX_KEYS]):
        is_id = names.is_id_name(name) and not name[-1].isdigit()
        is_named = is_id or is_unnamed(name) or any(name in usual for usual in _KEY_NAMES)
        if not (is_named or name in found or (position == 0 and _holds_ids(table, name))):
            break
        found.add(name)
    return [name for name in table.columns if name in found]


def _holds_ids(table: Table, name: str) -> bool:
    cells = Distinct.of(table.columns[name])
    if len(cells) < len(table):
        return False
    return bool(len(cells) > _MAX_RATING or np.isnan(read_marks(cells.values)).any() or names.ITEM.is_sure(name))


def _sample_cells(table: Table, candidates: list[str]) -> _Cells:
    """Without the columns of words, such as a customer's name. A stray word is refused later, with its place."""
    if not candidates:
        return _Cells([], np.zeros((0, 0)))
    rows = min(max(_MAX_CELLS_SAMPLED // len(candidates), 1), len(table))
    cells = Distinct.of(pa.concat_arrays([table.columns[name][:rows] for name in candidates]))
    is_short = matches(cells.values, r"^(?:[-+\d.,eE]+|\S{1,6})$")
    marks = np.full(len(cells), np.nan)
    marks[is_short] = read_marks(cells.values.filter(is_short))
    amounts = cells.spread(np.where(np.isfinite(marks), marks, np.nan), np.nan).reshape(len(candidates), rows)
    filled = (cells.index >= 0).reshape(amounts.shape).sum(axis=1)
    is_used = 2 * np.isfinite(amounts).sum(axis=1) >= filled
    return _Cells(list(compress(candidates, is_used)), amounts[is_used])


def _stands_apart(table: Table, used: list[str]) -> bool:
    """Whether the last column is unlike the others, in the pattern of its name or in how its cells are spelled."""
    *others, last = used
    stems = {re.sub(r"\d+$|(?<=[_:=]).*", "", name) for name in others}
    if len(stems) == 1 and not last.startswith(stems.pop() or tuple("0123456789")):
        return True
    spellings = pa.concat_arrays([table.columns[name] for name in others]).unique().to_pylist()
    return not set(table.columns[last].unique().to_pylist()) & set(spellings)


def _are_ids(used: list[str]) -> bool:
    """Whether the names are such as 1045 or sku_1045, and not 0, 1, 2 as in a frame that has no names."""
    if used == [str(position) for position in range(len(used))]:
        return False
    stems = {re.sub(r"[\W_]*\d+$", "", name) for name in used}
    return len(stems) == 1 and all(not stem or names.ITEM.is_sure(stem) for stem in stems)


def _share_a_scale(cells: _Cells) -> bool:
    """Ages, prices and flags side by side are a table's features."""
    columns = zip(cells.amounts, cells.is_event, strict=True)
    typical = [np.median(np.abs(column[is_event])) for column, is_event in columns if is_event.any()]
    low, high = np.quantile(typical, [0.1, 0.9])
    return bool(high <= _MAX_RATING * low)


def _name_values(values: Array) -> str | None:
    """A name from which the cells' role is guessed. Counts are mostly 1, and ratings are not."""
    if (values == 1).all():
        return None
    if np.isin(values, (-1, 0, 1)).all():
        return "liked"
    are_whole = bool((values % 1 == 0).all() and values.min() > 0)
    are_counts = are_whole and (values.max() > _MAX_RATING or (values == 1).mean() > 0.5)
    return "count" if are_counts else "rating"
