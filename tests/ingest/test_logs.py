"""From a log file to events."""

import shlex
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_helpers import CASES, listing, read, said, write

from nextlike.data.events import NO_TIME, SECOND, Kind
from nextlike.errors import NextlikeError

SAME = "excel_semicolon.csv no_header.tsv double_colon.dat messy_lines.csv day_first.csv ratings[1].csv duplicates.csv"
RENAMED = "ids_exact.csv cp1252.csv ids_formula_html.csv"
TAKEN, FOLLOW_UP, SHOWN, RETURNED, _, UNDONE = Kind


@pytest.fixture(scope="module")
def clean():
    return read(CASES / "clean.csv")


def ratings(values, name="rating"):
    return pd.DataFrame({"user": "u", "item": range(len(values)), name: values, "time": range(len(values))})


def test_clean(clean):
    assert (len(clean.events), len(clean.preprocessor.users), len(clean.preprocessor.items)) == (600, 41, 31)
    assert clean.events.label.sum() == 304
    assert listing(clean, "user", "item", "time", "grade")[0] == ("u17", "i30", 1704068220 * SECOND, 1.5)
    assert clean.events.offsets[1] == 0
    assert (clean.preprocessor.has_like, clean.preprocessor.ordered, clean.preprocessor.calendar) == (True, True, True)


@pytest.mark.parametrize("name", [*SAME.split(), *RENAMED.split()])
def test_the_same_events_in_another_spelling(clean, name):
    other = read(CASES / name)
    for column in ("user", "item", "time", "basket", "kind", "level", "grade", "liked", "label", "strength"):
        ours, theirs = getattr(other.events, column), getattr(clean.events, column)
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert (listing(other, "user", "item") == listing(clean, "user", "item")) == (name in SAME)


@pytest.mark.parametrize(
    ("name", "topic", "text"),
    [
        ("duplicates.csv", "dropped", "40 rows"),
        ("empty_ids.csv", "rows", "600 rows read; 5 rows dropped, the first on line 12"),
        ("late_change.csv.gz", "rows", "24,002 rows read"),
        ("no_header.tsv", "item", "column 2"),
        ("times_equal.csv", "time", "no usable time"),
        ("one_class.csv", "like", "only one value"),
    ],
)
def test_findings(name, topic, text):
    assert text in said(read(CASES / name), topic)


def test_one_second_apart():
    history = [item for user, item in listing(read(CASES / "one_second_shuffled.csv"), "user", "item") if user == "u01"]
    assert history[-3:] == ["i22", "i06", "i16"]


def test_equal_times_are_no_time():
    dataset = read(CASES / "times_equal.csv")
    assert not dataset.preprocessor.ordered
    assert (dataset.events.time == NO_TIME).all()
    assert dataset.events.opens.all()


def test_one_class_has_no_labels():
    dataset = read(CASES / "one_class.csv")
    assert not dataset.preprocessor.has_like
    assert (dataset.events.label == -1).all()


def test_ambiguous_dates_show_the_commands():
    with pytest.raises(NextlikeError) as refusal:
        read(CASES / "ambiguous_dates.csv")
    assert shlex.split(str(refusal.value).splitlines()[-1])[-2:] == ["--time-format", "month-first"]
    assert len(read(CASES / "ambiguous_dates.csv", time_format="day-first").events)


def test_file_order_keeps_repeats(tmp_path):
    dataset = read(write(tmp_path, "user,item\na,y\na,x\na,y"), file_order=True)
    assert listing(dataset, "item", "time") == [("y", 0), ("x", SECOND), ("y", 2 * SECOND)]
    assert (dataset.preprocessor.ordered, dataset.preprocessor.calendar) == (True, False)


