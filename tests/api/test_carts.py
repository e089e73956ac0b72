"""Carts and "bought together", and their scores at `fit`."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fit_helpers import quick_fit, rich_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from server_helpers import serving

import nextlike
from nextlike import NextlikeError
from nextlike.api.summary import Evaluation

RELEASED = Path(__file__).parents[1] / "released/format1"
MEALS, DISHES = 15, 8
ITEMS = [f"m{meal}d{dish}" for meal in range(MEALS) for dish in range(DISHES)]


def orders(count: int = 1500) -> pd.DataFrame:
    """An order is four dishes of one meal, and its customer's favourite. In the last weeks no dish 7 is sold."""
    rng = np.random.default_rng(0)
    rows = []
    for order in range(count):
        customer, meal = rng.integers(60), rng.integers(MEALS)
        dishes = rng.choice(DISHES - (order > 0.6 * count), 4, replace=False)
        time = pd.Timestamp("2024-01-01") + order * pd.Timedelta(hours=2)
        items = [*(f"m{meal}d{dish}" for dish in dishes), f"own{customer}"]
        rows += [(f"c{customer}", f"o{order}", item, time) for item in items]
    return pd.DataFrame(rows, columns=["customer_id", "order_id", "item_id", "time"])


@cache
def shop() -> nextlike.Recommender:
    return quick_fit(orders())


def listed(model, **options) -> list[str]:
    return model.recommend(**options)["item"].tolist()


def rest_of_meal(meal: int, *given: int) -> set[str]:
    return {f"m{meal}d{dish}" for dish in range(DISHES - 1) if dish not in given}


def test_a_cart_gets_the_rest_of_its_meal_and_its_customers_favourite():
    answer = shop().recommend(cart=["m3d0", "m3d1"], k=5)
    assert answer.columns.tolist() == ["cart", "rank", "item", "score"]
    assert set(answer["item"]) == rest_of_meal(3, 0, 1)
    assert listed(shop(), cart=["m3d0", "m3d1"], users=["c7"], k=1) == ["own7"]
    assert "own7" in listed(
        shop(), cart=["m3d0"], history=[{"item": "own7", "time": f"2024-05-0{day}"} for day in (1, 2, 3)]
    )


def test_the_time_of_a_request_cuts_the_customers_history():
    assert "own7" not in listed(shop(), cart=["m3d0"], users=["c7"], at="2023-12-01", k=6)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(ITEMS), max_size=6))
def test_a_cart_is_a_set_and_its_items_are_never_listed(cart):
    answer = shop().recommend(cart=cart, k=1000, include_stopped=True)
    assert answer.equals(shop().recommend(cart=cart[::-1] + cart[:1], k=1000, include_stopped=True))
    assert len(answer) == len(ITEMS) + 60 - len(set(cart))
    assert not set(answer["item"]) & set(cart)
    assert np.exp(answer["score"]).sum() == pytest.approx(1, abs=1e-3)


def test_filters_keep_the_order_and_the_scores():
    whole = shop().recommend(cart=["m3d0"], k=1000, include_stopped=True).set_index("item")["score"]
    among = shop().recommend(cart=["m3d0"], among=ITEMS[20:40], exclude=["m3d1"], k=1000).set_index("item")["score"]
    assert among.equals(whole[whole.index.isin(set(ITEMS[20:40]) - {"m3d1"})])
    assert "own7" not in listed(shop(), cart=["m3d0"], users=["c7"], seen="exclude")


def test_rules_apply_and_no_pin_lists_the_carts_own_item():
    rules = {"block": [{"items": ["m3d1"]}], "pin": [{"items": ["m3d0", "m9d1"], "rank": 2}]}
    free = listed(shop(), cart=["m3d0"], exclude=["m3d1"], k=4)
    assert listed(shop(), cart=["m3d0"], rules=rules, k=5) == [free[0], "m9d1", *free[1:]]


