"""Find the user, item and session columns by their names, and check them against their values."""

from nextlike.ingest.doubt import Doubt
from nextlike.ingest.options import ReadOptions
from nextlike.ingest.roles.candidates import list_item_candidates, propose_ids
from nextlike.ingest.roles.cell_tests import holds_two_values, holds_yes_or_no
from nextlike.ingest.roles.order_columns import find_named_order
from nextlike.ingest.roles.profile import Profile
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.roles.table_columns import find_table_label, holds_plays
from nextlike.ingest.roles.time_columns import guess_table_time
from nextlike.parsing import names
from nextlike.parsing.findings import Finding
from nextlike.parsing.groups import number_groups

_PLURALS = names.Names(("items products articles",))
_CUSTOMER_PREFIXES = names.Names(
    (
        "billing bill shipping ship order ordering properties context traits event data attributes unique master "
        "global external hashed canonical ga web site app wp wc",
    )
)
_MANY_BLANKS = 0.1  # an item column with more yields to a full one, since a row with no item is dropped
_MIN_ROWS_TO_REFUSE_AN_ITEM = 100


def guess_id_columns(profile: Profile, roles: Roles, options: ReadOptions) -> list[Finding]:
    """Fill in the id roles that the options left open. A fuller column stands in for a mostly blank user column."""
    order = roles.basket or find_named_order(profile, roles)
    if order and not roles.basket and profile.is_mostly_blank(order):
        order = None  # it can check no other column
    # Names with a prefix are too weak a sign to make a log of what could be a table.
    table = profile.whole
    has_order_lines = order is not None and not profile.is_row_unique(order)
    label = roles.label or find_table_label(table, roles, options.like)
    is_no_table = label is None or not holds_two_values(table, label)
    if label and not roles.label:
        is_no_table |= holds_plays(profile, roles) or (has_order_lines and not holds_yes_or_no(table, label))
    roles.item = roles.item or _choose_item(profile, roles, order, qualified=is_no_table)
    is_no_table |= has_order_lines and roles.item is not None
    roles.session = next((name for name in names.SESSION.among(roles.free) if not profile.is_empty(name)), None)
    findings = [] if roles.user else _guess_user(profile, roles, order, qualified=is_no_table)
    if is_no_table and not options.item_col:
        _refuse_line_ids(profile, roles, order)
    if is_no_table and roles.item and not (roles.user or roles.basket) and names.QUANTITY.among(roles.free):
        # A till's lines. If some column could hold users, that is a question for the user.
        proposals = propose_ids(profile, roles.free, user=None, item=roles.item)
        roles.basket = proposals[0].get("basket_col") if proposals else None
    return findings


def _guess_user(profile: Profile, roles: Roles, order: str | None, *, qualified: bool) -> list[Finding]:
    found = _list_named(profile, roles.free, names.USER, qualified=qualified)
    found = [name for name in found if name in names.USER or _is_customers_own(name)]
    recurring = _find_recurring_user(profile, roles, found, order)
    if recurring:
        roles.user = recurring
        return [Finding("history", f"each {recurring} is a history, since no {found[0]} comes back", "--user-col")]
    roles.user = _choose_best(profile, found, names.USER, "user")
    blank_share = profile.blank_share(roles.user) if roles.user else 1
    stand_in = _find_user_stand_in(profile, roles, found, blank_share)
    if stand_in is None or not roles.item:
        if not roles.user and not roles.label:
            roles.basket = roles.basket or find_named_order(profile, roles)
        return []
    reason = f"{roles.user} is blank in {blank_share:.0%} of rows" if roles.user else "no column names a user"
    roles.user = stand_in
    return [Finding("history", f"each {stand_in} is a history, since {reason}", "--user-col")]


def _is_customers_own(name: str) -> bool:
    """Of a name with a prefix: `billing_email` is, and `operator_user_id` is not."""
    prefix = names.split_words(name)[0]
    return prefix in names.USER or prefix in _CUSTOMER_PREFIXES


def _list_named(profile: Profile, free: list[str], usual_names: names.Names, *, qualified: bool) -> list[str]:
    """The columns whose names fit the role, the best first. Empty ones count only if there is no other."""
    # A doubtful name counts only above many values: in a table of bank calls, `contact` and `job` are categories.
    found = [name for name in usual_names.among(free) if usual_names.is_sure(name) or not profile.is_category(name)]
    if qualified:
        found += [name for name in usual_names.among_qualified(free) if not profile.is_category(name)]
    return [name for name in found if profile.count_values(name)] or found


