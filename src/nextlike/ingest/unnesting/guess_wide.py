"""Tell a matrix of users and items from a plain table, which also has many columns of numbers."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command
from nextlike.ingest.unnesting.rows import NO_UNNESTING, Columns, ask, is_unnamed
from nextlike.ingest.unnesting.wide import Matrix, Slots, read_marks
from nextlike.parsing import names
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import format_list
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing, matches, to_numpy

MATRIX = "matrix"  # as a value of `--unnest`

_MIN_COLUMNS = 8  # for a guess
_MAX_KEYS = 4
_MAX_CELLS_SAMPLED = 500_000
_MAX_DENSITY = 0.5  # of marks. Customers buy a small part of a catalogue.
_MAX_RATING = 10
_FEATURE_NAME = re.compile(r"(?i)^(?:(?:is|has|was|flag|feature|feat|attr|var|col|pixel)(?:[\W_\d]|$)|[fxvq]_?\d+$)")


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
    options = columns.options
    if len(table.columns) < _MIN_COLUMNS or not table.has_header or columns.has_named_label or options.item_col:
        return None
    keys = _find_keys(columns)
    used = [name for name in table.columns if name not in keys]
    has_both_ids = columns.user in keys and columns.item in keys
    if len(used) < _MIN_COLUMNS or len(keys) > _MAX_KEYS or has_both_ids or any(map(_FEATURE_NAME.match, used)):
        return None
    if any(usual.rank(name) == (0, 0) for name in used for usual in (names.USER, names.ITEM)):
        return None
    amounts = _sample_amounts(table, used)
    if amounts is None:
        return None
    is_event = np.nan_to_num(amounts) != 0
    last_values = np.unique(amounts[-1][~np.isnan(amounts[-1])])
    only_marks = np.isin(amounts[is_event], 1).all()
    could_be_label = len(last_values) == 2 and not np.isnan(amounts[-1]).any()
    if not is_event.any() or (could_be_label and (not only_marks or _stands_apart(table, used))):
        return None
    is_sparse = is_event.mean() <= _MAX_DENSITY
    if could_be_label and not _are_ids(used):
        if not is_sparse:
            return None
        doubt = f"{table.name} has {len(used):,} columns of yes or no: {format_list(used, 3)}."
        choices = {
            MATRIX: "If each is an item",
            NO_UNNESTING: f"If they are features, and {used[-1]} is to be predicted",
        }
        raise ask(doubt, command, choices)
    has_gaps = np.isnan(amounts).mean() > 0.1
    if not (is_sparse or has_gaps) or not _share_a_scale(amounts, is_event):
        return None
    return make_matrix(columns)


def make_matrix(columns: Columns) -> Matrix:
    """The step that reads the table as a matrix."""
    table = columns.table
    keys = _find_keys(columns)
    used = [name for name in table.columns if name not in keys]
    if not used:
        raise NextlikeError(f"--unnest {MATRIX} needs a column for each item, and {table.name} has none.")
    amounts = _sample_amounts(table, used)
    if amounts is None:
        amounts = np.ones((1, 1))  # the step refuses the cell that is at fault
    # Beside empty cells a 0 was written on purpose, as a dislike.
    zero_is_blank = bool((amounts == 0).sum() > np.isnan(amounts).sum()) or not (amounts == 0).any()
    value = _name_values(amounts[~np.isnan(amounts) & ((amounts != 0) | (not zero_is_blank))])
    across = "user" if columns.item in keys and columns.user not in keys else "item"
    known = {columns.user, columns.basket, columns.item, columns.find(names.TIME, columns.options.time_col)}
    is_rated = value in ("rating", "liked")
    renamed, row_id = {}, None
    if across == "item" and columns.user not in keys and columns.basket not in keys:
        first = next((name for name in keys if name not in known and name not in columns.options.ignore), None)
        if first and (is_rated or not is_unnamed(first) or not matches(table.columns[first], r"^\d+$").all()):
            renamed = {first: "user"}
        else:
            row_id = "user" if is_rated else "basket"
    return Matrix(keys=keys, across=across, value=value, zero_is_blank=zero_is_blank, renamed=renamed, row_id=row_id)


def _find_keys(columns: Columns) -> list[str]:
    """The columns that say whose a row is. They come first, or an option names them."""
    table = columns.table
    options = columns.options
    given = [options.user_col, options.basket_col, options.time_col, *options.ignore, *options.context]
    named = {columns.find(names.USER, name) for name in given if name}
    keys = []
    for position, name in enumerate(list(table.columns)[:_MAX_KEYS]):
        roles = (names.USER, names.BASKET, names.BARE_BASKET, names.SESSION, names.TIME)
        is_id = names.is_id_name(name) or is_unnamed(name) or any(name in usual for usual in roles)
        if not (is_id or name in named or (position == 0 and _holds_ids(table, name))):
            break
        keys.append(name)
    return keys + [name for name in table.columns if name in named and name not in keys]


def _holds_ids(table: Table, name: str) -> bool:
    cells = Distinct.of(table.columns[name])
    if len(cells) < len(table):
        return False
    return bool(len(cells) > _MAX_RATING or np.isnan(read_marks(cells.values)).any() or names.ITEM.is_sure(name))


def _sample_amounts(table: Table, used: list[str]) -> Array | None:
    """[columns, rows], with NaN for an empty cell. None if a cell is no number or mark."""
    rows = min(max(_MAX_CELLS_SAMPLED // len(used), 1), len(table))
    cells = Distinct.of(pa.concat_arrays([table.columns[name][:rows] for name in used]))
    if not matches(cells.values, r"^(?:[-+\d.,e]+|\S{1,6})$").all():
        return None
    amounts = read_marks(cells.values)
    if not np.isfinite(amounts).all():
        return None
    return cells.spread(amounts, np.nan).reshape(len(used), rows)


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


def _share_a_scale(amounts: Array, is_event: Array) -> bool:
    """Ages, prices and flags side by side are a table's features."""
    typical = [np.median(np.abs(column[mask])) for column, mask in zip(amounts, is_event, strict=True) if mask.any()]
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
