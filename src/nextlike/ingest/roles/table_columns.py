"""Give the columns of a plain table their roles."""

from nextlike.errors import NextlikeError
from nextlike.ingest.data_kind import TABLE
from nextlike.ingest.options import Command
from nextlike.ingest.roles.cell_tests import holds_two_values
from nextlike.ingest.roles.feature_columns import assign_context, find_personal_columns
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.roles.time_columns import guess_table_time
from nextlike.parsing import names
from nextlike.parsing.columns import describe_columns, is_mostly_distinct, is_row_number
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding
from nextlike.parsing.table import Table


def guess_table_roles(table: Table, roles: Roles, command: Command) -> Finding:
    """Complete the roles as a table's, and return the finding that says so."""
    options = command.options
    roles.kind = TABLE
    _guess_ids_and_label(table, roles, command)
    if not roles.time and not options.file_order:
        roles.time = guess_table_time(table, roles.free + roles.context)
    if not options.strength_col:
        roles.strength = None  # a feature like any other
    # Postal codes are features here. With no user column so are long numbers, which may be shops' ids.
    roles.personal = find_personal_columns(table, roles, postal_codes=False, long_numbers=roles.user is not None)
    assign_context(table, roles, also=roles.time)
    return Finding("read as", "a table of separate rows, not a log of users and items", "--user-col, --item-col")


def _guess_ids_and_label(table: Table, roles: Roles, command: Command) -> None:
    """Keep only sure ids that recur, and find the label."""
    options = command.options
    guessed_ids = {"user": roles.user, "item": roles.item}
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
        f"Cannot tell which column of {table.name} is the {' and which the '.join(missing)}. {describe_columns(table)} "
        f"For a log, name {'them' if len(missing) > 1 else 'it'}, for example{command.format_with(**cure)}\n"
        "For a plain table, name its yes/no column with --label-col."
    )
