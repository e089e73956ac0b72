"""Given embeddings: cells that are lists of equally many numbers, or a run of numbered columns."""

import math
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.ingest.features.coders import FIRST, Coder, Slots
from nextlike.parsing.cell_errors import refuse_any
from nextlike.parsing.numbers import is_numeric, parse_numbers
from nextlike.parsing.table import TEXT, Table
from nextlike.parsing.values import blank_missing, matches, rewrite, to_numpy

DIMENSIONS = 32
PCA_SAMPLE = 2_000
MAX_NORM = 10.0  # of the coordinates, whose usual norm is 1
LONG = 8  # a shorter list must show more clearly that it is a vector
MIN_NUMBERED_COLUMNS = 16
MAX_SPREAD_RATIO = 10  # numbered columns whose scales differ more are separate measurements
_SAMPLE = 200
_VALUES_AT_ONCE = 10_000
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)"
_SPACED_NUMBERS = rf"(?i)^{_NUMBER}(?: {_NUMBER})*$"
_BRACKETED_OR_PIPED = r"^[\[({]|\|"
_TO_SPACED = (
    (r"(?i)\b(?:np\.float\d+|array|tensor)\(|,?\s*dtype=[\w.]+", " "),  # as Python prints them
    (r"(?i)\b(?:null|none)\b", "nan"),
    (r"[\[\](){},;|\s]+", " "),
    (r"^ | $", ""),
)


@dataclass(frozen=True, eq=False)
class ProjectionCoder(Coder):
    """A value's vector, reduced by PCA. Each coordinate is the weight of one token."""

    mean: Array
    axes: Array  # [the vectors' length, dimensions], as `fit_axes` gives them

    @property
    def slots(self) -> int:
        return self.axes.shape[1]

    @property
    def tokens(self) -> int:
        return FIRST + self.slots

    @abstractmethod
    def project(self, values: pa.Array) -> Array:
        """The coordinates: [values, slots]."""

    def encode(self, values: pa.Array) -> Slots:
        coordinates = self.project(values)
        return np.broadcast_to(FIRST + np.arange(self.slots), coordinates.shape), coordinates


@dataclass(frozen=True, eq=False)
class VectorCoder(ProjectionCoder):
    """A vector that is given in the cell."""

    kind = "vector"

    @classmethod
    def fit(cls, values: pa.Array) -> Self | None:
        """None if the values are no vectors."""
        length = find_vector_length(values)
        if length is None:
            return None
        step = math.ceil(len(values) / PCA_SAMPLE)
        vectors = _read_vectors(values[::step], length)
        return cls(*fit_axes(vectors[np.isfinite(vectors).all(axis=1)]))

    def project(self, values: pa.Array) -> Array:
        coordinates = np.zeros((len(values), self.slots), np.float32)
        for start in range(0, len(values), _VALUES_AT_ONCE):
            vectors = _read_vectors(values[start : start + _VALUES_AT_ONCE], len(self.mean))
            is_whole = np.isfinite(vectors).all(axis=1)  # the others say nothing
            reduced = (vectors[is_whole] - self.mean) @ self.axes
            excess = np.linalg.norm(reduced, axis=1, keepdims=True) / MAX_NORM
            coordinates[start + np.flatnonzero(is_whole)] = reduced / np.maximum(excess, 1)
        return coordinates


def fit_axes(vectors: Array) -> tuple[Array, Array]:
    """The mean, and the principal axes as columns, scaled so that the coordinates have about unit norm."""
    mean = vectors.mean(axis=0)
    _, spreads, axes = np.linalg.svd(vectors - mean, full_matrices=False)
    kept = min(DIMENSIONS, max(len(vectors) - 1, 1))
    norm = np.sqrt(np.square(spreads[:kept]).sum() / len(vectors)) or 1.0
    return mean, np.ascontiguousarray(axes[:kept].T / norm, np.float32)


