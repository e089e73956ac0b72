"""Sort the columns that have no other role into features, personal data and unused ones."""

from collections.abc import Sequence

from nextlike.ingest.features.personal import describes_users, is_contact_column, is_personal_number, is_postal_column
from nextlike.ingest.roles.cell_tests import FEW_VALUES, seldom_repeats
from nextlike.ingest.roles.profile import sample_whole_groups
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing import names
from nextlike.parsing.columns import is_link, is_mostly_distinct, is_row_number, sample_values
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.numbers import is_numeric
from nextlike.parsing.table import Table
from nextlike.parsing.times import looks_like_time

_COMPARED_ROWS = 200_000


def assign_context(table: Table, roles: Roles, also: Sequence[str] = ()) -> None:
    """Make features of all free columns but the rows' own ids, and of those in `also`."""
    rest = _list_possible_features(table, roles)
    row_ids = {name for name in rest if names.is_id_name(name) and seldom_repeats(table, name)}
    features = {*rest, *roles.context, *also} - row_ids
    roles.context = [name for name in roles.columns if name in features]


def assign_details(table: Table, roles: Roles) -> None:
    """Make details of the free columns that describe an event. Those that describe its user are personal."""
    roles.details = [name for name in _list_possible_features(table, roles) if _is_detail(table, name)]
    if roles.details and roles.user:
        table = sample_whole_groups(table, roles.user, _COMPARED_ROWS)
        user = Distinct.of(table.columns[roles.user]).index
        roles.personal += [name for name in roles.details if describes_users(table, name, user)]
        roles.details = [name for name in roles.details if name not in roles.personal]


def find_personal_columns(table: Table, roles: Roles, *, postal_codes: bool, long_numbers: bool) -> list[str]:
    """The free columns of contact details, and if asked those of postal codes and of personal numbers."""
    if not roles.free:
        return []
    user = Distinct.of(table.columns[roles.user]).index if roles.user else None

    def is_personal(name: str) -> bool:
        if is_contact_column(table, name) or (postal_codes and is_postal_column(name)):
            return True
        return long_numbers and is_personal_number(table, name, user)

    return list(filter(is_personal, roles.free))


def _list_possible_features(table: Table, roles: Roles) -> list[str]:
    return [name for name in roles.free if not is_row_number(table, name)]


def _is_detail(table: Table, name: str) -> bool:
    """Whether the column holds numbers or a few categories that vary, and no ids, links or times."""
    cells = sample_values(table.columns[name])
    is_id = names.is_id_name(name) or name in names.USER or name in names.ITEM or name in names.BASKET
    is_category = len(cells) <= FEW_VALUES and not is_mostly_distinct(cells)
    varies = len(cells) + (cells.index < 0).any() > 1
    if is_id or not varies or not (is_category or is_numeric(cells.values)):
        return False
    return not (is_link(cells) or looks_like_time(table.columns[name]))
