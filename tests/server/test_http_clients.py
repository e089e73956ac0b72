"""What other people's clients and load balancers do with a connection."""

import http.client
import json
import socket
import time
from urllib.parse import urlsplit

import pytest
from fit_helpers import CLEAN, quick_fit
from hypothesis import given, settings
from hypothesis import strategies as st
from server_helpers import serving

JAVA_OFFER = "Connection: Upgrade, HTTP2-Settings\r\nHTTP2-Settings: AAEAAEAAAAIAAAAB\r\nUpgrade: h2c\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(quick_fit(CLEAN, "sasrec"), tmp_path_factory.mktemp("served")) as running:
        yield running


def connect(server) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=60)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def write_request(k: int, offer: str = "", chunked: bool = False) -> bytes:
    body = json.dumps({"history": ["i01"], "k": k})
    head = f"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{offer}"
    if chunked:
        return f"{head}Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n{body}\r\n0\r\n\r\n".encode()
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def count_items(answers) -> int:
    """Of the next answer in the stream."""
    assert answers.readline() == b"HTTP/1.1 200 OK\r\n"
    length = int(http.client.parse_headers(answers)["Content-Length"])
    return len(json.loads(answers.read(length))["items"])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    requests=st.lists(st.tuples(st.integers(1, 9), st.sampled_from([JAVA_OFFER, ""]), st.booleans()), max_size=4),
    packet=st.integers(1, 1000),
)
def test_an_offer_to_upgrade_changes_no_answer_however_the_bytes_arrive(server, requests, packet):
    stream = b"".join(write_request(*request) for request in requests)
    with connect(server) as connection, connection.makefile("rb") as answers:
        for start in range(0, len(stream), packet):
            connection.sendall(stream[start : start + packet])
        assert [count_items(answers) for _ in requests] == [k for k, _, _ in requests]
    assert "WARNING" not in server.log.read_text()


def test_an_offer_on_a_connections_last_request(server):
    with connect(server) as connection, connection.makefile("rb") as answers:
        connection.sendall(write_request(3, "Connection: Upgrade, close\r\nUpgrade: h2c\r\n"))
        assert count_items(answers) == 3
        assert answers.read() == b""


def test_connect_is_refused_with_or_without_an_offer(server):
    for offer in (JAVA_OFFER, ""):
        with connect(server) as connection, connection.makefile("rb") as answers:
            connection.sendall(f"CONNECT /health HTTP/1.1\r\nHost: localhost\r\n{offer}\r\n".encode())
            assert answers.readline().startswith(b"HTTP/1.1 405")


def test_an_idle_connection_outlasts_uvicorns_five_seconds(server):
    with connect(server) as connection, connection.makefile("rb") as answers:
        connection.sendall(write_request(1))
        assert count_items(answers) == 1
        time.sleep(5.5)
        connection.sendall(write_request(2))
        assert count_items(answers) == 2
