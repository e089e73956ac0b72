"""What goes into the store, and what comes out."""

import hashlib
import json
from typing import NamedTuple

from nextlike.ingest.live_events import LiveEvent

FORGOTTEN, MERGED = "forgotten", "merged"


class Head(NamedTuple):
    id: str  # random, so a model can tell stores apart without knowing where they are
    position: int  # of the latest change

    def leads_to(self, later: "Head") -> bool:
        """False if the store has since been replaced, or restored from a backup."""
        return later.id == self.id and later.position >= self.position


class Removal(NamedTuple):
    """A user who was forgotten, or a visitor who was merged into an account. No id is kept."""

    position: int
    user_hash: int
    reason: str
    time: int
    account_hash: int | None  # of a merge, until that account is deleted


class Posted(NamedTuple):
    event: LiveEvent
    id: str | None
    date: int | None = None  # the event's own time, if that is a date

    def make_retry_key(self) -> str | None:
        """Lines that share their order's id are not retries of each other. A retry may have a later time."""
        if self.id is None:
            return None
        event = self.event
        text = json.dumps([self.id, event.user, event.item, event.event, event.rating, event.quantity])
        return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


class Outcome(NamedTuple):
    """What became of a request's events."""

    stored: int
    duplicates: int
    deleted: int  # from before their user was deleted
