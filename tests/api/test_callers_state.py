"""The library works whatever state the caller has put PyTorch in, and leaves that state as it was."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import pandas as pd
import pytest
import torch
from fit_helpers import CLEAN, DAY, clean, quick_fit

import nextlike


@contextmanager
def default_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


STATES = {
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
    "float64": default_float64,
    "default_device": lambda: torch.device("meta"),
}


def read_state() -> tuple:
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
    return *modes, torch.get_default_dtype(), torch.get_default_device(), torch.get_rng_state().tolist()


@contextmanager
def all_states():
    with torch.inference_mode(), torch.autocast("cpu"), default_float64(), torch.device("meta"):
        yield


def live_a_models_life(path) -> list[pd.DataFrame]:
    log = clean()
    user = log.user_id[0]
    later = log.assign(timestamp=log.timestamp + 400 * DAY, item_id=log.item_id.to_numpy()[::-1]).head(60)
    quick_fit(log).save(path)
    model = nextlike.load(path)
    figures = pd.json_normalize(model.evaluate(later)["test"])
    model.update(later).forget([log.user_id.iloc[-1]]).save(path)
    return [
        figures,
        model.recommend([user]),
        model.recommend(history=["i01", "i02"]),
        *model.recommend_in_chunks(all=True),
        model.predict(log.head()),
        model.similar(["i01"]),
        model.explain(user, "i03"),
        model.catalogue(),
    ]


@pytest.fixture(scope="module")
def usual_answers(tmp_path_factory):
    return live_a_models_life(tmp_path_factory.mktemp("usual") / "m.nextlike")


@pytest.mark.parametrize("state", STATES)
def test_answers_do_not_depend_on_the_callers_state(state, usual_answers, tmp_path):
    with STATES[state]():
        before = read_state()
        answers = live_a_models_life(tmp_path / "m.nextlike")
        assert read_state() == before
    for answer, usual in zip(answers, usual_answers, strict=True):
        pd.testing.assert_frame_equal(answer, usual, check_exact=True)


def test_compare_and_tune_do_not_depend_on_it(tmp_path):
    def run() -> tuple:
        options = {"settings": {"epochs": 1}, "quiet": True}
        comparison = nextlike.compare(CLEAN, ["sasrec"], seeds=1, **options)
        tuning = nextlike.tune(CLEAN, model="sasrec", trials=1, **options)
        return comparison.runs["ndcg@10"].tolist(), tuning.validation

    with all_states():
        found = run()
    assert found == run()


@cache
def small_model() -> nextlike.Recommender:
    return quick_fit(CLEAN, "sasrec")


def test_export_works_in_any_state(tmp_path):
    with all_states():
        small_model().export(tmp_path / "out")
    assert list((tmp_path / "out").glob("*.onnx"))


def test_the_caller_has_their_state_between_chunks_and_after_an_error():
    with all_states():
        before = read_state()
        chunks = small_model().recommend_in_chunks(all=True)
        next(chunks)
        assert read_state() == before
        with pytest.raises(nextlike.NextlikeError):
            small_model().similar(["no such item"])
        assert read_state() == before


def test_overlapping_calls_share_float32_and_the_last_restores():
    model = small_model()
    usual = model.recommend(history=["i01"])
    with default_float64(), ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: model.recommend(history=["i01"]), range(60)))
        assert torch.get_default_dtype() == torch.float64
    assert all(answer.equals(usual) for answer in answers)
