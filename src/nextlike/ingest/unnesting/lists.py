"""The steps that unnest lists: of values or of objects in cells, or of items on the lines of a file."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.ingest.unnesting.cells import (
    DEFAULT_SEPARATOR,
    find_separator,
    list_separators,
    split_cells,
    split_quantities,
)
from nextlike.ingest.unnesting.step import Expansion, Step
from nextlike.parsing.cell_errors import locate_errors, refuse_any
from nextlike.parsing.columns import find_column
from nextlike.parsing.findings import format_list
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import blank_missing, to_numpy
from nextlike.sources.formats.dialect import UNIT_SEPARATOR
from nextlike.sources.formats.json_cells import parse_records
from nextlike.sources.formats.ragged import LINE_COLUMN
from nextlike.sources.formats.spelling import as_text

_SAMPLE_ROWS = 2_000


def _keep_empty_lists(counts: Array, columns: dict[str, pa.Array]) -> tuple[Array, dict[str, pa.Array]]:
    """A row with an empty list stays as one row, which may have an item of its own, and is reported if not."""
    owner = np.repeat(np.arange(len(counts)), np.maximum(counts, 1))
    is_entry = counts[owner] > 0
    if is_entry.all():
        return owner, columns
    index = pa.array(is_entry.cumsum() - 1, mask=~is_entry)
    return owner, {name: column.take(index) for name, column in columns.items()}


@dataclass(frozen=True, kw_only=True)
class ValueLists(Step):
    """Cells that list items, and beside them any that list as many ratings or times."""

    columns: list[str]  # the items' first
    entry_names: list[str]
    separator: str
    has_quantities: bool = False  # whether the items are written like `2 x Mug`

    def fits(self, table: Table) -> bool:
        return find_column(table.columns, self.columns[0]) is not None

    def expand(self, table: Table) -> Expansion:
        found = [find_column(table.columns, name) for name in self.columns]
        present = {name: made for name, made in zip(found, self.entry_names, strict=True) if name}
        items = next(iter(present))
        separator = self._choose_separator(table.columns[items])
        entries = {name: split_cells(table.columns[name], separator) for name in present}
        counts = entries[items].counts
        for name in present:
            with locate_errors(table, name) as cells:
                problem = f"does not have an entry for each of the row's {items}. Correct it."
                refuse_any(cells.fill_null(""), entries[name].counts != counts, problem)
        columns = {made: entries[name].values for name, made in present.items()}
        if self.has_quantities:
            columns[present[items]], quantities = split_quantities(entries[items].values)
            columns["quantity"] = quantities.fill_null("1")
        owner, columns = _keep_empty_lists(counts, columns)
        return Expansion(owner, columns, list(present))

    def _choose_separator(self, cells: pa.Array) -> str:
        """A later file may spell its lists in another way, as a frame does."""
        sample = cells[:_SAMPLE_ROWS]
        present = list_separators(sample)
        if present[:1] == [self.separator] or not present:
            return self.separator
        is_from_frame = DEFAULT_SEPARATOR in present and self.separator not in present
        return find_separator(sample) or (DEFAULT_SEPARATOR if is_from_frame else self.separator)

    def describe(self) -> str:
        return f"a row for each entry of {format_list(self.columns)}"


@dataclass(frozen=True, kw_only=True)
class RecordLists(Step):
    """Cells that hold an object, or a list of them, such as an order's lines."""

    column: str
    field_names: dict[str, str]  # the column that each field becomes

    def fits(self, table: Table) -> bool:
        return self.column in table.columns

    def expand(self, table: Table) -> Expansion:
        records = parse_records(table, self.column)
        fields = records.fields or dict.fromkeys(self.field_names, pa.array([], TEXT))
        made = {self.field_names.get(name, f"{self.column}.{name}"): cells for name, cells in fields.items()}
        made = {name: cells for name, cells in made.items() if name not in self.dropped}
        owner, columns = _keep_empty_lists(records.counts, made)
        return Expansion(owner, columns, [self.column])

    def describe(self) -> str:
        return f"a row for each object in {self.column}, with its fields as columns"


@dataclass(frozen=True, kw_only=True)
class InnerFields(Step):
    """Only renames: `properties.product_id` becomes `product_id`."""

    def fits(self, table: Table) -> bool:
        return any(name in table.columns for name in self.renamed)

    def expand(self, table: Table) -> Expansion:
        return Expansion(np.arange(len(table)), {}, [])

    def describe(self) -> str:
        return f"the fields of {next(iter(self.renamed)).rpartition('.')[0]} as columns"


@dataclass(frozen=True, kw_only=True)
class Lines(Step):
    """A file with a list of items on each line."""

    first_cell: str | None  # "user" or "order", or None if it is an item too

    def fits(self, table: Table) -> bool:
        return LINE_COLUMN in table.columns

    def expand(self, table: Table) -> Expansion:
        lists = pc.split_pattern(table.columns[LINE_COLUMN], UNIT_SEPARATOR)
        cells = as_text(lists.flatten())
        owner = to_numpy(pc.list_parent_indices(lists))
        is_item = to_numpy(blank_missing(cells).is_valid())
        columns = {}
        if self.first_cell:
            starts = np.searchsorted(owner, np.arange(len(table)))
            is_item[starts] = False
            columns[self.first_cell] = cells.take(starts[owner[is_item]])
        columns["item"] = cells.filter(is_item)
        return Expansion(owner[is_item], columns, [LINE_COLUMN])

    def describe(self) -> str:
        return f"each line is one {self.first_cell}'s id and items" if self.first_cell else "each line is a basket"
