"""Lists of ids: the items, or pairs of user and item, of `among` and `exclude`, and the users to forget."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.id_lists import as_id_list, is_flat_array
from nextlike.ingest.later_files import read_later
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.schema import Schema
from nextlike.ingest.side_files import find_id_column
from nextlike.ingest.stock import OUT, UNSTATED, find_stock_columns, is_stock_name, read_stock
from nextlike.ingest.vocabulary import Vocabulary, as_texts, distinct_ids
from nextlike.parsing import names
from nextlike.parsing.columns import describe_columns, find_column
from nextlike.parsing.findings import format_count, format_list
from nextlike.parsing.table import NoRows, Table
from nextlike.parsing.values import to_numpy
from nextlike.sources.reading import Source, is_source

_SHAPES = "Give only item ids, or only (user, item) pairs, or only objects with an `item`."


@dataclass(frozen=True)
class ItemList:
    item: Array  # the codes of the items that the model knows
    user: pa.Array | None  # for a list of pairs, each item's user id as text
    unknown: int  # how many entries were left out because the model does not know their item
    notes: list[str]


def read_item_list(
    source: Source | Iterable[object], option: str, schema: Schema, users: Vocabulary, items: Vocabulary
) -> ItemList:
    """Read a list of items, or of pairs of user and item.

    Args:
        source: A file, a frame, or an iterable of ids, pairs or objects.
        option: "among", which leaves out the items that a stock column says are gone, or "exclude".
        schema: For the names of the training columns.
        users: The model's ids, by which unnamed columns are recognised.
        items: The same for items.
    """
    source = _as_frame_or_entries(source)
    if is_source(source):
        user, item, notes = _read_table(source, option, schema, users, items)
    else:
        user, item = _read_entries(source, option)
        notes = []
    codes = items.codes(item)
    known = codes != UNKNOWN
    unknown = int((~known & to_numpy(item.is_valid())).sum())
    return ItemList(codes[known], None if user is None else user.filter(known), unknown, notes)


def read_user_list(source: Source, schema: Schema, users: Vocabulary) -> list[str]:
    """One column of ids, or any table with a user column."""
    try:
        table = read_later(source, schema)
    except NoRows as empty:
        return _find_ids_in_header(empty, users).to_pylist()
    if len(table.columns) == 1:
        return _read_only_column(table, users, names.USER).drop_null().to_pylist()
    # By name only: a column of other numbers could match ids too, and the wrong people would be forgotten.
    name = find_column(table.columns, schema.roles.user or "user") or next(iter(names.USER.among(table.columns)), None)
    if not table.has_header or name is None:
        raise NextlikeError(f"No column of {table.name} is named for users. {describe_columns(table)} Name one `user`.")
    return table.columns[name].drop_null().to_pylist()


def _as_frame_or_entries(source: Any) -> Any:
    """A list of objects is a table, and so is a Series of stock by item."""
    if isinstance(source, pd.Series) and source.index.name is not None and is_stock_name(str(source.name)):
        return source.to_frame()
    if is_source(source) or isinstance(source, Mapping) or is_flat_array(source):
        return source
    if not isinstance(source, Iterable):
        return source
    entries = source.to_pylist() if isinstance(source, pa.Array | pa.ChunkedArray) else list(source)
    kinds = set(map(type, entries))
    if entries and all(issubclass(kind, Mapping) for kind in kinds):
        return pd.DataFrame(list(map(dict, entries)), dtype=object)
    return entries


def _read_entries(source: Any, option: str) -> tuple[pa.Array | None, pa.Array]:
    is_row = [isinstance(entry, tuple | list | np.ndarray) for entry in source] if isinstance(source, list) else []
    if not any(is_row):
        return None, as_texts(as_id_list(source, option, _SHAPES))
    if not all(is_row) or any(len(pair) != 2 for pair in source):
        raise NextlikeError(f"{option} holds entries of different shapes. {_SHAPES}")
    user, item = (as_id_list(column, option, _SHAPES) for column in zip(*source, strict=True))
    return as_texts(user), as_texts(item)


def _read_table(
    source: Source, option: str, schema: Schema, users: Vocabulary, items: Vocabulary
) -> tuple[pa.Array | None, pa.Array, list[str]]:
    try:
        table = read_later(source, schema)
    except NoRows as empty:
        return None, _find_ids_in_header(empty, items), []
    if len(table.columns) == 1:
        return None, _read_only_column(table, items, names.ITEM), []
    user, item = _find_id_columns(table, schema.roles, users, items)
    others = [name for name in table.columns if name not in (user, item)]
    stock = find_stock_columns(table, others, has_users=user is not None)
    notes: list[str] = []
    if stock and option == "among":
        table, notes = _keep_in_stock(table, item, stock)
    elif stock and is_stock_name(stock[0][0]):
        # A block list may be cut from a catalogue, stock and all. What it names must stay out.
        notes = [
            f"every item of {table.name} is excluded, whatever its {stock[0][0]}. To keep to what is in stock, give "
            "it as --among"
        ]
    return table.columns[user] if user else None, table.columns[item], notes


def _find_id_columns(table: Table, roles: Roles, users: Vocabulary, items: Vocabulary) -> tuple[str | None, str]:
    """The user column, if there is one, and the item column."""
    if table.has_header:
        user = find_column(table.columns, roles.user) if roles.user and roles.has_header else None
        sure_names = names.USER.among(name for name in table.columns if names.USER.is_sure(name))
        user = user or next(iter(sure_names), None)
        named = find_column(table.columns, roles.item or "item") or next(iter(names.ITEM.among(table.columns)), None)
    else:
        first, second = list(table.columns)[:2]
        if _is_mostly_known(table.columns[first], users) and _is_mostly_known(table.columns[second], items):
            return first, second
        user, named = None, None
    # Counts of stock would pass for small integer ids.
    candidates = [name for name in table.columns if name == named or (name != user and not is_stock_name(name))]
    others = replace(table, columns={name: table.columns[name] for name in candidates if name != user})
    item = (find_id_column(others, "item", roles.item or "item", items) if others.columns else None) or named
    if item is None:
        raise NextlikeError(
            f"No column of {table.name} holds the model's items. {describe_columns(table)} Name one `item`."
        )
    return user, item


def _keep_in_stock(table: Table, item: str, stock: list[list[str]]) -> tuple[Table, list[str]]:
    """Drop the rows that have no stock. An item stays if any of its rows has some, or if none of them says."""
    ids = distinct_ids(table.columns[item])
    with_item = np.flatnonzero(ids.index >= 0)  # a row of totals has none
    table, row_item = table.only(with_item), ids.index[with_item]
    by_row = read_stock(table, stock)
    by_item = np.full(len(ids), UNSTATED)
    np.maximum.at(by_item, row_item, by_row)

    columns = format_list(name for group in stock for name in group)
    outcomes = {OUT: "left out as not in stock, by", UNSTATED: "kept, with nothing said in"}
    notes = []
    for status, outcome in outcomes.items():
        chosen = ids.values.filter(by_item == status).to_pylist()
        if chosen:
            notes.append(
                f"{format_count(len(chosen), 'item')} of {table.name} {outcome} {columns}: {format_list(chosen, 5)}"
            )
    stays = (by_row != OUT) & (by_item[row_item] != OUT)
    return table.only(np.flatnonzero(stays)), notes


def _read_only_column(table: Table, known: Vocabulary, headers: names.Names) -> pa.Array:
    """The reader cannot always tell a header from an id; the vocabulary can."""
    [(name, column)] = table.columns.items()
    if table.has_header:
        return pa.concat_arrays([as_texts([name]), column]) if known.codes([name])[0] else column
    first = column[0].as_py() or ""
    return column[1:] if first in headers and not known.codes([first])[0] else column


def _find_ids_in_header(empty: NoRows, known: Vocabulary) -> pa.Array:
    """Usually none. But a list's only line may have been taken for a header."""
    cells = as_texts(empty.header)
    ids = cells.filter(known.codes(cells) != UNKNOWN)
    if len(ids) and len(cells) > 1:
        raise NextlikeError(f"The only line of {empty.name} may be a header or a row. Put a header above it.")
    return ids


def _is_mostly_known(column: pa.Array, vocabulary: Vocabulary) -> bool:
    return bool((vocabulary.codes(column) != UNKNOWN).mean() >= 0.5)
