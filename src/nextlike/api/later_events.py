"""Evaluate a fitted model on events that it has not seen."""

from dataclasses import replace

import numpy as np

from nextlike.api.controls import make_request, make_stored_request
from nextlike.api.parts import Parts
from nextlike.api.query_users import ask_at
from nextlike.api.unseen_events import make_holdout, read_unseen
from nextlike.data.events import NO_TIME
from nextlike.data.fields import Fields
from nextlike.data.histories import EventView
from nextlike.errors import NextlikeError
from nextlike.evaluation import evaluate
from nextlike.evaluation.baselines import fit_baseline_signals
from nextlike.evaluation.cutoffs import Cutoffs
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.metrics import Metrics
from nextlike.ingest.request_times import require_times
from nextlike.ingest.schema import Schema
from nextlike.models.base import NEXT
from nextlike.options import Options
from nextlike.parsing.findings import format_list
from nextlike.ranking.pipeline import Request
from nextlike.signals import Signals
from nextlike.signals.base import TrainingEvents
from nextlike.sources.console import note
from nextlike.sources.reading import Source


def evaluate_on(
    source: Source, parts: Parts, cutoffs: Cutoffs, steering: Options, *, at_next_event: bool = False
) -> dict[str, Metrics | dict[str, Metrics]]:
    """The metrics on a file's unseen events. `steering` holds the options of `recommend` to make the lists with."""
    preprocessor, histories, ranker = parts
    if steering and NEXT not in ranker.model.learns:
        raise NextlikeError(
            f"This model is evaluated on likes and not on lists, so leave out {format_list(list(steering))}."
        )
    if at_next_event:
        parts.policy.require_log("be asked at a user's next event")
        require_times(preprocessor.schema, "--at-next-event")
    events, names = read_unseen(source, parts.dataset(), repeats=ranker.model.sizes.repeats, needs_times=at_next_event)
    holdout = make_holdout(events, preprocessor, histories)
    if at_next_event:
        holdout = ask_at_next_events(holdout, preprocessor.schema)
        note(["each user was asked at the time of their first held-out event"])
    request = None
    if steering:
        assert holdout.source_users is not None
        users = holdout.source_users[holdout.listed_users]
        request = make_request(preprocessor, ranker.model, steering, k=max(cutoffs), names=names, users=users)
    test, baselines = compute_metrics(holdout, parts, cutoffs, request)
    if not test:
        raise NextlikeError("The data has no labelled row or taken item to judge by. Give it the training columns.")
    return {"data": parts.policy.count_later_data(events, events.users), "test": test, "baselines": baselines}


def ask_at_next_events(holdout: Holdout, schema: Schema) -> Holdout:
    """The same holdout, with each user asked at the time of their first held-out interaction."""
    targets = holdout.events[holdout.events.taken]
    users, first_rows = np.unique(targets.user, return_index=True)
    times = np.full(len(holdout.before), NO_TIME)
    times[users] = targets.time[first_rows]
    return replace(holdout, before=ask_at(holdout.before, times, schema))


def compute_metrics(
    holdout: Holdout, parts: Parts, cutoffs: Cutoffs, request: Request | None = None
) -> tuple[Metrics, dict[str, Metrics]]:
    """The model's and the baselines', on what `make_holdout` gave."""
    ranker = parts.ranker
    signals = ranker.signals
    if holdout.tests_lists(ranker.model) and len(parts.histories.events):
        signals = fit_signals_for_baselines(parts)
    request = request or make_stored_request(parts.preprocessor, ranker.model)
    result, baselines = evaluate.evaluate_with_baselines(ranker, holdout, signals, cutoffs, request)
    return result.metrics, baselines


def fit_signals_for_baselines(parts: Parts) -> Signals:
    """Those that the baselines need, on the stored events. The model's own are reused."""
    preprocessor, histories, ranker = parts
    item_fields = Fields.blank(len(preprocessor.items))
    events = TrainingEvents(EventView(histories), item_fields, preprocessor.ordered, preprocessor.calendar)
    return fit_baseline_signals(events, ranker.signals)
