"""Decide which values of the label column are a like: from --like, or else from the values themselves."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from nextlike.data.events import LEVELS
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.labels.rules import (
    COMPARISONS,
    LikeRule,
    RatingRule,
    WordRule,
    parse_option_number,
    read_ratings,
    read_words,
)
from nextlike.ingest.labels.scale import USUAL_SCALES, rating_scale, scale_top
from nextlike.ingest.labels.words import Stage, label_key, parse_stage, parse_yes_no
from nextlike.ingest.options import Command
from nextlike.parsing import names
from nextlike.parsing.distinct import counted_values
from nextlike.parsing.findings import listed
from nextlike.parsing.numbers import is_numeric
from nextlike.parsing.table import Table
from nextlike.parsing.values import matches

_NEGATED = re.compile(r"<|(not?|non)\b")


@dataclass(frozen=True)
class _LabelColumn:
    name: str
    description: str  # to open a message with
    command: Command
    is_table: bool


def fit_like_rule(
    table: Table, row_counts: Array | None, name: str, command: Command, *, is_table: bool
) -> LikeRule | None:
    """The like rule for a label column, or None if it is empty. Refuses where no default is safe.

    Args:
        table: Rows with every value of the column.
        row_counts: How many of the log's rows each of them stands for; None for one.
        name: The label column.
        command: The options, and the means to show a corrected command in a refusal.
        is_table: Whether the labels are a table's classes, and not a log's reactions.
    """
    cells = read_words(table, name, command.options.unrated)
    if not len(cells):
        return None
    counts = cells.counts if row_counts is None else counted_values(cells.index, cells.index >= 0, row_counts)[1]
    column = _LabelColumn(name, f"Column {name} of {table.name}", command, is_table)
    # A few words among many numbers are mistakes, which `read_ratings` reports with their row.
    is_mostly_digits = counts[matches(cells.values, r"^[-+]?[0-9.,]+$")].sum() > 0.9 * counts.sum()
    if not (is_mostly_digits or is_numeric(cells.values)):
        return _fit_word_rule(cells.values.to_pylist(), counts, column)
    ratings = read_ratings(table, name, command.options.unrated)
    values, counts = counted_values(ratings, ~np.isnan(ratings), row_counts)
    return _fit_rating_rule(values, counts, column) if len(values) else None


def _fit_rating_rule(values: Array, counts: Array, column: _LabelColumn) -> RatingRule:
    """`values` are the distinct ratings, sorted."""
    options = column.command.options
    if options.like is not None:
        comparison, operands = _parse_comparison(options.like, values, column)
    elif not column.is_table:
        _refuse_unrated_marks(values, counts, column)
        comparison, operands = _guess_comparison(values, column)
    elif len(values) <= 2:
        comparison, operands = "=", [float(values[-1])]
    else:
        raise _ask_for_rule(column, [f"{value:g}" for value in values], example=f">={values[len(values) // 2]:g}")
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
        closed=column.is_table and comparison == "=" and len(values) < LEVELS,
        scale=rating_scale(column.name, operands, float(values[0]), float(values[-1])),
    )


def _parse_comparison(rule: str, values: Array, column: _LabelColumn) -> tuple[str, list[float]]:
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


def _refuse_unrated_marks(values: Array, counts: Array, column: _LabelColumn) -> None:
    """A pile of zeros, a lone -1 or a 99 beside five stars usually means "not rated", and is no verdict."""
    if len(values) < 3 or values[-1] <= 3:
        return
    share = counts / counts.sum()
    has_many_zeros = values[0] == 0 and share[0] > max(0.02, 2 * share[1])
    has_lone_negative = values[0] < 0 <= values[1] and values[0] % 1 == 0
    has_high_outlier = len(values) > 3 and values[-2] <= 10 and values[-1] > 3 * values[-2]
    if has_many_zeros or has_lone_negative:
        suspect, top = 0, values[-1]
    elif has_high_outlier:
        suspect, top = -1, values[-2]
    else:
        return
    mark = f"{values[suspect]:g}"
    threshold = _find_usual_threshold(top) or top
    raise NextlikeError(
        f"{column.description} is {mark} in {share[suspect]:.0%} of its rows ({counts[suspect]:,}), which may mean "
        f"not rated. If it does, run{column.command.format_with(unrated=mark)}\n"
        f"If it is a real rating, give the like rule:{column.command.format_with(like=f'>={threshold:g}')}"
    )


def _find_usual_threshold(highest_rating: float) -> float | None:
    return USUAL_SCALES.get(scale_top(highest_rating) or 0)


def _guess_comparison(values: Array, column: _LabelColumn) -> tuple[str, list[float]]:
    if values[0] < 0:
        return ">", [0.0]
    if set(values) <= {0, 1}:
        return "=", [1.0]
    threshold = _find_usual_threshold(values[-1])
    if threshold is None:
        command = column.command
        raise NextlikeError(
            f"{column.description} runs from {values[0]:g} to {values[-1]:g}, which is no usual rating scale. "
            f"Say which values are a like:{command.format_with(like=f'>={np.median(values):g}')}\n"
            f"If it counts plays or purchases, run{command.format_with(label_col=None, strength_col=column.name)}"
        )
    return ">=", [float(threshold)]


def _fit_word_rule(texts: list[str], text_counts: Array, column: _LabelColumn) -> WordRule:
    options, is_table = column.command.options, column.is_table
    spellings: dict[str, str] = {}  # the first of each label
    counts: Counter[str] = Counter()
    for text, count in zip(texts, text_counts, strict=True):
        counts[spellings.setdefault(label_key(text), text)] += count
    values = sorted(counts)
    are_yes_no = all(parse_yes_no(value) is not None for value in values)
    has_stages = any(parse_stage(value) is not None for value in values)
    are_events = not is_table and not are_yes_no and (has_stages or column.name in names.EVENT)
    likeliest_yes = max(values, key=lambda value: (_score_as_yes(value), -counts[value]))

    if options.like is not None:
        likes = _parse_liked_words(options.like, spellings, column)
    elif are_events and has_stages:
        likes = _find_deepest_stage(values)
    elif len(values) == 1 or (are_yes_no and (len(values) == 2 or not is_table)):
        likes = [value for value in values if parse_yes_no(value) is not False]
    elif is_table and len(values) == 2:
        likes = [likeliest_yes]
    else:
        raise _ask_for_rule(column, values, example=likeliest_yes)
    values.sort(key=lambda value: (_parse_stage_or_view(value) if are_events else 0, value in likes))
    return WordRule(column.name, values, likes, options.unrated, form="events" if are_events else "classes")


def _parse_liked_words(rule: str, spellings: dict[str, str], column: _LabelColumn) -> list[str]:
    is_one_label = label_key(rule) in spellings  # though it may hold a comma
    words = [rule] if is_one_label else [part.strip() for part in rule.split(",")]
    for word in words:
        if label_key(word) not in spellings:
            choices = listed(sorted(spellings.values()))
            raise NextlikeError(f"{column.description} never holds {word!r}. Give --like one or more of: {choices}.")
    return [spellings[label_key(word)] for word in words]


def _parse_stage_or_view(value: str) -> Stage:
    stage = parse_stage(value)
    return Stage.VIEW if stage is None else stage


def _find_deepest_stage(values: list[str]) -> list[str]:
    """The event types furthest down the funnel."""
    stages = {value: _parse_stage_or_view(value) for value in values}
    deepest = max(set(stages.values()) - {Stage.REJECTION, Stage.RETURN}, default=None)
    return [value for value in values if stages[value] == deepest]


def _score_as_yes(value: str) -> int:
    """1 for a label that sounds like a yes (`true`, `>50K`), -1 for one like a no, and else 0."""
    answer = parse_yes_no(value)
    if answer is not None:
        return 1 if answer else -1
    return -1 if _NEGATED.match(value.casefold()) else int(value.startswith(">"))


def _ask_for_rule(column: _LabelColumn, values: list[str], example: str) -> NextlikeError:
    message = f"{column.description} has {len(values):,} values ({listed(values)}). Say which count as yes, for example"
    message += column.command.format_with(like=example)
    if column.is_table:
        message += "\nIf this is a log of users and items, name their columns with --user-col and --item-col."
    return NextlikeError(message)
