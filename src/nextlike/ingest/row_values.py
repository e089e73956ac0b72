"""What each row of a log was worth, from `--value-col`."""

import numpy as np
from scipy import sparse

from nextlike.data.events import Kind
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.logs.batches import blank_itemless_rows
from nextlike.ingest.logs.owners import Owners, read_ids
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.logs.reactions import read_reactions
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing import names
from nextlike.parsing.columns import find_column, require_column
from nextlike.parsing.numbers import parse_numbers
from nextlike.parsing.table import Table

_UNIT_PRICE = names.Names(
    (
        "(?:unit|item|product|lineitem|sale|selling)?price priceeach priceperunit (?:einzel|stuck)?preis "
        "prix(?:unitaire)? (?:precio|prezzo|preco)(?:unitario)? prijs цена",
    )
)


def find_value_columns(table: Table, roles: Roles, option: str) -> list[str]:
    """The columns whose product is a row's value: those that `option` joins by *, or a unit price and the quantity."""
    parts = [option] if find_column(table.columns, option) else option.split("*")
    columns = [require_column(table, part, "--value-col") for part in parts]
    has_quantity = roles.strength is not None and roles.strength in names.QUANTITY
    if len(columns) == 1 and columns[0] in _UNIT_PRICE and has_quantity:
        columns.append(str(roles.strength))
    return columns


def read_row_values(table: Table, roles: Roles, columns: list[str]) -> Array:
    """Each row's value. A row with an empty cell is worth nothing."""
    table = blank_itemless_rows(table, roles)
    values = np.prod([parse_numbers(table, name) for name in columns], axis=0)
    if np.isnan(values).all():
        raise NextlikeError(f"--value-col {'*'.join(columns)} is empty in {table.name}. Name a column of amounts.")
    return np.nan_to_num(values)


def sum_pair_values(parsed: ParsedBatch, row_values: Array) -> sparse.csr_array:
    """[users, items]: what each named user spent on each item in these rows, less what they returned in them."""
    table, schema = parsed.table, parsed.schema
    reactions, _ = read_reactions(table, schema)
    is_sale = reactions.kind <= Kind.FOLLOW_UP.value
    if schema.has_funnels:  # a view has a price too
        is_sale &= reactions.liked > 0
    is_sale[parsed.rows[parsed.events.kind == Kind.CANCELLED.value]] = False
    is_return = reactions.kind == Kind.RETURNED.value
    values = np.where(is_return, -np.abs(row_values), row_values * is_sale)

    users = Owners(table, schema.roles, schema.guests).user
    items = read_ids(table, schema.roles.item)
    user = users.spread(parsed.users.codes(users.values), 0)
    item = items.spread(parsed.items.codes(items.values), 0)
    totals = sparse.csr_array((values, (user, item)), shape=(len(parsed.users), len(parsed.items)))
    return totals.maximum(0)
