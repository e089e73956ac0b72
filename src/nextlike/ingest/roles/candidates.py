"""The columns whose values could be users or items, whatever their names. A refusal offers only these."""

import numpy as np

from nextlike.ingest.doubt import Cure
from nextlike.ingest.labels.words import parse_stage
from nextlike.ingest.roles.order_columns import find_order_by_values
from nextlike.ingest.roles.profile import NEARLY_ALL, Profile
from nextlike.ingest.roles.time_columns import guess_table_time
from nextlike.parsing import names
from nextlike.parsing.columns import is_row_number
from nextlike.parsing.times import looks_like_time
from nextlike.parsing.values import matches

_LIST = r"\||^[\[{]|^\S*\d\S*([ ,;]+\S*\d\S*)+$"
_OTHER_ROLES = (names.TIME, names.RATING, names.YES_NO, names.CLICKED, names.EVENT, names.STRENGTH, names.POSITION)
_OWNER_ROLES = (names.USER, names.SESSION, names.BASKET, names.BARE_BASKET)
_MAX_COLUMNS_TRIED = 40
_MAX_OWNERS_TRIED = 4


def propose_ids(profile: Profile, free: list[str], *, user: str | None, item: str | None) -> list[Cure]:
    """The likeliest options for whichever of the user and the item is missing, or none if no column fits."""
    if len(profile.table) < 2:
        return []
    free = free[:_MAX_COLUMNS_TRIED]
    if user:
        return [{"item_col": name} for name in list_item_candidates(profile, free, owner=user)[:1]]
    time = guess_table_time(profile.table, free)
    if not time and not profile.table.has_header:  # an epoch has no name to go by
        time = [name for name in free[2:] if looks_like_time(profile.table.columns[name])][-1:]
    order = find_order_by_values(profile, free, user=None, time=time)
    users = [name for name in free if name != order and _could_be_user(profile, name, item)]
    # An order's user is one column that it determines, and its item is one that it does not.
    users = [name for name in users if order is None or profile.determines(order, name)]
    # Rows of one instant share their user.
    users.sort(key=lambda name: (bool(time) and not share_instants(profile, name, time), not names.is_id_name(name)))
    owners = [("user_col", name) for name in users[:_MAX_OWNERS_TRIED]] + ([("basket_col", order)] if order else [])
    for option, owner in owners:
        if item:
            return [{option: owner}]
        items = list_item_candidates(profile, [name for name in free if name not in (owner, order)], owner=owner)
        if items:
            return [{option: owner, "item_col": items[0]}]
    return []


def list_item_candidates(profile: Profile, free: list[str], owner: str | None) -> list[str]:
    """Columns of ids or titles that vary within a history and recur across histories, the likeliest first."""
    found = [name for name in free if _could_hold_ids(profile, name)]
    found = [name for name in found if not any(name in usual_names for usual_names in _OWNER_ROLES)]
    if profile.is_tiny:
        return found
    if owner is not None:
        found = [name for name in found if profile.varies_within(owner, name) and not profile.determines(name, owner)]
    # A category or a brand has fewer values than the items that it groups.
    finest = [name for name in found if not any(_is_coarser(profile, name, other) for other in found)]
    return sorted(
        finest,
        key=lambda name: (
            profile.is_category(name),
            profile.blank_share(name) > 1 - NEARLY_ALL,
            not names.is_id_name(name),
        ),
    )


def share_instants(profile: Profile, name: str, time: list[str]) -> bool:
    """Whether most rows that have the same time have the same value in this column."""
    return profile.measure_variety(profile.group_rows(*time), profile.group_rows(name)) < 0.5


def _could_be_user(profile: Profile, name: str, item: str | None) -> bool:
    if not _could_hold_ids(profile, name) or name in names.ITEM:
        return False
    if profile.is_tiny:
        return True
    return not profile.is_category(name) and (item is None or not profile.determines(item, name))


def _could_hold_ids(profile: Profile, name: str) -> bool:
    table, cells = profile.table, profile.cells(name)
    if names.is_measure_name(name) or any(name in usual_names for usual_names in _OTHER_ROLES):
        return False
    if profile.is_mostly_blank(name) or profile.holds_fractions(name) or is_row_number(table, name):
        return False
    is_whole = profile.read_whole_numbers(name) is not None
    if not is_whole and looks_like_time(table.columns[name]):
        return False
    if profile.is_tiny:
        return True
    if len(cells) <= 2 or len(cells) > 0.9 * cells.counts.sum() or profile.numbers_lines(name, order=None):
        return False
    if is_whole:
        is_rating = profile.is_category(name) and not names.is_id_name(name)
        return not is_rating and (names.is_id_name(name) or not looks_like_time(table.columns[name]))
    number_share = np.average(matches(cells.values, r"^\d+$"), weights=cells.counts)
    word_share = np.average(matches(cells.values, r"^\D+$"), weights=cells.counts)
    mixes_kinds = number_share > 0.5 and word_share > 0.05  # such as a hotel's id for a click and a city for a search
    are_event_types = profile.is_category(name) and all(
        parse_stage(value) is not None for value in cells.values.to_pylist()
    )
    return not (mixes_kinds or are_event_types or cells.share_matching(_LIST) > 0.3)


def _is_coarser(profile: Profile, name: str, other: str) -> bool:
    return profile.count_values(name) < 0.8 * profile.count_values(other) and profile.determines(other, name)
