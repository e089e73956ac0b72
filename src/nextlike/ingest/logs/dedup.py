"""What a model remembers of the files that it has read, so that it can tell what a later one repeats."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from nextlike.data.fields import Array
from nextlike.data.repeats import REPEAT_THRESHOLD
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.hashing import hash_rows
from nextlike.ingest.logs.lines import empty_line_table, join_line_tables, prune_line_table
from nextlike.ingest.logs.reader import Reading
from nextlike.ingest.packing import Arrays
from nextlike.ingest.schema import Schema
from nextlike.parsing.findings import Finding
from nextlike.parsing.table import Table

ROWS_REMEMBERED = 1_000_000  # of a table
SHORTEST_PREFIX = 5  # rows; fewer could open a file by chance
FEWEST_WITNESSES = 10
CUMULATIVE_SHARE = 0.95  # below 1, since rows do get deleted at the source


@dataclass(frozen=True, eq=False)
class DedupIndex:
    """`marks` has one entry for each stored event, or for each remembered row of a table, which stores none.

    For events: hashes of the "order" and "session" ids, -1 for none, the digest of their "lines", and which are
    "waiting" to be trained on. For rows: a hash of the "row", and its "user".
    """

    marks: Arrays = field(default_factory=dict)
    files: Array = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # row count, and sum of row hashes
    lines: Array = field(default_factory=empty_line_table)
    forgotten: ForgottenUsers = field(default_factory=ForgottenUsers)

    @classmethod
    def of(cls, table: Table, schema: Schema, reading: Reading, rows: Array) -> Self:
        """For a file's events, given the row that each came from."""
        marks = {name: column[rows] for name, column in reading.marks.items()}
        if schema.tells_by_time:
            return cls(marks, lines=reading.lines)
        hashes = hash_rows(table, schema.roles.columns)
        if schema.roles.is_table:
            marks = {"row": hashes[rows]} | ({"user": reading.events.user} if schema.roles.user else {})
        return cls(marks, fingerprint(hashes), reading.lines)

    def only(self, entries: Array | slice) -> Self:
        marks = {name: column[entries] for name, column in self.marks.items()}
        lines = prune_line_table(self.lines, marks["lines"]) if "lines" in marks else self.lines
        return replace(self, marks=marks, lines=lines)

    def bounded(self) -> Self:
        return self.only(slice(-ROWS_REMEMBERED, None)) if "row" in self.marks else self

    def marked(self, **marks: Array) -> Self:
        return replace(self, marks=self.marks | marks)

    def followed_by(self, later: "DedupIndex") -> Self:
        marks = {name: np.append(self.marks.get(name, column[:0]), column) for name, column in later.marks.items()}
        files = np.unique(np.vstack([self.files, later.files]), axis=0)
        return replace(self, marks=marks, files=files, lines=join_line_tables([self.lines, later.lines]))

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


def fingerprint(hashes: Array) -> Array:
    return np.array([[len(hashes), hashes.sum()]])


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
