"""Evaluate a fitted model on events that it has not seen."""

from dataclasses import replace

import numpy as np

from nextlike.api.controls import make_request, make_stored_request
from nextlike.api.parts import Parts
from nextlike.api.policies import get_policy
from nextlike.api.query_users import ask_at, stored_codes
from nextlike.data.events import NO_TIME, Events
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import EventView, Histories
from nextlike.errors import NextlikeError
from nextlike.evaluation import evaluate
from nextlike.evaluation.baselines import fit_baseline_signals
from nextlike.evaluation.cutoffs import Cutoffs
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.metrics import Metrics
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.request_times import require_times
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.models.base import NEXT
from nextlike.options import Options
from nextlike.parsing.findings import format_count, format_list
from nextlike.ranking.pipeline import Request
from nextlike.signals import Signals
from nextlike.signals.base import TrainingEvents
from nextlike.sources.console import note, note_reading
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


def read_unseen(
    source: Source, stored: Dataset, *, repeats: bool, needs_times: bool = False
) -> tuple[Events, Vocabulary]:
    """The named users' events of a file, less the stored ones. `evaluate` and `fit --test` both test on these.

    Args:
        source: A file or a frame.
        stored: The model's data.
        repeats: Whether users often return to an item.
        needs_times: Refuse a file that lacks the time columns.

    Returns:
        The events, and their users' ids: the model's, and then the new ones.
    """
    preprocessor = stored.preprocessor
    parsed = preprocessor.read_events(source)
    absent = [name for name in preprocessor.schema.clock.columns if name not in parsed.table.columns]
    if needs_times and absent:
        raise NextlikeError(
            f"{parsed.table.name} lacks {format_list(absent)}, so it does not say when users came back. "
            "Add the column, or leave out --at-next-event."
        )
    note_reading(parsed.findings)
    events, is_known = get_policy(preprocessor).select_test_events(stored, parsed, repeats=repeats)
    return replace(_drop_known(events, is_known), users=len(parsed.users)), parsed.users


def make_holdout(events: Events, preprocessor: Preprocessor, histories: Histories) -> Holdout:
    """Named users' later events, held out against their stored histories. New users have empty ones."""
    items = len(preprocessor.items)
    codes = stored_codes(preprocessor, np.arange(events.users))
    stored_users = min(len(preprocessor.users), events.users)
    named = histories.events[: histories.events.offsets[stored_users]]
    before = Histories(replace(named, users=events.users), histories.fields[codes], histories.codes[codes])
    held = EventView(replace(before, events=events), ~np.isin(events.item, preprocessor.catalogue.charge_codes))
    tests_rows = get_policy(preprocessor).tests_rows
    return Holdout.for_test(EventView(before), held, items, table=tests_rows, returning_only=False)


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


def _drop_known(events: Events, is_known: Array) -> Events:
    if is_known.all():
        raise NextlikeError(
            "The model was trained on all of these events, so they cannot judge it. Give later events, or see the "
            "held-out figures with `nextlike inspect`."
        )
    if is_known.any():
        note([f"{format_count(int(is_known.sum()), 'event')} that the model was trained on left out"])
    return events[~is_known]
