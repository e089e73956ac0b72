"""Files of item or user features, joined to the log's ids. Here `role` is "item" or "user"."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.features.coders import ListCoder, NumberCoder
from nextlike.ingest.features.encoder import FeatureEncoder
from nextlike.ingest.features.guess import is_token_list
from nextlike.ingest.features.personal import is_contact_column, is_personal_number
from nextlike.ingest.features.pooling import pool_rows
from nextlike.ingest.features.vectors import VectorCoder, join_numbered_columns
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.hashing import hash_texts
from nextlike.ingest.options import ReadOptions
from nextlike.ingest.vocabulary import Vocabulary, distinct_ids
from nextlike.parsing import names
from nextlike.parsing.columns import (
    describe_columns,
    find_column,
    is_link,
    is_mostly_distinct,
    is_row_number,
    sample_values,
)
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding, format_list, report_file_notes, report_rows
from nextlike.parsing.groups import mark_firsts, number_groups
from nextlike.parsing.numbers import is_numeric
from nextlike.parsing.table import Table

_USUAL_NAMES = {"item": names.ITEM, "user": names.USER}


@dataclass(frozen=True)
class SideFeatures:
    vocabulary: Vocabulary  # extended by the ids that only this file has
    fields: Fields  # a row for each code
    columns: dict[str, pa.Array] = field(default_factory=dict)  # as text, with an entry for each code
    title: str | None = None  # which of the `columns` holds titles
    findings: list[Finding] = field(default_factory=list)
    encoder: FeatureEncoder | None = None


class LaterFeatures(NamedTuple):
    side: SideFeatures
    has_row: Array  # which codes the file has a row for
    has_slot: Array  # which slots of the fields it has a column for


class _JoinedRows(NamedTuple):
    table: Table  # one row for each id
    codes: Array  # of each row
    vocabulary: Vocabulary
    findings: list[Finding]


def read_side(
    table: Table | None,
    role: str,
    log_column: str | None,
    known: Vocabulary,
    ignored: list[str],
    options: ReadOptions,
    forgotten: ForgottenUsers | None = None,
) -> SideFeatures:
    """Join a feature file to the training log, and fit an encoder to its columns.

    Args:
        table: The file, or None if none was given.
        role: "item" or "user".
        log_column: The name of the log's column of those ids.
        known: The log's ids.
        ignored: The file's columns that `--ignore` names.
        options: For the text model and the time format.
        forgotten: Users whose rows are left out, unless they are in the log again.
    """
    if table is None:
        return SideFeatures(known, Fields.blank(len(known)))
    topic, option = f"{role} features", f"--{role}-features"
    if log_column is None:
        raise NextlikeError(f"{option} needs a column of {role}s to join on. Name it with --{role}-col.")
    key = find_id_column(table, role, log_column, known)
    if key is None:
        raise NextlikeError(
            f"No id in {table.name} matches the log's {role}s, which are written like "
            f"{format_list(known.texts[:3].to_pylist())}. {describe_columns(table)} "
            f"Give {option} a file that has these ids in a column named {log_column if table.has_header else role}."
        )
    table = _separate_tokens(table, unchanged=[key])
    table = join_numbered_columns(table, [name for name in table.columns if name != key and name not in ignored])
    rows = _join_rows(table, key, role, known, forgotten)
    usable = [name for name in table.columns if name != key and name not in ignored]
    encoder, reasons = fit_side_encoder(rows.table, usable, role, options)

    coverage = f"{(rows.codes < len(known)).sum():,} of {len(known) - 1:,} {role}s"
    if len(rows.vocabulary) > len(known):
        coverage += f", and {len(rows.vocabulary) - len(known):,} more"
    findings = [Finding(topic, f"{table.name} by {key} covers {coverage}: {encoder.describe()}", "--ignore")]
    for reason in dict.fromkeys(reasons.values()):
        left_out = format_list(name for name in reasons if reasons[name] == reason)
        findings.append(Finding(topic, f"left out, as {reason}: {left_out}"))
    vectors = [name for name, kind in encoder.kinds.items() if kind == VectorCoder.kind]  # too long to keep as text
    attributes = {name: name for name in usable if reasons.get(name) != "links" and name not in vectors}
    return _arrange_by_code(rows, encoder, attributes, findings)


def fit_side_encoder(
    table: Table, columns: list[str], role: str, options: ReadOptions
) -> tuple[FeatureEncoder, dict[str, str]]:
    """An encoder of those `columns` that can be features, and why each other one cannot. `table` has a row an id."""
    reasons = {}
    for name in columns:
        reason = _find_reason_to_leave_out(table, name, role)
        if reason:
            reasons[name] = reason
    features = [name for name in columns if name not in reasons]
    encoder = FeatureEncoder.fit(
        table, features, text_model=options.text_model, time_format=options.time_format, vectors=True
    )
    return encoder, reasons


def read_later_side(
    table: Table,
    role: str,
    log_column: str,
    known: Vocabulary,
    encoder: FeatureEncoder | None,
    stored_attributes: list[str],
    forgotten: ForgottenUsers | None = None,
    from_log: Collection[str] = (),
) -> LaterFeatures:
    """Read an update's feature file by the stored `encoder`.

    `stored_attributes` are the columns that the model keeps as text. The features `from_log` came from the training
    log, so the file need not have them. The other arguments are those of `read_side`.
    """
    encoded_names = encoder.names if encoder else []
    not_lists = [name for name, kind in encoder.kinds.items() if kind != ListCoder.kind] if encoder else []
    table = _separate_tokens(table, unchanged=not_lists)
    table = join_numbered_columns(table, list(table.columns), known=encoded_names)
    used = [find_column(table.columns, name) for name in stored_attributes + encoded_names]
    rest = replace(table, columns={name: column for name, column in table.columns.items() if name not in used})
    key = _find_later_id_column(rest, role, log_column, known)
    if key is None:
        raise NextlikeError(f"No column of {table.name} holds {role} ids. {describe_columns(table)} Name one `{role}`.")
    amounts = [name for name, kind in encoder.kinds.items() if kind == NumberCoder.kind] if encoder else []
    rows = _join_rows(table, key, role, known, forgotten, amounts)
    later_names = {name: find_column(table.columns, name) for name in stored_attributes}
    attributes = {name: later for name, later in later_names.items() if later}
    findings = []
    given = [name for name in encoded_names if name not in from_log or find_column(table.columns, name)]
    only_from_log = bool(from_log) and set(encoded_names) <= set(from_log)
    if encoder is None or only_from_log:
        for name in rest.columns:
            if name != key and not is_link(sample_values(rows.table.columns[name])):
                attributes[name] = name
    unused = [name for name in attributes if name not in stored_attributes]
    if encoder is None:
        text = f"the model was fitted without {role} features, so {table.name} serves for titles and --where only"
        findings.append(Finding(f"{role} features", text))
    elif unused:
        text = f"the model was fitted without {format_list(unused)}, which will serve for titles and --where only"
        findings.append(Finding(f"{role} features", text))
    encoder = encoder or FeatureEncoder((), {})
    side = _arrange_by_code(rows, encoder, attributes, findings, optional=from_log)
    has_row = np.bincount(rows.codes, minlength=len(rows.vocabulary)) > 0
    return LaterFeatures(side, has_row, encoder.mark_slots(given))


def _separate_tokens(table: Table, unchanged: Collection[str]) -> Table:
    """Write `Action Western` as `Action|Western`, so that features, filters and rules all see a list."""
    listed = [name for name in table.columns if is_token_list(name) and name not in unchanged]
    separated = {name: pc.replace_substring_regex(table.columns[name], " +", "|") for name in listed}
    return replace(table, columns=table.columns | separated)


def find_id_column(table: Table, role: str, log_column: str, known: Vocabulary) -> str | None:
    """The column that holds the `known` ids. Names come first, since any small integers overlap with integer ids."""
    overlaps = {name: _count_known(table.columns[name], known) for name in _list_id_names(table, role, log_column)}
    best_overlap = max(overlaps.values(), default=0)
    if best_overlap:
        return next(name for name, overlap in overlaps.items() if overlap > best_overlap / 2)
    if table.has_header and find_column(table.columns, log_column):
        return None  # the right column is there, with the wrong ids
    for name, column in table.columns.items():
        overlap = _count_known(column, known)
        is_first_unnamed = name == "1"
        if 2 * overlap >= min(len(table), len(known) - 1) or (is_first_unnamed and overlap):
            return name
    return None


def _find_later_id_column(table: Table, role: str, log_column: str, known: Vocabulary) -> str | None:
    """A file of new ids alone matches nothing, so then a name or the first place has to do."""
    if not table.columns:
        return None
    named = _list_id_names(table, role, log_column) if table.has_header else list(table.columns)
    return find_id_column(table, role, log_column, known) or next(iter(named), None)


def _list_id_names(table: Table, role: str, log_column: str) -> list[str]:
    """The columns that are named like ids, likeliest first."""
    namesake = find_column(table.columns, log_column) if table.has_header else None
    found = [namesake] if namesake else []
    return found + _USUAL_NAMES[role].among(table.columns) + list(filter(names.is_id_name, table.columns))


def _count_known(column: pa.Array, known: Vocabulary) -> int:
    return int(np.count_nonzero(known.codes(column.unique())))


def _join_rows(
    table: Table,
    key: str,
    role: str,
    known: Vocabulary,
    forgotten: ForgottenUsers | None,
    amounts: Collection[str] = (),
) -> _JoinedRows:
    """Give each row the code of its id in the `key` column, and pool the rows of one id."""
    ids = distinct_ids(table.columns[key])
    if forgotten:  # their features stay out until they have events again
        is_forgotten = forgotten.includes(hash_texts(ids.values)) & (known.codes(ids.values) == UNKNOWN)
        rows = np.flatnonzero(~ids.spread(is_forgotten, False))
        table, ids = table.only(rows), ids.among(rows)
    vocabulary = known.extended(ids.values)
    codes = ids.spread(vocabulary.codes(ids.values), UNKNOWN)
    has_id = codes != UNKNOWN
    blank = np.flatnonzero(~has_id)
    repeated = np.flatnonzero(has_id & ~mark_firsts(number_groups(codes)))
    topic = f"{role} features"
    findings = report_file_notes(table)
    findings += report_rows(topic, table, blank, f"of {table.name} skipped for having no {role}")
    findings += report_rows(topic, table, repeated, f"of {table.name} pooled with an earlier row of the same {role}")
    table, codes = pool_rows(table.only(np.flatnonzero(has_id)), codes[has_id], amounts)
    return _JoinedRows(table, codes, vocabulary, findings)


def _arrange_by_code(
    rows: _JoinedRows,
    encoder: FeatureEncoder,
    attributes: dict[str, str],
    findings: list[Finding],
    optional: Collection[str] = (),
) -> SideFeatures:
    """`attributes` maps each column to keep as text to its name in the file. The file may lack `optional` features."""
    row_of_code = np.full(len(rows.vocabulary), -1)
    row_of_code[rows.codes] = np.arange(len(rows.codes))
    with_blank_last = Fields.concatenate(
        [encoder.encode(rows.table, optional=optional), Fields.blank(1, encoder.layout)]
    )
    texts = {name: rows.table.columns[name_in_file] for name, name_in_file in attributes.items()}
    index = pa.array(row_of_code, mask=row_of_code < 0)
    return SideFeatures(
        vocabulary=rows.vocabulary,
        fields=with_blank_last[row_of_code],
        columns={name: column.take(index) for name, column in texts.items()},
        title=_find_title_column(texts, has_header=rows.table.has_header),
        findings=rows.findings + findings,
        encoder=encoder,
    )


def _find_reason_to_leave_out(table: Table, name: str, role: str) -> str | None:
    if role == "user" and (is_contact_column(table, name) or is_personal_number(table, name, np.arange(len(table)))):
        return "contact details"
    cells = sample_values(table.columns[name])
    if is_link(cells):
        return "links"
    if names.is_statistic_name(name) and is_numeric(cells.values):
        return "statistics of the ratings, which would give them away"
    if is_row_number(table, name) or (names.is_id_name(name) and is_mostly_distinct(Distinct.of(table.columns[name]))):
        return "other ids"
    return None


def _find_title_column(columns: dict[str, pa.Array], *, has_header: bool) -> str | None:
    if has_header:
        return next(iter(names.TITLE.among(columns)), None)
    for name, column in columns.items():
        cells = sample_values(column)
        if is_mostly_distinct(cells) and not is_numeric(cells.values):
            return name
    return None
