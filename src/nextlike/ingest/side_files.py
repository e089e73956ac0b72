"""Files of item or user features: joined to the log's ids."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.features.encoder import FeatureEncoder
from nextlike.ingest.features.personal import is_contact_column, is_personal_number
from nextlike.ingest.features.pooling import pooled
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.hashing import hash_texts
from nextlike.ingest.options import ReadOptions
from nextlike.ingest.vocabulary import Vocabulary, distinct_ids
from nextlike.parsing import names
from nextlike.parsing.columns import columns_of, find_column, is_link, is_mostly_distinct, is_row_number, sample
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding, about_rows, file_notes, listed
from nextlike.parsing.groups import firsts, groups
from nextlike.parsing.numbers import is_numeric
from nextlike.parsing.table import Table

_SPELLINGS = {"item": names.ITEM, "user": names.USER}


@dataclass(frozen=True)
class SideFeatures:
    vocabulary: Vocabulary  # extended by the ids that only this file has
    fields: Fields  # one row a code
    columns: dict[str, pa.Array] = field(default_factory=dict)  # one entry a code
    title: str | None = None
    findings: list[Finding] = field(default_factory=list)
    encoder: FeatureEncoder | None = None


def read_side(
    table: Table | None,
    role: str,
    log_column: str | None,
    known: Vocabulary,
    ignored: list[str],
    options: ReadOptions,
    forgotten: ForgottenUsers | None = None,
) -> SideFeatures:
    if table is None:
        return SideFeatures(known, Fields.blank(len(known)))
    topic, option = f"{role} features", f"--{role}-features"
    if log_column is None:
        raise NextlikeError(f"{option} needs a column of {role}s to join on. Name it with --{role}-col.")
    key = id_column(table, role, log_column, known)
    if key is None:
        raise NextlikeError(
            f"No id in {table.name} matches the log's {role}s, which are written like "
            f"{listed(known.texts[:3].to_pylist())}. {columns_of(table)} "
            f"Give {option} a file that has these ids in a column named {log_column if table.has_header else role}."
        )
    table, vocabulary, codes, findings = _one_row_an_id(table, key, role, known, forgotten)
    usable = [name for name in table.columns if name != key and name not in ignored]
    reasons = {name: _reason_to_leave_out(table, name, role) for name in usable}
    features = [name for name in usable if not reasons[name]]
    encoder = FeatureEncoder.fit(table, features, text_model=options.text_model, time_format=options.time_format)
    covered = f"{(codes < len(known)).sum():,} of {len(known) - 1:,} {role}s"
    covered += f", and {len(vocabulary) - len(known):,} more" if len(vocabulary) > len(known) else ""
    findings.append(Finding(topic, f"{table.name} by {key} covers {covered}: {encoder.describe()}", "--ignore"))
    for reason in dict.fromkeys(filter(None, reasons.values())):
        left_out = listed(name for name in usable if reasons[name] == reason)
        findings.append(Finding(topic, f"left out, as {reason}: {left_out}"))
    shown = {name: name for name in usable if reasons[name] != "links"}
    return replace(_by_code(table, vocabulary, codes, encoder, shown), findings=findings)


def read_later_side(
    table: Table,
    role: str,
    log_column: str,
    known: Vocabulary,
    encoder: FeatureEncoder | None,
    shown: list[str],
    forgotten: ForgottenUsers | None = None,
) -> tuple[SideFeatures, Array]:
    """Read by the stored encoder, with the columns `shown` before. Also returns which codes the file has a row for."""
    used = [find_column(table.columns, name) for name in (*shown, *(encoder.names if encoder else ()))]
    rest = replace(table, columns={name: column for name, column in table.columns.items() if name not in used})
    # A file of new ids alone matches nothing, so then a name has to do.
    named = _id_names(rest, role, log_column) if table.has_header else list(rest.columns)
    if not rest.columns or (key := id_column(rest, role, log_column, known) or next(iter(named), None)) is None:
        raise NextlikeError(f"No column of {table.name} holds {role} ids. {columns_of(table)} Name one `{role}`.")
    table, vocabulary, codes, findings = _one_row_an_id(table, key, role, known, forgotten)
    columns = {name: found for name in shown if (found := find_column(table.columns, name))}
    if encoder is None:
        columns |= {name: name for name in rest.columns if name != key and not is_link(sample(table.columns[name]))}
        text = f"the model was fitted without {role} features, so {table.name} serves for titles and --where only"
        findings.append(Finding(f"{role} features", text))
    side = _by_code(table, vocabulary, codes, encoder or FeatureEncoder((), {}), columns)
    return replace(side, findings=findings), np.bincount(codes, minlength=len(vocabulary)) > 0


def _one_row_an_id(
    table: Table, key: str, role: str, known: Vocabulary, forgotten: ForgottenUsers | None
) -> tuple[Table, Vocabulary, Array, list[Finding]]:
    ids, topic = distinct_ids(table.columns[key]), f"{role} features"
    if forgotten:  # their features stay out until they have events again
        is_out = forgotten.lists(hash_texts(ids.values)) & (known.codes(ids.values) == UNKNOWN)
        rows = np.flatnonzero(~ids.spread(is_out, False))
        table, ids = table.only(rows), ids.among(rows)
    vocabulary = known.extended(ids.values)
    codes = ids.spread(vocabulary.codes(ids.values), UNKNOWN)
    blank = codes == UNKNOWN
    repeated = ~firsts(groups(codes)) & ~blank
    findings = file_notes(table)
    findings += about_rows(topic, table, np.flatnonzero(blank), f"of {table.name} skipped for having no {role}")
    findings += about_rows(
        topic, table, np.flatnonzero(repeated), f"of {table.name} pooled with an earlier row of the same {role}"
    )
    table, codes = pooled(table.only(np.flatnonzero(~blank)), codes[~blank])
    return table, vocabulary, codes, findings


def _by_code(
    table: Table, vocabulary: Vocabulary, codes: Array, encoder: FeatureEncoder, shown: dict[str, str]
) -> SideFeatures:
    """`shown` gives the table's name for each column that is kept as text."""
    row_of = np.full(len(vocabulary), -1)
    row_of[codes] = np.arange(len(codes))
    fields = Fields.concatenate([encoder.encode(table), Fields.blank(1, encoder.layout)])[row_of]
    index = pa.array(row_of, mask=row_of < 0)
    kept = replace(table, columns={ours: table.columns[name] for ours, name in shown.items()})
    columns = {name: column.take(index) for name, column in kept.columns.items()}
    return SideFeatures(vocabulary, fields, columns, _title_column(kept, list(columns)), encoder=encoder)


