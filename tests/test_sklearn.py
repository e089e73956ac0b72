"""The scikit-learn classifier."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from simulators import customers
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from nextlike.sklearn import NextlikeClassifier

QUICK = {"epochs": 4}


@pytest.fixture(scope="module")
def data():
    table = customers(1500)[0]
    return table.drop(columns="churn"), table["churn"]


@pytest.fixture(scope="module")
def fitted(data):
    return NextlikeClassifier(settings=QUICK).fit(*data)


@pytest.fixture(scope="module")
def numbers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    return X, np.where(X[:, 0] + rng.normal(0, 0.5, 600) > 0, -1, 7)


def test_a_frame_of_mixed_columns(fitted):
    rows = customers(1000, seed=1)[0]
    y = rows.pop("churn")
    assert fitted.classes_.tolist() == ["no", "yes"]
    assert roc_auc_score(y, fitted.predict_proba(rows)[:, 1]) > 0.72
    assert fitted.score(rows, y) > 0.65
    assert rows.columns[fitted.feature_importances_.argmax()] != "noise"
    np.testing.assert_array_equal(fitted.predict_proba(pl.from_pandas(rows)), fitted.predict_proba(rows))


def test_names_mean_nothing(data, fitted):
    X, y = data
    renamed = X.set_axis(["rating", "user", "like", "y", "x0", "item", "timestamp"], axis=1)
    renamed = renamed.set_axis(pd.Index(np.arange(len(X))[::-1], name="user_id"))
    other = clone(fitted).fit(renamed, y)
    np.testing.assert_array_equal(other.predict_proba(renamed), fitted.predict_proba(X))


def test_a_category_of_whole_numbers_has_no_order():
    X = pd.DataFrame({"code": pd.Categorical([1, 2, 3, 4] * 50)})
    classifier = NextlikeClassifier(settings=QUICK).fit(X, [0, 0, 1, 1] * 50)
    below, above = classifier.predict_proba(pd.DataFrame({"code": [0, 5]}))[:, 1]
    assert below == pytest.approx(above)


def test_in_a_pipeline_and_cross_validation(numbers):
    pipeline = make_pipeline(StandardScaler(), NextlikeClassifier(settings={"epochs": 8}))
    assert cross_val_score(pipeline, *numbers, cv=2, scoring="roc_auc", error_score="raise").min() > 0.8


def test_grid_search_reaches_the_settings(numbers):
    grid = {"settings": [{"epochs": 1, "rate": 1e-8}, {"epochs": 8}]}
    search = GridSearchCV(NextlikeClassifier("deepfm"), grid, cv=2, scoring="roc_auc").fit(*numbers)
    assert search.best_params_ == {"settings": {"epochs": 8}}
    assert set(search.predict(numbers[0])) == {-1, 7}


def test_pickle_and_joblib(data, fitted, tmp_path):
    expected = fitted.predict_proba(data[0])
    joblib.dump(fitted, tmp_path / "classifier.joblib")
    for copy in (pickle.loads(pickle.dumps(fitted)), joblib.load(tmp_path / "classifier.joblib")):
        np.testing.assert_array_equal(copy.predict_proba(data[0]), expected)


def test_mistakes_are_named_in_the_users_terms(data, fitted):
    X, _ = data
    with pytest.raises(ValueError, match="row 1, column 'noise': 'loud'"):
        fitted.predict(X.assign(noise="loud"))
    with pytest.raises(ValueError, match="3 classes"):
        NextlikeClassifier().fit(X, X["plan"])


def test_the_checks_of_scikit_learn():
    rounding = "it allows 1e-7, and on some CPUs float32 rounds by more in another batch"
    too_strict = dict.fromkeys(["check_methods_subset_invariance", "check_methods_sample_order_invariance"], rounding)
    classifier = NextlikeClassifier(settings={"epochs": 8, "rate": 0.02})
    check_estimator(classifier, expected_failed_checks=too_strict, on_skip=None)


def test_a_rows_answer_does_not_depend_on_the_other_rows(data, fitted):
    rows = data[0].head(20)
    together = fitted.predict_proba(rows)
    alone = np.concatenate([fitted.predict_proba(rows.iloc[[index]]) for index in range(len(rows))])
    np.testing.assert_allclose(alone, together, rtol=0, atol=2e-6)
    np.testing.assert_allclose(fitted.predict_proba(rows[::-1])[::-1], together, rtol=0, atol=2e-6)
