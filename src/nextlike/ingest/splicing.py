"""Replace some users' events in a log. A large one is copied a block at a time, to memory-mapped files."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import numpy as np

from nextlike.data import events as event_store
from nextlike.data.events import Events
from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.large.column_file import ColumnFile


class Splice:
    """Where the rows of the result come from.

    Args:
        stored: The events as they are.
        stays: For each of their users, whether their events are kept.
        new_code: For each of their users, the code in the result. It must not fall.
        inserted: Sorted events of users who do not stay or are new, with the codes of the result.
    """

    def __init__(self, stored: Events, stays: Array, new_code: Array, inserted: Events) -> None:
        self._stored, self._inserted = stored, inserted
        stored_lengths = np.diff(stored.offsets)
        inserted_lengths = np.diff(inserted.offsets)
        self._lengths = inserted_lengths.copy()
        self._lengths[new_code[stays]] += stored_lengths[stays]
        self._is_kept = stays.repeat(stored_lengths)
        self._is_inserted = (inserted_lengths > 0).repeat(self._lengths)
        self._offsets = np.append(0, self._lengths.cumsum())

        self._blocks = [rows for rows, _ in stored.blocks()]
        first_users = [int(new_code[stored.user[rows.start]]) for rows in self._blocks[1:]]
        self._user_ranges = list(pairwise([0, *first_users, inserted.users]))

    def join_events(self) -> Events:
        stored, inserted = self._stored.columns(), self._inserted.columns()
        del stored["user"]
        columns: dict[str, Array | Fields] = {}
        for name, column in stored.items():
            if isinstance(column, Fields):
                tokens = self.join(column.tokens, inserted[name].tokens)
                columns[name] = Fields(tokens, self.join(column.weights, inserted[name].weights), column.layout)
            else:
                columns[name] = self.join(column, inserted[name])
        users = (
            np.arange(low, high, dtype=np.int32).repeat(self._lengths[low:high]) for low, high in self._user_ranges
        )
        return replace(self._inserted, user=self._collect(users), **columns)  # type: ignore[arg-type]

    def join(self, stored: Array, inserted: Array) -> Array:
        """A column of the result, from those of the stored and of the inserted events."""
        if not stored[:1].size and len(stored):  # it has no slots
            return np.zeros((self._offsets[-1], 0), stored.dtype)
        return self._collect(self._join_blocks(stored, inserted))

    def place(self, mask: Array) -> Array:
        """A mask over the inserted events, as one over the result."""
        placed = np.zeros(len(self._is_inserted), bool)
        placed[self._is_inserted] = mask
        return placed

    def _join_blocks(self, stored: Array, inserted: Array) -> Iterator[Array]:
        inserted_offsets = self._inserted.offsets
        for rows, (low, high) in zip(self._blocks, self._user_ranges, strict=True):
            is_inserted = self._is_inserted[self._offsets[low] : self._offsets[high]]
            block = np.empty((len(is_inserted), *stored.shape[1:]), stored.dtype)
            block[is_inserted] = inserted[inserted_offsets[low] : inserted_offsets[high]]
            block[~is_inserted] = stored[rows][self._is_kept[rows]]
            yield block

    def _collect(self, blocks: Iterator[Array]) -> Array:
        return _store(blocks) if self._offsets[-1] > event_store.BLOCK else np.concatenate(list(blocks))


def move_to_disk(events: Events) -> None:
    """Free the memory of a large log's columns, by mapping copies of them. Their values stay as they are."""
    if len(events) <= event_store.BLOCK:
        return
    for name, column in events.columns().items():
        if isinstance(column, np.ndarray) and column.strides[0]:
            vars(events)[name] = _store(np.array_split(column, len(column) // event_store.BLOCK))


def _store(blocks: Iterable[Array]) -> Array:
    filled = (block for block in blocks if len(block))
    first = next(filled)
    try:
        with closing(ColumnFile(first)) as file:
            file.append(first)
            for block in filled:
                file.append(block)
            return file.map()
    except OSError as error:
        raise NextlikeError(
            f"Cannot write the events to the temporary folder {tempfile.tempdir or ''}: {error.strerror or error}. "
            "Free some space there, or set TMPDIR to a folder on a disk with room for twice the model file."
        ) from error
