"""`valid=` and `test=`: the user's own split."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fit_helpers import CLEAN, assert_same, clean, quick_fit, shop
from simulators import customers, funnel

import nextlike

QUICK = {"settings": {"epochs": 2}, "quiet": True}


def last_events(log: pd.DataFrame, each: int = 2) -> tuple[pd.DataFrame, ...]:
    """Each user's last events test, and those before them validate. The user is in the first column."""
    from_end = log.groupby(log.columns[0]).cumcount(ascending=False) // each
    return log[from_end > 1], log[from_end == 1], log[from_end == 0]


def last_rows(table: pd.DataFrame) -> tuple[pd.DataFrame, ...]:
    return table[:-200], table[-200:-100], table[-100:]


def by_time(log: pd.DataFrame) -> tuple[pd.DataFrame, ...]:
    return last_rows(log.sort_values(log.filter(like="time").columns[0]))


DATA = {
    "ratings": lambda: last_events(clean()),
    "no times": lambda: last_events(clean().drop(columns="timestamp")),
    "orders": lambda: last_events(shop(), each=4),
    "funnel": lambda: by_time(funnel(40).log),
    "table": lambda: last_rows(customers(700)[0]),
    "log as a table": lambda: last_rows(
        clean().assign(rating=clean().rating > 3).rename(columns={"rating": "clicked"}).sample(frac=1, random_state=0)
    ),
}


@pytest.mark.parametrize("kind", DATA)
def test_a_test_file_changes_nothing_and_scores_as_evaluate_does(kind, tmp_path):
    train, valid, test = DATA[kind]()
    options = {"valid": valid, "model": "fm" if "table" in kind else "fatrec"}
    tested = quick_fit(train, test=test, output=tmp_path / "model", **options)
    untested = quick_fit(train, **options)
    assert tested.evaluation["split"] == "valid-and-test-files"
    assert tested.evaluation["data"] == untested.evaluation["data"]
    assert tested.inspect()["training"]["validation"] == untested.inspect()["training"]["validation"] != []
    for model in (nextlike.load(tmp_path / "model"), untested):
        later = model.evaluate(test)
        assert later["test"] == tested.evaluation["test"]
        assert later["baselines"].items() <= tested.evaluation["baselines"].items()
    with pytest.raises(nextlike.NextlikeError, match="trained on all of these"):
        tested.evaluate(valid)


def test_a_validation_file_trains_like_the_same_split_by_rule():
    train, valid, _ = last_events(clean())
    by_rule = quick_fit(clean(), epochs=2, split="last:2").inspect()["training"]
    by_file = quick_fit(train, epochs=2, valid=valid).inspect()["training"]
    assert by_file["losses"] == pytest.approx(by_rule["losses"], rel=0.05)
    shuffled = valid.assign(rating=valid.rating.to_numpy()[::-1])
    other = quick_fit(train, epochs=2, valid=shuffled).inspect()["training"]
    assert other["losses"] == by_file["losses"]
    assert other["validation"] != by_file["validation"]


def test_a_validation_file_alone_is_scored_before_the_model_learns_it():
    train, valid, _ = last_events(clean())
    model = quick_fit(train, "counter", valid=valid)
    assert model.evaluation["test"] == quick_fit(train, "counter").evaluate(valid)["test"]
    assert "optimistic" in repr(model.evaluation)
    assert_same(model.recommend(all=True), quick_fit(pd.concat([train, valid]), "counter").recommend(all=True))


def test_a_test_file_alone_leaves_validation_to_the_training_data():
    train, _, test = last_events(clean())
    model = quick_fit(train, test=test)
    assert (model.evaluation["split"], model.evaluation["data"]["events"]) == ("test-file", len(train))
    assert len(model.inspect()["training"]["validation"]) == 1
    assert model.evaluate(test)["test"] == model.evaluation["test"]


