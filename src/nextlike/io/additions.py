"""A model's data with later events and feature rows added, or with users taken out. Nothing is guessed again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextlike.data.events import Events
from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.io.cells.distinct import Distinct
from nextlike.io.codec import Codec
from nextlike.io.dataset import Dataset, make_room_for_users, padded
from nextlike.io.features.catalogue import most_frequent
from nextlike.io.features.side_files import Side, read_later_side
from nextlike.io.findings import Finding, listed
from nextlike.io.hashing import hash_rows, pair_off
from nextlike.io.labels.scale import require_same_labels
from nextlike.io.later_files import read_later, require_header
from nextlike.io.ledger import Ledger, fingerprint, overlap_without_times
from nextlike.io.logs.lines import UNKNOWN_LINES
from nextlike.io.logs.merging import Merged, Merger
from nextlike.io.logs.reader import Reading
from nextlike.io.logs.roles import Roles
from nextlike.io.reading import Source
from nextlike.io.removal import with_users
from nextlike.io.table import NoRows, Table


class Addition(NamedTuple):
    dataset: Dataset  # of a table, which stores no rows, its events are the new rows alone
    new: Array  # which events were not stored before
    revised: Array  # which stored ones have changed
    known: int  # how many of the file's events brought nothing new


def with_events(stored: Dataset, source: Source) -> Addition:
    try:
        lines = stored.codec.read_lines(source, for_update=True)
    except NoRows as empty:
        require_header(empty, stored.codec.schema.roles)
        nothing = np.zeros(len(stored.events), bool)
        return Addition(replace(stored, findings=[Finding("file", f"{empty.name} has no rows")]), nothing, nothing, 0)
    table, reading, rows = lines
    require_same_labels(stored.codec.schema.rule, stored.events, reading.events, table.name)
    _refuse_renamed(table, stored.codec.schema.roles)
    return with_lines(stored, table, reading, rows)


def with_lines(stored: Dataset, table: Table, reading: Reading, rows: Array) -> Addition:
    codec, schema = stored.codec, stored.codec.schema
    _require_meaning(table, codec)
    later, named = reading.events, len(reading.users)
    ledger, applied = Ledger.of(table, schema, reading, rows), np.zeros(len(rows), bool)
    if schema.guesses_overlap or (schema.has_ratings and not schema.tells_by_time):
        hashes = hash_rows(table, schema.roles.columns)
        start = codec.ledger.applied_rows(hashes)
        # The rest may open the next file, as it does when each export covers the last two days.
        ledger, applied = replace(ledger, files=np.vstack([ledger.files, fingerprint(hashes[start:])])), rows < start
    if codec.is_table:
        merged = _new_rows(later, codec.ledger, ledger, applied)
    else:
        events = make_room_for_users(stored.events, len(codec.users), named)
        later = make_room_for_users(later, named, events.users)
        if "waiting" in codec.ledger.marks:
            ledger = ledger.marked(waiting=np.zeros(len(later), bool))
        earlier = codec.ledger
        if "lines" in ledger.marks and "lines" not in earlier.marks:  # format 1 kept none
            earlier = earlier.marked(lines=np.full(len(events), UNKNOWN_LINES))
        merged = Merger(schema, named, events, later, earlier.followed_by(ledger)).merged(applied)
    catalogue = codec.catalogue
    if schema.roles.title in table.columns:
        texts = Distinct.of(table.columns[schema.roles.title]).among(rows)
        catalogue = catalogue.filled(most_frequent(texts, later.item, len(reading.items)))
    grown = Dataset(
        Codec(replace(schema, guests=reading.guests), reading.users, reading.items, catalogue, merged.ledger),
        merged.events,
        padded(stored.item_fields, len(reading.items)),
        padded(stored.user_fields, merged.events.users),
        reading.findings + merged.findings,
    )
    # A user all of whose rows were applied before may have been forgotten since, and stays so.
    present = np.bincount(merged.events.user, minlength=merged.events.users) > 0
    present[: len(codec.users)] = True
    return Addition(with_users(grown, present), merged.new, merged.revised, len(later) - int(merged.new.sum()))


def _require_meaning(table: Table, codec: Codec) -> None:
    """Refuse a file without a column whose absence would make its rows into something else."""
    schema, roles = codec.schema, codec.schema.roles
    needed = {name: "where its events belong in the histories" for name in schema.clock.columns if not roles.is_table}
    if roles.label and (schema.has_event_types or roles.keeps_every_row):
        needed[roles.label] = "what each row was"
    if roles.clicked:
        needed[roles.clicked] = "which rows were clicked"
    for name, what in needed.items():
        if name not in table.columns:
            raise NextlikeError(f"{table.name} lacks {roles.shown(name)}, so nothing says {what}. Add the column.")


def _refuse_renamed(table: Table, roles: Roles) -> None:
    """A later file may lack these columns. If it also has one that training did not, it has probably renamed one."""
    optional = [roles.label, roles.strength, roles.basket, roles.session, *roles.status]
    missing = [name for name in optional if name and name not in table.columns]
    unknown = [name.strip() for name in table.columns if name not in roles.columns]
    if missing and unknown:
        raise NextlikeError(
            f"{table.name} lacks the column {roles.shown(missing[0])}, and has {listed(unknown)}, which training did "
            f"not. If that is the same column, name it {missing[0]}. If not, add an empty column of that name."
        )


def _new_rows(rows: Events, ledger: Ledger, later: Ledger, applied: Array) -> Merged:
    remembered = ledger.marks.get("row", np.zeros(0, np.int64))
    twin = pair_off(remembered, later.marks["row"])
    equal_is_copy, findings = overlap_without_times(remembered, twin, applied, "rows")
    kept = np.flatnonzero(~applied & ~(equal_is_copy & (twin >= 0)))
    new = np.ones(len(kept), bool)
    return Merged(rows[kept], ledger.followed_by(later.only(kept)).bounded(), new, ~new, findings)


def with_features(stored: Dataset, item_features: Source | None, user_features: Source | None) -> Dataset:
    """A row replaces its id's earlier features. Returns `stored` itself if the files hold nothing new."""
    codec, dataset = stored.codec, stored
    if item_features is not None:
        side, given = _side(item_features, "item", codec)
        catalogue = codec.catalogue.overlaid(side.columns, side.title, given)
        fields = _overlaid(stored.item_fields, side.fields, given)
        if fields is not stored.item_fields or not catalogue.equals(codec.catalogue):
            codec = replace(codec, items=side.vocabulary, catalogue=catalogue)
            dataset = replace(dataset, codec=codec, item_fields=fields, findings=dataset.findings + side.findings)
    if user_features is not None:
        side, given = _side(user_features, "user", codec)
        earlier = stored.user_fields[: len(codec.users)]
        if (fields := _overlaid(earlier, side.fields, given)) is not earlier:
            events = make_room_for_users(stored.events, len(codec.users), len(side.vocabulary))
            codec, findings = replace(codec, users=side.vocabulary), dataset.findings + side.findings
            dataset = Dataset(codec, events, dataset.item_fields, padded(fields, events.users), findings)
    return dataset


def _side(source: Source, role: str, codec: Codec) -> tuple[Side, Array]:
    known, shown = (codec.items, list(codec.catalogue.attributes)) if role == "item" else (codec.users, [])
    column, encoder = getattr(codec.schema.roles, role), codec.schema.encoders.get(role)
    if column is None or (encoder is None and role == "user"):
        raise NextlikeError(f"This model has no place for {role} features. Fit it again with --{role}-features.")
    try:
        table = read_later(source, codec.schema)
    except NoRows:
        blank = Fields.blank(len(known), encoder.layout) if encoder else Fields.blank(len(known))
        return Side(known, blank), np.zeros(len(known), bool)
    forgotten = codec.ledger.forgotten if role == "user" else None
    return read_later_side(table, role, column, known, encoder, shown, forgotten)


def _overlaid(earlier: Fields, later: Fields, given: Array) -> Fields:
    code = np.arange(len(later))
    fields = Fields.concatenate([earlier, later])[np.where(given, len(earlier) + code, code)]
    same = np.array_equal(fields.tokens, earlier.tokens) and np.array_equal(fields.weights, earlier.weights)
    return earlier if same else fields
