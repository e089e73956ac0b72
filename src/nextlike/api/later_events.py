"""Judge a fitted model on events that it has not seen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nextlike.api.parts import Parts
from nextlike.api.query_users import named_events, stored_codes
from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.data.histories import EventView, Histories
from nextlike.errors import NextlikeError
from nextlike.evaluation import evaluate
from nextlike.evaluation.baselines import fit_baseline_signals
from nextlike.evaluation.cutoffs import Cutoffs
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.metrics import Metrics
from nextlike.ingest.additions import with_lines
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.parsing.findings import counted
from nextlike.ranking.ranker import Ranker
from nextlike.sources.console import note, note_reading
from nextlike.sources.reading import Source


def evaluate_on(source: Source, parts: Parts, cutoffs: Cutoffs) -> dict[str, Metrics | dict[str, Metrics]]:
    preprocessor, histories, ranker = parts
    events = read_unseen(source, parts.dataset(), histories, repeats=ranker.model.sizes.repeats)
    test, baselines = compute_metrics(events, preprocessor, histories, ranker, cutoffs)
    if not test:
        raise NextlikeError("The data has no labelled row or taken item to judge by. Give it the training columns.")
    return {"data": sizes_of(events, events.users, preprocessor), "test": test, "baselines": baselines}


def read_unseen(source: Source, stored: Dataset, histories: Histories, *, repeats: bool) -> Events:
    """The named users' events of a file, less the stored ones. `evaluate` and `fit --test` both test on these."""
    preprocessor = stored.preprocessor
    table, reading, rows = preprocessor.read_lines(source)
    note_reading(reading.findings)
    events, named = reading.events if preprocessor.is_table else named_events(reading), len(reading.users)
    if preprocessor.is_table:
        known = with_lines(stored, table, reading, rows).known if "row" in preprocessor.dedup.marks else 0
        events = _unseen(events, _known_rows(known, len(events)))
    elif preprocessor.schema.tells_by_time and not any(finding.topic == "time" for finding in reading.findings):
        events = _unseen(events, _among(events, histories, "user", "item", "time"))
    elif not (repeats or preprocessor.schema.roles.repeats_rows):
        events = _unseen(events, _among(events, histories, "user", "item"))
    else:
        note(["with repeats and no times, events that the model was trained on cannot be told from new ones"])
    return replace(events, users=named)


def sizes_of(events: Events, named: int, preprocessor: Preprocessor) -> Metrics:
    if preprocessor.is_table:
        return {"rows": len(events)}
    users = np.unique(events.user[events.user < named])
    return {"events": len(events), "users": len(users), "items": len(np.unique(events.item))}


def make_holdout(events: Events, preprocessor: Preprocessor, histories: Histories) -> Holdout:
    """Named users' later events, held out against their stored histories. New users have empty ones."""
    items, codes = len(preprocessor.items), stored_codes(preprocessor, np.arange(events.users))
    named = histories.events[: histories.events.offsets[min(len(preprocessor.users), events.users)]]
    before = Histories(replace(named, users=events.users), histories.fields[codes], histories.codes[codes])
    held = EventView(replace(before, events=events))
    return Holdout.for_test(EventView(before), held, items, table=preprocessor.is_table, returning_only=False)


def compute_metrics(
    events: Events, preprocessor: Preprocessor, histories: Histories, ranker: Ranker, cutoffs: Cutoffs
) -> tuple[Metrics, dict[str, Metrics]]:
    """The model's and the baselines', on named users' events. Codes beyond the model's are new users and items."""
    items = len(preprocessor.items)
    holdout = make_holdout(events, preprocessor, histories)
    signals = ranker.signals
    if signals is None and holdout.tests_lists(ranker.model) and len(histories.events):
        signals = fit_baseline_signals(
            EventView(histories), items, ordered=preprocessor.ordered, calendar=preprocessor.calendar
        )
    answers, baselines = evaluate.judge(ranker, holdout, signals, cutoffs)
    return answers.figures, baselines


def _among(events: Events, trained_on: Histories, *columns: str) -> Array:
    def keys(of: Events, rows: Array | slice) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([getattr(of, name)[rows] for name in columns])

    among, codes = np.zeros(len(events), bool), trained_on.codes
    asked = np.isin(np.arange(len(codes)), events.user) & (codes > 0)
    for _, block in trained_on.events.blocks():
        if (own := asked[block.user]).any():
            rows = slice(*events.user.searchsorted(np.array([block.user[0], block.user[-1] + 1], np.int32)))
            among[rows] = keys(events, rows).isin(keys(block, own))
    return among


def _known_rows(skipped: int, count: int) -> Array:
    """A table's rows may repeat by chance, so only a file that `update` would skip is taken for the training data."""
    if 0 < skipped < count:
        note([f"{counted(skipped, 'row')} of {count:,} trained the model, so these figures flatter it"])
    return np.full(count, skipped == count)


def _unseen(events: Events, seen: Array) -> Events:
    if seen.all():
        raise NextlikeError(
            "The model was trained on all of these events, so they cannot judge it. Give later events, or see the "
            "held-out figures with `nextlike inspect`."
        )
    if seen.any():
        note([f"{counted(int(seen.sum()), 'event')} that the model was trained on left out"])
    return events[~seen]
