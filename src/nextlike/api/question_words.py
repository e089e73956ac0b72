"""The further questions that `fit` scores, in a reader's words."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nextlike.parsing.findings import format_count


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
    figure, unit = describe_figure(score["metric"], score["model"])
    return QuestionText(
        title=question.title,
        figure=figure,
        unit=unit,
        method=SIMPLE_METHODS.get(score["baseline"], score["baseline"]),
        its_figure=describe_figure(score["metric"], score["baseline_value"])[0],
        cases=format_count(score["n"], question.case),
        loses=score["baseline_value"] > score["model"],
    )


def describe_figure(metric: str, value: float) -> tuple[str, str]:
    """A metric's value in a form that needs no definition, and the words that follow it."""
    name, _, cutoff = metric.partition("@")
    if name == "precision":
        return f"{value * int(cutoff):.2f}", f"hits in a list of {cutoff}"
    if name == "recall":
        return f"{value:.1%}", f"of buyers are in the top {cutoff} of users"
    if name == "value":
        return f"{value:,.2f}", f"spent on a list of {cutoff}"
    if name == "auc":
        return f"{value:.1%}", "of yes/no pairs in the right order (AUC)"
    if name == "accuracy":
        return f"{value:.1%}", "of answers right"
    return f"{value:.3f}", name
