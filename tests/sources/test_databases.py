"""SQLite and a real PostgreSQL server, as sources and as the place of results."""

import io
import sqlite3
import sys
import traceback
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import psycopg
import pyarrow as pa
import pytest
from cutting_proxy import cutting_proxy
from fit_helpers import CLEAN, clean, counter, held, quick_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from postgres_server import PASSWORD

import nextlike
from nextlike import NextlikeError
from nextlike.sources import pieces
from nextlike.sources.pieces import join_pieces
from nextlike.sources.reading import read_pieces, with_sql
from nextlike.sources.writing import write_frames
from nextlike.urls import hide_password, parse_url

ODD_NAME = 'a"; drop table log; -- %s ?'


def run(url: str, *statements: str) -> list[tuple]:
    """Run statements with the database's own driver, and return the rows of the last."""
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
    else:
        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        cursor = [connection.execute(statement) for statement in statements][-1]
        return cursor.fetchall() if cursor.description else []


def add_log(url: str) -> str:
    rows = ", ".join(map(str, clean()[["user_id", "item_id", "rating", "timestamp"]].itertuples(False, None)))
    run(url, "create table log (user_id text, item_id text, rating real, timestamp bigint)")
    run(url, f"insert into log values {rows}")
    return url


def cells(source, sql=None) -> dict[str, list]:
    table = join_pieces(read_pieces(with_sql(source, sql)))
    return {name: column.to_pylist() for name, column in table.columns.items()}


@cache
def fitted() -> nextlike.Recommender:
    return counter(CLEAN)


@cache
def fitted_with_likes() -> nextlike.Recommender:
    return quick_fit(CLEAN)


@pytest.fixture(params=["postgres", "sqlite"])
def database(request, tmp_path) -> str:
    """The URL of a database that has clean.csv as the table `log`."""
    is_postgres = request.param == "postgres"
    return add_log(request.getfixturevalue("postgres") if is_postgres else f"sqlite:///{tmp_path}/my shop #1.db")


@pytest.fixture
def model(tmp_path) -> Path:
    fitted().save(tmp_path / "m.nextlike")
    return tmp_path / "m.nextlike"


def test_a_table_or_a_query_gives_the_model_of_the_same_rows_in_a_file(database):
    assert held(counter(database)) == held(fitted())
    run(database, "create table other (x int)")
    assert held(counter(f"{database}?table=log")) == held(fitted())
    assert held(counter(database, sql="select * from log where item_id like 'i%'; -- all")) == held(fitted())
    with pytest.raises(NextlikeError, match=r"has the tables log, other\. Give a query with --sql"):
        counter(database)
    with pytest.raises(NextlikeError, match=r"no table 'logs'.*It has log, other"):
        counter(f"{database}?table=logs")


def test_a_sqlite_file_needs_no_url(tmp_path):
    add_log(f"sqlite:///{tmp_path}/shop.db")
    assert cells(tmp_path / "shop.db", "select count(*) as n from log") == {"n": ["600"]}
    with pytest.raises(NextlikeError, match="no database file"):
        cells(f"sqlite:///{tmp_path}/typo.db")
    assert not (tmp_path / "typo.db").exists()


