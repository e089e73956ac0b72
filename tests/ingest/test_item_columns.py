"""Columns of a log that describe its items."""

import numpy as np
import pandas as pd
import pytest
from fit_helpers import DAY, START, assert_same, counter, quick_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from log_helpers import pieces_of, read, said

import nextlike
from nextlike import NextlikeError

ROWS = 900


def funnel(items: int = 40) -> pd.DataFrame:
    """Item n is of category `cn % 4`, and costs n + 0.5."""
    rng = np.random.default_rng(0)
    number = rng.integers(items, size=ROWS)
    return pd.DataFrame(
        {
            "user": [f"u{each}" for each in rng.integers(60, size=ROWS)],
            "item": [f"i{each}" for each in number],
            "event": rng.choice(["view", "purchase"], ROWS, p=[0.7, 0.3]),
            "time": START + 3600 * np.arange(ROWS),
            "category": [f"c{each % 4}" for each in number],
            "price": number + 0.5,
        }
    )


def later(*items: str, days: int = 60, **columns) -> pd.DataFrame:
    return pd.DataFrame({"user": "u1", "item": items, "event": "view", "time": START + days * DAY, **columns})


def allowed(model: nextlike.Recommender, *conditions: str) -> set[str]:
    return set(model.recommend(history=[], k=100, where=list(conditions))["item"])


def features_of(model: nextlike.Recommender, item: str) -> tuple[list, list]:
    fields = model._parts.dataset().item_fields[model._preprocessor.items.codes([item])]
    return (fields.tokens * (fields.weights != 0)).tolist(), fields.weights.tolist()


def guessed(log: pd.DataFrame, **options) -> list[str]:
    return read(log, **options).preprocessor.schema.roles.item_columns


def test_they_are_read_as_an_item_file_is():
    log = funnel()
    log["title"] = "The " + log.category + " number " + log["item"]
    columns = ["category", "price", "title"]
    inside = read(log)
    beside = read(log.drop(columns=columns), log[["item", *columns]].drop_duplicates())
    assert "category: category; number: price; text: title" in said(inside, "item columns")
    assert said(inside, "unused") == said(inside, "details") == ""
    assert inside.preprocessor.catalogue.equals(beside.preprocessor.catalogue)
    assert inside.item_fields.layout == beside.item_fields.layout
    np.testing.assert_array_equal(inside.item_fields.tokens[1:], beside.item_fields.tokens[1:])
    np.testing.assert_array_equal(inside.item_fields.weights, beside.item_fields.weights)


def test_blanks_relabelled_rows_and_drifting_prices_do_not_hide_them():
    log, rng = funnel(), np.random.default_rng(1)
    log["category"] = log.category.mask(rng.random(ROWS) < 0.01, "other").mask(rng.random(ROWS) < 0.2)
    log["price"] = (log.price * rng.uniform(0.85, 1.15, ROWS)).round(2)
    assert guessed(log) == ["category", "price"]
    assert allowed(counter(log), "category=c1") == {f"i{number}" for number in range(1, 40, 4)}


def test_what_describes_the_event_or_the_user_is_no_item_feature():
    log, rng = funnel(), np.random.default_rng(1)
    log["quantity"] = rng.choice([1, 2], ROWS, p=[0.97, 0.03])
    log["amount"] = log.price * log.quantity
    log["dwell"] = log.price * rng.uniform(0.2, 1.8, ROWS)
    log["returned"] = rng.random(ROWS) < 0.02
    log["paid"] = log.price.where(log.event == "purchase")
    log["country"] = log.user.str[-1]
    log["image"] = "https://example.com/" + log["item"]
    assert guessed(log) == ["category", "price"]


def test_items_that_occur_once_have_no_say():
    log, rng = funnel(items=3000), np.random.default_rng(1)
    log["mood"] = rng.choice(["glad", "sad"], ROWS)
    log["title"] = [f"My review {number}" for number in range(ROWS)]
    assert log["item"].nunique() > 0.8 * ROWS
    assert guessed(log) == ["category", "price"]
    once = log.drop_duplicates("item")
    assert guessed(pd.concat([once, once.assign(time=once.time + 60)])) == []  # one user's second look


def test_the_guess_can_be_overridden():
    log = funnel().drop_duplicates("item")
    assert guessed(log) == []
    assert guessed(log, item_feature_col="Category") == ["category"]
    assert guessed(funnel(), ignore="category", context="price") == []
    with pytest.raises(NextlikeError, match="both name the column price"):
        read(log, item_feature_col="price", ignore="price")
    with pytest.raises(NextlikeError, match="is for logs"):
        read(log, item_feature_col="price", tabular=True)


