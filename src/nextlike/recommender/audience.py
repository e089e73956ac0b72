"""Whom a question is about: stored users, a visitor's history, or the users of another log."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextlike.data.cohort import Cohort
from nextlike.data.events import BLOCK, UNKNOWN, Events
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.io.codec import Codec
from nextlike.io.findings import counted, listed
from nextlike.io.histories import read_history
from nextlike.io.id_lists import as_id_list
from nextlike.io.later_files import require_header
from nextlike.io.logs.reader import Reading
from nextlike.io.reading import Source
from nextlike.io.table import NoRows
from nextlike.io.vocabulary import Vocabulary
from nextlike.recommender.console import note, note_reading


@dataclass(frozen=True)
class Audience:
    """Its members' events stay in `source`, which may be far too large to copy, until a chunk of them is answered."""

    source: Cohort
    rows: Array  # each member's place in `source`
    names: Vocabulary  # the model's users, and any new ones that were asked about
    codes: Array  # each member's code in `names`; UNKNOWN for a visitor

    @property
    def cohort(self) -> Cohort:
        return self.source.select(self.rows)

    def chunks(self, most: int) -> list[Array]:
        """The members in order, in runs of about equal work and of about `most` at most. There is always one run."""
        members = np.arange(len(self.rows))
        if len(members) <= 1:
            return [members]
        offsets = self.source.events.offsets
        work = np.cumsum(1 / most + (offsets[self.rows + 1] - offsets[self.rows]) / BLOCK)
        count = math.ceil(work[-1])
        cuts = np.searchsorted(work, np.arange(1, count) * work[-1] / count, "right")
        return [run for run in np.split(members, cuts) if len(run)]


def stored_codes(codec: Codec, codes: Array) -> Array:
    """A code that the model does not have stands for an empty history."""
    return np.where(codes < len(codec.users), codes, UNKNOWN)


def everyone(codec: Codec, cohort: Cohort) -> Audience:
    if len(codec.users) == 1:
        raise NextlikeError(
            "This model holds no users: its log named none, or it was saved without histories. Give --history."
        )
    codes = np.arange(1, len(codec.users))
    return Audience(cohort, codes, codec.users, codes)


def of_users(codec: Codec, cohort: Cohort, users: Any) -> Audience:
    users = as_id_list(users, "users")
    names, codes = codec.users, codec.users.codes(users)
    if not codes.all():
        names = names.extended(users)
        codes = names.codes(users)
        if not codes.all():
            raise NextlikeError("A user id is empty. Give each user's id as it stands in the log.")
        unknown = np.unique(codes[codes >= len(codec.users)])
        why = "" if len(codec.users) > 1 else ". This model holds no users, so give --history"
        who = listed(names.ids(unknown), 5)
        note([f"{counted(len(unknown), 'unknown user')} answered as having no history: {who}{why}"])
    if len(codes) > 1:
        codes = codes[np.sort(np.unique(codes, return_index=True)[1])]
    return Audience(cohort, stored_codes(codec, codes), names, codes)


def visitor(codec: Codec, cohort: Cohort) -> Audience:
    codes = np.array([UNKNOWN])
    return Audience(cohort, codes, codec.users, codes)


def with_history(codec: Codec, audience: Audience, history: Any) -> Audience:
    """The one member, with the history's events after their own."""
    if len(audience.codes) != 1:
        raise NextlikeError("A history belongs to one person. Give one user with it, or none.")
    person = audience.cohort
    given = read_history(history, codec.schema, codec.items, person.events)
    note_reading(given.findings)
    return replace(audience, source=replace(person, events=given.events), rows=np.zeros(1, np.int64))


def named_events(reading: Reading) -> Events:
    """A later log's events, less the anonymous ones."""
    named = reading.events.user < len(reading.users)
    if not named.any():
        raise NextlikeError(
            "No event of this log has a user. Fill its user column; or, to take each order or session for a user, "
            "fit with that column as --user-col."
        )
    if not named.all():
        note([f"{counted(int(np.count_nonzero(~named)), 'event')} with no user left out"])
        return reading.events[named]
    return reading.events


def of_events(codec: Codec, cohort: Cohort, source: Source) -> Audience:
    """The log's named users, with the histories that it gives them."""
    try:
        reading = codec.read_events(source)
    except NoRows as empty:
        require_header(empty, codec.schema.roles)
        return of_users(codec, cohort, [])
    note_reading(reading.findings)
    events = named_events(reading)
    codes = np.unique(events.user)
    known = events.item < len(codec.items)
    if not known.all():
        note([f"{counted(int(np.count_nonzero(~known)), 'event')} with an unknown item left out of the histories"])
        events = events[known]
    rows = stored_codes(codec, np.arange(events.users))
    return Audience(Cohort(events, cohort.fields[rows], cohort.codes[rows]), codes, reading.users, codes)
