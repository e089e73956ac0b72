"""64-bit hashes of ids and rows, and the matching of equal hashes. Model files store them, so they never change."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.ingest.vocabulary import unfloated
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import matches, to_numpy


def hash_texts(texts: pa.Array) -> Array:
    """A hash of 0 or more for each id. 14075 and 14075.0 hash alike."""
    hashes = pd.util.hash_array(to_numpy(unfloated(texts)), categorize=False)
    return (hashes >> 2).astype(np.int64)


def hash_ids(ids: Distinct) -> Array:
    """The hash of each row's id; -1 for a row with none."""
    return ids.spread(hash_texts(ids.values))


def hash_columns(columns: Iterable[Array]) -> Array:
    """A hash of each row of several columns of integers."""
    hashes = np.zeros(1, np.int64)
    for column in columns:
        hashes = pd.util.hash_array(hashes * 3 + column).view(np.int64)
    return hashes


def hash_rows(table: Table, names: Iterable[str]) -> Array:
    """A hash of each row, over those of the named columns that the table has."""
    cells = (Distinct.of(table.columns[name]) for name in names if name in table.columns)
    return hash_columns(hash_ids(_normalize(column)) for column in cells)


def _normalize(cells: Distinct) -> Distinct:
    """One spelling for a fraction or an ISO time, so that a frame and the file made from it hash alike."""
    values = cells.values
    is_fraction = matches(values, r"^-?\d+(\.\d+|(\.\d+)?[eE][-+]\d\d)$")
    if is_fraction.any():
        respelled = values.filter(is_fraction).cast(pa.float64()).cast(TEXT)
        values = pc.replace_with_mask(values, pa.array(is_fraction), respelled)
    values = pc.replace_substring_regex(values, r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.0+)?$", r"\1 \2")
    return replace(cells, values=pc.replace_substring_regex(values, " 00:00:00$", ""))


def pair_off(stored: Array, new: Array) -> Array:
    """For each new key the position of an equal stored one, or -1. Equal keys pair off in order, one for one."""

    def make_unique(keys: Array) -> "pd.Index[Any]":
        occurrence = pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy()
        return pd.Index(hash_columns([keys, occurrence]))

    candidates = np.flatnonzero(pd.Index(stored).isin(new))
    if not len(candidates):  # the usual case for a few live events, where the rest would take most of the time
        return np.full(len(new), -1)
    among_candidates = make_unique(stored[candidates]).get_indexer(make_unique(new))
    return np.append(candidates, -1)[among_candidates]
