"""Between the user's files and ids and the model's codes, by the guesses stored at training."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.catalogue.catalogue import Catalogue
from nextlike.ingest.catalogue.conditions import Conditions
from nextlike.ingest.item_lists import ItemList, read_item_list, read_user_list
from nextlike.ingest.later_files import aligned, read_later, read_later_pieces, require
from nextlike.ingest.logs.dedup import DedupIndex
from nextlike.ingest.logs.owners import find_guests, ids_in
from nextlike.ingest.logs.reader import LogReader, Reading, blank_itemless_rows, row_times
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.findings import Finding, file_notes, listed
from nextlike.parsing.table import Table
from nextlike.sources.formats.source_types import as_given
from nextlike.sources.reading import Source


@dataclass(frozen=True)
class Rows:
    """Rows to predict for, all kept and in their order."""

    frame: pd.DataFrame
    user: Array  # 0 where unknown or absent
    item: Array
    context: Fields
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Preprocessor:
    schema: Schema
    users: Vocabulary
    items: Vocabulary
    catalogue: Catalogue
    dedup: DedupIndex = field(default_factory=DedupIndex)

    @property
    def is_table(self) -> bool:
        return self.schema.roles.is_table

    @property
    def has_like(self) -> bool:
        return self.schema.has_like

    @property
    def ordered(self) -> bool:
        return self.schema.file_order or bool(self.schema.clock.columns)

    @property
    def calendar(self) -> bool:
        return self.schema.clock.calendar

    @property
    def has_users(self) -> bool:
        return self.schema.roles.user is not None

    @property
    def has_items(self) -> bool:
        return self.schema.roles.item is not None

    def titles(self, codes: Iterable[int] | Array) -> Array | None:
        return self.catalogue.titles_of(codes)

    def where(self, conditions: Conditions, notes: list[str] | None = None) -> Array:
        """Which item codes meet the conditions. What the user should know is added to `notes`."""
        encoder = self.schema.encoders.get("item")
        coders = {column.name: column.coder for column in encoder.columns} if encoder else {}
        return self.catalogue.where(conditions, len(self.items), coders, [] if notes is None else notes)

    def instant(self, text: str) -> int:
        if not self.ordered:
            raise NextlikeError(f"The data has no usable time, so it cannot be cut at {text}. Use --split random:0.2.")
        return self.schema.clock.instant(text)

    def read_events(self, source: Source) -> Reading:
        """A later log. The vocabularies that come back are this codec's, extended by the new ids."""
        return self.read_lines(source)[1]

    def read_lines(self, source: Source, *, for_update: bool = False) -> tuple[Table, Reading, Array]:
        """A later log's table, its events, and the row that each came from.

        `for_update` leaves out forgotten users' old events, and leaves funnels to be joined with the stored ones.
        """
        roles, clock = self.schema.roles, self.schema.clock
        table = self._aligned(read_later(source, self.schema), need_user=True)
        findings = file_notes(table) + [Finding("context", note) for note in self._absent_context(table)]
        table = blank_itemless_rows(table, roles)
        time = row_times(table) if self.ordered else None
        if absent := [name for name in clock.columns if name not in table.columns]:
            findings.append(Finding("time", f"{table.name} lacks {roles.shown(*absent)}, so its row order is taken"))
        elif clock.columns:
            time = clock.read(table)
        schema = replace(self.schema, guests=self._guests_in(table))
        reader = LogReader(table, schema, time, self.dedup.forgotten if for_update else None)
        reading, rows = reader.read(self.users, self.items, funnels=not for_update)
        if not reader.drops_by_design:
            reader.report.require_rows(table)
        events = self.schema.with_fields(reading.events, table, rows)
        return table, replace(reading, events=events, findings=findings + reading.findings), rows

    def _guests_in(self, table: Table) -> list[str]:
        """The guests of training, and those of the table's new ids that stand for nobody in particular."""
        users = ids_in(table, self.schema.roles.user)
        found = find_guests(users.values, users.counts)
        new = [guest for guest, code in zip(found, self.users.codes(found), strict=True) if not code]
        return list(dict.fromkeys(self.schema.guests + new))

    def read_rows_in_pieces(self, source: Source, *, need_user: bool = True) -> Iterator[Rows]:
        """Rows to predict for, in pieces. All the frames have the first one's columns, and no note comes twice."""
        start, said, columns = 0, set[str](), None
        for given in read_later_pieces(source, self.schema):
            rows = self._rows(given, need_user)
            frame, notes = rows.frame, rows.notes
            columns = columns or len(given.columns)
            if late := list(given.columns)[columns:]:
                frame = frame.iloc[:, :columns]
                notes = notes + [f"The answers leave out {name}, which the first rows lack." for name in late]
            if not isinstance(given.typed, pd.DataFrame):
                frame.index += start
            yield replace(rows, frame=frame, notes=[note for note in notes if note not in said])
            start += len(given)
            said.update(notes)

    def _rows(self, given: Table, need_user: bool) -> Rows:
        table = self._aligned(given, need_user)
        user, item = (
            vocabulary.codes(table.columns[name]) if name in table.columns else np.zeros(len(table), np.int32)
            for vocabulary, name in (
                (self.users, self.schema.roles.user or ""),
                (self.items, self.schema.roles.item or ""),
            )
        )
        notes = table.notes + self._absent_context(table)
        return Rows(as_given(given), user, item, self.schema.encode("context", table), notes)

    def read_items(self, source: Source | Iterable[object], option: str = "among") -> ItemList:
        return read_item_list(source, option, self.schema, self.users, self.items)

    def read_users(self, source: Source) -> list[str]:
        return read_user_list(source, self.schema, self.users)

    def _aligned(self, given: Table, need_user: bool) -> Table:
        """The table under the training data's names."""
        table = aligned(given, self.schema.roles)
        for role in ("item", "user") if need_user else ("item",):
            require(table, given, self.schema.roles, role)
        return table

    def _absent_context(self, table: Table) -> list[str]:
        encoder = self.schema.encoders.get("context")
        if not (absent := [name for name in (encoder.names if encoder else ()) if name not in table.columns]):
            return []
        if self.is_table:
            raise NextlikeError(
                f"{table.name} lacks the column {listed(absent)}, which the model was trained on. Add it."
            )
        return [f"{table.name} lacks the context column {listed(absent)}, which is left blank."]

    def without_users(self) -> Self:
        """Without their ids, their marks in the ledger, or the encoder of their features, which holds its values."""
        encoders = {group: encoder for group, encoder in self.schema.encoders.items() if group != "user"}
        schema = replace(self.schema, encoders=encoders)
        users, dedup = Vocabulary(integers=self.users.integers), DedupIndex(files=self.dedup.files)
        return replace(self, schema=schema, users=users, dedup=dedup)
