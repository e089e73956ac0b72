"""Fit a schema to a log, and read the log's events by it, a batch at a time."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.data_kind import LOG, TABLE
from nextlike.ingest.doubt import Doubt
from nextlike.ingest.features.encoder import FeatureEncoder
from nextlike.ingest.features.leaks import find_leaks
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.labels.guess import fit_like_rule
from nextlike.ingest.labels.rules import LikeRule
from nextlike.ingest.large.joining import BatchEvents, join_batches
from nextlike.ingest.like_report import describe_impressions, describe_likes, explain_missing_likes, has_both_labels
from nextlike.ingest.logs.batches import BatchedLog, RowBatch
from nextlike.ingest.logs.parsed import ParsedBatch, ParsedLog, find_time_span
from nextlike.ingest.logs.ratings import has_one_rating_a_pair
from nextlike.ingest.logs.reader import read_batch
from nextlike.ingest.options import Command, ReadOptions
from nextlike.ingest.roles.clock import Clock
from nextlike.ingest.roles.label_values import find_label_funnel
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.schema import Schema
from nextlike.parsing.columns import find_column
from nextlike.parsing.findings import Finding
from nextlike.parsing.table import Table
from nextlike.parsing.times import ORDERS
from nextlike.runtime.ordered_map import plain_thread_pool


class FittedLog(NamedTuple):
    schema: Schema
    parsed: ParsedLog
    findings: list[Finding]


def fit_and_read(log: BatchedLog, roles: Roles, command: Command, forgotten: ForgottenUsers) -> FittedLog:
    """Guess the time format, the like rule and the feature encoders, and read all rows by them."""
    options = command.options
    try:
        clock, sample_time = _fit_clock(log.sample, roles, command)
        rule = _fit_rule(log, roles, command)
    except Doubt as doubt:
        raise doubt.make_refusal(command, partial(_reads_well, log, roles)) from None
    sample_span = find_time_span(sample_time)
    if not (options.file_order or clock.columns):
        sample_time = None
    schema = Schema(roles, clock, rule, file_order=options.file_order, encoding=options.encoding, guests=log.guests)
    schema = replace(schema, one_rating_a_pair=has_one_rating_a_pair(log.sample.table, schema))

    schema, parsed, feature_findings = _read_log(log, schema, sample_time, options, forgotten)
    if roles.kind == TABLE:
        _require_learnable_table(log.outline, schema, parsed.events, feature_findings)
    like_findings = describe_likes(schema, parsed.events)
    if not has_both_labels(parsed.events):
        # There is no like to learn. That changes funnels and leaks, so the rows are read again.
        schema = replace(schema, has_like=False, rule=rule if rule and rule.form != "classes" else None)
        if rule:
            schema, parsed, feature_findings = _read_log(log, schema, sample_time, options, forgotten)
    elif rule and roles.kind == LOG:
        like_findings += describe_impressions(parsed.events)

    time_finding = _describe_time(schema, parsed.time_span if clock.columns else sample_span)
    row_findings = parsed.report.findings(log.outline, roles)
    return FittedLog(schema, parsed, [time_finding, *like_findings, *feature_findings, *row_findings])


def _fit_rule(log: BatchedLog, roles: Roles, command: Command) -> LikeRule | None:
    if not roles.label:
        return None
    labels, counts = log.count_labels()
    funnel = find_label_funnel(log.sample.table, roles, command.options.time_format) if roles.kind == LOG else None
    return fit_like_rule(labels, counts, roles.label, command, roles.kind, funnel)


def _reads_well(log: BatchedLog, roles: Roles, cured: Command) -> bool:
    """The trial of a command that a refusal would offer. A like rule that it gives must leave some rows unliked."""
    _fit_clock(log.sample, roles, cured)
    if roles.label and cured.options.strength_col == roles.label:
        return True
    rule = _fit_rule(log, roles, cured)
    if rule is None or cured.options.like is None:
        return True
    liked = rule.read(log.count_labels()[0]).liked
    return bool((liked == 0).any() and (liked == 1).any())


def _read_log(
    log: BatchedLog, schema: Schema, sample_time: Array | None, options: ReadOptions, forgotten: ForgottenUsers
) -> tuple[Schema, ParsedLog, list[Finding]]:
    """Read the sample, fit the feature encoders on it, and read the other batches."""
    sample = read_batch(log.sample, replace(schema, encoders={}), sample_time, forgotten=forgotten)
    schema, findings = _fit_encoders(sample, options)
    sample = sample.encode_features(schema)
    later_batches = log.later_batches()
    second = next(later_batches, None)
    if second is None:
        sample.report.require_rows(log.outline)
        return schema, ParsedLog.of(sample), findings

    def read(batch: RowBatch) -> BatchEvents:
        return BatchEvents.of(read_batch(batch, schema, batch.read_times(schema), forgotten=forgotten))

    with plain_thread_pool(pa.cpu_count()) as parallel_map:
        later = parallel_map(read, chain(iter([second]), later_batches))
        batches = chain(iter([BatchEvents.of(sample)]), later)
        del sample, second  # each batch is freed once it is joined
        parsed = join_batches(batches, log.outline, parallel_map)
    if schema.rule:
        parsed.report.notes = schema.rule.read(log.count_labels()[0]).findings
    return schema, parsed, findings


def _fit_clock(sample: RowBatch, roles: Roles, command: Command) -> tuple[Clock, Array | None]:
    """The clock, and the sample's times. The clock has no columns unless they give two different times."""
    if command.options.file_order:
        roles.time = []
        return Clock(), sample.row_times()
    if not roles.time:
        return Clock(), None
    try:
        clock = Clock.fit(sample.table, roles.time, command.options.time_format)
    except NextlikeError as error:
        cures = [{"time_format": order} for order in ORDERS if f"--time-format {order}" in str(error)]
        if not cures:
            raise
        advice = "Other cells fit neither, so correct those first"
        raise Doubt(str(error), cures, advice) from None
    time = clock.read(sample.table)
    times_vary = len(set(find_time_span(time))) == 2
    return clock if times_vary else Clock(), time


