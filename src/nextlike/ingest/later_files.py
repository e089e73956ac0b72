"""Match the columns of a later file to those of the training file."""

from collections.abc import Iterator
from dataclasses import replace

from nextlike.errors import NextlikeError
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.schema import Schema
from nextlike.parsing import names
from nextlike.parsing.columns import columns_of, find_column
from nextlike.parsing.findings import shortened
from nextlike.parsing.table import NoRows, Table
from nextlike.sources.pieces import joined
from nextlike.sources.reading import Source, read_pieces


def read_later(source: Source, schema: Schema) -> Table:
    return joined(read_later_pieces(source, schema))


def read_later_pieces(source: Source, schema: Schema) -> Iterator[Table]:
    known = [*names.HEADER_NAMES, *(schema.roles.columns if schema.roles.has_header else ())]
    return read_pieces(source, encoding=schema.encoding, known_names=known)


def require_header(empty: NoRows, roles: Roles) -> None:
    """Refuse a file whose only line names none of the data's columns: it may be an error message, or a lone row."""
    trained_on = roles.columns if roles.has_header else []
    named = [name for name in empty.header if find_column(trained_on, name) or name in names.USER or name in names.ITEM]
    if empty.header and not named:
        raise NextlikeError(
            f"{empty.name} holds only {shortened(', '.join(empty.header))}, which names no column of the training "
            "data. Check the export, or put a header above that line."
        )


def aligned(table: Table, roles: Roles) -> Table:
    """The table with its columns under their names in training, and a note where one stands in for another."""
    notes = list(table.notes)
    theirs = _by_name(table, roles, notes) if table.has_header else {}
    if not table.has_header or (not roles.has_header and not theirs):
        theirs = _by_position(table, roles)
    # The others stay, since they tell rows apart, under names that no role has.
    others = {f"{name} ": column for name, column in table.columns.items() if name not in theirs.values()}
    return replace(table, columns={ours: table.columns[name] for ours, name in theirs.items()} | others, notes=notes)


def require(table: Table, given: Table, roles: Roles, role: str) -> None:
    if (name := getattr(roles, role)) is not None and name not in table.columns:
        raise NextlikeError(
            f"{table.name} has no {role} column: in training it was {roles.shown(name)}. {columns_of(given)} "
            f"Add the column, named {name if roles.has_header else role}."
        )


def _by_name(table: Table, roles: Roles, notes: list[str]) -> dict[str, str]:
    theirs = {ours: name for ours in roles.columns if (name := find_column(table.columns, ours))}
    single_time = roles.time[0] if len(roles.time) == 1 else None
    wanted = [(roles.user, names.USER), (roles.item, names.ITEM)]
    if not roles.is_table:
        rating = roles.label if not roles.has_header or (roles.label or "") in names.RATING else None
        wanted += [(single_time, names.TIME), (rating, names.RATING)]
        wanted += [(roles.basket, names.BASKET), (roles.strength, names.STRENGTH), (roles.session, names.SESSION)]
    for ours, spellings in wanted:
        found = spellings.among(name for name in table.columns if name not in theirs.values())
        if ours and ours not in theirs and found:
            theirs[ours] = found[0]
            if found[0] not in ("user", "item"):  # as nextlike itself writes them
                notes.append(f"Read {found[0]} of {table.name} as {roles.shown(ours)} of the training data.")
    return theirs


def _by_position(table: Table, roles: Roles) -> dict[str, str]:
    unlabelled = [name for name in roles.columns if name != roles.label]
    pair = [] if roles.is_table else [name for name in roles.columns if name in (roles.user, roles.item)]
    for layout in (roles.columns, unlabelled, pair, [] if roles.is_table else [roles.item or ""]):
        if len(layout) == len(table.columns):
            return dict(zip(layout, table.columns, strict=True))
    raise NextlikeError(
        f"{table.name} has {len(table.columns)} columns and no header that names them, and the training data had "
        f"{len(roles.columns)}: {roles.shown(*roles.columns)}. Give it the same columns, with or without the label."
    )
