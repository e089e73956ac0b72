"""How the values of a file's columns relate, on a bounded sample. A name suggests a role, and these tests check it."""

import numpy as np
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.parsing.columns import sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import mark_firsts, number_groups
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing

SAMPLE_ROWS = 100_000
TINY_LOG_ROWS = 20  # so small a log shows any pattern by chance
NEARLY_ALL = 0.95
_BLOCKS = 10
_MAX_CATEGORIES = 15
_MIN_ROWS_A_CATEGORY = 50
_WHOLE_NUMBER = r"^\d{1,15}(\.0+)?$"
_FRACTION = r"^\p{Sc}?-?\d*[.,]\d*[1-9]\d*$"


def sample_whole_groups(table: Table, name: str, rows: int) -> Table:
    """About so many `rows`: all those of some values of the column, drawn at random."""
    if len(table) <= rows:
        return table
    values = sample_values(table.columns[name]).values
    values = values.take(np.random.default_rng(0).permutation(len(values)))
    group = pc.index_in(table.columns[name], value_set=values).fill_null(len(values)).to_numpy()
    sizes = np.bincount(group)[: len(values)]
    fits = np.cumsum(np.where(sizes > rows, 0, sizes)) <= rows
    is_chosen = np.append(fits & (sizes <= rows), False)
    chosen = np.flatnonzero(is_chosen[group])
    return table.only(chosen if len(chosen) else np.arange(rows))


class Profile:
    """The sample is made of runs of adjacent rows, so that an order keeps its lines. Columns are encoded on demand."""

    def __init__(self, whole: Table, *, is_first_piece: bool = False) -> None:
        self.whole = whole
        self.table = whole
        if len(whole) > SAMPLE_ROWS:
            block_rows = SAMPLE_ROWS // _BLOCKS
            starts = np.linspace(0, len(whole) - block_rows, _BLOCKS).astype(np.int64)
            rows = (starts[:, None] + np.arange(block_rows)).ravel()
            self.table = whole.only(rows)
        self.is_tiny = len(whole) <= TINY_LOG_ROWS
        self._is_first_piece = is_first_piece
        self._cells: dict[str, Distinct] = {}

    def cells(self, name: str) -> Distinct:
        if name not in self._cells:
            self._cells[name] = Distinct.of(self.table.columns[name])
        return self._cells[name]

    def count_values(self, name: str) -> int:
        return len(self.cells(name))

    def blank_share(self, name: str) -> float:
        return float((self.cells(name).index < 0).mean())

    def is_empty(self, name: str) -> bool:
        """Whether no row of the whole log can have a value."""
        if self._is_first_piece or self.count_values(name):
            return False
        return blank_missing(self.whole.columns[name]).null_count == len(self.whole)

    def is_mostly_blank(self, name: str) -> bool:
        return self.blank_share(name) > 0.5

    def is_constant(self, name: str) -> bool:
        return not self.is_tiny and self.count_values(name) <= 1

    def is_category(self, name: str) -> bool:
        return self.count_values(name) < min(_MAX_CATEGORIES, len(self.whole) / _MIN_ROWS_A_CATEGORY)

    def is_row_unique(self, name: str) -> bool:
        cells = self.cells(name)
        return not self.is_tiny and bool(0 < 0.995 * cells.counts.sum() <= len(cells))

    def holds_fractions(self, name: str) -> bool:
        return self.cells(name).share_matching(_FRACTION) > 0.5

    def read_whole_numbers(self, name: str) -> Array | None:
        """Each row's number, or -1 for a blank. None unless the column holds only whole numbers."""
        cells = self.cells(name)
        if cells.share_matching(_WHOLE_NUMBER) < 1:
            return None
        return cells.spread(cells.values.cast("float64").to_numpy().astype(np.int64))

    def group_rows(self, *names: str) -> Array:
        """Give one number to the rows that agree in these columns, and -1 to those with a blank in any."""
        codes = [self.cells(name).index for name in names]
        return np.where(np.min(codes, axis=0) >= 0, number_groups(*codes), -1)

    def determines(self, key: str, *others: str) -> bool:
        """Whether nearly every value of `key` that recurs goes with one value of the `others`."""
        return self.measure_variety(self.group_rows(key), self.group_rows(*others)) <= 1 - NEARLY_ALL

    def varies_within(self, key: str, other: str) -> bool:
        """Whether most values of `key` that recur go with several values of `other`."""
        return self.measure_variety(self.group_rows(key), self.group_rows(other)) >= 0.5

    @staticmethod
    def measure_variety(group: Array, value: Array) -> float:
        """The share of the groups of several rows that hold several values. Rows with a -1 have no say."""
        is_filled = (group >= 0) & (value >= 0)
        group, value = group[is_filled], value[is_filled]
        recurring = int(np.count_nonzero(np.bincount(group) > 1))
        values_a_group = np.bincount(group[mark_firsts(number_groups(group, value))])
        return float(np.count_nonzero(values_a_group > 1) / max(recurring, 1))

    def numbers_lines(self, name: str, order: str | None) -> bool:
        """Whether the column counts 1, 2, 3 or 10, 20, 30 in each `order`, or with none from row to row."""
        numbers = self.read_whole_numbers(name)
        if numbers is None or self.is_tiny or self.is_mostly_blank(name) or self.count_values(name) < 2:
            return False
        numbers = numbers // np.gcd.reduce(numbers[numbers >= 0]).clip(1)
        first = numbers[numbers >= 0].min()
        # Orders differ in length, so the first number is commoner than the last.
        if first > 1 or np.count_nonzero(numbers == first) < 2 * np.count_nonzero(numbers == numbers.max()):
            return False
        if order is None:
            counts_on = (numbers[1:] == numbers[:-1] + 1) | (numbers[1:] == first)
            return bool(counts_on.mean() >= NEARLY_ALL)
        orders = self.cells(order)
        is_within_order = numbers - first < orders.spread(orders.counts, 0)
        is_new = mark_firsts(number_groups(orders.index, numbers))
        return bool((is_within_order & is_new).mean() >= NEARLY_ALL)
