"""`nextlike serve`, over HTTP."""

import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from http.client import HTTPConnection

import pandas as pd
import pytest
import torch
from fastapi.testclient import TestClient
from fit_helpers import ITEMS, assert_same, quick_fit, rich_fit, shop_fit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema
from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families
from server_helpers import eventually, serving

import nextlike
from nextlike.server import answers, messages
from nextlike.server.access import Tokens
from nextlike.server.app import SLOW_CAPACITY, build_app
from nextlike.server.live_model import LiveModel

JSON = {"Content-Type": "application/json"}
TOKEN = {"Authorization": "Bearer s3cret"}
LONG_ID = 2**63 - 25


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(rich_fit(), tmp_path_factory.mktemp("log")) as running:
        yield running


@pytest.fixture(scope="module")
def table_server(tmp_path_factory):
    """It has a token, too."""
    rows = [(20 + row % 47, "AB"[row % 2], "yes" if row % 47 > 20 else "no") for row in range(300)]
    model = quick_fit(pd.DataFrame(rows, columns=["age", "plan", "left"]), "arfm", label_col="left")
    with serving(model, tmp_path_factory.mktemp("table"), "s3cret") as running:
        yield running


@pytest.fixture
def swapping(server):
    """The shared server, which gets its model back afterwards."""
    yield server
    swap(server, rich_fit())


def health(server) -> dict:
    return server.http.get("/health").json()


def swap(server, model) -> None:
    before = health(server)["generation"]
    model.save(server.file)
    eventually(lambda: health(server)["generation"] > before)


def answer(server, path, **body) -> dict:
    response = server.http.post(path, json=body, headers=TOKEN)
    assert response.status_code == 200, response.text
    return response.json()


def assert_lists(reply: dict, frame: pd.DataFrame) -> None:
    frame = frame.drop(columns=["user", "query"], errors="ignore").astype({"item": str})
    floats = dict.fromkeys(frame.select_dtypes("floating"), float)
    assert len(frame)
    assert_same(pd.DataFrame(reply["items"]), frame.astype(floats))


def counts(server, name) -> dict:
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {tuple(s.labels.values()): s.value for family in families for s in family.samples if s.name == name}


@pytest.mark.parametrize(
    "asked",
    [
        {"user": "u01"},
        {"history": ["i01", "i02"], "k": 3},
        {"history": []},
        {"user": "u02", "history": ["i05"], "seen": "only"},
        {"user": "u03", "among": ITEMS[:9], "exclude": ITEMS[:2], "seen": "include"},
        {"user": "u03", "where": {"genre": ["Horror"]}, "tail": 1},
        {"user": "u03", "where": ["genre=Comedy"], "rank_by": "like"},
        {"history": ["i07"], "rank_by": "both", "tail": 0.5},
    ],
)
def test_lists_are_the_librarys(server, asked):
    options = {name: value for name, value in asked.items() if name != "user"}
    reply = answer(server, "/recommend", **asked)
    assert reply["items"][0].keys() == {"item", "rank", "score", "like", "title"}
    assert_lists(reply, rich_fit().recommend(asked.get("user"), **options))


def test_neighbours_reasons_and_titles_are_the_librarys(server):
    model = rich_fit()
    assert_lists(answer(server, "/similar", item="i03", k=4), model.similar("i03", 4))
    best = model.recommend("u01").item[0]
    assert_lists(answer(server, "/explain", user="u01", item=best), model.explain("u01", best))

    def found(**query):
        return [each["item"] for each in server.http.get("/search", params=query).json()["items"]]

    assert sorted(found(q="I1 fílm", k=50)) == ITEMS[9:19]
    assert found(q="(.*") == []
    by_events = server.http.get("/search?k=50").json()["items"]
    assert by_events[-1] == {"item": "new", "events": 0, "title": "Film new"}
    assert sum(each["events"] for each in by_events) == model.evaluation["data"]["events"]


