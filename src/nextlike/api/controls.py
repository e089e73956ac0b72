"""The options of `recommend`, from ids to the masks that ranking applies."""

from typing import Any

import numpy as np
from scipy import sparse

from nextlike.api.query_users import QueryUsers
from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.models.base import LIKE, NEXT
from nextlike.options import Options
from nextlike.parsing.findings import counted
from nextlike.ranking.selection import Request
from nextlike.sources.console import note

SHORTLIST = 100


def request_for(
    preprocessor: Preprocessor, query_users: QueryUsers, learns: frozenset[str], k: int, controls: Options
) -> Request:
    _check(controls, learns)
    where = controls.get("where")
    notes: list[str] = []
    allowed = preprocessor.where(where, notes) if where else None
    note(dict.fromkeys(notes))
    among, allowed_pairs = _listed(preprocessor, query_users, controls.get("among"), "among")
    excluded, excluded_pairs = _listed(preprocessor, query_users, controls.get("exclude"), "exclude")
    for mask in (among, None if excluded is None else ~excluded):
        if mask is not None:
            allowed = mask if allowed is None else allowed & mask
    seen, rank_by = controls.get("seen", "auto"), controls.get("rank_by", "next")
    shortlist = None
    if NEXT not in learns and controls.get("among") is None and not where:
        shortlist = max(SHORTLIST, int(k))
        reason = "this model re-ranks candidates, and cannot search the whole catalogue"
        note([f"{reason}: it ranks the {shortlist:,} most popular items open to each user. Give your own with --among"])
    tail = controls.get("tail", 0.0)
    return Request(int(k), seen, rank_by, tail, allowed, allowed_pairs, excluded_pairs, shortlist)


def _check(controls: Options, learns: frozenset[str]) -> None:
    if controls.get("rank_by", "next") != "next" and LIKE not in learns:
        raise NextlikeError("This model has no like probability to rank by. Fit it on ratings or event types.")


def _listed(
    preprocessor: Preprocessor, query_users: QueryUsers, source: Any, option: str
) -> tuple[Array | None, sparse.csr_array | None]:
    """A mask over the items, or one over the audience's users and the items."""
    if source is None:
        return None, None
    given = preprocessor.read_items(source, option)
    note(given.notes)
    if given.unknown:
        note([f"{counted(given.unknown, 'unknown item')} in {option} ignored"])
    if given.user is None:
        return np.bincount(given.item, minlength=len(preprocessor.items)) > 0, None
    if UNKNOWN in query_users.codes:
        raise NextlikeError(f"{option} names users, and a visitor has no id. Give it items only.")
    shape = (len(query_users.names), len(preprocessor.items))
    pairs = sparse.csr_array((np.ones(len(given.item), bool), (query_users.names.codes(given.user), given.item)), shape)
    return None, pairs[query_users.codes]
