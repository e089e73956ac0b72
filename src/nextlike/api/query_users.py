"""The users of a query: stored users, a visitor with a history, or the users of another log."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextlike.data.events import BLOCK, NO_TIME, UNKNOWN, Events
from nextlike.data.fields import Array
from nextlike.data.histories import Histories, RequestTimes
from nextlike.errors import NextlikeError
from nextlike.ingest.id_lists import as_id_list
from nextlike.ingest.later_files import require_header
from nextlike.ingest.logs.cutting import cut_events
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.request_history import read_history
from nextlike.ingest.request_times import UserTimes
from nextlike.ingest.schema import Schema
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.findings import format_count, format_list
from nextlike.parsing.table import NoRows
from nextlike.sources.console import note, note_reading
from nextlike.sources.reading import Source

EMPTY_USER = "A user id is empty. Give each user's id as it stands in the log."


@dataclass(frozen=True)
class QueryUsers:
    """The users that a call asks about. `source` may be huge, so their events are copied a chunk at a time."""

    source: Histories
    rows: Array  # each user's row in `source`
    names: Vocabulary  # the model's users, and any new ones that were asked about
    codes: Array  # each user's code in `names`; UNKNOWN for a visitor
    at: Array | None = None  # the time that the request names for each user, or NO_TIME; `source` is not cut there yet
    has_times: bool = True  # False if row numbers stand in for the times of `source`
    states: Array | None = None  # the cached state of each row of `source`, if that is not the model's own
    newest_time: int | None = None  # for a user with live events: the newest time that they or the model know

    @property
    def histories(self) -> Histories:
        return self.source.select(self.rows)

    def select_one(self, schema: Schema) -> Histories:
        """The history of the only user, as it was at the time of the request."""
        if self.at is None or self.at[0] == NO_TIME:
            return self.histories
        return ask_at(self.histories, self.at, schema, has_times=self.has_times)

    def select_as_asked(self, chunk: Array, schema: Schema) -> Histories:
        """The histories of the users at these positions, as they were at the time of the request."""
        histories = self.source.select(self.rows[chunk])
        if self.at is None or (self.at[chunk] == NO_TIME).all():
            return histories
        return ask_at(histories, self.at[chunk], schema, has_times=self.has_times)

    def chunks(self, most: int) -> list[Array]:
        """Split the users' positions, in order, into one or more chunks of about equal work and about `most` users."""
        positions = np.arange(len(self.rows))
        if len(positions) <= 1:
            return [positions]
        offsets = self.source.events.offsets
        history_lengths = offsets[self.rows + 1] - offsets[self.rows]
        work = np.cumsum(1 / most + history_lengths / BLOCK)  # in chunks
        chunk_count = math.ceil(work[-1])
        cuts = np.searchsorted(work, np.arange(1, chunk_count) * work[-1] / chunk_count, "right")
        return [chunk for chunk in np.split(positions, cuts) if len(chunk)]


def ask_at(histories: Histories, times: Array, schema: Schema, *, has_times: bool = True) -> Histories:
    """The histories as they were at the times that a request names.

    Args:
        histories: Whole histories.
        times: One for each user. NO_TIME keeps a history whole.
        schema: The training data's.
        has_times: False if row numbers stand in for the events' times. Such events are taken to have just happened.
    """
    events = histories.events
    if has_times:
        events = cut_events(events, times, schema)
    elif schema.clock.calendar:
        last_rows = events.offsets[events.user + 1] - 1
        events = replace(events, time=events.time - events.time[last_rows] + times[events.user])
    asked = RequestTimes(times, given=True) if schema.clock.calendar else None
    return replace(histories, events=events, asked=asked)


def set_times(query_users: QueryUsers, times: int | UserTimes) -> QueryUsers:
    """Give each user the time that the request names for them."""
    if not isinstance(times, UserTimes):
        return replace(query_users, at=np.full(len(query_users.codes), times))
    if UNKNOWN in query_users.codes:
        raise NextlikeError("--at names users, and a visitor has no id. Give it one time.")
    at, notes = times.look_up(query_users.names, query_users.codes)
    note(notes)
    return replace(query_users, at=at)


def stored_codes(preprocessor: Preprocessor, codes: Array) -> Array:
    """Replace the codes of new users by UNKNOWN, whose history is empty."""
    return np.where(codes < len(preprocessor.users), codes, UNKNOWN)


