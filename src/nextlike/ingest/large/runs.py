"""The partitions' events as sorted runs on disk, merged into the store that reading the log whole would give."""

from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import Events, spans
from nextlike.data.fields import Array, Fields, Layout
from nextlike.ingest.large.disk import Column, Extent, TemporaryFile
from nextlike.ingest.packing import Arrays, nested, unnested
from nextlike.ingest.vocabulary import distinct_ids
from nextlike.parsing.groups import sorted_by
from nextlike.parsing.table import TEXT
from nextlike.parsing.values import to_numpy
from nextlike.runtime.thread_pool import Map
from nextlike.sources import pieces

_RECODED_TOGETHER = 4  # runs, since each recoding hashes the whole vocabulary again
_NEVER = np.iinfo(np.int64).max


class Part(NamedTuple):
    """One partition's events, in its own codes. `first` rows are the log's, one for each code from 1."""

    events: Events
    marks: Arrays  # the ledger's, one entry an event
    users: pa.Array  # the ids of the named users; the anonymous follow them
    user_first: Array
    items: pa.Array
    item_first: Array


class Store(NamedTuple):
    events: Events
    marks: Arrays
    users: pa.Array
    items: pa.Array


class _Run(NamedTuple):
    columns: dict[str, Extent]
    offsets: Array  # the user with code u + 1 has the events `offsets[u]:offsets[u + 1]`
    users: pa.Array
    user_first: Array


class Runs:
    def __init__(self, files: ExitStack) -> None:
        self._files, self._file = files, files.enter_context(closing(TemporaryFile()))
        self._runs, self._waiting = list[_Run](), list[Part]()
        self._items, self._item_first = pa.array([], TEXT), np.zeros(0, np.int64)
        self._empty: Arrays = {}  # each column's type and width
        self._layouts: dict[str, Layout] = {}

    def add(self, part: Part) -> None:
        if len(part.events):
            self._waiting.append(part)
        if len(self._waiting) == _RECODED_TOGETHER:
            self._write_waiting()

    def _write_waiting(self) -> None:
        """With their items in the codes of one vocabulary, from 0 in the order that they came."""
        if not self._waiting:
            return
        encoded = pc.dictionary_encode(pa.concat_arrays([self._items, *(part.items for part in self._waiting)]))
        cuts = np.cumsum([len(self._items), *(len(part.items) for part in self._waiting)])
        self._items = encoded.dictionary
        self._item_first = np.append(self._item_first, np.full(len(self._items) - len(self._item_first), _NEVER))
        for part, codes in zip(self._waiting, np.split(to_numpy(encoded.indices), cuts)[1:], strict=False):
            self._item_first[codes] = np.minimum(self._item_first[codes], part.item_first)
            self._write(part._replace(events=replace(part.events, item=codes[part.events.item - 1])))
        self._waiting = []

    def _write(self, part: Part) -> None:
        columns = nested("marks", part.marks)
        for name, column in part.events.columns().items():
            if isinstance(column, Fields):
                self._layouts[name] = column.layout
                columns |= nested(name, {"tokens": column.tokens, "weights": column.weights})
            elif name not in ("user", "basket"):  # the merge numbers these anew
                columns[name] = column
        columns["opens"] = part.events.opens
        self._empty = {name: column[:0].copy() for name, column in columns.items()}
        extents = {name: self._file.append(column.ravel()) for name, column in columns.items()}
        self._runs.append(_Run(extents, part.events.offsets[1:], part.users, part.user_first))

    def merged(self, mapped: Map) -> Store:
        """Users and items are numbered in order of first appearance, and the anonymous users follow the named."""
        self._write_waiting()
        by_first = np.argsort(self._item_first)
        items, item_code = distinct_ids(self._items.take(by_first)), np.empty(len(by_first), np.int32)
        item_code[by_first] = items.index + 1

        runs = self._runs
        anonymous = np.concatenate([np.arange(len(run.user_first)) >= len(run.users) for run in runs])
        order = sorted_by(anonymous, np.concatenate([run.user_first for run in runs]))
        names = pa.concat_arrays([run.users for run in runs]).take(
            (np.cumsum(~anonymous) - 1)[order[~anonymous[order]]]
        )
        run_of = np.repeat(np.arange(len(runs)), [len(run.user_first) for run in runs])[order]
        starts = np.concatenate([run.offsets[:-1] for run in runs])[order]
        lengths = np.concatenate([np.diff(run.offsets) for run in runs])[order]

        def block(users: slice) -> Arrays:
            columns, owner = self._gathered(run_of[users], starts[users], lengths[users])
            basket, item = np.cumsum(columns.pop("opens")) - 1, item_code[columns["item"]]
            columns |= {"user": (owner + users.start + 1).astype(np.int32), "basket": basket, "item": item}
            # A basket is in the order of its items' codes, which have just changed.
            within = sorted_by(basket, item)
            moved = np.flatnonzero(within != np.arange(len(within)))
            for column in columns.values():
                column[moved] = column[within[moved]]
            return columns

        ends, size = np.cumsum(lengths), pieces.piece_rows(len(self._empty))
        cuts = np.unique([0, *np.searchsorted(ends, np.arange(2 * size, ends[-1], 2 * size)), len(ends)]).tolist()
        store, baskets = dict[str, Column](), 0
        for columns in mapped(block, (slice(*cut) for cut in pairwise(cuts))):
            columns["basket"] += baskets
            baskets = int(columns["basket"][-1]) + 1
            for name, column in columns.items():
                if name not in store:
                    store[name] = Column(self._files.enter_context(closing(TemporaryFile())), column)
                store[name].append(column)
        arrays = {name: column.mapped() for name, column in store.items()}
        fields: dict[str, Any] = {
            name: Fields(**unnested(name, arrays), layout=layout) for name, layout in self._layouts.items()
        }
        plain: dict[str, Any] = {name: column for name, column in arrays.items() if "." not in name}
        return Store(Events(len(order) + 1, **(plain | fields)), unnested("marks", arrays), names, items.values)

    def _gathered(self, run_of: Array, starts: Array, lengths: Array) -> tuple[Arrays, Array]:
        """Consecutive users' columns, and whose each event is. In any one run, such users are neighbours too."""
        low, high = np.full(len(self._runs), _NEVER), np.zeros(len(self._runs), np.int64)
        np.minimum.at(low, run_of, starts)
        np.maximum.at(high, run_of, starts + lengths)
        sizes = (high - low).clip(0)
        starts = starts - low[run_of] + (np.cumsum(sizes) - sizes)[run_of]
        rows, owner = spans(starts, starts + lengths)
        columns = {}
        for name, empty in self._empty.items():
            column = np.empty((len(rows), *empty.shape[1:]), empty.dtype)
            parts = np.split(column, np.cumsum(sizes)[:-1])
            for run in np.flatnonzero(sizes * column.size):
                self._file.read_into(self._runs[run].columns[name].start + int(low[run]) * column[0].nbytes, parts[run])
            columns[name] = column[rows]
        return columns, owner