def test_repeats_in_the_test_file_do_not_set_the_policy():
    train = clean().drop(columns="rating")
    repeats = train.assign(timestamp=train.timestamp + 10**8)
    assert "seen items are masked" in repr(quick_fit(train, test=repeats, dry_run=True))
    assert "seen items may be recommended" in repr(quick_fit(train, valid=repeats, dry_run=True))


def test_overlap_is_left_out_and_new_ids_are_counted(tmp_path):
    train, valid, test = last_events(clean())
    strangers = test.head(2).assign(user_id="stranger", item_id=["i01", "unheard-of"])
    test = pd.concat([test, strangers])
    plain = quick_fit(train, valid=valid, test=test)
    overlapping = quick_fit(
        train, valid=pd.concat([train[:9], valid]), test=pd.concat([valid[:7], test]), report=tmp_path / "r.html"
    )
    assert overlapping.evaluation["test"] == plain.evaluation["test"]
    assert plain.evaluation["test"]["n"] == 41
    guesses = "\n".join(overlapping.inspect()["guesses"])
    assert "9 events that the training data has too" in guesses
    assert "1 new user and 1 new item, in 2 of its 82 events" in guesses
    assert "unheard-of" not in set(plain.recommend(all=True, k=40).item)


@pytest.mark.parametrize("given", [["valid"], ["test"], ["valid", "test"]])
def test_compare_has_the_figures_of_fit(given):
    train, valid, test = last_events(clean())
    files = {name: {"valid": valid, "test": test}[name] for name in given}
    comparison = nextlike.compare(train, "fatrec", seeds=1, **files, **QUICK)
    evaluation = nextlike.fit(train, **files, **QUICK).evaluation
    for name, metrics in {"fatrec": evaluation["test"], **evaluation["baselines"]}.items():
        shared = comparison.means.loc[name].filter(metrics).to_dict()
        assert shared == pytest.approx({metric: metrics[metric] for metric in shared})
    assert bool(comparison.warnings()) == (given == ["valid"])


def test_compare_trains_again_for_another_test_file(tmp_path):
    train, valid, test = last_events(clean())

    def ndcg(file):
        comparison = nextlike.compare(train, "sasrec", seeds=1, test=file, output=tmp_path / "out.csv", **QUICK)
        return comparison.means["ndcg@10"]["sasrec"]

    assert ndcg(valid) != ndcg(test)


def test_the_command_of_tune_keeps_the_files(cli):
    for name, events in zip(("train.csv", "valid.csv", "test.csv"), last_events(clean()), strict=True):
        events.to_csv(name, index=False)
    words = "tune train.csv --valid valid.csv --test test.csv --model fm --set epochs=1 --trials 2 --json"
    tuning = cli(*words.split()).json()
    assert cli(*shlex.split(tuning["command"])[1:], "-o", "m", "--json").json()["split"] == "valid-and-test-files"
    assert np.max(nextlike.load("m").inspect()["training"]["validation"]) == tuning["validation"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--test later.csv --split last:1", "take the place of --split"),
        ("--valid train.csv", "no events but those of the training data"),
        ("--test train.csv", "trained on all of these"),
        ("--valid later.csv --test later.csv", "trained on all of these"),
        ("--valid strangers.csv --model sasrec", "no returning user to validate on"),
        ("--test unrated.csv --model fm", "no labelled row"),
        ("--test absent.csv", "absent.csv"),
        ("--test later.csv -o later.csv", "also an input"),
    ],
)
def test_mistakes_are_refused(cli, options, cause):
    Path("train.csv").write_bytes(CLEAN.read_bytes())
    later = clean().assign(timestamp=clean().timestamp + 10**8, item_id="new")[::15]
    later.to_csv("later.csv", index=False)
    later.drop(columns="rating").to_csv("unrated.csv", index=False)
    later.drop(columns="rating").assign(user_id=later.user_id + "x").to_csv("strangers.csv", index=False)
    assert cause in cli("fit", "train.csv", *options.split()).refusal()
