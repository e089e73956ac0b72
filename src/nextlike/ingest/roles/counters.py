"""Find a column that orders a log with no dates: an order's or an event's sequence number, or a count of days."""

import numpy as np

from nextlike.ingest.roles.profile import NEARLY_ALL, Profile
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.roles.time_columns import find_digit_clock, numbers_each_users_rows
from nextlike.parsing import names
from nextlike.parsing.groups import mark_firsts, number_groups

_SEQUENCE_WORDS = {"number", "num", "no", "nr", "nummer", "numero", "seq", "sequence", "rank", "index", "idx", "nth"}
_EVENT_COUNTER = names.Names(
    ("event interaction action click hit seq sequence step",), forms=("{0}(?:number|num|no|nr|seq|sequence|order)",)
)
_DAYS_IN_A_MONTH = 31


def find_counter(profile: Profile, roles: Roles, free: list[str]) -> list[str]:
    """The counter, with the time of day if it counts days; or no column."""
    user = roles.user
    if user is None:
        return []
    positions = names.POSITION.among(free) + _EVENT_COUNTER.among(free)
    found = [name for name in positions if numbers_each_users_rows(profile.whole, name, user)]
    if roles.basket and not profile.is_tiny:
        columns = [*free, roles.basket, *filter(None, [roles.session])]
        found += [name for name in columns if _numbers_each_users_orders(profile, name, user, roles.basket)]
    days = [name for name in names.DAY_COUNTER.among(free) if _counts_days(profile, name)]
    if found or not days:
        return found[:1]
    return days[:1] + find_digit_clock(profile.table, free)


def _numbers_each_users_orders(profile: Profile, name: str, user: str, order: str) -> bool:
    """Whether each order has one number that its user's other orders lack, and users count from the same start."""
    numbers = profile.read_whole_numbers(name)
    if numbers is None or profile.blank_share(name) > 0:
        return False
    users = profile.cells(user).index
    orders = number_groups(users, profile.cells(order).index)
    opens_order = mark_firsts(orders)
    is_shared_by_users = 1 < profile.count_values(name) <= opens_order.sum() / 2
    if not is_shared_by_users or (orders != number_groups(users, numbers)).any():
        return False
    # In a file of some orders only, the numbers have gaps, and the name must speak for them.
    orders_a_user = np.bincount(users[opens_order] + 1)[users + 1]
    has_no_gaps = (numbers <= orders_a_user).mean() >= NEARLY_ALL
    return bool(has_no_gaps or _SEQUENCE_WORDS.intersection(names.split_words(name)))


def _counts_days(profile: Profile, name: str) -> bool:
    """Smaller numbers may be days of the week or of the month, which come round again."""
    numbers = profile.read_whole_numbers(name)
    return numbers is not None and numbers.min() >= 0 and bool(numbers.max() > _DAYS_IN_A_MONTH)
