"""How the values of a number, date, category or list column become weighted tokens."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.events import DAY
from nextlike.data.fields import Array
from nextlike.parsing.cell_errors import refuse_any
from nextlike.parsing.clocks import HOUR
from nextlike.parsing.distinct import factorize
from nextlike.parsing.numbers import NumberStyle, read_numbers
from nextlike.parsing.times import is_calendar, read_times
from nextlike.parsing.values import matches, to_numpy

# Every column's tokens start with these.
MISSING = 0
OTHER = 1  # a rare or unseen value
FIRST = 2  # the first token of the column's own

MIN_ROWS = 2  # a value in fewer rows is rare: its own embedding could only memorise that row
KNOTS = 32
MAX_NUMBERS_BY_VALUE = 1_000
MAX_CATEGORIES = 100_000
LIST_SLOTS = 12
_LARGEST = 1e300  # leaves room to subtract two numbers

Slots = tuple[Array, Array]  # tokens and weights, each [values, slots]


@dataclass(frozen=True, eq=False)
class Coder(ABC):
    """Encodes one column as `slots` weighted tokens a value. It is given distinct values, none of them missing."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def slots(self) -> int: ...

    @property
    @abstractmethod
    def tokens(self) -> int: ...

    @property
    def quantiles(self) -> int:
        """How many of its tokens, from `FIRST`, are points on a scale."""
        return len(getattr(self, "knots", ()))

    @abstractmethod
    def encode(self, values: pa.Array) -> Slots: ...


@dataclass(frozen=True, eq=False)
class NumberCoder(Coder):
    """A number is shared between its two nearest knots, which are quantiles of the training values."""

    kind = "number"
    style: str
    knots: Array
    common: Array  # the values that also get a token of their own

    @classmethod
    def fit(cls, numbers: Array, counts: Array, style: str) -> Self:
        numbers, counts = _sum_equal(numbers.clip(-_LARGEST, _LARGEST), counts)
        few = len(numbers) < MAX_NUMBERS_BY_VALUE
        return cls(style, _choose_knots(numbers, counts), numbers[(counts >= MIN_ROWS) & few])

    @property
    def slots(self) -> int:
        return 2 + bool(len(self.common))

    @property
    def tokens(self) -> int:
        return FIRST + len(self.knots) + len(self.common)

    def encode(self, values: pa.Array) -> Slots:
        numbers, _ = read_numbers(values, NumberStyle(self.style))
        refuse_text(values, numbers)
        numbers = numbers.clip(-_LARGEST, _LARGEST)
        return _encode_on_scale(numbers, self.knots, [(numbers, self.common)])


@dataclass(frozen=True, eq=False)
class DateCoder(Coder):
    """A date is placed among knots like a number, and has tokens for its weekday, month and hour."""

    kind = "date"
    format: str
    knots: Array
    weekdays: Array  # those seen; empty where the column has only one
    months: Array
    hours: Array

    @classmethod
    def fit(cls, values: pa.Array, counts: Array, format: str) -> Self:
        times = read_times(values, format)
        seen = [np.unique(part) for part in _calendar_parts(times, format)]
        varying = [part if len(part) > 1 else part[:0] for part in seen]
        weekdays, months, hours = varying
        instants, counts = _sum_equal(times.astype(np.float64), counts)
        return cls(format, knots=_choose_knots(instants, counts), weekdays=weekdays, months=months, hours=hours)

    @property
    def _seen(self) -> tuple[Array, ...]:
        return self.weekdays, self.months, self.hours

    @property
    def slots(self) -> int:
        return 2 + sum(bool(len(part)) for part in self._seen)

    @property
    def tokens(self) -> int:
        return FIRST + len(self.knots) + sum(map(len, self._seen))

    def encode(self, values: pa.Array) -> Slots:
        times = read_times(values, self.format)
        lookups = list(zip(_calendar_parts(times, self.format), self._seen, strict=True))
        return _encode_on_scale(times, self.knots, lookups)


