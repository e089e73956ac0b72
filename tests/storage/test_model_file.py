"""The model file: what it refuses, and what it leaves out."""

import pickle

import numpy as np
import pytest
from fit_helpers import CLEAN, clean, default_fit, holds_text, quick_fit
from safetensors.numpy import save_file

import nextlike
from nextlike import NextlikeError
from nextlike.storage import model_file
from nextlike.storage.model_file import read_model, write_model


@pytest.fixture
def file(tmp_path):
    default_fit().save(tmp_path / "model.nextlike")
    return tmp_path / "model.nextlike"


def test_arrays_come_back_in_their_shapes(tmp_path):
    arrays = {"scalar": np.array(1.5), "empty": np.zeros((3, 0), np.int8), "strided": np.arange(6).reshape(2, 3).T}
    write_model(tmp_path / "file", {"name": "é"}, arrays)
    description, read = read_model(tmp_path / "file")
    assert description == {"name": "é"}
    for name, array in arrays.items():
        np.testing.assert_array_equal(read[name], array, strict=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:100],
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: data[:-5000] + bytes([data[-5000] ^ 1]) + data[-4999:],
        lambda data: data.replace(b"last:2", b"last:3"),
    ],
)
def test_a_damaged_file(cli, file, damage):
    file.write_bytes(damage(file.read_bytes()))
    assert "truncated or damaged" in cli("recommend", file, "--all").refusal()


@pytest.mark.parametrize("content", [b"", CLEAN.read_bytes(), pickle.dumps({}), None], ids=range(4))
def test_a_foreign_file(cli, tmp_path, content):
    file = tmp_path / "other"
    if content is None:
        save_file({"weight": np.zeros(3)}, file, {"format": "pt"})
    else:
        file.write_bytes(content)
    assert "not a nextlike model file" in cli("inspect", file).refusal()


def test_a_newer_file(cli, file, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        default_fit().save(file)
    assert "Upgrade nextlike" in cli("inspect", file).refusal()


def test_a_file_with_a_setting_from_another_version(cli, file):
    description, arrays = read_model(file)
    description["ranker"]["settings"]["novelty"] = 1
    write_model(file, description, arrays)
    assert "fit the model again" in cli("inspect", file).refusal()


@pytest.mark.parametrize("name", ["absent.nextlike", "~no-such-person.nextlike", ".", "x" * 300])
def test_no_file(cli, name):
    assert name in cli("inspect", name).refusal()


def test_a_failed_save_keeps_the_earlier_file(file, monkeypatch):
    def fill_the_disk(arrays, path, header):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    before = file.read_bytes()
    monkeypatch.setattr(model_file, "save_file", fill_the_disk)
    with pytest.raises(NextlikeError, match="No space left"):
        default_fit().save(file)
    assert (file.read_bytes(), list(file.parent.iterdir())) == (before, [file])


def test_inspect_says_whether_histories_are_held(file):
    assert holds_text(file, "u17")
    assert "ids and histories (600 events)" in nextlike.load(file).inspect()["privacy"]
    default_fit().save(file, histories=False)
    model = nextlike.load(file)
    assert (model.inspect()["histories"], model.inspect()["privacy"]) == (False, "The model file holds no histories.")
    with pytest.raises(NextlikeError, match="holds no users"):
        model.recommend(all=True)
    assert model.recommend(events=CLEAN).equals(default_fit().recommend(events=CLEAN))


def test_a_table_can_be_saved_without_its_users(file):
    table = clean().assign(bought=lambda rows: rows.rating > 3, age=np.arange(600) % 50)[["user_id", "age", "bought"]]
    model = quick_fit(table, "arfm", label_col="bought")
    assert "holds its users' ids" in model.inspect()["privacy"]
    model.save(file, histories=False)
    assert not holds_text(file, "u17")
    assert nextlike.load(file).predict(table).like.equals(model.predict(table.assign(user_id="nobody")).like)
