"""Guess a feature column's type from its name and its values."""

import re
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextlike.data.fields import Array
from nextlike.ingest.features.coders import (
    KNOTS,
    MIN_ROWS,
    OTHER,
    CategoryCoder,
    Coder,
    DateCoder,
    ListCoder,
    NumberCoder,
    canonical,
    refuse_text,
    split_lists,
)
from nextlike.ingest.features.text import UNSPACED_SCRIPTS, SentenceCoder, WordCoder
from nextlike.parsing.cell_errors import BadCell
from nextlike.parsing.dates import DAY_FIRST, MONTH_FIRST
from nextlike.parsing.distinct import factorize
from nextlike.parsing.names import ITEM, TITLE, USER, fold_name, is_id_name, split_words
from nextlike.parsing.numbers import read_numbers
from nextlike.parsing.times import AmbiguousDates, detect_format, looks_like_time
from nextlike.parsing.values import matches, to_numpy

_CODE_WORDS = {"code", "no", "nr", "zip", "zipcode", "postcode", "postal", "postalcode", "plz", "fips", "phone"}
_CODE_WORDS |= {"category", "subcategory", "genre", "brand", "manufacturer", "vendor", "department", "aisle"}
_ROW_NUMBER = re.compile(r"|unnamed\d*|index|idx|row|rownumber|rownum|rownames")
_TIME_NAME = re.compile(r"date|datum|time|stamp|epoch|birth|created|updated|\b(?:at|ts|dob|day)$")
_MAX_STRAY_TEXT = 0.05


class LeftOut(StrEnum):
    CONSTANT = "constant"
    UNIQUE = "unique"


def fit_column(
    name: str, values: pa.Array, counts: Array, has_missing: bool, text_model: str | None, time_format: str | None
) -> Coder | LeftOut:
    """The coder for a column's distinct values, which occur `counts` times each, or why it needs none."""
    spellings = len(pc.unique(canonical(values))) if len(values) <= KNOTS else len(values)
    if spellings == 0 or spellings + has_missing == 1:
        return LeftOut.CONSTANT
    if not is_code(name, values):
        on_a_scale = _fit_dates(name, values, counts, time_format) or _fit_numbers(values, counts)
        if on_a_scale is not None:
            return on_a_scale

    distinct_share = len(values) / counts.sum()
    if distinct_share > 0.5 and matches(values, r"^(?:\w+://|www\.)\S+$").mean() > 0.9:
        return LeftOut.UNIQUE
    separator = "|" if is_token_list(name) and matches(values, r"\|").any() else _find_list_separator(values, counts)
    if separator:
        lists = ListCoder.fit(values, counts, separator)
        return lists if len(lists.vocabulary) else LeftOut.UNIQUE
    if _is_prose(name, values, distinct_share):
        if text_model is not None:
            return SentenceCoder.fit(values, text_model)
        text = WordCoder.fit(values, counts)
        return text if len(text.hashes) else LeftOut.UNIQUE
    categories = CategoryCoder.fit(values, counts)
    tokens, _ = categories.encode(values)
    # A few repeated rows do not make an id a category.
    mostly_rare = np.average(tokens[:, 0] == OTHER, weights=counts) > 0.95
    return LeftOut.UNIQUE if mostly_rare else categories


def is_code(name: str, values: pa.Array) -> bool:
    """Whether a column's digits name things rather than measure them."""
    if name.endswith(":token"):  # RecBole's mark for a category
        return True
    if matches(values, r"^-?\d*[.,]\d*[1-9]\d*$").mean() > 0.5:
        return False
    ranks = (USER.rank(name), ITEM.rank(name))
    surely_user_or_item = any(rank is not None and rank[0] == 0 for rank in ranks)
    if is_id_name(name) or surely_user_or_item or _CODE_WORDS.intersection(split_words(name)[-1:]):
        return True
    if _ROW_NUMBER.fullmatch(fold_name(name)) and matches(values, r"^\d+$").all():
        return True
    return not has_time_name(name) and bool(matches(values, r"^0\d{3,}$|^\d{17,}$").any())


def is_token_list(name: str) -> bool:
    """Whether RecBole's mark says that spaces separate a column's entries. It marks titles in the same way."""
    return name.endswith(":token_seq") and name not in TITLE


def has_time_name(name: str) -> bool:
    return bool(_TIME_NAME.search(" ".join(split_words(name))))


def _fit_dates(name: str, values: pa.Array, counts: Array, time_format: str | None) -> DateCoder | None:
    named = has_time_name(name)
    # Large amounts look like epochs, and version numbers like dates.
    if not (named or matches(values, r"^[\d,]*\.?\d*$|^\d\d?\.\d\d?\.\d\d?$").mean() < 0.5):
        return None
    if not looks_like_time(values.sort()):
        return None
    try:
        format = detect_format(values, name)
    except AmbiguousDates as doubt:
        if time_format not in (DAY_FIRST, MONTH_FIRST):
            raise BadCell(doubt.value, f"{doubt.problem} Or write the dates as 2024-01-31.") from None
        format = time_format
    try:
        return DateCoder.fit(values, counts, format)
    except BadCell:
        if matches(values, r"\d{4}").mean() > 0.5:
            raise
        return None  # with no years in sight, these may be durations or scores


def _fit_numbers(values: pa.Array, counts: Array) -> NumberCoder | None:
    if np.average(matches(values, r"^[^\pL]*(?:\pL{1,3}[^\pL]*)?$"), weights=counts) < 0.5:
        return None  # spares a column of words the work below
    numbers, style = read_numbers(values)
    text = np.isnan(numbers)
    rows = counts.sum()
    allowed_text_rows = max(_MAX_STRAY_TEXT * rows, 1 if rows >= 5 else 0)  # which are then refused as mistakes
    if counts[text].sum() > allowed_text_rows:
        return None
    if text.any() and len(values) <= KNOTS and matches(values.filter(text), r"^[<>≤≥]=? ?\d+$|^\d+ ?\+$").all():
        return None  # a scale with an open end: 0, 1, 2, 3+
    refuse_text(values, numbers)
    return NumberCoder.fit(numbers, counts, style.value)


def _find_list_separator(values: pa.Array, counts: Array) -> str | None:
    if np.average(matches(values, r"^(?:\[.*\]|\{[^:]*\})$"), weights=counts) > 0.9:
        return ","
    # Prose holds commas too, so they need more evidence: many rows with one, and short entries that recur.
    for separator, min_row_share, min_recurring in (("|", 0.01, 0.2), (";", 0.05, 0.5), (",", 0.1, 0.5)):
        if np.average(matches(values, f"[{separator}]"), weights=counts) < min_row_share:
            continue
        entries, owner = split_lists(values, separator)
        if len(entries) == 0:
            continue
        _, codes = factorize(entries)
        recurs = np.bincount(codes, counts[owner])[codes] >= MIN_ROWS
        if np.average(recurs, weights=counts[owner]) >= min_recurring and _mean_words(entries) <= 3.5:
            return separator
    return None


def _is_prose(name: str, values: pa.Array, distinct_share: float) -> bool:
    length = _mean_words(values)
    if distinct_share > 0.5:
        return length >= 1.5 or name in TITLE
    return length >= 3 and len(values) > 100


def _mean_words(values: pa.Array) -> float:
    return 1 + float(to_numpy(pc.count_substring_regex(values, rf"\s+|{UNSPACED_SCRIPTS}")).mean())
