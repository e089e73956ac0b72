"""An output never destroys a file of another kind."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from fit_helpers import CLEAN, quick_fit
from safetensors.numpy import save_file

import nextlike
from nextlike.api.learning import TrainingRun
from nextlike.storage import model_file


@pytest.fixture
def model(cli):
    return quick_fit(CLEAN, "popular", output="model")


def make_file(kind, name):
    if kind == "text":
        Path(name).write_text("sku,stock\n1,0\n")
    elif kind == "weights":
        save_file({"weight": np.ones(3)}, name, {"format": "pt"})
    elif kind == "workbook":
        openpyxl.Workbook().save(name)
    elif kind == "model":
        Path(name).write_bytes(Path("model").read_bytes())
    else:
        with closing(sqlite3.connect(name)) as connection:
            connection.execute("create table orders (id)")


MODEL_WRITERS = [
    (["fit", CLEAN, "-o", "other.csv"], "other.csv"),
    (["fit", CLEAN, "--dry-run", "-o", "other.csv"], "other.csv"),
    (["fit", CLEAN, "-o", "new"], "new.checkpoint"),
    (["demo", "-o", "other.csv"], "other.csv"),
    (["update", "model", "-o", "other.csv"], "other.csv"),
    (["forget", "model", "--user", "u01", "-o", "other.csv"], "other.csv"),
]
RESULT_WRITERS = [
    (["recommend", "model", "--all", "-o", "other.csv"], "other.csv"),
    (["compare", CLEAN, "-o", "other.csv"], "other.csv"),
    (["fit", CLEAN, "--report", "other.html"], "other.html"),
]
CASES = [(*writer, kind) for writer in MODEL_WRITERS for kind in ("text", "weights")]
CASES += [(*writer, kind) for writer in RESULT_WRITERS for kind in ("model", "database", "workbook")]
CASES += [(["tune", CLEAN, "-o", "other"], "other", kind) for kind in ("text", "model", "database")]


@pytest.mark.parametrize(("words", "name", "kind"), CASES)
def test_it_is_refused_before_any_training(cli, model, monkeypatch, words, name, kind):
    make_file(kind, name)
    before = {file: file.read_bytes() for file in Path().iterdir()}
    monkeypatch.setattr(TrainingRun, "run", lambda self: pytest.fail("it trained"))
    assert cli(*words).refusal().startswith(name)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_save_refuses_too_even_through_a_link(model):
    make_file("text", "stock.csv")
    Path("link.nextlike").symlink_to("stock.csv")
    with pytest.raises(nextlike.NextlikeError, match="would destroy it"):
        model.save("link.nextlike")
    assert Path("stock.csv").read_text().startswith("sku")


@pytest.mark.parametrize("length", [0, 30, 500, -1])
def test_an_empty_file_or_a_cut_model_is_replaced(model, length):
    Path("other").write_bytes(Path("model").read_bytes()[:length])
    model.save("other")
    assert nextlike.load("other").stored_users(["u01"]) == ["u01"]


def test_a_newer_model_is_replaced(model, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(model_file, "FORMAT_VERSION", 99)
        model.save("other")
    model.save("other")
    assert nextlike.load("other").stored_users(["u01"]) == ["u01"]
