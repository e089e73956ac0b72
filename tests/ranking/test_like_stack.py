"""The stacked like: it finds what rates can tell, nothing in noise, and is not behind the bias model."""

import numpy as np
import pandas as pd
import pytest
from fit_helpers import START, clean
from scipy.special import expit
from simulators import fit_log, funnel, impressions
from sklearn.metrics import roc_auc_score

import nextlike
from nextlike.data.events import Events
from nextlike.data.fields import Fields
from nextlike.data.histories import EventView, Histories
from nextlike.data.like_rates import LikeRates

BARELY_TRAINED = {"epochs": 1, "refit": 0}


def ratings(users=300, items=200, each=12, effects=1.0) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    user, item = np.arange(users).repeat(each), np.concatenate([rng.permutation(items)[:each] for _ in range(users)])
    chance = expit(effects * (rng.normal(size=users)[user] + rng.normal(size=items)[item]))
    rating = np.where(rng.random(len(user)) < chance, 4, 1) + rng.integers(2, size=len(user))
    return pd.DataFrame({"user": user, "item": item, "rating": rating, "time": START + np.arange(len(user))})


@pytest.mark.parametrize(
    "make_log",
    [ratings, lambda: ratings(60, 40), lambda: funnel(200).log.drop(columns=["device", "dwell"]), impressions],
    ids=["ratings", "few ratings", "funnel", "impressions"],
)
def test_with_a_poor_head_it_is_not_behind_the_bias_model(make_log):
    evaluation = fit_log(make_log(), BARELY_TRAINED).evaluation
    bias = evaluation["baselines"]["bias"]
    assert evaluation["test"]["auc"] > bias["auc"] - 0.02
    assert evaluation["test"]["logloss"] < bias["logloss"] + 0.02


def test_on_shuffled_labels_it_gains_nothing():
    """Items have few ratings each, so a rate that held its own target would look perfect, and earn a large weight."""
    model = fit_log(ratings(500, 3000, effects=0), BARELY_TRAINED, split="last:3")
    assert model.evaluation["test"]["auc"] == pytest.approx(0.5, abs=0.05)
    assert model.evaluation["test"]["logloss"] == pytest.approx(np.log(2), abs=0.01)
    assert model._ranker.like_stack.weights["item_bias"] < 0.5


def test_an_item_with_no_events_gets_the_rate_of_its_category():
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"item": np.arange(3000), "category": [f"c{item % 10}" for item in range(3000)]})
    log = ratings(200, 2500)
    log["rating"] = np.where(rng.random(len(log)) < np.where(log.item % 2, 0.8, 0.2), 5, rng.integers(1, 3, len(log)))
    unseen = items.tail(500).assign(user=1)[["user", "item"]]
    like = fit_log(log, BARELY_TRAINED, item_features=items).predict(unseen).like
    assert roc_auc_score(unseen.item % 2, like) == 1
    assert like[unseen.item % 2 == 1].mean() == pytest.approx(0.8, abs=0.15)


def test_what_was_left_in_a_cart_is_likelier_to_be_bought():
    rng, rows = np.random.default_rng(0), []
    for user in range(400):
        carted = set()
        for visit in range(8):
            time = START + visit * 10**6 + int(rng.integers(10**5))
            item = (user + rng.integers(6)) % 60
            step = rng.choice(["", "cart", "purchase"], p=[0.2, 0, 0.8] if item in carted else [0.6, 0.3, 0.1])
            carted = carted | {item} if step == "cart" else carted - {item}
            rows += [(user, item, "view", time), *[(user, item, step, time + 60)] * bool(step)]
    model = fit_log(pd.DataFrame(rows, columns=["user", "item", "event", "time"]), BARELY_TRAINED)
    history = [{"item": 1, "event": "view"}, {"item": 1, "event": "cart"}, {"item": 2, "event": "view"}]
    carted, viewed = model.predict(pd.DataFrame({"item": [1, 2]}), history=history).like
    assert carted > 1.5 * viewed


def test_purchases_that_nobody_looked_at_first_do_not_inflate_the_like():
    log, truth = funnel(effects=0)
    log = log.drop(columns=["device", "dwell"])
    unviewed = log[log.event == "purchase"].sample(frac=0.8, random_state=0)
    unviewed = unviewed.assign(item=unviewed.item + 100, time=unviewed.time + 1)
    like = fit_log(pd.concat([log, unviewed]), BARELY_TRAINED).predict(truth[["user", "item"]]).like
    assert like.mean() == pytest.approx(truth.chance.mean(), rel=0.15)


def test_the_rates_follow_an_update_and_a_forget(tmp_path):
    model = fit_log(clean(), BARELY_TRAINED)
    weights = model._ranker.like_stack.weights
    critics = [f"critic{number}" for number in range(30)]
    later = pd.DataFrame({"user_id": critics, "item_id": "flop", "rating": 1, "timestamp": 2 * START})
    later.loc[0, "rating"] = 5
    model.update(later, train=False).save(tmp_path / "model.nextlike")
    model = nextlike.load(tmp_path / "model.nextlike")
    assert model._ranker.like_stack.rates.item_bias[-1] < -1
    model.forget(critics)
    assert model._ranker.like_stack.rates.item_bias[-1] == 0
    assert model._ranker.like_stack.weights == weights


def test_without_the_memory_there_is_no_stack():
    assert fit_log(clean(), BARELY_TRAINED | {"memory": False})._ranker.like_stack is None


def test_an_item_is_not_credited_with_its_raters_generosity():
    """Items 1 and 2 are liked by all their raters: those of 1 like everything, and those of 2 nothing else."""
    user = np.arange(20).repeat(10)
    item = np.tile([0, *range(3, 12)], 20)
    item[::10] = np.where(np.arange(20) < 10, 1, 2)
    label = ((user < 10) | (item == 2)).astype(np.int8)
    histories = Histories(Events.build(20, user, item, label=label), Fields.blank(20), np.arange(20))
    bias = LikeRates.of(EventView(histories), Fields.blank(12)).item_bias
    assert bias[2] > bias[1] + 1
