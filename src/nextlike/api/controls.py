"""The options that steer lists in `recommend` and `evaluate`: from ids to the filters and rules of a `Request`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nextlike.api.business_rules import resolve_rules
from nextlike.data.events import UNKNOWN
from nextlike.data.fields import Array
from nextlike.errors import NextlikeError
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.vocabulary import Vocabulary
from nextlike.models.base import LIKE, NEXT, Model
from nextlike.options import Options
from nextlike.parsing.findings import format_count, format_list
from nextlike.parsing.values import to_numpy
from nextlike.ranking.pipeline import DEFAULT_REQUEST, Request
from nextlike.ranking.rules import make_rules, order_rules
from nextlike.ranking.rules.base import Rule, RuleContext
from nextlike.signals.query import Filters
from nextlike.sources.console import note

SHORTLIST = 100
NO_USER = np.array([UNKNOWN])


def make_request(
    preprocessor: Preprocessor, model: Model, options: Options, *, k: int, names: Vocabulary, users: Array
) -> Request:
    """The request that the options describe.

    Args:
        preprocessor: The model's.
        model: The network.
        options: `among`, `exclude`, `where`, `seen`, `rules`, and each rule's option. Any may be absent.
        k: The most items in a list.
        names: The ids of the model's users, and of any new ones that are asked about.
        users: The code in `names` of each user who gets a list.
    """
    learns = model.learns
    options = {"rank_by": "auto", **options}
    if NEXT not in learns:
        options = {**options, "rank_by": "like"}  # such a model has nothing else to rank by
    item_column = partial(_get_item_column, preprocessor)
    context = RuleContext(LIKE in learns, item_column, model.orders_by_like, model.settings.tail_by_activity)
    rules = make_rules(options, context)
    request = _constrain(preprocessor, options, rules, k=k, names=names, users=users)
    if NEXT not in learns and options.get("among") is None and not options.get("where"):
        shortlist = max(SHORTLIST, int(k))
        reason = "this model re-ranks candidates, and cannot search the whole catalogue"
        note([f"{reason}: it ranks the {shortlist:,} most popular items open to each user. Give your own with --among"])
        return replace(request, shortlist=shortlist)
    return request


def make_item_request(preprocessor: Preprocessor, options: Options) -> Request:
    """The request of `similar`, which has no user."""
    return _constrain(preprocessor, options, (), k=options["k"], names=preprocessor.users, users=NO_USER)


def make_stored_request(preprocessor: Preprocessor, model: Model) -> Request | None:
    """The request by which a model with stored rules is measured. None stands for the ranker's default."""
    if not preprocessor.rules or NEXT not in model.learns:
        return None
    return make_request(preprocessor, model, {}, k=DEFAULT_REQUEST.k, names=preprocessor.users, users=NO_USER)


def _constrain(
    preprocessor: Preprocessor, options: Options, rules: tuple[Rule, ...], *, k: int, names: Vocabulary, users: Array
) -> Request:
    """A request with these `rules`, the filters, and the stored and the given rules files."""
    business = resolve_rules(preprocessor, options.get("rules"))
    filters = _make_filters(preprocessor, options, names, users, business.allowed)
    return Request(int(k), filters, order_rules(rules, business.boost, business.layout), pinned=business.pinned)


def _make_filters(
    preprocessor: Preprocessor, options: Options, names: Vocabulary, users: Array, allowed: Array | None
) -> Filters:
    masks = [] if allowed is None else [allowed]
    if options.get("sold_out") is not None:
        masks.append(~options["sold_out"])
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
