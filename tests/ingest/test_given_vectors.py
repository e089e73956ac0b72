"""Embeddings in a feature file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fit_helpers import CLEAN, ITEMS, counter
from log_helpers import read, said

import nextlike
from nextlike import NextlikeError

VECTORS = np.random.default_rng(0).normal(size=(len(ITEMS), 16)).round(4)
SPELLINGS = {
    "arrays": lambda vectors: {"embedding": list(vectors.astype(np.float32))},
    "lists": lambda vectors: {"embedding": vectors.tolist()},
    "json": lambda vectors: {"embedding": [str(vector) for vector in vectors.tolist()]},
    "printed": lambda vectors: {"embedding": [str(vector) for vector in vectors]},
    "scalars": lambda vectors: {"embedding": [str(list(vector)) for vector in vectors]},
    "spaced": lambda vectors: {"embedding": [" ".join(f"{each:.4E}" for each in vector) for vector in vectors]},
    "columns": lambda vectors: {f"emb_{number}": column for number, column in enumerate(vectors.T)},
}


def weights_of(dataset, items) -> np.ndarray:
    return dataset.item_fields.weights[dataset.preprocessor.items.codes(items)]


def assert_same_angles(weights: np.ndarray, vectors: np.ndarray) -> None:
    centred = vectors - vectors.mean(axis=0)
    expected = centred @ centred.T / np.square(centred).sum(axis=1).mean()
    np.testing.assert_allclose(weights @ weights.T, expected, atol=1e-4)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_keeps_the_angles_and_serves_an_update(spelling, tmp_path):
    items = pd.DataFrame({"item_id": ITEMS, **SPELLINGS[spelling](VECTORS)})
    items.to_csv(tmp_path / "items.csv", index=False)
    for source in (items, tmp_path / "items.csv"):
        dataset = read(CLEAN, source)
        assert "vector: emb" in said(dataset, "item features")
        assert_same_angles(weights_of(dataset, ITEMS), VECTORS)
    counter(CLEAN, item_features=items).save(tmp_path / "m.nextlike")
    model = nextlike.load(tmp_path / "m.nextlike").update(item_features=items[:1].assign(item_id="new"))
    first, new = weights_of(model._parts.dataset(), [ITEMS[0], "new"])
    np.testing.assert_allclose(new, first, atol=1e-6)


def test_parquet_short_long_and_whole_numbered_vectors(tmp_path):
    rng = np.random.default_rng(0)
    for vectors in (VECTORS[:, :2], rng.normal(size=(30, 384)), (VECTORS * 40).astype(np.int8)):
        pd.DataFrame({"item_id": ITEMS, "embedding": list(vectors)}).to_parquet(tmp_path / "items.parquet")
        assert_same_angles(weights_of(read(CLEAN, tmp_path / "items.parquet"), ITEMS), vectors)
    many = pd.DataFrame({"item_id": [*ITEMS, *range(70)], "embedding": list(rng.normal(size=(100, 64)))})
    assert read(CLEAN, many).item_fields.layout.slots == (32,)


def test_other_numbers_are_no_vectors():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(
        {
            "item_id": ITEMS,
            "tags": [rng.permutation(20)[:9].tolist() for _ in ITEMS],
            "sizes": [[7.5, 8.5, 9.5][: 1 + number % 3] for number in range(30)],
            "price": [f"1,{number:03}.5" for number in range(30)],
            **{f"measure{number}": column * 10.0 ** (number % 4) for number, column in enumerate(VECTORS.T)},
        }
    )
    assert "vector" not in said(read(CLEAN, items), "item features")


def test_a_blank_vector_adds_nothing_and_a_short_one_is_refused():
    cells = SPELLINGS["json"](VECTORS)["embedding"]
    cells[:2] = ["[]", str([np.nan] * 16)]
    twice = pd.DataFrame({"item_id": [*ITEMS, ITEMS[5]], "embedding": [*cells, cells[6]]})
    weights = weights_of(read(CLEAN, twice), ITEMS)
    assert not weights[:2].any()
    assert_same_angles(weights[2:], VECTORS[2:])
    cells[3] = "[0.5, 0.25]"
    with pytest.raises(NextlikeError, match=r"row 4, column 'embedding'.* is not a list of 16 numbers"):
        read(CLEAN, pd.DataFrame({"item_id": ITEMS, "embedding": cells}))


def test_new_items_go_to_the_users_whose_items_have_such_vectors():
    """Users and items with the same remainder by 4 belong together. Items 80 to 83 have a vector and no event."""
    layouts = Path(__file__).parents[1] / "layouts"
    model = nextlike.fit(layouts / "vector_log.csv", item_features=layouts / "vector_items.csv", quiet=True)
    best = model.recommend(all=True, among=[80, 81, 82, 83], k=1)
    assert len(best) == 80
    assert (best["user"].astype(int) % 4 == best["item"].astype(int) % 4).mean() >= 0.95
