"""Feature columns of a table, typed without options and encoded as `Fields`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from nextlike.data.fields import Array, Fields, Layout
from nextlike.errors import NextlikeError
from nextlike.ingest.features.coders import FIRST, MISSING, Coder
from nextlike.ingest.features.guess import LeftOut, fit_column
from nextlike.ingest.features.vectors import VectorCoder
from nextlike.parsing.cell_errors import locate_errors
from nextlike.parsing.columns import describe_columns, find_column
from nextlike.parsing.distinct import factorize, spread
from nextlike.parsing.findings import format_list
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing


@dataclass(frozen=True)
class FeatureColumn:
    name: str
    coder: Coder
    had_missing: bool  # if not, training never reaches the token for missing, so it gets no weight


@dataclass(frozen=True)
class FeatureEncoder:
    columns: tuple[FeatureColumn, ...]
    left_out: dict[str, str]  # a column's name, and why

    @classmethod
    def fit(
        cls,
        table: Table,
        names: Sequence[str],
        *,
        rows: Array | None = None,
        text_model: str | None = None,
        time_format: str | None = None,
        vectors: bool = False,
    ) -> Self:
        """Guess each column's type, and fit its coder.

        Args:
            table: The data.
            names: Its feature columns.
            rows: The only rows to learn from, as indices or a mask. By default all.
            text_model: A sentence-transformers model for prose. By default its words are hashed.
            time_format: Settles dates such as 01/02/2024.
            vectors: Whether lists of equally many numbers are embeddings.
        """
        columns = []
        left_out = {}
        chosen = None if rows is None else np.arange(len(table))[rows]
        for name in names:
            with locate_errors(table, _require_column(table, name)) as cells:
                values, codes = factorize(blank_missing(cells if chosen is None else cells.take(chosen)))
                counts = np.bincount(codes + 1, minlength=1)
                has_missing = bool(counts[0])
                vector_coder = VectorCoder.fit(values) if vectors else None
                coder = vector_coder or fit_column(name, values, counts[1:], has_missing, text_model, time_format)
            if isinstance(coder, LeftOut):
                left_out[name] = coder.value
            else:
                columns.append(FeatureColumn(name, coder, has_missing))
        return cls(tuple(columns), left_out)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def kinds(self) -> dict[str, str]:
        return {column.name: column.coder.kind for column in self.columns}

    @property
    def layout(self) -> Layout:
        coders = [column.coder for column in self.columns]
        starts = list(accumulate((coder.tokens for coder in coders), initial=0))
        scales = [
            (start + FIRST, coder.quantiles) for start, coder in zip(starts, coders, strict=False) if coder.quantiles
        ]
        return Layout(tuple(coder.slots for coder in coders), starts[-1], tuple(scales))

    def mark_slots(self, names: Collection[str]) -> Array:
        """A mask of the slots that these columns fill."""
        return np.repeat(np.array([name in names for name in self.names], bool), self.layout.slots)

    def encode(self, table: Table, *, optional: Collection[str] = ()) -> Fields:
        """Encode every row of the table. Those of the `optional` columns that it lacks are left blank."""
        encoded = Fields.blank(len(table), self.layout)
        slot = first_token = 0
        for column in self.columns:
            is_optional = column.name in optional
            name = find_column(table.columns, column.name) if is_optional else _require_column(table, column.name)
            if name is not None:
                own = slice(slot, slot + column.coder.slots)
                with locate_errors(table, name) as cells:
                    values, codes = factorize(blank_missing(cells))
                    if len(values):
                        tokens, weights = column.coder.encode(values)
                        encoded.tokens[:, own] = spread(tokens.astype(np.int32), codes, MISSING)
                        encoded.weights[:, own] = spread(weights.astype(np.float32), codes, 0)
                encoded.tokens[:, own] += first_token
                encoded.weights[codes < 0, slot] = column.had_missing
            slot += column.coder.slots
            first_token += column.coder.tokens
        return encoded

    def describe(self) -> str:
        """Such as "number: age, hours; category: job; left out as unique: id"."""
        labels = self.kinds | {name: f"left out as {why}" for name, why in self.left_out.items()}
        groups: dict[str, list[str]] = {}
        for name, label in labels.items():
            groups.setdefault(label, []).append(name)
        return "; ".join(f"{label}: {format_list(names)}" for label, names in groups.items()) or "none"


def _require_column(table: Table, name: str) -> str:
    found = find_column(table.columns, name)
    if found is None:
        raise NextlikeError(
            f"{table.name} has no column {name!r}, which the model uses. {describe_columns(table)} "
            "Add the column; its cells may be empty."
        )
    return found
