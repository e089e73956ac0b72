"""Find the roles in a file with no header. A log is then user, item, a value or event type, and a time anywhere."""

import numpy as np

from nextlike.ingest.labels.funnel import MAX_EVENT_TYPES
from nextlike.ingest.labels.words import parse_stage
from nextlike.ingest.options import ReadOptions
from nextlike.ingest.roles.candidates import share_instants
from nextlike.ingest.roles.cell_tests import (
    FEW_VALUES,
    holds_numbers,
    holds_two_values,
    holds_yes_or_no,
    seldom_repeats,
)
from nextlike.ingest.roles.item_columns import MIN_EXPECTED_CHANGES
from nextlike.ingest.roles.order_columns import find_order_by_values
from nextlike.ingest.roles.profile import NEARLY_ALL, Profile
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.roles.time_columns import has_time_of_day, is_time_of_day_column, numbers_each_users_rows
from nextlike.parsing.columns import is_row_number, sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.numbers import is_numeric, parse_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.times import looks_like_time

_USUAL_RATING = r"^([1-9]|10|0\.5)(\.[05])?$"
_MAX_RATING = 100  # larger whole numbers are counts


def guess_by_position(profile: Profile, roles: Roles, options: ReadOptions) -> None:
    """Fill in the roles that the options left open, or none of them if the columns do not look like a log's."""
    table = profile.whole
    free = [name for name in roles.free if len(table.columns) < 4 or not is_row_number(table, name)]
    open_roles = [role for role in ("user", "item") if getattr(roles, role) is None]
    if roles.basket and roles.item:
        open_roles = []
    time = [] if roles.time else _find_time_columns(profile.table, free, id_count=len(open_roles))
    free = [name for name in free if name not in time]
    ids, rest = free[: len(open_roles)], free[len(open_roles) :]
    if len(ids) < len(open_roles):
        return
    ends_with_label = len(rest) > 1 and holds_two_values(table, rest[-1]) and holds_yes_or_no(table, rest[-1])
    if len(ids) == 2 and ends_with_label and not time:
        return
    if len(rest) > 1:
        rest = [name for name in rest if not profile.is_constant(name)]
    if len(ids) == 2 and not _looks_like_log(profile, ids, rest, time=time, has_label=bool(roles.label)):
        return
    for role, name in zip(open_roles, ids, strict=True):
        setattr(roles, role, name)
    if not time and not roles.time and roles.user and _ends_with_positions(table, rest, roles.user):
        time = [rest.pop()]
    roles.time = roles.time or time
    has_one_more_column = len(rest) == 1
    if not (has_one_more_column and _is_on_a_scale(profile, rest[0])):
        rest = [name for name in rest if not _is_items_category(profile, name, roles)]
    has_only_quantities = not roles.label and all(_is_mostly_one(profile, name) for name in rest)
    if "user" in open_roles and has_only_quantities and not roles.basket and _are_orders(profile, roles):
        roles.basket, roles.user = roles.user, None
    if options.user_col and not roles.basket:
        roles.basket = find_order_by_values(profile, rest, user=roles.user, time=roles.time)
    rest = [name for name in rest if name != roles.basket]
    # Beside a price or a category, a column of mostly ones is no rating.
    if len(rest) == 1 and not roles.label and (has_one_more_column or roles.basket or not has_only_quantities):
        _assign_value_column(table, roles, rest[0], options)


def _find_time_columns(table: Table, free: list[str], id_count: int) -> list[str]:
    """The last column of dates, and its time of day. Long numbers where the ids should stand are ids, and no epochs."""
    dated = [name for name in free if looks_like_time(table.columns[name])]
    clocks = [name for name in dated if is_time_of_day_column(table, name)]
    id_places = [name for name in free if name not in clocks][:id_count]
    dates = [name for name in dated if name not in clocks and (name not in id_places or not holds_numbers(table, name))]
    if not dates and len(free) > 2 and free[0] in dated and seldom_repeats(table, free[0]):
        dates = [name for name in free[:1] if name not in clocks]  # users recur, so it is an epoch after all
    if dates and has_time_of_day(table, dates[-1]):
        return dates[-1:]
    return dates[-1:] + clocks[-1:]


