"""`update` refuses labels that would damage the model."""

import numpy as np
import pandas as pd
import pytest
import simulators
from fit_helpers import DAY, clean, counter, default_fit

from nextlike import NextlikeError


def later(scale=1):
    log = clean()[::5]
    return log.assign(user_id="new " + log["user_id"], timestamp=log["timestamp"] + 99 * DAY, rating=log.rating * scale)


@pytest.mark.parametrize(
    ("trained", "ratings"),
    [
        (1, later(20)["rating"]),
        (1, later(2)["rating"]),
        (1, (later()["rating"] > 3).astype(int)),
        (1, np.where(later()["rating"] > 3, 1, -1)),
        (1, 1),
        (1, later(0.2)["rating"]),
        (1, later()["rating"].mask(np.arange(120) % 3 == 0, 0)),
        (2, later()["rating"]),
        (20, later(2)["rating"]),
    ],
    ids=["percent", "ten", "thumbs", "signs", "only ups", "fractions", "0 for none", "five on ten", "ten on 100"],
)
def test_another_scale_is_refused(trained, ratings):
    model = counter(clean().assign(rating=clean()["rating"] * trained))
    with pytest.raises(NextlikeError, match="scale"):
        model.update(later().assign(rating=ratings))
    assert not model.changed


def test_stars_are_refused_by_a_model_of_thumbs():
    with pytest.raises(NextlikeError, match="outside the model's rating scale, 0 to 1"):
        counter(clean().assign(rating=(clean()["rating"] > 3).astype(int))).update(later())


def test_other_ratings_on_the_same_scale_are_taken():
    harsh = later()[:40].assign(user_id="harsh", rating=1).drop_duplicates("item_id")
    for rows in (later(), harsh, later().assign(rating=5), later().assign(rating=4.25), later().drop(columns="rating")):
        assert counter(clean()).update(rows).last_update["changed"]


@pytest.mark.parametrize(
    ("column", "scale", "like"), [("minutes", 1, ">=2"), ("score", 17, ">=30"), ("ratio", 0.2, ">=0.8")]
)
def test_an_amount_with_a_threshold_has_no_scale(column, scale, like):
    first, rest = clean().assign(rating=clean()["rating"] * scale), later(3 * scale)
    model = counter(first.rename(columns={"rating": column}), label_col=column, like=like)
    assert model.update(rest.rename(columns={"rating": column})).changed


def test_questions_refuse_a_rating_outside_the_scale():
    with pytest.raises(NextlikeError, match="outside the model's rating scale"):
        default_fit().recommend(history=[{"item": "i01", "rating": 90}])


def test_a_renamed_column_is_read_by_a_usual_name_and_refused_by_another():
    model = counter(clean())
    with pytest.raises(NextlikeError, match="lacks the column rating, and has verdict"):
        model.update(later().rename(columns={"rating": "verdict"}))
    assert model.update(later().assign(rating=None, verdict="?")).last_update["changed"]
    assert model.update(later().rename(columns={"rating": "stars"})).last_update["revised"] == 120

    orders = simulators.shop(customers=10).log
    model = counter(orders)
    assert not model.update(orders.rename(columns={"Quantity": "qty", "InvoiceNo": "order_id"})).last_update["changed"]
    with pytest.raises(NextlikeError, match="lacks the column Quantity"):
        model.update(orders.rename(columns={"Quantity": "pieces"}))


def test_renamed_event_types_are_refused():
    log = simulators.funnel(users=12).log
    renamed = log.assign(event=log["event"].replace({"view": "pdp", "purchase": "won"}), time=log["time"] + 99 * DAY)
    with pytest.raises(NextlikeError, match="Most event types"):
        counter(log).update(pd.concat([renamed, log[:5]]))