def test_shop(tmp_path):
    shop = """
        InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID
        1,A,Mug,2,2024-01-01 10:00,2.5,14075.0
        1,B,Jug,1,2024-01-01 10:01,3.5,14075
        1,A,Mug,3,2024-01-01 10:01,2.5,
        2,A,damaged,1,2024-01-02 10:00,2.5,
        3,B,Jug,1,2024-01-02 10:00,3.5,
        C4,A,Mug,-1,2024-01-03 10:00,2.5,14075.0
        C5,B,Jug,-1,2024-01-03 10:00,3.5,
        6,B,Jug,0,2024-01-04 10:00,3.5,14075.0
        7,B,Jug,1,,3.5,14075.0
        Total,,,many,all year,,
    """
    dataset = read(write(tmp_path, shop))
    assert listing(dataset, "user", "item", "basket", "kind", "strength") == [
        ("14075.0", "A", 0, TAKEN, 5),
        ("14075.0", "B", 0, TAKEN, 1),
        ("14075.0", "A", 1, RETURNED, 1),
        (None, "A", 2, TAKEN, 1),
        (None, "B", 3, TAKEN, 1),
    ]
    assert dataset.events.user.tolist() == [1, 1, 1, 2, 3]
    assert dataset.events.users == len(dataset.user_fields) == 4
    assert dataset.preprocessor.titles([1, 2, 0]).tolist() == ["Mug", "Jug", None]
    assert "4 rows dropped" in said(dataset, "rows")
    assert not dataset.preprocessor.has_like


def test_orders_without_times_are_baskets(tmp_path):
    dataset = read(write(tmp_path, "order_id,customer,sku\n1,a,x\n2,a,x\n1,a,y"))
    assert listing(dataset, "item", "basket") == [("x", 0), ("y", 0), ("x", 1)]


@pytest.mark.parametrize("guest", ["Guest", "0"])
def test_guests_are_not_one_giant_user(guest):
    users = [*map(str, range(1, 31)), *[guest] * 10]
    dataset = read(pd.DataFrame({"customer": users, "order_id": range(40), "sku": "x"}))
    assert (len(dataset.preprocessor.users), dataset.events.users) == (31, 41)


def test_sessions_are_histories_where_users_are_mostly_blank(tmp_path):
    clicks = """
        session_id;user_id;item_id;timeframe;eventdate
        1;NA;b;526309;2016-05-09
        1;NA;a;1018;2016-05-09
        2;7;a;5;2016-05-10
    """
    dataset = read(write(tmp_path, clicks))
    assert listing(dataset, "user", "item", "basket") == [("1", "a", 0), ("1", "b", 1), ("2", "a", 2)]
    assert dataset.events.time[1] - dataset.events.time[0] == (526309 - 1018) * 1000


@pytest.mark.parametrize(
    ("header", "first", "second", "option"),
    [
        ("date,time", "2024-02-03,09:00", "2024-03-14,00:00", None),
        ("Datum,Uhrzeit", "03.02.2024,09:00:00", "14.03.2024,00:00:00", None),
        ("year,month,day,hour", "2024,2,3,9", "2024,3,14,0", None),
        ("day,month,year,time", "3,Feb,24,09:00", "14,March,24,00:00", None),
        ("birth_date,seen", "1990-01-01,2024-02-03 09:00", "1990-01-01,2024-03-14 00:00", None),
        ("p,q", "09:00,2024-02-03", "00:00,2024-03-14", "Q+P"),
    ],
)
def test_times_in_several_columns(tmp_path, header, first, second, option):
    dataset = read(write(tmp_path, f"user,item,{header}\na,x,{first}\na,y,{second}"), time_col=option)
    expected = np.array(["2024-02-03T09:00", "2024-03-14"], "datetime64[us]").astype(np.int64)
    assert dataset.events.time.tolist() == expected.tolist()
    assert dataset.preprocessor.instant("2024-03-14") == expected[1]


def test_impossible_day_is_refused(tmp_path):
    with pytest.raises(NextlikeError, match="line 3"):
        read(write(tmp_path, "user,item,year,month,day\na,x,2024,2,3\na,y,2024,2,30"))


