"""Find the nested objects that hold the users or the items, and name their fields."""

from collections.abc import Collection

import numpy as np

from nextlike.ingest.unnesting.guess_lists import names_items
from nextlike.ingest.unnesting.lists import InnerFields, RecordLists
from nextlike.ingest.unnesting.rows import Columns, make_singular
from nextlike.parsing import names
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing, matches, to_numpy
from nextlike.sources.formats.json_cells import OBJECTS, Records, parse_records


def holds_objects(table: Table, name: str) -> bool:
    """Whether the filled cells are objects or lists of them. Others, such as `[]`, hold nothing."""
    cells = blank_missing(table.columns[name]).drop_null()
    is_object = matches(cells, OBJECTS)
    return bool(is_object.any() and (is_object | matches(cells, r"^[\[{]\s*[\]}]$")).all())


def guess_records(columns: Columns) -> RecordLists | InnerFields | None:
    """The step that brings out the items or the users, if some rows have none outside their objects."""
    table = columns.table
    lifted = _guess_inner_fields(columns)
    if lifted:
        return lifted
    nested = [name for name in table.columns if holds_objects(table, name)]
    if not nested or (columns.has_named_label and not columns.options.item_col and not columns.has_time):
        return None
    parsed = {name: parse_records(table, name) for name in nested}
    for name in nested:
        is_one_id = name in names.USER or name in names.ITEM
        if is_one_id and parsed[name].counts.max() == 1 and "id" in parsed[name].fields:
            return make_record_lists(columns, name)
    item = columns.item if columns.item not in nested else None
    has_item = np.zeros(len(table), bool)
    if item and (columns.options.item_col or names.ITEM.is_sure(item)):
        has_item = to_numpy(blank_missing(table.columns[item]).is_valid())
    ranks = {name: _rank(columns, name, parsed[name], has_item) for name in nested}
    best = max(nested, key=lambda name: ranks[name])
    return make_record_lists(columns, best) if ranks[best][0] else None


def _rank(columns: Columns, name: str, records: Records, has_item: np.ndarray) -> tuple[int, int]:
    """How surely the column's objects are the events, or 0 if they are not; and then how many there are."""
    fields = [field for field, cells in records.fields.items() if cells.null_count < len(cells)]
    options = columns.options
    count = int(records.counts.sum())
    has_users = any(names.USER.is_sure(field) or field == options.user_col for field in fields)
    if has_item[records.counts > 0].mean() > 0.5:
        return int(has_users and columns.user is None), count  # an item with its reviews
    inner = Table(name, dict(records.fields), has_header=True, place=str)
    has_items = any(names.ITEM.is_sure(field.rpartition(".")[2]) or field == options.item_col for field in fields)
    has_item_lists = any(names_items(field) and holds_objects(inner, field) for field in fields)
    has_times = bool(names.TIME.among(fields))
    is_doubtful = any(field in names.ITEM for field in fields) or (has_times and columns.item is None)
    return 4 * names_items(name) + 2 * (has_items or has_item_lists) + is_doubtful, count


def _guess_inner_fields(columns: Columns) -> InnerFields | None:
    """A tracker's event keeps its product under a key such as `properties`."""
    table = columns.table
    if columns.item and (columns.options.item_col or names.ITEM.is_sure(columns.item)):
        return None
    if columns.has_named_label or any("." not in name and names_items(name) for name in table.columns):
        return None
    for name in table.columns:
        parent, _, field = name.rpartition(".")
        if parent and (names.ITEM.is_sure(field) or names_items(field)) and columns.is_filled(name):
            inside = [other for other in table.columns if other.startswith(f"{parent}.")]
            renamed = {other: other.removeprefix(f"{parent}.") for other in [name, *inside]}
            renamed = {old: new for old, new in renamed.items() if new not in table.columns and new != "id"}
            if name in renamed:
                return InnerFields(renamed=renamed)
    return None


def make_record_lists(columns: Columns, name: str) -> RecordLists:
    """The step that unnests the objects of the column `name`."""
    table = columns.table
    records = parse_records(table, name)
    field_names = {field: _name_field(table, name, field, records) for field in records.fields}
    inner = Table(table.name, {field_names[field]: cells for field, cells in records.fields.items()}, True, str)
    inner_columns = Columns(inner, columns.options)
    has_items = inner_columns.item is not None and not holds_objects(inner, inner_columns.item)
    if not has_items or name in names.USER:
        return RecordLists(column=name, field_names=field_names)
    item_lists = list(filter(names_items, inner.columns))
    # The other lists, of addresses, taxes or parameters, would be copied to each row and read as nonsense.
    dropped = _list_nested(table, but=[name]) + _list_nested(inner, but=item_lists)
    are_events = inner_columns.has_time or inner_columns.basket or inner_columns.find(names.RATING)
    if are_events or records.counts.max() == 1 or (columns.has_one_row_a_user and not columns.has_time):
        return RecordLists(column=name, field_names=field_names, dropped=dropped)
    renamed, row_id = columns.name_baskets()
    return RecordLists(column=name, field_names=field_names, dropped=dropped, renamed=renamed, row_id=row_id)


def _list_nested(table: Table, but: Collection[str]) -> list[str]:
    unneeded = [name for name in table.columns if name not in but and name not in names.USER]
    return [name for name in unneeded if holds_objects(table, name)]


def _name_field(table: Table, column: str, field: str, records: Records) -> str:
    """A field keeps its own name, unless the rows have such a column too."""
    fields = list(records.fields)
    if all(other.startswith("node.") or other == "cursor" for other in fields):  # GraphQL's edges
        column = column.removesuffix(".edges")
        field = field.removeprefix("node.")
        fields = [other.removeprefix("node.") for other in fields]
    full_name = f"{column}.{field}"
    if column in names.USER:
        return full_name
    if field == "id":
        names_the_item = any(names.ITEM.is_sure(other) for other in fields)
        is_line = names.name_key(column).endswith("lineitems")
        one = make_singular(column)
        return full_name if names_the_item and (is_line or one in names.ITEM) else f"{one}.id"
    if field not in table.columns:
        return field
    # A view may name its one product, where an order lists several. Those are one column.
    is_used_beside = to_numpy(table.columns[field].is_valid())[records.counts > 0].any()
    return full_name if is_used_beside else field
