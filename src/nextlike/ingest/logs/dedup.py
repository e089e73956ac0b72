"""The deduplication index: what a model remembers of the files it has read, to tell what a later one repeats."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from nextlike.data.fields import Array
from nextlike.data.repeats import REPEAT_THRESHOLD
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.logs.lines import empty_line_table, join_line_tables, prune_line_table
from nextlike.ingest.packing import Arrays
from nextlike.parsing.findings import Finding

ROWS_REMEMBERED = 1_000_000  # of a table
MIN_PREFIX_ROWS = 5  # fewer could open a later file by chance
MIN_SINGLETONS = 10  # stored events that occur once, needed to recognise a cumulative export
CUMULATIVE_SHARE = 0.95  # of those, that such an export repeats. Below 1, since rows do get deleted at the source.


@dataclass(frozen=True, eq=False)
class DedupIndex:
    """`marks` holds arrays with an entry for each stored event. A table stores no rows, so there it is for each row.

    For events:
        order, session: a hash of that id, or -1 for none.
        lines: the digest of the event's order lines (see `lines.py`).
        waiting: whether the event has yet to be trained on.
        live: whether it was exported or posted to the server (see `live_matching.py`).

    For a table:
        row: a hash of the row.
        user: the code of its user.
    """

    marks: Arrays = field(default_factory=dict)
    files: Array = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # a `fingerprint` a row
    lines: Array = field(default_factory=empty_line_table)
    forgotten: ForgottenUsers = field(default_factory=ForgottenUsers)
    merges: Array = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # see `merged_visitors.py`

    def select(self, entries: Array | slice) -> Self:
        marks = {name: column[entries] for name, column in self.marks.items()}
        lines = prune_line_table(self.lines, marks["lines"]) if "lines" in marks else self.lines
        return replace(self, marks=marks, lines=lines)

    def keep_latest_rows(self) -> Self:
        """Bound a table's index. A log's is left as it is."""
        return self.select(slice(-ROWS_REMEMBERED, None)) if "row" in self.marks else self

    def with_marks(self, **marks: Array) -> Self:
        return replace(self, marks=self.marks | marks)

    def followed_by(self, later: "DedupIndex") -> Self:
        marks = {name: np.append(self.marks.get(name, column[:0]), column) for name, column in later.marks.items()}
        files = np.unique(np.vstack([self.files, later.files]), axis=0)
        return replace(self, marks=marks, files=files, lines=join_line_tables([self.lines, later.lines]))

    def count_applied_rows(self, row_hashes: Array) -> int:
        """How many of a file's first rows are files that were applied before, end to end."""
        prefix_sums = np.append(0, row_hashes.cumsum())
        lengths, sums = self.files.T
        start = 0
        while True:
            stops = start + lengths
            ends_file = stops == len(row_hashes)
            is_long_prefix = (stops < len(row_hashes)) & (lengths >= MIN_PREFIX_ROWS)
            fits = ends_file | is_long_prefix
            is_equal = prefix_sums[stops[fits]] - prefix_sums[start] == sums[fits]
            furthest = int(stops[fits][is_equal].max(initial=start))
            if furthest == start:
                return start
            start = furthest


def fingerprint(row_hashes: Array) -> Array:
    """A file as one row of `DedupIndex.files`: the count of its rows, and the sum of their hashes."""
    return np.array([[len(row_hashes), row_hashes.sum()]])


class Overlap(NamedTuple):
    equal_is_copy: bool
    findings: list[Finding]


def guess_overlap(stored_keys: Array, match: Array, applied: Array, noun: str) -> Overlap:
    """Without times, guess whether a later event that equals a stored one is a copy of it or a repeat.

    Args:
        stored_keys: A hash of each stored event.
        match: For each later event, the equal stored one, or -1.
        applied: Which later events are known to be copies, since their file was applied before.
        noun: "events" or "rows", for the findings.
    """
    group = pd.factorize(stored_keys)[0]
    group_sizes = np.bincount(group)
    is_matched = np.zeros(len(stored_keys), bool)
    is_matched[match[match >= 0]] = True
    # A common key comes again by chance. Only a cumulative export brings back all those that occurred once.
    singleton_is_matched = is_matched[group_sizes[group] == 1]
    if len(group_sizes) >= (1 - REPEAT_THRESHOLD) * len(stored_keys):
        is_copy, assumed = True, "copies, since the data seldom repeats itself"
    elif len(singleton_is_matched) >= MIN_SINGLETONS and singleton_is_matched.mean() >= CUMULATIVE_SHARE:
        is_copy, assumed = True, "copies, since the file looks like a cumulative export"
    else:
        is_copy, assumed = False, "new, since the data often repeats itself: give files that do not overlap"
    findings = []
    if applied.any():
        findings.append(Finding("overlap", f"{noun} taken for a file applied before: {applied.sum():,}"))
    doubtful = np.count_nonzero((match >= 0) & ~applied)
    if doubtful:
        findings.append(Finding("overlap", f"{noun} that equal earlier ones ({doubtful:,}) are taken as {assumed}"))
    return Overlap(is_copy, findings)
