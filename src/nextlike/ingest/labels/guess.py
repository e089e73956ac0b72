"""Which values of the label column are a like: from --like, or else from the values themselves."""

import re

import numpy as np

from nextlike.data.events import LEVELS
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.labels.rules import COMPARISONS, LikeRule, RatingRule, WordRule, number, read_ratings, read_words
from nextlike.ingest.labels.scale import USUAL_SCALES, rating_scale, scale_top
from nextlike.ingest.labels.words import Stage, answer, label_key, stage
from nextlike.ingest.options import Command
from nextlike.parsing import names
from nextlike.parsing.distinct import counted_values
from nextlike.parsing.findings import listed
from nextlike.parsing.numbers import is_numeric
from nextlike.parsing.table import Table
from nextlike.parsing.values import matches

_NEGATED = re.compile(r"<|(not?|non)\b")


def fit_like_rule(table: Table, times: Array | None, name: str, command: Command, *, is_table: bool) -> LikeRule | None:
    """None if the column is empty. Each row stands for as many `times` as given, or else for one."""
    cells = read_words(table, name, command.options.unrated)
    if not len(cells):
        return None
    counts = cells.counts if times is None else counted_values(cells.index, cells.index >= 0, times)[1]
    where = f"Column {name} of {table.name}"
    # A few words among many numbers are mistakes, which `read_ratings` reports with their row.
    digits = counts[matches(cells.values, r"^[-+]?[0-9.,]+$")].sum() > 0.9 * counts.sum()
    if digits or is_numeric(cells.values):
        ratings = read_ratings(table, name, command.options.unrated)
        return _rating_rule(*counted_values(ratings, ~np.isnan(ratings), times), name, where, command, is_table)
    return _word_rule(cells.values.to_pylist(), counts, name, where, command, is_table)


def _rating_rule(
    values: Array, counts: Array, name: str, where: str, command: Command, is_table: bool
) -> RatingRule | None:
    if not len(values):
        return None
    if command.options.like is not None:
        comparison, operands = _parse_comparison(command.options.like, values, where)
    elif not is_table:
        _refuse_unrated_marks(values, counts, where, command)
        comparison, operands = _usual_comparison(values, name, where, command)
    elif len(values) <= 2:
        comparison, operands = "=", [float(values[-1])]
    else:
        raise _no_rule(where, [f"{value:g}" for value in values], f">={values[len(values) // 2]:g}", command, is_table)
    steps = values
    if len(values) >= LEVELS:
        steps = np.unique(values[np.searchsorted(counts.cumsum(), np.arange(LEVELS - 1) * counts.sum() / (LEVELS - 1))])
    closed = is_table and comparison == "=" and len(values) < LEVELS
    scale = rating_scale(name, operands, float(values[0]), float(values[-1]))
    return RatingRule(name, comparison, operands, steps.tolist(), command.options.unrated, closed, scale)


def _parse_comparison(rule: str, values: Array, where: str) -> tuple[str, list[float]]:
    text = rule.replace(" ", "").replace("≥", ">=").replace("≤", "<=")
    text = f">={text[:-1]}" if text.endswith("+") else text
    comparison = next((sign for sign in COMPARISONS if text.startswith(sign)), "=")
    rest = text.removeprefix(comparison).removeprefix("=")
    parts = rest.split(",") if comparison == "=" else [rest]
    operands = [float(said) if (said := answer(part.casefold())) and part.isalpha() else number(part) for part in parts]
    held = f"{where} holds numbers from {values[0]:g} to {values[-1]:g}"
    if np.isnan(operands).any() or (comparison == "=" and not np.isin(operands, values).all()):
        raise NextlikeError(
            f"{held}, and --like {rule!r} does not fit them. "
            f"Write a comparison such as '>={values[-1]:g}', or values that occur, joined by commas."
        )
    if rest == text and len(operands) == 1 and values[0] < operands[0] < values[-1]:
        raise NextlikeError(f"{held}, so --like {text} could mean two things. Write {text}+ or '={text}'.")
    return comparison, operands


