"""Item and user vectors as arrays."""

import numpy as np
import pytest
from fit_helpers import CLEAN, quick_fit

import nextlike


def test_the_products_of_the_vectors_rank_as_the_network_does(tmp_path):
    model = nextlike.fit(CLEAN, model="sasrec", settings={"epochs": 1, "memory": False}, quiet=True)
    users, items = model.user_vectors(), model.item_vectors()
    logits = users.vectors[list(users.ids).index("u03")] @ items.vectors.T + items.bias
    listed = model.recommend("u03", seen="include")
    assert listed["item"].tolist() == items.ids[np.argsort(-logits)[:10]].tolist()

    items.vectors[:], users.vectors[:], items.bias[:] = 0, 0, 0  # they are the caller's own copies
    assert model.recommend("u03", seen="include").equals(listed)

    model.save(tmp_path / "m.nextlike", histories=False)
    with pytest.raises(nextlike.NextlikeError, match="holds no users"):
        nextlike.load(tmp_path / "m.nextlike").user_vectors()


def test_a_model_of_likes_has_item_vectors_only():
    model = quick_fit(CLEAN, "fm")
    ids, vectors, bias = model.item_vectors()
    assert (len(ids), len(vectors), bias) == (30, 30, None)
    with pytest.raises(nextlike.NextlikeError, match="next item"):
        model.user_vectors()