@pytest.mark.parametrize(
    ("user", "item"),
    [
        ("userId", "movieId"),
        ("User-ID", "ISBN"),
        ("visitorid", "itemid"),
        ("reviewerID", "asin"),
        ("Kundennummer", "Artikel-Nr."),
        ("id_cliente", "Código de producto"),
        ("user_id:token", "item_id:token"),
        ("Email", "Lineitem sku"),
    ],
)
def test_usual_names(user, item):
    assert listing(read(pd.DataFrame({item: ["x"], user: ["a"]})), "user", "item") == [("a", "x")]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("who,what,n\na,x,1\nb,y,2\nc,z,3", {}, "--user-col who --item-col what"),
        ("user_id,customer_id,item\n1,1,x\n2,1,y", {}, "--user-col customer_id"),
        ("user,item,opened,closed\na,x,2024-01-01,2024-01-02", {}, "--time-col opened"),
        ("user,item\na,x", {"time_col": "when"}, "Its columns are user, item"),
        ("user,item\na,x", {"ignore": "price"}, "--ignore names 'price'"),
        ("user,item\na,x", {"user_col": "user", "item_col": "USER"}, "both name"),
        ("user,item\na,x", {"like": "4+"}, "--label-col"),
        ("user,item\n,x", {}, "No row"),
        ("user,item,rating\na,x,1\na,y,4\na,z,5", {"like": "4"}, r"4\+"),
        ("user,item,rating\na,x,1\na,y,4", {"like": "good one"}, "does not fit"),
        ("user,item,rating\na,x,1\na,y,900", {}, "--strength-col rating"),
        ("user,item,event\na,x,view\na,y,buy", {"like": "purchase"}, "buy, view"),
    ],
)
def test_refusals(tmp_path, text, options, message):
    with pytest.raises(NextlikeError, match=message):
        read(write(tmp_path, text), **options)


def test_headerless_columns_are_numbered(tmp_path):
    dataset = read(write(tmp_path, "i1,u1,5,1704068220\ni2,u1,1,1704068221"), user_col=2, item_col=1)
    assert listing(dataset, "user", "item", "label") == [("u1", "i1", 1), ("u1", "i2", 0)]


@pytest.mark.parametrize(
    ("values", "options", "labels"),
    [
        ([1, 3, 3.5, 5, None], {}, [0, 0, 1, 1, -1]),
        ([0, 1, 2], {}, [0, 0, 1]),
        ([1, 6, 7, 10], {}, [0, 0, 1, 1]),
        ([5, 69, 70, 100], {}, [0, 0, 1, 1]),
        ([-1, 1], {}, [0, 1]),
        ([True, False], {}, [1, 0]),
        (["No", "yes", "YES"], {}, [0, 1, 1]),
        (["👍", "👎"], {}, [1, 0]),
        ([1, 3, 5], {"like": "3+"}, [0, 1, 1]),
        ([1, 3, 5], {"like": "> 3,5"}, [0, 0, 1]),
        ([1, 3, 5], {"like": "1,5"}, [1, 0, 1]),
        ([0, 0, 0, 2, 9], {"unrated": 0}, [-1, -1, -1, 0, 1]),
        (["unrated", "2", "5"], {"unrated": "Unrated"}, [-1, 0, 1]),
    ],
)
def test_like_rules(values, options, labels):
    assert read(ratings(values), **options).events.label.tolist() == labels


@pytest.mark.parametrize(("values", "mark"), [([0, 0, 0, 2, 9], "0"), ([-1, 2, 9], "-1"), ([1, 3, 5, 99], "99")])
def test_marks_for_unrated_are_refused_with_the_command(tmp_path, values, mark):
    path = tmp_path / "my ratings.csv"
    ratings(values).to_csv(path, index=False)
    with pytest.raises(NextlikeError) as refusal:
        read(path)
    assert shlex.split(str(refusal.value).splitlines()[1]) == ["nextlike", "fit", str(path), "--unrated", mark]


def test_levels_keep_their_order():
    assert read(ratings([5, 0.5, None, 3])).events.level.tolist() == [3, 1, 0, 2]
    level = read(ratings(range(1, 101))).events.level
    assert (level[0], level[-1]) == (1, 31)
    assert (np.diff(level) >= 0).all()