@dataclass(frozen=True, eq=False)
class CategoryCoder(Coder):
    """One token for each value that is not rare."""

    kind = "category"
    vocabulary: pa.Array
    pooled: bool  # some rows were rare, so training reaches the token that unseen values share

    @classmethod
    def fit(cls, values: pa.Array, counts: Array) -> Self:
        vocabulary, pooled = _fit_vocabulary(canonical(values), counts)
        return cls(vocabulary, pooled)

    @property
    def slots(self) -> int:
        return 1

    @property
    def tokens(self) -> int:
        return FIRST + len(self.vocabulary)

    def encode(self, values: pa.Array) -> Slots:
        tokens = _look_up(canonical(values), self.vocabulary)[:, None]
        return tokens, (tokens != OTHER) | self.pooled


@dataclass(frozen=True, eq=False)
class ListCoder(Coder):
    """A token for each of a list's commonest entries, with equal weights."""

    kind = "list"
    separator: str
    longest: int
    vocabulary: pa.Array
    pooled: bool

    @classmethod
    def fit(cls, values: pa.Array, counts: Array, separator: str) -> Self:
        entries, owner = split_lists(values, separator)
        longest = int(np.bincount(owner, minlength=1).max().clip(1, LIST_SLOTS))
        vocabulary, pooled = _fit_vocabulary(entries, counts[owner])
        return cls(separator, longest, vocabulary, pooled)

    @property
    def slots(self) -> int:
        return self.longest

    @property
    def tokens(self) -> int:
        return FIRST + len(self.vocabulary)

    def encode(self, values: pa.Array) -> Slots:
        entries, owner = split_lists(values, self.separator)
        tokens = _look_up(entries, self.vocabulary)
        trained = (tokens != OTHER) | self.pooled
        owner, tokens = unique_pairs(owner[trained], tokens[trained])
        commonest_first = np.where(tokens == OTHER, self.tokens, tokens)
        return fill_slots(owner, tokens, np.ones(len(owner)), commonest_first, (len(values), self.slots))


def refuse_text(values: pa.Array, numbers: Array) -> None:
    refuse_any(values, np.isnan(numbers), "is text in a column of numbers. Correct it, or leave the cell empty.")


def fold_text(values: pa.Array) -> pa.Array:
    """Remove differences of letter case or of Unicode form."""
    return pc.utf8_lower(pc.utf8_normalize(values, "NFKD"))


def canonical(values: pa.Array) -> pa.Array:
    """One spelling for what is one category: a frame writes 1 as 1.0 when its column has a gap."""
    return pc.replace_substring_regex(fold_text(values), r"^(-?\d+)[.]0+$", r"\1")


def split_lists(values: pa.Array, separator: str) -> tuple[pa.Array, Array]:
    """Each list's distinct entries, end to end, and the index of the list that each came from."""
    bracketed = matches(values, r"^[\[{].*[\]}]$")
    inner = pc.if_else(bracketed, pc.utf8_slice_codeunits(values, 1, -1), values)
    quoted = pc.replace_substring_regex(inner, r"""['"]\s*,?\s*['"]""", "|")
    separated = pc.replace_substring(inner, separator, "|")  # a frame's lists come joined by | whatever the file had
    has_quotes = bracketed & matches(inner, "^['\"]")
    lists = pc.split_pattern(pc.if_else(has_quotes, quoted, separated), "|")
    entries = canonical(pc.utf8_trim(lists.flatten(), " \t'\""))
    spellings, owner, codes = distinct_entries(lists, entries)
    return spellings.take(codes), owner


def distinct_entries(lists: pa.Array, entries: pa.Array) -> tuple[pa.Array, Array, Array]:
    """The spellings of the flattened `entries`, and each pair of a list and a spelling once. Empty ones are dropped."""
    spellings, codes = factorize(pc.if_else(pc.equal(entries, ""), None, entries))
    owner = to_numpy(pc.list_parent_indices(lists))
    owner, codes = unique_pairs(owner[codes >= 0], codes[codes >= 0])
    return spellings, owner, codes


