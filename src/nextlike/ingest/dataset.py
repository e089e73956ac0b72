"""Read the training data: make every guess once, say what it was, and keep it in a `Preprocessor`."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import Events
from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.catalogue.catalogue import Catalogue, padded_texts
from nextlike.ingest.features.encoder import FeatureEncoder
from nextlike.ingest.features.leaks import find_leaks
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.labels.guess import fit_like_rule
from nextlike.ingest.large.log import LargeLog
from nextlike.ingest.like_report import has_both_labels, like_findings
from nextlike.ingest.logs.contents import Contents, FirstLook, WholeLog, time_span
from nextlike.ingest.logs.ratings import has_one_rating_a_pair
from nextlike.ingest.logs.reader import LogReader, row_times
from nextlike.ingest.options import Command, ReadOptions
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.roles.clock import Clock
from nextlike.ingest.roles.guess import find_roles
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.schema import Schema
from nextlike.ingest.side_files import Side, read_side
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing import names
from nextlike.parsing.columns import columns_of, find_column
from nextlike.parsing.findings import Finding, file_notes
from nextlike.parsing.table import Table
from nextlike.parsing.times import ORDERS
from nextlike.parsing.values import matches
from nextlike.sources.formats.source_types import integer_columns
from nextlike.sources.pieces import joined
from nextlike.sources.reading import Source, read_pieces


@dataclass(frozen=True)
class Dataset:
    preprocessor: Preprocessor
    events: Events
    item_fields: Fields  # one row an item code, blank where nothing is known
    user_fields: Fields  # one row a user code, up to `events.users`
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
    """`tabular` says that the model reads a log with a yes/no label as rows of features.

    The old events of `forgotten` users are left out, and the list goes on into the new model.
    """
    forgotten = forgotten or ForgottenUsers()
    command = Command(data, options, item_features, user_features)
    with ExitStack() as files:
        pieces = _pieces(data, options)
        ahead = list(islice(pieces, 2))
        sides = [None if each is None else joined(_pieces(each, options)) for each in (item_features, user_features)]
        ignored, item_ignored, user_ignored = _ignored(options, ahead[0], *sides)
        integers = integer_columns(ahead[0])
        log, roles, notes = _opened(ahead, pieces, command, ignored, tabular, files)
        schema, contents, guesses = _read(log, roles, command, integers, forgotten)

    item_side = read_side(sides[0], "item", roles.item, contents.items, item_ignored, options)
    user_side = read_side(sides[1], "user", roles.user, contents.users, user_ignored, options, forgotten)
    events = make_room_for_users(contents.events, len(contents.users), len(user_side.vocabulary))
    user_fields = padded(user_side.fields, events.users)
    encoders = {role: side.encoder for role, side in (("item", item_side), ("user", user_side)) if side.encoder}
    schema = replace(schema, encoders=schema.encoders | encoders)
    catalogue = _catalogue(contents.titles, item_side)
    dedup = replace(contents.dedup, forgotten=forgotten)
    preprocessor = Preprocessor(schema, user_side.vocabulary, item_side.vocabulary, catalogue, dedup)
    findings = [*file_notes(log.sample), *roles.findings(), *notes, *_id_warnings(preprocessor), *guesses]
    findings += [*contents.findings, *item_side.findings, *user_side.findings]
    return Dataset(preprocessor, events, item_side.fields, user_fields, findings)


def _pieces(source: Source, options: ReadOptions) -> Iterator[Table]:
    given = (options.user_col, options.item_col, options.time_col, options.label_col, options.basket_col)
    known = [*names.HEADER_NAMES, *(name for name in given if name and not name.isdigit())]
    return read_pieces(source, encoding=options.encoding, known_names=known)


def _opened(
    ahead: list[Table], rest: Iterator[Table], command: Command, ignored: list[str], tabular: bool, files: ExitStack
) -> tuple[WholeLog | LargeLog, Roles, list[Finding]]:
    """A log of several pieces takes its roles from the first, and is sorted on disk. Anything else is read whole."""
    pieces = chain((ahead.pop(0) for _ in range(len(ahead))), rest)  # popping lets each go once it is read
    if len(ahead) > 1:
        roles, notes = find_roles(ahead[0], command, ignored, tabular)
        if not roles.keeps_every_row:
            log = LargeLog(pieces, roles, files)
            roles.columns = list(log.sample.columns)  # with any that only later pieces have
            return log, roles, notes
    table = joined(pieces)
    roles, notes = find_roles(table, command, ignored, tabular)
    return WholeLog(table, roles), roles, notes


def _read(
    log: WholeLog | LargeLog, roles: Roles, command: Command, integers: set[str], forgotten: ForgottenUsers
) -> tuple[Schema, Contents, list[Finding]]:
    table, options = log.sample, command.options
    clock, time = _fit_clock(table, roles, command)
    rule = None
    if roles.label:
        labels, times = log.labels()
        rule = fit_like_rule(labels, times, roles.label, command, is_table=roles.is_table)
    schema = Schema(roles, clock, rule, options.file_order, options.encoding, log.guests)
    schema = replace(schema, one_rating_a_pair=has_one_rating_a_pair(table, schema))
    vocabularies = [Vocabulary(integers=name in integers) for name in (roles.user, roles.item)]

    def read_by(schema: Schema) -> tuple[Schema, Contents, list[Finding]]:
        reader = LogReader(table, schema, time if schema.file_order or clock.columns else None, forgotten)
        reading, rows = reader.read(*vocabularies)
        schema, encoding = _fit_encoders(table, schema, reading.events, rows, options)
        return schema, log.contents(schema, FirstLook(reading, reader.report, rows, time), forgotten), encoding

    schema, contents, encoding = read_by(schema)
    liking = like_findings(table, schema, contents.events)
    if not has_both_labels(contents.events):
        schema = replace(schema, has_like=False, rule=rule if rule and rule.form != "classes" else None)
        if rule:
            schema, contents, encoding = read_by(schema)
    _require_features(table, schema, encoding)
    return schema, contents, [_timing(schema, contents.span), *liking, *encoding]


def _ignored(options: ReadOptions, table: Table, *sides: Table | None) -> list[list[str]]:
    """The columns that `--ignore` names in each file. A number that is a column of the log means only that."""
    found: list[list[str]] = [[] for _ in (table, *sides)]
    for name in options.ignore:
        hits = [each and find_column(each.columns, name) for each in (table, *sides)]
        if not any(hits):
            raise NextlikeError(f"--ignore names {name!r}, which is not a column of {table.name}. {columns_of(table)}")
        for columns, hit in zip(found, hits[:1] if hits[0] and name.isdigit() else hits, strict=False):
            columns += [hit] if isinstance(hit, str) else []
    return found


def _fit_clock(table: Table, roles: Roles, command: Command) -> tuple[Clock, Array | None]:
    """The clock has no columns unless they give two different times."""
    if command.options.file_order:
        roles.time = []
        return Clock(), row_times(table)
    if not roles.time:
        return Clock(), None
    try:
        clock = Clock.fit(table, roles.time, command.options.time_format)
    except NextlikeError as error:
        offered = [order for order in ORDERS if f"--time-format {order}" in str(error)]
        raise NextlikeError(str(error) + "".join(command.adding(time_format=each) for each in offered)) from None
    time = clock.read(table)
    return clock if len(set(time_span(time))) == 2 else Clock(), time


def _timing(schema: Schema, span: Array) -> Finding:
    roles, clock = schema.roles, schema.clock
    if schema.file_order:
        return Finding("time", "the order of the rows", "--file-order")
    if clock.columns:
        first, last = span.astype("datetime64[us]").astype("datetime64[D]")
        extent = f"from {first} to {last}" if clock.calendar else "as an order without dates"
        return Finding("time", f"{' + '.join(map(roles.shown, roles.time))}, {extent}", "--time-col, --time-format")
    reason = "no time column"
    if roles.time:
        reason = f"all times in {roles.shown(*roles.time)} are {'equal' if len(span) else 'blank'}"
    if roles.is_table:
        return Finding("time", f"none ({reason})", "--time-col")
    text = f"no usable time ({reason}), and the order of the rows is not taken for history"
    return Finding("time", text, "--time-col, --file-order")


def _without_leaks(
    table: Table, roles: Roles, events: Events, rows: Array, options: ReadOptions
) -> tuple[list[str], list[Finding]]:
    """The context columns, less any that is never wrong about the label, unless the user asked for it."""
    asked = [find_column(table.columns, name) for name in options.context]
    label = np.full(len(table), -1, np.int8)
    label[rows] = events.label
    context, findings = list(roles.context), []
    for leak in find_leaks(table, roles.context, label):
        text = f"{roles.shown(leak.name)} gives the label away {leak.how}"
        if leak.perfect and leak.name not in asked:
            context.remove(leak.name)
            findings.append(Finding("leak", f"{text} in every row, and is left out", "--context"))
        else:
            text += f" in {leak.accuracy:.1%} of rows: check that it is known before the label is"
            findings.append(Finding("leak", text, "--ignore"))
    return context, findings


def _fit_encoders(
    table: Table, schema: Schema, events: Events, rows: Array, options: ReadOptions
) -> tuple[Schema, list[Finding]]:
    roles, encoders = schema.roles, {}
    context, findings = _without_leaks(table, roles, events, rows, options)
    for group, columns, what in (("context", context, ""), ("details", roles.details, " (as history only)")):
        if columns:
            encoders[group] = FeatureEncoder.fit(
                table, columns, rows=np.sort(rows), text_model=options.text_model, time_format=options.time_format
            )
            topic = "features" if roles.is_table else group
            findings.append(Finding(topic, encoders[group].describe() + what, "--ignore, --context"))
    return replace(schema, encoders=encoders), findings


def _require_features(table: Table, schema: Schema, findings: list[Finding]) -> None:
    roles = schema.roles
    if roles.is_table and not (any(encoder.names for encoder in schema.encoders.values()) or roles.user or roles.item):
        reasons = "".join(f" ({finding.text})" for finding in findings)
        raise NextlikeError(
            f"{table.name} has no column to learn {roles.shown(roles.label or '')} from{reasons}. "
            "Add columns that vary, or name one to keep with --context."
        )


def make_room_for_users(events: Events, named: int, start: int) -> Events:
    """The anonymous users, whose codes follow the `named` ones, move up to begin at `start`."""
    user = events.user
    if start != named and events.users > named:
        user = user.copy()
        np.add(user, start - named, out=user, where=user >= named)
    return replace(events, users=events.users + start - named, user=user)


def padded(fields: Fields, rows: int) -> Fields:
    return Fields.concatenate([fields, Fields.blank(rows - len(fields), fields.layout)])


def _catalogue(of_log: pa.Array | None, side: Side) -> Catalogue:
    titles = [side.columns[side.title]] if side.title else []
    if of_log is not None:
        titles.append(padded_texts(of_log, len(side.vocabulary)))
    return Catalogue(pc.coalesce(*titles) if titles else None, side.columns)


def _id_warnings(preprocessor: Preprocessor) -> list[Finding]:
    findings = []
    if guests := preprocessor.schema.guests:
        findings.append(Finding("guests", f"user {', '.join(guests)} is taken for no user at all", "--user-col"))
    for role, vocabulary in (("user", preprocessor.users), ("item", preprocessor.items)):
        if len(rounded := vocabulary.texts.filter(matches(vocabulary.texts, r"^\d[.,]\d+[eE]\+\d\d$"))):
            text = f"{role}s such as {rounded[0]} look rounded by a spreadsheet, which merges ids: export them as text"
            findings.append(Finding("ids", text))
    return findings
