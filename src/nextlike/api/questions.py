"""`fit` scores each further question that its log supports, beside that question's best simple method."""

from collections.abc import Callable
from typing import Any

from nextlike.api.audience_questions import score_audience_questions
from nextlike.api.cart_fitting import score_carts
from nextlike.api.newcomer_questions import score_visitors_and_new_items
from nextlike.api.plan import Plan
from nextlike.api.training_data import TrainingData
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.question_score import QuestionScore
from nextlike.ranking.ranker import Ranker

# Each returns its scores by the question's name, or none if the log does not support the question.
ScoreQuestions = Callable[[Plan, Ranker, TrainingData, Holdout], dict[str, QuestionScore]]
QUESTIONS: list[ScoreQuestions] = [score_visitors_and_new_items, score_carts, score_audience_questions]


def score_questions(plan: Plan, ranker: Ranker, known: TrainingData, test: Holdout) -> dict[str, dict[str, Any]]:
    """The evaluation's "questions".

    Args:
        plan: The data and its split.
        ranker: A model that has not seen the test events.
        known: The events before the test, which the simple methods may count too.
        test: The test events.
    """
    scores: dict[str, QuestionScore] = {}
    for score in QUESTIONS:
        scores |= score(plan, ranker, known, test)
    return {name: score.to_json() for name, score in scores.items()}
