"""What a model stores of a plain table: no rows, but a hash of each of the latest ones, and its user."""

from dataclasses import replace

import numpy as np

from nextlike.data.fields import Array
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.forgotten import Basis, Evidence, ForgottenUsers, row_basis
from nextlike.ingest.hashing import pair_off
from nextlike.ingest.logs.dedup import ROWS_REMEMBERED, DedupIndex, guess_overlap
from nextlike.ingest.logs.merging import Merged
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.overlap import LaterIndex, index_later_file
from nextlike.parsing.findings import Finding


class StoredTable:
    """An entry is a remembered row. `StoredLog` says what each method is for."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.schema = dataset.preprocessor.schema
        self.dedup = dataset.preprocessor.dedup
        self.owners = self.dedup.marks.get("user", np.zeros(0, np.int32))

    def merge(self, parsed: ParsedBatch) -> Merged:
        """The result's events are the new rows alone."""
        later = index_later_file(parsed, self.dedup)
        is_known, findings = self._match(later)
        new_rows = np.flatnonzero(~is_known)
        return Merged(
            events=parsed.events[new_rows],
            dedup=self.dedup.followed_by(later.dedup.select(new_rows)).keep_latest_rows(),
            new=np.ones(len(new_rows), bool),
            revised=np.zeros(len(new_rows), bool),
            findings=findings,
        )

    def select(self, stays: Array) -> Dataset:
        preprocessor = replace(self.dataset.preprocessor, dedup=self.dedup.select(stays))
        return replace(self.dataset, preprocessor=preprocessor)

    def renumber_dedup(self, keep: Array, new_code: Array) -> DedupIndex:
        if "user" not in self.dedup.marks:
            return self.dedup
        return self.dedup.with_marks(user=new_code[self.owners]).select(keep[self.owners])

    def gather_evidence(self, entries: Array) -> Evidence:
        marks = self.dedup.marks
        return {row_basis(self.schema): marks["row"][entries]} if "row" in marks else {}

    def mark_as_old(self, forgotten: ForgottenUsers, users: Array, user_hashes: Array) -> ForgottenUsers:
        if len(self.owners) >= ROWS_REMEMBERED:  # their earlier rows are no longer known
            return forgotten.with_entries(user_hashes[users], Basis.NOTHING, np.zeros(len(users), np.int64))
        entries = np.flatnonzero(np.isin(self.owners, users))
        owner_hash = user_hashes[self.owners[entries]]
        return forgotten.with_entries(owner_hash, row_basis(self.schema), self.dedup.marks["row"][entries])

    def find_known_rows(self, parsed: ParsedBatch) -> Array:
        """Which rows of a later table `merge` would not count as new."""
        is_known, _ = self._match(index_later_file(parsed, self.dedup))
        return is_known

    def _match(self, later: LaterIndex) -> tuple[Array, list[Finding]]:
        remembered = self.dedup.marks.get("row", np.zeros(0, np.int64))
        match = pair_off(remembered, later.dedup.marks["row"])
        equal_is_copy, findings = guess_overlap(remembered, match, later.applied, "rows")
        return later.applied | (equal_is_copy & (match >= 0)), findings
