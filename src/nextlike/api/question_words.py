"""The further questions that `fit` scores, in a reader's words."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nextlike.parsing.findings import format_count

MOST_EXTRA_DECIMALS = 2  # a smaller gap is shown as a tie


class Question(NamedTuple):
    title: str
    case: str  # what its `n` counts


QUESTIONS = {
    "visitor": Question("A list for a new visitor", "visitor"),
    "new_to_you": Question("Items new to the user", "user"),
    "cart_1": Question("What goes with one item", "cart"),
    "cart_3": Question("Completing a cart of three", "cart"),
    "active": Question("Who will come back", "user"),
    "audience": Question("Who will buy an item", "buyer"),
    "audience_new": Question("Its first-time buyers", "buyer"),
}
SIMPLE_METHODS = {
    "bestsellers": "recent bestsellers",
    "bought-together": "bought together",
    "most-active": "the most active users",
    "past-buyers": "its past buyers",
}


class QuestionText(NamedTuple):
    """One question's score, in pieces for a line or a table's row."""

    title: str
    figure: str  # the model's
    unit: str
    method: str  # the simple one
    its_figure: str
    cases: str
    loses: bool

    def __str__(self) -> str:
        verb = "loses to" if self.loses else "against"
        return f"{self.figure} {self.unit}, {verb} {self.its_figure} for {self.method} ({self.cases})"


def describe_question(name: str, score: Mapping[str, Any]) -> QuestionText:
    """Word an entry of the evaluation's "questions"."""
    question = QUESTIONS.get(name, Question(name, "case"))
    figure, its_figure, unit = describe_figures(score["metric"], score["model"], score["baseline_value"])
    return QuestionText(
        title=question.title,
        figure=figure,
        unit=unit,
        method=SIMPLE_METHODS.get(score["baseline"], score["baseline"]),
        its_figure=its_figure,
        cases=format_count(score["n"], question.case),
        loses=score["baseline_value"] > score["model"] and its_figure != figure,
    )


def describe_figures(metric: str, ours: float, theirs: float) -> tuple[str, str, str]:
    """Two values of a metric, with more decimals if it takes them to differ, and the words that follow the first."""
    for extra_decimals in range(MOST_EXTRA_DECIMALS + 1):
        figure, unit = _describe_figure(metric, ours, extra_decimals)
        other, _ = _describe_figure(metric, theirs, extra_decimals)
        if figure != other:
            return figure, other, unit
    figure, unit = _describe_figure(metric, ours, 0)
    return figure, figure, unit


def _describe_figure(metric: str, value: float, extra_decimals: int) -> tuple[str, str]:
    """A metric's value in a form that needs no definition, and the words that follow it."""
    name, _, cutoff = metric.partition("@")
    percent = f"{value:.{1 + extra_decimals}%}"
    if name == "precision":
        return f"{value * int(cutoff):.{2 + extra_decimals}f}", f"hits in a list of {cutoff}"
    if name == "recall":
        return percent, f"of buyers are in the top {cutoff} of users"
    if name == "value":
        return f"{value:,.{2 + extra_decimals}f}", f"spent on a list of {cutoff}"
    if name == "auc":
        return percent, "of yes/no pairs in the right order (AUC)"
    if name == "accuracy":
        return percent, "of answers right"
    return f"{value:.{3 + extra_decimals}f}", name
