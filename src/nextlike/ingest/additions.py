"""Add later events and feature rows to a model's data. Nothing is guessed again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.charges import update_charges
from nextlike.ingest.dataset import Dataset, pad_fields, shift_anonymous_users
from nextlike.ingest.labels.scale import require_same_labels
from nextlike.ingest.later_files import read_later, require_header
from nextlike.ingest.log_features import list_log_features, update_log_features
from nextlike.ingest.logs.merging import Merged
from nextlike.ingest.overlap import ADDED_MARK
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.removal import keep_users
from nextlike.ingest.roles.cancellations import is_flag_column
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.schema import Schema
from nextlike.ingest.side_files import LaterFeatures, SideFeatures, read_later_side
from nextlike.ingest.stored import view_stored
from nextlike.parsing.findings import Finding, format_list
from nextlike.parsing.table import NoRows, Table
from nextlike.sources.reading import Source


class Addition(NamedTuple):
    dataset: Dataset  # a table stores no rows, so its events are the new rows alone
    new: Array  # which events were not stored before
    revised: Array  # which stored ones have changed
    known: int  # how many of the file's events brought nothing new

    @classmethod
    def empty(cls, stored: Dataset) -> "Addition":
        nothing = np.zeros(len(stored.events), bool)
        return cls(stored, new=nothing, revised=nothing, known=0)


def add_events(stored: Dataset, source: Source) -> Addition:
    """Read a later file and merge it into the stored events. `stored` is not changed."""
    preprocessor, schema = stored.preprocessor, stored.preprocessor.schema
    try:
        parsed = preprocessor.read_events(source, for_update=True)
    except NoRows as empty:
        require_header(empty, schema.roles)
        return Addition.empty(replace(stored, findings=[Finding("file", f"{empty.name} has no rows")]))
    require_same_labels(schema.rule, stored.events, parsed.events, parsed.table.name)
    _refuse_renamed_column(parsed.table, schema.roles)
    require_essential_columns(parsed.table, schema)

    merged = view_stored(stored).merge(parsed)
    titles = parsed.choose_titles()
    catalogue = preprocessor.catalogue if titles is None else preprocessor.catalogue.fill_titles(titles)
    extended = Preprocessor(parsed.schema, parsed.users, parsed.items, catalogue, merged.dedup, preprocessor.rules)
    item_fields = pad_fields(stored.item_fields, len(parsed.items))
    extended, item_fields = update_log_features(extended, item_fields, parsed, stored.events)
    described = replace(stored, item_fields=item_fields)
    return grow_dataset(described, extended, merged, offered=len(parsed.events), findings=parsed.findings)


def grow_dataset(
    stored: Dataset, extended: Preprocessor, merged: Merged, *, offered: int, findings: list[Finding]
) -> Addition:
    """The dataset of the `merged` events, for which `offered` later ones were read. `extended` has their ids."""
    extended, charge_findings = update_charges(replace(extended, dedup=merged.dedup), merged.events)
    grown = Dataset(
        preprocessor=extended,
        events=merged.events,
        item_fields=pad_fields(stored.item_fields, len(extended.items)),
        user_fields=pad_fields(stored.user_fields, merged.events.users),
        findings=findings + merged.findings + charge_findings,
    )
    # A user all of whose rows were applied before may have been forgotten since, and stays so.
    is_present = np.diff(merged.events.offsets) > 0
    is_present[: len(stored.preprocessor.users)] = True
    known = offered - int(merged.new.sum())
    return Addition(keep_users(grown, is_present), new=merged.new, revised=merged.revised, known=known)


def add_more_events(first: Addition, source: Source) -> Addition:
    """Add a later file as well. The result says what the two have done together."""
    if not (first.new | first.revised).any():
        second = add_events(first.dataset, source)
        added = np.zeros(len(second.new), np.int8)
    else:
        added = (first.new + 2 * first.revised).astype(np.int8)
        second = add_events(_with_marks(first.dataset, {ADDED_MARK: added}), source)
        added = second.dataset.preprocessor.dedup.marks[ADDED_MARK]
    dataset = _with_marks(second.dataset, {})
    new = second.new | (added == 1)
    return Addition(
        dataset=replace(dataset, findings=first.dataset.findings + dataset.findings),
        new=new,
        revised=~new & (second.revised | (added == 2)),
        known=first.known + second.known,
    )


def _with_marks(dataset: Dataset, added: dict[str, Array]) -> Dataset:
    """The dataset with these marks in place of `ADDED_MARK`."""
    dedup = dataset.preprocessor.dedup
    marks = {name: mark for name, mark in dedup.marks.items() if name != ADDED_MARK} | added
    return replace(dataset, preprocessor=replace(dataset.preprocessor, dedup=replace(dedup, marks=marks)))


def require_essential_columns(table: Table, schema: Schema) -> None:
    """Refuse a file without a column whose absence would change what its rows mean."""
    for name, purpose in schema.essential_columns.items():
        if name not in table.columns:
            column = schema.roles.shown(name)
            raise NextlikeError(f"{table.name} lacks {column}, so nothing says {purpose}. Add the column.")


def _refuse_renamed_column(table: Table, roles: Roles) -> None:
    """A later file may lack these columns. If it also has one that training did not, it has probably renamed one."""
    optional = [roles.label, roles.strength, roles.basket, roles.session]
    optional += [name for name in roles.status if not is_flag_column(name)]
    missing = [name for name in optional if name and name not in table.columns]
    unknown = [name.strip() for name in table.columns if name not in roles.columns]
    if missing and unknown:
        raise NextlikeError(
            f"{table.name} lacks the column {roles.shown(missing[0])}, and has {format_list(unknown)}, "
            f"which training did not. If that is the same column, name it {missing[0]}. "
            "If not, add an empty column of that name."
        )


def add_features(stored: Dataset, item_features: Source | None, user_features: Source | None) -> Dataset:
    """A row replaces its id's earlier features. Returns `stored` itself if the files hold nothing new."""
    dataset = stored
    if item_features is not None:
        dataset = overlay_item_features(dataset, _read_features(item_features, "item", dataset.preprocessor))
    if user_features is not None:
        dataset = _add_user_features(dataset, user_features)
    return dataset


