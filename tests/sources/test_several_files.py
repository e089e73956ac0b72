"""Commands on several files: overlap, event types from names, and `--sql`."""

import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from fit_helpers import clean, quick_fit
from hypothesis import given, settings
from hypothesis import strategies as st

import nextlike
from nextlike import NextlikeError
from nextlike.cli.data import stem_of
from nextlike.experiments.identity import hash_data
from nextlike.ingest.several_files import merge_exports
from nextlike.sources import pieces
from nextlike.sources.reading import Query, read_pieces

LOG = clean()
POPULAR = ("--model", "popular", "-q")
JOIN = "select user, item, day, order_id, quantity from orders join order_lines using (order_id)"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, frame in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        frame.to_parquet(name) if name.endswith(".parquet") else frame.to_csv(name, index=False)


def plan(data, **options):
    return nextlike.fit(data, dry_run=True, quiet=True, **options)


def merged(source):
    table = pieces.join_pieces(read_pieces(source, merge=merge_exports))
    return list(zip(*(column.to_pylist() for column in table.columns.values()), strict=True))


def test_overlapping_exports_give_the_model_of_one_file():
    write({"whole.csv": LOG, "exports/may.csv": LOG[:400], "exports/june.parquet": LOG[250:]})
    joined = plan(["exports/may.csv", "exports/june.parquet"])
    assert hash_data(joined) == hash_data(plan("whole.csv"))
    assert "Skipped 150 lines" in repr(joined)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(files=st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=25), min_size=2, max_size=4))
def test_a_line_counts_as_often_as_in_the_file_that_has_it_most(files):
    frames = [pd.DataFrame({"user": "ann", "item": items, "date": "2024-01-02"}) for items in files]
    most = Counter()
    for items in files:
        most |= Counter(items)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "PIECE_BYTES", 160)  # five rows
        assert Counter(item for _, item, _ in merged(frames)) == most


@pytest.mark.parametrize(
    ("names", "plays"),
    [
        (["part-00000.csv", "part-00001.csv"], 4),
        (["plays-000000000000.csv", "plays-000000000001.csv"], 4),
        (["0.parquet", "1.parquet"], 4),
        (["may-000000000000.csv", "june-000000000000.csv"], 2),
        (["monday/part-0.csv", "tuesday/part-0.csv"], 2),
        (["20240101_000000.csv", "20240102_000000.csv"], 2),
        (["export (1).csv", "export (2).csv"], 2),
    ],
)
def test_equal_lines_add_up_only_among_the_parts_of_one_table(names, plays):
    twice = pd.DataFrame({"user": "ann", "item": ["song", "song"], "date": "2024-01-02"})
    write({f"log/{name}": twice for name in names})
    assert len(merged("log")) == len(merged([f"log/{name}" for name in names])) == plays


def test_rows_that_are_equal_by_chance_all_stay():
    table = pd.DataFrame({"plan": ["free", "pro"] * 10, "churn": [0, 1, 1, 1] * 5})
    assert len(merged([table, table])) == 40


