"""Order exports, and logs with no usable time."""

import numpy as np
import pandas as pd
import pytest
from fit_helpers import shop_fit
from simulators import fans, fit_log, shop

import nextlike


@pytest.fixture(scope="module")
def simulated():
    return shop()


@pytest.fixture(scope="module")
def orders(simulated):
    return simulated.log.astype({"CustomerID": "Int64"})


@pytest.fixture(scope="module")
def model(orders):
    return fit_log(orders)


def test_each_customer_gets_their_staples(simulated, model):
    top = model.recommend(all=True, k=4)
    assert np.mean([item in simulated.staples[user] for user, item in zip(top["user"], top["item"], strict=True)]) > 0.9
    assert "like" not in top


def test_repeats_are_learned_and_reported_apart(model):
    test, baselines = model.evaluation["test"], model.evaluation["baselines"]
    assert test["precision@10"] > 0.97 * baselines["buy-again"]["precision@10"]
    assert test["precision@10"] > 2 * baselines["recently-popular"]["precision@10"]
    assert test["repeat_hits@10"] > 1.5
    assert test["repeat_hits@10"] + test["new_hits@10"] == pytest.approx(10 * test["precision@10"])


def test_lists_are_judged_against_the_whole_next_basket(orders, model):
    basket = pd.DataFrame({"StockCode": [*model.recommend(1, k=3)["item"], "never sold"], "CustomerID": 1})
    test = model.evaluate(basket.assign(InvoiceNo="new", InvoiceDate=orders["InvoiceDate"].max()))["test"]
    assert (test["n"], test["precision@10"], test["recall@10"]) == (1, pytest.approx(0.3), 0.75)


def test_quantities_and_returns_tell_what_comes_again(orders, model):
    bought = orders.groupby(["CustomerID", "StockCode"])["Quantity"].agg(tuple)
    scores = model.recommend(all=True, k=100).set_index(["user", "item"])["score"]
    mean = scores.groupby(bought.reindex(scores.index)).mean().to_dict()
    assert mean[(12,)] > mean[(1,)] + 1
    assert mean[(12,)] > mean[12, -12] + 1


def test_anonymous_baskets_teach_but_are_no_users(model):
    assert model.evaluation["data"]["users"] == model.recommend(all=True, k=1)["user"].count() == 250
    assert model.similar("kettle", k=1)["item"].tolist() == ["teapot"]


def test_a_basket_has_no_inner_order(orders, model):
    own = orders[orders["CustomerID"] == 1]
    pd.testing.assert_frame_equal(
        model.recommend(events=own[::-1], at="2100-01-01"), model.recommend(1, at="2100-01-01")
    )


def test_a_customer_with_no_history_where_events_have_details(orders):
    priced = orders[:600].assign(UnitPrice=np.arange(600) % 7)
    assert len(fit_log(priced, {"epochs": 1}).recommend(history=[], k=3)) == 3


def test_without_times_the_order_of_rows_changes_nothing_but_noise():
    log = fans()
    models = [fit_log(rows) for rows in (log.sort_values("item"), log.sample(frac=1, random_state=0))]
    for model in models:
        assert model.evaluation["split"].startswith("random")
        top = model.recommend(all=True, k=5)
        assert (top["user"] % 4 == top["item"] % 4).mean() > 0.9
        # A model that took the sorted file for history would list the items that follow a user's last.
        assert top["item"].mean() == pytest.approx(log["item"].mean(), abs=10)
    forwards, backwards = (models[0].recommend(history=history) for history in ([0, 4, 9], [9, 4, 0]))
    pd.testing.assert_frame_equal(forwards, backwards)


def test_explain_names_the_shoppers_own_purchase():
    model = shop_fit()
    favourite = model.recommend("c1", k=1).item[0]
    assert favourite in model.explain("c1", favourite, k=2).item.tolist()  # beside the staple always bought with it


def test_a_customers_name_is_no_title():
    log = pd.DataFrame({"customer_id": np.arange(60) % 6, "product_id": np.arange(60) // 3, "time": np.arange(60)})
    for owner, titled in (("customer_id", False), ("product_id", True)):
        plan = nextlike.fit(log.assign(name="n" + log[owner].astype(str)), dry_run=True, quiet=True)
        assert (plan.preprocessor.titles([1]) is not None) == titled
