"""The event store: flat arrays sorted by user and time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from nextlike.data.fields import Array, Fields

UNKNOWN = 0  # the code of a user or an item that is in no vocabulary
SECOND = 1_000_000
DAY = 86_400 * SECOND
NO_TIME = np.iinfo(np.int64).min
LATEST = 2**62  # as the time of a request: after every event
LEVELS = 32  # the most ratings or event types that are told apart, "none given" included
BLOCK = 1_000_000  # about this many events are processed at once
QUANTILE_SAMPLE = 2_000_000


class Kind(IntEnum):
    """How an event is used. Model files store these numbers."""

    TAKEN = 0  # history, a next-item target, and a like label if it has one
    FOLLOW_UP = 1  # the cart or purchase after a view: history only
    SHOWN = 2  # shown and not clicked, or a row of a plain table: a like label only
    RETURNED = 3  # sent back: only the repeat memory sees it
    CANCELLED = 4  # a line of a cancelled or refunded order: kept so that an older export cannot bring it back
    UNDONE = 5  # a purchase that was later returned in full: seen, and a like label if it has one


@dataclass(frozen=True)
class Events:
    """One entry an event in every array, sorted by user, then time, then basket."""

    users: int  # user codes run from 0 to `users` - 1; a user may have no events
    user: Array  # int32
    item: Array  # int32
    time: Array  # int64 microseconds, or NO_TIME
    basket: Array  # int64; neighbouring events of one user with equal values are one basket
    kind: Array  # int8, a `Kind`
    level: Array  # int8: which rating or event type this event had, from 1; 0 for none
    grade: Array  # float32: the rating, or 1 and 0 for an event type that is and is not a like; NaN for none
    liked: Array  # int8: whether this event itself meets the like rule; -1 for none
    label: Array  # int8: what `like` should predict, which in a funnel comes from later events; -1 for none
    strength: Array  # float32: quantity or play count, 1 where there is none
    context: Fields  # known before the event: feeds its own `like`
    details: Fields  # known after the event: describes history only

    @classmethod
    def build(cls, users: int, user: Array, item: Array, **given: Any) -> Self:
        """Events in the order given, with neutral values for the columns left out: each is a basket of its own."""
        count = len(item)
        neutral: dict[str, Any] = {
            "time": np.full(count, NO_TIME),
            "basket": np.arange(count),
            "kind": np.zeros(count, np.int8),
            "level": np.zeros(count, np.int8),
            "grade": np.full(count, np.nan, np.float32),
            "liked": np.full(count, -1, np.int8),
            "label": np.full(count, -1, np.int8),
            "strength": np.ones(count, np.float32),
            "context": Fields.blank(count),
            "details": Fields.blank(count),
        }
        return cls(users, user.astype(np.int32), item.astype(np.int32), **(neutral | given))

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, rows: Array | slice) -> Self:
        return self._select(rows, users=self.users)

    def _select(self, rows: Array | slice, **changed: Any) -> Self:
        columns = {name: column[rows] for name, column in self.columns().items()}
        return type(self)(**(columns | changed))

    def columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "users"}

    def followed_by(self, later: "Events") -> Self:
        return replace(self, **_join_columns([self, later]))

    @classmethod
    def concatenate(cls, users: "list[Events]") -> Self:
        """The events of several users, each of whom is user 0 of their own, numbered in the order given."""
        joined = _join_columns(users)
        joined["user"] = np.repeat(np.arange(len(users), dtype=np.int32), [len(each) for each in users])
        return cls(users=len(users), **joined)

    @cached_property
    def offsets(self) -> Array:
        """User u's events are `offsets[u]:offsets[u + 1]`."""
        return np.searchsorted(self.user, np.arange(self.users + 1, dtype=np.int32))

    @cached_property
    def newest_time(self) -> int:
        return int(self.time.max(initial=NO_TIME))

    @cached_property
    def opens(self) -> Array:
        """Which events are the first of a basket."""
        opens = np.ones(len(self), bool)
        opens[1:] = (self.user[1:] != self.user[:-1]) | (self.basket[1:] != self.basket[:-1])
        return opens

    @property
    def basket_number(self) -> Array:
        """Each event's basket, counted from 0 across all users."""
        return np.cumsum(self.opens) - 1

    @property
    def taken(self) -> Array:
        return self.kind == Kind.TAKEN.value

    @property
    def in_history(self) -> Array:
        return self.kind <= Kind.FOLLOW_UP.value

    @property
    def seen(self) -> Array:
        """Which events keep their item out of a list of unseen ones."""
        return self.in_history | (self.kind == Kind.UNDONE.value)

    @property
    def labelled(self) -> Array:
        return self.label >= 0

    def blocks(self) -> Iterator[tuple[slice, Self]]:
        """Yield row ranges that hold whole users, each with a view of its events, so a large log is never copied."""
        if len(self) <= BLOCK:
            yield slice(0, len(self)), self
            return
        user_starts = np.searchsorted(self.user, self.user[BLOCK::BLOCK])
        cuts = np.unique([0, *user_starts, len(self)]).tolist()
        for start, stop in pairwise(cuts):
            yield slice(start, stop), self[start:stop]

    def sampled_rows(self) -> Array | slice:
        """Enough events to find a quantile by: all of them, or a fixed random sample of a large log."""
        if len(self) <= QUANTILE_SAMPLE:
            return slice(None)
        return np.sort(np.random.default_rng(0).integers(0, len(self), QUANTILE_SAMPLE))

    def of_users(self, users: Array) -> Self:
        """These users' events, with the users renumbered 0, 1, 2 in the order given."""
        if len(users) == 1:  # the usual request: a slice copies nothing
            start, stop = self.offsets[users[0] : users[0] + 2]
            return self._select(slice(start, stop), users=1, user=np.zeros(stop - start, np.int32))
        rows, owner = spans(self.offsets[users], self.offsets[users + 1])
        return self._select(rows, users=len(users), user=owner.astype(np.int32))


def _join_columns(parts: list[Events]) -> dict[str, Any]:
    joined = {}
    for name, column in parts[0].columns().items():
        join: Any = Fields.concatenate if isinstance(column, Fields) else np.concatenate
        joined[name] = join([getattr(each, name) for each in parts])
    return joined


def spans(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Every index of the ranges `starts[i]:stops[i]`, end to end, and the i that each came from."""
    lengths = stops - starts
    owner = np.repeat(np.arange(len(starts)), lengths)
    offsets = stops - np.cumsum(lengths)
    return np.arange(len(owner)) + offsets[owner], owner


def pack_pairs(user: Array, item: Array) -> Array:
    """Pack each user and item into one int64, which sorts by user first."""
    return user.astype(np.int64) << 32 | item
