"""The questions that a fitted model answers, from Python."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from fit_helpers import (
    CLEAN,
    ITEMS,
    START,
    assert_same,
    clean,
    default_fit,
    history_of,
    quick_fit,
    rich_fit,
    shop,
    shop_fit,
)

import nextlike
from nextlike import NextlikeError
from nextlike.api import inference, query_users
from nextlike.ranking import chunking, selection
from nextlike.signals.query import Query
from nextlike.sources import pieces

USERS = ["u03", "u01", "u02"]


@pytest.fixture
def model():
    return default_fit()


def best(lists, k):
    """The first k rows of each user, ranked again."""
    top = lists.groupby("user").head(k)
    return top.assign(rank=top.groupby("user").cumcount() + 1)


def test_lists_come_in_the_order_asked(model):
    lists = model.recommend([*USERS, "u01"], k=2)
    assert lists.columns.tolist() == ["user", "rank", "item", "score", "like"]
    assert list(zip(lists.user, lists["rank"], strict=True)) == [(user, rank) for user in USERS for rank in (1, 2)]
    assert model.recommend([]).empty


def test_a_visitor_gets_what_follows_their_last_item(model):
    log = clean()
    follower = log.groupby("user_id").item_id.shift(-1).groupby(log.item_id).agg(lambda after: after.mode()[0])
    right = [follower[item] in set(model.recommend(history=[item], k=3).item) for item in ITEMS]
    assert np.mean(right) > 0.8


def test_unknown_ids_are_noted_and_count_for_nothing(model, caplog):
    empty = model.recommend(history=[]).drop(columns="user")
    lists = model.recommend("nobody")
    assert set(lists.user) == {"nobody"}
    assert_same(lists.drop(columns="user"), empty)
    assert_same(model.recommend(history=["i01", "x", "y"]), model.recommend(history=["i01"]))
    assert "1 unknown user" in caplog.text
    assert "2 unknown items left out of the history: x, y" in caplog.text


def test_events_replace_the_stored_histories(model, caplog):
    log = clean().head(15)
    assert_same(model.recommend(events=log, at=2 * START), model.recommend("u01", at=2 * START))
    assert not caplog.text
    lists = model.recommend(events=log.assign(user_id=["u02"] * 3 + ["new"] * 12), seen="only", k=30)
    assert lists.groupby("user").item.agg(set).to_dict() == {"u02": set(log.item_id[:3]), "new": set(log.item_id[3:])}


def test_a_user_with_what_they_took_since(model):
    since = model.recommend("u01", k=1).item[0]
    assert set(model.recommend("u01", history=[since], seen="only", k=30).item) == {*history_of("u01"), since}


def test_integer_ids_come_back_as_integers_and_are_found_in_any_form():
    log = clean()
    log = log.assign(user_id=log.user_id.str[1:].astype(int), item_id=log.item_id.str[1:].astype(int) + 2**62)
    model = quick_fit(pl.from_pandas(log))
    lists = model.recommend([1], k=30)
    assert (set(lists.user), set(lists.item)) == ({1}, set(log.item_id) - set(log.item_id[:15]))
    for user in ("1", 1.0, np.array([1])):
        assert model.recommend(user, k=30).equals(lists)


def test_filters_come_before_top_k_and_change_no_score():
    model = rich_fit()
    everything = model.recommend(USERS, k=100)
    pairs = list(zip(everything.user, everything.item, strict=True))
    some, horror = np.arange(len(pairs)) % 3 == 0, everything.item.isin(ITEMS[1::2])
    listed = [pair for pair, chosen in zip(pairs, some, strict=True) if chosen]
    first, last = everything.item.isin(ITEMS[:20]), everything.item.isin(ITEMS[12:])
    for controls, kept in [
        ({"among": ITEMS[:20]}, first),
        ({"exclude": ITEMS[:20]}, ~first),
        ({"among": [*listed, ("nobody", "i01")]}, some),
        ({"exclude": pd.DataFrame(listed, columns=["user", "item"])}, ~some),
        ({"where": {"genre": "Horror"}}, horror),
        ({"where": "genre=Comedy"}, ~horror),
        ({"where": ["genre=Horror"], "among": ITEMS[:20], "exclude": ITEMS[12:]}, horror & first & ~last),
    ]:
        assert_same(model.recommend(USERS, k=3, **controls), best(everything[kept], 3))
    assert model.recommend(USERS, among=[]).empty


def test_chunks_change_nothing(model, monkeypatch):
    pairs = model.recommend(all=True, k=1)[["user", "item"]]
    whole = model.recommend(all=True, k=3, exclude=pairs)
    monkeypatch.setattr(inference, "ROWS_A_CHUNK", 21)
    monkeypatch.setattr(chunking, "MOST_USERS_AT_ONCE", 3)
    monkeypatch.setattr(chunking, "TILE", 64)
    assert_same(model.recommend(all=True, k=3, exclude=pairs), whole)


def test_shards_interleave_to_the_whole(model, monkeypatch):
    monkeypatch.setattr(inference, "USERS_A_CHUNK", 6)
    whole = list(model.recommend_in_chunks(all=True))
    assert len(whole) == 7
    for index in range(3):
        own = model.recommend_in_chunks(all=True, shard=(index, 3))
        assert all(frame.equals(same) for frame, same in zip(own, whole[index::3], strict=True))
    assert not list(model.recommend_in_chunks("u01", shard=(1, 2)))
    with pytest.raises(NextlikeError, match="shard must be"):
        next(model.recommend_in_chunks(all=True, shard=(2, 2)))


def test_a_chunk_is_bounded_by_its_events_too(model, monkeypatch):
    monkeypatch.setattr(query_users, "BLOCK", 100)
    assert max(frame.user.nunique() for frame in model.recommend_in_chunks(all=True)) == 6  # of 15 events each


@pytest.mark.parametrize("k", [1, 10, 400, 5000])
def test_top_k_is_that_of_a_full_sort(k):
    scores = np.random.default_rng(0).normal(size=(4, 3333)).astype(np.float32)
    scores[0, -1], scores[1], scores[2, 7:], scores[3] = 9, scores[1].round(), -np.inf, -np.inf
    order = np.argsort(-scores, kind="stable")[:, :k]
    row, place = np.nonzero(np.take_along_axis(scores, order, 1) > -np.inf)
    np.testing.assert_equal(selection.top_k(torch.from_numpy(scores), k), (row, place + 1, order[row, place]))


def test_seen(model):
    own = set(history_of("u01"))
    lists = {seen: set(model.recommend("u01", 30, seen=seen).item) for seen in ("auto", "exclude", "include", "only")}
    assert lists == {"auto": set(ITEMS) - own, "exclude": set(ITEMS) - own, "include": set(ITEMS), "only": own}


@pytest.mark.parametrize("rank_by", ["like", "both"])
def test_rank_by(model, rank_by):
    everything = model.recommend("u01", k=30)
    key = everything.like * (np.exp(everything.score) if rank_by == "both" else 1)
    assert_same(model.recommend("u01", k=5, rank_by=rank_by), best(everything.iloc[np.argsort(-key)], 5))


def test_tail_lists_rarer_items():
    counts = shop().product_id.value_counts()
    usual, rare = (shop_fit().recommend(all=True, tail=tail) for tail in (0, 1))
    assert rare.item.map(counts).mean() < usual.item.map(counts).mean()
    both = usual.merge(rare, on=["user", "item"])
    assert both.score_x.equals(both.score_y)


def test_an_item_with_features_and_no_events_is_listed_with_its_title():
    assert rich_fit().recommend("u01", among=["new"]).title.tolist() == ["Film new"]


def test_a_shop_repeats_its_staples_and_says_how_often():
    model = shop_fit()
    assert set(model.recommend("c3", k=2).item) == {"p6", "p7"}
    assert model.evaluation["test"]["repeat_hits@10"] >= 2
    assert "buy-again" in model.evaluation["baselines"]


def test_items_added_at_call_time_do_not_age_a_customers_staples():
    def find_repeats(*history):
        histories = shop_fit()._for_inference.find_query_users("c3", *history).histories
        return shop_fit()._ranker.signals["repeats"].candidates(Query(histories))

    before, after = find_repeats(), find_repeats(["p19"])
    for name in ("days_since_last", "days_since_first"):
        stored = np.isin(after[name].pairs, before[name].pairs)
        assert after[name].values[stored] == pytest.approx(before[name].values)


def test_a_log_of_anonymous_baskets():
    log = pd.DataFrame({"order_id": np.arange(240) // 2, "item_id": np.arange(240) % 40})
    model = quick_fit(log)
    assert model.evaluation["split"] == "none"
    assert "nobody has a second basket" in "".join(model.inspect()["guesses"])
    assert model.recommend(history=[6], k=1).item.tolist() == [7]
    for ask in (lambda: model.recommend(events=log), lambda: model.evaluate(log)):
        with pytest.raises(NextlikeError, match="No event of this log has a user"):
            ask()
    with pytest.raises(NextlikeError, match="holds no users"):
        model.recommend(all=True)


def test_anonymous_events_get_no_list(caplog):
    log = shop().head(32)
    lists = shop_fit().recommend(events=log.assign(customer_id=log.customer_id.where(log.index >= 4)))
    assert set(lists.user) == {"c0"}
    assert caplog.messages == ["note: 4 events with no user left out"]


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ({}, "Say for whom"),
        ({"users": "u01", "all": True}, "Say for whom"),
        ({"users": USERS, "history": ["i01"]}, "belongs to one person"),
        ({"users": [None]}, "empty"),
        ({"all": True, "k": 0}, "k must be"),
        ({"all": True, "tail": 2}, "tail must be"),
        ({"all": True, "seen": "no"}, "seen cannot be"),
        ({"all": True, "where": "genre=Comedy"}, "--item-features"),
        ({"history": [], "exclude": [("u01", "i01")]}, "a visitor has no id"),
    ],
)
def test_refusals(model, question, cause):
    with pytest.raises(NextlikeError, match=cause):
        model.recommend(**question)


def test_a_model_refuses_the_task_that_it_lacks(caplog):
    with pytest.raises(NextlikeError, match="no like probability"):
        shop_fit().recommend("c0", rank_by="both")
    assert default_fit("din").recommend("u01").like.is_monotonic_decreasing
    assert "re-ranks candidates, and cannot search the whole catalogue" in caplog.text
    with pytest.raises(NextlikeError, match="no next-item score"):
        default_fit("arfm").explain("u01", "i01")
    assert default_fit("arfm").recommend(history=["i01"], among=ITEMS).like.is_monotonic_decreasing
    assert "reads no history" in caplog.text


def test_predict_keeps_rows_order_and_index_and_notes_unknown_ids(model, caplog):
    rows = pd.DataFrame({"user_id": ["u02", "x", "u01", "x"], "item_id": ["i01", "i02", "y", "i01"]}, [9, 7, 7, 3])
    answer = model.predict(rows)
    assert answer.drop(columns="like").equals(rows)
    singly = [model.predict(rows[row : row + 1]).like.item() for row in range(4)]
    assert answer.like.tolist() == pytest.approx(singly, abs=1e-5)
    assert [message.split(" answered")[0] for message in caplog.messages[:2]] == [
        "note: 2 rows with an unknown user",
        "note: 1 row with an unknown item",
    ]


def test_predict_in_pieces_notes_each_thing_once_for_the_whole_file(model, tmp_path, monkeypatch, caplog):
    rows = clean()[["user_id", "item_id"]].assign(like=0)
    rows.loc[[299, 599], "user_id"] = "x"
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    whole, notes = model.predict(path), caplog.messages
    assert notes[1].startswith("note: 2 rows with an unknown user") and notes[1].endswith("row 300")
    caplog.clear()
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1000)
    frames = list(model.predict_in_chunks(path))
    assert len(frames) > 2 and caplog.messages == notes
    assert_same(pd.concat(frames), whole)


def test_predict_for_a_visitor(model, caplog):
    lists = model.recommend(history=["i03", "i27"])
    assert_same(model.predict(lists[["item"]], history=["i03", "i27"]), lists[["item", "like"]])
    assert not caplog.text


def test_similar(model):
    near = model.similar(ITEMS, k=100)
    cosine = near.pivot(index="query", columns="item", values="score").to_numpy()
    assert np.isnan(cosine.diagonal()).all()
    np.testing.assert_allclose(cosine, cosine.T, atol=1e-5)
    assert near.groupby("query").score.is_monotonic_decreasing.all()
    log = clean()
    gaps = (log.groupby("user_id").item_id.shift(-step) for step in (-2, -1, 1, 2))
    close = {pair for others in gaps for pair in zip(log.item_id, others, strict=True)}
    assert np.mean([(row.query, row.item) in close for row in near[near["rank"] == 1].itertuples()]) > 0.8
    with pytest.raises(NextlikeError, match="knows no item x"):
        model.similar(["i01", "x"])


def test_explain_gives_the_fall_in_score_without_each_item(model):
    *history, _, item = history_of("u01")[:7]

    def score(items):
        scores = model.recommend(history=items, k=30, exclude=history).set_index("item").score
        return scores[item] - np.logaddexp.reduce(scores.to_numpy())

    falls = pd.Series({gone: score(history) - score([each for each in history if each != gone]) for gone in history})
    expected = falls[falls > 0].nlargest(2)
    reasons = model.explain(item=item, history=history, k=2)
    assert reasons.item.tolist() == expected.index.tolist() != []
    assert reasons.effect.tolist() == pytest.approx(expected.tolist(), abs=1e-4)
    assert model.explain("nobody", item).empty


def test_evaluate_leaves_out_what_the_model_trained_on(model, caplog):
    later = model.recommend(all=True, k=1).rename(columns={"user": "user_id", "item": "item_id"})
    later = later[["user_id", "item_id"]].assign(rating=5, timestamp=2 * START)
    evaluation = model.evaluate(pd.concat([clean(), later]))
    assert (evaluation["data"]["events"], evaluation["test"]["ndcg@10"]) == (40, 1)
    assert {"popular", "counter", "bias", "always-like"} <= evaluation["baselines"].keys()
    assert "600 events that the model was trained on" in caplog.text
    with pytest.raises(NextlikeError, match="trained on all of these"):
        model.evaluate(CLEAN)


def test_a_misspelled_keyword_is_not_ignored(model):
    with pytest.raises(TypeError, match="'amongst'"):
        model.recommend("u01", amongst=ITEMS)
    with pytest.raises(TypeError, match="'sead'"):
        nextlike.fit(CLEAN, sead=1)


def test_a_model_of_likes_alone_ranks_the_most_popular_items():
    rng = np.random.default_rng(0)
    item = np.concatenate([np.arange(100).repeat(5), np.arange(100, 300)])
    log = pd.DataFrame({"user": np.arange(700) % 70, "item": item, "rating": rng.choice([1, 5], 700)})
    assert set(quick_fit(log, "fm").recommend("nobody", k=100).item) == set(range(100))