def unique_pairs(owner: Array, codes: Array) -> tuple[Array, Array]:
    """Each distinct pair of an owner and a code, in order of first appearance."""
    stride = int(codes.max(initial=0)) + 1
    pairs = pc.unique(pa.array(owner.astype(np.int64) * stride + codes))
    return np.divmod(to_numpy(pairs), stride)


def fill_slots(owner: Array, tokens: Array, weights: Array, priority: Array, shape: tuple[int, int]) -> Slots:
    """Give each owner's slots to its tokens of lowest `priority`, with weights scaled to unit norm."""
    order = np.lexsort((tokens, priority, owner))
    owner = owner[order]
    slot = np.arange(len(owner)) - np.searchsorted(owner, owner)
    fits = slot < shape[1]
    slot_tokens, slot_weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    slot_tokens[owner[fits], slot[fits]] = tokens[order[fits]]
    slot_weights[owner[fits], slot[fits]] = weights[order[fits]]
    norms = np.linalg.norm(slot_weights, axis=1, keepdims=True)
    return slot_tokens, slot_weights / np.where(norms > 0, norms, 1)


def find_sorted(known: Array, wanted: Array) -> tuple[Array, Array]:
    """Where each wanted value is among the known ones, and whether it is there."""
    index = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    return index, known[index] == wanted


def _sum_equal(numbers: Array, counts: Array) -> tuple[Array, Array]:
    numbers, index = np.unique(numbers, return_inverse=True)
    return numbers, np.bincount(index, counts)


def _choose_knots(numbers: Array, counts: Array) -> Array:
    """Quantiles in which no value counts for more than about one knot, so that a mass of zeros cannot take them all."""
    if len(numbers) <= KNOTS:
        return numbers
    for _ in range(KNOTS):
        counts = np.minimum(counts, counts.sum() / (KNOTS - 2))
    below = np.cumsum(counts)
    return np.unique(numbers[np.searchsorted(below, np.linspace(0, below[-1], KNOTS))])


def _encode_on_scale(numbers: Array, knots: Array, lookups: list[tuple[Array, Array]]) -> Slots:
    """Two slots for the neighbouring knots, then one for each (wanted, known) pair that has known values."""
    position = np.interp(numbers, knots, np.arange(len(knots)))
    lower = position.astype(np.int32)
    tokens = [FIRST + lower, FIRST + np.minimum(lower + 1, len(knots) - 1)]
    weights = [1 - (position - lower), position - lower]
    start = FIRST + len(knots)
    for wanted, known in lookups:
        if len(known):
            index, found = find_sorted(known, wanted)
            tokens.append(np.where(found, start + index, OTHER))
            weights.append(found)
            start += len(known)
    return np.stack(tokens, axis=1), np.stack(weights, axis=1)


def _calendar_parts(times: Array, format: str) -> tuple[Array, Array, Array]:
    days = times // DAY * is_calendar(format)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return days % 7, months % 12, times % DAY // HOUR


def _fit_vocabulary(values: pa.Array, counts: Array) -> tuple[pa.Array, bool]:
    """The values that are not rare, commonest first and then by spelling, and whether any were left out."""
    spellings, codes = factorize(values)
    tally = pa.table({"value": spellings, "rows": np.bincount(codes, counts, len(spellings))})
    common = tally.filter(pc.field("rows") >= MIN_ROWS).sort_by([("rows", "descending"), ("value", "ascending")])
    vocabulary = common["value"].combine_chunks()[:MAX_CATEGORIES]
    return vocabulary, len(vocabulary) < len(spellings)


def _look_up(values: pa.Array, vocabulary: pa.Array) -> Array:
    return FIRST + to_numpy(pc.index_in(values, value_set=vocabulary).fill_null(OTHER - FIRST))
