"""The columns of a log that describe its items become item features, beside those of `--item-features`.

Where both have a column, the file's cells hold, and the log fills in the rest.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import NO_TIME, Events
from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.catalogue.catalogue import pad_texts
from nextlike.ingest.features.coders import Coder, NumberCoder
from nextlike.ingest.features.encoder import FeatureEncoder
from nextlike.ingest.features.guess import is_code
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.options import ReadOptions
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.side_files import fit_side_encoder
from nextlike.parsing.columns import find_column
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding, format_list
from nextlike.parsing.numbers import NumberStyle, read_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing, to_numpy

TOPIC = "item columns"
OPTIONS = "--ignore, --item-feature-col"
MIN_NUMBERS = 0.95  # the share of numbers in a column that makes its other cells mistakes
NO_FEATURES = FeatureEncoder((), {})


def fit_log_features(
    preprocessor: Preprocessor, fields: Fields, values: dict[str, pa.Array], log_items: int, options: ReadOptions
) -> tuple[Preprocessor, Fields, list[Finding]]:
    """Add the training log's item columns to the item features.

    Args:
        preprocessor: With what `--item-features` gave, if anything.
        fields: That file's features, a row for each item code.
        values: For each of the log's item columns, a cell for each code of the log's items.
        log_items: How many codes those are.
        options: For the text model and the time format.
    """
    if not values:
        return preprocessor, fields, []
    schema = preprocessor.schema
    attributes = preprocessor.catalogue.attributes
    shared = [name for name in values if find_column(attributes, schema.roles.shown(name))]
    roles = replace(schema.roles, shared_item_columns=shared)
    own = {roles.shown(name): _blank_stray_text(name, values[name][1:]) for name in values if name not in shared}
    table = _tabulate(own, preprocessor, np.arange(1, log_items))
    added, findings = _fit_encoder(table, options)

    from_file = schema.encoders.get("item", NO_FEATURES)
    encoder = FeatureEncoder(from_file.columns + added.columns, from_file.left_out | added.left_out)
    new_slots = ((0, 0), (0, sum(added.layout.slots)))
    fields = Fields(np.pad(fields.tokens, new_slots), np.pad(fields.weights, new_slots), encoder.layout)
    schema = replace(schema, roles=roles, encoders=schema.encoders | {"item": encoder})

    is_new = np.zeros(len(fields), bool)
    is_new[1:log_items] = True
    preprocessor, fields = _merge_values(replace(preprocessor, schema=schema), fields, values, is_new, is_new)
    if shared:
        findings.append(Finding(TOPIC, f"{roles.shown(*shared)}: where --item-features has no value", OPTIONS))
    return preprocessor, fields, findings


def update_log_features(
    preprocessor: Preprocessor, fields: Fields, parsed: ParsedBatch, stored: Events
) -> tuple[Preprocessor, Fields]:
    """Take the item columns of a later log. An item keeps its values if the model has later events of it.

    Args:
        preprocessor: With the later log's items.
        fields: A row for each of its item codes.
        parsed: The later log.
        stored: The events that the model had.
    """
    values = parsed.choose_item_values()
    if not values:
        return preprocessor, fields
    earlier, had_events = _find_last_times(stored, len(fields))
    later, has_events = _find_last_times(parsed.events, len(fields))
    is_current = later >= earlier if preprocessor.schema.tells_by_time else has_events
    return _merge_values(preprocessor, fields, values, has_events & ~had_events, is_current)


def list_log_features(roles: Roles) -> list[str]:
    """The item features that came from the log alone, which a later `--item-features` therefore need not have."""
    return [roles.shown(name) for name in roles.item_columns if name not in roles.shared_item_columns]


def _find_last_times(events: Events, items: int) -> tuple[Array, Array]:
    """For each item, the time of its last event, and whether it has any."""
    last = np.full(items, NO_TIME)
    has_events = np.zeros(items, bool)
    for _, block in events.blocks():
        np.maximum.at(last, block.item, block.time)
        has_events[block.item] = True
    return last, has_events


def _fit_encoder(table: Table, options: ReadOptions) -> tuple[FeatureEncoder, list[Finding]]:
    """Nobody asked for these columns, so one that cannot be read is left out, and stops nothing."""
    try:
        encoder, left_out = fit_side_encoder(table, list(table.columns), "item", options)
    except NextlikeError:
        unreadable = [name for name in table.columns if not _can_fit(table, name, options)]
        readable = [name for name in table.columns if name not in unreadable]
        encoder, left_out = fit_side_encoder(table, readable, "item", options)
        left_out |= dict.fromkeys(unreadable, "unreadable")
    findings = []
    if encoder.columns or encoder.left_out:
        findings.append(Finding(TOPIC, f"one value an item, so item features: {encoder.describe()}", OPTIONS))
    for reason in dict.fromkeys(left_out.values()):
        columns = format_list(name for name in left_out if left_out[name] == reason)
        findings.append(Finding(TOPIC, f"for --where only, as {reason}: {columns}"))
    return encoder, findings


def _can_fit(table: Table, name: str, options: ReadOptions) -> bool:
    try:
        FeatureEncoder.fit(table, [name], time_format=options.time_format, vectors=True)
    except NextlikeError:
        return False
    return True


def _merge_values(
    preprocessor: Preprocessor, fields: Fields, values: dict[str, pa.Array], is_new: Array, is_current: Array
) -> tuple[Preprocessor, Fields]:
    """Put the `values` in the catalogue, and encode those that changed.

    Args:
        preprocessor: Its item encoder has a place for the columns that are features.
        fields: A row for each item code.
        values: By the log's names of the columns.
        is_new: Which items are met for the first time, so that even a blank cell of theirs is encoded.
        is_current: Which items' values may replace stored ones. The others only fill blanks.
    """
    roles = preprocessor.schema.roles
    encoder = preprocessor.schema.encoders["item"]
    coders = {column.name: column.coder for column in encoder.columns}
    attributes = dict(preprocessor.catalogue.attributes)
    tokens, weights = fields.tokens.copy(), fields.weights.copy()
    for log_name, cells in values.items():
        is_shared = log_name in roles.shared_item_columns
        name = find_column(attributes, roles.shown(log_name)) if is_shared else None
        name = name or roles.shown(log_name)
        stored = pad_texts(attributes.get(name), len(fields))
        cells = pad_texts(cells, len(fields))
        may_change = to_numpy(blank_missing(stored).is_null()) | (is_current & (not is_shared))
        differs = to_numpy(pc.not_equal(cells, stored).fill_null(True)) & to_numpy(cells.is_valid())
        changes = may_change & differs
        attributes[name] = pc.if_else(changes, cells, stored)
        if name in coders:
            items = np.flatnonzero(changes | is_new)
            readable = _keep_readable(attributes[name].take(items), coders[name])
            encoded = encoder.encode(_tabulate({name: readable}, preprocessor, items), optional=encoder.names)
            slots = encoder.mark_slots([name])
            tokens[np.ix_(items, slots)] = encoded.tokens[:, slots]
            weights[np.ix_(items, slots)] = encoded.weights[:, slots]
    catalogue = replace(preprocessor.catalogue, attributes=attributes)
    return replace(preprocessor, catalogue=catalogue), Fields(tokens, weights, fields.layout)


def _tabulate(columns: dict[str, pa.Array], preprocessor: Preprocessor, items: Array) -> Table:
    """The `columns` have a cell for each of the `items`."""
    ids = preprocessor.items.texts
    return Table("the log", columns, True, lambda row: f"item {ids[items[row] - 1]}")


def _keep_readable(cells: pa.Array, coder: Coder) -> pa.Array:
    if not isinstance(coder, NumberCoder):
        return cells
    return pc.if_else(_mark_numbers(Distinct.of(cells)), cells, None)


def _blank_stray_text(name: str, cells: pa.Array) -> pa.Array:
    """A few prices "on request" are missing values."""
    distinct = Distinct.of(cells)
    is_number = _mark_numbers(distinct)
    is_mostly_numbers = is_number.sum() >= min(MIN_NUMBERS * distinct.counts.sum(), distinct.counts.sum() - 1)
    if not is_number.any() or not is_mostly_numbers or is_code(name, distinct.values):
        return cells
    return pc.if_else(is_number, cells, None)


def _mark_numbers(cells: Distinct) -> Array:
    numbers, _ = read_numbers(cells.values, earlier=NumberStyle.COMMA_GROUPS)  # the style settles only their values
    return cells.spread(~np.isnan(numbers), False)
