"""What the other columns say about a row that holds several items: whose it is, and whether it is a basket."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command, ReadOptions
from nextlike.ingest.unnesting.cells import Entries
from nextlike.parsing import names
from nextlike.parsing.columns import find_column
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.numbers import is_numeric
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing, to_numpy, try_cast

NO_UNNESTING = "none"

_LIST_WORD = re.compile(r"(?i)(?<=.)[\s_.-]?(?:list|seq|sequence|array)$")
_PLURAL = re.compile(r"(?i)(?<=[^s])s$")
_UNNAMED = re.compile(r"(?:unnamed|column)\d+|index")


@dataclass(frozen=True)
class Columns:
    """The filled columns of a table that are known to have a role, from an option or from their names."""

    table: Table
    options: ReadOptions

    def find(self, usual_names: names.Names, given: str | None = None) -> str | None:
        if given:
            return find_column(self.table.columns, given)
        return next((name for name in usual_names.among(self.table.columns) if self.is_filled(name)), None)

    def is_filled(self, name: str) -> bool:
        return bool(blank_missing(self.table.columns[name]).null_count < len(self.table))

    @cached_property
    def user(self) -> str | None:
        return self.find(names.USER, self.options.user_col) or self.find(names.SESSION)

    @cached_property
    def item(self) -> str | None:
        return self.find(names.ITEM, self.options.item_col)

    @cached_property
    def basket(self) -> str | None:
        return self.find(names.BASKET, self.options.basket_col) or self.find(names.BARE_BASKET)

    @cached_property
    def has_time(self) -> bool:
        return bool(self.options.time_col or self.find(names.TIME))

    @cached_property
    def has_named_label(self) -> bool:
        """Whether the data says that it is a plain table."""
        return bool(self.find(names.TABLE_LABEL, self.options.label_col) or self.find(names.YES_NO))

    @cached_property
    def has_one_row_a_user(self) -> bool:
        if self.user is None:
            return False
        users = Distinct.of(self.table.columns[self.user])
        return len(users) == len(self.table)

    def name_baskets(self) -> tuple[dict[str, str], str | None]:
        """`Step.renamed` and `Step.row_id` for rows that are baskets, so that each one's items stay together."""
        if self.basket or (self.user and self.has_time and self.find(names.EVENT)):
            return {}, None
        own_id = find_column(self.table.columns, "id")
        if own_id and own_id != self.user:
            return {own_id: "order_id"}, None
        return {}, "basket"


def make_singular(name: str) -> str:
    """The name of one entry: `product_ids` and `product_id_list` give `product_id`."""
    last_part = name.rpartition(".")[2].partition(":")[0]
    return _PLURAL.sub("", _LIST_WORD.sub("", last_part))


def is_unnamed(name: str) -> bool:
    """Whether this is what pandas or R call the index that they wrote."""
    return bool(_UNNAMED.fullmatch(names.name_key(name)))


def are_sorted(entries: Entries) -> bool:
    """Whether the lists ascend, in which case their order says nothing about time."""
    values = entries.values.fill_null("0")
    numbers = try_cast(values, pa.float64()) if is_numeric(values) else None
    keys = to_numpy(values if numbers is None else numbers)
    has_one_before = entries.positions[1:] > 0
    ascends = (keys[1:] >= keys[:-1])[has_one_before]
    return not len(ascends) or bool(np.mean(ascends) > 0.9)


def ask(doubt: str, command: Command, choices: dict[str, str]) -> NextlikeError:
    """A refusal that gives the command for each reading. `choices` words them, by the value of `--unnest`."""
    offers = "".join(f"\n{wording}, run{command.format_with(unnest=value)}" for value, wording in choices.items())
    return NextlikeError(f"{doubt}{offers}")