def test_a_file_of_carts_is_answered_as_each_alone(cli):
    shop().save("shop.nextlike")
    Path("carts.csv").write_text("cart,item,user\n007,m1d0,\nb,m2d0,c7\n007,m1d1,\nb,m2d3,\nc,nothing,stranger\n")
    result = cli("recommend", "shop.nextlike", "--carts", "carts.csv", "--json")
    answer = pd.DataFrame(result.json()["rows"])
    alone = {"007": {"cart": ["m1d0", "m1d1"]}, "b": {"cart": ["m2d0", "m2d3"], "users": "c7"}, "c": {"cart": []}}
    assert answer["cart"].unique().tolist() == list(alone)
    for name, options in alone.items():
        scores = answer["score"][answer["cart"] == name]
        assert scores.tolist() == pytest.approx(shop().recommend(**options)["score"].tolist(), abs=1e-4)
    assert "1 unknown item" in result.err and "1 unknown user" in result.err and "1 cart with no known" in result.err

    one = cli("recommend", "shop.nextlike", "--cart", "m2d0,m2d3", "--user", "c7").csv()
    assert one["item"].tolist() == listed(shop(), **alone["b"])
    Path("none.csv").write_text("cart,item\n")
    assert cli("recommend", "shop.nextlike", "--carts", "none.csv").out == "cart,rank,item,score\n"


def test_over_http(tmp_path):
    with serving(shop(), tmp_path) as server:
        for user in (None, "c7"):
            answer = server.http.post("/recommend", json={"cart": ["m3d0"], "user": user, "exclude": ["m3d1"]}).json()
            assert list(answer["items"][0]) == ["rank", "item", "score"]
            expected = listed(shop(), cart=["m3d0"], users=user, exclude=["m3d1"])
            assert [each["item"] for each in answer["items"]] == expected
        assert server.http.post("/recommend", json={"cart": "m3d0"}).status_code == 422
        assert server.http.post("/recommend", json={"user": "c7", "carts": "carts.csv"}).status_code == 422
        lines = [{"cart": 7, "item": "m3d0"}, {"cart": "b", "item": "m4d0"}, {"cart": "b", "item": "m4d1"}]
        for user, first in ((None, {}), ("c7", {}), (None, {"user": "c8"})):
            carts = [lines[0] | first, *lines[1:]]
            answer = server.http.post("/recommend", json={"carts": carts, "user": user, "k": 3}).json()["items"]
            assert [each["cart"] for each in answer] == list("777bbb")
            assert [each["item"] for each in answer] == listed(shop(), carts=pd.DataFrame(carts), users=user, k=3)
        assert server.http.post("/recommend", json={"carts": []}).json()["items"] == []
        too_many = [{"cart": cart, "item": "m3d0"} for cart in range(201)]
        assert "at most 200 carts" in server.http.post("/recommend", json={"carts": too_many}).json()["detail"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cart": ["m1d0"], "users": ["c1", "c2"]}, "belongs to one person"),
        ({"cart": ["m1d0"], "all": True}, "does not go with"),
        ({"cart": ["m1d0"], "carts": "carts.csv"}, "not both"),
        ({"cart": [["m1d0", "m1d1"]]}, "give a table as carts"),
        ({"carts": ["m1d0"]}, "For one cart"),
        ({"carts": pd.DataFrame({"item": ["m1d0"], "size": [1]})}, "needs the columns"),
        ({"carts": pd.DataFrame({"cart": ["a", None], "item": ITEMS[:2]})}, "names no cart"),
        ({"carts": pd.DataFrame({"cart": "a", "item": ITEMS[:2], "user": ["c1", "c2"]})}, "several users"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(NextlikeError, match=message):
        shop().recommend(**options)


def test_fit_scores_carts_beside_bought_together(cli):
    orders().to_csv("orders.csv", index=False)
    result = cli("fit", "orders.csv", "--set", "epochs=1", "--k", "5", "-o", "shop.nextlike")
    assert "cart_1" in result.err and "cart_" not in result.out
    assert "for bought together" in cli("inspect", "shop.nextlike").out
    score = cli("inspect", "shop.nextlike", "--json").json()["questions"]["cart_3"]
    assert (score["metric"], score["baseline"], score["n"]) == ("precision@5", "bought-together", 120)
    assert 0.2 < score["model"] <= 0.4  # two items are left of each order


def test_a_question_that_is_lost_says_so():
    score = {"metric": "auc", "model": 0.6, "baseline": "recency", "baseline_value": 0.7, "n": 1200}
    won = score | {"model": 0.8}
    questions = {"active": score, "audience": won | {"metric": "recall@5%"}, "cart_1": won | {"metric": "precision@5"}}
    assert Evaluation(questions=questions).questions_text().splitlines() == [
        "active    60.0% of yes/no pairs in the right order (AUC), loses to 70.0% for recency (1,200 users)",
        "audience  80.0% of buyers are in the top 5% of users, against 70.0% for recency (1,200 buyers)",
        "cart_1    4.00 hits in a list of 5, against 3.50 for recency (1,200 carts)",
    ]


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (0.0038, "0.038 hits in a list of 10, loses to 0.042"),
        (0.00419, "0.0419 hits in a list of 10, loses to 0.0420"),
        (0.0044, "0.044 hits in a list of 10, against 0.042"),
        (0.0041999, "0.04 hits in a list of 10, against 0.04"),
    ],
)
def test_close_figures_get_the_decimals_that_tell_them_apart(model, text):
    score = {"metric": "precision@10", "model": model, "baseline": "recency", "baseline_value": 0.0042, "n": 90}
    assert Evaluation(questions={"visitor": score}).questions_text() == f"visitor  {text} for recency (90 visitors)"


