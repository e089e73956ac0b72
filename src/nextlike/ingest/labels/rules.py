"""Like rules, which turn a label column into each row's level, grade and like."""

import operator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import LEVELS, Kind
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.labels.words import Stage, label_key, parse_stage
from nextlike.parsing.cell_errors import make_cell_error
from nextlike.parsing.distinct import Distinct
from nextlike.parsing.findings import Finding, format_list, report_rows
from nextlike.parsing.numbers import parse_numbers
from nextlike.parsing.table import Table
from nextlike.parsing.values import to_numpy

COMPARISONS = {">=": operator.ge, "<=": operator.le, "!=": operator.ne, ">": operator.gt, "<": operator.lt}


@dataclass(frozen=True)
class Reactions:
    """Columns of `Events`, with an entry for each row."""

    level: Array
    grade: Array
    liked: Array
    kind: Array
    findings: list[Finding] = field(default_factory=list)

    @classmethod
    def none(cls, rows: int) -> "Reactions":
        """For rows with no label."""
        return cls(
            level=np.zeros(rows, np.int8),
            grade=np.full(rows, np.nan, np.float32),
            liked=np.full(rows, -1, np.int8),
            kind=np.zeros(rows, np.int8),
        )


@dataclass(frozen=True)
class RatingRule:
    """For a column of numbers."""

    column: str
    comparison: str  # a key of COMPARISONS, or "=" for any of the operands
    operands: list[float]
    steps: list[float]  # the lowest rating of each level
    unrated: str | None
    closed: bool  # the steps are classes, and any other value is an error
    scale: list[float] | None  # the lowest and the highest rating that a later file may hold
    form: Literal["rating"] = "rating"

    def __str__(self) -> str:
        return self.comparison + ",".join(f"{operand:g}" for operand in self.operands)

    def read(self, table: Table) -> Reactions:
        ratings = read_ratings(table, self.column, self.unrated)
        self._refuse_unseen_class(table, ratings)
        self._refuse_outside_scale(table, ratings)
        return self.react(ratings)

    def react(self, ratings: Array) -> Reactions:
        """The reactions to ratings that the rule allows. NaN is none."""
        rated = ~np.isnan(ratings)
        compare = COMPARISONS.get(self.comparison)
        liked = compare(ratings, self.operands[0]) if compare else np.isin(ratings, self.operands)
        level = np.searchsorted(self.steps, ratings, side="right")
        return Reactions(
            level=np.where(rated, np.maximum(level, 1), 0).astype(np.int8),
            grade=ratings.astype(np.float32),
            liked=np.where(rated, liked, -1).astype(np.int8),
            kind=np.zeros(len(ratings), np.int8),
        )

    def mark_unseen(self, ratings: Array) -> Array:
        """Which ratings are none of the classes of a closed rule."""
        return ~np.isnan(ratings) & ~np.isin(ratings, self.steps) if self.closed else np.zeros(len(ratings), bool)

    def mark_outside(self, ratings: Array) -> Array:
        """Which ratings lie outside the scale."""
        lowest, highest = self.scale or (-np.inf, np.inf)
        return (ratings < lowest) | (ratings > highest)

    def _refuse_unseen_class(self, table: Table, ratings: Array) -> None:
        is_unseen = self.mark_unseen(ratings)
        if is_unseen.any():
            raise _unseen_label_error(table, self.column, int(is_unseen.argmax()), [f"{step:g}" for step in self.steps])

    def _refuse_outside_scale(self, table: Table, ratings: Array) -> None:
        is_outside = self.mark_outside(ratings)
        if self.scale and is_outside.any():
            trained = f"{self.steps[0]:g} to {self.scale[1]:g}"
            problem = f"is outside the model's rating scale, {trained}. Convert the ratings, or fit the model again."
            raise make_cell_error(table, self.column, int(is_outside.argmax()), problem)


@dataclass(frozen=True)
class WordRule:
    """For a column of words: classes such as yes and no, or event types."""

    column: str
    values: list[str]  # in order of level
    likes: list[str]
    unrated: str | None
    form: Literal["classes", "events"]

    def __str__(self) -> str:
        return ",".join(self.likes)

    def read(self, table: Table) -> Reactions:
        cells = read_words(table, self.column, self.unrated)
        texts = cells.values.to_pylist()
        position = {label_key(value): index for index, value in enumerate(self.values)}
        index = np.array([position.get(label_key(text), -1) for text in texts], np.int64)
        unseen = np.flatnonzero(cells.spread(index < 0, False))
        if len(unseen) and self.form == "classes":
            raise _unseen_label_error(table, self.column, int(unseen[0]), self.values)
        findings = report_rows("like", table, unseen, "with an event type that training did not have: never a like")
        respelled = [
            f"{text} as {self.values[at]}"
            for text, at in zip(texts, index, strict=True)
            if at >= 0 and text != self.values[at]
        ]
        if respelled:
            findings.append(Finding("like", f"in column {self.column}, read {format_list(respelled)}"))
        likes = np.array([value in self.likes for value in self.values] + [False])
        liked = cells.spread(likes[index].astype(np.int8))
        kinds = [_KINDS.get(parse_stage(text), Kind.TAKEN) if self.form == "events" else Kind.TAKEN for text in texts]
        return Reactions(
            level=cells.spread(np.minimum(index + 1, LEVELS - 1).astype(np.int8), 0),
            grade=np.where(liked < 0, np.nan, liked).astype(np.float32),
            liked=liked,
            kind=cells.spread(np.array(kinds, np.int8), Kind.TAKEN),
            findings=findings,
        )


LikeRule = RatingRule | WordRule
_KINDS: dict[Stage | None, Kind] = {Stage.IMPRESSION: Kind.SHOWN, Stage.RETURN: Kind.RETURNED}


def read_words(table: Table, name: str, unrated: str | None) -> Distinct:
    """A label column, with the `unrated` mark taken as missing."""
    cells = Distinct.of(table.columns[name])
    if unrated is None:
        return cells
    return cells.where(to_numpy(pc.not_equal(pc.utf8_lower(cells.values), unrated.lower())))


def read_ratings(table: Table, name: str, unrated: str | None) -> Array:
    """A label column as numbers, with NaN for a blank and for the `unrated` mark."""
    if unrated is None:
        return parse_numbers(table, name)
    cells = read_words(table, name, unrated)
    column = cells.values.take(pa.array(cells.index, mask=cells.index < 0))
    ratings = parse_numbers(replace(table, columns={name: column}), name)
    return np.where(ratings == parse_option_number(unrated), np.nan, ratings)


def parse_option_number(text: str) -> float:
    """A number typed in an option, or NaN."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan


def _unseen_label_error(table: Table, name: str, row: int, known: list[str]) -> NextlikeError:
    return make_cell_error(
        table, name, row, f"is a label that training did not have. Write it as one of: {format_list(known)}."
    )
