"""What the read-only calls of a `Recommender` work on."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol

from nextlike.api import query_users
from nextlike.api.isolation import isolate
from nextlike.api.parts import Parts
from nextlike.api.query_users import QueryUsers
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.id_lists import as_id_list
from nextlike.ingest.request_times import UserTimes, read_request_times
from nextlike.options import Options
from nextlike.ranking.ranker import Ranker
from nextlike.sources.console import note
from nextlike.sources.reading import Source

MOST_USER_STATE_BYTES = 160_000_000


class LiveState(Protocol):
    """What a server with a store knows beyond the model."""

    @property
    def sold_out(self) -> Array | None:
        """A mask of the item codes, or None for none."""

    @property
    def deleted(self) -> Collection[int]:
        """The codes of the users who were deleted, and whom the model still holds."""

    def select_users(self, users: Sequence[str | None]) -> tuple[QueryUsers, list[str]]:
        """A user for each id, with their live events; and the ids that neither the model nor the store knows."""


class InferenceModel(NamedTuple):
    name: str
    parts: Parts
    get_user_states: Callable[[], Array | None]  # they are computed on first use
    get_cart_ranker: Callable[[], Ranker]  # likewise
    live: LiveState | None = None

    def add_stock(self, options: Options) -> Options:
        return options if self.live is None else {**options, "sold_out": self.live.sold_out}

    def find_query_users(
        self,
        users: Any = None,
        history: Any = None,
        events: Source | None = None,
        everyone: bool = False,
        at: Any = None,
    ) -> QueryUsers:
        """The users that a call asks about, with their histories and the time of the request."""
        preprocessor, histories, ranker = self.parts
        ways_given = [users is not None or history is not None, events is not None, bool(everyone)]
        times = None if at is None else read_request_times(at, preprocessor.schema)
        if isinstance(times, UserTimes) and not any(ways_given):
            users = times.user.drop_null()
        elif sum(ways_given) != 1:
            raise NextlikeError("Say for whom, with one of --user, --history, --events and --all.")
        if (history is not None or events is not None) and not ranker.model.reads_history:
            note([f"{self.name} reads no history, so the one given changes no probability"])
        if everyone:
            found = query_users.select_everyone(preprocessor, histories)
        elif events is not None:
            found = query_users.read_from_log(preprocessor, histories, events)
        elif users is None:
            found = query_users.make_visitor(preprocessor, histories)
        elif isinstance(users, QueryUsers):  # of several requests, joined
            found = users
        elif self.live is not None:
            found, unknown = self.live.select_users(as_id_list(users, "users"))
            if unknown:
                query_users.note_unknown_users(preprocessor, unknown)
        else:
            found = query_users.select_users(preprocessor, histories, users)
        if times is not None:
            found = query_users.set_times(found, times)
        return found if history is None else query_users.append_history(preprocessor, found, history)


@isolate
def encode_stored_users(parts: Parts) -> Array | None:
    """Encode every stored history once. The states are kept in the model file, so that a request skips the encoder."""
    user_count = len(parts.preprocessor.users)
    if user_count <= 1:  # only the unknown user
        return None
    return parts.ranker.user_states(parts.histories, user_count, MOST_USER_STATE_BYTES)
