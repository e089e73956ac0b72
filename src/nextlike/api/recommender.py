"""The fitted model. Each method declares a command's options, and hands the work to another module.

The command line reads these signatures for `--help`, so heavy modules are imported only inside the methods.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from nextlike.options import (
    Cart,
    Conditions,
    Count,
    FilePath,
    History,
    Id,
    Items,
    ListLengths,
    Option,
    RankBy,
    Rules,
    Seed,
    Seen,
    Share,
    Sql,
    Table,
    Time,
    Users,
    check_keywords,
    collect_options,
    drop_defaults,
    list_options,
)
from nextlike.runtime.notes import collect_notes

if TYPE_CHECKING:
    import pandas as pd

    from nextlike.api.inference_model import InferenceModel, LiveState
    from nextlike.api.parts import Parts
    from nextlike.api.summary import Evaluation
    from nextlike.audiences.forecaster import Forecaster
    from nextlike.data.fields import Array
    from nextlike.data.histories import Histories
    from nextlike.export.vectors import Vectors
    from nextlike.ingest.preprocessor import Preprocessor
    from nextlike.ranking.ranker import Ranker

LocalSwitch = Annotated[bool, Option(http=False)]
ItemIds = Annotated[Any, Option("ids", "ID", flags=("--item",))]
Days = Annotated[int, Option(metavar="N", minimum=1, maximum=3_650)]
AudienceSize = Annotated[int, Option(metavar="N", flags=("-k",), minimum=1, http_maximum=10_000)]
Store = Annotated[Any, Option("path", "PATH|URL")]
UserTable = Annotated[Any, Option("path", "F", flags=("--users",))]

# The other options of `recommend` filter or re-rank the lists, and `evaluate` takes them too.
NOT_STEERING = ("users", "k", "history", "events", "sql", "all", "cart", "carts", "at", "include_stopped", "reasons")


class Recommender:
    """A fitted model, as `nextlike.fit` and `nextlike.load` return it.

    Each result says what was left out or assumed: a frame in `attrs["notes"]`, and an evaluation in `notes`.

    Attributes:
        evaluation: The test metrics, from before the model was refitted on the held-out events.
        last_update: The report of the latest `update`, or None.
        changed: Whether `update` or `forget` has changed the model since it was fitted or loaded.

    Example:
        nextlike.load("movies.nextlike").recommend(users=[1, 2], k=5)
    """

    def __init__(
        self,
        preprocessor: Preprocessor,
        histories: Histories,
        ranker: Ranker,
        evaluation: Evaluation,
        record: dict[str, Any],
        user_states: Array | None = None,
    ) -> None:
        from nextlike.api.summary import Evaluation

        self._preprocessor = preprocessor
        self._histories = histories
        self._ranker = ranker
        self._record = record
        self._live: LiveState | None = None  # the server sets it
        if user_states is not None:
            self._user_states = user_states
        self.evaluation = evaluation
        self.last_update = Evaluation(record["last_update"]) if "last_update" in record else None
        self.changed = False

    def recommend(
        self,
        users: Users = None,
        k: Count = 10,
        *,
        history: History = None,
        events: Table | None = None,
        sql: Sql = None,
        all: LocalSwitch = False,
        cart: Cart = None,
        carts: Table | None = None,
        at: Time = None,
        among: Items = None,
        exclude: Items = None,
        where: Conditions = None,
        seen: Seen = "auto",
        rank_by: RankBy = "auto",
        tail: Share = 0.0,
        rules: Rules = None,
        include_stopped: bool = False,
        reasons: bool = False,
    ) -> pd.DataFrame:
        """List the top k items for stored users, for a visitor, for the users of a log, or for carts.

        Give one of `users`, `history`, `events` and `all`. One user may come with a `history` of what they did since.
        Or give `cart` or `carts`, which one user or a history may personalise.

        Args:
            users: Stored users, by id.
            k: The most items in a list.
            history: A visitor's items, oldest first. Each is an id, or an object with `item` and any of `rating`,
                `event`, `time`, `quantity` and `basket`.
            events: A log whose users get lists, from the histories in it.
            sql: A query that gives the rows of `events`.
            all: Recommend for every stored user.
            cart: The items of a cart to complete; with one item, what is bought together with it.
            carts: A table of carts, with the columns `cart`, `item` and perhaps `user`.
            at: The time of the request, or a file of each `user` and their `time`. Events after it are left out of
                the histories. Python also takes a datetime, a frame or a mapping. With no other choice of users,
                those that it names get the lists.
            among: Only these items. Give ids, (user, item) pairs, or a file or frame of either, whose stock column
                is honoured.
            exclude: Never these items. It takes the same forms as `among`.
            where: Only items whose features meet conditions such as `genres=Comedy` or `price<=5`. Give a list of
                them, or a mapping such as `{"price": {"<=": 5}}`.
            seen: What to do with items that are already in the user's history. "auto" excludes them unless the
                training log has repeats.
            rank_by: Sort by P(next), by P(like) or by their product. "auto" is the model's own order: for the default
                model with likes, the product, with the neighbours of disliked items pushed down.
            tail: How far to favour rarer items, from 0 to 1.
            rules: Rules that block, keep, boost, pin, cap or vary items, beside the model's own. Give the path of a
                TOML file, or a mapping such as `{"cap": [{"column": "brand", "at_most": 2}]}`.
            include_stopped: Let a cart's list hold items that stopped selling long ago. So does `among`.
            reasons: Add the column `reason`, with text that a person can be shown. It is missing where none is true.

        Returns:
            A frame of `user`, `rank`, `item`, `score`, and where the model has them `like` and `title`. For
            carts, the first column is `cart`, and there is no `like`.

        Example:
            model.recommend(history=[{"item": 858, "rating": 5}, 1196], where=["year>=1990"])
        """
        options = collect_options(Recommender.recommend, locals())
        from nextlike.api import inference

        return inference.recommend(self._for_inference, options)

    def recommend_in_chunks(
        self, users: Users = None, k: Count = 10, *, shard: tuple[int, int] = (0, 1), **options: Any
    ) -> Iterator[pd.DataFrame]:
        """`recommend` as a stream of frames, for lists too large to hold at once.

        Args:
            users: Stored users, by id.
            k: The most items in a list.
            shard: `(index, count)` makes only every count-th frame from that index, so processes can share the work.
            **options: The keywords of `recommend`.

        Example:
            rows = sum(len(frame) for frame in model.recommend_in_chunks(all=True))
        """
        from nextlike.api import inference

        check_keywords("recommend_in_chunks", options, list(list_options(Recommender.recommend)))
        options = collect_options(Recommender.recommend, {"users": users, "k": k, **options})
        return inference.recommend_in_chunks(self._for_inference, options, shard)

    def predict(self, rows: Table, *, sql: Sql = None, history: History = None) -> pd.DataFrame:
        """Add the probability of a like to each row, as the column `like`.

        Args:
            rows: A file or a frame of user-item pairs, or of a table's rows.
            sql: A query that gives the rows: on the database, or over the files, each a table named after it.
            history: A visitor's items, oldest first. The rows then need no user column.

        Example:
            model.predict(pd.DataFrame({"user": [1, 2], "item": [589, 260]}))
        """
        from nextlike.api import prediction
        from nextlike.sources.reading import with_sql

        return prediction.predict(self._for_inference, with_sql(rows, sql), history)

    def predict_in_chunks(self, rows: Table, *, sql: Sql = None, history: History = None) -> Iterator[pd.DataFrame]:
        """`predict` as a stream of frames, for files too large to hold at once.

        Args:
            rows: A file or a frame of user-item pairs, or of a table's rows.
            sql: A query that gives the rows: on the database, or over the files, each a table named after it.
            history: A visitor's items, oldest first. The rows then need no user column.

        Example:
            best = max(frame["like"].max() for frame in model.predict_in_chunks("pairs.csv"))
        """
        from nextlike.api import prediction
        from nextlike.sources.reading import with_sql

        return prediction.predict_in_chunks(self._for_inference, with_sql(rows, sql), history)

    def id_columns(self, rows: pd.DataFrame) -> list[str]:
        """Name the columns that hold user or item ids.

        Args:
            rows: A frame that `predict` returned.

        Example:
            model.id_columns(model.predict("pairs.csv"))
        """
        from nextlike.api import prediction

        return prediction.find_id_columns(self._preprocessor, rows)

    def similar(
        self,
        items: Any,
        k: Count = 10,
        *,
        among: Items = None,
        exclude: Items = None,
        where: Conditions = None,
        rules: Rules = None,
        include_stopped: bool = False,
    ) -> pd.DataFrame:
        """List each item's nearest items, by the cosine of their vectors.

        Args:
            items: One id, or a list of them.
            k: The most items in a list.
            among: Only these items. Give ids, or a file or frame of them, whose stock column is honoured.
            exclude: Never these items. It takes the same forms as `among`.
            where: Only items whose features meet conditions such as `genres=Comedy` or `price<=5`.
            rules: Rules that block, keep, boost, pin, cap or vary items, beside the model's own.
            include_stopped: Also list items that stopped selling long ago. So does `among`.

        Returns:
            A frame of `query`, `rank`, `item`, `score` and `title`.

        Example:
            model.similar([260, 1196], k=5)
        """
        options = collect_options(Recommender.similar, locals())
        from nextlike.api import inference

        return inference.find_similar(self._for_inference, items, options)

    def explain(
        self,
        user: Id = None,
        item: Id = None,
        k: Count = 5,
        *,
        history: History = None,
        at: Time = None,
        reasons: bool = False,
    ) -> pd.DataFrame:
        """Name the history items whose removal lowers an item's score most.

        Args:
            user: A stored user.
            item: The item whose score to explain.
            k: The most history items to name.
            history: A visitor's items, oldest first. With `user`, they follow that user's own.
            at: The time of the request. Events after it are left out of the history.
            reasons: Add the column `reason`, which says in words how each item bears on this one.

        Returns:
            A frame of `rank`, `item`, `effect` (the fall in the score) and `title`.

        Example:
            model.explain(user=1, item=589)
        """
        options = collect_options(Recommender.explain, locals())
        from nextlike.api import inference

        return inference.explain(self._for_inference, options)

    def audience(
        self,
        items: ItemIds = None,
        days: Days = 28,
        k: AudienceSize = 100,
        *,
        seen: Literal["include", "exclude", "only"] = "include",
        lapsing: bool = False,
    ) -> pd.DataFrame:
        """List the stored users who are likeliest to take each item; or, with no item, to come back at all.

        The first call learns from the stored histories, which takes a few seconds.

        Args:
            items: An item to find users for. Python takes one id or a list. An item with only features will do.
            days: How many days to look ahead, from the model's newest event.
            k: The most users in a list.
            seen: What to do with users who have taken the item before.
            lapsing: List the least likely users first.

        Returns:
            A frame of `item` (if any was given), `rank`, `user` and `probability`. The probabilities are calibrated,
            so their sum over all users forecasts how many of them will.

        Example:
            model.audience(items=[260], days=28, k=500, seen="exclude")
        """
        options = collect_options(Recommender.audience, locals())
        from nextlike.api import audience

        deleted = () if self._live is None else self._live.deleted
        return audience.find_audience(self._parts, lambda: self._forecaster, options, deleted)

    def catalogue(self) -> pd.DataFrame:
        """List the items that can be recommended, the most popular first: `item`, `events` and `title`.

        Example:
            model.catalogue().head(20)
        """
        from nextlike.api import inference

        return inference.list_catalogue(self._for_inference)

    def stored_users(self, users: Any) -> list[str | None]:
        """Look users up: each one's id as the model spells it, or None if the model does not hold them.

        Args:
            users: One id, or a list of them.

        Example:
            model.stored_users([1, "a stranger"])  # ["1", None]
        """
        from nextlike.api import inference

        return inference.find_stored_users(self._preprocessor, users)

    def item_vectors(self) -> Vectors:
        """Return the items' `ids`, `vectors` and `bias` as arrays, as `export` writes them.

        Example:
            ids, vectors, bias = model.item_vectors()
        """
        from nextlike.api import vectors

        return vectors.get_item_vectors(self._parts)

    def user_vectors(self) -> Vectors:
        """Return the stored users' `ids` and `vectors` as arrays, as `export` writes them.

        Example:
            model.user_vectors().vectors @ model.item_vectors().vectors.T
        """
        from nextlike.api import vectors

        return vectors.get_user_vectors(self._parts)

    def evaluate(
        self, data: Table, *, sql: Sql = None, k: ListLengths = None, at_next_event: bool = False, **steering: Any
    ) -> Evaluation:
        """Measure the model on data that it has not seen, beside simple baselines.

        Args:
            data: A file or a frame of later events, or of more rows of a table.
            sql: A query that gives the rows: on the database, or over the files, each a table named after it.
            k: The list lengths to score, such as 5,20; 10 by default.
            at_next_event: Ask for each user's list at the time of their first event in the data, as a live site does.
                The model then knows when they came back, so compare such figures only with their like.
            **steering: The keywords of `recommend` that filter or re-rank, such as `where` and `tail`. The lists are
                made with them, and the baselines' lists with the same filters.

        Example:
            model.evaluate("last-week.csv", k=[5, 20], tail=0.5)["test"]["ndcg@5"]
        """
        options = collect_options(Recommender.evaluate, locals())
        from nextlike.api import inference
        from nextlike.sources.reading import with_sql

        known = [name for name in list_options(Recommender.recommend) if name not in NOT_STEERING]
        check_keywords("evaluate", steering, [*options, *known])
        steering = drop_defaults(Recommender.recommend, collect_options(Recommender.recommend, steering))
        return inference.evaluate(self._for_inference, with_sql(data, sql), options, steering)

    def update(
        self,
        data: Table | None = None,
        item_features: Table | None = None,
        user_features: Table | None = None,
        train: bool = True,
        seed: Seed = 0,
        *,
        sql: Sql = None,
        store: Store = None,
        k: ListLengths = None,
    ) -> Self:
        """Add later events and feature rows, and learn from them. It works in place, and is all or nothing.

        What the model already holds is skipped. `last_update` then has the metrics on the new events, from before
        the model learned from them.

        Args:
            data: Later events, or more rows of a table.
            item_features: Rows for new or changed items.
            user_features: Rows for new or changed users.
            train: Train on the new events now. Otherwise they are added and counted, and the next update trains.
            seed: The same seed gives the same model.
            sql: A query that gives the rows: on the database, or over the files, each a table named after it.
            store: The store of `serve --store`, whose new events, items and deletions are taken too.
            k: The list lengths at which the new events are scored, such as 5,20; 10 by default.

        Example:
            model.update("last-week.csv").save("movies.nextlike")
        """
        from nextlike.api.store_updates import read_unlearned, record_features, record_update
        from nextlike.api.summary import Evaluation
        from nextlike.api.updating import update_parts
        from nextlike.evaluation.cutoffs import parse_cutoffs
        from nextlike.sources.reading import with_sql

        cutoffs = parse_cutoffs(k)
        data = with_sql(data, sql)
        record = record_features(self._record, item_features, read_at=time.time())
        with collect_notes() as notes:
            posted = None if store is None else read_unlearned(store, self._parts, self._record)
            parts, outcome = update_parts(self._parts, data, item_features, user_features, train, seed, cutoffs, posted)
        record = record if posted is None else record_update(record, posted)
        report = Evaluation(model=self.evaluation["model"], **outcome)
        report.notes = notes
        self._replace_parts(parts, record | {"last_update": report})
        self.last_update = report
        return self

    def forget(self, users: Users = (), *, listed_in: UserTable = None, store: Store = None) -> Self:
        """Remove users' ids, events and features, in place. A note says what cannot be removed.

        Args:
            users: The users to remove, by id.
            listed_in: A table of users to remove.
            store: The store of `serve --store`, from which their events are deleted too. Users who were deleted
                through the server are then removed from the model as well.

        Example:
            model.forget([2, 3]).save("movies.nextlike")
        """
        from nextlike.api import forgetting, rebuilding

        parts = forgetting.forget_users(self._parts, self._record, users, listed_in, store)
        self._replace_parts(parts, rebuilding.anonymise_record(self._record))
        return self

    def with_rules(self, rules: Rules) -> Self:
        """Return a copy of the model that stores these rules beside its own.

        Args:
            rules: The path of a TOML file, or a mapping of the same shape.

        Example:
            model.with_rules({"block": [{"items": [589]}]}).save("strict.nextlike")
        """
        from nextlike.api.business_rules import store_rules

        ruled = copy.copy(self)
        ruled._preprocessor = store_rules(self._preprocessor, rules)
        return ruled

    def inspect(self) -> dict[str, Any]:
        """Describe the model: its settings, what `fit` guessed, how it did, and what personal data it holds.

        Example:
            model.inspect()["settings"]["width"]
        """
        from nextlike.api.inspection import describe_model

        return describe_model(self._parts, self.evaluation, self._record)

    def save(self, path: FilePath, *, histories: bool = True) -> None:
        """Write the model file, whole or not at all.

        Args:
            path: Where to write. If a model there has forgotten users, their old events stay out of the new file.
            histories: False leaves out users' ids, events and features, and the list of forgotten users.

        Example:
            model.save("public.nextlike", histories=False)
        """
        from nextlike.api.saving import save_model

        user_states = self._user_states if histories else None
        save_model(path, self._parts, self.evaluation, self._record, user_states, with_users=histories)

    def export(self, folder: FilePath, *, users: bool = True, with_at: bool = False) -> None:
        """Write an ONNX graph with all that it needs, and the vectors as Parquet.

        Args:
            folder: A new folder, or an earlier export.
            users: Include users' ids, vectors and features.
            with_at: Give the graph one more input, `at`: the time of the request.

        Example:
            model.export("exported", users=False)
        """
        from nextlike.api.saving import export_model

        export_model(folder, self._parts, self.evaluation["model"], with_users=users, with_at=with_at)

    def __repr__(self) -> str:
        from nextlike.api.summary import in_words

        return f"<nextlike {self.evaluation['model']} model of {in_words(self.evaluation['data'])}>"

    def _repr_html_(self) -> str:
        from nextlike.api import notebook

        return notebook.render_model(repr(self).strip("<>"), self.evaluation._repr_html_(), self.inspect())

    @property
    def _parts(self) -> Parts:
        from nextlike.api.parts import Parts

        return Parts(self._preprocessor, self._histories, self._ranker)

    @property
    def _for_inference(self) -> InferenceModel:
        from nextlike.api.inference_model import InferenceModel

        return InferenceModel(
            self.evaluation["model"], self._parts, lambda: self._user_states, lambda: self._cart_ranker, self._live
        )

    @cached_property
    def _cart_ranker(self) -> Ranker:
        return self._parts.count_carts()

    @cached_property
    def _user_states(self) -> Array | None:
        from nextlike.api.inference_model import encode_stored_users

        return encode_stored_users(self._parts)

    @cached_property
    def _forecaster(self) -> Forecaster:
        from nextlike.api.audience import make_forecaster

        return make_forecaster(self._parts)

    def _replace_parts(self, parts: Parts, record: dict[str, Any]) -> None:
        if parts.ranker is self._ranker and parts.preprocessor is self._preprocessor:
            return
        preprocessor, histories, ranker = parts
        vars(self).pop("_user_states", None)
        vars(self).pop("_forecaster", None)
        vars(self).pop("_cart_ranker", None)
        # One step, which Ctrl-C cannot cut in two.
        vars(self).update(
            _preprocessor=preprocessor, _histories=histories, _ranker=ranker, _record=record, changed=True
        )


def load(path: FilePath) -> Recommender:
    """Open a model file. It needs no training data, and runs no code from the file.

    Args:
        path: A file that `fit` or `save` wrote.

    Example:
        model = nextlike.load("movies.nextlike")
    """
    from nextlike.api.saving import load_model
    from nextlike.api.summary import Evaluation

    saved = load_model(path)
    evaluation = Evaluation(saved.evaluation)
    return Recommender(saved.preprocessor, saved.histories, saved.ranker, evaluation, saved.record, saved.user_states)