def _looks_like_log(profile: Profile, ids: list[str], rest: list[str], *, time: list[str], has_label: bool) -> bool:
    table = profile.whole
    if any(map(profile.holds_fractions, ids)):
        return False
    if not profile.is_tiny:
        # Where each value of the first column goes with one of the second, they are an order and its user.
        are_nested = not profile.is_row_unique(ids[0]) and profile.determines(*ids)
        if (rest and are_nested) or any(holds_two_values(table, name) for name in ids):
            return False
        if any(_holds_event_types(profile, name) for name in ids) or _are_swapped(profile, ids, time):
            return False
    if len(rest) + has_label <= 1:
        return True
    if not any(map(profile.is_category, ids)) and any(_holds_event_types(profile, name) for name in rest):
        return True
    # Two more columns can be a rating and a position.
    return len(rest) == 2 and not time and not has_label and numbers_each_users_rows(table, rest[-1], ids[0])


def _are_swapped(profile: Profile, ids: list[str], time: list[str]) -> bool:
    """Whether the rows of one instant share the second id and not the first, as a basket's lines share their user."""
    if not any(has_time_of_day(profile.table, name) for name in time):
        return False
    return share_instants(profile, ids[1], time) and not share_instants(profile, ids[0], time)


def _holds_event_types(profile: Profile, name: str) -> bool:
    values = profile.cells(name).values
    return 1 < len(values) <= FEW_VALUES and all(parse_stage(value) is not None for value in values.to_pylist())


def _is_on_a_scale(profile: Profile, name: str) -> bool:
    return profile.cells(name).share_matching(_USUAL_RATING) == 1


def _is_mostly_one(profile: Profile, name: str) -> bool:
    numbers = profile.read_whole_numbers(name)
    return numbers is not None and bool(numbers.min() == np.median(numbers) == 1)


def _are_orders(profile: Profile, roles: Roles) -> bool:
    """Whether each supposed user has all their rows at one time of day."""
    if roles.user is None or not any(has_time_of_day(profile.table, name) for name in roles.time):
        return False
    return find_order_by_values(profile, [roles.user], user=None, time=roles.time) is not None


def _is_items_category(profile: Profile, name: str, roles: Roles) -> bool:
    """Whether all users give an item the same value, as no raters would. 0 and letters may stand for no category."""
    if roles.item is None or roles.user is None:
        return False
    cells = profile.cells(name)
    if len(cells) <= 2:
        return False
    is_filler = np.isin(cells.values.to_numpy(zero_copy_only=False), ["0", "-1"])
    if not is_numeric(cells.values):
        is_filler[cells.counts.argmax()] = True
    value = cells.where(~is_filler).index
    item = np.where(value >= 0, profile.group_rows(roles.item), -1)
    shared_items = np.count_nonzero(np.bincount(item[item >= 0]) > 1)
    is_shared = profile.measure_variety(item, profile.group_rows(roles.user)) > 0.5
    has_evidence = is_shared and shared_items >= MIN_EXPECTED_CHANGES and np.count_nonzero(~is_filler) > 2
    return bool(has_evidence and profile.measure_variety(item, value) <= 1 - NEARLY_ALL)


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


def _names_a_stage(cells: Distinct) -> bool:
    return len(cells) <= FEW_VALUES and any(parse_stage(value) is not None for value in cells.values.to_pylist())


def _assign_value_column(table: Table, roles: Roles, name: str, options: ReadOptions) -> None:
    cells = sample_values(table.columns[name])
    is_whole = cells.share_matching(r"^\d+$") == 1
    most_words = MAX_EVENT_TYPES if options.like is None else FEW_VALUES  # more are places or the like
    is_found_order = roles.basket is not None and not (options.basket_col and roles.user)
    is_count = is_whole and (is_found_order or np.nanmax(parse_numbers(table, name)) > _MAX_RATING)
    if is_count and options.like is None:
        roles.strength = roles.strength or name
    elif not is_found_order and (len(cells) <= most_words or is_numeric(cells.values) or _names_a_stage(cells)):
        roles.label = name
