"""Read the training data. Every guess is made once, reported, and kept in a `Preprocessor`.

All data takes one path: pieces of text (`read_pieces`), batches of whole histories (`SmallLog` or `LargeLog`), and
events (`read_batch`).
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import Events
from nextlike.data.fields import Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.catalogue.catalogue import Catalogue, pad_texts
from nextlike.ingest.charges import fit_charges
from nextlike.ingest.data_kind import LOG
from nextlike.ingest.fitting import fit_and_read
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.log_features import fit_log_features
from nextlike.ingest.logs.batches import BatchedLog, SmallLog
from nextlike.ingest.options import Command, ReadOptions
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.roles.guess import find_roles
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.several_files import merge_exports
from nextlike.ingest.side_files import SideFeatures, read_side
from nextlike.ingest.unnesting.reading import UnnestedLog, choose_line_reading, unnest_log
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing import names
from nextlike.parsing.columns import describe_columns, find_column
from nextlike.parsing.findings import Finding, report_file_notes
from nextlike.parsing.table import Table
from nextlike.parsing.values import matches
from nextlike.sources.base import Merge, RaggedLines
from nextlike.sources.exports import concatenate
from nextlike.sources.pieces import join_pieces
from nextlike.sources.reading import Source, read_pieces, with_sql

_ROUNDED_ID = r"^\d[.,]\d+[eE]\+\d\d$"  # 1.23E+15


@dataclass(frozen=True)
class Dataset:
    preprocessor: Preprocessor
    events: Events
    item_fields: Fields  # a row for each item code, blank where nothing is known
    user_fields: Fields  # a row for each user code, anonymous ones included
    findings: list[Finding]


def read_dataset(
    data: Source,
    options: ReadOptions,
    item_features: Source | None = None,
    user_features: Source | None = None,
    *,
    tabular: bool = False,
    forgotten: ForgottenUsers | None = None,
) -> Dataset:
    """Read a log or a table for training.

    Args:
        data: A file or a frame.
        options: What the user said about its columns.
        item_features: A file or a frame with a row for each item.
        user_features: The same for users.
        tabular: Whether the model reads a log with a yes/no label as rows of features.
        forgotten: Users whose old events are left out. The list goes on into the new model.
    """
    forgotten = forgotten or ForgottenUsers()
    command = Command(data, options, item_features, user_features)
    with ExitStack() as cleanup:
        unnested = _read_log(command)
        pieces, integers, command = unnested.pieces, unnested.integers, unnested.command
        first_pieces = list(islice(pieces, 2))
        item_table = _read_side_table(item_features, options)
        user_table = _read_side_table(user_features, options)
        ignored, item_ignored, user_ignored = _find_ignored(options, first_pieces[0], item_table, user_table)
        log, roles, role_notes = _open_log(first_pieces, pieces, command, ignored, tabular=tabular, cleanup=cleanup)
        schema, parsed, log_findings = fit_and_read(log, roles, command, forgotten)

    items = Vocabulary(integers=roles.item in integers).with_texts(parsed.items.texts)
    users = Vocabulary(integers=roles.user in integers).with_texts(parsed.users.texts)
    item_side = read_side(item_table, "item", roles.item, items, item_ignored, options)
    user_side = read_side(user_table, "user", roles.user, users, user_ignored, options, forgotten)
    events = shift_anonymous_users(parsed.events, len(users), len(user_side.vocabulary))
    side_encoders = {role: side.encoder for role, side in (("item", item_side), ("user", user_side)) if side.encoder}
    preprocessor = Preprocessor(
        schema=replace(schema, encoders=schema.encoders | side_encoders, unnesting=unnested.steps),
        users=user_side.vocabulary,
        items=item_side.vocabulary,
        catalogue=_build_catalogue(parsed.titles, item_side),
        dedup=replace(parsed.dedup, forgotten=forgotten),
    )
    preprocessor, item_fields, item_column_findings = fit_log_features(
        preprocessor, item_side.fields, parsed.item_values, len(items), options
    )
    preprocessor, charge_findings = fit_charges(preprocessor, events, options)
    findings = [
        *report_file_notes(log.outline),
        *unnested.findings,
        *roles.findings(),
        *role_notes,
        *_warn_about_ids(preprocessor),
        *log_findings,
        *item_side.findings,
        *item_column_findings,
        *charge_findings,
        *user_side.findings,
    ]
    return Dataset(preprocessor, events, item_fields, pad_fields(user_side.fields, events.users), findings)


def read_as_text(command: Command) -> tuple[Table, Roles, dict[str, Table]]:
    """Read the data whole, and parse nothing: its rows, their roles, and any "item" and "user" features."""
    options = command.options
    table = join_pieces(_read_log(command).pieces)
    sources = {"item": command.item_features, "user": command.user_features}
    features = {role: join_pieces(_read_pieces(each, options)) for role, each in sources.items() if each is not None}
    ignored, *_ = _find_ignored(options, table, *features.values())
    roles, _ = find_roles(table, command, ignored, tabular=False)
    return table, roles, features


def shift_anonymous_users(events: Events, old_start: int, new_start: int) -> Events:
    """Move the anonymous users' codes, which follow the named ones, to make room for more named users."""
    shift = new_start - old_start
    user = events.user
    if shift and events.users > old_start:
        user = user.copy()
        np.add(user, shift, out=user, where=user >= old_start)
    return replace(events, users=events.users + shift, user=user)


