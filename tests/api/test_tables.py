"""Plain tables, and table models on logs."""

from datetime import date
from decimal import Decimal
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from log_helpers import CASES
from pyarrow import parquet
from simulators import customers, fit_table, guesses, impressions
from sklearn.metrics import roc_auc_score

import nextlike
from nextlike import NextlikeError
from nextlike.layers.crossing import pair_products
from nextlike.sources.writing import write_frames
from nextlike.storage.model_file import read_model

TABLE_MODELS = ["arfm", "arfm-paper", "fm", "nfm", "afm", "deepfm", "wide-deep", "deep-crossing"]


@pytest.fixture(scope="module")
def table():
    return customers()[0]


@pytest.fixture(scope="module")
def model(table):
    return fit_table(table, label_col="churn")


def test_like_is_the_true_chance(model):
    rows, chance = customers(seed=1)
    answer = model.predict(rows)
    pd.testing.assert_frame_equal(answer.drop(columns="like"), rows)
    assert np.abs(answer["like"] - chance).mean() < 0.1  # the overall rate is off by 0.27
    assert model.evaluate(rows)["test"]["auc"] == pytest.approx(roc_auc_score(rows["churn"], answer["like"]))


def test_each_kind_of_column_matters_and_noise_does_not(model):
    importance = dict(model.inspect()["importance"])
    assert abs(importance.pop("noise")) < 0.01
    assert importance.pop("store_id") > 0
    assert importance.keys() == {"balance", "age", "plan", "interests", "joined"}
    assert min(importance.values()) > 0.015


def test_values_that_training_never_saw(table, model):
    def like(**columns):
        return model.predict(table[:200].assign(**columns))["like"].to_numpy()

    np.testing.assert_allclose(like(balance=1e300), like(balance=table["balance"].max()), atol=1e-6)
    np.testing.assert_array_equal(like(store_id=-1), like(store_id=-2))
    assert like(plan="pro").mean() < like(plan="gold").mean() < like(plan="free").mean()
    blank = like(**dict.fromkeys(table.columns))
    assert ((blank > 0.05) & (blank < 0.95)).all()


def test_a_few_rows_teach_a_smooth_function_of_many_numbers():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(2_400, 12))).add_prefix("x")
    truth = numbers.sum(axis=1) > 0
    model = nextlike.fit(numbers[:400].assign(label=truth[:400]), label_col="label", quiet=True)
    assert ((model.predict(numbers[400:])["like"] > 0.5) == truth[400:]).mean() > 0.87


def test_one_yes_in_a_hundred():
    model = fit_table(customers(12_000, bias=-6.1)[0], label_col="churn")
    rows, chance = customers(12_000, bias=-6.1, seed=1)
    like = model.predict(rows)["like"]
    assert roc_auc_score(rows["churn"], like) > 0.78  # the truth gives 0.9
    assert chance.mean() / 2 < like.mean() < chance.mean() * 2


def test_a_time_column_splits_by_time(table):
    # The label turns round in the last tenth, so only a test on that tenth does worse than chance.
    early = np.arange(1000) < 900
    rows = table[:1000].assign(date=pd.date_range("2024-01-01", periods=1000))
    rows["churn"] = (rows["churn"] == "yes") == early
    evaluation = fit_table(rows.sample(frac=1, random_state=0), label_col="churn").evaluation
    assert (evaluation["split"], evaluation["test"]["n"]) == ("time:0.1", 100)
    assert evaluation["test"]["auc"] < 0.4


def test_a_column_that_gives_the_label_away_is_named_and_left_out(table):
    leaky = table[:1000].assign(exit_fee=lambda rows: np.where(rows["churn"] == "yes", rows["noise"], np.nan))
    assert "exit_fee gives the label away by being missing" in guesses(leaky, label_col="churn")
    assert fit_table(leaky, label_col="churn").evaluation["test"]["auc"] < 0.95


@pytest.mark.parametrize("column", ["user_id", "item_id", "store_id"])
def test_aging_acts_only_on_a_user_or_an_item(table, column):
    rows = table[:500].rename(columns={"store_id": column})
    fixed, off = (
        fit_table(rows, {"aging": aging, "epochs": 1}, label_col="churn").predict(rows)["like"]
        for aging in ("fixed", "off")
    )
    assert np.allclose(fixed, off, atol=1e-6) == (column == "store_id")


def test_bad_input_is_named(table, model):
    worded = table.astype({"noise": object})
    worded.loc[41, "noise"] = "twelve"
    for rows, message in (
        (table.assign(churn="no"), "churn has only one value"),
        (table.assign(churn=table["plan"]), r"(?s)churn .* 3 values \(free, plus, pro\).*like="),
        (worded, "row 42, column 'noise': 'twelve'"),
    ):
        with pytest.raises(NextlikeError, match=message):
            fit_table(rows, label_col="churn")
    for rows, message in ((table.drop(columns="plan"), "lacks the column plan"), (worded, "row 42, column 'noise'")):
        with pytest.raises(NextlikeError, match=message):
            model.predict(rows)


