"""A log that is read a partition at a time, by the same reader as a small one."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.data.events import SECOND
from nextlike.data.fields import Array
from nextlike.io.cells.distinct import Distinct
from nextlike.io.cells.values import to_numpy
from nextlike.io.features.catalogue import most_frequent
from nextlike.io.forgotten import ForgottenUsers
from nextlike.io.large.partitions import Partitions
from nextlike.io.large.runs import Part, Runs
from nextlike.io.large.spill import ROW
from nextlike.io.large.tally import COUNT, Tally, tallied
from nextlike.io.ledger import Ledger
from nextlike.io.logs.account import Account
from nextlike.io.logs.contents import Contents, FirstLook, time_span
from nextlike.io.logs.lines import join_line_tables
from nextlike.io.logs.reader import LogReader
from nextlike.io.logs.roles import Roles
from nextlike.io.schema import Schema
from nextlike.io.table import Table
from nextlike.io.vocabulary import Vocabulary
from nextlike.lanes import lanes


class _Result(NamedTuple):
    part: Part
    account: Account
    fingerprint: Array
    lines: Array
    span: Array
    titles: pa.Table | None


class LargeLog:
    """Guesses are made on `sample`, the first partition: whole users, drawn from all over the log."""

    def __init__(self, pieces: Iterator[Table], roles: Roles, files: ExitStack) -> None:
        files.callback(pa.default_memory_pool().release_unused)  # training has no use for what Arrow would keep
        self._mapped = files.enter_context(lanes())
        self._partitions = Partitions(pieces, roles, self._mapped, files)
        self.guests = self._partitions.guests
        self.sample, _ = self._partitions.read(self._partitions.ranges[0])

    def labels(self) -> tuple[Table, Array]:
        """Each value of the label column once, and how often it occurs: a rare one may not be in the sample."""
        total = self._partitions.labels.total()
        return self._partitions.table(total), to_numpy(total[COUNT])

    def contents(self, schema: Schema, look: FirstLook, forgotten: ForgottenUsers) -> Contents:
        partitions, roles = self._partitions, schema.roles
        account, titles, fingerprints, spans = Account(), Tally(), [], [time_span(look.time)]
        line_tables = []
        with ExitStack() as files:
            runs = Runs(files)
            for result in self._mapped(lambda buckets: self._read(buckets, schema, forgotten), partitions.ranges):
                runs.add(result.part)
                account.add(result.account)
                fingerprints.append(result.fingerprint)
                line_tables.append(result.lines)
                spans.append(result.span)
                if result.titles is not None:
                    titles.add(result.titles)
            if schema.rule:
                account.notes = schema.rule.read(self.labels()[0]).findings
            account.require_rows(partitions.outline)
            store = runs.merged(self._mapped)
        users, items = look.reading.users.holding(store.users), look.reading.items.holding(store.items)
        prints = np.concatenate(fingerprints)
        whole_file = prints.sum(axis=0, keepdims=True) if len(prints) else prints
        ledger = Ledger(store.marks, whole_file, join_line_tables(line_tables))
        title = _commonest_titles(titles.total(), items) if roles.title else None
        findings = account.findings(partitions.outline, roles)
        return Contents(store.events, users, items, ledger, title, time_span(np.concatenate(spans)), findings)

    def _read(self, buckets: range, schema: Schema, forgotten: ForgottenUsers) -> _Result:
        table, row = self._partitions.read(buckets)
        time = row * SECOND if schema.file_order else schema.clock.read(table) if schema.clock.columns else None
        reader = LogReader(table, schema, time, forgotten)
        reading, rows = reader.read(Vocabulary(), Vocabulary())
        events = schema.with_fields(reading.events, table, rows)
        ledger = Ledger.of(table, schema, reading, rows)
        user_first, item_first = (row[each] for each in reader.first_rows())
        part = Part(events, ledger.marks, reading.users.texts, user_first, reading.items.texts, item_first)
        titles = None
        if schema.roles.title:
            item, title = reading.items.texts.take(events.item - 1), table.columns[schema.roles.title].take(rows)
            titles = tallied(pa.record_batch({"item": item, "title": title, ROW: row[rows]}), "item", "title")
        return _Result(part, reader.account.renumbered(row), ledger.files, ledger.lines, time_span(time), titles)


def _commonest_titles(pairs: pa.RecordBatch, items: Vocabulary) -> pa.Array:
    return most_frequent(Distinct.of(pairs["title"]), items.codes(pairs["item"]), len(items), to_numpy(pairs[COUNT]))
