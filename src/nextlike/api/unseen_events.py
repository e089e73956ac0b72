"""A file's events that a model has not seen, held out against the stored histories."""

from dataclasses import replace

import numpy as np

from nextlike.api.policies import get_policy
from nextlike.api.query_users import stored_codes
from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.data.histories import EventView, Histories
from nextlike.errors import NextlikeError
from nextlike.evaluation.holdout import Holdout
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.findings import format_count, format_list
from nextlike.sources.console import note, note_reading
from nextlike.sources.reading import Source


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


def _drop_known(events: Events, is_known: Array) -> Events:
    if is_known.all():
        raise NextlikeError(
            "The model was trained on all of these events, so they cannot judge it. Give later events, or see the "
            "held-out figures with `nextlike inspect`."
        )
    if is_known.any():
        note([f"{format_count(int(is_known.sum()), 'event')} that the model was trained on left out"])
    return events[~is_known]
