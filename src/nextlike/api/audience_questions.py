"""The audience questions that `fit` scores."""

from nextlike.api.plan import Plan
from nextlike.api.training_data import TrainingData
from nextlike.audiences.event_log import EventLog
from nextlike.data.events import DAY
from nextlike.evaluation.audience_scores import DAYS, score_audiences
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.question_score import QuestionScore
from nextlike.ingest.stored_log import find_plausible_end
from nextlike.ranking.ranker import Ranker

FEWEST_EVENTS = 20_000  # with fewer, the figures are noise
FEWEST_USERS = 200


def score_audience_questions(
    plan: Plan, ranker: Ranker, known: TrainingData, test: Holdout
) -> dict[str, QuestionScore]:
    """For the default model of a dated log with repeats. Audiences use no network, so they make their own cut."""
    problem = plan.problem
    events = problem.histories.events
    is_shop = problem.calendar and problem.sizes.repeats and problem.named_users >= FEWEST_USERS
    if plan.model != "fatrec" or not is_shop or len(events) < FEWEST_EVENTS:
        return {}
    end = find_plausible_end(events.time)
    earlier = EventLog.of(events, problem.named_users, problem.item_fields, end - DAYS * DAY)
    if earlier.span < 2 * DAYS:
        return {}
    return score_audiences(earlier, EventLog.of(events, problem.named_users, problem.item_fields, end))
