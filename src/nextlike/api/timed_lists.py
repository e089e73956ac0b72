"""Lists for users as they were at the time of the request."""

import numpy as np

from nextlike.api.parts import Parts
from nextlike.api.query_users import QueryUsers, ask_at
from nextlike.data.events import NO_TIME
from nextlike.data.fields import Array
from nextlike.ranking.pipeline import Request
from nextlike.ranking.ranker import Lists


def make_lists(parts: Parts, users: QueryUsers, chunk: Array, request: Request, user_states: Array | None) -> Lists:
    """The lists of some of a call's users, whom the result numbers from 0.

    Args:
        parts: The model.
        users: All the users of the call.
        chunk: The positions in `users` to make lists for.
        request: For all of `users`.
        user_states: The cached state of each row of `users.source`, if there are any.
    """
    if users.at is None:
        return _list_without_time(parts, users, chunk, request, user_states)
    has_time = users.at[chunk] != NO_TIME
    groups = []
    for list_group, is_member in ((_list_at_time, has_time), (_list_without_time, ~has_time)):
        members = np.flatnonzero(is_member)
        if len(members):
            lists = list_group(parts, users, chunk[members], request, user_states)
            groups.append(lists._replace(user=members[lists.user]))
    return Lists.concatenate(groups)


def _list_without_time(
    parts: Parts, users: QueryUsers, chunk: Array, request: Request, user_states: Array | None
) -> Lists:
    return parts.ranker.lists(users.source, request.for_users(chunk), users.rows[chunk], user_states)


def _list_at_time(parts: Parts, users: QueryUsers, chunk: Array, request: Request, user_states: Array | None) -> Lists:
    assert users.at is not None
    rows = users.rows[chunk]
    whole = users.source.select(rows)
    histories = ask_at(whole, users.at[chunk], parts.preprocessor.schema, has_times=users.has_times)
    is_cut = np.diff(histories.events.offsets) < np.diff(whole.events.offsets)
    states = None
    if user_states is not None and not is_cut.all():
        states = user_states[rows]  # a copy
        if is_cut.any():
            states[is_cut] = parts.ranker.user_states(histories.select(np.flatnonzero(is_cut)))
    return parts.ranker.lists(histories, request.for_users(chunk), user_states=states)