def pad_fields(fields: Fields, rows: int) -> Fields:
    """Append blank rows, up to `rows`."""
    return Fields.concatenate([fields, Fields.blank(rows - len(fields), fields.layout)])


def _read_log(command: Command) -> UnnestedLog:
    options = command.options
    pieces = _read_pieces(with_sql(command.data, options.sql), options, choose_line_reading(options), merge_exports)
    return unnest_log(pieces, command)


def _read_pieces(
    source: Source, options: ReadOptions, lines: RaggedLines = "never", merge: Merge = concatenate
) -> Iterator[Table]:
    given = (options.user_col, options.item_col, options.time_col, options.label_col, options.basket_col)
    known_names = [*names.HEADER_NAMES, *(name for name in given if name and not name.isdigit())]
    return read_pieces(source, encoding=options.encoding, known_names=known_names, lines=lines, merge=merge)


def _read_side_table(source: Source | None, options: ReadOptions) -> Table | None:
    return None if source is None else join_pieces(_read_pieces(source, options))


def _open_log(
    first_pieces: list[Table],
    other_pieces: Iterator[Table],
    command: Command,
    ignored: list[str],
    *,
    tabular: bool,
    cleanup: ExitStack,
) -> tuple[BatchedLog, Roles, list[Finding]]:
    """A log of several pieces takes its roles from the first, and is sorted on disk. Anything else is read whole."""
    popped = (first_pieces.pop(0) for _ in range(len(first_pieces)))  # so that each is freed once it is stored
    pieces = chain(popped, other_pieces)
    if len(first_pieces) > 1:
        roles, notes = find_roles(first_pieces[0], command, ignored, tabular, is_first_piece=True)
        if roles.kind == LOG:
            from nextlike.ingest.large.log import LargeLog  # small logs do not wait for DuckDB's import

            log = LargeLog(pieces, roles, cleanup)
            roles.columns = list(log.sample.table.columns)  # with any that only later pieces have
            return log, roles, notes
    table = join_pieces(pieces)
    roles, notes = find_roles(table, command, ignored, tabular)
    return SmallLog(table, roles), roles, notes


def _find_ignored(options: ReadOptions, log: Table, *side_tables: Table | None) -> list[list[str]]:
    """For each table, the columns that `--ignore` names. A number that is a column of the log means only that."""
    tables = [log, *side_tables]
    ignored: list[list[str]] = [[] for _ in tables]
    for name in options.ignore:
        found = [None if table is None else find_column(table.columns, name) for table in tables]
        if not any(found):
            raise NextlikeError(
                f"--ignore names {name!r}, which is not a column of {log.name}. {describe_columns(log)}"
            )
        if found[0] and name.isdigit():
            found = found[:1]
        for columns, column in zip(ignored, found, strict=False):
            if column is not None:
                columns.append(column)
    return ignored


def _build_catalogue(log_titles: pa.Array | None, side: SideFeatures) -> Catalogue:
    """Titles come from the item file, or else from the log."""
    titles = [side.columns[side.title]] if side.title else []
    if log_titles is not None:
        titles.append(pad_texts(log_titles, len(side.vocabulary)))
    return Catalogue(pc.coalesce(*titles) if titles else None, side.columns)


def _warn_about_ids(preprocessor: Preprocessor) -> list[Finding]:
    findings = []
    guests = preprocessor.schema.guests
    if guests:
        findings.append(Finding("guests", f"user {', '.join(guests)} is taken for no user at all", "--user-col"))
    for role, vocabulary in (("user", preprocessor.users), ("item", preprocessor.items)):
        rounded = vocabulary.texts.filter(matches(vocabulary.texts, _ROUNDED_ID))
        if len(rounded):
            text = f"{role}s such as {rounded[0]} look rounded by a spreadsheet, which merges ids: export them as text"
            findings.append(Finding("ids", text))
    return findings
