"""Find the columns that name an order and number its lines."""

from nextlike.ingest.roles.profile import NEARLY_ALL, Profile
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing import names
from nextlike.parsing.times import looks_like_time

_ID_SHAPE = r"^\S*\d\S*$"


def find_named_order(profile: Profile, roles: Roles) -> str | None:
    """The best-named order column that has values. One whose values recur comes before one that is new in each row."""
    found = names.BASKET.among(roles.free) + names.BARE_BASKET.among(roles.free)
    qualified = [name for name in names.BASKET.among_qualified(roles.free) if not profile.is_row_unique(name)]
    full = [name for name in found + qualified if not profile.is_mostly_blank(name)]
    if full:
        return next((name for name in full if _could_group_lines(profile, name)), full[0])
    # An id on each order's first line alone joins nothing. Among views and carts, only purchases have an order.
    if not names.EVENT.among(roles.columns):
        found = [name for name in found if not profile.is_row_unique(name)]
    return next((name for name in found if not profile.is_empty(name)), None)


def _could_group_lines(profile: Profile, name: str) -> bool:
    return not profile.is_row_unique(name) and not profile.is_category(name)


def find_order_by_values(profile: Profile, free: list[str], *, user: str | None, time: list[str]) -> str | None:
    """Whatever its name, a full column of ids whose rows share their user and their time."""
    if profile.is_tiny or not time:
        return None
    occasions = profile.group_rows(*time, *([user] if user and profile.count_values(user) else []))
    for name in free:
        if profile.blank_share(name) > 1 - NEARLY_ALL or not _could_group_lines(profile, name):
            continue
        if profile.cells(name).share_matching(_ID_SHAPE) < NEARLY_ALL or profile.holds_fractions(name):
            continue
        if names.is_measure_name(name) or name in names.USER or name in names.ITEM:
            continue
        is_one_occasion = profile.determines(name, *time) and (user is None or profile.determines(name, user))
        is_whole_occasion = profile.measure_variety(occasions, profile.group_rows(name)) < 0.5
        is_date = not profile.table.has_header or names.is_other_date(name) or name in names.TIME
        is_date = (is_date or profile.read_whole_numbers(name) is None) and looks_like_time(profile.table.columns[name])
        if is_one_occasion and is_whole_occasion and not is_date:
            return name
    return None


def find_line_column(profile: Profile, roles: Roles) -> str | None:
    """The column that numbers an order's lines. `Lineitem sku` is spelled like one, but names a product."""
    if roles.basket is None:
        return None
    found = [name for name in names.LINE.among(roles.free) if not names.fold_name(name).endswith("sku")]
    found += [name for name in names.ITEM.among(roles.free) if profile.numbers_lines(name, roles.basket)]
    return found[0] if found else None
