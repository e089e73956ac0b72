"""`serve --store`, with real processes: two workers on SQLite, and two servers on one PostgreSQL."""

import copy
import json
import os
import resource
import signal
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import httpx2
import pandas as pd
import psycopg
import pytest
from fastapi.testclient import TestClient
from fit_helpers import DAY, ITEMS, START, assert_same, rich_fit
from nginx_helpers import proxying
from postgres_server import PASSWORD
from prometheus_client.parser import text_string_to_metric_families
from server_helpers import eventually, serving

import nextlike
from nextlike.server.access import Tokens
from nextlike.server.app import build_app
from nextlike.server.live_model import LiveModel

READ = {"Authorization": "Bearer r3ad"}
WRITE = {"Authorization": "Bearer wr1te"}
LATER = START + 400 * DAY


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    options = ("--store", folder / "events.db", "--workers", "2", "--write-token", "wr1te")
    with serving(rich_fit(), folder, "r3ad", options) as running:
        yield running


@pytest.fixture
def store(shared) -> Path:
    return shared.file.with_name("events.db")


@contextmanager
def in_process(folder: Path, store, tokens=Tokens(), **options):  # noqa: B008
    """A second server costs no import this way."""
    rich_fit().save(folder / "other.nextlike")
    live = LiveModel(folder / "other.nextlike", store=str(store), **options)
    with live.watching(), TestClient(build_app(live, tokens), "http://localhost") as http:
        yield http


def write(http, path, **body) -> dict:
    response = http.post(path, json=body, headers=WRITE)
    assert response.status_code == 200, response.text
    return response.json()


def read(http, path="/recommend", **body) -> dict:
    """On a new connection, and so from the next worker."""
    response = http.post(path, json=body, headers=READ | {"Connection": "close"})
    assert response.status_code == 200, response.text
    return response.json()


def list_items(http, path="/recommend", **body) -> list[str]:
    return [each["item"] for each in read(http, path, **body)["items"]]


def list_own(http, user) -> set[str]:
    return set(list_items(http, user=user, seen="only", k=99))


def get_health(http) -> dict:
    return http.get("/health").json()


def list_workers(server) -> list[int]:
    pid = server.process.pid
    children = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return [child for child in children if b"serve\0" in Path(f"/proc/{child}/cmdline").read_bytes()]


def update(server, store) -> dict:
    generation = get_health(server.http)["generation"]
    with nextlike.editing(server.file) as model:
        model.update(store=store, train=False)
    eventually(lambda: get_health(server.http)["generation"] > generation)
    return model.last_update


def test_an_event_shapes_the_very_next_answer_of_every_worker(shared):
    history = []
    for step, item in enumerate(rich_fit().recommend("u01", k=3)["item"]):
        history.append({"item": item, "rating": 5 - 2 * step, "time": LATER + step})
        assert write(shared.http, "/events", events=[history[-1] | {"user": "u01"}])["stored"] == 1
        expected = rich_fit().recommend("u01", history=history).drop(columns="user")
        for _ in range(2):
            assert_same(
                pd.DataFrame(read(shared.http, user="u01")["items"]), expected.astype({"score": float, "like": float})
            )


def test_every_question_about_a_user_sees_their_events(shared):
    history = [{"item": "i03", "rating": 5, "time": LATER}, {"item": "i04", "rating": 1, "time": LATER + 1}]
    write(shared.http, "/events", events=[entry | {"user": "newcomer"} for entry in history])
    best = list_items(shared.http, history=history)[0]
    for path, body in [("/explain", {"item": best}), ("/recommend", {"cart": ["i09"]}), ("/recommend", {"at": LATER})]:
        assert list_items(shared.http, path, user="newcomer", **body) == list_items(
            shared.http, path, history=history, **body
        )
    assert read(shared.http, user="newcomer")["notes"] == []
    assert list_items(shared.http, user="newcomer", history=["i07"]) == list_items(
        shared.http, history=[*history, "i07"]
    )

    lines = [{"cart": "a", "item": "i09", "user": "newcomer"}, {"cart": "b", "item": "i09"}]
    alone = list_items(shared.http, user="newcomer", cart=["i09"]) + list_items(shared.http, cart=["i09"])
    assert list_items(shared.http, carts=lines) == alone
    rows = [{"user": user, "item": "i05"} for user in ("u09", "newcomer", None)]
    likes = [row["like"] for row in read(shared.http, "/predict", rows=rows)["rows"]]
    expected = rich_fit().predict(pd.DataFrame(rows))["like"].tolist()
    expected[1] = rich_fit().predict(pd.DataFrame({"item": ["i05"]}), history=history)["like"][0]
    assert likes == pytest.approx(expected, abs=1e-4)


