"""Lists of ids: the items, or pairs of user and item, of `among` and `exclude`, and the users to forget."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.io import names
from nextlike.io.cells.columns import columns_of, find_column
from nextlike.io.cells.values import to_numpy
from nextlike.io.features.side_files import id_column
from nextlike.io.later_files import read_later
from nextlike.io.reading import Source
from nextlike.io.schema import Schema
from nextlike.io.table import NoRows, Table
from nextlike.io.vocabulary import Vocabulary, as_texts


@dataclass(frozen=True)
class ItemList:
    item: Array  # the codes of the items that the model knows
    user: pa.Array | None  # for a list of pairs, each item's user id as text
    unknown: int  # how many entries were left out because the model does not know their item


def read_item_list(source: Source | Iterable[object], schema: Schema, users: Vocabulary, items: Vocabulary) -> ItemList:
    if isinstance(source, str | os.PathLike | pd.DataFrame) or hasattr(source, "schema"):
        user, item = _from_table(source, schema, users, items)
    else:
        user, item = _from_iterable(source)
    codes = items.codes(item)
    known = codes != UNKNOWN
    unknown = int((~known & to_numpy(item.is_valid())).sum())
    return ItemList(codes[known], None if user is None else user.filter(known), unknown)


def read_user_list(source: Source, schema: Schema, users: Vocabulary) -> list[str]:
    """One column of ids, or any table with a user column."""
    try:
        table = read_later(source, schema)
    except NoRows as empty:
        return _ids_in_header(empty, users).to_pylist()
    if len(table.columns) == 1:
        return _only_column(table, users, names.USER).drop_null().to_pylist()
    # By name only: a column of other numbers could match ids too, and the wrong people would be forgotten.
    found = [find_column(table.columns, schema.roles.user or "user"), *names.USER.among(table.columns)]
    if not table.has_header or (name := next(filter(None, found), None)) is None:
        raise NextlikeError(f"No column of {table.name} is named for users. {columns_of(table)} Name one `user`.")
    return table.columns[name].drop_null().to_pylist()


def _from_iterable(source: object) -> tuple[pa.Array | None, pa.Array]:
    if isinstance(source, pa.Array | pa.ChunkedArray | pd.Series) or getattr(source, "ndim", None) == 1:
        return None, as_texts(source)
    entries = list(source) if isinstance(source, Iterable) else [source]
    pairs = [entry for entry in entries if isinstance(entry, tuple | list | np.ndarray)]
    if not pairs:
        return None, as_texts(entries)
    if len(pairs) < len(entries) or any(len(pair) != 2 for pair in pairs):
        raise NextlikeError(
            "The list holds entries of different shapes. Give only item ids, or only (user, item) pairs."
        )
    return as_texts([user for user, _ in pairs]), as_texts([item for _, item in pairs])


def _from_table(
    source: Source, schema: Schema, users: Vocabulary, items: Vocabulary
) -> tuple[pa.Array | None, pa.Array]:
    try:
        table = read_later(source, schema)
    except NoRows as empty:
        return None, _ids_in_header(empty, items)
    roles = schema.roles
    if len(table.columns) == 1:
        return None, _only_column(table, items, names.ITEM)
    if table.has_header:
        user = find_column(table.columns, roles.user) if roles.user and roles.has_header else None
        user = user or next(iter(names.USER.among(name for name in table.columns if names.USER.is_sure(name))), None)
        named = find_column(table.columns, roles.item or "item") or next(iter(names.ITEM.among(table.columns)), None)
    else:
        first, second = list(table.columns)[:2]
        is_pair = _mostly_known(table.columns[first], users) and _mostly_known(table.columns[second], items)
        user, named = (first, second) if is_pair else (None, None)
    others = Table(table.name, {n: c for n, c in table.columns.items() if n != user}, table.has_header, table.place)
    item = named if user and not table.has_header else id_column(others, "item", roles.item or "item", items) or named
    if item is None:
        raise NextlikeError(f"No column of {table.name} holds the model's items. {columns_of(table)} Name one `item`.")
    return table.columns[user] if user else None, table.columns[item]


def _only_column(table: Table, known: Vocabulary, headers: names.Names) -> pa.Array:
    """The reader cannot always tell a header from an id; the vocabulary can."""
    [(name, column)] = table.columns.items()
    if table.has_header:
        return pa.concat_arrays([as_texts([name]), column]) if known.codes([name])[0] else column
    first = column[0].as_py() or ""
    return column[1:] if first in headers and not known.codes([first])[0] else column


def _ids_in_header(empty: NoRows, known: Vocabulary) -> pa.Array:
    """Usually none. But a list's only line may have been taken for a header."""
    cells = as_texts(empty.header)
    ids = cells.filter(known.codes(cells) != UNKNOWN)
    if len(ids) and len(cells) > 1:
        raise NextlikeError(f"The only line of {empty.name} may be a header or a row. Put a header above it.")
    return ids


def _mostly_known(column: pa.Array, vocabulary: Vocabulary) -> bool:
    return bool((vocabulary.codes(column) != UNKNOWN).mean() >= 0.5)
