"""Which values of the label column are a like when `--like` does not say, for a log and for a table."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass

import numpy as np

from nextlike.data.fields import Array
from nextlike.ingest.data_kind import LOG, LOG_AS_ROWS, TABLE, DataKind
from nextlike.ingest.doubt import Doubt
from nextlike.ingest.labels.funnel import Funnel
from nextlike.ingest.labels.scale import USUAL_SCALES, scale_top
from nextlike.ingest.labels.words import Stage, guess_stage, parse_stage, parse_yes_no
from nextlike.ingest.options import Command
from nextlike.parsing import names
from nextlike.parsing.findings import format_list

_NEGATED = re.compile(r"<|(not?|non)\b")


@dataclass(frozen=True)
class LabelColumn(ABC):
    name: str
    description: str  # to open a message with
    command: Command
    funnel: Funnel | None = None  # the steps that the values make, by their timing

    has_fixed_classes = False  # whether a later file may hold only the values seen in training
    hint = ""  # ends the request for a rule

    @abstractmethod
    def guess_comparison(self, values: Array, counts: Array) -> tuple[str, list[float]]:
        """The operator and the operands that make a number a like. `values` are distinct and sorted."""

    @abstractmethod
    def guess_liked_words(self, counts: Counter[str]) -> list[str]:
        """The words that are likes, given how often each occurs."""

    @abstractmethod
    def are_event_types(self, values: list[str]) -> bool:
        """Whether the words are steps of a funnel, and not classes."""

    def _ask_for_rule(self, values: list[str], example: str) -> Doubt:
        question = f"{self.description} has {len(values):,} values ({format_list(values)})."
        condition = "Say which count as yes, for example"
        return Doubt(question, [{"like": example}], "Say which count as yes with --like", self.hint, [condition])


class LogLabels(LabelColumn):
    """Users' reactions: ratings on a scale, event types, or yes and no."""

    def guess_comparison(self, values: Array, counts: Array) -> tuple[str, list[float]]:
        _refuse_unrated_marks(values, counts, self)
        return _guess_from_scale(values, self)

    def guess_liked_words(self, counts: Counter[str]) -> list[str]:
        values = sorted(counts)
        last_step = self._find_last_step(values)
        if last_step is not None:
            return [last_step]
        if self.are_event_types(values) and _has_stages(values):
            return _find_deepest_stage(values)
        if len(values) == 1 or _are_yes_no(values):
            return _drop_noes(values)
        raise self._ask_for_rule(values, example=self.funnel.steps[-1] if self.funnel else _find_likeliest_yes(counts))

    def are_event_types(self, values: list[str]) -> bool:
        if self.funnel:
            return True
        return not _are_yes_no(values) and (_has_stages(values) or self.name in names.EVENT)

    def _find_last_step(self, values: list[str]) -> str | None:
        """The event type that ends the funnel, where the timing shows it and the words do not."""
        if self.funnel is None:
            return None
        steps = [step for step in self.funnel.steps if guess_stage(step) not in (Stage.REJECTION, Stage.RETURN)]
        if len(steps) < 2 or steps[-1] not in values:
            return None
        *earlier, last = steps
        deepest = max(map(parse_stage_or_view, _find_deepest_stage(values)))
        if deepest == Stage.PURCHASE or (deepest > Stage.VIEW and guess_stage(last) is not None):
            return None
        follows_all = all((step, last) in self.funnel.successions for step in earlier)
        is_highest_code = all(map(str.isdecimal, values)) and last == max(values, key=int)
        return last if follows_all or is_highest_code else None


class TableLabels(LabelColumn):
    """Classes. Only of two can the like be guessed."""

    has_fixed_classes = True
    hint = "\nIf this is a log of users and items, name their columns with --user-col and --item-col."

    def guess_comparison(self, values: Array, counts: Array) -> tuple[str, list[float]]:
        if len(values) > 2:
            middle = values[len(values) // 2]
            raise self._ask_for_rule([f"{value:g}" for value in values], example=f">={middle:g}")
        return "=", [float(values[-1])]

    def guess_liked_words(self, counts: Counter[str]) -> list[str]:
        values = sorted(counts)
        if len(values) > 2:
            raise self._ask_for_rule(values, example=_find_likeliest_yes(counts))
        if len(values) == 1 or _are_yes_no(values):
            return _drop_noes(values)
        return [_find_likeliest_yes(counts)]

    def are_event_types(self, values: list[str]) -> bool:
        return False


LABEL_COLUMNS: dict[DataKind, type[LabelColumn]] = {LOG: LogLabels, LOG_AS_ROWS: LogLabels, TABLE: TableLabels}


def _refuse_unrated_marks(values: Array, counts: Array, column: LabelColumn) -> None:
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
    rows = f"{share[suspect]:.0%} of its rows ({counts[suspect]:,})"
    raise Doubt(
        f"{column.description} is {mark} in {rows}, which may mean not rated.",
        cures=[{"unrated": mark}, {"like": f">={threshold:g}"}],
        advice="Empty the cells that are no ratings",
        conditions=["If it does, run", "If it is a real rating, give the like rule:"],
    )


def _find_usual_threshold(highest_rating: float) -> float | None:
    return USUAL_SCALES.get(scale_top(highest_rating) or 0)


def _guess_from_scale(values: Array, column: LabelColumn) -> tuple[str, list[float]]:
    if values[0] < 0:
        return ">", [0.0]
    if set(values) <= {0, 1}:
        return "=", [1.0]
    threshold = _find_usual_threshold(values[-1])
    if threshold is None:
        raise Doubt(
            f"{column.description} runs from {values[0]:g} to {values[-1]:g}, which is no usual rating scale.",
            cures=[{"like": f">={np.median(values):g}"}, {"label_col": None, "strength_col": column.name}],
            advice="Say which values are a like with --like",
            conditions=["Say which values are a like:", "If it counts plays or purchases, run"],
        )
    return ">=", [float(threshold)]


def parse_stage_or_view(value: str) -> Stage:
    stage = guess_stage(value)
    return Stage.VIEW if stage is None else stage


def _find_deepest_stage(values: list[str]) -> list[str]:
    """The event types furthest down the funnel."""
    stages = {value: parse_stage_or_view(value) for value in values}
    deepest = max(set(stages.values()) - {Stage.REJECTION, Stage.RETURN}, default=None)
    return [value for value in values if stages[value] == deepest]


def _has_stages(values: list[str]) -> bool:
    """A word inside a longer name counts only if two names differ by it, since classes have such words too."""
    guessed = {guess_stage(value) for value in values} - {None}
    return len(guessed) > 1 or any(parse_stage(value) is not None for value in values)


def _are_yes_no(values: list[str]) -> bool:
    return all(parse_yes_no(value) is not None for value in values)


def _drop_noes(values: list[str]) -> list[str]:
    return [value for value in values if parse_yes_no(value) is not False]


def _find_likeliest_yes(counts: Counter[str]) -> str:
    """The label that sounds most like a yes, and of equals the rarest."""
    return max(sorted(counts), key=lambda value: (_score_as_yes(value), -counts[value]))


def _score_as_yes(value: str) -> int:
    """1 for a label that sounds like a yes (`true`, `>50K`), -1 for one like a no, and else 0."""
    answer = parse_yes_no(value)
    if answer is not None:
        return 1 if answer else -1
    return -1 if _NEGATED.match(value.casefold()) else int(value.startswith(">"))
