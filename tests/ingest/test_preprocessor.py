"""Ids, feature files, plain tables, and later files read by the stored guesses."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_helpers import CASES, listing, read, read_table, rows_of, said, write
from safetensors.numpy import load, save

from nextlike.data.events import SECOND, Kind
from nextlike.errors import NextlikeError
from nextlike.ingest.data_kind import LOG_AS_ROWS, TABLE
from nextlike.ingest.preprocessor import Preprocessor
from nextlike.ingest.vocabulary import MAX_DICT_LOOKUPS, Vocabulary
from nextlike.storage.preprocessor_schema import PREPROCESSOR
from nextlike.storage.stored_types import pack, unpack

LOG = """
    userId,movieId,rating,timestamp
    1,10,5,1704068220
    1,20,1,1704068221
    2,20,4,1704068222
"""
MOVIES = """
    id,movieId,title,genres,year,average_rating,poster
    1,20,Heat,Action|Crime,1995.0,4.1,https://example.org/1
    2,10,"Up, again",Comedy,2009.0,3.2,https://example.org/2
    3,30,New,Action|Comedy,1995.0,2.5,https://example.org/3
    4,30,Twice,Drama,1995.0,2.5,https://example.org/4
"""


def stored(preprocessor: Preprocessor) -> Preprocessor:
    meta, arrays = pack(PREPROCESSOR, preprocessor)
    return unpack(PREPROCESSOR, json.loads(json.dumps(meta)), load(save(arrays)))


@pytest.fixture
def preprocessor(tmp_path):
    return stored(read(write(tmp_path, LOG), write(tmp_path, MOVIES, "movies.csv")).preprocessor)


@pytest.mark.parametrize("copies", [1, MAX_DICT_LOOKUPS])
def test_look_up(copies):
    exact = Vocabulary().extended(["007", "7", "1.10", "1.1", "1234567890123456789", "2.0"])
    asked = ["007", 7, 7.0, "7.0", 1.1, "1.10", 1234567890123456789, 1234567890123456788, 2, "07", None]
    assert exact.codes(np.array(asked * copies, object)).tolist() == [1, 2, 2, 2, 4, 3, 5, 0, 6, 0, 0] * copies
    floated = Vocabulary().extended(["14075.0", "14075", "3"])
    assert floated.ids([1, 2, 0]).tolist() == ["14075.0", "3", None]
    assert floated.codes(np.array([14075, 3.0, np.nan] * copies)).tolist() == [1, 2, 0] * copies


@settings(max_examples=50, deadline=None, derandomize=True)
@given(*[st.lists(st.from_regex(r"[0-2a]{1,2}(\.[01]0?)?", fullmatch=True), max_size=8)] * 2)
def test_a_vocabulary_only_grows_and_finds_all_it_was_given(first, second):
    small = Vocabulary().extended(first)
    large = small.extended(second)
    assert large.texts[: len(small) - 1] == small.texts
    assert large.codes(large.texts).tolist() == list(range(1, len(large)))
    assert large.codes(first + second).all()
    assert (
        large.codes(pa.array(second * MAX_DICT_LOOKUPS, pa.large_string()))[: len(second)].tolist()
        == large.codes(second).tolist()
    )


def test_integer_ids_come_back_as_integers(tmp_path):
    frame = pd.DataFrame({"user": [2**62 + 1, 2], "item": ["7", "8"]})
    frame.to_parquet(tmp_path / "log.parquet")
    for source in (frame, pl.from_pandas(frame), tmp_path / "log.parquet"):
        preprocessor = stored(read(source).preprocessor)
        assert preprocessor.users.ids([1, 2]).tolist() == [2**62 + 1, 2]
        assert preprocessor.items.ids([1]).tolist() == ["7"]
    assert preprocessor.users.extended(["new"]).ids([2, 3]).tolist() == ["2", "new"]


def test_item_features(tmp_path):
    dataset = read(write(tmp_path, LOG), write(tmp_path, MOVIES, "movies.csv"))
    assert dataset.preprocessor.items.ids([1, 2, 3]).tolist() == ["10", "20", "30"]
    assert dataset.preprocessor.titles([1, 2, 3]).tolist() == ["Up, again", "Heat", "New"]
    assert dataset.item_fields.given.tolist() == [False, True, True, True]
    assert "give them away: average_rating" in said(dataset, "item features")
    assert "links: poster" in said(dataset, "item features")


def test_headerless_item_features(tmp_path):
    movies = write(tmp_path, "20::Heat (1995)::Action|Crime\n10::Up (2009)::Comedy|Crime", "movies.dat")
    assert read(write(tmp_path, LOG), movies).preprocessor.titles([1]).tolist() == ["Up (2009)"]


def test_features_of_other_items_are_refused(tmp_path):
    with pytest.raises(NextlikeError, match=r"No id in movies\.csv matches"):
        read(write(tmp_path, LOG), write(tmp_path, "movieId,title\nm1,Up", "movies.csv"))


def test_users_from_features_come_before_anonymous_ones():
    log = pd.DataFrame({"user": ["a", None], "order_id": [1, 2], "item": "x"})
    dataset = read(log, user_features=pd.DataFrame({"user": ["b", "a"], "age": [30, 40]}))
    assert dataset.events.user.tolist() == [1, 3]
    assert dataset.user_fields.given.tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("conditions", "items"),
    [
        (["GENRES=action"], ["20", "30"]),
        (["genres=Crime", "genres=Comedy"], ["10", "20", "30"]),
        ({"genres": ["Comedy"], "year": 1995}, ["30"]),
        ({"title": "up, again"}, ["10"]),
        (["genres=Act"], []),
        (["genres=Drama"], ["30"]),
        (["genres=.*"], []),
    ],
)
def test_where(preprocessor, conditions, items):
    assert preprocessor.items.ids(np.flatnonzero(preprocessor.where(conditions))).tolist() == items


def test_where_lists_the_columns(preprocessor):
    with pytest.raises(NextlikeError, match="title, genres"):
        preprocessor.where(["colour=red"])


def test_later_events(preprocessor, tmp_path):
    later = preprocessor.read_events(
        write(tmp_path, "rating,movieid,userid,timestamp\n3.5,99,3,1704068300\n2,10,2.0,1704068301")
    )
    assert (later.events.user.tolist(), later.events.item.tolist()) == ([2, 3], [1, 4])
    assert later.events.label.tolist() == [0, 1]
    assert (later.users.ids([3])[0], later.items.ids([4])[0], len(preprocessor.users)) == ("3", "99", 3)


def test_later_events_without_time_or_label(preprocessor):
    later = preprocessor.read_events(pd.DataFrame({"user": [1, 1], "item": [20, 10]}))
    assert (later.events.item.tolist(), later.events.time.tolist()) == ([2, 1], [0, SECOND])
    assert "row order" in said(later, "time")


def test_a_later_file_keeps_the_order_of_day_and_month(tmp_path):
    preprocessor = stored(read(CASES / "day_first.csv").preprocessor)
    later = preprocessor.read_events(write(tmp_path, "user_id,item_id,timestamp\nu01,i01,02/03/2024 00:00"))
    assert later.events.time[0] == preprocessor.instant("2024-03-02")


def test_rows(preprocessor, tmp_path):
    frame = pd.DataFrame({"item": [30, 30, 5], "user": [2, 2, None]})
    rows = rows_of(preprocessor, frame)
    assert rows.frame is frame
    assert (rows.user.tolist(), rows.item.tolist(), len(rows.context)) == ([2, 2, 0], [3, 3, 0], 3)
    assert rows_of(preprocessor, write(tmp_path, "2,10\n1,20")).item.tolist() == [1, 2]
    assert rows_of(preprocessor, frame[["item"]], need_user=False).user.tolist() == [0, 0, 0]
    with pytest.raises(NextlikeError, match="no user column"):
        rows_of(preprocessor, frame[["item"]])


@pytest.mark.parametrize(
    ("text", "items", "users", "unknown"),
    [
        ("20\n30\n99", [2, 3], None, 1),
        ("sku\n20\n30", [2, 3], None, 0),
        ("stock,movieId,shelf\n10,20,a\n10,99,b", [2], None, 1),
        ("user,item\n1,30\n5,10\n1,99", [3, 1], ["1", "5"], 1),
        ("1,30\n2,10", [3, 1], ["1", "2"], 0),
    ],
)
def test_item_list_files(preprocessor, tmp_path, text, items, users, unknown):
    found = preprocessor.read_items(write(tmp_path, text, "list.csv"))
    assert (found.item.tolist(), found.user and found.user.to_pylist(), found.unknown) == (items, users, unknown)


def test_item_list_iterables(preprocessor):
    for source in ([20, "30"], iter([20.0, 30]), np.array([20, 30]), pd.Series([20, 30]), pl.Series([20, 30])):
        assert preprocessor.read_items(source).item.tolist() == [2, 3]
    assert preprocessor.read_items([(1, 30)]).user.to_pylist() == ["1"]
    assert not len(preprocessor.read_items([]).item)


def test_without_users(preprocessor):
    bare = stored(preprocessor.without_users())
    assert (len(bare.users), bare.users.codes(["1"]).tolist(), len(bare.items)) == (1, [0], 4)


def test_headerless_table(tmp_path):
    dataset = read(CASES / "adult_like.data")
    events, preprocessor = dataset.events, stored(dataset.preprocessor)
    assert (preprocessor.kind, preprocessor.has_users, preprocessor.has_items) == (TABLE, False, False)
    assert (len(events), events.label.sum(), events.users) == (400, 123, 1)
    assert events.opens.all()
    assert (events.kind == Kind.SHOWN).all()
    np.testing.assert_array_equal(
        rows_of(preprocessor, CASES / "adult_like.data").context.tokens, events.context.tokens
    )

    later = preprocessor.read_events(CASES / "adult_like.test")
    assert (len(later.events), later.events.label.sum()) == (200, 57)
    assert ">50K. as >50K" in said(later, "like")
    assert rows_of(preprocessor, write(tmp_path, "35, Private, 40\n50, ?, 12")).context.given.all()
    with pytest.raises(NextlikeError, match="line 2, column '4': 'rich'"):
        preprocessor.read_events(write(tmp_path, "35, Private, 40, >50K\n50, Private, 12, rich"))


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    columns = {"age": random.integers(20, 60, 400), "y": random.choice(["yes", "no"], 400)}
    return pd.DataFrame({"job": random.choice(["cook", "nurse"], 400), "contact": ["phone", "mail"] * 200, **columns})


def test_table_features(table):
    dataset = read(table.assign(customer_id=np.arange(400) * 7, refund=table["y"] == "yes"), label_col="Y")
    assert (dataset.preprocessor.kind, dataset.preprocessor.has_users) == (TABLE, False)
    assert dataset.events.label.tolist() == (table["y"] == "yes").tolist()
    assert "refund gives the label away" in said(dataset, "leak")
    assert len(dataset.events.context.layout.slots) == 3
    with pytest.raises(NextlikeError, match="lacks the column age"):
        rows_of(dataset.preprocessor, table.drop(columns="age"))


def test_table_with_time_and_user(table):
    days = pd.date_range("2024-01-01", periods=400)[::-1]
    dataset = read(table.assign(user_id=["a", "b"] * 200, date=days), label_col="y")
    assert (dataset.preprocessor.kind, dataset.preprocessor.has_users, dataset.preprocessor.calendar) == (
        TABLE,
        True,
        True,
    )
    assert listing(dataset, "user", "time")[0] == ("a", days[398].value // 1000)
    assert "date" in said(dataset, "features")


@pytest.mark.parametrize(
    ("values", "message"), [(["a"], "y has only one value"), (["a", "b", "c", "c"], "y .* 3 values")]
)
def test_table_labels_that_are_not_yes_or_no(table, values, message):
    with pytest.raises(NextlikeError, match=message):
        read(table.assign(y=values * (400 // len(values))), label_col="y")


def test_tabular_keeps_every_row():
    frame = pd.DataFrame({"user": ["a", "a", None, "b"], "item": ["x", "x", "x", None], "liked": [1, 1, 0, 0]})
    assert read(frame, tabular=True).events.label.tolist() == [1, 1, 0, 0]
    assert len(read(frame).events) == 1
    assert stored(read(frame, tabular=True).preprocessor).kind == LOG_AS_ROWS


def test_rows_of_one_id_are_pooled(tmp_path):
    tags = """
        movieId,title,tag,price,added
        10,Up,funny,9,2024-01-01
        20,,dark,1.50,
        10,UP!,sad,100,2024-01-02
        20,Heat,,,
        10,Up,funny,20,2024-01-03
        ,Lost,sad,1,
        30,New,,,
    """
    dataset = read(write(tmp_path, LOG), write(tmp_path, tags, "tags.csv"))
    assert {name: column.to_pylist()[1:] for name, column in dataset.preprocessor.catalogue.attributes.items()} == {
        "title": ["Up", "Heat", "New"],
        "tag": ["funny|sad", "dark", None],
        "price": ["20", "1.50", None],
        "added": ["2024-01-01", None, None],
    }
    assert "3 rows of tags.csv pooled" in said(dataset, "item features")


def test_the_encoders_of_feature_files_are_stored(tmp_path):
    people = pd.DataFrame({"userId": [1, 2], "age": [30, 40]})
    films = pd.DataFrame({"movieId": [10, 20, 30], "genres": ["a|b", "b|c", "c|a"]})
    dataset = read(write(tmp_path, LOG), films, people)
    preprocessor = stored(dataset.preprocessor)
    for encoder, frame, fields in (
        (preprocessor.schema.encoders["item"], films, dataset.item_fields),
        (preprocessor.schema.encoders["user"], people, dataset.user_fields),
    ):
        encoded = encoder.encode(read_table(frame))
        np.testing.assert_array_equal(encoded.tokens, fields.tokens[1:])
        np.testing.assert_array_equal(encoded.weights, fields.weights[1:])
    assert "user" not in preprocessor.without_users().schema.encoders
