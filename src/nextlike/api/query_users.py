"""The users of a query: stored users, a visitor with a history, or the users of another log."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextlike.data.events import BLOCK, UNKNOWN, Events
from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.errors import NextlikeError
from nextlike.ingest.id_lists import as_id_list
from nextlike.ingest.later_files import require_header
from nextlike.ingest.logs.parsed import ParsedBatch
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.request_history import read_history
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.parsing.findings import format_count, format_list
from nextlike.parsing.table import NoRows
from nextlike.sources.console import note, note_reading
from nextlike.sources.reading import Source


@dataclass(frozen=True)
class QueryUsers:
    """The users that a call asks about. `source` may be huge, so their events are copied a chunk at a time."""

    source: Histories
    rows: Array  # each user's row in `source`
    names: Vocabulary  # the model's users, and any new ones that were asked about
    codes: Array  # each user's code in `names`; UNKNOWN for a visitor

    @property
    def histories(self) -> Histories:
        return self.source.select(self.rows)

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
            raise NextlikeError("A user id is empty. Give each user's id as it stands in the log.")
        unknown = np.unique(codes[codes >= len(preprocessor.users)])
        advice = "" if len(preprocessor.users) > 1 else ". This model holds no users, so give --history"
        examples = format_list(names.ids(unknown), 5)
        note([f"{format_count(len(unknown), 'unknown user')} answered as having no history: {examples}{advice}"])
    if len(codes) > 1:
        _, first_positions = np.unique(codes, return_index=True)
        codes = codes[np.sort(first_positions)]  # each user once, in the order given
    return QueryUsers(histories, stored_codes(preprocessor, codes), names, codes)


def make_visitor(preprocessor: Preprocessor, histories: Histories) -> QueryUsers:
    codes = np.array([UNKNOWN])
    return QueryUsers(histories, codes, preprocessor.users, codes)


def append_history(preprocessor: Preprocessor, query_users: QueryUsers, history: Any) -> QueryUsers:
    """Add the events of `history` after the one user's own."""
    if len(query_users.codes) != 1:
        raise NextlikeError("A history belongs to one person. Give one user with it, or none.")
    person = query_users.histories
    given = read_history(history, preprocessor.schema, preprocessor.items, person.events)
    note_reading(given.findings)
    return replace(query_users, source=replace(person, events=given.events), rows=np.zeros(1, np.int64))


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
    known = events.item < len(preprocessor.items)
    if not known.all():
        note([f"{format_count(int(np.count_nonzero(~known)), 'event')} with an unknown item left out of the histories"])
        events = events[known]
    rows = stored_codes(preprocessor, np.arange(events.users))
    log_histories = Histories(events, histories.fields[rows], histories.codes[rows])
    return QueryUsers(source=log_histories, rows=codes, names=parsed.users, codes=codes)
