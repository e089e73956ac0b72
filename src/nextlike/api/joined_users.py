"""Answer several people in one call, though each has a history from somewhere else."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from nextlike.api.query_users import QueryUsers
from nextlike.data.events import Events
from nextlike.data.fields import Array, Fields
from nextlike.data.histories import Histories, RequestTimes
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.table import TEXT
from nextlike.ranking.ranker import Ranker


def join_users(people: Sequence[QueryUsers], ranker: Ranker) -> QueryUsers:
    """One user for each of the `people`, who are one user each and name no time. Their ids are 0, 1, 2 and so on."""
    names = _name_places(len(people))
    codes = np.arange(1, len(people) + 1)
    first = people[0]
    if all(person.source is first.source for person in people):
        rows = np.concatenate([person.rows for person in people])
        return QueryUsers(first.source, rows, names, codes, states=first.states)
    histories = _concatenate([person.source if len(person.source) == 1 else person.histories for person in people])
    return QueryUsers(histories, codes - 1, names, codes, states=_join_states(people, histories, ranker))


@lru_cache(maxsize=64)
def _name_places(count: int) -> Vocabulary:
    return Vocabulary(pa.array(map(str, range(count)), TEXT), integers=True)


def _concatenate(people: list[Histories]) -> Histories:
    events = Events.concatenate([person.events for person in people])
    fields = Fields.concatenate([person.fields for person in people])
    codes = np.concatenate([person.codes for person in people])
    if all(person.asked is None for person in people):
        return Histories(events, fields, codes)
    times = np.concatenate([person.asked_times for person in people])
    return Histories(events, fields, codes, RequestTimes(times, given=False))


def _join_states(people: Sequence[QueryUsers], histories: Histories, ranker: Ranker) -> Array | None:
    """None if nobody has a cached state, so that all are encoded as they are scored."""
    cached = {row: each.states[each.rows[0]] for row, each in enumerate(people) if each.states is not None}
    if not cached:
        return None
    missing = [row for row in range(len(people)) if row not in cached]
    if missing:
        encoded = ranker.user_states(histories.select(np.array(missing)))
        assert encoded is not None
        cached |= dict(zip(missing, encoded, strict=True))
    return np.stack([cached[row] for row in range(len(people))])