def _id_names(table: Table, role: str, log_column: str) -> list[str]:
    same = find_column(table.columns, log_column) if table.has_header else None
    return [*filter(None, [same]), *_SPELLINGS[role].among(table.columns), *filter(names.is_id_name, table.columns)]


def id_column(table: Table, role: str, log_column: str, known: Vocabulary) -> str | None:
    """The column that holds the log's ids. Names come first, since any small integers overlap with integer ids."""
    found = {name: _known_count(table.columns[name], known) for name in _id_names(table, role, log_column)}
    if most := max(found.values(), default=0):
        return next(name for name, count in found.items() if 2 * count > most)
    for name in [] if table.has_header and find_column(table.columns, log_column) else table.columns:
        if 2 * _known_count(table.columns[name], known) >= min(len(table), len(known) - 1) or (
            name == "1" and _known_count(table.columns[name], known)
        ):
            return name
    return None


def _known_count(column: pa.Array, known: Vocabulary) -> int:
    codes: Array = known.codes(column.unique())
    return int(np.count_nonzero(codes))


def _reason_to_leave_out(table: Table, name: str, role: str) -> str | None:
    if role == "user" and (is_contact_column(table, name) or is_personal_number(table, name, np.arange(len(table)))):
        return "contact details"
    cells = sample(table.columns[name])
    if is_link(cells):
        return "links"
    if names.is_statistic_name(name) and is_numeric(cells.values):
        return "statistics of the ratings, which would give them away"
    if is_row_number(table, name) or (names.is_id_name(name) and is_mostly_distinct(Distinct.of(table.columns[name]))):
        return "other ids"
    return None


def _title_column(table: Table, columns: list[str]) -> str | None:
    if table.has_header:
        return next(iter(names.TITLE.among(columns)), None)
    cells = {name: sample(table.columns[name]) for name in columns}
    return next(
        (name for name, each in cells.items() if is_mostly_distinct(each) and not is_numeric(each.values)), None
    )
