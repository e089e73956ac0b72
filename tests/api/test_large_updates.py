"""A large log's item graphs are patched by `update` and `forget`. Here a small log is taken for a large one."""

import numpy as np
import pandas as pd
import pytest
from simulators import fit_log, shop

import nextlike
from nextlike.data import events as event_store

ITEMS = 400
START = pd.Timestamp("2024-01-01")


def walks(users: range, day: int, steps: int = 25, seed: int = 0) -> pd.DataFrame:
    """Each user walks a ring of items in short steps."""
    rng = np.random.default_rng(seed)
    item = (rng.integers(0, ITEMS, (len(users), 1)) + rng.integers(1, 4, (len(users), steps)).cumsum(1)) % ITEMS
    time = START + pd.Timedelta(days=day) + pd.to_timedelta(np.tile(np.arange(steps), len(users)), "h")
    return pd.DataFrame({"user": np.repeat(users, steps), "item": item.ravel(), "time": time, "quantity": 1})


def get_graphs(model) -> dict[str, np.ndarray]:
    signals = model._ranker.signals
    graphs = signals["cooccurrence"].neighbours | {"ease": signals["ease"].weights}
    return {name: graph.toarray() for name, graph in graphs.items()}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "model"
    fit_log(walks(range(600), day=0), {"epochs": 1, "refit": 0}, output=path)
    return path


@pytest.fixture
def both(file, monkeypatch):
    """Apply a change to the model as a large one and as a small one, which counts everything again."""

    def apply(change):
        recounted = change(nextlike.load(file))
        with monkeypatch.context() as patch:
            patch.setattr(event_store, "BLOCK", 4000)
            return change(nextlike.load(file)), recounted

    return apply


def assert_close(patched, recounted, rows=slice(None), columns=slice(None)):
    for (name, ours), theirs in zip(get_graphs(patched).items(), get_graphs(recounted).values(), strict=True):
        ours, theirs = ours[rows][:, columns], theirs[rows][:, columns]
        if name == "ease":  # a block of neighbours gives the direction better than the size
            assert (ours * theirs).sum() > 0.75 * np.linalg.norm(ours) * np.linalg.norm(theirs)
        else:
            assert np.linalg.norm(ours - theirs) < 0.03 * np.linalg.norm(theirs), name


def test_a_new_item_gets_its_row_and_its_column_over_several_updates(both, tmp_path):
    def update(model):
        for day in range(1, 4):
            later = walks(range(1000 + 4 * day, 1004 + 4 * day), day=day, steps=6, seed=day)
            later.loc[2::6, "item"] = ITEMS
            model.update(later, train=day == 3).save(tmp_path / "model")
            model = nextlike.load(tmp_path / "model")
        return model

    patched, recounted = both(update)
    assert patched._ranker.signals["cooccurrence"].backlog.events == 72
    assert_close(patched, recounted, rows=[-1])
    assert_close(patched, recounted, columns=[-1])
    assert patched.recommend(all=True, among=[ITEMS])["item"].nunique() == 1


def test_forgetting_leaves_the_counts_that_a_recount_gives(both):
    patched, recounted = both(lambda model: model.forget([7]))
    assert patched._ranker.signals["cooccurrence"].backlog is not None
    assert_close(patched, recounted)
    ours, theirs = get_graphs(patched), get_graphs(recounted)
    for name in ("after", "next"):  # their rows have room for every neighbour
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-4)


def test_a_returned_purchase_leaves_the_graphs_though_another_hides_it_in_the_count(both):
    bought = walks(range(600), day=0).iloc[[3]]
    later = pd.concat([bought.assign(quantity=-1), bought.assign(user=2000)]).assign(time=START + pd.Timedelta(days=5))
    patched, recounted = both(lambda model: model.update(later, train=False))
    row = patched._preprocessor.items.codes(bought["item"].tolist())
    assert patched.last_update["revised"] == 1
    np.testing.assert_allclose(get_graphs(patched)["after"][row], get_graphs(recounted)["after"][row], rtol=1e-4)


def test_the_old_model_still_answers_after_an_update_that_fails(file, monkeypatch):
    monkeypatch.setattr(event_store, "BLOCK", 4000)
    model = nextlike.load(file)
    before = model.recommend([1, 500], k=50)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("nextlike.api.updating.fine_tune", lambda *_: 1 / 0)
        model.update(walks(range(1000, 1002), day=1))
    pd.testing.assert_frame_equal(model.recommend([1, 500], k=50), before)


def test_an_update_keeps_the_counts_that_rank_items_new_to_a_user():
    log = shop(60, 30).log.sort_values("InvoiceDate")
    model = fit_log(log[:-50], {"epochs": 1, "refit": 0})
    features = model._ranker.signals["buyers"].item_features().keys()
    assert features
    assert model.update(log[-50:], train=False)._ranker.signals["buyers"].item_features().keys() == features


def test_everything_is_counted_again_once_a_twentieth_of_the_log_is_new(both):
    def update(model):
        model.update(walks(range(1000, 1020), day=1, seed=1), train=False)
        return model.update(walks(range(2000, 2020), day=2, seed=2), train=False)

    patched, recounted = both(update)
    assert patched._ranker.signals["cooccurrence"].backlog is None
    np.testing.assert_allclose(get_graphs(patched)["next"], get_graphs(recounted)["next"], rtol=1e-4)
