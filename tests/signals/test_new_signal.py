"""A new signal is one class and one entry in `SIGNALS`, and breaks no saved file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from fit_helpers import DAY, START, assert_same

import nextlike
from nextlike import NextlikeError
from nextlike.signals import SIGNALS
from nextlike.signals.base import Prior, Signal, SparseFeature
from nextlike.signals.trend import Trend
from nextlike.storage.model_file import read_model

FORMAT_1 = Path(__file__).parents[1] / "released/format1/shop.nextlike"
PAIRS, FILLERS = 8, 60


@dataclass(frozen=True, eq=False)
class FirstToLast(Signal):
    """What other users ended with, who began as this one did."""

    name: ClassVar[str] = "first_to_last"
    features: ClassVar[dict[str, Prior]] = {"match": Prior(precision=0.01)}

    last_item: np.ndarray  # by first item; 0 for none

    @classmethod
    def fit(cls, events):
        counts = np.zeros((events.items, events.items))
        for block in events.view.blocks():
            ends = pd.Series(block.item).groupby(block.user).agg(["first", "last"])
            np.add.at(counts, (ends["first"], ends["last"]), 1)
        return cls(counts.argmax(1))

    def candidates(self, query):
        users, first = np.unique(query.interactions.user, return_index=True)
        item = self.last_item[query.interactions.item[first]]
        return {"match": SparseFeature(users * len(self.last_item) + item, np.ones(len(item), np.float32))}


def make_log(users, pairs):
    """Each history begins with `a<n>` and ends with `z<n>`, further apart than the network or co-occurrence looks."""
    rng, rows = np.random.default_rng(0), []
    for user in users:
        pair = pairs[user % len(pairs)]
        items = [f"a{pair}", *(f"f{item}" for item in rng.permutation(FILLERS + 20)[:FILLERS]), f"z{pair}"]
        rows += [(f"u{user}", item, START + user * DAY + step) for step, item in enumerate(items)]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def rank_of_match(model, pair):
    history = [f"a{pair}", *(f"f{item}" for item in range(FILLERS))]
    return model.recommend(history=history, k=200).set_index("item")["rank"][f"z{pair}"]


@pytest.fixture
def registered():
    SIGNALS.append(FirstToLast)
    yield
    SIGNALS.remove(FirstToLast)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Models that were fitted before and after the signal was added."""
    folder = tmp_path_factory.mktemp("models")
    log = make_log(range(120), range(PAIRS))
    # One user in three holds out only their last event, so that the blend is fitted on what the signal knows.
    is_held_out = log.item.str.startswith("z") & (log.user.str[1:].astype(int) % 3 == 0)
    options = {"valid": log[is_held_out], "settings": {"epochs": 1, "window": 4, "width": 8}, "quiet": True}
    nextlike.fit(log[~is_held_out], output=folder / "before", **options)
    SIGNALS.append(FirstToLast)
    try:
        after = nextlike.fit(log[~is_held_out], output=folder / "after", **options)
    finally:
        SIGNALS.remove(FirstToLast)
    return folder / "before", folder / "after", after.recommend(all=True)


def test_a_fit_uses_it(files, registered):
    before, after = nextlike.load(files[0]), nextlike.load(files[1])
    assert [rank_of_match(after, pair) for pair in range(PAIRS)] == [1] * PAIRS
    assert after.evaluation["test"]["mrr@10"] > 0.9 > 0.6 > before.evaluation["test"]["mrr@10"]


def test_it_is_saved_by_name_and_loaded(files, registered):
    _, arrays = read_model(files[1])
    assert "signals.first_to_last.last_item" in arrays
    assert arrays["blend.weight.first_to_last.match"] > 1
    assert_same(nextlike.load(files[1]).recommend(all=True), files[2], tolerance=0)


def test_it_is_updated(files, registered):
    model = nextlike.load(files[1]).update(make_log(range(200, 204), [99]), train=False)
    assert rank_of_match(model, 99) == 1


@pytest.mark.parametrize("format_1", [False, True])
def test_an_older_file_answers_and_updates_as_it_did(files, format_1, request):
    file = FORMAT_1 if format_1 else files[0]
    later = make_log([200], [99])
    if format_1:
        later = pd.DataFrame(json.loads(FORMAT_1.with_suffix(".json").read_text())["later"])

    def ask():
        model = nextlike.load(file)
        return pd.concat([model.recommend(all=True), model.update(later, train=False).recommend(all=True)])

    without = ask()
    request.getfixturevalue("registered")
    assert_same(ask(), without, tolerance=0)


def test_a_feature_that_a_signal_gains_has_no_weight_in_an_older_file(monkeypatch):
    before = nextlike.load(FORMAT_1).recommend(all=True)
    item_features = Trend.item_features
    monkeypatch.setattr(Trend, "features", {"gained": Prior(3.0)} | Trend.features)
    monkeypatch.setattr(Trend, "item_features", lambda self: item_features(self) | {"gained": self.popularity})
    assert_same(nextlike.load(FORMAT_1).recommend(all=True), before, tolerance=1e-5)


def test_a_file_with_an_unknown_signal_is_refused_by_its_name(files):
    with pytest.raises(NextlikeError, match="the signal first_to_last is unknown"):
        nextlike.load(files[1])


def test_a_signal_with_no_twin_is_refused_by_export(files, registered, tmp_path):
    with pytest.raises(NextlikeError, match="The signal first_to_last cannot be exported"):
        nextlike.load(files[1]).export(tmp_path / "export")
    assert not list(tmp_path.iterdir())