def test_cells_that_cannot_be_read_stop_nothing():
    log = funnel()
    log["released"] = log.category.map({"c0": "01/02/2020", "c1": "03/04/2020", "c2": "05/06/2020"})
    log["price"] = log.price.astype(str).mask(log["item"] == "i0", "on request")
    assert said(read(log), "item columns").endswith("number: price | for --where only, as unreadable: released")
    model = counter(log).update(later("new", price="ask us"))
    assert allowed(model, "price<3") == {"i1", "i2"}


@settings(max_examples=5, derandomize=True, database=None, deadline=None)
@given(st.integers(1, 2**16), st.sampled_from([3_000, 9_000]))
def test_the_commonest_of_the_latest_five_holds_in_small_and_large_logs(seed, piece_bytes):
    log, rng = funnel(), np.random.default_rng(seed)
    log["category"] = rng.choice(["a", "b", "c", None], ROWS)
    log = log.sample(frac=1, random_state=seed)

    def choose(cells: pd.Series) -> str:
        latest = cells.dropna().tolist()[-5:][::-1]
        return max(latest, key=latest.count)

    expected = log.sort_values("time").groupby("item").category.agg(choose).to_dict()
    small = read(log, item_feature_col="category")
    with pieces_of(piece_bytes):
        large = read(log, item_feature_col="category")
    for preprocessor in (small.preprocessor, large.preprocessor):
        categories = preprocessor.catalogue.attributes["category"].to_pylist()[1:]
        assert dict(zip(preprocessor.items.texts.to_pylist(), categories, strict=True)) == expected


def test_an_update_brings_new_items_and_newer_prices(tmp_path):
    quick_fit(funnel()).save(tmp_path / "m.nextlike")
    model = nextlike.load(tmp_path / "m.nextlike")
    as_it_was = features_of(model, "i3")
    model.update(later("new", "i2", category=["c1", None], price=[5.5, 99]), train=False)
    assert features_of(model, "new") == features_of(model, "i5")
    assert allowed(model, "price>50", "category=c2") == {"i2"}
    model.update(later("i3", days=-9, category="c0", price=99), train=False)  # an older event
    model.update(later("i3", "bare"), train=False)
    model.update(later("i3", days=61, category=None, price=None), train=False)
    assert features_of(model, "i3") == as_it_was
    assert allowed(model, "price>50") == {"i2"}


def test_an_item_file_comes_first_and_the_log_fills_in():
    items = pd.DataFrame({"item": ["i0", "i1", "i2", "extra"], "Price": [70, None, 80, 90], "colour": list("rrbb")})
    model = counter(funnel(), item_features=items)
    assert allowed(model, "price>50") == {"i0", "i2", "extra"}
    assert allowed(model, "price<4") == {"i1", "i3"}
    assert allowed(model, "colour=r", "category=c1") == {"i1"}
    model.update(later("i0", "extra", category="c3", price=1))
    assert allowed(model, "price>50", "category=c3") == {"i0", "extra"}
    before = features_of(model, "i2")
    assert not counter(funnel(), item_features=items).update(item_features=items.drop(index=1)).changed
    model.update(item_features=items)
    assert features_of(model, "i2") == before


def test_a_later_item_file_need_not_have_them():
    model = counter(funnel())
    before = features_of(model, "i5")
    model.update(item_features=pd.DataFrame({"item": ["i5"], "title": ["Five"], "colour": ["red"]}))
    assert features_of(model, "i5") == before
    assert model.recommend(history=[], where=["colour=red"])["title"].tolist() == ["Five"]
    model.update(item_features=pd.DataFrame({"item": ["new"], "category": ["c1"], "price": [5.5]}))
    assert features_of(model, "new") == before


def test_numbered_categories_are_codes_unless_the_model_took_them_for_numbers():
    log = funnel().drop(columns=["category", "price"])
    items = pd.DataFrame({"item": [f"i{number}" for number in range(40)], "category": np.arange(40) % 4})
    assert "category: category" in said(read(log, items), "item features")
    model = counter(log, item_features=items.assign(category=items.category + 0.5))
    model.update(item_features=pd.DataFrame({"item": "i0", "category": [7, 8, 9]}))
    assert allowed(model, "category>4") == allowed(model, "category=8") == {"i0"}


def test_events_need_not_have_them():
    model, log = quick_fit(funnel()), funnel()[:50]
    assert_same(model.recommend(events=log), model.recommend(events=log.drop(columns=["category", "price"])))