def test_a_retry_is_harmless_and_the_lines_of_one_order_are_no_retries(shared):
    events = [{"user": "retrier", "item": item, "id": "order-1"} for item in ("i01", "i02")]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: write(shared.http, "/events", events=events), range(6)))
    assert sorted((each["stored"], each["duplicates"]) for each in answers) == [(0, 2)] * 5 + [(2, 0)]
    assert write(shared.http, "/events", events=[events[0] | {"rating": 5}])["stored"] == 1


def check_that_nothing_old_returns_after_a_deletion(http) -> None:
    event = {"user": "regretter", "item": "i01", "id": "e1"}
    write(http, "/events", events=[event])
    assert http.delete("/users/regretter", headers=WRITE).json()["deleted"] == 1
    late = write(http, "/events", events=[event, event | {"id": "e2", "time": LATER}, event | {"item": "i02"}])
    assert (late["stored"], late["duplicates"], "2 events not stored" in late["notes"][0]) == (1, 0, True)
    assert list_own(http, "regretter") == {"i02"}


def test_a_late_retry_does_not_bring_a_deleted_user_back(shared):
    check_that_nothing_old_returns_after_a_deletion(shared.http)


def test_old_events_leave_the_store_only_once_they_are_learned(tmp_path):
    store = tmp_path / "events.db"
    with in_process(tmp_path, store, keep_days=30) as http, closing(sqlite3.connect(store, 60)) as database:
        write(http, "/events", events=[{"user": "regular", "item": item} for item in ("i01", "i02")])
        model = copy.copy(rich_fit()).update(store=store, train=False)
        write(http, "/events", events=[{"user": "regular", "item": "i03"}])
        with database:
            database.execute("UPDATE nextlike_events SET posted = 0 WHERE item_id <> 'i02'")
        model.save(tmp_path / "other.nextlike")
        eventually(lambda: database.execute("SELECT item_id FROM nextlike_events").fetchall() == [("i02",), ("i03",)])
        assert list_own(http, "regular") == {"i01", "i02", "i03"}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"time": "2999-01-01"}, "in the future"),
        ({"time": "soon"}, "is not a time"),
        ({"rating": 70}, "rating scale"),
        ({"rating": "good"}, "'good'"),
        ({"user": "guest"}, "not signed in"),
        ({"user": " "}, "no value"),
        ({"item": "undefined"}, "no value"),
        ({"item": "a\0b"}, "NUL"),
        ({"id": "x" * 257}, "256"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_one_bad_event_refuses_its_request_whole(shared, bad, cause):
    good = {"user": "careless", "item": "i01"}
    response = shared.http.post("/events", json={"events": [good, good | bad]}, headers=WRITE)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text
    assert list_own(shared.http, "careless") == set()


def test_writes_have_limits_and_a_token_of_their_own(shared, tmp_path):
    too_many = {"events": [{"user": "u", "item": "i01"}] * 1001}
    assert shared.http.post("/events", json=too_many, headers=WRITE).status_code == 422
    assert shared.http.post("/events", content=b"{}", headers=WRITE).status_code == 415
    for method, path in [("POST", "/events"), ("POST", "/items"), ("POST", "/merge"), ("DELETE", "/users/u02")]:
        statuses = [shared.http.request(method, path, json={}, headers=headers).status_code for headers in ({}, READ)]
        assert statuses == [401, 403]
    assert shared.http.post("/recommend", json={"user": "u02"}, headers=WRITE).status_code == 401
    with in_process(tmp_path, tmp_path / "events.db", Tokens(read="r3ad")) as http:
        assert http.delete("/users/u02", headers=READ).status_code == 403


def test_equal_tokens_are_refused(cli):
    assert "the same" in cli("serve", "m.nextlike", "--token", "a", "--write-token", "a").refusal()


def test_no_event_is_lost_or_doubled_and_no_connection_dropped_across_swaps(shared, store):
    update(shared, store)
    before = len(nextlike.load(shared.file)._histories.events)
    stop = threading.Event()

    def post_until_stopped(user: str) -> int:
        count = 0
        with closing(HTTPConnection(shared.url.split("/")[2], timeout=120)) as connection:  # it never reconnects
            while not stop.wait(0.05):
                body = json.dumps({"events": [{"user": user, "item": ITEMS[count % 30]}]})
                connection.request("POST", "/events", body, WRITE | {"Content-Type": "application/json"})
                assert json.load(connection.getresponse())["stored"] == 1
                count += 1
        return count

    workers = list_workers(shared)
    with ThreadPoolExecutor(2) as pool, closing(HTTPConnection(shared.url.split("/")[2], timeout=120)) as idle:
        idle.connect()
        posting = [pool.submit(post_until_stopped, user) for user in ("busy1", "busy2")]
        try:
            eventually(lambda: list_own(shared.http, "busy1"))
            update(shared, store)
            eventually(lambda: not set(workers) & set(list_workers(shared)))
        finally:
            stop.set()
        idle.request("GET", "/health")
        assert idle.getresponse().status == 200
    counts = [each.result() for each in posting]
    assert [read(shared.http, "/console/events", user=user)["total"] for user in ("busy1", "busy2")] == counts
    update(shared, store)
    assert len(nextlike.load(shared.file)._histories.events) == before + sum(counts)
    assert read(shared.http, "/console/events", user="busy1")["total"] == counts[0]


def test_a_visitor_is_merged_into_their_account(shared, store):
    unseen = rich_fit().recommend("u03", k=2)["item"].tolist()
    write(shared.http, "/events", events=[{"user": "cookie-1", "item": unseen[0]}])
    update(shared, store)
    write(shared.http, "/events", events=[{"user": "cookie-1", "item": unseen[1]}])
    own = list_own(shared.http, "u03")
    assert [write(shared.http, "/merge", visitor="cookie-1", user="u03")["moved"] for _ in range(2)] == [2, 0]
    assert (list_own(shared.http, "u03"), list_own(shared.http, "cookie-1")) == (own | set(unseen), set())


def test_stock_and_new_items_apply_at_once_and_outlast_a_swap(shared, store):
    everything = {"history": [], "k": 99}
    write(shared.http, "/items", items=[{"item": "i02", "stock": 0}, {"item": "i04", "in_stock": False}])
    for body in (
        everything,
        {"cart": ["i01"], "k": 99},
        everything | {"rules": {"pin": [{"items": ["i02"], "rank": 1}]}},
    ):
        assert not {"i02", "i04"} & set(list_items(shared.http, **body))
    assert "i02" not in list_items(shared.http, "/similar", item="i01", k=99)

    launch = {"item": "launch", "title": "The Launch", "genre": "Horror", "minutes": 500}
    write(shared.http, "/items", items=[launch, {"item": "i06", "minutes": 400}, {"item": "i04", "stock": "in stock"}])
    for _ in range(2):
        long_ones = read(shared.http, where=["minutes>=400", "genre=Horror"], **everything)["items"]
        assert {each["title"] for each in long_ones} == {"The Launch", "Film i06"}
        assert {"i02", "i04"} & set(list_items(shared.http, **everything)) == {"i04"}
        if "launch" not in nextlike.load(shared.file).catalogue()["item"].tolist():
            update(shared, store)
    write(shared.http, "/items", items=[{"item": "i02", "stock": 3}])
    for bad in ({"stock": "perhaps"}, {"minutes": "long"}, {}):
        assert shared.http.post("/items", json={"items": [{"item": "i02"} | bad]}, headers=WRITE).status_code == 422


def test_a_deleted_user_leaves_the_store_and_the_model_file(shared, store):
    write(shared.http, "/events", events=[{"user": user, "item": "i01"} for user in ("u05", "a/b@shop")])
    assert list_own(shared.http, "a/b@shop") == {"i01"}
    for user, quoted in [("u05", "u05"), ("a/b@shop", "a%2Fb@shop")]:
        response = shared.http.delete(f"/users/{quoted}", headers=WRITE)
        assert response.json()["deleted"] == 1
        if response.status_code == 202:  # on a busy machine
            eventually(lambda: nextlike.load(shared.file).stored_users("u05") == [None])
        assert "unknown user" in read(shared.http, user=user)["notes"][0]
    assert not any(b"a/b@shop" in file.read_bytes() for file in store.parent.glob("events.db*"))
    assert nextlike.load(shared.file).stored_users(["u05", "u06"]) == [None, "u06"]


def test_a_full_disk_refuses_writes_and_lists_still_come(shared):
    write(shared.http, "/events", events=[{"user": "thrifty", "item": "i01"}])
    eventually(lambda: len(list_workers(shared)) == 2)
    workers = list_workers(shared)
    event = {"user": "thrifty", "item": "i02", "id": 1}
    try:
        for worker in workers:  # every write to a file now fails
            resource.prlimit(worker, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        refusal = shared.http.post("/events", json={"events": [event]}, headers=WRITE)
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        assert list_own(shared.http, "thrifty") == {"i01"}
    finally:
        for worker in workers:
            resource.prlimit(worker, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert write(shared.http, "/events", events=[event])["stored"] == 1


def test_a_deleted_store_acknowledges_nothing(tmp_path):
    with in_process(tmp_path, tmp_path / "events.db") as http:
        write(http, "/events", events=[{"user": "early", "item": "i01"}])
        assert list_own(http, "early") == {"i01"}
        (tmp_path / "events.db").unlink()
        assert http.post("/events", json={"events": [{"user": "early", "item": "i02"}]}).status_code == 503
        assert list_own(http, "early") == {"i01"}


def test_acknowledged_events_survive_killed_workers_and_the_metrics_add_up(shared, store):
    write(shared.http, "/events", events=[{"user": "survivor", "item": "i01"}])
    killed = list_workers(shared)
    for worker in killed:
        os.kill(worker, signal.SIGKILL)
    eventually(lambda: len(set(list_workers(shared)) - set(killed)) == 2)
    assert list_own(shared.http, "survivor") == {"i01"}

    def count_stored() -> float:
        families = text_string_to_metric_families(shared.http.get("/metrics", headers=READ).text)
        return next(each.samples[0].value for each in families if each.name == "nextlike_stored_events")

    before = count_stored()
    for item in ITEMS[:4]:
        headers = WRITE | {"Connection": "close"}
        shared.http.post("/events", json={"events": [{"user": "survivor", "item": item}]}, headers=headers)
    assert count_stored() == before + 4
    with closing(sqlite3.connect(store)) as database:
        assert database.execute("SELECT count(*) FROM nextlike_events WHERE user_id = 'survivor'").fetchone() == (5,)


@pytest.mark.parametrize("prefix", ["/", "/recs/"])
def test_behind_nginx(shared, tmp_path, prefix):
    user = f"é{prefix}x y"
    with (
        proxying(shared, tmp_path, prefix) as url,
        httpx2.Client(base_url=url, trust_env=False, timeout=120) as http,
    ):
        write(http, "/events", events=[{"user": user, "item": "i07"}] * 1_000)
        assert list_own(http, user) == {"i07"}
        assert http.delete(f"/users/{user}", headers=READ).status_code == 403
        assert http.delete(f"/users/{user}", headers=WRITE).json()["deleted"] == 1_000
        assert "/users/{user}" in http.get("/openapi.json").json()["paths"]


def test_the_work_of_a_client_that_has_gone_is_dropped(shared):
    def count(status: str) -> float:
        families = text_string_to_metric_families(shared.http.get("/metrics", headers=READ).text)
        wanted = {"route": "/explain", "status": status}
        samples = [sample for family in families for sample in family.samples if sample.name.endswith("_total")]
        return sum(sample.value for sample in samples if sample.labels == wanted)

    body = json.dumps({"history": ITEMS * 60, "item": "i01"})
    head = f"Host: x\r\nAuthorization: {READ['Authorization']}\r\nContent-Type: application/json\r\n"
    before = count("200")
    host, port = shared.url.split("/")[2].split(":")
    for _ in range(20):
        with socket.create_connection((host, int(port))) as client:
            client.sendall(f"POST /explain HTTP/1.1\r\n{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    for _ in range(2):
        read(shared.http, "/explain", user="u01", item="i01")
    assert count("200") - before < 12


def test_two_machines_share_postgresql_and_outlast_its_loss(postgres_server, tmp_path, capsys):
    postgres = postgres_server.create_database()
    (tmp_path / "second").mkdir()
    with in_process(tmp_path, postgres, keep_days=1) as first, in_process(tmp_path / "second", postgres) as second:
        event = {"user": "u07", "item": rich_fit().recommend("u07")["item"][0], "id": "e1"}
        own = list_own(second, "u07") | {event["item"]}
        assert [write(http, "/events", events=[event])["stored"] for http in (first, second)] == [1, 0]
        assert list_own(second, "u07") == own
        write(first, "/events", events=[{"user": "cookie", "item": "i01"}, {"user": "leaver", "item": "i01"}])
        write(second, "/merge", visitor="cookie", user="account")
        write(first, "/items", items=[{"item": "i30", "stock": 0}])
        assert "i30" not in list_items(second, history=[], k=99)
        assert second.delete("/users/leaver").json()["deleted"] == 1
        assert (list_own(first, "account"), list_own(first, "leaver")) == ({"i01"}, set())

        check_that_nothing_old_returns_after_a_deletion(first)

        name = postgres.rpartition("/")[2]
        with psycopg.connect(postgres_server.get_url(), autocommit=True) as admin:
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            admin.execute("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = %s", [name])
            refusal = first.post("/events", json={"events": [event | {"id": "e2"}]})
            assert refusal.status_code == 503
            assert list_own(second, "u07") == own - {"i30"}
            assert "cannot be reached" in read(second, user="u08")["notes"][0]
            eventually(lambda: get_health(first)["store"] == "unavailable")
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        write(first, "/items", items=[{"item": "launch", "genre": "Horror"}])
        eventually(lambda: "launch" in list_items(second, history=[], k=99))
        write(first, "/events", events=[{"user": "account", "item": "i02"}])
        eventually(lambda: list_own(second, "account") == {"i01", "i02"})
        assert "i30" not in list_items(second, history=[], k=99)

    model = copy.copy(rich_fit()).update(store=postgres, train=False)
    assert model.last_update["data"]["events"] == 4
    model.save(tmp_path / "updated.nextlike")
    assert PASSWORD not in refusal.text + capsys.readouterr().err
    assert PASSWORD.encode() not in (tmp_path / "updated.nextlike").read_bytes()


def test_the_workers_end_with_a_killed_supervisor(shared):
    """It comes last, since it ends the shared server."""
    workers = list_workers(shared)
    shared.process.kill()

    def is_running(pid: int) -> bool:
        with suppress(OSError):
            return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
        return False

    eventually(lambda: not any(map(is_running, workers)))
