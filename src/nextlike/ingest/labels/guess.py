"""Decide which values of the label column are a like: from --like, or else from the values themselves."""

from collections import Counter

import numpy as np

from nextlike.data.events import LEVELS
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.data_kind import DataKind
from nextlike.ingest.labels.defaults import LABEL_COLUMNS, LabelColumn, parse_stage_or_view
from nextlike.ingest.labels.funnel import Funnel
from nextlike.ingest.labels.rules import (
    COMPARISONS,
    LikeRule,
    RatingRule,
    WordRule,
    parse_option_number,
    read_ratings,
    read_words,
)
from nextlike.ingest.labels.scale import rating_scale
from nextlike.ingest.labels.words import label_key, parse_yes_no
from nextlike.ingest.options import Command
from nextlike.parsing.distinct import count_values
from nextlike.parsing.findings import format_list
from nextlike.parsing.numbers import is_numeric
from nextlike.parsing.table import Table
from nextlike.parsing.values import matches


def fit_like_rule(
    table: Table, row_counts: Array | None, name: str, command: Command, kind: DataKind, funnel: Funnel | None
) -> LikeRule | None:
    """The like rule for a label column, or None if it is empty. Refuses where no default is safe.

    Args:
        table: Rows with every value of the column.
        row_counts: How many of the log's rows each of them stands for; None for one.
        name: The label column.
        command: The options, and the means to show a corrected command in a refusal.
        kind: The kind of data, on which the default rule depends.
        funnel: The steps that the values make, if their timing shows them to be event types.
    """
    cells = read_words(table, name, command.options.unrated)
    if not len(cells):
        return None
    counts = cells.counts if row_counts is None else count_values(cells.index, cells.index >= 0, row_counts)[1]
    column = LABEL_COLUMNS[kind](name, f"Column {name} of {table.name}", command, funnel)
    # A few words among many numbers are mistakes, which `read_ratings` reports with their row.
    is_mostly_digits = counts[matches(cells.values, r"^[-+]?[0-9.,]+$")].sum() > 0.9 * counts.sum()
    is_comparison = any(sign in (command.options.like or "") for sign in "<>=+≥≤")
    are_event_codes = funnel is not None and not is_comparison
    if are_event_codes or not (is_mostly_digits or is_numeric(cells.values)):
        return _fit_word_rule(cells.values.to_pylist(), counts, column)
    ratings = read_ratings(table, name, command.options.unrated)
    values, counts = count_values(ratings, ~np.isnan(ratings), row_counts)
    return _fit_rating_rule(values, counts, column) if len(values) else None


def _fit_rating_rule(values: Array, counts: Array, column: LabelColumn) -> RatingRule:
    """`values` are the distinct ratings, sorted."""
    options = column.command.options
    if options.like is not None:
        comparison, operands = _parse_comparison(options.like, values, column)
    else:
        comparison, operands = column.guess_comparison(values, counts)
    steps = values
    if len(values) >= LEVELS:  # too many for a level each, so quantiles make the levels
        rows_below = np.arange(LEVELS - 1) * counts.sum() / (LEVELS - 1)
        steps = np.unique(values[np.searchsorted(counts.cumsum(), rows_below)])
    return RatingRule(
        column=column.name,
        comparison=comparison,
        operands=operands,
        steps=steps.tolist(),
        unrated=options.unrated,
        closed=column.has_fixed_classes and comparison == "=" and len(values) < LEVELS,
        scale=rating_scale(column.name, operands, float(values[0]), float(values[-1])),
    )


def _parse_comparison(rule: str, values: Array, column: LabelColumn) -> tuple[str, list[float]]:
    """Parse a rule such as ">=4", "4+" or "4,5"."""
    text = rule.replace(" ", "").replace("≥", ">=").replace("≤", "<=")
    if text.endswith("+"):
        text = f">={text[:-1]}"
    comparison = next((sign for sign in COMPARISONS if text.startswith(sign)), "=")
    rest = text.removeprefix(comparison).removeprefix("=")
    parts = rest.split(",") if comparison == "=" else [rest]
    operands = [
        1.0 if part.isalpha() and parse_yes_no(part.casefold()) else parse_option_number(part) for part in parts
    ]
    holds = f"{column.description} holds numbers from {values[0]:g} to {values[-1]:g}"
    if np.isnan(operands).any() or (comparison == "=" and not np.isin(operands, values).all()):
        raise NextlikeError(
            f"{holds}, and --like {rule!r} does not fit them. "
            f"Write a comparison such as '>={values[-1]:g}', or values that occur, joined by commas."
        )
    is_bare_number = rest == text and len(operands) == 1
    if is_bare_number and values[0] < operands[0] < values[-1]:
        raise NextlikeError(f"{holds}, so --like {text} could mean two things. Write {text}+ or '={text}'.")
    return comparison, operands


def _fit_word_rule(texts: list[str], text_counts: Array, column: LabelColumn) -> WordRule:
    options = column.command.options
    spellings: dict[str, str] = {}  # the first of each label
    counts: Counter[str] = Counter()
    for text, count in zip(texts, text_counts, strict=True):
        counts[spellings.setdefault(label_key(text), text)] += count
    values = sorted(counts)
    if options.like is not None:
        likes = _parse_liked_words(options.like, spellings, column)
    else:
        likes = column.guess_liked_words(counts)
    are_events = column.are_event_types(values)
    if column.funnel:
        values.sort(key=lambda value: -counts[value])
    values.sort(key=lambda value: (parse_stage_or_view(value) if are_events else 0, value in likes))
    return WordRule(column.name, values, likes, options.unrated, form="events" if are_events else "classes")


def _parse_liked_words(rule: str, spellings: dict[str, str], column: LabelColumn) -> list[str]:
    is_one_label = label_key(rule) in spellings  # though it may hold a comma
    words = [rule] if is_one_label else [part.strip() for part in rule.split(",")]
    for word in words:
        if label_key(word) not in spellings:
            choices = format_list(sorted(spellings.values()))
            raise NextlikeError(f"{column.description} never holds {word!r}. Give --like one or more of: {choices}.")
    return [spellings[label_key(word)] for word in words]
