"""A log's rows in partitions that each hold whole histories, so that one can be read without the others."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.large.spill import HALF, ROW, Spill, hashed, with_columns
from nextlike.ingest.large.tally import COUNT, Tally, tallied
from nextlike.ingest.logs.owners import GUESTS, ZEROS, Owners, find_guests
from nextlike.ingest.logs.reader import blank_itemless_rows
from nextlike.ingest.roles.roles import Roles
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import MISSING, blank_missing, to_numpy
from nextlike.runtime.thread_pool import Map
from nextlike.sources.pieces import Places

T = TypeVar("T")
_DOUBTFUL = range(1)  # the bucket of the users that are blank, or may be guests

MOST_ROWS = 2_000_000_000  # events are counted in 32-bit integers


class Partitions:
    """Spills the pieces, and keeps what must be known of the whole log. `files` closes what it opens."""

    def __init__(self, pieces: Iterator[Table], roles: Roles, mapped: Map, files: ExitStack) -> None:
        self.roles, self.mapped, self.files = roles, mapped, files
        self.place, self.labels = Places(), Tally()
        first = next(pieces)
        self.outline = replace(first, columns={}, place=self.place, notes=[], typed=None)
        self.names: list[str] = []
        pieces = chain(iter([first]), pieces)
        del first
        self._spill = files.enter_context(closing(Spill()))
        for labels in mapped(self._add, map(self._numbered, pieces)):
            if labels is not None:
                self.labels.add(labels)
        self.guests, has_nobodies = self._find_guests()
        if has_nobodies:
            self._gather_visits()
        self.ranges = self._spill.partitions()

    def read(self, buckets: range) -> tuple[Table, Array]:
        """One of the `ranges` as a table, and the number of each of its rows in the log."""
        rows = self._spill.read(buckets, self.names)
        return self.table(rows), to_numpy(rows[ROW])

    def table(self, rows: pa.RecordBatch) -> Table:
        row, place = to_numpy(rows[ROW]), self.place
        columns = {name: rows[name] for name in rows.schema.names if name not in (ROW, COUNT)}
        return replace(self.outline, columns=columns, place=lambda index: place(int(row[index])))

    def _numbered(self, piece: Table) -> pa.RecordBatch:
        if self.place.rows + len(piece) > MOST_ROWS:
            raise NextlikeError(f"{piece.name} has more than {MOST_ROWS:,} rows, the limit. Give its later part.")
        row = np.arange(self.place.rows, self.place.rows + len(piece))
        self.place.add(piece)
        self.outline.notes.extend(piece.notes)
        self.names = list(piece.columns)
        return pa.record_batch(blank_itemless_rows(piece, self.roles, is_piece=True).columns | {ROW: row})

    def _add(self, rows: pa.RecordBatch) -> pa.Table | None:
        if self.roles.user:
            users = rows[self.roles.user]
            bucket = np.where(_is_doubtful(users), _DOUBTFUL.start, np.maximum(hashed(users), _DOUBTFUL.stop))
        else:
            bucket = self._by_visit(rows)
        self._spill.add(rows, bucket)
        return tallied(rows, self.roles.label) if self.roles.label else None

    def _by_visit(self, rows: pa.RecordBatch) -> Array:
        """Rows with neither a session nor an order can go anywhere."""
        anywhere = (to_numpy(rows[ROW]) % HALF).astype(np.uint16)
        if not (names := [name for name in (self.roles.session, self.roles.basket) if name]):
            return anywhere
        visits = pc.coalesce(*(blank_missing(rows[name]) for name in names))
        return np.where(to_numpy(visits.is_valid()), hashed(visits), anywhere)

    def _find_guests(self) -> tuple[list[str], bool]:
        """The guests' ids, and whether any row lacks a user."""
        if (name := self.roles.user) is None or next(self._spill.slices(_DOUBTFUL), None) is None:
            return [], False
        tally = Tally()
        for rows in self._spill.slices(_DOUBTFUL):
            tally.add(tallied(rows, name))
        if pc.is_in(tally.total()[name], pa.array(ZEROS, TEXT)).true_count:  # then everybody's count matters
            others = self._spill.partitions(_DOUBTFUL.stop)
            for part in self.mapped(lambda buckets: tallied(self._spill.read(buckets, [name]), name), others):
                tally.add(part)
        users = tally.total()
        named = users.filter(blank_missing(users[name]).is_valid())
        guests = find_guests(named[name], to_numpy(named[COUNT]))
        return guests, bool(guests) or len(named) < len(users)

    def _gather_visits(self) -> None:
        """Move each row that names no user to the user of its visit, or else among the anonymous visits."""
        if self.roles.session or self.roles.basket:
            self._spill_again(self._spill.slices(), lambda rows: rows, self._by_visit)
            self._spill_again(self._spill.partitions(), lambda part: self._spill.read(part, self.names), self._by_owner)
        else:
            self._spill_again(self._spill.slices(), lambda rows: rows, self._by_owner)

    def _by_owner(self, rows: pa.RecordBatch) -> Array:
        """The anonymous have partitions of their own, or one of the users who share a visit would seem its only one."""
        users = Owners(self.table(with_columns(rows, self.names)), self.roles, self.guests).user
        return np.where(users.index >= 0, users.spread(hashed(users.values), 0), HALF + self._by_visit(rows))

    def _spill_again(
        self, parts: Iterable[T], read: Callable[[T], pa.RecordBatch], bucket: Callable[[pa.RecordBatch], Array]
    ) -> None:
        spill = self.files.enter_context(closing(Spill()))

        def move(part: T) -> None:
            rows = read(part)
            spill.add(rows, bucket(rows))

        for _ in self.mapped(move, parts):
            pass
        self._spill.close()
        self._spill = spill


def _is_doubtful(users: pa.Array) -> Array:
    words = pa.array([*map(str.lower, MISSING), *GUESTS, *ZEROS, None], TEXT)
    return to_numpy(pc.is_in(pc.ascii_lower(users), words))
