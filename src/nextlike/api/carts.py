"""`recommend` for carts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nextlike.api.controls import make_request
from nextlike.api.inference_model import InferenceModel
from nextlike.api.query_users import QueryUsers, set_times, stored_codes
from nextlike.api.reason_texts import ReasonWriter
from nextlike.api.stopped_items import leave_out_stopped
from nextlike.data.events import UNKNOWN, Events
from nextlike.data.fields import Array
from nextlike.data.histories import Histories
from nextlike.errors import NextlikeError
from nextlike.ingest.carts import GivenCarts, read_cart, read_carts
from nextlike.ingest.request_times import read_request_times
from nextlike.ingest.vocabulary import as_texts
from nextlike.models.base import NEXT
from nextlike.options import Options
from nextlike.parsing.findings import format_count, format_list
from nextlike.ranking.carts import make_carts
from nextlike.ranking.chunking import map_chunks
from nextlike.ranking.pipeline import Request, rank
from nextlike.ranking.ranker import Lists, Ranker
from nextlike.ranking.scorer import Scorer
from nextlike.sources.console import note

ONE_CART = "1"  # the id of the cart that is given as a list
CARTS_A_CHUNK = 2048


def complete_carts(
    model: InferenceModel, options: Options, chunks: slice
) -> Iterator[tuple[Array, Lists, Array | None]]:
    """Yield lists for some of the carts at a time, with the id of each entry's cart, and any reasons."""
    preprocessor = model.parts.preprocessor
    if NEXT not in model.parts.ranker.model.learns:
        raise NextlikeError("This model learned only likes, so it cannot complete a cart. Fit fatrec on the log.")
    given = _read(model, options)
    users = _find_customers(model, given, options)
    ranker = model.get_cart_ranker()
    if ranker.carts is None:
        raise NextlikeError("This model was saved without histories before carts could be asked for. Fit it again.")
    _ = ranker.cart_scoring  # or each thread would make its own
    carts = _encode(model, given)
    if options["rank_by"] == "auto":
        options = {**options, "rank_by": "next"}
    request = make_request(preprocessor, ranker.model, options, k=options["k"], names=users.names, users=users.codes)
    request = leave_out_stopped(request, model.parts, options, users.at)
    ids = np.array([ONE_CART], object) if given.names is None else given.names
    for chunk in users.chunks(CARTS_A_CHUNK)[chunks]:
        histories = users.select_as_asked(chunk, preprocessor.schema)
        needs_likes = options["rank_by"] != "next"
        list_carts = partial(_list_carts, ranker, carts.of_users(chunk), request.for_users(chunk), needs_likes)
        indexed = ranker.clusters is not None
        lists = Lists.concatenate(map_chunks(list_carts, histories, items=len(preprocessor.items), indexed=indexed))
        texts = None
        if options["reasons"]:
            writer = ReasonWriter(model.parts, users, options)
            texts = writer.describe_lists(histories, lists.user, lists.item, carts.of_users(chunk))
        yield ids[chunk[lists.user]], lists, texts


def _list_carts(
    ranker: Ranker, carts: Events, request: Request, needs_likes: bool, rows: Array, histories: Histories
) -> Lists:
    scoring, carts = ranker.cart_scoring, carts if carts.users == 1 else carts.of_users(rows)
    scorer = Scorer(
        score=partial(scoring.score, carts),
        item_counts=ranker.statistics.item_counts,
        repeats=ranker.model.sizes.repeats,
        likes=ranker.make_scorer(ranker.encode(histories)).likes if needs_likes else None,
        score_candidates=None if ranker.clusters is None else partial(scoring.score_candidates, carts),
    )
    ranked = rank(scorer, histories, request.for_users(rows), normalise=True)
    return Lists(rows[ranked.user], ranked.rank, ranked.item, ranked.score, np.full(len(ranked.item), np.nan))


def _read(model: InferenceModel, options: Options) -> GivenCarts:
    if options["cart"] is not None and options["carts"] is not None:
        raise NextlikeError("Give --cart or --carts, not both.")
    if options["events"] is not None or options["all"]:
        raise NextlikeError("A cart does not go with --events or --all. Name each cart's user in the file of --carts.")
    if options["cart"] is not None:
        return read_cart(options["cart"])
    return read_carts(options["carts"], model.parts.preprocessor.schema)


def _encode(model: InferenceModel, given: GivenCarts) -> Events:
    codes = model.parts.preprocessor.items.codes(given.item)
    known = codes != UNKNOWN
    if not known.all():
        unknown = as_texts(given.item).filter(~known).drop_null().unique().to_pylist()
        if unknown:
            note([f"{format_count(len(unknown), 'unknown item')} left out of the cart: {format_list(unknown, 5)}"])
    empty = given.cart_count - int(np.count_nonzero(np.bincount(given.cart[known])))
    if empty:
        note([f"{format_count(empty, 'cart')} with no known item answered with what is popular"])
    return make_carts(given.cart_count, given.cart[known], codes[known])


def _find_customers(model: InferenceModel, given: GivenCarts, options: Options) -> QueryUsers:
    """A user for each cart. A cart that has none gets the unknown user, whose history is empty."""
    preprocessor, histories, _ = model.parts
    count = given.cart_count
    if options["users"] is not None or options["history"] is not None:
        if given.users is not None:
            raise NextlikeError("The carts name their users, so leave out --user and --history.")
        one = model.find_query_users(options["users"], options["history"], at=options["at"])
        if len(one.rows) != 1:
            raise NextlikeError("A cart belongs to one person. Give one --user, or a file of carts with a user column.")
        at = None if one.at is None else one.at.repeat(count)
        return replace(one, rows=one.rows.repeat(count), codes=one.codes.repeat(count), at=at)

    names, codes = preprocessor.users, np.full(count, UNKNOWN)
    unknown = 0
    if given.users is not None:
        names = names.extended(given.users)
        codes = names.codes(given.users)
        unknown = len(names) - len(preprocessor.users)
    users = QueryUsers(histories, stored_codes(preprocessor, codes), names, codes)
    if given.users is not None and model.live is not None:
        users, unknown_ids = model.live.select_users(as_texts(given.users).to_pylist())
        unknown = len(unknown_ids)
    if unknown:
        note([f"{format_count(unknown, 'unknown user')} taken to have no history"])
    return users if options["at"] is None else set_times(users, read_request_times(options["at"], preprocessor.schema))
