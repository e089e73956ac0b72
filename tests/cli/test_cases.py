"""Each file of tests/cases, from the command to the recommendations."""

from functools import cache

import pandas as pd
import pytest
from fit_helpers import CLEAN, assert_same, quick_fit
from log_helpers import CASES

import nextlike


@cache
def clean_lists():
    return quick_fit(CLEAN).recommend(all=True)


@pytest.fixture
def fit(cli):
    """What `fit` printed, and the model that it saved."""

    def run(name, *options):
        result = cli("fit", CASES / name, "-o", "model", "--set", "epochs=1", "--json", *options)
        return result, result.json() and nextlike.load("model")

    return run


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("excel_semicolon.csv", "600 events"),
        ("no_header.tsv", "column 2  [--item-col]"),
        ("double_colon.dat", "column 1  [--user-col]"),
        ("messy_lines.csv", "\nfile "),
        ("day_first.csv", "from 2024-01-01"),
        ("ratings[1].csv", "600 events"),
        ("duplicates.csv", "40 rows dropped"),
    ],
)
def test_the_same_events_give_the_same_lists(fit, name, said):
    result, model = fit(name)
    assert said in result.err
    assert_same(model.recommend(all=True), clean_lists(), 0)


@pytest.mark.parametrize(
    ("name", "encoding"), [("ids_exact.csv", "utf-8"), ("cp1252.csv", "cp1252"), ("ids_formula_html.csv", "utf-8")]
)
def test_renamed_ids_come_back_as_given(cli, fit, name, encoding):
    fit(name)
    usual, renamed = pd.read_csv(CLEAN), pd.read_csv(CASES / name, dtype=str, encoding=encoding, na_filter=False)
    names = {old: new for id in ("user_id", "item_id") for old, new in zip(usual[id], renamed[id], strict=True)}
    expected = [(names[row.user], names[row.item], row.score) for row in clean_lists().itertuples()]
    rows = cli("recommend", "model", "--all", "--json").json()["rows"]
    assert [(row["user"], row["item"], row["score"]) for row in rows] == expected


def test_formulas_stay_text_in_a_spreadsheet(cli, fit):
    fit("ids_formula_html.csv")
    result = cli("recommend", "model", "--all", "-k", 30, "--seen", "include")
    firsts = set(result.csv()[["user", "item"]].stack().str[:2])
    assert "'=" in firsts
    assert not any(first.startswith("=") for first in firsts)
    assert "apostrophe" in result.err


def test_a_late_change_of_type(fit):
    result, model = fit("late_change.csv.gz", "--set", "refit=0", "--set", "width=8", "--set", "layers=0")
    assert "24,002 rows read" in result.err
    assert model.evaluation["data"]["users"] == 41
    assert model.recommend("007", seen="only").item.tolist() == ["1"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ambiguous_dates.csv", "--time-format day-first"),
        ("ragged_long_last.csv", "line 601"),
        ("ragged_short.csv", "line 101"),
        ("empty.csv", "is empty"),
        ("header_only.csv", "no rows"),
        ("one_event_each.csv", "no next item to learn"),
    ],
)
def test_refusals(cli, tmp_path, name, cause):
    assert cause in cli("fit", CASES / name).refusal()
    assert not list(tmp_path.iterdir())


def test_empty_ids(fit):
    result, model = fit("empty_ids.csv")
    assert model.evaluation["data"]["events"] == 595
    assert "5 rows dropped, the first on line 12" in result.err


def test_equal_times(fit):
    result, model = fit("times_equal.csv")
    assert "no usable time" in result.err
    assert model.evaluation["split"].startswith("random")


def test_one_second_apart(fit):
    _, model = fit("one_second_shuffled.csv")
    events = model._histories.select(model._preprocessor.users.codes(["u01"])).events
    assert model._preprocessor.items.ids(events.item[-3:]).tolist() == ["i22", "i06", "i16"]


def test_one_user(cli, fit):
    assert "cannot be judged" in fit("one_user.csv")[0].err
    assert cli("recommend", "model", "--user", "u01").out == "user,rank,item,score,like\n"


def test_users_who_have_seen_nearly_everything(fit):
    lists = fit("seen_everything.csv")[1].recommend(["all", "most"])
    assert (set(lists.user), sorted(lists.item)) == ({"most"}, ["i05", "i11", "i13"])


def test_one_class(cli, fit):
    result, model = fit("one_class.csv")
    assert "next item" in result.err
    assert "auc" not in model.evaluation["test"]
    assert "like" not in model.recommend("u01")
    assert "no like probability" in cli("predict", "model", CLEAN).refusal()


def test_a_table_and_its_test_file(cli, fit):
    _, model = fit("adult_like.data", "--like", ">50K")
    assert (model.evaluation["model"], model.evaluation["data"]) == ("arfm", {"rows": 400})
    figures = cli("evaluate", "model", CASES / "adult_like.test", "--json").json()
    assert (figures["data"], figures["baselines"]["always-like"]["accuracy"]) == ({"rows": 200}, 57 / 200)
    assert len(cli("predict", "model", CASES / "adult_like.test").csv().like.dropna()) == 200
    assert "fitted on a table" in cli("recommend", "model", "--all").refusal()
