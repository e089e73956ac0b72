"""What is known about each item as text: its title, and the columns that `--where` filters on."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.io.cells.columns import find_column
from nextlike.io.cells.distinct import Distinct, counted_values, distinct, spread
from nextlike.io.cells.groups import changes
from nextlike.io.cells.numbers import is_numeric
from nextlike.io.cells.values import matches, to_numpy
from nextlike.io.findings import listed
from nextlike.io.packing import Arrays, pack_texts, unpack_texts
from nextlike.io.table import TEXT
from nextlike.io.vocabulary import as_texts

Conditions = Mapping[str, object] | Sequence[str]


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Every array has one entry an item code, up to the items known when it was made."""

    titles: pa.Array | None = None
    attributes: dict[str, pa.Array] = field(default_factory=dict)

    def titles_of(self, codes: Iterable[int] | Array) -> Array | None:
        if self.titles is None:
            return None
        index = np.asarray(codes, np.int64)
        return self._titles[np.minimum(index, len(self.titles))]

    @cached_property
    def _titles(self) -> Array:
        """With a last, missing one for the items that came later."""
        return to_numpy(padded_texts(self.titles, len(self.titles or ()) + 1))

    def where(self, conditions: Conditions, items: int) -> Array:
        allowed = np.arange(items) > 0
        for name, wanted in self._wanted(conditions).items():
            values, index = distinct(self.attributes[name])
            either = "|".join(map(_pattern, wanted))
            in_list = rf"(?i)(^|[|;,\[])\s*['\"]?({either})['\"]?\s*($|[|;,\]])"
            found = spread(matches(values, f"^({either})$" if is_numeric(values) else in_list), index, False)
            allowed &= np.pad(found & bool(wanted), (0, items - len(found)))
        return allowed

    def _wanted(self, conditions: Conditions) -> dict[str, list[str]]:
        if isinstance(conditions, Mapping):
            pairs = list(conditions.items())
        else:
            pairs = [_split(condition) for condition in ([conditions] if isinstance(conditions, str) else conditions)]
        wanted: dict[str, list[str]] = {}
        for given, value in pairs:
            if (name := find_column(self.attributes, str(given))) is None:
                cure = f"Choose from {listed(self.attributes, 40)}." if self.attributes else "Fit with --item-features."
                raise NextlikeError(f"--where names {given!r}, which is not a column of the model's items. {cure}")
            values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            wanted.setdefault(name, []).extend(as_texts(values).drop_null().to_pylist())
        return wanted

    def filled(self, titles: pa.Array) -> Self:
        """With these titles for the items that have none."""
        return replace(self, titles=pc.coalesce(padded_texts(self.titles, len(titles)), titles))

    def overlaid(self, columns: Mapping[str, pa.Array], title: str | None, given: Array) -> Self:
        """With these columns' cells for the `given` items. A blank title keeps the earlier one."""
        earlier = {name: padded_texts(self.attributes.get(name), len(given)) for name in columns}
        attributes = self.attributes | {name: pc.if_else(given, columns[name], earlier[name]) for name in columns}
        titles = pc.coalesce(columns[title], padded_texts(self.titles, len(given))) if title else self.titles
        return type(self)(titles, attributes)

    def equals(self, other: "Catalogue") -> bool:
        return bool(self.titles == other.titles and self.attributes == other.attributes)

    def to_state(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {} if self.titles is None else pack_texts("titles", self.titles)
        for number, column in enumerate(self.attributes.values()):
            arrays |= pack_texts(f"attribute{number}", column)
        return {"titles": self.titles is not None, "attributes": list(self.attributes)}, arrays

    @classmethod
    def from_state(cls, meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        columns = {name: unpack_texts(f"attribute{number}", arrays) for number, name in enumerate(meta["attributes"])}
        return cls(unpack_texts("titles", arrays) if meta["titles"] else None, columns)


def most_frequent(texts: Distinct, item: Array, items: int, times: Array | None = None) -> pa.Array:
    """For each item code, the text that most of its rows have. A row counts as many `times` as given."""
    given = texts.index >= 0
    pairs, counts = counted_values(item * np.int64(len(texts)) + texts.index, given, times)
    owner, text = np.divmod(pairs, max(len(texts), 1))
    order = np.lexsort((-counts, owner))
    best = order[changes(owner[order])]
    index = np.full(items, -1)
    index[owner[best]] = text[best]
    return texts.values.take(pa.array(index, mask=index < 0))


def padded_texts(texts: pa.Array | None, count: int) -> pa.Array:
    if texts is None:
        return pa.nulls(count, TEXT)
    return pa.concat_arrays([texts, pa.nulls(count - len(texts), TEXT)])


def _split(condition: str) -> tuple[str, object]:
    name, equals, value = condition.partition("=")
    if not equals or not value.strip():
        raise NextlikeError(f"--where {condition!r} is not COLUMN=VALUE. Write it as in --where genres=Comedy.")
    return name, value


def _pattern(value: str) -> str:
    """1995 also finds 1995.0, and the other way round."""
    if whole := re.fullmatch(r"(-?\d+)(\.0+)?", value):
        return rf"{whole[1]}(\.0+)?"
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", value)
