"""Feature columns of a table, typed without options and encoded as `Fields`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nextlike.data.fields import Array, Fields, Layout
from nextlike.errors import NextlikeError
from nextlike.ingest.features.coders import FIRST, MISSING, CategoryCoder, Coder, DateCoder, ListCoder, NumberCoder
from nextlike.ingest.features.guess import LeftOut, fit_column
from nextlike.ingest.features.text import SentenceCoder, WordCoder
from nextlike.ingest.packing import pack_texts, unpack_texts
from nextlike.parsing.cell_errors import located
from nextlike.parsing.columns import columns_of, find_column
from nextlike.parsing.distinct import distinct, spread
from nextlike.parsing.findings import listed
from nextlike.parsing.table import Table
from nextlike.parsing.values import blank_missing

_CODERS: dict[str, type[Coder]] = {
    coder.kind: coder for coder in (NumberCoder, CategoryCoder, ListCoder, DateCoder, WordCoder, SentenceCoder)
}


@dataclass(frozen=True)
class _Column:
    name: str
    coder: Coder
    had_missing: bool  # if not, training never reaches the token for missing, so it gets no weight


@dataclass(frozen=True)
class FeatureEncoder:
    columns: tuple[_Column, ...]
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
    ) -> Self:
        """`rows`, indices or a mask, are the only ones learned from. `time_format` settles dates like 01/02/2024."""
        columns, left_out = [], {}
        chosen = None if rows is None else np.arange(len(table))[rows]
        for name in names:
            with located(table, _require(table, name)) as cells:
                values, codes = distinct(blank_missing(cells if chosen is None else cells.take(chosen)))
                counts = np.bincount(codes + 1, minlength=1)
                coder = fit_column(name, values, counts[1:], bool(counts[0]), text_model, time_format)
            if isinstance(coder, LeftOut):
                left_out[name] = coder.value
            else:
                columns.append(_Column(name, coder, bool(counts[0])))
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

    def encode(self, table: Table, *, optional: bool = False) -> Fields:
        """Every row of the table. With `optional`, a column that the table lacks is left blank."""
        encoded = Fields.blank(len(table), self.layout)
        slot = token = 0
        for column in self.columns:
            name = find_column(table.columns, column.name) if optional else _require(table, column.name)
            if name is not None:
                own = slice(slot, slot + column.coder.slots)
                with located(table, name) as cells:
                    values, codes = distinct(blank_missing(cells))
                    if len(values):
                        tokens, weights = column.coder.encode(values)
                        encoded.tokens[:, own] = spread(tokens.astype(np.int32), codes, MISSING)
                        encoded.weights[:, own] = spread(weights.astype(np.float32), codes, 0)
                encoded.tokens[:, own] += token
                encoded.weights[codes < 0, slot] = column.had_missing
            slot += column.coder.slots
            token += column.coder.tokens
        return encoded

    def describe(self) -> str:
        """Such as "number: age, hours; category: job; left out as unique: id"."""
        labels = self.kinds | {name: f"left out as {why}" for name, why in self.left_out.items()}
        groups: dict[str, list[str]] = {}
        for name, label in labels.items():
            groups.setdefault(label, []).append(name)
        return "; ".join(f"{label}: {listed(names)}" for label, names in groups.items()) or "none"

    def to_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What is small as JSON, and the rest as numeric arrays."""
        columns: list[dict[str, Any]] = []
        arrays: dict[str, Array] = {}
        for index, column in enumerate(self.columns):
            scalars = {}
            for field in fields(column.coder):
                key, value = f"{index}.{field.name}", getattr(column.coder, field.name)
                if isinstance(value, pa.Array):
                    arrays |= pack_texts(key, value)
                elif isinstance(value, np.ndarray):
                    arrays[key] = value
                else:
                    scalars[field.name] = value
            columns.append(
                {"name": column.name, "kind": column.coder.kind, "had_missing": column.had_missing, "coder": scalars}
            )
        return {"columns": columns, "left_out": self.left_out}, arrays

    @classmethod
    def from_state(cls, meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        columns = []
        for index, saved in enumerate(meta["columns"]):
            coder, state = _CODERS[saved["kind"]], dict(saved["coder"])
            for field in fields(coder):
                key = f"{index}.{field.name}"
                is_stored = key in arrays or f"{key}.bytes" in arrays
                if is_stored:  # an older file may lack a field that has a default
                    state[field.name] = arrays[key] if key in arrays else unpack_texts(key, arrays)
            columns.append(_Column(saved["name"], coder(**state), saved["had_missing"]))
        return cls(tuple(columns), dict(meta["left_out"]))


def _require(table: Table, name: str) -> str:
    found = find_column(table.columns, name)
    if found is None:
        raise NextlikeError(
            f"{table.name} has no column {name!r}, which the model uses. {columns_of(table)} "
            "Add the column; its cells may be empty."
        )
    return found
