"""Exports may overlap: across them, a line counts as often as in the one that has it most."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from nextlike.data.fields import Array
from nextlike.data.repeats import REPEAT_THRESHOLD
from nextlike.ingest.hashing import hash_columns, hash_rows
from nextlike.ingest.unnesting.continued import find_blank_rows
from nextlike.parsing import names
from nextlike.parsing.findings import format_count, format_list
from nextlike.parsing.table import FURTHER_UNIT, Table
from nextlike.parsing.times import looks_like_time
from nextlike.sources.base import Export
from nextlike.sources.pieces import column_or_blank

_FRAME_INDEX = re.compile(r"(?:unnamed|column)\d+|index")  # it starts again in each export
_ROWS_SAMPLED = 1000


def drop_shared_lines(exports: Sequence[Export], notes: list[str]) -> Iterator[Table]:
    """The exports' pieces, without the lines that an earlier export has as often. Their columns must be aligned."""
    if len(exports) == 1:
        yield from exports[0].pieces
        return
    overlap = _Overlap(notes)
    for number, export in enumerate(exports):
        yield from overlap.read(export, number)
    if overlap.copies:
        notes.append(
            f"Skipped {format_count(overlap.copies, 'line')} that an earlier file has too, the first on "
            f"{overlap.first_copy}. If they are repeats, and the files do not overlap, name the files part-1, part-2 "
            "and so on."
        )


class _Overlap:
    """Compares lines on the columns of the first export, by a hash of eight bytes."""

    def __init__(self, notes: list[str]) -> None:
        self.copies = 0
        self.first_copy = ""
        self._notes = notes
        self._columns: list[str] = []
        self._are_events = False
        self._equal_by_chance: bool | None = None  # unknown until one export has been read
        self._kept = _Multiset()
        self._last_order = 0  # the hash of its first line

    def read(self, export: Export, number: int) -> Iterator[Table]:
        """Rows get the export's `number`, by which changed lines are found once the columns have their roles."""
        if self._equal_by_chance:
            yield from export.pieces
            return
        own = _Multiset()
        kept_hashes: list[Array] = []
        for piece in export.pieces:
            hashes = self._hash(piece, export.name, is_first=not kept_hashes)
            earlier = self._kept.count(hashes)
            is_new = _find_new(hashes, earlier, own)
            piece = replace(piece, export=np.where(earlier > 0, FURTHER_UNIT, number).astype(np.int32))
            own.add(hashes)
            kept_hashes.append(hashes[is_new])
            self._count_copies(piece, is_new)
            if is_new.any():
                yield _select(piece, is_new)
        if kept_hashes:
            self._remember(np.concatenate(kept_hashes), export.name)

    def _hash(self, piece: Table, name: str, is_first: bool) -> Array:
        if not self._columns:
            compared = [column for column in piece.columns if not _FRAME_INDEX.fullmatch(names.name_key(column))]
            self._columns = compared or list(piece.columns)
            self._are_events = _are_events(piece)
        lacking = [column for column in self._columns if column not in piece.columns]
        if lacking and is_first:
            self._notes.append(f"With no {format_list(lacking)}, {name} is not checked for overlap. Name it first.")
        columns = {column: column_or_blank(piece, column) for column in self._columns}
        lines = replace(piece, columns=columns)
        return self._tie_to_orders(lines, hash_rows(lines, self._columns))

    def _tie_to_orders(self, piece: Table, hashes: Array) -> Array:
        """A line that leaves its user, order and time to the line above is a copy only if that one is too."""
        keys = [name for role in (names.TIME, names.BASKET, names.USER) for name in role.among(piece.columns)[:1]]
        if not self._are_events or len(keys) < 2:
            return hashes
        continues = find_blank_rows(piece, keys)
        first_lines = np.maximum.accumulate(np.where(continues, -1, np.arange(len(piece))))
        of_first_line = np.append(hashes, self._last_order)[first_lines]
        self._last_order = int(of_first_line[-1])
        return np.where(continues, hash_columns([hashes, of_first_line]), hashes)

    def _count_copies(self, piece: Table, is_new: Array) -> None:
        if not is_new.all():
            self.copies += int((~is_new).sum())
            self.first_copy = self.first_copy or piece.place(int(is_new.argmin()))

    def _remember(self, hashes: Array, name: str) -> None:
        self._kept.add(hashes)
        if self._equal_by_chance is not None:
            return
        self._equal_by_chance = not self._are_events and len(np.unique(hashes)) < (1 - REPEAT_THRESHOLD) * len(hashes)
        if self._equal_by_chance:
            self._notes.append(f"{name} has many equal rows, so all rows count. Give files that do not overlap.")


def _find_new(hashes: Array, earlier: Array, own: "_Multiset") -> Array:
    """A line is new once its export has had it as often as it was kept from the `earlier` ones."""
    shared = np.flatnonzero(earlier)
    in_piece = pd.Series(shared).groupby(hashes[shared], sort=False).cumcount().to_numpy()
    is_new = np.ones(len(hashes), bool)
    is_new[shared] = own.count(hashes[shared]) + in_piece >= earlier[shared]
    return is_new


def _are_events(piece: Table) -> bool:
    """Whether a line says who or what, and when or in which order. A table's rows may be equal by chance."""
    has_ids = not piece.has_header or any(role.among(piece.columns) for role in (names.USER, names.ITEM))
    has_occasion = any(role.among(piece.columns) for role in (names.TIME, names.BASKET, names.SESSION))
    samples = (column[:_ROWS_SAMPLED].drop_null() for column in piece.columns.values())
    return has_ids and (has_occasion or any(len(sample) and looks_like_time(sample) for sample in samples))


def _select(piece: Table, mask: Array) -> Table:
    """`Table.only`, with the types kept."""
    if mask.all():
        return piece
    typed = piece.typed
    if typed is not None:
        typed = typed.filter(mask) if isinstance(typed, pa.Table) else typed[mask]
    return replace(piece.only(np.flatnonzero(mask)), typed=typed)


class _Multiset:
    """Counts hashes in a few sorted runs, so that thousands of small files cost no more than one large one."""

    def __init__(self) -> None:
        self._runs: list[Array] = []

    def add(self, hashes: Array) -> None:
        run = np.sort(hashes)
        while self._runs and len(self._runs[-1]) <= 2 * len(run):
            run = np.sort(np.concatenate([self._runs.pop(), run]), kind="stable")
        self._runs.append(run)

    def count(self, hashes: Array) -> Array:
        counts = np.zeros(len(hashes), np.int64)
        if self._runs:
            order = np.argsort(hashes)  # sorted keys are found several times as fast
            keys = hashes[order]
            counts[order] = sum(run.searchsorted(keys, "right") - run.searchsorted(keys, "left") for run in self._runs)
        return counts
