"""Find the roles in a file with no header. A log is then user, item, at most one more column, and a time anywhere."""

import numpy as np

from nextlike.ingest.options import ReadOptions
from nextlike.ingest.roles.cell_tests import FEW_VALUES, holds_numbers, holds_two_values
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.roles.time_columns import numbers_each_users_rows
from nextlike.parsing.columns import is_row_number, sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.numbers import is_numeric, parse_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.times import looks_like_time

_MAX_RATING = 100  # larger whole numbers are counts
_TINY_LOG_ROWS = 20  # so small a log may well have just two users or items
_FRACTION = r"^-?\d*[.,]\d*[1-9]$"


def guess_by_position(table: Table, roles: Roles, options: ReadOptions) -> None:
    """Fill in the roles that the options left open, or none of them if the columns do not look like a log's."""
    free = [name for name in roles.free if len(table.columns) < 4 or not is_row_number(table, name)]
    open_roles = [role for role in ("user", "item") if getattr(roles, role) is None]
    time = None if roles.time else _find_date_column(table, free, id_count=len(open_roles))
    free = [name for name in free if name != time]
    ids, rest = free[: len(open_roles)], free[len(open_roles) :]
    if len(ids) < len(open_roles):
        return
    if len(open_roles) == 2 and not _looks_like_log(table, ids, rest, has_time=bool(time), has_label=bool(roles.label)):
        return
    for role, name in zip(open_roles, ids, strict=True):
        setattr(roles, role, name)
    if not time and not roles.time and roles.user and _ends_with_positions(table, rest, roles.user):
        time = rest.pop()
    if time:
        roles.time = [time]
    if len(rest) == 1 and not roles.label:
        _assign_value_column(table, roles, rest[0], options)


def _find_date_column(table: Table, free: list[str], id_count: int) -> str | None:
    """The last column of times. Long numbers where the ids should stand are ids, and no epochs."""
    dated = [name for name in free if looks_like_time(table.columns[name])]
    found = [name for name in dated if name not in free[:id_count] or not holds_numbers(table, name)]
    return found[-1] if found else None


def _looks_like_log(table: Table, ids: list[str], rest: list[str], *, has_time: bool, has_label: bool) -> bool:
    if any(sample_values(table.columns[name]).share_matching(_FRACTION) > 0.5 for name in ids):
        return False
    if len(table) > _TINY_LOG_ROWS and any(holds_two_values(table, name) for name in ids):
        return False
    if len(rest) + has_label <= 1:
        return True
    # Two more columns can be a rating and a position.
    return len(rest) == 2 and not has_time and not has_label and numbers_each_users_rows(table, rest[-1], ids[0])


def _ends_with_positions(table: Table, rest: list[str], user: str) -> bool:
    """Whether the last column gives each row's position in its user's history."""
    if not rest or not numbers_each_users_rows(table, rest[-1], user):
        return False
    if len(rest) > 1:
        return True
    # Play counts and a few ratings can differ within each user too, but they do not run 1, 2, 3.
    users = Distinct.of(table.columns[user])
    history_length = users.spread(users.counts, len(table))
    return bool((parse_numbers(table, rest[-1]) <= history_length).all())


def _assign_value_column(table: Table, roles: Roles, name: str, options: ReadOptions) -> None:
    cells = sample_values(table.columns[name])
    is_whole = cells.share_matching(r"^\d+$") == 1
    if is_whole and np.nanmax(parse_numbers(table, name)) > _MAX_RATING and options.like is None:
        roles.strength = roles.strength or name
    elif len(cells) <= FEW_VALUES or is_numeric(cells.values):
        roles.label = name
