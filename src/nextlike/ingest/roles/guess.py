"""Give each column its role: from the options, then from its name, then from what it holds."""

from nextlike.errors import NextlikeError
from nextlike.ingest.data_kind import LOG, LOG_AS_ROWS, TABLE
from nextlike.ingest.doubt import Doubt
from nextlike.ingest.options import Command, ReadOptions, flag
from nextlike.ingest.roles.cancellations import find_status_columns
from nextlike.ingest.roles.cell_tests import holds_two_values, seldom_repeats
from nextlike.ingest.roles.feature_columns import assign_context, assign_details, find_personal_columns
from nextlike.ingest.roles.headerless import guess_by_position
from nextlike.ingest.roles.id_columns import guess_id_columns
from nextlike.ingest.roles.item_columns import find_item_columns
from nextlike.ingest.roles.log_columns import guess_log_columns
from nextlike.ingest.roles.order_columns import find_line_column
from nextlike.ingest.roles.profile import Profile
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.roles.table_columns import guess_table_roles
from nextlike.ingest.roles.time_columns import parse_time_option
from nextlike.parsing import names
from nextlike.parsing.columns import require_column
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding
from nextlike.parsing.table import Table

_READ_AS_ROWS = Finding(
    "read as",
    "a table, since the model reads no history: every row is kept and the other columns feed like, "
    "so ignore any that is known only afterwards",
    "--ignore, --model",
)


def find_roles(
    table: Table, command: Command, ignored: list[str], tabular: bool, *, is_first_piece: bool = False
) -> tuple[Roles, list[Finding]]:
    """The kind of data and its columns' roles, and what the user should know about the guess.

    Args:
        table: The data, or the first piece of a large log.
        command: The options, and the means to show a corrected command in a refusal.
        ignored: The columns that `--ignore` names.
        tabular: Whether the model reads rows of features, and no history.
        is_first_piece: Whether more rows follow, which may fill a column that is empty so far.
    """
    profile = Profile(table, is_first_piece=is_first_piece)

    def reads_as_log(cured: Command) -> bool:
        roles, _ = _guess_roles(Profile(profile.table), cured.options, ignored, tabular)
        return roles.kind != TABLE

    try:
        return _guess_roles(profile, command.options, ignored, tabular)
    except Doubt as doubt:
        raise doubt.make_refusal(command, reads_as_log) from None


def _guess_roles(
    profile: Profile, options: ReadOptions, ignored: list[str], tabular: bool
) -> tuple[Roles, list[Finding]]:
    table = profile.whole
    roles = _read_given_roles(table, options, ignored)
    findings = []
    # A frame made without names has the columns 0, 1, 2.
    if table.has_header and not all(map(str.isdigit, table.columns)):
        findings = guess_id_columns(profile, roles, options)
    else:
        guess_by_position(profile, roles, options)
    if not _is_log(table, roles, options):
        _refuse_item_columns(roles)
        return roles, [guess_table_roles(profile, roles, options)]

    guess_log_columns(profile, roles, options)
    has_yes_no_label = roles.label is not None and holds_two_values(table, roles.label)
    if tabular and has_yes_no_label:
        _refuse_item_columns(roles)
        _complete_as_rows(table, roles, options)
        return roles, [_READ_AS_ROWS, *findings]
    _complete_as_log(profile, roles, reads_history=not tabular)
    if has_yes_no_label:  # it could be read either way, and the two learn from different rows and columns
        findings.insert(0, _describe_as_log(roles))
    return roles, findings


def _read_given_roles(table: Table, options: ReadOptions, ignored: list[str]) -> Roles:
    """The roles that the options name. Refuses a column that two of them name."""
    roles = Roles(list(table.columns), table.has_header, ignored=ignored)
    claims = [(name, "--ignore") for name in ignored]
    for role in ("user", "item", "label", "basket", "strength"):
        given = getattr(options, f"{role}_col")
        if given is not None:
            option = flag(f"{role}_col")
            column = require_column(table, given, option)
            setattr(roles, role, column)
            claims.append((column, option))
    roles.context = list(dict.fromkeys(require_column(table, name, "--context") for name in options.context))
    item_columns = [require_column(table, name, "--item-feature-col") for name in options.item_feature_col]
    roles.item_columns = list(dict.fromkeys(item_columns))
    if options.time_col is not None:
        roles.time = parse_time_option(table, options.time_col)
    claims += [(name, "--context") for name in roles.context]
    claims += [(name, "--item-feature-col") for name in roles.item_columns]
    claims += [(name, "--time-col") for name in roles.time if name not in roles.context]
    first_claims: dict[str, str] = {}
    for name, option in claims:
        if first_claims.setdefault(name, option) != option:
            raise NextlikeError(f"{first_claims[name]} and {option} both name the column {name}. Give it one role.")
    return roles


def _refuse_item_columns(roles: Roles) -> None:
    if roles.item_columns:
        raise NextlikeError(
            "--item-feature-col is for logs. This data is read as a table, whose columns are features already, so "
            "leave it out."
        )


def _is_log(table: Table, roles: Roles, options: ReadOptions) -> bool:
    """Whether the rows are users' events, and not a table of separate examples."""
    owner = roles.user or roles.basket
    if roles.item is None or owner is None:
        return False
    may_be_table = options.label_col is not None and holds_two_values(table, roles.label or "")
    if may_be_table and not options.item_col and not len(Distinct.of(table.columns[roles.item])):
        return False
    if options.user_col or options.basket_col or (roles.user and not may_be_table):
        return True
    has_sure_id = options.item_col or names.USER.is_sure(owner) or names.ITEM.is_sure(roles.item)
    if may_be_table and roles.user and not has_sure_id:
        return False  # such as author and title
    # One row for each customer or transaction is a table, even if a column is named product.
    return not seldom_repeats(table, owner)


def _complete_as_rows(table: Table, roles: Roles, options: ReadOptions) -> None:
    roles.kind = LOG_AS_ROWS
    if not options.strength_col:
        roles.strength = None  # a feature like any other
    roles.personal = find_personal_columns(table, roles, postal_codes=True, long_numbers=True)
    # A position may have been taken for the time, but an item's place in a list says much about a click.
    assign_context(table, roles, also=names.POSITION.among(roles.time))


def _complete_as_log(profile: Profile, roles: Roles, *, reads_history: bool) -> None:
    table = profile.whole
    roles.kind = LOG
    roles.status = find_status_columns(table, roles)
    roles.line = find_line_column(profile, roles)
    item_columns = {*roles.item_columns, *find_item_columns(table, roles)}
    roles.item_columns = [name for name in roles.columns if name in item_columns]
    roles.personal = find_personal_columns(table, roles, postal_codes=True, long_numbers=True)
    if reads_history:
        assign_details(table, roles)


def _describe_as_log(roles: Roles) -> Finding:
    text = "a log, since it has users and items"
    unused_for_like = roles.details + roles.free
    if unused_for_like:
        text += f", so a row's own {roles.shown(*unused_for_like)} will not feed its like unless named as context"
    return Finding("read as", f"{text}; arfm would learn from every row and column", "--context, --model arfm")