def test_postgres_values_are_those_of_an_arrow_table(postgres):
    instant = datetime(2024, 7, 1, 23, 30, 0, 500000, UTC)
    values = {
        "'007'": "007",
        "9007199254740993": 9007199254740993,
        "123456789012345678901234567890.00": Decimal("123456789012345678901234567890"),
        "4.50::numeric(6, 2)": Decimal("4.50"),
        "4::numeric(6, 2)": Decimal("4.00"),
        "'NaN'::numeric(6, 2)": None,
        "1e15::float8": 1e15,
        "0.1::float8 + 0.2": 0.1 + 0.2,
        "true": True,
        "'2024-07-01 23:30:00.5Z'::timestamptz": pa.scalar(instant, pa.timestamp("us", "Asia/Kolkata")),
        "'2024-07-01 23:30'::timestamp": datetime(2024, 7, 1, 23, 30),
        "'infinity'::timestamptz": None,
        "'2024-02-01'::date": date(2024, 2, 1),
        "'90 seconds'::interval": timedelta(seconds=90),
        "array['a b', 'c,\"d\"', null]": ["a b", 'c,"d"'],
        "array[0.5, -1]::real[]": [0.5, -1.0],
        "'{}'::int[]": None,
        "E'two\\nlines, \"é\"'": 'two\nlines, "é"',
        "'NULL'": "NULL",
        "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    }
    expected = pa.table({f"c{number}": [value] for number, value in enumerate(values.values())})
    query = "select " + ", ".join(f"{expression} as c{number}" for number, expression in enumerate(values))
    session = quote("-c timezone=Asia/Kolkata -c datestyle=German -c extra_float_digits=-3")
    assert cells(f"{postgres}?options={session}", query) == cells(expected)


def test_sqlite_columns_of_mixed_types_lose_nothing(tmp_path):
    url = f"sqlite:///{tmp_path}/mixed.db"
    run(url, "create table t (a, b)", "insert into t values (7, 9007199254740993), ('007', 0.5), (null, 2.0)")
    assert cells(url) == {"a": ["7", "007", None], "b": ["9007199254740993", "0.5", "2"]}


def test_rows_come_in_pieces(database, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 2**16)
    query = "select a.timestamp as a, b.timestamp as b from log a, (select * from log limit 100) b"
    sizes = [len(piece) for piece in read_pieces(with_sql(database, query))]
    assert sum(sizes) == 60_000
    assert max(sizes) < 30_000


@pytest.mark.parametrize(
    "query",
    [
        "delete from log",
        "delete from log returning *",
        "select 1; commit; delete from log",
        "select 1) as q) to stdout; commit; delete from log; --",
        "with gone as (delete from log returning *) select * from gone",
        "select * into copied from log",
        "vacuum into 'copied.db'",
    ],
)
def test_a_query_changes_nothing(database, query, cli):
    cli("fit", database, "--sql", query, "--dry-run").refusal()
    assert len(cells(database)["user_id"]) == 600  # and `log` is still the only table
    assert not Path("copied.db").exists()


def test_a_function_in_a_query_cannot_write(postgres):
    run(add_log(postgres), "create function wipe() returns int language sql as 'delete from log returning 1'")
    with pytest.raises(NextlikeError, match="read-only transaction"):
        cells(postgres, "select wipe()")


def test_a_query_with_no_rows_updates_nothing(database, model, cli):
    assert cli("update", model, database, "--sql", "select * from log where false").code == 0
    assert "no rows" in cli("fit", database, "--sql", "select * from log where false").refusal()


@pytest.mark.parametrize(
    ("last_row", "message"),
    [("pg_terminate_backend(pg_backend_pid())", "connection was lost"), ("1 / (n - 5000) = 1", "division by zero")],
)
def test_a_failure_in_mid_read_changes_no_model(postgres, model, cli, last_row, message):
    before = model.read_bytes()
    query = f"""select 'u' || n as user_id, 'i01' as item_id, 5 as rating, 1800000000 + n as timestamp
        from generate_series(1, 9000) n where case when n = 5000 then {last_row} else true end"""
    assert message in cli("update", model, postgres, "--sql", query).refusal()
    assert model.read_bytes() == before


def test_a_network_that_fails_changes_no_model_and_no_table(postgres, postgres_server, model, cli):
    before = model.read_bytes()
    write_frames([pd.DataFrame({"item": ["old"]})], f"{add_log(postgres)}?table=lists")
    with cutting_proxy(postgres_server.port, after_bytes=9000) as port:
        result = cli("update", model, postgres.replace(str(postgres_server.port), str(port)) + "?table=log")
    assert "connection was lost" in result.refusal()
    assert result.err.count("\n") == 1
    assert model.read_bytes() == before

    def lose_the_connection():
        yield pd.DataFrame({"item": ["new"]})
        run(postgres, "select pg_terminate_backend(pid, 9000) from pg_stat_activity where query like 'COPY%'")
        yield pd.DataFrame({"item": ["newer"]})

    with pytest.raises(NextlikeError, match="connection was lost"):
        write_frames(lose_the_connection(), f"{postgres}?table=lists")
    assert run(postgres, "select * from lists") == [("old",)]


def test_a_wrong_password_gets_one_message(postgres, model, cli):
    before = model.read_bytes()
    wrong = postgres.replace(PASSWORD, "qqq@qqq/qqq qqq#?%qqq")
    message = cli("update", model, wrong).refusal()
    assert "password authentication failed" in message
    assert "qqq" not in message
    assert model.read_bytes() == before
    with pytest.raises(NextlikeError) as raised:
        nextlike.fit(wrong)
    assert "qqq" not in "".join(traceback.format_exception(raised.value))


def test_the_password_is_shown_and_stored_nowhere(postgres, cli):
    log = f"{add_log(postgres)}?table=log"
    in_query = postgres.replace(f":{PASSWORD}", "") + f"?password={PASSWORD}"
    results = [
        cli("fit", in_query, "--model", "counter", "--report", "report.html", "--json"),
        cli("fit", log, "--model", "counter"),
        cli("update", "log.nextlike", log, "--json"),
        cli("recommend", "log.nextlike", "--all", "--exclude", log, "-o", f"{postgres}?table=lists", "--json"),
        cli("compare", log, "--models", "counter", "--seeds", "1", "-o", f"{postgres}?table=scores", "--json"),
    ]
    assert [result.code for result in results] == [0] * 5, results
    refusals = [
        cli("fit", postgres, "--sql", "select md5(user_id) a, md5(item_id) b from log"),
        cli("fit", postgres, "--sql", "select nonsense"),
        cli("fit", log, "-o", log),
        cli("fit", log, "--report", postgres),
        cli("fit", log.replace("postgresql", "mysql")),
        cli("tune", log, "-o", postgres),
        cli("export", "log.nextlike", "-o", postgres),
        cli("inspect", postgres),
        cli("inspect", "log.nextlike", postgres),
        cli("recommend", "log.nextlike", "--all", "-o", postgres),
        cli("recommend", "log.nextlike", "--all", "--rules", postgres),
        cli(postgres),
        cli("inspect", "log.nextlike", postgres.replace(PASSWORD, f"a b {PASSWORD}")),
        cli("fit", f"host=127.0.0.1 password={PASSWORD}"),
    ]
    assert [result.code for result in refusals] == [2] * len(refusals), refusals
    assert PASSWORD not in repr(results + refusals)
    for file in Path().iterdir():
        assert PASSWORD.encode() not in file.name.encode() + file.read_bytes()


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.text("@/:?#&[], x9é", min_size=1), st.sampled_from(["db/shop", "db:5432/shop?table=t", "[::1]/a?user=x%40y"]))
def test_a_password_needs_no_escaping(password, rest):
    url = f"postgresql://me:{password}@{rest}"
    assert parse_url(url).secrets == {"password": password}
    assert hide_password(url) == f"postgresql://me@{rest}"


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(NextlikeError, match=r"nextlike\[postgres\]"):
        nextlike.fit("postgresql://127.0.0.1/shop")


