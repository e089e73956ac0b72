"""Find the columns of a log that describe the item, such as its category, brand or price.

Only items that recur can show this: in a log where most items occur once, any column looks constant. So each column is
compared between rows of one item and of two different users, and then between rows at random.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.ingest.features.guess import is_code
from nextlike.ingest.features.personal import is_contact_column
from nextlike.ingest.roles.cell_tests import FEW_VALUES
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing import names
from nextlike.parsing.columns import is_link
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import argsort_stable, mark_firsts, number_groups
from nextlike.parsing.numbers import NumberStyle, read_numbers
from nextlike.parsing.table import Table

SAMPLE_ROWS = 100_000
MIN_EXPECTED_CHANGES = 8  # with fewer, a column may be constant by chance
# How much rows of one item may differ, as a share of how much random rows do.
MAX_CHANGES = 0.1
MAX_DRIFT = 0.05  # of a number, in squared ranks
MAX_PRICE_DRIFT = 0.3
MIN_FILLED = 0.5  # the share of an item's rows that must have its value
MAX_FILLED_GAP = 0.5  # how far that share may differ between event types
MIN_ROWS_OF_A_TYPE = 5
_PRICE_WORDS = {"price", "unitprice", "preis", "einzelpreis", "prix", "precio", "prezzo", "preco", "prijs", "msrp"}
_TOTAL_WORDS = {"total", "subtotal", "sum", "revenue", "sales", "extended", "gesamtpreis"}


class _Sample(NamedTuple):
    """Rows of recurring items, one for each item and user, sorted by item."""

    rows: Array
    item: Array
    quantity: Array | None  # NaN where it is missing


def find_item_columns(table: Table, roles: Roles) -> list[str]:
    """Those of the free columns and the title that keep to one value for each item, or nearly so."""
    candidates = [name for name in roles.columns if name in roles.free or name == roles.title]
    if not candidates:
        return []
    rows = _draw_rows(len(table))
    item = _read_cells(table, roles.item, rows).index
    sample = _sample_recurring_items(table, roles, rows, item)
    label = _read_cells(table, roles.label, rows)
    found = []
    for name in candidates:
        if not _describes_items(name, _read_cells(table, name, sample.rows), sample):
            continue
        cells = _read_cells(table, name, rows)
        if is_link(cells) or is_contact_column(table, name):
            continue
        if _is_filled_throughout(cells.index >= 0, item, label):
            found.append(name)
    return found


def _draw_rows(count: int) -> Array:
    """In a random order, so that the rows that are compared are not neighbours in time."""
    return np.random.default_rng(0).choice(count, min(count, SAMPLE_ROWS), replace=False)


def _read_cells(table: Table, name: str | None, rows: Array) -> Distinct:
    """A role that no column has gives blanks."""
    if name is None:
        return Distinct(pa.array([], pa.large_string()), np.full(len(rows), -1))
    return Distinct.of(table.columns[name].take(rows))


def _sample_recurring_items(table: Table, roles: Roles, rows: Array, item: Array) -> _Sample:
    user = _read_cells(table, roles.user, rows).index
    visit = _read_cells(table, roles.basket or roles.session, rows).index
    owner = np.where(user >= 0, user, -2 - visit)
    chosen = np.flatnonzero(mark_firsts(number_groups(item, owner)) & (item >= 0))
    recurs = np.bincount(item[chosen])[item[chosen]] > 1
    chosen = chosen[recurs]
    chosen = chosen[argsort_stable(item[chosen])]
    quantity = _read_amounts(_read_cells(table, roles.strength, rows[chosen])) if roles.strength else None
    return _Sample(rows[chosen], item[chosen], quantity)


def _read_amounts(cells: Distinct) -> Array:
    """Each row's number, or NaN. Only their order matters, so a doubtful comma may be read either way."""
    numbers, _ = read_numbers(cells.values, earlier=NumberStyle.COMMA_GROUPS)
    return cells.spread(numbers, np.nan)


def _describes_items(name: str, cells: Distinct, sample: _Sample) -> bool:
    filled = np.flatnonzero(cells.index >= 0)
    is_pair = sample.item[filled[1:]] == sample.item[filled[:-1]]
    first, second = filled[:-1][is_pair], filled[1:][is_pair]
    if not len(first):
        return False
    compared = cells.index[np.union1d(first, second)]
    shares = np.bincount(compared) / len(compared)
    expected_changes = (1 - np.square(shares).sum()) * len(first)
    if expected_changes < MIN_EXPECTED_CHANGES:
        return False
    is_constant = np.count_nonzero(cells.index[first] != cells.index[second]) <= MAX_CHANGES * expected_changes

    amount = _read_amounts(cells)
    if np.isnan(amount[filled]).mean() > 0.5 or is_code(name, cells.values):
        return bool(is_constant)
    has_amounts = np.isfinite(amount[first]) & np.isfinite(amount[second])
    first, second = first[has_amounts], second[has_amounts]
    words = set(names.split_words(name))
    if words & _TOTAL_WORDS or _follows_quantity(amount, sample.quantity, first, second):
        return False
    most_drift = MAX_PRICE_DRIFT if words & _PRICE_WORDS else MAX_DRIFT
    return bool(is_constant) or _measure_drift(amount[first], amount[second]) <= most_drift


def _follows_quantity(amount: Array, quantity: Array | None, first: Array, second: Array) -> bool:
    """Whether the amount is a line's total, which can pass for a price where most lines are of one unit."""
    if quantity is None:
        return False
    with np.errstate(invalid="ignore"):
        quantity_change = np.nan_to_num(np.sign(quantity[first] - quantity[second]))
    rises_with_it = np.sign(amount[first] - amount[second]) * quantity_change > 0
    return bool(rises_with_it.sum() > 0.75 * np.count_nonzero(quantity_change))


def _measure_drift(first: Array, second: Array) -> float:
    """The share of a number's variation that lies within items: 0 for a constant, and about 1 for noise."""
    ranks = pd.Series(np.concatenate([first, second])).rank().to_numpy().reshape(2, -1)
    if not len(first) or not ranks.var():
        return 1.0
    return float(np.square(ranks[0] - ranks[1]).mean() / (2 * ranks.var()))


def _is_filled_throughout(is_filled: Array, item: Array, label: Distinct) -> bool:
    """A price that is given only with purchases would tell which items were bought."""
    has_value = np.isin(item, item[is_filled])
    if is_filled[has_value].mean() < MIN_FILLED:
        return False
    if not 1 < len(label) <= FEW_VALUES:
        return True
    counted = has_value & (label.index >= 0)
    rows = np.bincount(label.index[counted])
    filled_rows = np.bincount(label.index[counted], is_filled[counted])
    is_common = rows >= MIN_ROWS_OF_A_TYPE
    return not is_common.any() or bool(np.ptp(filled_rows[is_common] / rows[is_common]) <= MAX_FILLED_GAP)
