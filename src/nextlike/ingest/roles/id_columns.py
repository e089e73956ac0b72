"""Find the user, item, session and order columns by their names."""

from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing import names
from nextlike.parsing.columns import sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding
from nextlike.parsing.groups import number_groups
from nextlike.parsing.table import Table

_MAX_CATEGORIES = 15
_MIN_ROWS_A_CATEGORY = 50


def guess_id_columns(table: Table, roles: Roles, command: Command) -> list[Finding]:
    """Fill in the id roles that the options left open. A fuller column stands in for a mostly blank user column."""
    roles.item = roles.item or _choose_column(table, roles.free, names.ITEM, "item", command)
    roles.session = next(iter(names.SESSION.among(roles.free)), None)
    if roles.user:
        return []
    roles.user = _choose_column(table, roles.free, names.USER, "user", command)
    blank_share = _measure_blank_share(table, roles.user) if roles.user else 1
    stand_in = _find_user_stand_in(table, roles, blank_share)
    if stand_in is None or not roles.item:
        if not roles.user and not roles.label:
            roles.basket = roles.basket or find_order_column(roles)
        return []
    reason = f"{roles.user} is blank in {blank_share:.0%} of rows" if roles.user else "no column names a user"
    roles.user = stand_in
    return [Finding("history", f"each {stand_in} is a history, since {reason}", "--user-col")]


def find_order_column(roles: Roles) -> str | None:
    found = names.BASKET.among(roles.free) + names.BARE_BASKET.among(roles.free)
    return found[0] if found else None


def find_line_column(roles: Roles) -> str | None:
    """The column that numbers an order's lines. `Lineitem sku` is spelled like one, but names a product."""
    found = [name for name in names.LINE.among(roles.free) if not names.fold_name(name).endswith("sku")]
    return found[0] if roles.basket and found else None


def _find_user_stand_in(table: Table, roles: Roles, blank_share: float) -> str | None:
    if blank_share <= 0.5:
        return None
    candidates = names.USER.among(roles.free) + ([roles.session] if roles.session else [])
    return next((name for name in candidates if _measure_blank_share(table, name) < blank_share / 2), None)


def _choose_column(table: Table, free: list[str], usual_names: names.Names, role: str, command: Command) -> str | None:
    """The column whose name fits the role best. Refuses if two fit equally well and differ."""
    # A doubtful name counts only above many values: in a table of bank calls, `contact` and `job` are categories.
    found = [name for name in usual_names.among(free) if usual_names.is_sure(name) or not _is_category(table, name)]
    filled = [name for name in found if _measure_blank_share(table, name) < 1]
    if not found:
        return None
    best, *rivals = filled or found
    for rival in rivals:
        if usual_names.rank(rival) == usual_names.rank(best) and not _are_one_to_one(table, best, rival):
            commands = "".join(command.format_with(**{f"{role}_col": name}) for name in (best, rival))
            raise NextlikeError(f"In {table.name}, either {best} or {rival} could be the {role}. Run one of{commands}")
    return best


def _measure_blank_share(table: Table, name: str) -> float:
    return float((sample_values(table.columns[name]).index < 0).mean())


def _is_category(table: Table, name: str) -> bool:
    return len(sample_values(table.columns[name])) < min(_MAX_CATEGORIES, len(table) / _MIN_ROWS_A_CATEGORY)


def _are_one_to_one(table: Table, first: str, second: str) -> bool:
    first_groups = number_groups(Distinct.of(table.columns[first]).index)
    second_groups = number_groups(Distinct.of(table.columns[second]).index)
    return bool((first_groups == second_groups).all())
