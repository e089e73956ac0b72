"""Read the carts of a request: one as a list of ids, or many as a table."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.id_lists import as_id_list
from nextlike.ingest.later_files import read_later
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import as_texts, distinct_ids
from nextlike.parsing import names
from nextlike.parsing.columns import describe_columns, find_column
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.table import NoRows, Table
from nextlike.sources.reading import Source, is_source


class GivenCarts(NamedTuple):
    cart: Array  # for each line, its cart's number from 0
    item: Any  # for each line, its item's id
    names: Any = None  # each cart's id; None for the one cart of a list
    users: pa.Array | None = None  # each cart's user id or null, if the table names users

    @property
    def cart_count(self) -> int:
        return 1 if self.names is None else len(self.names)


def read_cart(items: Any) -> GivenCarts:
    items = as_id_list(items, "cart", "Give a flat list of item ids, or give a table as carts.")
    return GivenCarts(np.zeros(len(items), np.int64), items)


def read_carts(source: Source, schema: Schema) -> GivenCarts:
    """Read a table with the columns `cart`, `item` and perhaps `user`, or with a log's names for them."""
    if not is_source(source):
        raise NextlikeError("carts takes a file or a frame with the columns cart and item. For one cart, use cart.")
    try:
        table = read_later(source, schema)
    except NoRows:
        return GivenCarts(np.zeros(0, np.int64), [], np.zeros(0, object))
    roles = schema.roles
    like_orders = [
        name for role in (names.BASKET, names.BARE_BASKET, names.SESSION) for name in role.among(table.columns)
    ]
    cart_column = _find_first(table, "cart", "cart_id", roles.basket, roles.session, *like_orders)
    item_column = _find_first(table, "item", roles.item, *names.ITEM.among(table.columns))
    user_column = _find_first(table, "user", roles.user, *filter(names.USER.is_sure, names.USER.among(table.columns)))
    if cart_column is None or item_column is None:
        raise NextlikeError(f"{table.name} needs the columns `cart` and `item`. {describe_columns(table)}")
    carts = Distinct.of(table.columns[cart_column])
    if (carts.index < 0).any():
        raise NextlikeError(f"A row of {table.name} names no cart. Fill its column {cart_column}.")
    ids = np.array(carts.values.to_pylist(), object)
    users = None
    if user_column not in (None, cart_column):
        users = _find_users(carts, distinct_ids(table.columns[user_column]), table.name)
    return GivenCarts(carts.index, table.columns[item_column], ids, users)


def _find_first(table: Table, *wanted: str | None) -> str | None:
    found = (find_column(table.columns, name) for name in wanted if name)
    return next(filter(None, found), None)


def _find_users(carts: Distinct, users: Distinct, table_name: str) -> pa.Array:
    """A cart's user may be named on any of its rows."""
    user_of_cart = np.full(len(carts), -1)
    np.maximum.at(user_of_cart, carts.index, users.index)
    differs = (users.index >= 0) & (users.index != user_of_cart[carts.index])
    if differs.any():
        cart = carts.values[carts.index[differs][0]].as_py()
        raise NextlikeError(f"The cart {cart} of {table_name} has several users. Give each cart an id of its own.")
    return as_texts(users.values.take(pa.array(user_of_cart, mask=user_of_cart < 0)))
