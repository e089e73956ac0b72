"""Judge a fitted model on events that it has not seen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nextlike.data.cohort import Cohort
from nextlike.data.events import Events
from nextlike.errors import NextlikeError
from nextlike.evaluation import judge
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.metrics import Figures
from nextlike.io.codec import Codec
from nextlike.io.findings import counted
from nextlike.io.reading import Source
from nextlike.ranking.memory import Memory
from nextlike.ranking.ranker import Ranker
from nextlike.recommender.audience import named_events, stored
from nextlike.recommender.console import note, note_reading


def judged_on(source: Source, codec: Codec, cohort: Cohort, ranker: Ranker) -> dict[str, Figures | dict[str, Figures]]:
    reading = codec.read_events(source)
    note_reading(reading.findings)
    events = reading.events
    if not codec.is_table:
        events = named_events(reading)
        if codec.ordered or not codec.schema.roles.repeats_rows:
            events = _unseen(events, cohort.events[cohort.codes[cohort.events.user] > 0])
    test, baselines = figures_on(replace(events, users=len(reading.users)), codec, cohort, ranker)
    if not test:
        raise NextlikeError("The data has no labelled row or taken item to judge by. Give it the training columns.")
    return {"data": sizes_of(events, len(reading.users), codec), "test": test, "baselines": baselines}


def sizes_of(events: Events, named: int, codec: Codec) -> Figures:
    if codec.is_table:
        return {"rows": len(events)}
    users = np.unique(events.user[events.user < named])
    return {"events": len(events), "users": len(users), "items": len(np.unique(events.item))}


def figures_on(events: Events, codec: Codec, cohort: Cohort, ranker: Ranker) -> tuple[Figures, dict[str, Figures]]:
    """The model's and the baselines', on named users' events. Codes beyond the model's are new users and items."""
    items = len(codec.items)
    holdout = Holdout(stored(codec, cohort, np.arange(events.users)), events, items, returning_only=False)
    memory = ranker.memory
    if memory is None and judge.judges_lists(ranker.model, holdout) and len(cohort.events):
        memory = Memory.of(cohort.events, items, ordered=codec.ordered, calendar=codec.calendar)
    return judge.judge(ranker, holdout, memory)


def _unseen(events: Events, trained_on: Events) -> Events:
    def keys(of: Events) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([of.user, of.item, of.time])

    seen = keys(events).isin(keys(trained_on)) if len(trained_on) else np.zeros(len(events), bool)
    if seen.all():
        raise NextlikeError(
            "The model was trained on all of these events, so they cannot judge it. Give later events, or see the "
            "held-out figures with `nextlike inspect`."
        )
    if seen.any():
        note([f"{counted(int(seen.sum()), 'event')} that the model was trained on left out"])
    return events[~seen]