def _refuse_unrated_marks(values: Array, counts: Array, where: str, command: Command) -> None:
    """A pile of zeros, a lone -1 or a 99 beside five stars usually means "not rated", not a verdict."""
    if len(values) < 3 or values[-1] <= 3:
        return
    share = counts / counts.sum()
    if (values[0] == 0 and share[0] > max(0.02, 2 * share[1])) or (values[0] < 0 <= values[1] and values[0] % 1 == 0):
        odd, top = 0, values[-1]
    elif values[-2] <= 10 and values[-1] > 3 * values[-2] and len(values) > 3:
        odd, top = -1, values[-2]
    else:
        return
    raise NextlikeError(
        f"{where} is {values[odd]:g} in {share[odd]:.0%} of its rows ({counts[odd]:,}), which may mean not rated. "
        f"If it does, run{command.adding(unrated=f'{values[odd]:g}')}\n"
        f"If it is a real rating, give the like rule:{command.adding(like=f'>={_threshold(top) or top:g}')}"
    )


def _threshold(top: float) -> float | None:
    return USUAL_SCALES.get(scale_top(top) or 0)


def _usual_comparison(values: Array, name: str, where: str, command: Command) -> tuple[str, list[float]]:
    if values[0] < 0:
        return ">", [0.0]
    if set(values) <= {0, 1}:
        return "=", [1.0]
    if (threshold := _threshold(values[-1])) is None:
        raise NextlikeError(
            f"{where} runs from {values[0]:g} to {values[-1]:g}, which is no usual rating scale. "
            f"Say which values are a like:{command.adding(like=f'>={np.median(values):g}')}\n"
            f"If it counts plays or purchases, run{command.adding(label_col=None, strength_col=name)}"
        )
    return ">=", [float(threshold)]


def _word_rule(texts: list[str], times: Array, name: str, where: str, command: Command, is_table: bool) -> WordRule:
    spelled: dict[str, str] = {}
    counts: dict[str, int] = {}
    for text, count in zip(texts, times, strict=True):
        value = spelled.setdefault(label_key(text), text)
        counts[value] = counts.get(value, 0) + count
    values = sorted(counts)
    yes_no = all(answer(value) is not None for value in values)
    staged = any(stage(value) is not None for value in values)
    events = not is_table and not yes_no and (staged or name in names.EVENT)
    likeliest = max(values, key=lambda value: (_yes_ness(value), -counts[value]))
    if (rule := command.options.like) is not None:
        wanted = [rule] if label_key(rule) in spelled else [part.strip() for part in rule.split(",")]
        if absent := [part for part in wanted if label_key(part) not in spelled]:
            raise NextlikeError(f"{where} never holds {absent[0]!r}. Give --like one or more of: {listed(values)}.")
        likes = [spelled[label_key(part)] for part in wanted]
    elif events and staged:
        likes = _deepest_stage(values)
    elif len(values) == 1 or (yes_no and len(values) == 2) or (yes_no and not is_table):
        likes = [value for value in values if answer(value) is not False]
    elif is_table and len(values) == 2:
        likes = [likeliest]
    else:
        raise _no_rule(where, values, likeliest, command, is_table)
    values.sort(key=lambda value: (_stage_or_view(value) if events else 0, value in likes))
    return WordRule(name, values, likes, command.options.unrated, "events" if events else "classes")


def _stage_or_view(value: str) -> Stage:
    return Stage.VIEW if (known := stage(value)) is None else known


def _deepest_stage(values: list[str]) -> list[str]:
    stages = {value: _stage_or_view(value) for value in values}
    deepest = max(set(stages.values()) - {Stage.REJECTION, Stage.RETURN}, default=None)
    return [value for value in values if stages[value] == deepest]


def _yes_ness(value: str) -> int:
    if (said := answer(value)) is not None:
        return 1 if said else -1
    return -1 if _NEGATED.match(value.casefold()) else int(value.startswith(">"))


def _no_rule(where: str, values: list[str], example: str, command: Command, is_table: bool) -> NextlikeError:
    message = f"{where} has {len(values):,} values ({listed(values)}). Say which count as yes, for example"
    message += command.adding(like=example)
    if is_table:
        message += "\nIf this is a log of users and items, name their columns with --user-col and --item-col."
    return NextlikeError(message)
