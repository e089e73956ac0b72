"""Give the columns of a plain table their roles."""

from nextlike.ingest.data_kind import TABLE
from nextlike.ingest.doubt import Doubt
from nextlike.ingest.labels.words import Stage, guess_stage
from nextlike.ingest.options import ReadOptions
from nextlike.ingest.roles.candidates import propose_ids
from nextlike.ingest.roles.cell_tests import FEW_VALUES, holds_two_values, holds_yes_or_no
from nextlike.ingest.roles.feature_columns import assign_context, find_personal_columns
from nextlike.ingest.roles.profile import Profile
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.roles.time_columns import guess_table_time, has_time_of_day
from nextlike.parsing import names
from nextlike.parsing.columns import describe_columns, is_mostly_distinct
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding
from nextlike.parsing.table import Table

_PLAYED = {"track", "song", "episode"}


def guess_table_roles(profile: Profile, roles: Roles, options: ReadOptions) -> Finding:
    """Complete the roles as a table's, and return the finding that says so."""
    table = profile.whole
    roles.kind = TABLE
    _guess_ids_and_label(profile, roles, options)
    if not roles.time and not options.file_order:
        roles.time = guess_table_time(table, roles.free + roles.context)
    if not options.strength_col:
        roles.strength = None  # a feature like any other
    # Postal codes are features here. With no user column so are long numbers, which may be shops' ids.
    roles.personal = find_personal_columns(table, roles, postal_codes=False, long_numbers=roles.user is not None)
    assign_context(table, roles, also=roles.time)
    return Finding("read as", "a table of separate rows, not a log of users and items", "--user-col, --item-col")


def _guess_ids_and_label(profile: Profile, roles: Roles, options: ReadOptions) -> None:
    """Keep only sure ids that recur, and find the label."""
    table = profile.whole
    guessed_ids = {"user": roles.user, "item": roles.item}
    owner = roles.user or roles.session or roles.basket
    roles.session = roles.basket = None
    for role, usual_names in (("user", names.USER), ("item", names.ITEM)):
        name = guessed_ids[role]
        if name is None or getattr(options, f"{role}_col") is not None:
            continue
        ids = Distinct.of(table.columns[name])
        if not usual_names.is_sure(name) or not len(ids) or is_mostly_distinct(ids):
            setattr(roles, role, None)
    if roles.label:
        return
    label = find_table_label(table, roles, options.like)
    if label is None or (not options.like and _is_log_without_ids(profile, roles, label, owner)):
        raise _doubt_layout(profile, roles, guessed_ids, owner)
    roles.label = label


def _is_log_without_ids(profile: Profile, roles: Roles, label: str, owner: str | None) -> bool:
    """Views, purchases and plays are no examples to classify, though the last column may have two values."""
    if label in names.TABLE_LABEL or label in names.YES_NO or label in names.CLICKED:
        return False
    has_time = bool(names.TIME.among(roles.free))
    if owner is None:
        return holds_plays(profile, roles)
    if profile.is_tiny or profile.is_row_unique(owner):
        return False
    has_event_types = any(_holds_event_types(profile, name) for name in names.EVENT.among(roles.free))
    describes_owner = profile.determines(owner, label)
    if holds_yes_or_no(profile.table, label):
        return has_event_types and describes_owner
    return has_event_types or (has_time and describes_owner)


def holds_plays(profile: Profile, roles: Roles) -> bool:
    """Whether tracks recur at times of day. A last column such as `shuffle` is then no label."""
    items = names.ITEM.among(roles.columns) + names.ITEM.among_qualified(roles.columns)
    tracks = [name for name in items if _PLAYED.intersection(names.split_words(name))]
    has_time = any(has_time_of_day(profile.table, name) for name in names.TIME.among(roles.columns))
    return has_time and any(not is_mostly_distinct(profile.cells(name)) for name in tracks)


def _holds_event_types(profile: Profile, name: str) -> bool:
    values = profile.cells(name).values
    return len(values) <= FEW_VALUES and Stage.VIEW in map(guess_stage, values.to_pylist())


def find_table_label(table: Table, roles: Roles, like: str | None) -> str | None:
    """A column that is named like a label, or else the last one."""
    candidates = names.TABLE_LABEL.among(roles.free)
    if roles.columns[-1] in roles.free:
        candidates.append(roles.columns[-1])
    if like is None:
        candidates = [name for name in candidates if holds_two_values(table, name)]
    elif names.RATING.among(roles.free) or names.TIME.among(candidates):
        return None  # more likely a log whose ids were not recognised
    return candidates[0] if candidates else None


def _doubt_layout(profile: Profile, roles: Roles, guessed_ids: dict[str, str | None], owner: str | None) -> Doubt:
    table = profile.table
    missing = [role for role, name in guessed_ids.items() if name is None]
    if owner and len(missing) > 1:
        missing = ["item"]  # a session or an order stands in for the user
    free = [name for name in roles.free if name not in (owner, *guessed_ids.values())]
    item = guessed_ids["item"]
    cures = [{"basket_col": owner}] if owner and item else propose_ids(profile, free, user=owner, item=item)
    question = f"Cannot tell which column of {table.name} is the {' and which the '.join(missing)}."
    question += f" {describe_columns(table)}"
    if not cures and item:
        question += (
            " None of them could hold users. If this is one person's history, it is not enough: a model learns from"
            " what many users did, so join several such files, with a column that says whose each row is."
        )
    advice = f"For a log, name {'them' if len(missing) > 1 else 'it'}"
    if not cures:
        advice += f" with {' and '.join(f'--{role}-col' for role in missing)}"
    return Doubt(question, cures, advice, "\nFor a plain table, name its yes/no column with --label-col.")
