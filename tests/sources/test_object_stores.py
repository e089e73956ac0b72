"""Data, results and models on a real S3 server."""

import gzip
import io
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import s3_server as s3_settings
from cutting_proxy import cutting_proxy
from fit_helpers import CLEAN, clean, counter, held
from server_helpers import eventually

import nextlike
from nextlike import NextlikeError
from nextlike.server.live_model import LiveModel
from nextlike.sources.base import ReadHints
from nextlike.sources.object_stores.reader import ObjectReader
from nextlike.sources.pieces import join_pieces
from nextlike.sources.reading import read_pieces, with_sql


@pytest.fixture
def model(s3, cli) -> str:
    assert cli("fit", CLEAN, "--model", "counter", "-o", f"{s3}/m.nextlike").code == 0
    return f"{s3}/m.nextlike"


def one_event(user: str) -> pd.DataFrame:
    return clean().tail(1).assign(user_id=user)


def to_parquet(frame: pd.DataFrame) -> bytes:
    return frame.to_parquet(index=False)


@pytest.fixture
def parts(s3, s3_server) -> str:
    """clean.csv as Spark writes it, partitioned by a column whose values need escaping."""
    for shop, rows in zip(["a b", "c%3Ad"], [clean()[:300], clean()[300:]], strict=True):
        s3_server.put(f"{s3}/log/shop={shop}/", b"")
        s3_server.put(f"{s3}/log/shop={shop}/part-0.parquet", to_parquet(rows))
    s3_server.put(f"{s3}/log/_SUCCESS", b"")
    s3_server.put(f"{s3}/log-old/part-0.parquet", b"not in the folder")
    return f"{s3}/log"


def read(source, sql=None) -> pd.DataFrame:
    return pa.table(join_pieces(read_pieces(with_sql(source, sql))).columns).to_pandas()


def test_objects_are_read_as_files_are(parts, s3, s3_server, monkeypatch):
    monkeypatch.setattr("nextlike.sources.object_stores.reader.BLOCK_BYTES", 3000)
    expected = read(clean()).assign(shop=["a b"] * 300 + ["c:d"] * 300)
    for source in (parts, f"{parts}/", f"{parts}/*/part-?.parquet", f"{parts}/**/*.parquet"):
        pd.testing.assert_frame_equal(read(source), expected)
    assert read(parts, "select count(*) as n from log")["n"].tolist() == ["600"]
    s3_server.put(f"{s3}/log[1] é#.csv.gz", gzip.compress(CLEAN.read_bytes()))
    assert held(counter(f"{s3}/log[1] é#.csv.gz")) == held(counter(CLEAN))
    with pytest.raises(NextlikeError, match=f"There is no file {s3}/absent.csv"):
        read(f"{s3}/absent.csv")
    with pytest.raises(NextlikeError, match="No file matches"):
        read(f"{parts}/*.csv")


def test_a_part_that_is_cut_short_changes_no_model(model, parts, s3_server, cli):
    before = s3_server.get(model)
    s3_server.put(f"{parts}/shop=e/part-0.parquet", to_parquet(one_event("new"))[:-40])
    assert f"{parts}/shop=e/part-0.parquet is a damaged or cut-short" in cli("update", model, parts).refusal()
    assert s3_server.get(model) == before


def test_a_part_that_is_replaced_in_mid_read_is_refused(parts, s3_server):
    _, second = ObjectReader().list_parts(parts)
    s3_server.put(second.name, to_parquet(one_event("new")))
    with pytest.raises(NextlikeError, match="Something else wrote"):
        next(second.read(ReadHints()))


def test_a_lost_connection_changes_no_model(s3, s3_server, cli, monkeypatch):
    counter(CLEAN).save("m.nextlike")
    before = Path("m.nextlike").read_bytes()
    s3_server.put(f"{s3}/later.csv", clean().assign(user_id="new").to_csv(index=False).encode())
    with cutting_proxy(s3_server.port, after_bytes=2000) as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        assert "connection failed or was lost" in cli("update", "m.nextlike", f"{s3}/later.csv").refusal()
    assert Path("m.nextlike").read_bytes() == before


