"""A text model whose weights change under its name. A small stand-in for sentence-transformers keeps this quick."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fit_helpers import CLEAN, catalogue, quick_fit

import nextlike
from nextlike.ingest.features import text
from nextlike.storage.model_file import read_model, write_model

NEW_FILM = catalogue().tail(1).assign(item_id="newer", title="A story of the open sea")


class ByteModel:
    """Sums a vector for each byte."""

    def __init__(self, name, device):
        self.weights = np.load(Path(name) / "weights.npy")

    def encode(self, texts, **options):
        vectors = np.array([self.weights[list(each.encode())].sum(axis=0) for each in texts])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def publish(noise=0.0, width=16):
    weights = np.random.default_rng(0).normal(size=(256, width))
    np.save("text/weights.npy", weights + noise * np.random.default_rng(1).normal(size=weights.shape))


def fit():
    words = np.random.default_rng(0).choice(["love", "war", "story", "night", "city", "sea", "of", "the"], (31, 6))
    films = catalogue().assign(title=[" ".join(row) for row in words])
    quick_fit(CLEAN, item_features=films, text_model="text", output="model")


def read_new_text():
    """As a new process would."""
    text._load_sentence_model.cache_clear()
    return nextlike.load("model").update(item_features=NEW_FILM, train=False)


@pytest.fixture(autouse=True)
def fitted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=ByteModel))
    Path("text").mkdir()
    publish()
    fit()
    yield
    text._load_sentence_model.cache_clear()


@pytest.mark.parametrize("change", [{"noise": 0.05}, {"width": 8}])
def test_other_weights_are_refused_and_stored_answers_remain(change):
    publish(**change)
    with pytest.raises(nextlike.NextlikeError, match="has changed since this model was fitted"):
        read_new_text()
    assert len(nextlike.load("model").recommend("u01", k=3)) == 3


def test_rounding_is_no_change():
    publish(noise=1e-3)
    assert read_new_text().changed


def test_a_new_fit_takes_the_new_weights_even_in_a_process_that_holds_the_old():
    publish(noise=1)
    fit()
    assert read_new_text().changed


def test_a_file_with_no_fingerprint_still_reads_text():
    description, arrays = read_model("model")
    older = {name: array for name, array in arrays.items() if not name.endswith("fingerprint")}
    assert len(older) == len(arrays) - 1
    write_model("model", description, older)
    read_new_text().save("model")
    assert nextlike.load("model").update(item_features=NEW_FILM.assign(item_id="newest"), train=False).changed