def test_likes_for_pairs_with_context_and_for_a_visitor(server):
    pairs = [{"user": "u01", "item": "i03", "device": "phone", "price": 2.5}, {"user": 7, "item": "i04"}]
    reply = answer(server, "/predict", rows=pairs)
    assert [row.pop("like") for row in reply["rows"]] == pytest.approx(rich_fit().predict(pd.DataFrame(pairs)).like)
    assert reply["rows"] == [pairs[0], {"user": "7", "item": "i04", "device": None, "price": None}]
    assert "1 row with an unknown user" in reply["notes"][0]
    [row] = answer(server, "/predict", rows=[{"item": "i03"}], history=["i01"])["rows"]
    assert row["like"] == pytest.approx(rich_fit().predict(pd.DataFrame({"item": ["i03"]}), history=["i01"]).like[0])


def test_a_rows_own_likes_are_kept(server):
    [row] = answer(server, "/predict", rows=[{"user": "u01", "item": "i03", "like": 5, "like_given": 6}])["rows"]
    assert (row["like_given_given"], row["like_given"], 0 < row["like"] < 1) == (5, 6, True)


def test_a_model_of_a_table_predicts_and_refuses_the_rest(table_server):
    rows = [{"age": 25, "plan": "A"}, {"age": None, "plan": "new"}]
    likes = [row["like"] for row in answer(table_server, "/predict", rows=rows)["rows"]]
    assert likes == pytest.approx(nextlike.load(table_server.file).predict(pd.DataFrame(rows)).like)
    http = table_server.http
    assert "lacks the column plan" in http.post("/predict", json={"rows": [{"age": 1}]}, headers=TOKEN).text
    for refused in (http.post("/recommend", json={"user": 1}, headers=TOKEN), http.get("/search", headers=TOKEN)):
        assert (refused.status_code, "fitted on a table" in refused.text) == (422, True)


def test_notes_go_to_whoever_asked_and_not_to_the_log(server):
    notes = answer(server, "/recommend", user="nobody", history=["x"])["notes"]
    assert notes == [
        "1 unknown user answered as having no history: nobody",
        "1 unknown item left out of the history: x",
    ]
    assert answer(server, "/recommend", user="u01")["notes"] == []
    assert "unknown" not in server.log.read_text()


def test_nothing_in_a_request_is_a_path(server, tmp_path):
    file = tmp_path / "items.csv"
    file.write_text("user,item\nu01,i01\n")
    for path, body in [
        ("/recommend", {"user": "u01", "among": str(file)}),
        ("/recommend", {"user": "u01", "exclude": str(file)}),
        ("/recommend", {"history": str(file)}),
        ("/recommend", {"user": "u01", "events": str(file)}),
        ("/predict", {"rows": str(file)}),
    ]:
        assert server.http.post(path, json=body).status_code == 422
    reply = answer(server, "/recommend", user="u01", among=[str(file)], seen="include")
    assert reply == {"items": [], "notes": ["1 unknown item in among ignored"]}


REFUSALS = [
    ("/recommend", {}, 422, 'with "user", "history" or both'),
    ("/recommend", {"user": "u01", "k": 1001}, 422, "k: Input should be less than or equal to 1000"),
    ("/recommend", {"user": "u01", "k": 10**400}, 422, "k: "),
    ("/recommend", {"user": "u01", "tail": 10**400}, 422, "tail: "),
    ("/recommend", {"user": True}, 422, "user: "),
    ("/recommend", {"user": " "}, 422, "A user id is empty"),
    ("/recommend", {"user": "u" * 1001}, 422, "at most 1000"),
    ("/recommend", {"history": [1] * 2001}, 422, "at most 2000"),
    ("/recommend", {"user": 1, "among": [1] * 20_001}, 422, "at most 20000"),
    ("/recommend", {"user": 1, "where": {"genre": "x" * 5000}}, 422, "at most 5,000"),
    ("/recommend", {"user": 1, "where": {"colour": "red"}}, 422, "Choose from"),
    ("/predict", {"rows": [{"item": 1}] * 1001}, 422, "at most 1000"),
    ("/predict", {"rows": [{f"a{n}": 1, f"b{n}": 1} for n in range(501)]}, 422, "1,000 columns"),
    ("/predict", {"rows": [{"item": [[1]]}]}, 422, "rows.0.item: Give text, a finite number"),
    ("/recommend", {"user": 1, "where": "genre=Horror"}, 422, "where: Give {"),
    ("/similar", {"item": "x"}, 422, "The model knows no item x"),
    ("/similar", '{"item": "\\ud83d"}', 400, "not valid JSON"),
    ("/similar", '{"item": NaN}', 400, "not valid JSON"),
    ("/similar", '{"item": 1' + "0" * 5000 + "}", 400, "not valid JSON"),
    ("/similar", "[" * 100_000, 400, "recursion limit"),
    ("/similar", "", 400, "not valid JSON"),
    ("/predict", '{"rows": [{"user": 1, "item": 1, "price": 1e999}]}', 422, "rows.0.price"),
    ("/similar", " " * 2**20 + "1", 413, "1,048,576 bytes"),
]


