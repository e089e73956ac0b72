"""Reasons are true of the data, and items that stopped selling stay out of `similar`."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from fit_helpers import quick_fit

import nextlike

FIRST_DAY = pd.Timestamp("2023-01-01")
FORMULA = '=HYPERLINK("x")'


def orders() -> pd.DataFrame:
    """An order a day for 400 days. Tea goes with pot, `gone` stops on day 100, and `hot` starts on day 385."""
    rng, rows = np.random.default_rng(0), []
    for day in range(400):
        items = [f"g{each}" for each in rng.choice(20, 2, replace=False)]
        items += ["tea", "pot"] * (day % 7 == 0) + ["gone"] * (day < 100 and day % 2) + ["hot"] * (day >= 385)
        items += ["rare"] * (day in (3, 5, 9))
        rows += [(f"c{day % 25}", day, item, 1, FIRST_DAY + pd.Timedelta(days=day)) for item in items]
    ann = [("2023-01-10", "g2", 1), ("2023-03-05", "tea", 4), ("2023-06-05", "tea", 1), ("2023-10-05", "tea", 2)]
    ann += [("2023-11-01", "g1", 1), ("2023-11-09", "g1", -1)]
    rows += [("ann", 1000 + order, item, units, pd.Timestamp(day)) for order, (day, item, units) in enumerate(ann)]
    log = pd.DataFrame(rows, columns=["customer", "order_id", "sku", "quantity", "date"])
    return log.assign(title=log.sku.str.title().replace("Tea", FORMULA))


@cache
def shop() -> nextlike.Recommender:
    return quick_fit(
        orders(),
        item_features=pd.DataFrame(
            {"sku": ["new", "tea", "pot", "g0", "g1", "g2"], "aisle": ["drinks"] * 3 + ["other"] * 3}
        ),
    )


def list_reasons(model, *users, **options) -> pd.Series:
    return model.recommend(*users, k=100, seen="include", reasons=True, **options).set_index("item").reason


def test_a_repeat_counts_the_orders_that_were_kept():
    reasons = list_reasons(shop(), "ann")
    assert reasons["tea"] == "bought three times, last in October"
    assert reasons["g2"] == "bought once, in January 2023"
    assert not str(reasons["g1"]).startswith("bought")
    assert list_reasons(shop(), "ann", at="2023-07-01")["tea"] == "bought twice, last in June"


def test_a_history_without_times_is_given_no_month():
    assert list_reasons(shop(), history=["tea", "tea"])["tea"] == "bought twice"
    assert list_reasons(shop(), history=[{"item": "tea", "quantity": 3}], at="2023-07-01")["tea"] == "bought once"


def test_other_reasons_are_true_of_the_log():
    assert list_reasons(shop(), "ann")["pot"] == f"often bought with {FORMULA}"
    reasons = list_reasons(shop(), history=[])
    assert reasons["hot"] == "trending"
    assert reasons[orders().sku.value_counts().index[0]] == "popular"
    assert reasons[["gone", "rare", "new"]].isna().all()
    assert pd.isna(list_reasons(shop(), history=[], at="2023-07-01")["hot"])


def test_reasons_change_no_list_and_no_other_users_reasons():
    lists = shop().recommend(all=True, reasons=True)
    pd.testing.assert_frame_equal(lists.drop(columns="reason"), shop().recommend(all=True))
    assert lists.query("user == 'ann'").reason.equals(
        shop().recommend("ann", reasons=True).reason.set_axis(lists.query("user == 'ann'").index)
    )
    assert shop().recommend("ann", among=[], reasons=True).reason.empty


def test_a_model_without_histories_says_similar(tmp_path):
    shop().save(tmp_path / "public.nextlike", histories=False)
    public = nextlike.load(tmp_path / "public.nextlike")
    nearest = set(public.similar("pot", k=3).item)
    reasons = list_reasons(public, history=sorted(nearest))
    assert reasons["pot"].startswith("similar to") and not reasons.str.startswith("often").any()


def test_explain_words_a_repeat_and_keeps_its_columns():
    plain = shop().explain("ann", "tea")
    assert list(plain) == ["rank", "item", "effect", "title"]
    assert plain.attrs["notes"] == ["tea is a repeat: bought three times, last in October"]


def test_explain_words_each_cause():
    model = quick_fit(orders(), "counter")
    causes = model.explain("c0", "hot", k=100, reasons=True)
    assert list(causes) == ["rank", "item", "effect", "title", "reason"] and len(causes)
    for item, title, reason in zip(causes.item, causes.title, causes.reason, strict=True):
        links = [f"{link} {title}" for link in ("often bought with", "similar to", "because you bought")]
        assert reason in links if item != "hot" else reason.startswith("bought")


@pytest.mark.parametrize(
    ("columns", "entry", "expected"),
    [
        ({"movie_id": "sku"}, {}, "watched once"),
        ({"item_id": "sku"}, {}, "picked once"),
        ({"track_id": "sku", "plays": "quantity"}, {"quantity": 9}, "played before"),
        ({"item_id": "sku", "rating": "stars"}, {"rating": 5}, "rated before"),
        ({"item_id": "sku", "event": "step"}, {"event": "view"}, "viewed once"),
        ({"item_id": "sku", "event": "step"}, {"event": "purchase"}, "bought once"),
    ],
)
def test_the_verb_suits_the_log(columns, entry, expected):
    log = orders().query("quantity > 0")
    log = log.assign(stars=log.order_id % 5 + 1, step=np.where(log.order_id % 3, "view", "purchase"))
    log = pd.DataFrame({"user_id": log.customer, "date": log.date} | {new: log[old] for new, old in columns.items()})
    model = quick_fit(log, "popular")
    assert list_reasons(model, history=[{"item": "tea", **entry}])["tea"] == expected
    if "rating" in entry:
        assert not list_reasons(model, history=[{"item": "tea", "rating": 1}]).str.contains("tea").any()
        assert list_reasons(model, history=[{"item": "tea", "rating": 5}])["pot"] == "similar to tea"


def test_only_an_item_that_stopped_selling_stays_out_of_similar():
    def list_similar(model=None, **options):
        return set((model or shop()).similar("tea", k=100, **options).item)

    assert list_similar(include_stopped=True) - list_similar() == {"gone"}
    assert {"rare", "new", "hot"} <= list_similar()
    assert list_similar(among=["gone"]) == {"gone"}
    assert "gone" in list_similar(rules={"pin": [{"items": ["gone"], "rank": 1}]})
    sale = orders().tail(1).assign(order_id=2000, sku="gone", quantity=1, date=pd.Timestamp("2024-02-05"))
    assert "gone" in list_similar(copy.copy(shop()).update(sale, train=False))


def test_a_cart_has_reasons_and_no_item_that_had_stopped_by_then():
    reasons = list_reasons(shop(), cart=["tea"])
    assert reasons["pot"] == f"often bought with {FORMULA}"
    assert "gone" not in reasons
    assert "gone" in list_reasons(shop(), cart=["tea"], include_stopped=True)
    assert "gone" in list_reasons(shop(), cart=["tea"], at="2023-04-01")
    assert "gone" not in list_reasons(shop(), cart=["tea"], at="2023-12-01")
