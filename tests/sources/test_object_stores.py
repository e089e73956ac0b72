"""Data, results and models on a real S3 server."""

import gzip
import io
import sys
from pathlib import Path

import pandas as pd
import pytest
import s3_server as s3_settings
from fit_helpers import CLEAN, clean, counter, held

import nextlike
from nextlike import NextlikeError


@pytest.fixture
def model(s3, cli) -> str:
    assert cli("fit", CLEAN, "--model", "counter", "-o", f"{s3}/m.nextlike").code == 0
    return f"{s3}/m.nextlike"


def one_event(user: str) -> pd.DataFrame:
    return clean().tail(1).assign(user_id=user)


def test_a_model_in_a_store_answers_and_is_updated(model, s3, s3_server, cli):
    one_event("new").to_csv("later.csv", index=False)
    assert cli("update", model, "later.csv").code == 0
    assert cli("forget", model, "--user", "u01").code == 0
    assert cli("recommend", model, "--all", "-o", f"{s3}/lists.csv.gz").code == 0
    lists = pd.read_csv(io.BytesIO(gzip.decompress(s3_server.get(f"{s3}/lists.csv.gz"))))
    assert set(lists["user"]) == {*clean()["user_id"], "new"} - {"u01"}
    assert len(held(counter(CLEAN, output=model))) == 39  # a new fit leaves out the forgotten user too
    assert {file.name for file in Path().rglob("*") if file.is_file()} == {"later.csv"}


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