def _choose_item(profile: Profile, roles: Roles, order: str | None, *, qualified: bool) -> str | None:
    free = [name for name in roles.free if name != order]
    found = _list_named(profile, free, names.ITEM, qualified=qualified)
    if qualified and order and not found:
        found = list_item_candidates(profile, _PLURALS.among(free), owner=order)
    # `order_item_id` is a line's, unless it stands alone and recurs as an item does.
    found = [name for name in found if name in names.ITEM or not _marks_lines(profile, name, order)]
    found = [name for name in found if not _marks_lines(profile, name, order)] or found
    if found and profile.blank_share(found[0]) > _MANY_BLANKS:
        # Only to another name of the product: a log's page views have a URL and a title, and are still no items.
        products = [name for name in found if (names.ITEM.rank(name) or (0, 0))[0] == 0]
        found = [name for name in products if profile.blank_share(name) <= _MANY_BLANKS / 2] or found
    return _choose_best(profile, found, names.ITEM, "item")


def _marks_lines(profile: Profile, name: str, order: str | None) -> bool:
    return profile.is_row_unique(name) or profile.numbers_lines(name, order)


def _refuse_line_ids(profile: Profile, roles: Roles, order: str | None) -> None:
    """An item column that only tells rows apart, beside a column that could hold the items."""
    item = roles.item
    if item is None or not (roles.user or order) or len(profile.table) < _MIN_ROWS_TO_REFUSE_AN_ITEM:
        return
    is_line_number = order is not None and profile.numbers_lines(item, order)
    if not (is_line_number or profile.is_row_unique(item)):
        return
    others = list_item_candidates(profile, roles.free, owner=roles.user or order)
    others = [name for name in others if not profile.is_category(name)]
    if others:
        fault = "numbers the lines of each order" if is_line_number else "has another value in every row"
        question = f"Column {item} of {profile.table.name} {fault}, so it holds no items."
        raise Doubt(question, [{"item_col": others[0]}], "Name the items' column with --item-col")


def _find_recurring_user(profile: Profile, roles: Roles, found: list[str], order: str | None) -> str | None:
    """Where the best-named id is new for each order or visit, the one that joins several of those."""
    if len(found) < 2 or profile.is_tiny:
        return None
    best, *rivals = found
    rivals = [
        name
        for name in rivals
        if profile.count_values(name) < profile.count_values(best)
        and profile.blank_share(name) <= profile.blank_share(best) + _MANY_BLANKS
        and not profile.is_category(name)
        and profile.determines(best, name)
    ]
    if not rivals:
        return None
    visit = order or roles.session
    occasion = [visit] if visit else guess_table_time(profile.table, roles.free)
    occasions = profile.group_rows(*occasion) if occasion else None

    def recurs(name: str) -> bool:
        if occasions is None:
            return not profile.is_row_unique(name)
        return profile.measure_variety(profile.group_rows(name), occasions) > 0

    # Two people may share a name, so it joins nothing.
    ids = [name for name in rivals if not names.fold_name(name).endswith("name") or "user" in names.fold_name(name)]
    ids.sort(key=lambda name: names.fold_name(name).endswith("email"))  # the model stores its users' ids
    return None if recurs(best) else next(filter(recurs, ids), None)


def _find_user_stand_in(profile: Profile, roles: Roles, found: list[str], blank_share: float) -> str | None:
    if blank_share <= 0.5:
        return None
    candidates = names.USER.among(roles.free) + found + ([roles.session] if roles.session else [])
    return next((name for name in candidates if profile.blank_share(name) < blank_share / 2), None)


def _choose_best(profile: Profile, found: list[str], usual_names: names.Names, role: str) -> str | None:
    """The first of `found`. Refuses if another's name fits as well, and their values do not decide."""
    if not found:
        return None
    tied = [name for name in found if usual_names.rank(name) == usual_names.rank(found[0])]
    if found[0] not in usual_names:  # qualified names, which are in order already
        return found[0]
    tied = [name for name in tied if not profile.is_mostly_blank(name)] or tied
    best, *rivals = [name for name in tied if not profile.is_constant(name)] or tied
    for rival in rivals:
        if _are_one_to_one(profile, best, rival):
            continue
        code = _find_code_of_name(profile, best, rival)
        if code is None:
            question = f"In {profile.table.name}, either {best} or {rival} could be the {role}."
            raise Doubt(question, [{f"{role}_col": best}, {f"{role}_col": rival}], f"Name it with --{role}-col")
        best = code
    return best


def _find_code_of_name(profile: Profile, first: str, second: str) -> str | None:
    """Of `SKU` and `Item`, or an email and a person's name, the first, if each has one of the second."""

    def is_code(name: str) -> bool:
        return names.is_id_name(name) or names.fold_name(name).endswith("email")

    for code, name in ((first, second), (second, first)):
        if is_code(code) and not is_code(name) and not profile.is_tiny:
            return code if profile.determines(code, name) else None
    return None


def _are_one_to_one(profile: Profile, first: str, second: str) -> bool:
    return bool((number_groups(profile.cells(first).index) == number_groups(profile.cells(second).index)).all())
