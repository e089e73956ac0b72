"""Collect the notes of rows that are predicted piece by piece, so that each is made once for all pieces."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from nextlike.data.events import UNKNOWN
from nextlike.ingest.preprocessor import PredictionRows
from nextlike.parsing.findings import format_count

STAND_INS = {"user": "someone with no history", "item": "an item with no events"}


class RowNotes:
    def __init__(self, users: bool, items: bool) -> None:
        """`users` and `items` say whether unknown ones get a note."""
        self._roles = [role for role, noted in zip(STAND_INS, (users, items), strict=True) if noted]
        self._rows_seen = 0
        self._unknown_rows: Counter[str] = Counter()
        self._first_unknown_row: dict[str, int] = {}
        self._texts: dict[str, None] = {}

    def add(self, piece: PredictionRows, notes: list[str]) -> None:
        self._texts |= dict.fromkeys(piece.notes + notes)
        for role in self._roles:
            rows = np.flatnonzero(getattr(piece, role) == UNKNOWN)
            if len(rows):
                self._unknown_rows[role] += len(rows)
                self._first_unknown_row.setdefault(role, self._rows_seen + int(rows[0]) + 1)
        self._rows_seen += len(piece.item)

    def texts(self) -> Iterator[str]:
        yield from self._texts
        for role in filter(self._unknown_rows.get, self._roles):
            unknown = f"{format_count(self._unknown_rows[role], 'row')} with an unknown {role}"
            yield f"{unknown} answered as for {STAND_INS[role]}; the first is row {self._first_unknown_row[role]}"