def test_stored_rules_hold_in_the_scores_of_carts():
    rules = {"keep": [{"items": ["m3d0"]}]}
    score = quick_fit(orders(600), rules=rules).evaluation["questions"]["cart_1"]
    assert score["model"] == score["baseline_value"] < 0.01


@pytest.mark.parametrize(
    "columns",
    [{"order_id": "order_id"}, {"customer_id": "user_id", "order_id": "session_id"}, {"order_id": "user_id"}],
    ids=["anonymous baskets", "sessions", "histories"],
)
def test_what_stands_for_an_order(columns, tmp_path):
    model = quick_fit(orders(600)[[*columns, "item_id"]].rename(columns=columns))
    assert set(listed(model, cart=["m3d0", "m3d1"], k=6)) >= rest_of_meal(3, 0, 1)
    assert ("cart_1" in model.evaluation.get("questions", {})) == ("order_id" in columns.values())
    model.save(tmp_path / "public.nextlike", histories=False)
    assert nextlike.load(tmp_path / "public.nextlike").recommend(cart=["m3d0"]).equals(model.recommend(cart=["m3d0"]))


@pytest.mark.parametrize("name", ["Basket ID", "session_id", "invoice"])
def test_a_file_may_call_its_carts_as_a_log_would(name):
    lists = shop().recommend(carts=pd.DataFrame({name: ["a", "a"], "sku": ["m3d0", "m3d1"]}))
    assert lists["item"].tolist() == listed(shop(), cart=["m3d0", "m3d1"])


def test_what_went_together_years_ago_still_counts_in_a_long_log():
    log = orders(600)
    age = log["time"].max() - log["time"]
    log["time"] = log["time"].max() - 100 * age  # fourteen years
    log = log[~log["item_id"].str.startswith("m3d") | (age > age.median())]
    items = listed(quick_fit(log, "popular"), cart=["m3d0", "m3d1"], k=6, include_stopped=True)
    assert set(items) >= rest_of_meal(3, 0, 1)


def test_update_and_forget_count_again(tmp_path):
    shop().save(tmp_path / "shop.nextlike")
    model = nextlike.load(tmp_path / "shop.nextlike")
    assert model.recommend(cart=["m3d0"]).equals(shop().recommend(cart=["m3d0"]))
    rows = [("fan", f"n{n}", item, f"2024-05-06 10:{n:02}") for n in range(50) for item in ("m3d0", "novelty")]
    model.update(pd.DataFrame(rows, columns=orders(1).columns), train=False)
    assert "novelty" in listed(model, cart=["m3d0"])
    assert listed(model, cart=["novelty"], k=1) == ["m3d0"]
    assert "novelty" not in listed(model.forget(["fan"]), cart=["m3d0"], k=1000)


def test_a_model_with_likes_can_order_a_cart_by_them():
    model = rich_fit()
    cart = model.catalogue()["item"].head(2).tolist()
    by_like = listed(model, cart=cart, rank_by="like", k=3)
    assert by_like == listed(model, history=[], exclude=cart, rank_by="like", k=3)


@pytest.mark.parametrize("name", ["shop", "fatrec", "sasrec", "counter", "popular", "funnel", "unordered"])
def test_a_released_model_answers_from_its_events(name):
    model = nextlike.load(RELEASED / f"{name}.nextlike")
    answer = model.recommend(cart=model.catalogue()["item"].head(1), k=3)
    assert len(answer) == 3 and np.isfinite(answer["score"]).all()


@pytest.mark.parametrize(("name", "message"), [("no-histories", "Fit it again"), ("arfm", "only likes")])
def test_a_released_model_that_cannot_answer_says_so(name, message):
    with pytest.raises(NextlikeError, match=message):
        nextlike.load(RELEASED / f"{name}.nextlike").recommend(cart=["1"])
