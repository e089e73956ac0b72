"""The counts of combinations of values, and the network that reads them."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import nextlike
from nextlike.data.combinations import HASH_BITS, USER_BITS
from nextlike.sklearn import NextlikeClassifier
from nextlike.storage.model_file import read_model

QUICK = {"combinations": 64, "epochs": 3, "batch": 200}


def visits(rows=3000, seed=0, effect=3.0):
    """The label depends on the user, the place and the hour together, and on no two of them."""
    taste = np.random.default_rng(0).choice([-effect, effect], (30, 4, 3))
    rng = np.random.default_rng(seed)
    user, place, hour = (rng.integers(count, size=rows) for count in taste.shape)
    table = pd.DataFrame({"user": user, "place": place, "hour": hour, "shop": rng.integers(20, size=rows)})
    table = table.astype(str).radd(["u", "p", "h", "s"])
    return table.assign(liked=(rng.random(rows) < expit(taste[user, place, hour])).astype(int))


def fit(rows, **options):
    return nextlike.fit(rows, model="arfm", label_col="liked", settings=QUICK, quiet=True, **options)


def look_up(model, rows):
    """The counts that the network gets for these rows, as [rows, not liked and liked, combinations]."""
    seen = []
    network = model._ranker.model.count_network
    with network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].statistics)):
        model.predict(rows)
    return torch.cat(seen).numpy()


def count_owners(path):
    keys = read_model(path)[1]["statistics.combinations.keys"]
    return np.count_nonzero(np.unique((keys >> HASH_BITS) % 2**USER_BITS))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    file = tmp_path_factory.mktemp("counted") / "model.nextlike"
    fit(visits()).save(file)
    return file


@pytest.fixture(scope="module")
def model(path):
    return nextlike.load(path)


def test_it_learns_what_three_columns_say_together(model):
    rows = visits(seed=1)
    assert roc_auc_score(rows["liked"], model.predict(rows)["like"]) > 0.9  # 0.95 is the most
    assert model._ranker.model.count_network.share > 0.5


def test_a_rows_own_label_is_not_among_its_counts():
    model = fit(visits(effect=0))
    rows = visits(seed=1, effect=0)
    assert model.inspect()["training"]["losses"][-1] > 2 * 0.67  # of two networks; chance gives each 0.69
    assert model.predict(rows)["like"].std() < 0.1


def test_defaults_count_many_valued_categories_and_not_numbers():
    rng = np.random.default_rng(0)
    codes = pd.DataFrame(rng.integers(500, size=(4000, 3)), columns=["a", "b", "c"])
    liked = rng.integers(2, size=len(codes))

    def choose(columns, **options):
        rows = columns.assign(liked=liked)
        return nextlike.fit(rows, label_col="liked", dry_run=True, quiet=True, **options).settings.combinations

    assert choose(codes.add_suffix("_id")) == 7
    assert choose(codes) == choose(codes.add_suffix("_id"), model="arfm-paper") == 0


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 31), st.integers(0, 3), st.integers(0, 2), st.integers(0, 19))
def test_counts_are_those_of_the_rows(model, user, place, hour, shop):
    asked = pd.Series({"user": f"u{user}", "place": f"p{place}", "hour": f"h{hour}", "shop": f"s{shop}"})
    rows = visits()
    counted = model._ranker.statistics.combinations
    names = np.array(["user", "item", "place", "hour", "shop"])[counted.columns]
    expected = []
    for members in counted.multipliers.T > 0:
        is_alike = (rows[names[members]] == asked[names[members]]).all(axis=1)
        expected.append(np.bincount(rows["liked"][is_alike], minlength=2))
    np.testing.assert_array_equal(look_up(model, asked.to_frame().T)[0].T, expected)


@pytest.mark.parametrize("second", ["shop", "item"], ids=["a table", "a log read as rows"])
def test_an_update_counts_as_one_fit_would(second):
    rows = visits(900).drop_duplicates(["user", "place", "shop"]).rename(columns={"shop": second})
    rows.loc[rows.index[-5:], "user"] = "newcomer"
    updated = fit(rows[:500])
    updated.update(rows[500:])
    np.testing.assert_array_equal(np.sort(look_up(updated, rows)), np.sort(look_up(fit(rows), rows)))


def test_a_users_counts_go_with_the_user(path, tmp_path):
    model = nextlike.load(path)
    others = visits(50, seed=1).query("user != 'u3'")
    before = look_up(model, others)
    model.forget(["u3"])
    model.save(tmp_path / "forgotten")
    model.save(tmp_path / "bare", histories=False)
    assert [count_owners(file) for file in (path, tmp_path / "forgotten", tmp_path / "bare")] == [30, 29, 0]
    np.testing.assert_array_equal(look_up(model, others), before)
    strangers = others.assign(user="stranger")
    pd.testing.assert_frame_equal(nextlike.load(tmp_path / "bare").predict(strangers), model.predict(strangers))


def test_lists_without_context_follow_the_users_own_counts():
    rng = np.random.default_rng(2)
    rows = visits().assign(item=rng.integers(10, size=3000))
    is_favourite = rng.random((30, 10)) < 0.5
    rows["liked"] = is_favourite[rows["user"].str[1:].astype(int), rows["item"]].astype(int)
    lists = fit(rows).recommend(all=True, among=range(10), seen="include")
    liked = is_favourite[lists["user"].str[1:].astype(int), lists["item"]]
    assert np.abs(lists["like"] - liked).mean() < 0.2


def test_scikit_learn():
    rows, later = visits(), visits(seed=1)
    classifier = NextlikeClassifier(settings=QUICK).fit(rows.drop(columns="liked"), rows["liked"])
    assert classifier.score(later.drop(columns="liked"), later["liked"]) > 0.85
