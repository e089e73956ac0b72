"""Join the events of several batches into those that reading the log whole would give.

Each batch comes in codes of its own. The whole log numbers users and items in order of first appearance, and the
anonymous users after the named ones.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import Events, spans
from nextlike.data.fields import Array, Fields
from nextlike.ingest.catalogue.catalogue import find_commonest_texts
from nextlike.ingest.large.column_file import ColumnFiles
from nextlike.ingest.logs.dedup import DedupIndex
from nextlike.ingest.logs.item_values import LatestValues
from nextlike.ingest.logs.lines import join_line_tables
from nextlike.ingest.logs.parsed import ParsedBatch, ParsedLog, find_time_span
from nextlike.ingest.logs.report import IngestReport
from nextlike.ingest.packing import Arrays, nested, unnested
from nextlike.ingest.vocabulary import Vocabulary, distinct_ids
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.groups import argsort_by
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import to_numpy
from nextlike.runtime.ordered_map import Map
from nextlike.sources import pieces

_FIELD_GROUPS = ("context", "details")


@dataclass(frozen=True)
class BatchEvents:
    """What the join needs of a `ParsedBatch`. It holds none of the rows' text."""

    events: Events
    dedup: DedupIndex
    user_ids: pa.Array  # of the named users, from code 1
    item_ids: pa.Array
    first_user_rows: Array  # from code 1
    first_item_rows: Array
    title_counts: pa.Table | None
    item_values: dict[str, LatestValues]
    time_span: Array
    report: IngestReport

    @classmethod
    def of(cls, parsed: ParsedBatch) -> Self:
        return cls(
            events=parsed.events,
            dedup=parsed.build_dedup_index(),
            user_ids=parsed.users.texts,
            item_ids=parsed.items.texts,
            first_user_rows=parsed.first_user_rows[1:],
            first_item_rows=parsed.first_item_rows[1:],
            title_counts=_count_titles(parsed),
            item_values=parsed.read_item_values(),
            time_span=parsed.time_span,
            report=parsed.report.renumber(parsed.batch.row_numbers),
        )


def join_batches(batches: Iterable[BatchEvents], outline: Table, parallel_map: Map) -> ParsedLog:
    """The whole log's events, memory-mapped. Refuses a log of which no row is left."""
    with closing(ColumnFiles()) as unordered, closing(ColumnFiles()) as ordered:
        joiner = _Joiner(unordered)
        for batch in batches:
            joiner.add(batch)
        joiner.report.require_rows(outline)
        return joiner.finish(ordered, parallel_map)


