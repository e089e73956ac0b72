"""A source with no rows is a day with no orders, or an empty list."""

import gzip

import pandas as pd
import polars as pl
import pytest
from fit_helpers import assert_same, quick_fit, rich_fit

import nextlike
from nextlike import NextlikeError

LOG = ["user_id", "item_id", "rating", "timestamp"]
WRITERS = {
    "none.csv": lambda frame, path: frame.to_csv(path, index=False),
    "excel.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", encoding="utf-8-sig"),
    "bare.csv": lambda frame, path: path.write_text(",".join(frame.columns)),
    "blank_rows.csv": lambda frame, path: frame.reindex(range(3)).to_csv(path, index=False),
    "none.tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "none.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "none.parquet": lambda frame, path: frame.to_parquet(path),
    "none.json": lambda frame, path: path.write_text("[]"),
    "json.txt": lambda frame, path: path.write_text("[\n]\n"),
    "none.jsonl": lambda frame, path: path.write_text(""),
    "none.jsonl.gz": lambda frame, path: path.write_bytes(gzip.compress(b"")),
}
IN_MEMORY = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.DataFrame(schema=list(frame.columns)),
    "no columns": lambda frame: pd.DataFrame(),
    "list": lambda frame: [],
}


@pytest.fixture(params=[*WRITERS, *IN_MEMORY])
def empty(request, tmp_path):
    """Makes a source with these columns and no rows."""

    def make(*columns):
        frame = pd.DataFrame(columns=list(columns))
        if request.param in IN_MEMORY:
            return IN_MEMORY[request.param](frame)
        path = tmp_path / f"{'-'.join(columns)}-{request.param}"
        WRITERS[request.param](frame, path)
        return path

    return make


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.nextlike"
    rich_fit().save(path)
    return path


def test_update_and_forget_change_nothing(empty, model_file):
    model = nextlike.load(model_file)
    model.update(empty(*LOG), item_features=empty("item_id", "genre"), user_features=empty("user_id", "town"))
    assert model.last_update["data"]["events"] == 0
    for columns in (["user_id"], ["email"], LOG):
        model.forget(listed_in=empty(*columns))
    assert not model.changed


@pytest.mark.parametrize("columns", [["item_id"], ["article"], ["user_id", "item_id"], ["ref", "stock"]])
def test_an_empty_list_excludes_nothing_and_allows_nothing(empty, columns):
    model = rich_fit()
    usual = model.recommend(history=["i01"])
    assert_same(model.recommend(history=["i01"], exclude=empty(*columns)), usual)
    allowed = model.recommend(history=["i01"], among=empty(*columns))
    assert (list(allowed), len(allowed)) == (list(usual), 0)


def test_answers_are_empty_and_have_their_header(empty):
    model = rich_fit()
    lists = model.recommend(events=empty(*LOG))
    assert (list(lists), len(lists)) == (list(model.recommend("u01")), 0)
    rows = model.predict(empty("user", "item"))
    assert (list(rows), len(rows)) == (["user", "item", "like"], 0)
    rows = model.predict(empty("item"), history=["i01"])
    assert (list(rows), len(rows)) == (["item", "like"], 0)


def test_fit_and_evaluate_refuse(empty):
    with pytest.raises(NextlikeError, match="has no rows"):
        nextlike.fit(empty(*LOG), quiet=True)
    with pytest.raises(NextlikeError, match="has no rows"):
        rich_fit().evaluate(empty(*LOG))


def test_a_quiet_day_on_the_command_line(cli, tmp_path):
    model = tmp_path / "model.nextlike"
    rich_fit().save(model)
    before = model.read_bytes()
    (tmp_path / "day.csv").write_text("user_id,item_id,rating,timestamp\n")
    assert cli("update", model, "day.csv", "--json").json()["changed"] is False
    assert cli("forget", model, "--users", "day.csv").code == 0
    assert model.read_bytes() == before
    assert cli("predict", model, "day.csv").out == "user_id,item_id,rating,timestamp,like\n"
    assert cli("recommend", model, "--events", "day.csv").out == "user,rank,item,score,like,title\n"
    assert cli("predict", model, "day.csv", "-o", "likes.parquet").code == 0
    assert list(pd.read_parquet("likes.parquet")) == [*LOG, "like"]


@pytest.mark.parametrize(("text", "words"), [("", "is empty"), ("Access denied, try later\n", "names no column")])
def test_a_failed_export_is_no_quiet_day(model_file, tmp_path, text, words):
    (tmp_path / "day.csv").write_text(text)
    with pytest.raises(NextlikeError, match=words):
        nextlike.load(model_file).update(tmp_path / "day.csv")


def test_a_lone_row_of_words_is_not_taken_for_nothing(tmp_path):
    log = pd.DataFrame({"user": ["ann", "ann", "bob", "bob"], "item": ["book", "pen", "pen", "ink"]})
    model, hidden = quick_fit(log, "popular"), tmp_path / "hidden.csv"
    hidden.write_text("book\n")
    assert set(model.recommend(history=[], exclude=hidden)["item"]) == {"pen", "ink"}
    hidden.write_text("bob,book\n")
    with pytest.raises(NextlikeError, match="a header or a row"):
        model.recommend("bob", exclude=hidden)


def test_a_model_of_a_table():
    rows = pd.DataFrame({"age": range(60), "plan": ["a", "b"] * 30, "label": ["no", "no", "yes"] * 20})
    model = quick_fit(rows, "fm")
    assert not model.update(rows[:0]).changed
    answer = model.predict(rows[:0])
    assert answer.dtypes.equals(model.predict(rows).dtypes)
    assert answer.empty
