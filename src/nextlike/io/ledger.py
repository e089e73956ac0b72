"""What a model remembers of the files that it has read, so that it can tell what a later one repeats."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.data.statistics import REPEAT_THRESHOLD
from nextlike.io.cells.distinct import Distinct
from nextlike.io.cells.values import matches, to_numpy
from nextlike.io.findings import Finding
from nextlike.io.packing import Arrays, nested, unnested
from nextlike.io.schema import Schema
from nextlike.io.table import TEXT, Table
from nextlike.io.vocabulary import unfloated

ROWS_REMEMBERED = 1_000_000  # of a table
SHORTEST_PREFIX = 5  # rows; fewer could open a file by chance
FEWEST_WITNESSES = 10
CUMULATIVE_SHARE = 0.95  # below 1, since rows do get deleted at the source


@dataclass(frozen=True, eq=False)
class Ledger:
    """`marks` has one entry for each stored event, or for each remembered row of a table, which stores none.

    For events: hashes of the "order" and "session" ids, -1 for none, and which are "waiting" to be trained on.
    For rows: a hash of the "row", and its "user".
    """

    marks: Arrays = field(default_factory=dict)
    files: Array = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # row count, and sum of row hashes

    @classmethod
    def of(cls, table: Table, schema: Schema, visits: Mapping[str, Distinct], rows: Array, user: Array) -> Self:
        """For a file's events, given the row that each came from and its user."""
        marks = {name: _hashes(ids)[rows] for name, ids in visits.items()}
        if schema.tells_by_time:
            return cls(marks)
        hashes = row_hashes(table, schema)
        if schema.roles.is_table:
            marks = {"row": hashes[rows]} | ({"user": user} if schema.roles.user else {})
        return cls(marks, fingerprint(hashes))

    def only(self, entries: Array | slice) -> Self:
        return replace(self, marks={name: column[entries] for name, column in self.marks.items()})

    def bounded(self) -> Self:
        return self.only(slice(-ROWS_REMEMBERED, None)) if "row" in self.marks else self

    def marked(self, **marks: Array) -> Self:
        return replace(self, marks=self.marks | marks)

    def followed_by(self, later: "Ledger") -> Self:
        marks = {name: np.append(self.marks.get(name, column[:0]), column) for name, column in later.marks.items()}
        return type(self)(marks, np.unique(np.vstack([self.files, later.files]), axis=0))

    def applied_rows(self, hashes: Array) -> int:
        """How many of a file's first rows are files that were applied before, end to end."""
        sums, start = np.append(0, hashes.cumsum()), 0
        lengths, digests = self.files.T
        while True:
            stops = start + lengths
            fits = (stops == len(hashes)) | ((stops < len(hashes)) & (lengths >= SHORTEST_PREFIX))
            found = stops[fits][sums[stops[fits]] - sums[start] == digests[fits]]
            if found.max(initial=start) == start:
                return start
            start = int(found.max())

    def to_state(self) -> Arrays:
        return nested("marks", self.marks) | {"files": self.files}

    @classmethod
    def from_state(cls, arrays: Arrays) -> Self:
        return cls(unnested("marks", arrays), arrays["files"])


def row_hashes(table: Table, schema: Schema) -> Array:
    names = (name for name in schema.roles.columns if name in table.columns)
    return mixed(_hashes(_respelled(Distinct.of(table.columns[name]))) for name in names)


def _respelled(cells: Distinct) -> Distinct:
    """One spelling for a fraction or an ISO time, so that a frame and the file made from it hash alike."""
    values = cells.values
    if (fractions := matches(values, r"^-?\d+(\.\d+|(\.\d+)?[eE][-+]\d\d)$")).any():
        values = pc.replace_with_mask(values, pa.array(fractions), values.filter(fractions).cast("f8").cast(TEXT))
    values = pc.replace_substring_regex(values, r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.0+)?$", r"\1 \2")
    return replace(cells, values=pc.replace_substring_regex(values, " 00:00:00$", ""))


def fingerprint(hashes: Array) -> Array:
    return np.array([[len(hashes), hashes.sum()]])


def mixed(keys: Iterable[Array]) -> Array:
    """One 64-bit hash of several columns of integers."""
    hashes = np.zeros(1, np.int64)
    for key in keys:
        hashes = pd.util.hash_array(hashes * 3 + key).view(np.int64)
    return hashes


def _hashes(ids: Distinct) -> Array:
    return ids.spread((pd.util.hash_array(to_numpy(unfloated(ids.values)), categorize=False) >> 2).astype(np.int64))


def twins(stored: Array, new: Array) -> Array:
    """For each new key the place of an equal stored one, or -1. Equal keys pair off in order, one for one."""

    def numbered(keys: Array) -> Array:
        return mixed([keys, pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy()])

    near = np.flatnonzero(pd.Index(stored).isin(new))
    return np.append(near, -1)[pd.Index(numbered(stored[near])).get_indexer(pd.Index(numbered(new)))]


class Overlap(NamedTuple):
    equal_is_copy: bool
    findings: list[Finding]


def overlap_without_times(stored: Array, twin: Array, applied: Array, what: str) -> Overlap:
    """Whether a new key that equals a stored one is a copy or a repeat. `applied` ones are known to be copies."""
    group = pd.factorize(stored)[0]
    counts, matched = np.bincount(group), np.zeros(len(stored), bool)
    matched[twin[twin >= 0]] = True
    # A common key comes again by chance. Only a cumulative export brings back all those that occurred once.
    witnesses = matched[counts[group] == 1]
    if len(counts) >= (1 - REPEAT_THRESHOLD) * len(stored):
        is_copy, assumed = True, "copies, since the data seldom repeats itself"
    elif len(witnesses) >= FEWEST_WITNESSES and witnesses.mean() >= CUMULATIVE_SHARE:
        is_copy, assumed = True, "copies, since the file looks like a cumulative export"
    else:
        is_copy, assumed = False, "new, since the data often repeats itself: give files that do not overlap"
    texts = [f"{what} taken for a file applied before: {applied.sum():,}"] if applied.any() else []
    if doubtful := np.count_nonzero((twin >= 0) & ~applied):
        texts.append(f"{what} that equal earlier ones ({doubtful:,}) are taken as {assumed}")
    return Overlap(is_copy, [Finding("overlap", text) for text in texts])