class _Joiner:
    """Appends each batch's events to `unordered`, and at the end copies them history by history in the final order."""

    def __init__(self, unordered: ColumnFiles) -> None:
        self.report = IngestReport()
        self._unordered = unordered
        self._layouts: dict[str, Any] = {}
        # Items, in the order in which the batches brought them. The stored events hold positions in this list.
        self._item_ids = pa.array([], TEXT)
        self._first_item_rows = np.zeros(0, np.int64)
        # One array a batch.
        self._user_ids: list[pa.Array] = []
        self._is_anonymous: list[Array] = []
        self._first_user_rows: list[Array] = []
        self._history_lengths: list[Array] = []
        self._fingerprints: list[Array] = []
        self._line_tables: list[Array] = []
        self._time_spans: list[Array] = []
        self._title_counts: list[pa.Table] = []
        self._item_values: dict[str, list[LatestValues]] = {}  # by positions in the list of items

    def add(self, batch: BatchEvents) -> None:
        self.report.add(batch.report)
        self._fingerprints.append(batch.dedup.files)
        self._line_tables.append(batch.dedup.lines)
        self._time_spans.append(batch.time_span)
        events = batch.events
        if not len(events):
            return
        self._user_ids.append(batch.user_ids)
        self._is_anonymous.append(np.arange(len(batch.first_user_rows)) >= len(batch.user_ids))
        self._first_user_rows.append(batch.first_user_rows)
        self._history_lengths.append(np.diff(events.offsets[1:]))
        if batch.title_counts is not None:
            self._add_title_counts(batch.title_counts)
        self._layouts = {group: getattr(events, group).layout for group in _FIELD_GROUPS}
        item_positions = self._add_items(batch.item_ids, batch.first_item_rows)
        for name, values in batch.item_values.items():
            self._add_item_values(name, replace(values, item=item_positions[values.item - 1]))
        columns = _flatten(events) | nested("marks", batch.dedup.marks)
        columns["item"] = item_positions[events.item - 1]
        self._unordered.append(columns)

    def _add_items(self, ids: pa.Array, first_rows: Array) -> Array:
        """Add those that are new to the list of items, and return the position of each in it."""
        # The batch's ids are the ones hashed, since the list may be far longer.
        in_batch = to_numpy(pc.index_in(self._item_ids, ids).fill_null(-1))
        positions = np.full(len(ids), -1, np.int32)
        positions[in_batch[in_batch >= 0]] = np.flatnonzero(in_batch >= 0)
        is_new = positions < 0
        positions[is_new] = len(self._item_ids) + np.arange(np.count_nonzero(is_new))
        self._item_ids = pa.concat_arrays([self._item_ids, ids.filter(is_new)])
        self._first_item_rows = np.append(self._first_item_rows, first_rows[is_new])
        self._first_item_rows[positions] = np.minimum(self._first_item_rows[positions], first_rows)
        return positions

    def _add_title_counts(self, counts: pa.Table) -> None:
        self._title_counts.append(counts)
        summed, *pending = self._title_counts
        if sum(map(len, pending)) > 2 * len(summed):  # seldom enough for the work to stay linear
            self._title_counts = [_sum_title_counts(self._title_counts)]

    def _add_item_values(self, name: str, values: LatestValues) -> None:
        parts = self._item_values.setdefault(name, [])
        parts.append(values)
        if sum(map(len, parts[1:])) > 2 * len(parts[0]):
            parts[:] = [LatestValues.join(parts)]

    def finish(self, ordered: ColumnFiles, parallel_map: Map) -> ParsedLog:
        items, item_codes = self._number_items()
        users, user_order = self._number_users()
        for columns in self._reorder(user_order, item_codes, parallel_map):
            ordered.append(columns)
        arrays = ordered.map()
        fingerprints = np.concatenate(self._fingerprints)
        if len(fingerprints):  # a file's is the sum of those of its parts
            fingerprints = fingerprints.sum(axis=0, keepdims=True)
        return ParsedLog(
            events=self._unflatten(arrays, users=len(user_order) + 1),
            users=users,
            items=items,
            dedup=DedupIndex(unnested("marks", arrays), fingerprints, join_line_tables(self._line_tables)),
            titles=self._choose_titles(items),
            item_values=self._choose_item_values(item_codes, len(items)),
            time_span=find_time_span(np.concatenate(self._time_spans)),
            report=self.report,
        )

    def _number_items(self) -> tuple[Vocabulary, Array]:
        """The vocabulary, and the code of each position in the list of items."""
        order = np.argsort(self._first_item_rows)
        ids = distinct_ids(self._item_ids.take(order))
        codes = np.empty(len(order), np.int32)
        codes[order] = ids.index + 1
        return Vocabulary(ids.values), codes

    def _number_users(self) -> tuple[Vocabulary, Array]:
        """The vocabulary, and the order that sorts the stored histories by their final codes."""
        is_anonymous = np.concatenate(self._is_anonymous)
        first_rows = np.concatenate(self._first_user_rows)
        ids = pa.concat_arrays(self._user_ids).take(np.argsort(first_rows[~is_anonymous]))
        return Vocabulary(ids), argsort_by(is_anonymous, first_rows)

    def _reorder(self, user_order: Array, item_codes: Array, parallel_map: Map) -> Iterator[Arrays]:
        """The stored columns in their final order and codes, a block of whole histories at a time."""
        lengths = np.concatenate(self._history_lengths)
        stops = np.cumsum(lengths)[user_order]
        starts = stops - lengths[user_order]

        def gather(users: tuple[int, int]) -> Arrays:
            stored = self._unordered.map()  # mapped anew for each block, so that its pages leave memory after it
            rows, user = spans(starts[slice(*users)], stops[slice(*users)])
            basket = np.cumsum(stored.pop("opens_basket")[rows]) - 1
            item = item_codes[stored.pop("item")[rows]]
            # A basket is sorted by its items' codes, which have just changed.
            order = argsort_by(basket, item)
            rows = rows[order]
            columns = {name: _take(column, rows) for name, column in stored.items()}
            return columns | {"user": (user + users[0] + 1).astype(np.int32), "basket": basket, "item": item[order]}

        events_so_far = np.cumsum(lengths[user_order])
        block_size = pieces.piece_rows(len(self._unordered.map()))
        cuts = np.searchsorted(events_so_far, np.arange(block_size, events_so_far[-1], block_size))
        baskets_so_far = 0
        for columns in parallel_map(gather, pairwise(np.unique([0, *cuts, len(user_order)]).tolist())):
            columns["basket"] += baskets_so_far
            baskets_so_far = int(columns["basket"][-1]) + 1
            yield columns

    def _unflatten(self, arrays: Arrays, users: int) -> Events:
        columns: dict[str, Any] = {name: column for name, column in arrays.items() if "." not in name}
        for group, layout in self._layouts.items():
            columns[group] = Fields(arrays[f"{group}.tokens"], arrays[f"{group}.weights"], layout)
        return Events(users, **columns)

    def _choose_item_values(self, item_codes: Array, items: int) -> dict[str, pa.Array]:
        chosen = {}
        for name, parts in self._item_values.items():
            coded = [replace(part, item=item_codes[part.item]) for part in parts]
            chosen[name] = LatestValues.join(coded).choose(items)
        return chosen

    def _choose_titles(self, items: Vocabulary) -> pa.Array | None:
        if not self._title_counts:
            return None
        counts = _sum_title_counts(self._title_counts).sort_by("first_row")
        titles = Distinct.of(counts["title"].combine_chunks())
        return find_commonest_texts(titles, items.codes(counts["item"]), len(items), counts["count"].to_numpy())


