"""What is known about each item as text: its title, and the columns that `--where` filters on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.catalogue.conditions import Condition, Conditions, parse_conditions
from nextlike.ingest.catalogue.filter_column import FilterColumn
from nextlike.ingest.catalogue.scales import split_entries
from nextlike.ingest.catalogue.wording import Wording
from nextlike.ingest.features.coders import Coder
from nextlike.parsing.columns import find_column
from nextlike.parsing.distinct import Distinct, count_values, factorize
from nextlike.parsing.findings import format_list, quote_short
from nextlike.parsing.groups import mark_changes
from nextlike.parsing.table import TEXT
from nextlike.parsing.values import to_numpy


@dataclass(frozen=True, eq=False)
class Charges:
    """The items that are not goods, as sorted item codes."""

    given: Array  # named with --charge
    goods: Array  # named with --not-charge
    codes: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # the given and the guessed


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Every array has an entry for each item code, up to the items known when it was made."""

    titles: pa.Array | None = None
    attributes: dict[str, pa.Array] = field(default_factory=dict)
    charges: Charges | None = None  # None in a model that does not look for them

    @property
    def charge_codes(self) -> Array:
        return np.zeros(0, np.int64) if self.charges is None else self.charges.codes

    def titles_of(self, codes: Iterable[int] | Array) -> Array | None:
        if self.titles is None:
            return None
        index = np.asarray(codes, np.int64)
        return self._titles[np.minimum(index, len(self.titles))]

    @cached_property
    def _titles(self) -> Array:
        """With a last, missing one for the items that came later."""
        return to_numpy(pad_texts(self.titles, len(self.titles or ()) + 1))

    def where(self, conditions: Conditions, items: int, coders: Mapping[str, Coder], notes: list[str]) -> Array:
        """Which item codes meet all the conditions, where several `=` values of one column mean any of them."""
        groups: defaultdict[tuple[str, str], list[Condition]] = defaultdict(list)
        for condition in parse_conditions(conditions, self.attributes):
            groups[condition.column, condition.operator].append(condition)
        allowed = np.arange(items) > 0
        for (name, operator), group in groups.items():
            column = self._get_filter_column(name, coders)
            if operator in ("=", "!="):
                found = column.find_equal(group, notes)
            else:
                found = reduce(np.logical_and, (column.compare(condition, notes) for condition in group))
            found = np.pad(found, (0, items - len(found)))  # items that came later have no cells
            allowed &= ~found if operator == "!=" else found
        return allowed

    def read_numbers(self, name: str, items: int, coders: Mapping[str, Coder]) -> Array:
        """A column's number, or NaN, for each of `items` codes."""
        numbers = self._get_filter_column(self._require_column(name), coders).read_numbers()
        return np.pad(numbers, (0, items - len(numbers)), constant_values=np.nan)

    def list_values(self, name: str) -> tuple[Array, Array]:
        """Pairs of an item and the number of its value in a column. A list gives a pair for each entry."""
        entries, item = split_entries(self.attributes[self._require_column(name)].fill_null(""))
        _, value = factorize(pc.utf8_lower(entries))
        return item, value

    def get_wording(self, name: str | None) -> Wording:
        """The words of a column, or of the titles."""
        column = None if name is None else self._require_column(name)
        texts = self.titles if column is None else self.attributes[column]
        if texts is None:
            raise NextlikeError("the model's items have no titles. Name a column of text, or fit with --item-features.")
        if column not in self._wordings:
            self._wordings[column] = Wording(texts)
        return self._wordings[column]

    def _require_column(self, name: str) -> str:
        column = find_column(self.attributes, name)
        if column is None:
            cure = (
                f"Choose from {format_list(self.attributes, 40)}." if self.attributes else "Fit with --item-features."
            )
            raise NextlikeError(f"the model's items have no column {quote_short(name)}. {cure}")
        return column

    def _get_filter_column(self, name: str, coders: Mapping[str, Coder]) -> FilterColumn:
        if name not in self._filter_columns:
            self._filter_columns[name] = FilterColumn(name, self.attributes[name], coders.get(name))
        return self._filter_columns[name]

    @cached_property
    def _wordings(self) -> dict[str | None, Wording]:
        return {}

    @cached_property
    def _filter_columns(self) -> dict[str, FilterColumn]:
        """Each is made when a condition first names it."""
        return {}

    def fill_titles(self, titles: pa.Array) -> Self:
        """Give these titles to the items that have none."""
        return replace(self, titles=pc.coalesce(pad_texts(self.titles, len(titles)), titles))

    def overlay(self, columns: Mapping[str, pa.Array], title: str | None, given: Array) -> Self:
        """Replace the cells of the `given` items by those of `columns`. A blank title keeps the earlier one."""
        earlier = {name: pad_texts(self.attributes.get(name), len(given)) for name in columns}
        attributes = self.attributes | {name: pc.if_else(given, columns[name], earlier[name]) for name in columns}
        titles = pc.coalesce(columns[title], pad_texts(self.titles, len(given))) if title else self.titles
        return replace(self, titles=titles, attributes=attributes)

    def equals(self, other: "Catalogue") -> bool:
        return bool(self.titles == other.titles and self.attributes == other.attributes)


def find_commonest_texts(texts: Distinct, item: Array, items: int, row_counts: Array | None = None) -> pa.Array:
    """For each of `items` codes, the text that most of its rows have. A row counts once, or as `row_counts` says."""
    given = texts.index >= 0
    pairs, counts = count_values(item * np.int64(len(texts)) + texts.index, given, row_counts)
    owner, text = np.divmod(pairs, max(len(texts), 1))
    order = np.lexsort((-counts, owner))
    best = order[mark_changes(owner[order])]
    index = np.full(items, -1)
    index[owner[best]] = text[best]
    return texts.values.take(pa.array(index, mask=index < 0))


def pad_texts(texts: pa.Array | None, count: int) -> pa.Array:
    """Append missing texts, up to `count`."""
    if texts is None:
        return pa.nulls(count, TEXT)
    return pa.concat_arrays([texts, pa.nulls(count - len(texts), TEXT)])
