"""Postage, fees and adjustments are found in order logs, and stay out of every list."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from fit_helpers import DAY, START, quick_fit

import nextlike

GOODS = [
    "Special Delivery",
    "POSTAGE STAMP STICKERS",
    "shipping container toy",
    "FRENCH CARRIAGE LANTERN",
    "Mug with free postage",
    "Toffee",
    "Shipping bag",
    "Lait frais",
    "Manual",
]


def orders(extra=("POSTAGE",)) -> pd.DataFrame:
    """Each order has two goods, and a line of each of the `extra` titles, whose ids are x0, x1 and so on."""
    rng, rows = np.random.default_rng(0), []
    for order in range(160):
        lines = [(f"g{each}", GOODS[each]) for each in rng.choice(len(GOODS), 2, replace=False)]
        lines += [(f"x{number}", title) for number, title in enumerate(extra)]
        rows += [(f"c{order % 20}", order, item, title, 1, START + order * DAY) for item, title in lines]
    return pd.DataFrame(rows, columns=["customer", "order_id", "sku", "title", "quantity", "timestamp"])


def guess(log, **options) -> list[str]:
    preprocessor = nextlike.fit(log, dry_run=True, quiet=True, **options).preprocessor
    return sorted(preprocessor.items.ids(preprocessor.catalogue.charge_codes))


@cache
def fitted() -> nextlike.Recommender:
    return quick_fit(orders())


def test_names_of_charges_are_told_from_goods():
    names = ["Next Day Carriage", "Versandkosten", "Frais de port", "Gastos de envío", "10% discount", "ACME fee"]
    names += ["Bearbeitungsgebühr", "送料", "Delivery"]
    assert guess(orders(names)) == [f"x{number}" for number in range(len(names))]


def test_an_id_counts_where_it_is_the_name():
    log = orders(["UPS Ground", "A guide to money"]).replace({"x0": "SHIPPING", "x1": "TAX-101"})
    assert guess(log) == guess(log.drop(columns="title").query("sku != 'TAX-101'")) == ["SHIPPING"]


def test_the_orders_decide_a_name_that_goods_have_too():
    log = orders(["Delivery", "Samples"])
    film = log.sku == "x0"
    log.loc[film & (log.order_id % 2 == 0), ["order_id", "timestamp"]] += 5000  # bought on its own
    assert guess(log) == []
    log.loc[(log.sku == "x1") & (log.order_id > 60), "quantity"] = -1
    assert guess(log) == ["x1"]


def test_a_log_of_ratings_has_no_charges():
    log = orders().drop(columns=["order_id", "quantity"])
    assert guess(log.assign(rating=np.arange(len(log)) % 5 + 1)) == []


def test_the_guess_is_printed_and_can_be_overridden():
    assert "x0 (POSTAGE): not goods" in repr(nextlike.fit(orders(), dry_run=True, quiet=True))
    assert guess(orders(), charge="g1", not_charge=["x0"]) == ["g1"]
    with pytest.raises(nextlike.NextlikeError, match="--charge names nope"):
        guess(orders(), charge="nope")
    with pytest.raises(nextlike.NextlikeError, match="both name g1"):
        guess(orders(), charge="g1", not_charge="g1")


def test_no_answer_holds_a_charge(tmp_path):
    fitted().save(tmp_path / "public.nextlike", histories=False)
    public = nextlike.load(tmp_path / "public.nextlike")
    goods = {f"g{number}" for number in range(len(GOODS))}
    assert set(fitted().recommend(all=True, k=20).item) == goods
    assert set(public.recommend(history=["x0"], k=20).item) == goods
    assert set(public.similar(["g0", "x0"], k=20).item) == set(public.catalogue().item) == goods
    assert set(public.recommend(cart=["g0"], k=20).item) == goods - {"g0"}
    with pytest.raises(nextlike.NextlikeError, match="x0 is a charge"):
        fitted().explain("c1", "x0")


def test_a_charge_is_no_target_and_no_baseline_lists_it():
    later = orders().tail(30).assign(timestamp=START + 200 * DAY, order_id=lambda log: log.order_id + 1000)
    for evaluation in (quick_fit(orders(), "counter", k=9).evaluation, fitted().evaluate(later, k=9)):
        assert evaluation["test"]["recall@9"] == evaluation["baselines"]["popular"]["recall@9"] == 1


def test_an_update_finds_a_new_charge_and_keeps_the_choices():
    model = quick_fit(orders(), "counter", not_charge="x0")
    later = orders(["POSTAGE", "Fuel surcharge"]).tail(40)
    model.update(later.assign(timestamp=later.timestamp + 20 * DAY, order_id=later.order_id + 1000))
    assert any("x1 (Fuel surcharge): not goods" in note for note in model.last_update.notes)
    listed = set(model.forget("c1").recommend(all=True, k=20).item)
    assert "x0" in listed and "x1" not in listed