def _flatten(events: Events) -> Arrays:
    """The events as plain arrays. Users and baskets are numbered anew, so only the baskets' starts are kept."""
    columns = {"opens_basket": events.opens}
    for name, column in events.columns().items():
        if name in _FIELD_GROUPS:
            columns |= {f"{name}.tokens": column.tokens, f"{name}.weights": column.weights}
        elif name not in ("user", "basket"):
            columns[name] = column
    return columns


def _take(column: Array, rows: Array) -> Array:
    is_constant = column.strides[0] == 0 or not column.size
    return column[: len(rows)] if is_constant else column[rows]


def _count_titles(parsed: ParsedBatch) -> pa.Table | None:
    """Each pair of `item` and `title`, with the `count` of its events and its `first_row`."""
    titles = parsed.read_titles()
    if titles is None:
        return None
    events = {
        "item": parsed.items.texts.take(parsed.events.item - 1),
        "title": titles.values.take(pa.array(titles.index, mask=titles.index < 0)),
        "count": np.ones(len(parsed.rows), np.int64),
        "first_row": parsed.batch.row_numbers[parsed.rows],
    }
    return _sum_title_counts([pa.table(events)])


def _sum_title_counts(counts: list[pa.Table]) -> pa.Table:
    groups = pa.concat_tables(counts).group_by(["item", "title"], use_threads=False)
    summed = groups.aggregate([("count", "sum"), ("first_row", "min")])
    return summed.rename_columns({"count_sum": "count", "first_row_min": "first_row"})