@pytest.mark.parametrize("piece_bytes", [pieces.PIECE_BYTES, 4000])
def test_views_and_purchases_are_one_funnel(piece_bytes, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    views = LOG.drop(columns="rating")
    purchases = views[::4].assign(timestamp=views["timestamp"] + 5, quantity=2)
    whole = pd.concat([views.assign(event="view"), purchases.assign(event="purchase")])
    renamed = purchases.rename(columns={"user_id": "customer_id"})
    write({"product_views.csv": views, "purchases_2024.csv": renamed, "whole.csv": whole})
    joined = plan(["product_views.csv", "purchases_2024.csv"])
    assert joined.data == plan("whole.csv").data
    assert joined.preprocessor.schema.has_funnels
    assert joined.problem.histories.events.label.tolist().count(1) == len(purchases)


@pytest.mark.parametrize(
    ("names", "events"),
    [
        (["orders.csv", "returns.csv"], ["purchase", "return"]),
        (["likes.csv", "dislikes.csv"], ["like", "dislike"]),
        (["add-to-cart.csv", "pageViews.csv"], ["cart", "view"]),
        (["orders-may.csv", "sales-june.csv"], []),
    ],
)
def test_event_types_come_from_names_that_differ(names, events):
    write({name: pd.DataFrame({"user": [name], "item": "fig"}) for name in names})
    assert [cell for row in merged(names) for cell in row[2:]] == events


def test_an_update_takes_the_event_type_from_the_name_of_one_file():
    views = LOG.drop(columns="rating")
    write({"views.csv": views, "purchases.csv": views[::4], "later/purchases.csv": views[:2].assign(user_id="new")})
    model = quick_fit(["views.csv", "purchases.csv"], "popular")
    assert model.update("later/purchases.csv").stored_users(["new"]) == ["new"]


def test_every_command_takes_several_files(cli):
    later = LOG.tail(4).assign(user_id="new", timestamp=LOG["timestamp"].max() + 60)
    write({"log-1.csv": LOG[:300], "log-2.csv": LOG[300:], "a.csv": later[:3], "b.csv": later[1:]})
    write({"stock/part-0.csv": LOG[["item_id"]][:1], "stock/part-1.csv": LOG[["item_id"]][1:2]})
    assert cli("fit", "log-1.csv", "log-2.csv", "-q", "--set", "epochs=1").code == 0
    model = "log.nextlike"
    assert len(cli("predict", model, "a.csv", "b.csv").csv()) == 6
    assert cli("evaluate", model, "a.csv", "b.csv", "--json").json()["data"]["events"] == 4
    assert cli("update", model, "a.csv", "b.csv", "--no-train", "--json").json()["data"]["events"] == 4
    listed = cli("recommend", model, "--user", "stranger", "--among", "stock").csv()
    assert set(listed["item"]) == set(LOG["item_id"][:2])
    assert cli("compare", "log-1.csv", "log-2.csv", *POPULAR, "--seeds", 1).code == 0
    assert Path("log-comparison.csv").exists()

    before = Path(model).read_bytes()
    Path("b.csv").write_text(Path("b.csv").read_text().replace("new", "newer")[:-14])
    assert cli("update", model, "a.csv", "b.csv").refusal().startswith("b.csv, line 4")
    assert Path(model).read_bytes() == before
    for inputs in (["a.csv", "stock/part-1.csv"], ["stock"], ["stock/*.csv"]):
        assert "also an input" in cli("predict", model, *inputs, "-o", "stock/part-1.csv").refusal()
        assert "also an input" in cli("compare", *inputs, "-o", "stock/part-1.csv").refusal()


def test_a_fit_of_a_folder_resumes_only_on_the_same_rows(heed_ctrl_c):
    class Stop(nextlike.Callback):
        def on_epoch(self, *_):
            signal.raise_signal(signal.SIGINT)

    write({"log/part-0.csv": LOG[:300], "log/part-1.csv": LOG[300:], "other/part-0.csv": LOG[:300]})
    stopped = quick_fit("log", epochs=3, output="log/model.nextlike", callbacks=[Stop()])
    assert stopped.evaluation["interrupted"]
    with pytest.raises(NextlikeError, match="checkpoint"):
        quick_fit("other", epochs=3, output="log/model.nextlike", resume=True)
    assert "interrupted" not in quick_fit("log", epochs=3, output="log/model.nextlike", resume=True).evaluation


@pytest.mark.parametrize(
    ("data", "stem"),
    [
        (["log-part1.csv"], "log-part1"),
        (["orders-may.csv", "orders-june.csv.zst"], "orders"),
        (["views.csv", "purchases.csv"], "views"),
        (["events/day=1/part-0.csv", "events/day=2/part-0.csv"], "events"),
        (["logs/*.csv"], "logs"),
        (["logs/plays-*"], "plays"),
        (["logs/"], "logs"),
    ],
)
def test_the_default_name_of_an_output(data, stem):
    Path("log-part1.csv").touch()
    assert stem_of(data) == stem


@pytest.mark.parametrize("column", ["rating", "date"])
def test_a_large_folder_whose_first_piece_has_one_value_of_its_partition_column(column, monkeypatch):
    log = LOG.assign(date=["2024-01-01", "2024-01-05"] * 300).drop(columns="timestamp")
    log.to_parquet("log", partition_cols=[column])
    whole = plan(log)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1000)
    large = plan("log")
    roles = large.preprocessor.schema.roles
    assert (roles.label, list(roles.time), large.data) == ("rating", ["date"], whole.data)


def test_parts_with_no_header_and_a_partition_column_make_a_model():
    for day, rows in LOG.groupby(LOG.index % 2 + 1):
        Path(f"log/date=2024-01-0{day}").mkdir(parents=True)
        rows.drop(columns="timestamp").to_csv(f"log/date=2024-01-0{day}/part-0.csv", header=False, index=False)
    model = quick_fit("log", "popular")
    roles = model._preprocessor.schema.roles
    assert (roles.user, roles.item, roles.label, list(roles.time)) == ("1", "2", "3", ["date"])
    assert not model.update("log/date=2024-01-02").changed


