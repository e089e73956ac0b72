"""Items that were posted to the server: each has some columns' cells, a stock, or both."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.ingest.additions import overlay_item_features
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.event_checks import check_id
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.side_files import LaterFeatures, read_later_side
from nextlike.ingest.stock import IN, UNSTATED, is_stock_name, read_stock
from nextlike.ingest.vocabulary import Vocabulary, as_texts
from nextlike.parsing import names
from nextlike.parsing.columns import find_column
from nextlike.parsing.findings import Finding, format_count, format_list
from nextlike.parsing.table import TEXT, Table

MOST_COLUMNS = 200  # that a model's items may have before a new one is refused
Cells = dict[str, str | None]


class PostedItem(NamedTuple):
    item: str
    cells: Cells  # only the columns that change
    in_stock: bool | None = None  # None leaves it as it is


class PostedCell(NamedTuple):
    item: str
    column: str
    text: str | None
    time: int  # of its posting


def select_newer_cells(cells: Sequence[PostedCell], preprocessor: Preprocessor, features_read: int) -> list[PostedItem]:
    """The cells by item. One that was posted before the model read its item features only fills a blank."""
    attributes = preprocessor.catalogue.attributes
    columns = {name: _find_column(list(attributes), name) for name in {cell.column for cell in cells}}
    codes = preprocessor.items.codes([cell.item for cell in cells]).tolist()
    by_item: dict[str, Cells] = defaultdict(dict)
    for cell, code in zip(cells, codes, strict=True):
        own = attributes.get(columns[cell.column], ())
        is_outdated = cell.time < features_read and 0 < code < len(own) and own[code].is_valid
        if not is_outdated:
            by_item[cell.item][columns[cell.column]] = cell.text
    return [PostedItem(item, own_cells) for item, own_cells in by_item.items()]


def check_items(entries: Sequence[Mapping[str, Any]], preprocessor: Preprocessor) -> tuple[list[PostedItem], list[str]]:
    """The items to store, and notes. One bad entry refuses all. Each entry has `item` and any other columns."""
    keys = list(dict.fromkeys(key for entry in entries for key in entry if key != "item"))
    known_columns = _list_columns(preprocessor)
    stock_keys = [key for key in keys if is_stock_name(key)]
    columns = {key: _find_column(known_columns, key) for key in keys if key not in stock_keys}
    new_columns = [column for column in columns.values() if column not in known_columns]
    if new_columns and len(known_columns) + len(new_columns) > MOST_COLUMNS:
        raise NextlikeError(f"Items may have {MOST_COLUMNS} columns in all. Leave out {format_list(new_columns, 5)}.")

    texts = {key: as_texts([entry.get(key) for entry in entries]) for key in keys}
    table = Table("the request", texts, True, lambda row: f"item {row + 1}")
    stock = read_stock(table, [[key] for key in stock_keys]).tolist() if stock_keys else [UNSTATED] * len(entries)
    cells = {key: texts[key].to_pylist() for key in columns}
    items = []
    for row, entry in enumerate(entries):
        item = check_id(entry["item"], "item", f"Item {row + 1} of the request")
        given = {columns[key]: cells[key][row] for key in entry if key in columns}
        if not given and stock[row] == UNSTATED:
            raise NextlikeError(f"Item {row + 1} of the request says nothing of it. Give `stock`, or other columns.")
        items.append(PostedItem(item, given, None if stock[row] == UNSTATED else stock[row] == IN))
    for group in _group_by_columns(items):
        _read_cells(group, preprocessor, Vocabulary())
    return items, _list_notes(items, new_columns, preprocessor)


def add_posted_items(dataset: Dataset, items: Sequence[PostedItem]) -> Dataset:
    """The dataset with the items' cells; `dataset` itself if none is new. One that cannot be read is left out."""
    groups = _group_by_columns(items)
    while groups:
        group = groups.pop(0)
        try:
            later = _read_cells(group, dataset.preprocessor, dataset.preprocessor.items)
        except NextlikeError as error:
            if len(group) > 1:
                groups += [group[: len(group) // 2], group[len(group) // 2 :]]
            else:  # it was checked by an earlier model
                finding = Finding("item features", f"a posted item is left out: {error}")
                dataset = replace(dataset, findings=[*dataset.findings, finding])
            continue
        dataset = overlay_item_features(dataset, later._replace(side=replace(later.side, findings=[])))
    return dataset


def _list_columns(preprocessor: Preprocessor) -> list[str]:
    encoder = preprocessor.schema.encoders.get("item")
    return list(dict.fromkeys([*preprocessor.catalogue.attributes, *(encoder.names if encoder else [])]))


def _find_column(columns: list[str], key: str) -> str:
    """`title` finds the column of titles under any of its usual names."""
    titles = names.TITLE.among(columns) if key == "title" else []
    return find_column(columns, key) or next(iter(titles), key)


def _group_by_columns(items: Sequence[PostedItem]) -> list[list[PostedItem]]:
    """A column that an item leaves out keeps its cell, so only items with the same columns can share a table."""
    groups = defaultdict(list)
    for item in items:
        if item.cells:
            groups[frozenset(item.cells)].append(item)
    return list(groups.values())


def _read_cells(items: Sequence[PostedItem], preprocessor: Preprocessor, known: Vocabulary) -> LaterFeatures:
    columns = {"item": pa.array([each.item for each in items], TEXT)}
    columns |= {name: pa.array([each.cells[name] for each in items], TEXT) for name in items[0].cells}
    table = Table("the posted items", columns, True, lambda row: f"item {items[row].item}")
    encoder = preprocessor.schema.encoders.get("item")
    attributes = list(preprocessor.catalogue.attributes)
    known = known.extended(columns["item"])  # or a column of other ids could be taken for the key
    return read_later_side(table, "item", "item", known, encoder, attributes, from_log=encoder.names if encoder else [])


def _list_notes(items: Sequence[PostedItem], new_columns: list[str], preprocessor: Preprocessor) -> list[str]:
    notes = []
    if new_columns:
        notes.append(f"the model was fitted without {format_list(new_columns)}, which will serve for titles and where")
    encoder = preprocessor.schema.encoders.get("item")
    features = set(encoder.names if encoder else [])
    codes = preprocessor.items.codes([each.item for each in items])
    blank = [each.item for each, code in zip(items, codes, strict=True) if not code and not features & set(each.cells)]
    if blank:
        count = format_count(len(blank), "new item")
        notes.append(
            f"{count} with none of the model's features, listed once it has learned events: {format_list(blank, 5)}"
        )
    return notes
