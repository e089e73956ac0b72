"""Read a file that comes after training, by the training data's schema and as one batch."""

from dataclasses import replace

from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.later_files import align_columns, note_absent_context, read_later_log, require_id_column
from nextlike.ingest.logs.batches import RowBatch, blank_itemless_rows, require_items
from nextlike.ingest.logs.owners import find_guests, read_ids
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.logs.reader import read_batch
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.findings import Finding, report_file_notes
from nextlike.parsing.table import Table
from nextlike.sources.reading import Source


def read_later_batch(
    source: Source,
    schema: Schema,
    users: Vocabulary,
    items: Vocabulary,
    *,
    forgotten: ForgottenUsers | None,
    funnels: bool,
) -> ParsedBatch:
    """The arguments are those of `read_batch`. Refuses a file that lacks an id column, or has no usable row."""
    roles = schema.roles
    given = read_later_log(source, schema)
    table = align_columns(given, roles)
    for role in ("item", "user"):
        require_id_column(table, given, roles, role)
    notes = report_file_notes(table)
    notes += [Finding("context", note) for note in note_absent_context(table, schema)]
    absent_times = [name for name in schema.clock.columns if name not in table.columns]
    if absent_times:
        notes.append(Finding("time", f"{table.name} lacks {roles.shown(*absent_times)}, so its row order is taken"))

    require_items(table, roles)
    batch = RowBatch.whole(blank_itemless_rows(table, roles))
    schema = replace(schema, guests=_extend_guests(batch.table, schema, users))
    time = batch.read_times(schema)
    parsed = read_batch(batch, schema, time, users=users, items=items, forgotten=forgotten, funnels=funnels)
    if not parsed.report.has_expected_drops:
        parsed.report.require_rows(batch.table)
    return replace(parsed, file_notes=notes)


def _extend_guests(table: Table, schema: Schema, users: Vocabulary) -> list[str]:
    """The guest ids of training, and those of the table that are not already real users."""
    ids = read_ids(table, schema.roles.user)
    found = find_guests(ids.values, ids.counts)
    new = [guest for guest, code in zip(found, users.codes(found), strict=True) if not code]
    return list(dict.fromkeys(schema.guests + new))
