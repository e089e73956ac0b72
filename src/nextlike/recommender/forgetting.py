"""`forget`: take users out of a model."""

from typing import Any

import numpy as np

from nextlike.data.events import UNKNOWN
from nextlike.errors import NextlikeError
from nextlike.io.additions import with_users
from nextlike.io.findings import counted, listed
from nextlike.recommender.console import note
from nextlike.recommender.parts import Parts, Rebuilt


def forgotten(parts: Parts, users: list[Any]) -> Parts:
    """The parts themselves if the model holds none of these users."""
    codec, codes = parts.codec, parts.codec.users.codes(users)
    if not codec.has_users:
        raise NextlikeError("This model's data had no user column, so it holds nobody. Fit it again without the rows.")
    if absent := list(dict.fromkeys(user for user, code in zip(users, codes, strict=True) if code == UNKNOWN)):
        note([f"the model does not hold {counted(len(absent), 'user')}: {listed(absent, 5)}"])
    if not codes.any():
        return parts
    keep = np.ones(len(parts.cohort), bool)
    keep[codes[codes != UNKNOWN]] = False
    dataset = with_users(parts.dataset(), keep)
    if len(dataset.codec.users) == 1 or not (codec.is_table or len(dataset.events)):
        raise NextlikeError("That would leave the model with nobody. Delete it, or save it with histories=False.")
    rebuilt = Rebuilt(parts, dataset, keep[: len(codec.users)], np.random.default_rng(0))
    events = "" if codec.is_table else f" and {counted(len(parts.cohort.events) - len(dataset.events), 'event')}"
    note([f"forgot {counted(int(np.count_nonzero(~keep)), 'user')}{events}", *_limits(parts)])
    return rebuilt.parts(dataset.codec)


def _limits(parts: Parts) -> list[str]:
    kept = ["what the shared weights learned from them"]
    kept += ["their share of the items' counts"] if parts.codec.is_table else ["the ids of items that only they took"]
    kept += ["feature values that the encoders learned, such as a town"] * bool(parts.codec.schema.encoders)
    return [
        f"not removed: {'; '.join(kept)}. Only a new fit without their rows removes that",
        "copies and backups of the model file still hold them, and a later export with their rows brings them back",
    ]
