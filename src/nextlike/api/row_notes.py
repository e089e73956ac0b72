"""What there is to say about rows that were answered piece by piece: each thing once, for all the pieces."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from nextlike.data.events import UNKNOWN
from nextlike.ingest.preprocessor import PredictionRows
from nextlike.parsing.findings import counted

STAND_INS = {"user": "someone with no history", "item": "an item with no events"}


class RowNotes:
    def __init__(self, users: bool, items: bool) -> None:
        """Whether unknown users, and unknown items, are worth a note."""
        self._roles = [role for role, noted in zip(STAND_INS, (users, items), strict=True) if noted]
        self._rows = 0
        self._unknown: Counter[str] = Counter()
        self._first: dict[str, int] = {}
        self._others: dict[str, None] = {}

    def add(self, piece: PredictionRows, notes: list[str]) -> None:
        self._others |= dict.fromkeys(piece.notes + notes)
        for role in self._roles:
            if len(rows := np.flatnonzero(getattr(piece, role) == UNKNOWN)):
                self._unknown[role] += len(rows)
                self._first.setdefault(role, self._rows + int(rows[0]) + 1)
        self._rows += len(piece.item)

    def texts(self) -> Iterator[str]:
        yield from self._others
        for role in filter(self._unknown.get, self._roles):
            unknown = f"{counted(self._unknown[role], 'row')} with an unknown {role}"
            yield f"{unknown} answered as for {STAND_INS[role]}; the first is row {self._first[role]}"
