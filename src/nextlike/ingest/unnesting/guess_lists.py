"""Find the lists to unnest. One beside an item column, such as genres, describes the item and is left alone."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command
from nextlike.ingest.roles.cell_tests import holds_two_values
from nextlike.ingest.unnesting.cells import (
    DEFAULT_SEPARATOR,
    Entries,
    are_bracketed,
    choose_separator,
    find_separator,
    list_separators,
    split_cells,
    split_quantities,
)
from nextlike.ingest.unnesting.lists import Lines, ValueLists
from nextlike.ingest.unnesting.rows import NO_UNNESTING, Columns, are_sorted, ask, make_singular
from nextlike.parsing import names
from nextlike.parsing.distinct import factorize
from nextlike.parsing.findings import quote_short
from nextlike.parsing.numbers import is_numeric
from nextlike.parsing.table import Table
from nextlike.parsing.times import looks_like_time
from nextlike.parsing.values import matches, to_numpy, try_cast
from nextlike.sources.formats.dialect import UNIT_SEPARATOR
from nextlike.sources.formats.json_cells import OBJECTS
from nextlike.sources.formats.ragged import LINE_COLUMN

LINE_FORMS = {"baskets": None, "histories": "user", "orders": "order"}  # by `--unnest`: what a line's first cell is

_BASKET_WORDS = names.Names(("basket cart order itemset warenkorb panier carrito",))
_HISTORY_WORDS = names.Names(("history sequence seq purchase purchased bought click view watched played",))
_MOST_COLUMNS_UNNAMED = 3  # such as a user, a time and the items, which then need no telling name
_MIN_SHARE_OF_LISTS = 0.2
_MIN_SHARE_WITH_QUANTITY = 0.25  # a 1 may go unwritten
_MIN_LINES_TO_TELL = 10
_MIN_HISTORY_LENGTH = 5  # on average. Shorter lines may as well be orders.


def guess_value_lists(columns: Columns, command: Command) -> ValueLists | None:
    """The step for a column that lists items, if the table has one and no other items."""
    table = columns.table
    if columns.has_named_label and not columns.options.item_col:
        return None
    others = [name for name in table.columns if name not in (columns.user, columns.basket)]
    for name in _list_candidates(columns, others):
        verdict = _judge_cells(table.columns[name], is_named_as_list=names_items(name))
        if verdict == "single":
            continue
        if verdict == "doubtful" or (name == columns.item and not _surely_lists_items(table, name)):
            raise _ask_about(table, name, command, "If each cell is one item")
        last = others[-1]
        if last != name and not columns.has_time and holds_two_values(table, last):
            raise _ask_about(table, name, command, f"If each row is one example, with {last} to predict")
        return make_value_lists(columns, name)
    return None


def _list_candidates(columns: Columns, others: list[str]) -> list[str]:
    item = columns.item
    if item and (columns.options.item_col or names.ITEM.is_sure(item)):
        return [item]
    if item:  # such as a song's title, beside which `artists` is a feature
        return [name for name in others if names_items(name) and names.ITEM.is_sure(make_singular(name))]
    named = list(filter(names_items, others))
    table = columns.table
    if len(table.columns) > _MOST_COLUMNS_UNNAMED or (table.has_header and not (columns.user or columns.basket)):
        return named
    if others and holds_two_values(table, others[-1]):
        return named
    unnamed = others if table.has_header else others[1:]
    return named + unnamed


def _judge_cells(cells: pa.Array, *, is_named_as_list: bool) -> Literal["lists", "doubtful", "single"]:
    if matches(cells, OBJECTS).any():
        return "single"
    is_proven = find_separator(cells) is not None
    if not is_proven and not (is_named_as_list and list_separators(cells)):
        return "single"
    if not are_bracketed(cells) and looks_like_time(cells):
        return "single"
    separator = choose_separator(cells)
    entries = split_cells(cells, separator)
    if not is_named_as_list:
        # Ids of several parts have one length, and a few bundles among single items are items too.
        are_lists = entries.counts.min() < entries.counts.max() and (entries.counts > 1).mean() >= _MIN_SHARE_OF_LISTS
        return "lists" if are_lists else "single"
    if is_proven or separator == DEFAULT_SEPARATOR:
        return "lists"
    if is_numeric(cells):
        return "single"  # such as 1,234 views
    return "lists" if matches(entries.values.drop_null(), r"^\S*\d\S*$").all() else "doubtful"


def _surely_lists_items(table: Table, name: str) -> bool:
    return names_items(name) or are_bracketed(table.columns[name])


def _ask_about(table: Table, name: str, command: Command, otherwise: str) -> NextlikeError:
    example = quote_short(max(table.columns[name][:20].fill_null("").to_pylist(), key=len))
    doubt = f"Column {name} of {table.name} seems to list several items in a cell, such as {example}."
    return ask(doubt, command, {name: "If it does", NO_UNNESTING: otherwise})


def names_items(name: str) -> bool:
    """Whether this is the name of a list of items, such as `product_ids` or `cart`."""
    one = make_singular(name)
    words = names.split_words(name)
    is_plural_item = one != name and (
        one in names.ITEM or names.ITEM.is_sure(make_singular(words[-1] if words else ""))
    )
    starts_with_items = bool(words) and words[0] in ("items", "products")  # such as items_bought
    return is_plural_item or starts_with_items or one in _BASKET_WORDS or one in _HISTORY_WORDS


def make_value_lists(columns: Columns, name: str) -> ValueLists:
    """The step that unnests the column `name`, and any column whose lists are as long in every row."""
    table = columns.table
    cells = table.columns[name]
    separator = choose_separator(cells)
    entries = split_cells(cells, separator)
    one = make_singular(name)
    made = {name: name if columns.options.item_col else one if one in names.ITEM else "item"}
    lengths_vary = entries.counts.min() < entries.counts.max()
    for other in table.columns if lengths_vary else []:
        if other != name and np.array_equal(split_cells(table.columns[other], separator).counts, entries.counts):
            made[other] = _name_entries(other, taken=[*table.columns, *made.values()])
    has_own_times = bool(names.TIME.among(made.values()))
    if not table.has_header:
        renamed = {"1": "user"} if name != "1" and not (columns.options.user_col or columns.basket) else {}
        users = factorize(table.columns["1"])[0]
        is_history = bool(renamed) and len(users) == len(table)
    else:
        renamed = {}
        is_history = columns.has_one_row_a_user and not columns.basket and one not in _BASKET_WORDS
    step = ValueLists(columns=list(made), entry_names=list(made.values()), separator=separator, renamed=renamed)
    with_quantity = len(entries.values) - split_quantities(entries.values)[1].null_count
    step = replace(step, has_quantities=with_quantity > _MIN_SHARE_WITH_QUANTITY * len(entries.values))
    if has_own_times or (is_history and not columns.has_time):
        return replace(step, is_ordered=not has_own_times and not are_sorted(entries))
    order_id, row_id = columns.name_baskets()
    return replace(step, renamed=renamed | order_id, row_id=row_id)


def _name_entries(name: str, taken: list[str]) -> str:
    one = "quantity" if name.lower() == "quantities" else make_singular(name)
    return name if one in taken else one


def guess_lines(table: Table, command: Command, form: str | None) -> Lines:
    """The step for a file of ragged lines. `form` is one of `LINE_FORMS`, or None to guess it."""
    entries = split_cells(table.columns[LINE_COLUMN], UNIT_SEPARATOR)
    form = form or _guess_line_form(entries)
    if form is None:
        first_line = quote_short(table.columns[LINE_COLUMN][0].as_py().replace(UNIT_SEPARATOR, " "))
        choices = {
            "histories": "If a line starts with a user",
            "orders": "If it starts with an order's id",
            "baskets": "If all its cells are items",
        }
        raise ask(f"Each line of {table.name} is a list, such as {first_line}.", command, choices)
    is_later = entries.positions > 0
    items = Entries(entries.values.filter(is_later), np.maximum(entries.counts - 1, 0))
    return Lines(
        first_cell=LINE_FORMS[form],
        row_id="basket" if form == "baskets" else None,
        is_ordered=form == "histories" and not are_sorted(items),
    )


def _guess_line_form(entries: Entries) -> str | None:
    """An id starts one line only, or is never found among the items."""
    _, codes = factorize(entries.values)
    is_first = entries.positions == 0
    firsts = codes[is_first]
    are_items = np.isin(firsts, codes[~is_first]).mean() > 0.2
    are_distinct = len(np.unique(firsts)) == len(firsts)
    if not are_distinct:
        return "baskets" if are_items else None
    numbers = try_cast(entries.values.filter(is_first), pa.int64())
    count_up = numbers is not None and bool((np.diff(to_numpy(numbers)) > 0).all())
    are_ids = len(firsts) >= _MIN_LINES_TO_TELL and (count_up or not are_items)
    return "histories" if are_ids and entries.counts.mean() > _MIN_HISTORY_LENGTH else None
