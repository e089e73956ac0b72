"""Judge a fitted model on events that it has not seen."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nextlike.data.cohort import Cohort, Excerpt
from nextlike.data.events import Events
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.evaluation import judge
from nextlike.evaluation.holdout import Holdout
from nextlike.evaluation.metrics import Figures
from nextlike.io.additions import with_lines
from nextlike.io.codec import Codec
from nextlike.io.findings import counted
from nextlike.io.reading import Source
from nextlike.ranking.memory import Memory
from nextlike.ranking.ranker import Ranker
from nextlike.recommender.audience import named_events, stored_codes
from nextlike.recommender.console import note, note_reading
from nextlike.recommender.parts import Parts


def judged_on(source: Source, parts: Parts) -> dict[str, Figures | dict[str, Figures]]:
    codec, cohort, ranker = parts
    table, reading, rows = codec.read_lines(source)
    note_reading(reading.findings)
    events, named = reading.events if codec.is_table else named_events(reading), len(reading.users)
    if codec.is_table:
        known = with_lines(parts.dataset(), table, reading, rows).known if "row" in codec.ledger.marks else 0
        events = _unseen(events, _known_rows(known, len(events)))
    elif codec.schema.tells_by_time and not any(finding.topic == "time" for finding in reading.findings):
        events = _unseen(events, _among(events, cohort, "user", "item", "time"))
    elif not (ranker.model.sizes.repeats or codec.schema.roles.repeats_rows):
        events = _unseen(events, _among(events, cohort, "user", "item"))
    else:
        note(["with repeats and no times, events that the model was trained on cannot be told from new ones"])
    test, baselines = figures_on(replace(events, users=named), codec, cohort, ranker)
    if not test:
        raise NextlikeError("The data has no labelled row or taken item to judge by. Give it the training columns.")
    return {"data": sizes_of(events, named, codec), "test": test, "baselines": baselines}


def sizes_of(events: Events, named: int, codec: Codec) -> Figures:
    if codec.is_table:
        return {"rows": len(events)}
    users = np.unique(events.user[events.user < named])
    return {"events": len(events), "users": len(users), "items": len(np.unique(events.item))}


def figures_on(events: Events, codec: Codec, cohort: Cohort, ranker: Ranker) -> tuple[Figures, dict[str, Figures]]:
    """The model's and the baselines', on named users' events. Codes beyond the model's are new users and items."""
    items, codes = len(codec.items), stored_codes(codec, np.arange(events.users))
    named = cohort.events[: cohort.events.offsets[min(len(codec.users), events.users)]]
    before = Cohort(replace(named, users=events.users), cohort.fields[codes], cohort.codes[codes])
    held = Excerpt(replace(before, events=events))
    holdout = Holdout.for_test(Excerpt(before), held, items, table=codec.is_table, returning_only=False)
    memory = ranker.memory
    if memory is None and judge.judges_lists(ranker.model, holdout) and len(cohort.events):
        memory = Memory.of(Excerpt(cohort), items, ordered=codec.ordered, calendar=codec.calendar)
    answers, baselines = judge.judge(ranker, holdout, memory)
    return answers.figures, baselines


def _among(events: Events, trained_on: Cohort, *columns: str) -> Array:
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
