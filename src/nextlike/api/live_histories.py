"""Users as they are with their live events: the histories that `update` would store, and their cached states."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nextlike.api.isolation import isolate
from nextlike.api.parts import Parts
from nextlike.api.query_users import QueryUsers
from nextlike.data.events import spans
from nextlike.data.histories import Histories, RequestTimes
from nextlike.ingest.live_events import LiveEvent, StoredEvents, merge_live_events
from nextlike.ingest.logs.dedup import DedupIndex
from nextlike.ingest.logs.live_matching import LIVE_MARK
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.table import TEXT

# The server answers one person at a time, and its answers do not repeat their id.
ONE_NAME = Vocabulary(pa.array(["user"], TEXT))
ONE_CODE = np.ones(1, np.int32)
_MARKS_USED = ("order", "session", LIVE_MARK)


class LiveUser(NamedTuple):
    id: str
    code: int  # in the model; UNKNOWN for one who is new or has been deleted
    events: Sequence[LiveEvent]  # of items that the model knows
    was_merged: bool = False  # what the model learned from their posted events is now their account's


@isolate
def build_live_users(parts: Parts, users: Sequence[LiveUser]) -> list[QueryUsers]:
    """Each user alone, sharing no array with the others, so that they can be cached one by one."""
    histories = _merge(parts, users)
    states = parts.ranker.user_states(histories)
    newest = parts.histories.events.newest_time
    last_times = histories.at_last_events().asked_times
    offsets = histories.events.offsets
    built = []
    for row in range(len(users)):
        own = np.arange(offsets[row], offsets[row + 1])
        events = replace(histories.events[own], users=1, user=np.zeros(len(own), np.int32))
        is_later = parts.preprocessor.calendar and last_times[row] > newest
        asked = RequestTimes(last_times[[row]], given=False) if is_later else None
        source = Histories(events, histories.fields[np.array([row])], histories.codes[[row]], asked)
        person = QueryUsers(
            source=source,
            rows=np.zeros(1, np.int64),
            names=ONE_NAME,
            codes=ONE_CODE,
            states=None if states is None else states[[row]],
            newest_time=max(newest, events.newest_time),
        )
        built.append(person)
    return built


def _merge(parts: Parts, users: Sequence[LiveUser]) -> Histories:
    preprocessor, stored, ranker = parts
    codes = np.array([user.code for user in users])
    rows, owner = spans(stored.events.offsets[codes], stored.events.offsets[codes + 1])
    all_marks = preprocessor.dedup.marks
    if LIVE_MARK in all_marks:
        has_moved = np.array([user.was_merged for user in users])[owner] & (all_marks[LIVE_MARK][rows] > 0)
        rows, owner = rows[~has_moved], owner[~has_moved]
    # Code 0 is the unknown user's, so these users are numbered from 1.
    events = replace(stored.events[rows], users=len(users) + 1, user=(owner + 1).astype(np.int32))
    live = [event for user in users for event in user.events]
    if live:
        dedup = DedupIndex({name: all_marks[name][rows] for name in _MARKS_USED if name in all_marks})
        own = StoredEvents(preprocessor.schema, events, dedup, events.users, ranker.model.sizes.repeats)
        names = Vocabulary(pa.array([user.id for user in users], TEXT))
        events = merge_live_events(own, live, names, preprocessor.items).events
    events = replace(events, users=len(users), user=events.user - 1)
    return Histories(events, stored.fields[codes], stored.codes[codes])
