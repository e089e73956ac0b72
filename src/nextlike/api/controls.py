"""The options that steer lists in `recommend` and `evaluate`: from ids to the filters and rules of a `Request`."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.models.base import LIKE, NEXT, Model
from nextlike.options import Options
from nextlike.parsing.findings import format_count, format_list
from nextlike.parsing.values import to_numpy
from nextlike.ranking.pipeline import Request
from nextlike.ranking.rules import make_rules
from nextlike.ranking.rules.base import RuleContext
from nextlike.signals.query import Filters
from nextlike.sources.console import note

SHORTLIST = 100


def make_request(
    preprocessor: Preprocessor, model: Model, options: Options, *, k: int, names: Vocabulary, users: Array
) -> Request:
    """The request that the options describe.

    Args:
        preprocessor: The model's.
        model: The network.
        options: `among`, `exclude`, `where`, `seen`, and each rule's option. Any may be absent.
        k: The most items in a list.
        names: The ids of the model's users, and of any new ones that are asked about.
        users: The code in `names` of each user who gets a list.
    """
    learns = model.learns
    shortlist = None
    options = {"rank_by": "auto", **options}
    if NEXT not in learns:
        options = {**options, "rank_by": "like"}  # such a model has nothing else to rank by
    context = RuleContext(LIKE in learns, partial(_get_item_column, preprocessor), model.orders_by_like)
    rules = make_rules(options, context)
    filters = _make_filters(preprocessor, options, names, users)
    if NEXT not in learns and options.get("among") is None and not options.get("where"):
        shortlist = max(SHORTLIST, int(k))
        reason = "this model re-ranks candidates, and cannot search the whole catalogue"
        note([f"{reason}: it ranks the {shortlist:,} most popular items open to each user. Give your own with --among"])
    return Request(int(k), filters, rules, shortlist)


def _make_filters(preprocessor: Preprocessor, options: Options, names: Vocabulary, users: Array) -> Filters:
    masks = []
    if options.get("where"):
        notes: list[str] = []
        masks.append(preprocessor.where(options["where"], notes))
        note(dict.fromkeys(notes))
    among, allowed_pairs = _read_item_list(preprocessor, "among", options.get("among"), names, users)
    if among is not None:
        masks.append(among)
    excluded, excluded_pairs = _read_item_list(preprocessor, "exclude", options.get("exclude"), names, users)
    if excluded is not None:
        masks.append(~excluded)
    return Filters(
        seen=options.get("seen", "auto"),
        allowed=np.logical_and.reduce(masks) if masks else None,
        allowed_pairs=allowed_pairs,
        excluded_pairs=excluded_pairs,
    )


def _read_item_list(
    preprocessor: Preprocessor, option: str, source: Any, names: Vocabulary, users: Array
) -> tuple[Array | None, sparse.csr_array | None]:
    """Either a mask over the items or, where the source names users too, one over the `users` and the items."""
    if source is None:
        return None, None
    given = preprocessor.read_items(source, option)
    note(given.notes)
    if given.unknown:
        note([f"{format_count(given.unknown, 'unknown item')} in {option} ignored"])
    items = len(preprocessor.items)
    if given.user is None:
        return np.bincount(given.item, minlength=items) > 0, None
    if UNKNOWN in users:
        raise NextlikeError(f"{option} names users, and a visitor has no id. Give it items only.")
    coordinates = (names.codes(given.user), given.item)
    pairs = sparse.csr_array((np.ones(len(given.item), bool), coordinates), shape=(len(names), items))
    return None, pairs[users]


def _get_item_column(preprocessor: Preprocessor, name: str) -> Array:
    """The text of one column of the item features, or None, for each item code."""
    columns = preprocessor.catalogue.attributes
    if name not in columns:
        cure = f"Give one of {format_list(list(columns))}." if columns else "Fit it with --item-features."
        raise NextlikeError(f"The model has no item column {name!r}. {cure}")
    values = np.full(len(preprocessor.items), None, object)  # items that came after the features have none
    values[: len(columns[name])] = to_numpy(columns[name])
    return values