def select_everyone(preprocessor: Preprocessor, histories: Histories) -> QueryUsers:
    if len(preprocessor.users) == 1:
        raise NextlikeError(
            "This model holds no users: its log named none, or it was saved without histories. Give --history."
        )
    codes = np.arange(1, len(preprocessor.users))
    return QueryUsers(histories, codes, preprocessor.users, codes)


def select_users(preprocessor: Preprocessor, histories: Histories, users: Any) -> QueryUsers:
    users = as_id_list(users, "users")
    names = preprocessor.users
    codes = names.codes(users)
    if not codes.all():
        names = names.extended(users)
        codes = names.codes(users)
        if not codes.all():
            raise NextlikeError(EMPTY_USER)
        unknown = np.unique(codes[codes >= len(preprocessor.users)])
        note_unknown_users(preprocessor, names.ids(unknown))
    if len(codes) > 1:
        _, first_positions = np.unique(codes, return_index=True)
        codes = codes[np.sort(first_positions)]  # each user once, in the order given
    return QueryUsers(histories, stored_codes(preprocessor, codes), names, codes)


def note_unknown_users(preprocessor: Preprocessor, ids: Any) -> None:
    advice = "" if len(preprocessor.users) > 1 else ". This model holds no users, so give --history"
    note([f"{format_count(len(ids), 'unknown user')} answered as having no history: {format_list(ids, 5)}{advice}"])


def make_visitor(preprocessor: Preprocessor, histories: Histories) -> QueryUsers:
    codes = np.array([UNKNOWN])
    return QueryUsers(histories, codes, preprocessor.users, codes)


def append_history(preprocessor: Preprocessor, query_users: QueryUsers, history: Any) -> QueryUsers:
    """Add the events of `history` after the one user's own."""
    if len(query_users.codes) != 1:
        raise NextlikeError("A history belongs to one person. Give one user with it, or none.")
    schema = preprocessor.schema
    person = query_users.select_one(schema)
    at = NO_TIME if query_users.at is None else int(query_users.at[0])
    given = read_history(history, schema, preprocessor.items, person.events, until=at)
    note_reading(given.findings)
    person = replace(person, events=given.events)
    if at != NO_TIME and given.has_row_times:
        person = ask_at(person, np.array([at]), schema, has_times=False)
    elif at == NO_TIME and given.has_times and schema.clock.calendar:
        newest = query_users.newest_time
        if newest is None and query_users.rows[0] != UNKNOWN:
            newest = query_users.source.events.newest_time
        at_last_event = person.at_last_events()
        if newest is None or at_last_event.asked_times[0] > newest:
            person = at_last_event
    return replace(query_users, source=person, rows=np.zeros(1, np.int64), at=None, states=None)


def named_events(parsed: ParsedBatch) -> Events:
    """A later log's events, less the anonymous ones."""
    named = parsed.events.user < len(parsed.users)
    if not named.any():
        raise NextlikeError(
            "No event of this log has a user. Fill its user column; or, to take each order or session for a user, "
            "fit with that column as --user-col."
        )
    if not named.all():
        note([f"{format_count(int(np.count_nonzero(~named)), 'event')} with no user left out"])
        return parsed.events[named]
    return parsed.events


def read_from_log(preprocessor: Preprocessor, histories: Histories, source: Source) -> QueryUsers:
    """Read a log's named users, with their histories in it."""
    try:
        parsed = preprocessor.read_events(source)
    except NoRows as empty:
        require_header(empty, preprocessor.schema.roles)
        return select_users(preprocessor, histories, [])
    note_reading(parsed.findings)
    events = named_events(parsed)
    codes = np.unique(events.user)
    has_times = all(name in parsed.table.columns for name in preprocessor.schema.clock.columns)
    rows = stored_codes(preprocessor, np.arange(events.users))
    log_histories = Histories(events, histories.fields[rows], histories.codes[rows])
    known = events.item < len(preprocessor.items)
    if not known.all():
        note([f"{format_count(int(np.count_nonzero(~known)), 'event')} with an unknown item left out of the histories"])
        log_histories = log_histories.where(known)
    if has_times and preprocessor.calendar:
        log_histories = log_histories.at_last_events()
    return QueryUsers(source=log_histories, rows=codes, names=parsed.users, codes=codes, has_times=has_times)
