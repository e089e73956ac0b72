"""Merge later events into the histories that they touch, and leave the rest of a large log as it is."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from nextlike.data import events as event_store
from nextlike.data.events import UNKNOWN, spans
from nextlike.data.fields import Array
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.logs.lines import join_line_tables, prune_line_table
from nextlike.ingest.logs.merging import Merged
from nextlike.ingest.packing import Arrays
from nextlike.ingest.splicing import Splice

VISIT_MARKS = ("session", "order")


def merge_touched(
    stored: Dataset, users: Array, marks: Arrays, named: int, merge: Callable[[Dataset], Merged]
) -> Merged:
    """What `merge(stored)` gives. In a large log, it is called on the touched histories alone.

    Args:
        stored: The model's data.
        users: The user code of each later event.
        marks: Their marks. They touch the histories that have one of their orders or sessions too.
        named: The first of their user codes that is anonymous.
        merge: Merges the later events into some or all of the stored ones.
    """
    events, preprocessor = stored.events, stored.preprocessor
    if len(events) <= event_store.BLOCK or preprocessor.schema.guesses_overlap:  # that guess reads all events
        return merge(stored)
    is_touched = _find_touched(stored, users, marks, named)
    touched = np.flatnonzero(is_touched)
    rows, _ = spans(events.offsets[touched], events.offsets[touched + 1])
    dedup = preprocessor.dedup
    part = merge(replace(stored, preprocessor=replace(preprocessor, dedup=dedup.select(rows)), events=events[rows]))

    new_code = np.arange(events.users)
    new_code[len(preprocessor.users) :] += named - len(preprocessor.users)
    splice = Splice(events, ~is_touched, new_code, part.events)
    joined_marks = {}
    for name, column in part.dedup.marks.items():
        blank = np.broadcast_to(column.dtype.type(0), len(events))
        joined_marks[name] = splice.join(dedup.marks.get(name, blank), column)
    lines = part.dedup.lines
    if "lines" in joined_marks:
        lines = prune_line_table(join_line_tables([dedup.lines, lines]), joined_marks["lines"])
    return part._replace(
        events=splice.join_events(),
        dedup=replace(part.dedup, marks=joined_marks, lines=lines),
        new=splice.place(part.new),
        revised=splice.place(part.revised),
    )


def _find_touched(stored: Dataset, users: Array, marks: Arrays, named: int) -> Array:
    """For each stored user, whether a later event could match, join or change one of theirs."""
    events, preprocessor = stored.events, stored.preprocessor
    stored_named = len(preprocessor.users)
    is_touched = np.zeros(events.users, bool)
    is_touched[users[users < stored_named]] = True
    is_touched[UNKNOWN] = True
    if preprocessor.schema.file_order:  # later rows are placed after the last stored one
        is_touched[events.user[events.time.argmax()]] = True

    stored_marks = preprocessor.dedup.marks
    visit_marks = [name for name in VISIT_MARKS if name in stored_marks and name in marks]
    has_no_visit = users >= named
    for name in visit_marks:
        ids = marks[name]
        has_no_visit &= ids < 0
        is_touched[events.user[pd.Index(stored_marks[name]).isin(ids[ids >= 0])]] = True
    if has_no_visit.any():  # such an event may be a copy of any anonymous one
        is_touched[stored_named:] = True
    if len(visit_marks) > 1 or has_no_visit.any():
        _add_whole_visits(stored, is_touched)
    return is_touched


def _add_whole_visits(stored: Dataset, is_touched: Array) -> None:
    """An anonymous visit goes to the one user who is named in it, so all who are must be in sight."""
    events, marks = stored.events, stored.preprocessor.dedup.marks
    anonymous = slice(events.offsets[len(stored.preprocessor.users)], None)
    chosen = is_touched[events.user[anonymous]]
    for name in marks.keys() & VISIT_MARKS:
        ids = marks[name][anonymous][chosen]
        is_touched[events.user[pd.Index(marks[name]).isin(ids[ids >= 0])]] = True
