"""The library leaves the process as it found it, and fits in threads do not disturb each other."""

import gc
import logging
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from fit_helpers import CLEAN, DAY, clean, quick_fit

import nextlike
from nextlike.models import MODELS
from nextlike.runtime import allocator
from nextlike.runtime.torch_threads import get_own_threads


def count_threads_of_a_new_thread() -> int:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(get_own_threads).result()


def read_process_state() -> dict:
    loggers = [logging.getLogger(), logging.getLogger("nextlike")]
    return {
        "torch": torch.get_rng_state().tolist(),
        "numpy": np.random.get_state()[1].tolist(),
        "numpy position": np.random.get_state()[2],
        "python": random.getstate(),
        "threads": (torch.get_num_threads(), count_threads_of_a_new_thread(), threading.active_count()),
        "logging": [(each.level, each.disabled, list(each.handlers), list(each.filters)) for each in loggers],
        "gc": (gc.isenabled(), gc.get_threshold()),
        "signals": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
    }


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_a_models_life_leaves_no_trace(tmp_path, monkeypatch):
    monkeypatch.setattr(allocator, "ctypes", None)  # so that tuning the allocator fails
    before = read_process_state()
    nextlike.fit(CLEAN, settings={"epochs": 1}, output=tmp_path / "m.nextlike")
    with nextlike.editing(tmp_path / "m.nextlike") as model:
        model.update(clean().assign(timestamp=lambda log: log.timestamp + 400 * DAY).head(60)).forget("u09")
    model.recommend(all=True)
    assert read_process_state() == before


@pytest.mark.parametrize("model", MODELS)
def test_no_model_draws_from_the_global_generator(model):
    before = torch.get_rng_state()
    quick_fit(clean().head(90), model)
    assert torch.get_rng_state().equal(before)


class Meet(nextlike.Callback):
    """Makes two fits take their epochs together, while the program draws random numbers of its own."""

    def __init__(self, barrier: threading.Barrier) -> None:
        self.barrier = barrier

    def on_start(self, run) -> None:
        self.barrier.wait(60)

    def on_epoch(self, epoch) -> None:
        self.barrier.wait(60)
        torch.rand(3)


def test_two_fits_in_two_threads_equal_the_same_fits_alone(two_threads):
    def fit(seed: int, callbacks=()) -> pd.DataFrame:
        settings = {"epochs": 2, "batch": 512}  # large enough for the steps to run on a thread pool
        model = nextlike.fit(clean().head(150), seed=seed, settings=settings, callbacks=callbacks, quiet=True)
        return model.recommend(all=True)

    alone = [fit(1), fit(2)]
    assert not alone[0].equals(alone[1])
    callbacks = [Meet(threading.Barrier(2))]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda seed: fit(seed, callbacks), [1, 2]))
    for found, expected in zip(together, alone, strict=True):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert count_threads_of_a_new_thread() == 2


def test_a_thread_that_starts_during_training_gets_all_threads(two_threads, monkeypatch):
    counts = set()
    backward = torch.Tensor.backward

    def count_and_go_on(loss, *args, **kwargs):
        counts.add((torch.get_num_threads(), count_threads_of_a_new_thread()))
        return backward(loss, *args, **kwargs)

    monkeypatch.setattr(torch.Tensor, "backward", count_and_go_on)
    settings = {"epochs": 1, "batch": 512, "refit": 0, "memory": False}
    nextlike.fit(clean().head(90), model="sasrec", settings=settings, quiet=True)
    assert (1, 2) in counts
    assert {for_new_threads for _, for_new_threads in counts} == {2}