def overlay_item_features(dataset: Dataset, later: LaterFeatures) -> Dataset:
    preprocessor = dataset.preprocessor
    side = later.side
    catalogue = preprocessor.catalogue.overlay(side.columns, side.title, later.has_row)
    fields = _overlay_fields(dataset.item_fields, later)
    if fields is dataset.item_fields and catalogue.equals(preprocessor.catalogue):
        return dataset
    preprocessor = replace(preprocessor, items=side.vocabulary, catalogue=catalogue)
    preprocessor, charge_findings = update_charges(preprocessor, dataset.events)
    return replace(
        dataset,
        preprocessor=preprocessor,
        item_fields=fields,
        findings=dataset.findings + side.findings + charge_findings,
    )


def _add_user_features(dataset: Dataset, source: Source) -> Dataset:
    preprocessor = dataset.preprocessor
    later = _read_features(source, "user", preprocessor)
    side = later.side
    earlier = dataset.user_fields[: len(preprocessor.users)]
    fields = _overlay_fields(earlier, later)
    if fields is earlier:
        return dataset
    events = shift_anonymous_users(dataset.events, len(preprocessor.users), len(side.vocabulary))
    return replace(
        dataset,
        preprocessor=replace(preprocessor, users=side.vocabulary),
        events=events,
        user_fields=pad_fields(fields, events.users),
        findings=dataset.findings + side.findings,
    )


def _read_features(source: Source, role: str, preprocessor: Preprocessor) -> LaterFeatures:
    """The features in a later "item" or "user" file."""
    id_column = getattr(preprocessor.schema.roles, role)
    encoder = preprocessor.schema.encoders.get(role)
    if id_column is None or (encoder is None and role == "user"):
        raise NextlikeError(f"This model has no place for {role} features. Fit it again with --{role}-features.")
    known = preprocessor.items if role == "item" else preprocessor.users
    try:
        table = read_later(source, preprocessor.schema)
    except NoRows:
        blank = Fields.blank(len(known), encoder.layout if encoder else None)
        rows, slots = blank.weights.shape
        return LaterFeatures(SideFeatures(known, blank), np.zeros(rows, bool), np.zeros(slots, bool))
    attributes = list(preprocessor.catalogue.attributes) if role == "item" else []
    forgotten = preprocessor.dedup.forgotten if role == "user" else None
    from_log = list_log_features(preprocessor.schema.roles) if role == "item" else []
    return read_later_side(table, role, id_column, known, encoder, attributes, forgotten, from_log)


def _overlay_fields(earlier: Fields, later: LaterFeatures) -> Fields:
    """The later cells where there are some, and else the earlier. Returns `earlier` itself if that changes nothing."""
    given = later.side.fields
    padded = pad_fields(earlier, len(given))
    is_given = later.has_row[:, None] & later.has_slot
    tokens = np.where(is_given, given.tokens, padded.tokens)
    weights = np.where(is_given, given.weights, padded.weights)
    fields = Fields(tokens, weights, earlier.layout)
    is_same = np.array_equal(fields.tokens, earlier.tokens) and np.array_equal(fields.weights, earlier.weights)
    return earlier if is_same else fields