def test_funnel(tmp_path):
    funnel = """
        user,item,event,time
        a,x,view,2024-01-01 10:00
        a,y,view,2024-01-01 10:05
        a,x,purchase,2024-01-01 10:20
        a,x,addtocart,2024-01-01 10:20
        a,x,view,2024-01-01 12:00
        a,z,impression,2024-01-01 12:01
        a,y,impression,2024-01-01 12:02
        a,y,view,2024-01-01 12:03
    """
    assert listing(read(write(tmp_path, funnel)), "item", "kind", "level", "liked", "label") == [
        ("x", TAKEN, 2, 0, 1),
        ("y", TAKEN, 2, 0, 0),
        ("x", FOLLOW_UP, 3, 0, -1),
        ("x", FOLLOW_UP, 4, 1, -1),
        ("x", TAKEN, 2, 0, 0),
        ("z", SHOWN, 1, 0, 0),
        ("y", TAKEN, 2, 0, 0),
    ]


def test_funnel_by_session_column_and_own_words(tmp_path):
    funnel = "user,session,item,step_name,time\na,1,x,look,1\na,1,x,keep,2\na,2,x,look,3"
    dataset = read(write(tmp_path, funnel.replace("step_name", "action")), like="keep")
    assert listing(dataset, "kind", "label") == [(TAKEN, 1), (FOLLOW_UP, -1), (TAKEN, 0)]


def test_a_funnel_without_times_is_one_basket(tmp_path):
    dataset = read(write(tmp_path, "user,item,event\na,x,purchase\na,y,view\na,x,view"))
    assert listing(dataset, "item", "kind", "label", "basket") == [
        ("y", TAKEN, 0, 0),
        ("x", FOLLOW_UP, -1, 1),
        ("x", TAKEN, 1, 1),
    ]


def test_purchases_and_returns_are_no_funnel(tmp_path):
    dataset = read(write(tmp_path, "user,item,type\na,x,purchase\na,y,purchase\na,x,refund"))
    assert listing(dataset, "kind", "label") == [(UNDONE, -1), (TAKEN, -1), (RETURNED, -1)]


def test_impressions_context_and_details():
    frame = ratings([0, 1] * 20, "clicked").assign(
        device=["phone"] * 20 + ["desk"] * 20, dwell=np.arange(40) % 7 / 2, request_id=np.arange(40) * 3
    )
    dataset = read(frame, context="Device")
    assert listing(dataset, "kind", "label")[:2] == [(SHOWN, 0), (TAKEN, 1)]
    assert (said(dataset, "context"), said(dataset, "unused")) == ("category: device", "request_id")
    assert "dwell" in said(dataset, "details")
    assert dataset.events.context.given.all()
    assert "dwell" in said(read(frame, tabular=True), "context")
    assert not read(frame, ignore=["dwell", "device"]).events.details.layout.slots


ROWS = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("wxyz"), st.integers(0, 4)), max_size=25)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(ROWS, st.randoms())
def test_any_order_of_rows_gives_the_same_baskets(rows, random):
    rows = [("a", "w", 5), ("a", "w", 6), *rows]
    random.shuffle(rows)
    dataset = read(pd.DataFrame(rows, columns=["user", "item", "time"]))
    events = dataset.events
    found = listing(dataset, "user", "item", "time")
    assert Counter(found) == Counter({(user, item, time * SECOND) for user, item, time in rows})
    assert np.lexsort((events.item, events.time, events.user)).tolist() == list(range(len(events)))
    assert events.opens.sum() == len({(user, time) for user, _, time in rows})


@pytest.mark.parametrize(
    ("text", "options", "column", "values"),
    [
        ("u1,i1,13883\nu1,i2,5", {}, "strength", [13883, 5]),
        ("u1,i1,2\nu1,i2,1", {}, "item", [2, 1]),
        ("1,22,7,pv,1511544070\n1,23,7,buy,1511544080", {"user_col": 1, "item_col": 2}, "label", [0, 1]),
    ],
)
def test_other_columns_without_a_header(tmp_path, text, options, column, values):
    assert getattr(read(write(tmp_path, text), **options).events, column).tolist() == values
