"""A log that is read a partition at a time, by the same reader as a small one."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.events import SECOND
from nextlike.data.fields import Array
from nextlike.ingest.catalogue.catalogue import most_frequent
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.large.partitions import Partitions
from nextlike.ingest.large.runs import Part, Runs
from nextlike.ingest.large.spill import ROW
from nextlike.ingest.large.tally import COUNT, Tally, tallied
from nextlike.ingest.logs.contents import Contents, FirstLook, time_span
from nextlike.ingest.logs.dedup import DedupIndex
from nextlike.ingest.logs.lines import join_line_tables
from nextlike.ingest.logs.reader import LogReader
from nextlike.ingest.logs.report import IngestReport
from nextlike.ingest.roles.roles import Roles
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.table import Table
from nextlike.parsing.values import to_numpy
from nextlike.runtime.thread_pool import thread_pool


class _Result(NamedTuple):
    part: Part
    report: IngestReport
    fingerprint: Array
    lines: Array
    span: Array
    titles: pa.Table | None


class LargeLog:
    """Guesses are made on `sample`, the first partition: whole users, drawn from all over the log."""

    def __init__(self, pieces: Iterator[Table], roles: Roles, files: ExitStack) -> None:
        files.callback(pa.default_memory_pool().release_unused)  # training has no use for what Arrow would keep
        self._mapped = files.enter_context(thread_pool())
        self._partitions = Partitions(pieces, roles, self._mapped, files)
        self.guests = self._partitions.guests
        self.sample, _ = self._partitions.read(self._partitions.ranges[0])

    def labels(self) -> tuple[Table, Array]:
        """Each value of the label column once, and how often it occurs: a rare one may not be in the sample."""
        total = self._partitions.labels.total()
        return self._partitions.table(total), to_numpy(total[COUNT])

    def contents(self, schema: Schema, look: FirstLook, forgotten: ForgottenUsers) -> Contents:
        partitions, roles = self._partitions, schema.roles
        report, titles, fingerprints, spans = IngestReport(), Tally(), [], [time_span(look.time)]
        line_tables = []
        with ExitStack() as files:
            runs = Runs(files)
            for result in self._mapped(lambda buckets: self._read(buckets, schema, forgotten), partitions.ranges):
                runs.add(result.part)
                report.add(result.report)
                fingerprints.append(result.fingerprint)
                line_tables.append(result.lines)
                spans.append(result.span)
                if result.titles is not None:
                    titles.add(result.titles)
            if schema.rule:
                report.notes = schema.rule.read(self.labels()[0]).findings
            report.require_rows(partitions.outline)
            store = runs.merged(self._mapped)
        users, items = look.reading.users.holding(store.users), look.reading.items.holding(store.items)
        prints = np.concatenate(fingerprints)
        whole_file = prints.sum(axis=0, keepdims=True) if len(prints) else prints
        dedup = DedupIndex(store.marks, whole_file, join_line_tables(line_tables))
        title = _commonest_titles(titles.total(), items) if roles.title else None
        findings = report.findings(partitions.outline, roles)
        return Contents(store.events, users, items, dedup, title, time_span(np.concatenate(spans)), findings)

    def _read(self, buckets: range, schema: Schema, forgotten: ForgottenUsers) -> _Result:
        table, row = self._partitions.read(buckets)
        time = row * SECOND if schema.file_order else schema.clock.read(table) if schema.clock.columns else None
        reader = LogReader(table, schema, time, forgotten)
        reading, rows = reader.read(Vocabulary(), Vocabulary())
        events = schema.with_fields(reading.events, table, rows)
        dedup = DedupIndex.of(table, schema, reading, rows)
        user_first, item_first = (row[each] for each in reader.first_rows())
        part = Part(events, dedup.marks, reading.users.texts, user_first, reading.items.texts, item_first)
        titles = None
        if schema.roles.title:
            item, title = reading.items.texts.take(events.item - 1), table.columns[schema.roles.title].take(rows)
            titles = tallied(pa.record_batch({"item": item, "title": title, ROW: row[rows]}), "item", "title")
        return _Result(part, reader.report.renumbered(row), dedup.files, dedup.lines, time_span(time), titles)


def _commonest_titles(pairs: pa.RecordBatch, items: Vocabulary) -> pa.Array:
    return most_frequent(Distinct.of(pairs["title"]), items.codes(pairs["item"]), len(items), to_numpy(pairs[COUNT]))