def find_vector_length(values: pa.Array) -> int | None:
    """The length of the vectors that the values are, or None if they are something else, such as lists of ids."""
    sample = values[:: math.ceil(len(values) / _SAMPLE)] if len(values) else values
    if not matches(sample, r"\d\D+\d").any():
        return None
    texts = rewrite(sample, _TO_SPACED)
    is_filled = to_numpy(pc.not_equal(texts, ""))
    is_numbers = matches(texts, _SPACED_NUMBERS)
    if is_numbers[is_filled].mean() < 0.9:
        return None
    lengths = to_numpy(pc.count_substring(texts, " ")) + 1
    length = int(np.bincount(lengths[is_numbers]).argmax())
    is_usual = is_numbers & (lengths == length)
    if length < 2 or is_usual[is_filled].mean() < (0.9 if length >= LONG else 1):
        return None
    vectors = _read_vectors(sample.filter(is_usual), length)
    vectors = vectors[np.isfinite(vectors).all(axis=1)]
    if len(vectors) < 2:
        return None
    is_fractional = (vectors % 1 != 0).mean() > 0.5
    if length < LONG:
        is_marked = length > 2 or matches(sample, _BRACKETED_OR_PIPED).all()  # 1,234.5 is one number
        return length if is_fractional and is_marked else None
    repeats_entries = (np.diff(np.sort(vectors), axis=1) == 0).any(axis=1).mean() > 0.5  # as a set of ids does not
    return length if is_fractional or repeats_entries or (vectors < 0).any() else None


def _read_vectors(values: pa.Array, length: int) -> Array:
    """[values, length]. An empty list is a row of NaN."""
    texts = rewrite(values, _TO_SPACED)
    is_filled = to_numpy(pc.not_equal(texts, ""))
    lists = pc.split_pattern(texts, " ")
    is_vector = matches(texts, _SPACED_NUMBERS) & (to_numpy(pc.list_value_length(lists)) == length)
    problem = f"is not a list of {length} numbers, as this column's vectors are. Correct it, or leave the cell empty."
    refuse_any(values, is_filled & ~is_vector, problem)
    vectors = np.full((len(values), length), np.nan)
    vectors[is_filled] = to_numpy(lists.filter(is_filled).flatten().cast(pa.float64())).reshape(-1, length)
    vectors[np.abs(vectors) > np.finfo(np.float32).max] = np.nan
    return vectors


def join_numbered_columns(table: Table, columns: list[str], known: Collection[str] | None = None) -> Table:
    """Replace each run such as `emb_0` to `emb_383` by one column of vectors, named `emb_0..emb_383`.

    Args:
        table: A feature file.
        columns: Those that may be part of a run.
        known: For a later file, the features of training. Only the runs among them are joined.
    """
    joined = dict(table.columns)
    for run in _find_runs(columns):
        if known is not None:
            run = _find_known_part(run, known)
        if run and (known is not None or _holds_coordinates(table, run)):
            numbers = [pa.array(parse_numbers(table, name), from_pandas=True).cast(TEXT) for name in run]
            joined = {name: column for name, column in joined.items() if name not in run}
            joined[f"{run[0]}..{run[-1]}"] = pc.binary_join_element_wise(*numbers, pa.scalar("|", TEXT))
    return replace(table, columns=joined)


def _find_runs(columns: list[str]) -> list[list[str]]:
    """The sets of enough columns that differ only in a last number, which counts up."""
    by_stem: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for name in columns:
        match = re.fullmatch(r"(.*?)(\d{1,5})", name)
        if match:
            by_stem[match[1]][int(match[2])] = name
    runs = []
    for names in by_stem.values():
        if len(names) >= MIN_NUMBERED_COLUMNS and max(names) - min(names) == len(names) - 1:
            runs.append([names[number] for number in sorted(names)])
    return runs


def _find_known_part(run: list[str], known: Collection[str]) -> list[str]:
    """The columns that training joined. In a file with no header, the run begins with the ids."""
    for name in known:
        first, _, last = name.partition("..")
        if first in run and last in run:
            return run[run.index(first) : run.index(last) + 1]
    return []


def _holds_coordinates(table: Table, run: list[str]) -> bool:
    """Whether the columns are fractions on one scale, and a row has all of them or none."""
    if not all(is_numeric(table.columns[name]) for name in run):
        return False
    if len({blank_missing(table.columns[name]).null_count for name in run}) > 1:
        return False
    sample = table.only(np.arange(0, len(table), math.ceil(len(table) / PCA_SAMPLE)))
    vectors = np.stack([parse_numbers(sample, name) for name in run], axis=1)
    vectors = vectors[np.isfinite(vectors).all(axis=1)]
    if len(vectors) < 2:
        return False
    spreads = vectors.std(axis=0)
    return bool((vectors % 1 != 0).mean() > 0.5 and spreads.max() <= MAX_SPREAD_RATIO * np.median(spreads))