def _describe_time(schema: Schema, span: Array) -> Finding:
    roles, clock = schema.roles, schema.clock
    if schema.file_order:
        return Finding("time", "the order of the rows", "--file-order")
    if clock.columns:
        first, last = span.astype("datetime64[us]").astype("datetime64[D]")
        extent = f"from {first} to {last}" if clock.calendar else "as an order without dates"
        columns = " + ".join(map(roles.shown, roles.time))
        return Finding("time", f"{columns}, {extent}", "--time-col, --time-format")
    reason = "no time column"
    if roles.time:
        reason = f"all times in {roles.shown(*roles.time)} are {'equal' if len(span) else 'blank'}"
    return Finding("time", roles.kind.no_time_text.format(reason=reason), roles.kind.no_time_options)


def _fit_encoders(sample: ParsedBatch, options: ReadOptions) -> tuple[Schema, list[Finding]]:
    """The sample's schema with encoders for the context and the details."""
    roles = sample.schema.roles
    context, findings = _drop_leaks(sample, options)
    encoders = {}
    groups = [
        ("context", context, roles.kind.context_topic, ""),
        ("details", roles.details, "details", " (as history only)"),
    ]
    for group, columns, topic, remark in groups:
        if not columns:
            continue
        encoders[group] = FeatureEncoder.fit(
            sample.table,
            columns,
            rows=np.sort(sample.rows),
            text_model=options.text_model,
            time_format=options.time_format,
        )
        findings.append(Finding(topic, encoders[group].describe() + remark, "--ignore, --context"))
    return replace(sample.schema, encoders=encoders), findings


def _drop_leaks(sample: ParsedBatch, options: ReadOptions) -> tuple[list[str], list[Finding]]:
    """The context columns, less any that always gives the label away and that the user did not ask for."""
    table, roles = sample.table, sample.schema.roles
    asked_for = [find_column(table.columns, name) for name in options.context]
    label = np.full(len(table), -1, np.int8)
    label[sample.rows] = sample.events.label
    context = list(roles.context)
    findings = []
    for leak in find_leaks(table, roles.context, label):
        text = f"{roles.shown(leak.name)} gives the label away {leak.how}"
        if leak.perfect and leak.name not in asked_for:
            context.remove(leak.name)
            findings.append(Finding("leak", f"{text} in every row, and is left out", "--context"))
        else:
            text += f" in {leak.accuracy:.1%} of rows: check that it is known before the label is"
            findings.append(Finding("leak", text, "--ignore"))
    return context, findings


def _require_learnable_table(table: Table, schema: Schema, events: Events, findings: list[Finding]) -> None:
    """A log can still teach the next item. A table needs both labels, and something to learn them from."""
    if not has_both_labels(events):
        raise NextlikeError(
            f"In {table.name}, {explain_missing_likes(schema, events)}, so there is nothing to learn. "
            "Give rows of both kinds, or another --label-col or --like."
        )
    roles = schema.roles
    has_features = any(encoder.names for encoder in schema.encoders.values())
    if not (has_features or roles.user or roles.item):
        reasons = "".join(f" ({finding.text})" for finding in findings)
        raise NextlikeError(
            f"{table.name} has no column to learn {roles.shown(roles.label or '')} from{reasons}. "
            "Add columns that vary, or name one to keep with --context."
        )
