"""The steps that unnest a wide table: one with a column for each item, or for each place in a basket."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.ingest.labels.words import label_key, parse_yes_no
from nextlike.ingest.unnesting.step import Expansion, Step
from nextlike.parsing import names
from nextlike.parsing.cell_errors import locate_errors, refuse_any
from nextlike.parsing.columns import find_column
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.numbers import NumberStyle, read_numbers
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import blank_missing, to_numpy

_TICKS = {"x", "✓", "✔"}
_MOST_LOG_COLUMNS = 10  # among more, a column called Product may be one item of many


@dataclass(frozen=True, kw_only=True)
class Slots(Step):
    """Numbered columns that each hold an item: `item1`, `item2` and so on."""

    stem: str  # of their names, as `name_key` gives it

    def fits(self, table: Table) -> bool:
        return bool(self.list_columns(table))

    def list_columns(self, table: Table) -> list[str]:
        keys = {name: names.name_key(name) for name in table.columns}
        return [name for name, key in keys.items() if key != self.stem and key.rstrip("0123456789") == self.stem]

    def expand(self, table: Table) -> Expansion:
        used = self.list_columns(table)
        cells = [blank_missing(table.columns[name]) for name in used]
        owner, _, items = _stack(cells, [to_numpy(column.is_valid()) for column in cells])
        return Expansion(owner, {"item": items}, used)

    def describe(self) -> str:
        return f"a row for each filled cell of the numbered {self.stem} columns"


@dataclass(frozen=True, kw_only=True)
class Matrix(Step):
    """A column for each item, or for each user, with a mark, a count or a rating in its cells."""

    keys: list[str]  # the other columns. A later file may have new items, so these are the ones that are listed.
    across: str  # "item" or "user": what the columns' names are
    value: str | None  # the name for the cells, or None if they only mark
    zero_is_blank: bool

    def fits(self, table: Table) -> bool:
        usual_names = names.ITEM if self.across == "item" else names.USER
        return not any(usual_names.is_sure(name) for name in self._list_columns(table)[:_MOST_LOG_COLUMNS])

    def _list_columns(self, table: Table) -> list[str]:
        keys = {find_column(table.columns, name) for name in self.keys + list(self.renamed.values())}
        return [name for name in table.columns if name not in keys]

    def expand(self, table: Table) -> Expansion:
        used = self._list_columns(table)
        is_event = [self._mark_events(table, name) for name in used]
        owner, position, values = _stack([table.columns[name] for name in used], is_event)
        columns = {self.across: pa.array(used, TEXT).take(position)}
        return Expansion(owner, columns | ({self.value: values} if self.value else {}), used)

    def _mark_events(self, table: Table, name: str) -> Array:
        with locate_errors(table, name) as column:
            cells = Distinct.of(column)
            amounts = read_marks(cells.values)
            problem = "is no number or mark, as the cells of a matrix are. Correct it, or leave the cell empty."
            refuse_any(cells.values, np.isnan(amounts), problem)
        return cells.spread((amounts != 0) | (not self.zero_is_blank), False)

    def describe(self) -> str:
        absent = "empty or 0" if self.zero_is_blank else "empty"
        return f"a matrix with a column for each {self.across}: a row for each cell that is not {absent}"


def read_marks(values: pa.Array) -> Array:
    """The numbers in a matrix's distinct cells, with 1 for yes or x, 0 for no, and NaN for other text."""
    amounts = read_numbers(values, earlier=NumberStyle.COMMA_GROUPS)[0].copy()
    for index in np.flatnonzero(np.isnan(amounts)):
        word = label_key(values[index].as_py())
        answer = word in _TICKS or parse_yes_no(word)
        amounts[index] = np.nan if answer is None else answer
    return amounts


def _stack(columns: list[pa.Array], chosen: list[Array]) -> tuple[Array, Array, pa.Array]:
    """The chosen cells, row by row: the index of each one's row and column, and its text."""
    rows = [np.flatnonzero(mask) for mask in chosen]
    owner = np.concatenate(rows)
    order = np.argsort(owner, kind="stable")
    position = np.repeat(np.arange(len(columns)), list(map(len, rows)))
    cells = pa.concat_arrays([column.take(own) for column, own in zip(columns, rows, strict=True)])
    return owner[order], position[order], cells.take(order)
