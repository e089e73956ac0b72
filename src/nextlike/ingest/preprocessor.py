"""The preprocessor: it turns the user's files and ids into the model's codes, by the guesses made at training."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from nextlike.data.fields import Array, Fields
from nextlike.errors import NextlikeError
from nextlike.ingest.catalogue.catalogue import Catalogue
from nextlike.ingest.catalogue.conditions import Conditions
from nextlike.ingest.data_kind import DataKind
from nextlike.ingest.features.coders import Coder
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.item_lists import ItemList, read_item_list, read_user_list
from nextlike.ingest.later_batches import read_later_batch
from nextlike.ingest.later_files import align_columns, note_absent_context, read_later_pieces, require_id_column
from nextlike.ingest.logs.dedup import DedupIndex
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.rule_files import RuleSet
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.table import Table
from nextlike.sources.formats.source_types import restore_types
from nextlike.sources.reading import Source


@dataclass(frozen=True)
class PredictionRows:
    """Rows to predict for. None is dropped, and they keep their order."""

    frame: pd.DataFrame  # as the user gave them
    user: Array  # codes; 0 where unknown or absent
    item: Array
    context: Fields
    notes: list[str]
    user_ids: pa.Array | None = None  # as text, if the rows have them


@dataclass(frozen=True, eq=False)
class Preprocessor:
    schema: Schema
    users: Vocabulary
    items: Vocabulary
    catalogue: Catalogue
    dedup: DedupIndex = field(default_factory=DedupIndex)
    rules: RuleSet = field(default_factory=dict)  # they name ids and columns, so they hold for later items too

    @property
    def kind(self) -> DataKind:
        return self.schema.roles.kind

    @property
    def has_like(self) -> bool:
        return self.schema.has_like

    @property
    def ordered(self) -> bool:
        """Whether events have an order, from a time column or from the order of the rows."""
        return self.schema.file_order or bool(self.schema.clock.columns)

    @property
    def calendar(self) -> bool:
        """Whether times are dates, and not a counter."""
        return self.schema.clock.calendar

    @property
    def has_users(self) -> bool:
        return self.schema.roles.user is not None

    @property
    def has_items(self) -> bool:
        return self.schema.roles.item is not None

    def titles(self, codes: Iterable[int] | Array) -> Array | None:
        """The titles of these item codes, or None if the model has no titles."""
        return self.catalogue.titles_of(codes)

    def where(self, conditions: Conditions, notes: list[str] | None = None) -> Array:
        """A mask of the item codes that meet the conditions. What the user should know is appended to `notes`."""
        return self.catalogue.where(conditions, len(self.items), self._item_coders, [] if notes is None else notes)

    def read_item_numbers(self, column: str) -> Array:
        """Each item code's number in an item column, or NaN."""
        return self.catalogue.read_numbers(column, len(self.items), self._item_coders)

    @property
    def _item_coders(self) -> dict[str, Coder]:
        encoder = self.schema.encoders.get("item")
        return {column.name: column.coder for column in encoder.columns} if encoder else {}

    def instant(self, text: str) -> int:
        """Parse a time that was typed in an option, onto the scale of the events' times."""
        if not self.ordered:
            raise NextlikeError(f"The data has no usable time, so it cannot be cut at {text}. Use --split random:0.2.")
        return self.schema.clock.instant(text)

    def read_events(self, source: Source, *, for_update: bool = False) -> ParsedBatch:
        """Read a later log. The result's vocabularies are this preprocessor's, extended by the new ids.

        Args:
            source: A file or a frame.
            for_update: Drop forgotten users' old events, and leave funnels to be joined with the stored ones.
        """
        forgotten = self.dedup.forgotten if for_update else None
        return read_later_batch(
            source, self.schema, self.users, self.items, forgotten=forgotten, funnels=not for_update
        )

    def read_rows_in_pieces(self, source: Source, *, need_user: bool = True) -> Iterator[PredictionRows]:
        """Read rows to predict for. Every piece's frame has the first one's columns, and no note comes twice.

        Args:
            source: A file or a frame.
            need_user: Refuse rows without a user column, if training had one.
        """
        start = 0
        width = 0
        notes_given: set[str] = set()
        for piece in read_later_pieces(source, self.schema):
            rows = self._encode_rows(piece, need_user)
            frame, notes = rows.frame, rows.notes
            width = width or len(piece.columns)
            late_columns = list(piece.columns)[width:]
            if late_columns:
                frame = frame.iloc[:, :width]
                notes = notes + [f"The answers leave out {name}, which the first rows lack." for name in late_columns]
            if not isinstance(piece.typed, pd.DataFrame):  # which has an index of its own
                frame.index += start
            yield replace(rows, frame=frame, notes=[note for note in notes if note not in notes_given])
            start += len(piece)
            notes_given.update(notes)

    def read_items(self, source: Source | Iterable[object], option: str = "among") -> ItemList:
        """Read the list given as `option`, which is "among" or "exclude"."""
        return read_item_list(source, option, self.schema, self.users, self.items)

    def read_users(self, source: Source) -> list[str]:
        """Read a list of user ids."""
        return read_user_list(source, self.schema, self.users)

    def with_forgotten(self, forgotten: ForgottenUsers) -> Self:
        return replace(self, dedup=replace(self.dedup, forgotten=forgotten))

    def without_users(self) -> Self:
        """Without user ids, the deduplication marks, or the encoder of user features, which holds their values."""
        encoders = {group: encoder for group, encoder in self.schema.encoders.items() if group != "user"}
        return replace(
            self,
            schema=replace(self.schema, encoders=encoders),
            users=Vocabulary(integers=self.users.integers),
            dedup=DedupIndex(files=self.dedup.files),
        )

    def _encode_rows(self, given: Table, need_user: bool) -> PredictionRows:
        roles = self.schema.roles
        table = align_columns(given, roles)
        require_id_column(table, given, roles, "item")
        if need_user:
            require_id_column(table, given, roles, "user")
        notes = table.notes + note_absent_context(table, self.schema)
        return PredictionRows(
            frame=restore_types(given),
            user=_encode_ids(table, roles.user, self.users),
            item=_encode_ids(table, roles.item, self.items),
            context=self.schema.encode("context", table),
            notes=notes,
            user_ids=table.columns.get(roles.user or ""),
        )


def _encode_ids(table: Table, name: str | None, vocabulary: Vocabulary) -> Array:
    if name is None or name not in table.columns:
        return np.zeros(len(table), np.int32)
    return vocabulary.codes(table.columns[name])
