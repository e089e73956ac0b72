"""What a model stores of a log: its events, each with an entry in the deduplication index."""

from dataclasses import replace

import numpy as np

from nextlike.data.events import DAY, NO_TIME, QUANTILE_SAMPLE, UNKNOWN, spans
from nextlike.data.fields import Array
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.forgotten import Basis, Evidence, ForgottenUsers, gather_evidence
from nextlike.ingest.hashing import hash_texts
from nextlike.ingest.logs.dedup import DedupIndex
from nextlike.ingest.logs.merging import Merged, merge_events
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.overlap import combine_events, index_later_file
from nextlike.ingest.touched import merge_touched
from nextlike.ingest.vocabulary import Vocabulary


class StoredLog:
    """An entry is an event. `StoredTable` has the same methods."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.schema = dataset.preprocessor.schema
        self.dedup = dataset.preprocessor.dedup
        self.owners = dataset.events.user  # the user code of each entry

    def merge(self, parsed: ParsedBatch) -> Merged:
        """The data with a later file added."""
        later = index_later_file(parsed, self.dedup)

        def merge_into(stored: Dataset) -> Merged:
            return merge_events(combine_events(stored, parsed, later.dedup, parsed.schema), later.applied)

        return merge_touched(self.dataset, parsed.events.user, later.dedup.marks, len(parsed.users), merge_into)

    def select(self, stays: Array) -> Dataset:
        """The data with only the entries of this mask."""
        preprocessor = replace(self.dataset.preprocessor, dedup=self.dedup.select(stays))
        return replace(self.dataset, preprocessor=preprocessor, events=self.dataset.events[stays])

    def renumber_dedup(self, keep: Array, new_code: Array) -> DedupIndex:
        """The index of the users in the mask `keep`, whose codes become `new_code`."""
        return self.dedup.select(keep[self.owners])

    def gather_evidence(self, entries: Array) -> Evidence:
        """What tells whether these entries are from before their users were forgotten."""
        events, marks = self.dataset.events, self.dedup.marks
        order = marks["order"][entries] if "order" in marks else None
        item = hash_by_code(self.dataset.preprocessor.items)[events.item[entries]]
        return gather_evidence(self.schema, time=events.time[entries], order=order, item=item)

    def mark_as_old(self, forgotten: ForgottenUsers, users: Array, user_hashes: Array) -> ForgottenUsers:
        """Add to `forgotten` what marks the entries of these user codes as old. `user_hashes` is by code."""
        events = self.dataset.events
        time = events.time
        distinct = np.unique(users)
        entries, _ = spans(events.offsets[distinct], events.offsets[distinct + 1])
        owner = self.owners[entries]
        owner_hash = user_hashes[owner]
        if self.schema.clock.calendar:
            newest = int(time[entries].max(initial=find_plausible_end(time)))
            return forgotten.with_entries(user_hashes[users], Basis.DATE, np.full(len(users), newest))
        if self.schema.clock.columns:  # each user may have a counter of their own
            is_last = np.diff(owner, append=-1) != 0
            return forgotten.with_entries(owner_hash[is_last], Basis.COUNTER, time[entries][is_last])
        evidence = self.gather_evidence(entries)
        has_order = evidence.get(Basis.ORDER, np.full(len(entries), -1)) >= 0
        if has_order.any():
            forgotten = forgotten.with_entries(owner_hash[has_order], Basis.ORDER, evidence[Basis.ORDER][has_order])
        return forgotten.with_entries(owner_hash[~has_order], Basis.ITEM, evidence[Basis.ITEM][~has_order])


def hash_by_code(vocabulary: Vocabulary) -> Array:
    """A hash of each code's id; -1 for the unknown one."""
    return np.insert(hash_texts(vocabulary.texts), UNKNOWN, -1)


def find_plausible_end(times: Array) -> int:
    """The newest of all `times`, less any mistyped far into the future."""
    sample = times[:: len(times) // QUANTILE_SAMPLE + 1]
    early, late = np.quantile(sample[sample != NO_TIME], [0.01, 0.99], method="lower")
    return int(times.max(where=times <= late + max(late - early, DAY) // 2, initial=NO_TIME))
