"""A model's data with later events and feature rows added, or with users taken out. Nothing is guessed again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextlike.data.events import Events
from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.catalogue.catalogue import most_frequent
from nextlike.ingest.dataset import Dataset, make_room_for_users, padded
from nextlike.ingest.hashing import hash_rows, pair_off
from nextlike.ingest.labels.scale import require_same_labels
from nextlike.ingest.later_files import read_later, require_header
from nextlike.ingest.logs.dedup import DedupIndex, fingerprint, overlap_without_times
from nextlike.ingest.logs.lines import UNKNOWN_LINES
from nextlike.ingest.logs.merging import Merged, Merger
from nextlike.ingest.logs.reader import Reading
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.removal import with_users
from nextlike.ingest.roles.cancellations import is_flag_column
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.side_files import Side, read_later_side
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding, listed
from nextlike.parsing.table import NoRows, Table
from nextlike.sources.reading import Source


class Addition(NamedTuple):
    dataset: Dataset  # of a table, which stores no rows, its events are the new rows alone
    new: Array  # which events were not stored before
    revised: Array  # which stored ones have changed
    known: int  # how many of the file's events brought nothing new


def with_events(stored: Dataset, source: Source) -> Addition:
    try:
        lines = stored.preprocessor.read_lines(source, for_update=True)
    except NoRows as empty:
        require_header(empty, stored.preprocessor.schema.roles)
        nothing = np.zeros(len(stored.events), bool)
        return Addition(replace(stored, findings=[Finding("file", f"{empty.name} has no rows")]), nothing, nothing, 0)
    table, reading, rows = lines
    require_same_labels(stored.preprocessor.schema.rule, stored.events, reading.events, table.name)
    _refuse_renamed(table, stored.preprocessor.schema.roles)
    return with_lines(stored, table, reading, rows)


def with_lines(stored: Dataset, table: Table, reading: Reading, rows: Array) -> Addition:
    preprocessor, schema = stored.preprocessor, stored.preprocessor.schema
    _require_meaning(table, preprocessor)
    later, named = reading.events, len(reading.users)
    dedup, applied = DedupIndex.of(table, schema, reading, rows), np.zeros(len(rows), bool)
    if schema.guesses_overlap or (schema.has_ratings and not schema.tells_by_time):
        hashes = hash_rows(table, schema.roles.columns)
        start = preprocessor.dedup.applied_rows(hashes)
        # The rest may open the next file, as it does when each export covers the last two days.
        dedup, applied = replace(dedup, files=np.vstack([dedup.files, fingerprint(hashes[start:])])), rows < start
    if preprocessor.is_table:
        merged = _new_rows(later, preprocessor.dedup, dedup, applied)
    else:
        events = make_room_for_users(stored.events, len(preprocessor.users), named)
        later = make_room_for_users(later, named, events.users)
        if "waiting" in preprocessor.dedup.marks:
            dedup = dedup.marked(waiting=np.zeros(len(later), bool))
        earlier = preprocessor.dedup
        if "lines" in dedup.marks and "lines" not in earlier.marks:  # format 1 kept none
            earlier = earlier.marked(lines=np.full(len(events), UNKNOWN_LINES))
        merged = Merger(schema, named, events, later, earlier.followed_by(dedup)).merged(applied)
    catalogue = preprocessor.catalogue
    if schema.roles.title in table.columns:
        texts = Distinct.of(table.columns[schema.roles.title]).among(rows)
        catalogue = catalogue.filled(most_frequent(texts, later.item, len(reading.items)))
    grown = Dataset(
        Preprocessor(replace(schema, guests=reading.guests), reading.users, reading.items, catalogue, merged.dedup),
        merged.events,
        padded(stored.item_fields, len(reading.items)),
        padded(stored.user_fields, merged.events.users),
        reading.findings + merged.findings,
    )
    # A user all of whose rows were applied before may have been forgotten since, and stays so.
    present = np.bincount(merged.events.user, minlength=merged.events.users) > 0
    present[: len(preprocessor.users)] = True
    return Addition(with_users(grown, present), merged.new, merged.revised, len(later) - int(merged.new.sum()))


def _require_meaning(table: Table, preprocessor: Preprocessor) -> None:
    """Refuse a file without a column whose absence would make its rows into something else."""
    schema, roles = preprocessor.schema, preprocessor.schema.roles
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
    optional = [roles.label, roles.strength, roles.basket, roles.session]
    optional += [name for name in roles.status if not is_flag_column(name)]
    missing = [name for name in optional if name and name not in table.columns]
    unknown = [name.strip() for name in table.columns if name not in roles.columns]
    if missing and unknown:
        raise NextlikeError(
            f"{table.name} lacks the column {roles.shown(missing[0])}, and has {listed(unknown)}, which training did "
            f"not. If that is the same column, name it {missing[0]}. If not, add an empty column of that name."
        )


def _new_rows(rows: Events, dedup: DedupIndex, later: DedupIndex, applied: Array) -> Merged:
    remembered = dedup.marks.get("row", np.zeros(0, np.int64))
    twin = pair_off(remembered, later.marks["row"])
    equal_is_copy, findings = overlap_without_times(remembered, twin, applied, "rows")
    kept = np.flatnonzero(~applied & ~(equal_is_copy & (twin >= 0)))
    new = np.ones(len(kept), bool)
    return Merged(rows[kept], dedup.followed_by(later.only(kept)).bounded(), new, ~new, findings)


def with_features(stored: Dataset, item_features: Source | None, user_features: Source | None) -> Dataset:
    """A row replaces its id's earlier features. Returns `stored` itself if the files hold nothing new."""
    preprocessor, dataset = stored.preprocessor, stored
    if item_features is not None:
        side, given = _side(item_features, "item", preprocessor)
        catalogue = preprocessor.catalogue.overlaid(side.columns, side.title, given)
        fields = _overlaid(stored.item_fields, side.fields, given)
        if fields is not stored.item_fields or not catalogue.equals(preprocessor.catalogue):
            preprocessor = replace(preprocessor, items=side.vocabulary, catalogue=catalogue)
            dataset = replace(
                dataset, preprocessor=preprocessor, item_fields=fields, findings=dataset.findings + side.findings
            )
    if user_features is not None:
        side, given = _side(user_features, "user", preprocessor)
        earlier = stored.user_fields[: len(preprocessor.users)]
        if (fields := _overlaid(earlier, side.fields, given)) is not earlier:
            events = make_room_for_users(stored.events, len(preprocessor.users), len(side.vocabulary))
            preprocessor, findings = replace(preprocessor, users=side.vocabulary), dataset.findings + side.findings
            dataset = Dataset(preprocessor, events, dataset.item_fields, padded(fields, events.users), findings)
    return dataset


def _side(source: Source, role: str, preprocessor: Preprocessor) -> tuple[Side, Array]:
    known, shown = (
        (preprocessor.items, list(preprocessor.catalogue.attributes)) if role == "item" else (preprocessor.users, [])
    )
    column, encoder = getattr(preprocessor.schema.roles, role), preprocessor.schema.encoders.get(role)
    if column is None or (encoder is None and role == "user"):
        raise NextlikeError(f"This model has no place for {role} features. Fit it again with --{role}-features.")
    try:
        table = read_later(source, preprocessor.schema)
    except NoRows:
        blank = Fields.blank(len(known), encoder.layout) if encoder else Fields.blank(len(known))
        return Side(known, blank), np.zeros(len(known), bool)
    forgotten = preprocessor.dedup.forgotten if role == "user" else None
    return read_later_side(table, role, column, known, encoder, shown, forgotten)


def _overlaid(earlier: Fields, later: Fields, given: Array) -> Fields:
    code = np.arange(len(later))
    fields = Fields.concatenate([earlier, later])[np.where(given, len(earlier) + code, code)]
    same = np.array_equal(fields.tokens, earlier.tokens) and np.array_equal(fields.weights, earlier.weights)
    return earlier if same else fields
