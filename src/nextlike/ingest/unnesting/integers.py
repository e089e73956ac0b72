"""Which columns are integers after unnesting a frame or a Parquet file, so that results give such ids back as such."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from nextlike.ingest.unnesting.lists import RecordLists, ValueLists
from nextlike.ingest.unnesting.step import Step
from nextlike.ingest.unnesting.wide import Matrix
from nextlike.parsing.table import Table

_CELLS_SAMPLED = 100


def follow_integers(source: Table, steps: Sequence[Step], integers: set[str]) -> set[str]:
    """The names after the `steps`, given those in the `source`."""
    integers = set(integers)
    for step in steps:
        integers = {step.renamed.get(name, name) for name in integers}
        if isinstance(step, ValueLists):
            pairs = zip(step.columns, step.entry_names, strict=True)
            integers |= {made for name, made in pairs if _is_integer(_find_entry_type(source, name))}
        elif isinstance(step, RecordLists):
            kind = _find_entry_type(source, step.column)
            fields = list(kind) if pa.types.is_struct(kind) else []
            integers |= {step.field_names.get(field.name, "") for field in fields if _is_integer(field.type)}
        elif isinstance(step, Matrix) and isinstance(source.typed, pd.DataFrame):
            labels = [label for label in source.typed.columns if str(label) not in step.keys]
            if pd.api.types.infer_dtype(labels) == "integer":
                integers.add(step.across)
    return integers


def _is_integer(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind))


def _find_entry_type(source: Table, name: str) -> pa.DataType:
    """The null type if it is not known."""
    typed = source.typed
    kind = pa.null()
    if isinstance(typed, pa.Table) and name in typed.column_names:
        kind = typed.schema.field(name).type
    elif isinstance(typed, pd.DataFrame) and list(typed.columns).count(name) == 1:
        try:
            kind = pa.array(typed[name].dropna().head(_CELLS_SAMPLED)).type
        except (pa.ArrowException, OverflowError):
            return kind
    return getattr(kind, "value_type", kind)