@pytest.mark.parametrize(("path", "body", "status", "words"), REFUSALS, ids=range(len(REFUSALS)))
def test_refusals_say_why(server, path, body, status, words):
    response = server.http.post(path, content=body if isinstance(body, str) else json.dumps(body), headers=JSON)
    assert (response.status_code, words in response.json()["detail"]) == (status, True), response.text


def test_requests_at_the_limits_are_answered(server):
    history, among = ["i01"] * messages.MOST_HISTORY, list(range(messages.MOST_LISTED))
    where = {"genre": ["Horror", "\N{KELVIN SIGN}" * (messages.MOST_WHERE_LENGTH - 30)]}
    reply = answer(server, "/recommend", history=history, exclude=among, where=where, k=1_000)
    assert sorted(each["item"] for each in reply["items"]) == ITEMS[1::2]
    rows = [{"user": 10**400, "item": "i01", "price": sign * 10**400} for sign in (1, -1)] * (messages.MOST_ROWS // 2)
    assert all(0 < row["like"] < 1 for row in answer(server, "/predict", rows=rows)["rows"])


@pytest.mark.parametrize(
    ("header", "sent"),
    [({"Content-Length": str(10**12)}, b""), ({"Transfer-Encoding": "chunked"}, b"100001\r\n" + b" " * (2**20 + 1))],
    ids=["declared", "chunked"],
)
def test_a_large_body_is_refused_before_it_ends(server, header, sent):
    connection = HTTPConnection("127.0.0.1", server.http.base_url.port, timeout=60)
    connection.request("POST", "/recommend", headers=JSON | header)
    connection.send(sent)
    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.parametrize("path", ["/recommend", "/predict", "/similar", "/explain", "/search"])
def test_requests_made_from_the_schema_get_answers_that_fit_it(server, path):
    schema = server.http.get("/openapi.json").json()
    [(method, operation)] = schema["paths"][path].items()

    def shape(part):
        return part["content"]["application/json"]["schema"]

    if method == "get":
        asked = st.fixed_dictionaries({each["name"]: from_schema(each["schema"]) for each in operation["parameters"]})
    else:
        asked = from_schema(shape(operation["requestBody"]) | {"components": schema["components"]})
    # Random ids and columns are all unknown, so half the requests get real ones, and reach the model.
    real = {
        "/recommend": lambda body: body | {"user": "u01", "where": body.get("where") and {"genre": str(body["where"])}},
        "/predict": lambda body: body | {"rows": [_as_pair(row) for row in body["rows"]]},
        "/search": lambda query: query,
    }.get(path, lambda body: body | {"item": "i01"})
    statuses = set()

    @settings(max_examples=30, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(asked)
    def check(body):
        for each in (body, real(body)):
            response = server.http.request(method, path, **{"params" if method == "get" else "json": each})
            statuses.add(response.status_code)
            assert response.status_code < 500
            declared = shape(operation["responses"]["200" if response.is_success else "4XX"])
            getattr(messages, declared["$ref"].rpartition("/")[2]).model_validate_json(response.content, strict=True)

    check()
    assert 200 in statuses


def _as_pair(row: dict) -> dict:
    return {"user": "u01", "item": "i01"} | dict(zip(["price", "device", "item", "user"], row.values(), strict=False))


def test_a_swap_under_load_drops_no_request(swapping):
    old, new = (set(model.catalogue().item) for model in (rich_fit(), shop_fit()))
    stop, started = threading.Event(), threading.Barrier(5, timeout=120)

    def client(number) -> list[set]:
        def listed():
            return {each["item"] for each in answer(swapping, "/recommend", user=f"u0{number}")["items"]}

        lists = [listed()]
        started.wait()
        while not stop.is_set():
            lists.append(listed())
        return [*lists, listed()]

    with ThreadPoolExecutor(4) as pool:
        clients = pool.map(client, range(1, 5))
        try:
            started.wait()
            swap(swapping, shop_fit())
        finally:
            stop.set()
    for lists in clients:
        is_new = [items <= new for items in lists]
        assert all(len(items) == 10 and (items <= old or items <= new) for items in lists)
        assert (is_new[0], is_new[-1], is_new) == (False, True, sorted(is_new))
    assert answer(swapping, "/recommend", user="c1")["items"][0].keys() == {"item", "rank", "score"}


def test_a_bad_file_leaves_the_old_model_answering(swapping, table_server):
    file, before = swapping.file, answer(swapping, "/recommend", user="u01")
    broken = nextlike.load(file)
    for parameter in broken._ranker.model.parameters():
        parameter.data.fill_(torch.nan)
    for spoil, words in [
        (lambda: file.write_bytes(file.read_bytes()[:-100]), "model.nextlike is truncated"),
        (file.unlink, "no model file"),
        (lambda: broken.save(file), "not numbers"),
        (lambda: file.write_bytes(table_server.file.read_bytes()), "Restart the server"),
    ]:
        spoil()
        eventually(lambda words=words: words in (health(swapping)["problem"] or ""))
        assert (health(swapping)["status"], counts(swapping, "nextlike_model_stale")) == ("stale", {(): 1})
        assert str(file.parent) not in health(swapping)["problem"]
        assert swapping.log.read_text().count(words) == 1
        assert answer(swapping, "/recommend", user="u01") == before
    swap(swapping, rich_fit())
    assert (health(swapping)["status"], health(swapping)["problem"]) == ("ok", None)


@pytest.fixture(scope="module")
def in_process(tmp_path_factory):
    """The application in this process, where a test can hold a lane's thread. Its model has whole numbers for ids."""
    rows = [(LONG_ID + user, (user + step) % 20, step) for user in range(12) for step in range(8)]
    model = quick_fit(pd.DataFrame(rows, columns=["user", "item", "time"]), file_order=True, ignore="time")
    model.save(file := tmp_path_factory.mktemp("numbers") / "model.nextlike")
    with TestClient(build_app(LiveModel(file), Tokens()), "http://localhost") as http:
        yield http, model


@pytest.fixture
def held(monkeypatch):
    """/similar and /explain wait until this is set."""
    release = threading.Event()
    for name in ("similar", "explain"):
        monkeypatch.setattr(answers, name, lambda *_: release.wait(120) and b"{}")
    yield release
    release.set()


def waiting(lane: str) -> float:
    return REGISTRY.get_sample_value("nextlike_waiting_requests", {"lane": lane})


def test_waiting_requests_share_a_call_and_each_gets_its_own_answer(in_process, held):
    http, model = in_process
    users = [LONG_ID, str(LONG_ID), f"{LONG_ID}.0", LONG_ID + 1, LONG_ID + 2, "nobody"]
    bodies = [{"user": user, "exclude": [5, 99.0]} for user in users] + [{"user": LONG_ID, "k": 2}]
    calls = REGISTRY.get_sample_value("nextlike_batch_size_count")
    with ThreadPoolExecutor(9) as pool:
        pool.submit(http.post, "/similar", json={"item": 1})
        eventually(lambda: waiting("quick") == 1)
        replies = pool.map(lambda body: http.post("/recommend", json=body).json(), bodies)
        blank = pool.submit(http.post, "/recommend", json=bodies[0] | {"user": " "})
        eventually(lambda: waiting("quick") == 9)
        held.set()
    assert REGISTRY.get_sample_value("nextlike_batch_size_count") == calls + 2
    assert blank.result().status_code == 422
    for body, reply, notes in zip(bodies, replies, [1, 1, 1, 1, 1, 2, 0], strict=True):
        assert_lists(reply, model.recommend(body.pop("user"), **body))
        assert len(reply["notes"]) == notes


def test_slow_requests_stall_nothing_else_and_their_queue_has_an_end(in_process, held):
    http, _ = in_process
    with ThreadPoolExecutor(SLOW_CAPACITY + 1) as pool:
        slow = [pool.submit(http.post, "/explain", json={"history": [], "item": 1}) for _ in range(SLOW_CAPACITY + 1)]
        refused = next(as_completed(slow)).result()
        others = [http.get("/health").status_code, http.post("/recommend", json={"user": LONG_ID}).status_code]
        still_waiting = waiting("slow")
        held.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert (others, still_waiting, waiting("slow")) == ([200, 200], SLOW_CAPACITY, 0)
    assert sum(each.result().is_success for each in slow) == SLOW_CAPACITY


def test_metrics_count_requests_under_a_fixed_set_of_labels(server):
    before = counts(server, "nextlike_requests_total")
    answer(server, "/similar", item="i01")
    assert [server.http.get(path).status_code for path in ("/docs", "/redoc", "/any/thing")] == [404] * 3
    after = counts(server, "nextlike_requests_total")
    rises = {labels: rise for labels, count in after.items() if (rise := count - before.get(labels, 0))}
    assert rises == {("/similar", "200"): 1, ("other", "404"): 3, ("/metrics", "200"): 1}


def test_without_a_token_another_sites_page_gets_nothing(server):
    def status(host):
        return server.http.post("/recommend", json={"user": "u01"}, headers={"Host": host}).status_code

    assert {status(host) for host in ("localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000")} == {200}
    assert {status(host) for host in ("site.test", "localhost.site.test:80", "127.0.0.1.site.test", "")} == {403}
    form = server.http.post("/recommend", content='{"user": "u01"}', headers={"Content-Type": "text/plain"})
    assert form.status_code == 415


def test_a_token_guards_all_but_the_page_the_schema_and_health(table_server):
    http = table_server.http
    schema = http.get("/openapi.json").json()
    for path, operations in schema["paths"].items():
        [(method, operation)] = operations.items()
        assert ("security" in operation) == (path != "/health")
        for wrong in ({}, *({"Authorization": each} for each in (b"Bearer s3cre", b"Basic s3cret", b"Bearer \xff"))):
            assert http.request(method, path, headers=wrong).status_code == (200 if path == "/health" else 401)
    assert http.get("/").status_code == 200
    assert http.get("/metrics", headers=TOKEN | {"Host": "behind-a-proxy.test"}).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "shop.test"])
def test_any_other_address_needs_a_token(cli, monkeypatch, host):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    monkeypatch.setenv("NEXTLIKE_TOKEN", "")
    assert "Set NEXTLIKE_TOKEN or --token" in cli("serve", "model.nextlike", "--host", host).refusal()
    assert "no spaces" in cli("serve", "model.nextlike", "--host", host, "--token", "").refusal()


def test_mistakes_at_the_start_are_one_message(cli, server, monkeypatch):
    port = server.http.base_url.port
    assert cli("serve", server.file, "--port", port).refusal().startswith(f"Port {port} is in use.")
    assert "no model file absent.nextlike" in cli("serve", "absent.nextlike", "--port", 0).refusal()
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "nextlike.server.process")
    monkeypatch.delattr("nextlike.server.process")
    assert "nextlike[serve]" in cli("serve", server.file).refusal()