def test_results_in_a_table_are_those_in_a_file(database, cli):
    model = "m.nextlike"
    fitted_with_likes().save(model)
    commands = [
        ["recommend", model, "--all"],
        ["similar", model, "i01"],
        ["audience", model, "--item", "i01"],
        ["predict", model, f"{database}?table=log"],
    ]
    for command in commands:  # each has other columns than the table that it replaces
        result = cli(*command, "-o", f"{database}?table=results")
        assert result.code == 0, result.err
        stored = pd.read_csv(io.StringIO(pd.DataFrame(cells(f"{database}?table=results")).to_csv(index=False)))
        pd.testing.assert_frame_equal(stored, cli(*command).csv(), check_like=True, check_dtype=False)


def test_names_and_values_stay_text(database):
    url = f"{database}?table={quote(ODD_NAME)}"
    texts = ["'); drop table log; --", "\\.", "=1+1", 'a"\n,b']
    for _ in range(2):
        write_frames([pd.DataFrame({ODD_NAME: texts})], url)
    assert cells(url) == {ODD_NAME: texts}
    assert run(database, "select count(*) from log") == [(600,)]


def test_a_table_is_replaced_whole_or_not_at_all(database):
    def fail_midway():
        yield pd.DataFrame({"item": ["new"]})
        assert run(database, "select * from shown") == [("old",)]  # and readers are not kept waiting
        raise KeyboardInterrupt

    write_frames([pd.DataFrame({"item": ["old"]})], f"{database}?table=lists")
    run(database, "create view shown as select item from lists", "create unique index once on lists (item)")
    for table in ("lists", "fresh"):
        with pytest.raises(KeyboardInterrupt):
            write_frames(fail_midway(), f"{database}?table={table}")
    with pytest.raises(NextlikeError, match=r"(?i)unique"):
        write_frames([pd.DataFrame({"item": ["new", "new"]})], f"{database}?table=lists")
    assert run(database, "select * from shown") == [("old",)]
    with pytest.raises(NextlikeError, match="no table 'fresh'"):
        cells(f"{database}?table=fresh")


def test_only_a_table_for_these_results_is_replaced(database, model, cli):
    assert "holds other data" in cli("similar", model, "i01", "-o", f"{database}?table=log").refusal()
    rows = f"{database}?table=log"
    assert "also an input" in cli("predict", model, rows, "-o", rows).refusal()
    assert run(database, "select count(*) from log") == [(600,)]
    run(database, "create table own (note text default 'kept', item int)", "insert into own values ('old', 1)")
    write_frames([pd.DataFrame({"item": ["2"]})], f"{database}?table=own")
    assert run(database, "select * from own") == [("kept", 2)]
