"""`forget`: take users out of a model, and keep their old events out of the file that held them."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from nextlike.api.isolation import isolate
from nextlike.api.parts import Parts
from nextlike.api.rebuilding import RebuiltModel
from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.dataset import Dataset
from nextlike.ingest.forgotten import ForgottenUsers
from nextlike.ingest.id_lists import as_id_list
from nextlike.ingest.removal import drop_old_events, keep_users, list_as_forgotten
from nextlike.parsing.findings import format_count, format_list
from nextlike.sources.console import note
from nextlike.sources.reading import Source, is_source_object
from nextlike.storage.model_file import read_array
from nextlike.storage.schema import FORGOTTEN_USERS_ARRAY


@isolate
def forget_users(parts: Parts, users: Any, listed_in: Source | None) -> Parts:
    """The parts without these users; the same parts if the model holds none of them."""
    if is_source_object(users):
        raise NextlikeError("forget takes ids. Give a file or a frame of them as listed_in.")
    users = list(as_id_list(users, "users"))
    if listed_in is not None:
        users.extend(parts.preprocessor.read_users(listed_in))
    preprocessor = parts.preprocessor
    codes = preprocessor.users.codes(users)
    if not preprocessor.has_users:
        raise NextlikeError("This model's data had no user column, so it holds nobody. Fit it again without the rows.")
    absent = list(dict.fromkeys(user for user, code in zip(users, codes, strict=True) if code == UNKNOWN))
    if absent:
        note([f"the model does not hold {format_count(len(absent), 'user')}: {format_list(absent, 5)}"])
    codes = np.unique(codes[codes != UNKNOWN])
    if not len(codes):
        return parts
    keep = np.ones(len(parts.histories), bool)
    keep[codes] = False
    dataset = parts.dataset()
    result = _rebuild(parts, dataset, keep, list_as_forgotten(dataset, codes))
    removed = len(parts.histories.events) - len(result.histories.events)
    forgotten = parts.policy.describe_forgotten(users=len(codes), events=removed)
    note([f"forgot {forgotten}", *_list_what_remains(parts)])
    return result


def anonymise_record(record: dict[str, Any]) -> dict[str, Any]:
    """The record of a fit without its guess about ids, which quotes one."""
    guesses = [line for line in record["guesses"] if not line.startswith("ids ")]
    return record | {"guesses": guesses}


def read_forgotten(path: str | os.PathLike[str] | None) -> ForgottenUsers:
    """Read the forgotten users of the model file that is about to be replaced. With no such file there are none."""
    entries = None if path is None else read_array(path, FORGOTTEN_USERS_ARRAY)
    return ForgottenUsers() if entries is None else ForgottenUsers(entries)


def honour_forgotten(parts: Parts, path: str | os.PathLike[str]) -> Parts:
    """Make the parts fit to replace the model at `path`: add its forgotten users, and drop their old events."""
    own = parts.preprocessor.dedup.forgotten
    forgotten = own.union(read_forgotten(path))
    if len(forgotten.entries) == len(own.entries):
        return parts
    stored = parts.dataset()
    dataset, keep = drop_old_events(stored, forgotten)
    if dataset is stored and keep.all():
        return parts._replace(preprocessor=_listing(stored, forgotten).preprocessor)
    note([f"{path} has forgotten users whom this model holds, so it is saved without their old events"])
    return _rebuild(parts, dataset, keep, forgotten)


def _listing(dataset: Dataset, forgotten: ForgottenUsers) -> Dataset:
    """The dataset with this list of forgotten users."""
    dedup = replace(dataset.preprocessor.dedup, forgotten=forgotten)
    return replace(dataset, preprocessor=replace(dataset.preprocessor, dedup=dedup))


def _rebuild(parts: Parts, dataset: Dataset, keep: Array, forgotten: ForgottenUsers) -> Parts:
    dataset = keep_users(_listing(dataset, forgotten), keep)
    if len(dataset.preprocessor.users) == 1 or parts.policy.has_lost_events(dataset.events):
        raise NextlikeError("That would leave the model with nobody. Delete it, or save it with histories=False.")
    staying = keep[: len(parts.preprocessor.users)]
    rebuilt = RebuiltModel(parts, dataset, staying, rng=np.random.default_rng(0))
    return rebuilt.to_parts(dataset.preprocessor)


def _list_what_remains(parts: Parts) -> list[str]:
    kept = ["what the shared weights learned from them", parts.policy.left_after_forgetting]
    if parts.preprocessor.schema.encoders:
        kept.append("feature values that the encoders learned, such as a town")
    hashed = "ids" if parts.preprocessor.schema.tells_by_time else "ids and of what they did"
    return [
        f"not removed: {'; '.join(kept)}. A new fit to this file removes that",
        f"the model keeps hashes of their {hashed}, so that a later export cannot bring their old events back. "
        "A short id can still be guessed from its hash",
        "copies and backups of the model file still hold them",
    ]