def test_a_refusal_offers_the_command_with_all_its_files_and_its_query(cli):
    zeros = LOG.assign(rating=[0, 0, 0, 7, 9] * 120)
    write({"a.csv": zeros[:300], "b.csv": zeros[300:]})
    refusal = cli("fit", "a.csv", "b.csv", "--sql", "from data").refusal()
    assert "nextlike fit a.csv b.csv --sql 'from data' --unrated 0" in refusal


def test_fit_reads_a_pipe(cli, monkeypatch):
    write({"log.parquet": LOG})
    with subprocess.Popen(["cat", "log.parquet"], stdout=subprocess.PIPE, text=True) as cat:
        monkeypatch.setattr(sys, "stdin", cat.stdout)
        assert cli("fit", "-", *POPULAR).code == 0
    assert nextlike.load("data.nextlike").evaluation["data"]["events"] == len(LOG)


@pytest.fixture
def shop():
    """Orders in one file and their lines in a folder, and the log that joining them gives."""
    number = pd.Series(range(len(LOG)))
    log = pd.DataFrame(
        {
            "user": (number // 3 % 20).map("{:03}".format),
            "item": LOG["item_id"],
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(number // 6, unit="D")).dt.strftime("%Y-%m-%d"),
            "order_id": number // 3,
            "quantity": number % 12,
        }
    )
    lines = log[["order_id", "item", "quantity"]]
    write({"shop/orders.csv": log[["order_id", "user", "day"]].drop_duplicates()})
    write({"shop/order-lines/part-0.csv": lines[:100], "shop/order-lines/part-1.csv": lines[100:]})
    Path("shop/unused.csv").write_bytes(b"\0")
    return log


def test_a_query_joins_orders_to_their_lines(shop, cli):
    ordered = f"{JOIN} order by order_id::int, item, quantity::int"
    write({"whole.csv": shop.sort_values(["order_id", "item", "quantity"])})
    expected = hash_data(plan("whole.csv"))
    assert hash_data(plan("shop", sql=ordered)) == expected
    assert hash_data(plan(["shop/orders.csv", "shop/order-lines"], sql=ordered)) == expected

    assert cli("fit", "shop", "--sql", f"{JOIN} where day < '2024-04-01'", *POPULAR).code == 0
    assert cli("recommend", "shop.nextlike", "--user", "007").csv()["user"][0] == "007"
    assert cli("update", "shop.nextlike", "shop", "--sql", f"{JOIN} where false").code == 0
    assert cli("update", "shop.nextlike", "shop", "--sql", JOIN, "--json").json()["data"]["events"] > 0
    listed = cli("recommend", "shop.nextlike", "--events", "shop", "--sql", f"{JOIN} where user = '002'").csv()
    assert set(listed["user"]) == {"002"}
    assert cli("backtest", "shop", "--sql", JOIN, "--periods", 1, *POPULAR).code == 0


def test_a_query_calculates_with_numbers_and_keeps_ids_as_text(shop):
    rows = merged(Query("shop", f"select user, quantity * 2 from ({JOIN}) where quantity > 9 and user = '007'"))
    expected = shop[(shop["quantity"] > 9) & (shop["user"] == "007")]
    assert sorted(rows) == sorted(("007", str(2 * quantity)) for quantity in expected["quantity"]) != []
    frames = {"a": pd.DataFrame({"id": ["007", "7"]}), "b": pd.DataFrame({"id": ["007"], "price": ["4.50"]})}
    assert merged(Query(frames, "from a join b using (id)")) == [("007", "4.50")]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select * from lines", "lines does not exist. The tables are data, .*order-lines.*orders"),
        ("select * from read_csv('shop/orders.csv')", "reads only the data that is given"),
        ("copy (select 1) to 'out.csv'", "one SELECT query"),
        ("select nope from orders", "nope"),
        ("select year(day) from orders", "day::date"),
        ("select day::int from orders", "Could not convert"),
        ("selec", "syntax error"),
        ("select * from unused", "unused.csv is binary"),
        ("select * from orders where false", "no rows"),
    ],
)
def test_a_bad_query_gets_one_message(shop, sql, message):
    with pytest.raises(NextlikeError, match=message):
        plan("shop", sql=sql)
