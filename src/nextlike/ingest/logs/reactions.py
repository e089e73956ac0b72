"""What happened in each row: its kind of event, its rating or event type, and its quantity."""

import numpy as np

from nextlike.data.events import NO_TIME, Kind
from nextlike.data.fields import Array
from nextlike.ingest.labels.rules import Reactions
from nextlike.ingest.labels.words import label_key, parse_yes_no
from nextlike.ingest.logs.owners import read_ids
from nextlike.ingest.roles.cancellations import flag_rows, in_any_row, says_cancelled, says_unpaid
from nextlike.ingest.schema import Schema
from nextlike.parsing.groups import number_groups
from nextlike.parsing.numbers import parse_numbers
from nextlike.parsing.table import Table

_MAX_STRENGTH = 1e30  # so that sums stay finite in float32


def read_reactions(table: Table, schema: Schema) -> tuple[Reactions, Array]:
    """Each row's reaction, and its quantity or play count. Any of their columns may be absent."""
    rule, roles = schema.rule, schema.roles
    has_labels = rule is not None and rule.column in table.columns
    reactions = rule.read(table) if rule and has_labels else Reactions.none(len(table))
    strength = np.ones(len(table), np.float32)
    if roles.strength is not None and roles.strength in table.columns:
        signed = np.nan_to_num(parse_numbers(table, roles.strength), nan=1)
        reactions.kind[signed < 0] = Kind.RETURNED
        strength = np.abs(signed).clip(max=_MAX_STRENGTH).astype(np.float32)
    if roles.clicked in table.columns:
        clicks = read_ids(table, roles.clicked)
        means_no = [parse_yes_no(label_key(value)) is False for value in clicks.values.to_pylist()]
        reactions.kind[clicks.spread(np.array(means_no, bool), False)] = Kind.SHOWN
    return reactions, strength


def read_statuses(
    table: Table, columns: list[str], *, owner: Array, order: Array, time: Array, item: Array
) -> tuple[Array, Array]:
    """Which rows the status `columns` call cancelled, and which unpaid. `order` is -1 for a row with no order id."""
    stands_alone = (order < 0) & (time == NO_TIME)
    order = number_groups(owner, order, time, np.where(stands_alone, np.arange(len(table)), -1))
    cancelled = flag_rows(says_cancelled, table, columns, order)
    # One cancelled line stands for all of that item in its order, since some logs have a row for each status.
    cancelled = in_any_row(cancelled, number_groups(order, item))
    return cancelled, flag_rows(says_unpaid, table, columns, order)