def test_a_model_in_a_store_answers_and_is_updated(model, s3, s3_server, cli):
    one_event("new").to_csv("later.csv", index=False)
    assert cli("update", model, "later.csv").code == 0
    assert cli("forget", model, "--user", "u01").code == 0
    assert cli("recommend", model, "--all", "-o", f"{s3}/lists.csv.gz").code == 0
    lists = pd.read_csv(io.BytesIO(gzip.decompress(s3_server.get(f"{s3}/lists.csv.gz"))))
    assert set(lists["user"]) == {*clean()["user_id"], "new"} - {"u01"}
    assert len(held(counter(CLEAN, output=model))) == 39  # a new fit leaves out the forgotten user too
    assert {file.name for file in Path().rglob("*") if file.is_file()} == {"later.csv"}


def test_the_server_picks_up_a_replaced_model(model, monkeypatch):
    monkeypatch.setattr("nextlike.server.model_stamps.OBJECT_POLL_SECONDS", 0)
    live = LiveModel(model)
    with live.watching():
        with nextlike.editing(model) as edited:
            edited.update(one_event("new"))
        eventually(lambda: live.served.health.generation == 2)
    assert live.served.model.stored_users(["new"]) != [None]


def test_an_update_does_not_undo_one_from_another_machine(model, s3_server, tmp_path):
    counter(one_event("theirs").pipe(lambda event: pd.concat([clean(), event]))).save(tmp_path / "theirs")
    theirs = (tmp_path / "theirs").read_bytes()
    with pytest.raises(NextlikeError, match="Something else wrote") as raised, nextlike.editing(model) as ours:
        ours.update(one_event("ours"))
        s3_server.put(model, theirs)
    assert s3_server.get(model) == theirs
    kept = str(raised.value).partition("kept in ")[2].removesuffix(".")
    assert nextlike.load(kept).stored_users(["ours"]) != [None]
    with nextlike.editing(model) as ours:
        ours.update(one_event("ours"))
    assert None not in nextlike.load(model).stored_users(["ours", "theirs"])
    assert not Path(kept).exists()


def test_a_mistyped_output_destroys_nothing(model, s3, s3_server, cli):
    s3_server.put(f"{s3}/log.csv", CLEAN.read_bytes())
    assert "would destroy it" in cli("fit", CLEAN, "-o", f"{s3}/log.csv").refusal()
    assert "also an input" in cli("predict", model, f"{s3}/log.csv", "-o", f"{s3}/log.csv").refusal()
    assert "also an input" in cli("predict", model, f"{s3}/*.csv", "-o", f"{s3}/log.csv").refusal()
    assert "is a folder" in cli("fit", CLEAN, "-o", f"{s3}/").refusal()
    assert s3_server.get(f"{s3}/log.csv") == CLEAN.read_bytes()


def test_each_failure_gets_one_message_without_keys(model, s3, s3_server, cli, monkeypatch):
    before = s3_server.get(model)
    assert "no model file" in cli("inspect", f"{s3}/absent").refusal()
    assert "no bucket" in cli("fit", CLEAN, "-o", "s3://absent/m").refusal()
    s3_server.put(f"{s3}/cut", before[:-9])
    assert "truncated or damaged" in cli("inspect", f"{s3}/cut").refusal()
    message = cli("inspect", model.replace("://", "://key:hunter2/x@")).refusal()
    assert "AWS_SECRET_ACCESS_KEY" in message
    assert "hunter2" not in message
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-hunter2")
    message = cli("update", model, CLEAN).refusal()
    assert "refused the credentials" in message
    assert "hunter2" not in message
    assert s3_server.get(model) == before
    monkeypatch.setitem(sys.modules, "obstore", None)
    assert "nextlike[s3]" in cli("inspect", model).refusal()


def test_keys_may_come_from_a_profile(model, monkeypatch, tmp_path):
    (tmp_path / "aws-config").write_text(
        "[profile shop]\n"
        f"aws_access_key_id = {s3_settings.ACCESS_KEY}\naws_secret_access_key = {s3_settings.SECRET_KEY}\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "shop")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert nextlike.load(model).inspect()["model"] == "counter"