def test_files_as_the_census_comes():
    model = fit_table(CASES / "adult_like.data")
    rows = model.predict(CASES / "adult_like.test")
    rich = rows["4"] == ">50K."
    test = model.evaluate(CASES / "adult_like.test")["test"]
    assert (test["n"], len(rows), rich.sum()) == (200, 200, 57)
    assert test["auc"] == pytest.approx(roc_auc_score(rich, rows["like"]))
    assert test["auc"] > 0.65


def test_predict_keeps_the_types_of_a_parquet_file(table, model, tmp_path):
    extra = {"ref": [2**62 + 1, None], "paid": [True, None], "due": [date(2024, 1, 2), None], "tags": [["a"], []]}
    given = pa.table(table[:2].to_dict("list") | extra | {"fee": [Decimal("1.10"), None]})
    parquet.write_table(given, tmp_path / "rows.parquet")
    write_frames([model.predict(tmp_path / "rows.parquet")], tmp_path / "answers.parquet")
    answers = parquet.read_table(tmp_path / "answers.parquet").drop_columns("like")
    assert answers.cast(given.schema).equals(given)
    texts = ["plan", "interests", "churn"]  # which pandas may store with wider offsets
    assert answers.drop_columns(texts).schema.types == given.drop_columns(texts).schema.types


def test_the_pooled_form_of_fm_is_the_sum_over_pairs():
    fields = torch.randn(5, 7, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    explicit = sum(fields[:, left] * fields[:, right] for left, right in combinations(range(7), 2))
    torch.testing.assert_close(pair_products(fields).sum(1), explicit)


@pytest.fixture(scope="module")
def clicks():
    return impressions(rows=2000, users=50)


@pytest.mark.parametrize("name", TABLE_MODELS)
def test_table_models_rerank_among(clicks, name):
    model = fit_table(clicks, {"epochs": 4}, model=name)
    lists = model.recommend([0, 1, 2], k=4, among=range(10), seen="include")
    assert (len(lists), lists["item"].max() < 10) == (12, True)
    assert (lists["item"] % 2).mean() > 0.8
    np.testing.assert_allclose(model.predict(lists[["user", "item"]])["like"], lists["like"], atol=1e-5)


def test_clicks_are_read_as_a_log_or_as_a_table_and_it_is_said(clicks):
    rows = clicks.assign(item=clicks["item"].where(clicks.index >= 20), count=clicks.index % 7 - 1)
    as_log, as_table = (guesses(rows, label_col="clicked", model=name) for name in (None, "arfm"))
    for text in ("a log,", "slot will not feed its like", "[--context, --model arfm]", "20 rows with no item"):
        assert text in as_log
    for text in ("a table,", "category: slot; number: count", "of 2,000", "20 rows kept, with the item unknown"):
        assert text in as_table


@pytest.mark.parametrize(
    "change",
    [lambda rows: rows.assign(item=None), lambda rows: rows.rename(columns={"user": "author", "item": "title"})],
    ids=["no items", "doubtful names"],
)
def test_a_label_makes_a_table_of_what_is_hardly_a_log(clicks, change):
    assert fit_table(change(clicks), {"epochs": 1}, label_col="clicked").evaluation["data"] == {"rows": 2000}


def test_a_table_model_leaves_a_second_rating_unused(clicks):
    rated = clicks[["user", "item"]].assign(rating=clicks.index % 5 + 1, food_rating=clicks.index % 5)
    assert "unused food_rating [--context]" in " ".join(guesses(rated, model="arfm").split())


def test_a_place_in_a_list_is_a_feature_even_if_each_user_saw_one_list():
    rng = np.random.default_rng(0)
    user, position = np.divmod(np.arange(1000), 10)
    clicked = rng.random(1000) < np.where(position < 3, 0.8, 0.1)
    shown = pd.DataFrame({"user": user, "item": rng.integers(50, size=1000), "position": position, "clicked": clicked})
    model = fit_table(shown, model="arfm", label_col="clicked", split="random:0.1")
    top, bottom = (model.predict(shown.assign(position=place))["like"].mean() for place in (0, 9))
    assert top > bottom + 0.2


def test_timed_clicks_read_as_a_table_are_split_by_time(clicks):
    assert nextlike.fit(clicks, model="arfm", dry_run=True, quiet=True).split == "time:0.1"


def test_the_training_rows_cannot_judge_the_model(table, model):
    with pytest.raises(NextlikeError, match="trained on all of these"):
        model.evaluate(table)


def test_an_id_of_many_values_in_sorted_rows_is_a_feature():
    rows = pd.DataFrame({"store_id": np.arange(60_000) // 3, "x": np.arange(60_000) % 7, "y": np.arange(60_000) % 2})
    assert "store_id" in nextlike.fit(rows, label_col="y", dry_run=True, quiet=True).preprocessor.schema.roles.context


def test_a_forgotten_users_cross_products_are_erased(clicks, tmp_path):
    model = fit_table(clicks, {"epochs": 1, "crosses": True}, model="arfm")

    def users_with_weights(**options):
        model.save(tmp_path / "model", **options)
        return np.count_nonzero(read_model(tmp_path / "model")[1]["network.users.crosses.weight"].any(1))

    before = users_with_weights()
    model.forget([clicks["user"][0]])
    assert (before, users_with_weights(), users_with_weights(histories=False)) == (50, 49, 0)
