"""Give each column its role: from the options, then from its name, then from what it holds."""

from nextlike.errors import NextlikeError
from nextlike.ingest.options import Command, ReadOptions, flag
from nextlike.ingest.roles.cancellations import find_status_columns
from nextlike.ingest.roles.cell_tests import holds_two_values, seldom_repeats
from nextlike.ingest.roles.feature_columns import assign_feature_columns
from nextlike.ingest.roles.headerless import guess_by_position
from nextlike.ingest.roles.id_columns import find_line_column, guess_id_columns
from nextlike.ingest.roles.log_columns import guess_log_columns
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.roles.time_columns import guess_time_columns, parse_time_option
from nextlike.parsing import names
from nextlike.parsing.columns import columns_of, is_mostly_distinct, is_row_number, named_column
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding
from nextlike.parsing.table import Table


def find_roles(table: Table, command: Command, ignored: list[str], tabular: bool) -> tuple[Roles, list[Finding]]:
    """The columns' roles, and what the user should know about the guess.

    Args:
        table: The data, or the first piece of a large log.
        command: The options, and the means to show a corrected command in a refusal.
        ignored: The columns that `--ignore` names.
        tabular: Whether the model reads rows of features, and no history.
    """
    options = command.options
    roles = _read_given_roles(table, options, ignored)
    findings = []
    # A frame made without names has the columns 0, 1, 2.
    if table.has_header and not all(map(str.isdigit, table.columns)):
        findings = guess_id_columns(table, roles, command)
    else:
        guess_by_position(table, roles, options)
    if _is_log(table, roles, options):
        guess_log_columns(table, roles, options)
    else:
        _guess_table_columns(table, roles, command)
        findings = []
    if not roles.time and not options.file_order:
        roles.time = guess_time_columns(table, roles.free + roles.context, roles.user, command, roles.is_table)

    has_yes_no_label = roles.label is not None and holds_two_values(table, roles.label)
    roles.keeps_every_row = roles.is_table or (tabular and has_yes_no_label)
    if not roles.keeps_every_row:
        roles.status = find_status_columns(table, roles)
        roles.line = find_line_column(roles)
    elif not options.strength_col:
        roles.strength = None  # a feature like any other
    assign_feature_columns(table, roles, reads_history=not tabular)
    if roles.is_table or has_yes_no_label:
        findings.insert(0, _describe_log_or_table(roles))
    return roles, findings


def _read_given_roles(table: Table, options: ReadOptions, ignored: list[str]) -> Roles:
    """The roles that the options name. Refuses a column that two of them name."""
    roles = Roles(list(table.columns), table.has_header, ignored=ignored)
    claims = [(name, "--ignore") for name in ignored]
    for role in ("user", "item", "label", "basket", "strength"):
        given = getattr(options, f"{role}_col")
        if given is not None:
            option = flag(f"{role}_col")
            column = named_column(table, given, option)
            setattr(roles, role, column)
            claims.append((column, option))
    roles.context = list(dict.fromkeys(named_column(table, name, "--context") for name in options.context))
    if options.time_col is not None:
        roles.time = parse_time_option(table, options.time_col)
    claims += [(name, "--context") for name in roles.context]
    claims += [(name, "--time-col") for name in roles.time if name not in roles.context]
    first_claims: dict[str, str] = {}
    for name, option in claims:
        if first_claims.setdefault(name, option) != option:
            raise NextlikeError(f"{first_claims[name]} and {option} both name the column {name}. Give it one role.")
    return roles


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


def _guess_table_columns(table: Table, roles: Roles, command: Command) -> None:
    """Make the roles a table's: keep only sure ids that recur, and find the label."""
    options = command.options
    guessed_ids = {"user": roles.user, "item": roles.item}
    roles.is_table = True
    roles.session = roles.basket = None
    for role, usual_names in (("user", names.USER), ("item", names.ITEM)):
        name = guessed_ids[role]
        if name is None or getattr(options, f"{role}_col") is not None:
            continue
        ids = Distinct.of(table.columns[name])
        if not usual_names.is_sure(name) or not len(ids) or is_mostly_distinct(ids):
            setattr(roles, role, None)
    roles.label = roles.label or _find_table_label(table, roles, options.like)
    if roles.label is None:
        raise _refuse_unknown_layout(table, roles, command, guessed_ids)


def _find_table_label(table: Table, roles: Roles, like: str | None) -> str | None:
    """A column that is named like a label, or else the last one."""
    candidates = names.TABLE_LABEL.among(roles.free)
    if roles.columns[-1] in roles.free:
        candidates.append(roles.columns[-1])
    if like is None:
        candidates = [name for name in candidates if holds_two_values(table, name)]
    elif names.RATING.among(roles.free) or names.TIME.among(candidates):
        return None  # more likely a log whose ids were not recognised
    return candidates[0] if candidates else None


def _refuse_unknown_layout(
    table: Table, roles: Roles, command: Command, guessed_ids: dict[str, str | None]
) -> NextlikeError:
    missing = [role for role, name in guessed_ids.items() if name is None]
    examples = [name for name in roles.free if name not in guessed_ids.values() and not is_row_number(table, name)]
    examples = [name for name in examples if name not in names.TIME and name not in names.RATING]
    cure = {f"{role}_col": name for role, name in zip(missing, [*examples, "COLUMN", "COLUMN"], strict=False)}
    return NextlikeError(
        f"Cannot tell which column of {table.name} is the {' and which the '.join(missing)}. {columns_of(table)} "
        f"For a log, name {'them' if len(missing) > 1 else 'it'}, for example{command.format_with(**cure)}\n"
        "For a plain table, name its yes/no column with --label-col."
    )


def _describe_log_or_table(roles: Roles) -> Finding:
    """Data with a yes/no column can be read either way, and the two learn from different rows and columns."""
    if roles.is_table:
        return Finding("read as", "a table of separate rows, not a log of users and items", "--user-col, --item-col")
    if roles.keeps_every_row:
        text = (
            "a table, since the model reads no history: every row is kept and the other columns feed like, "
            "so ignore any that is known only afterwards"
        )
        return Finding("read as", text, "--ignore, --model")
    text = "a log, since it has users and items"
    unused_for_like = roles.details + roles.free
    if unused_for_like:
        text += f", so a row's own {roles.shown(*unused_for_like)} will not feed its like unless named as context"
    return Finding("read as", f"{text}; arfm would learn from every row and column", "--context, --model arfm")
