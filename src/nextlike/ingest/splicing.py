"""Replace some users' events in a large log. Each column is copied once, a block at a time."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from nextlike.data.events import Events
from nextlike.data.fields import Array, Fields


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

        self._blocks = [rows for rows, _ in stored.blocks()]
        starts = np.append(0, self._lengths.cumsum())
        later_starts = [starts[new_code[stored.user[rows.start]]] for rows in self._blocks[1:]]
        self._targets = [slice(*ends) for ends in pairwise([0, *later_starts, starts[-1]])]

    def join_events(self) -> Events:
        stored, inserted = self._stored.columns(), self._inserted.columns()
        del stored["user"]
        columns = {}
        for name, column in stored.items():
            if isinstance(column, Fields):
                tokens = self.join(column.tokens, inserted[name].tokens)
                columns[name] = replace(
                    column, tokens=tokens, weights=self.join(column.weights, inserted[name].weights)
                )
            else:
                columns[name] = self.join(column, inserted[name])
        user = np.arange(len(self._lengths), dtype=np.int32).repeat(self._lengths)
        return replace(self._inserted, user=user, **columns)

    def join(self, stored: Array, inserted: Array) -> Array:
        """A column of the result, from those of the stored and of the inserted events."""
        shape = (len(self._is_inserted), *stored.shape[1:])
        if not stored.size and len(stored):  # it has no slots
            return np.zeros(shape, stored.dtype)
        if _is_constant(stored, inserted):
            return np.broadcast_to(stored[:1], shape)
        joined = np.empty(shape, stored.dtype)
        joined[self._is_inserted] = inserted
        for rows, target in zip(self._blocks, self._targets, strict=True):
            joined[target][~self._is_inserted[target]] = stored[rows][self._is_kept[rows]]
        return joined

    def place(self, mask: Array) -> Array:
        """A mask over the inserted events, as one over the result."""
        placed = np.zeros(len(self._is_inserted), bool)
        placed[self._is_inserted] = mask
        return placed


def _is_constant(stored: Array, inserted: Array) -> bool:
    """A large log's constant columns are views of one row, and can stay so."""
    if len(stored) < 2 or stored.strides[0]:
        return False
    return np.array_equal(inserted, np.broadcast_to(stored[:1], inserted.shape), equal_nan=True)
