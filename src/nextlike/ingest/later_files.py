"""Read a later file as text, and match its columns to those of the training file."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from nextlike.errors import NextlikeError
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.schema import Schema
from nextlike.ingest.several_files import EVENT_COLUMN, merge_exports
from nextlike.ingest.unnesting.reading import choose_later_line_reading, unnest
from nextlike.parsing import names
from nextlike.parsing.columns import describe_columns, find_column
from nextlike.parsing.findings import format_list, quote_short
from nextlike.parsing.table import NoRows, Table
from nextlike.sources.base import Merge, RaggedLines
from nextlike.sources.exports import concatenate
from nextlike.sources.pieces import join_pieces
from nextlike.sources.reading import Source, read_pieces


def read_later(source: Source, schema: Schema) -> Table:
    return join_pieces(read_later_pieces(source, schema))


def read_later_log(source: Source, schema: Schema) -> Table:
    """`read_later` for events, which may be nested as the training file's were, and in files that overlap."""
    merge = partial(merge_exports, has_event_column=schema.has_event_types and schema.roles.label == EVENT_COLUMN)
    pieces = read_later_pieces(source, schema, choose_later_line_reading(schema.unnesting), merge)
    return join_pieces(unnest(pieces, schema.unnesting))


def read_later_pieces(
    source: Source, schema: Schema, lines: RaggedLines = "never", merge: Merge = concatenate
) -> Iterator[Table]:
    known_names = list(names.HEADER_NAMES)
    if schema.roles.has_header:
        known_names += schema.roles.columns
    return read_pieces(source, encoding=schema.encoding, known_names=known_names, lines=lines, merge=merge)


def require_header(empty: NoRows, roles: Roles) -> None:
    """Refuse a file whose only line names none of the data's columns: it may be an error message, or a lone row."""
    trained_on = roles.columns if roles.has_header else []
    names_a_column = any(
        find_column(trained_on, name) or name in names.USER or name in names.ITEM for name in empty.header
    )
    if empty.header and not names_a_column:
        raise NextlikeError(
            f"{empty.name} holds only {quote_short(', '.join(empty.header))}, which names no column of the training "
            "data. Check the export, or put a header above that line."
        )


def align_columns(table: Table, roles: Roles) -> Table:
    """Rename the table's columns to their names in training, with a note where one stands in for another."""
    notes = list(table.notes)
    later_names = _match_by_name(table, roles, notes) if table.has_header else {}
    if not table.has_header or (not roles.has_header and not later_names):
        later_names = _match_by_position(table, roles)
    matched = {trained: table.columns[later] for trained, later in later_names.items()}
    # The others stay, since they tell rows apart. A trailing space keeps them from being taken for a role's column.
    others = {f"{name} ": column for name, column in table.columns.items() if name not in later_names.values()}
    return replace(table, columns=matched | others, notes=notes)


def require_id_column(aligned: Table, given: Table, roles: Roles, role: str) -> None:
    """Refuse a file without the "user" or "item" column that training had. `given` is the table before alignment."""
    name = getattr(roles, role)
    if name is not None and name not in aligned.columns:
        raise NextlikeError(
            f"{aligned.name} has no {role} column: in training it was {roles.shown(name)}. {describe_columns(given)} "
            f"Add the column, named {name if roles.has_header else role}."
        )


def note_absent_context(table: Table, schema: Schema) -> list[str]:
    """A note if a log lacks context columns. A table that lacks them is refused."""
    encoder = schema.encoders.get("context")
    absent = [name for name in encoder.names if name not in table.columns] if encoder else []
    if not absent:
        return []
    if not schema.roles.kind.optional_features:
        raise NextlikeError(
            f"{table.name} lacks the column {format_list(absent)}, which the model was trained on. Add it."
        )
    return [f"{table.name} lacks the context column {format_list(absent)}, which is left blank."]


def _match_by_name(table: Table, roles: Roles, notes: list[str]) -> dict[str, str]:
    """From training names to the table's. A role's column may also go by any of the usual names for that role."""
    later_names = {}
    for trained in roles.columns:
        later = find_column(table.columns, trained)
        if later:
            later_names[trained] = later
    for role_column, usual_names in _list_usual_names(roles):
        found = usual_names.among(name for name in table.columns if name not in later_names.values())
        if role_column and role_column not in later_names and found:
            later_names[role_column] = found[0]
            if found[0] not in ("user", "item"):  # as nextlike itself writes them
                notes.append(f"Read {found[0]} of {table.name} as {roles.shown(role_column)} of the training data.")
    return later_names


def _list_usual_names(roles: Roles) -> list[tuple[str | None, names.Names]]:
    time = roles.time[0] if len(roles.time) == 1 else None
    rating = roles.label if not roles.has_header or (roles.label or "") in names.RATING else None
    usual_names = {
        "user": (roles.user, names.USER),
        "item": (roles.item, names.ITEM),
        "time": (time, names.TIME),
        "label": (rating, names.RATING),
        "basket": (roles.basket, names.BASKET),
        "strength": (roles.strength, names.STRENGTH),
        "session": (roles.session, names.SESSION),
    }
    return [usual_names[role] for role in roles.kind.renamable_roles]


def _match_by_position(table: Table, roles: Roles) -> dict[str, str]:
    """Try all training columns, then all but the label, then for a log its user and item, and its item alone."""
    layouts = [roles.columns, [name for name in roles.columns if name != roles.label]]
    for short_layout in roles.kind.short_layouts:
        kept = [getattr(roles, role) for role in short_layout]
        layouts.append([name for name in roles.columns if name in kept])
    for layout in layouts:
        if len(layout) == len(table.columns):
            return dict(zip(layout, table.columns, strict=True))
    raise NextlikeError(
        f"{table.name} has {len(table.columns)} columns and no header that names them, and the training data had "
        f"{len(roles.columns)}: {roles.shown(*roles.columns)}. Give it the same columns, with or without the label."
    )
