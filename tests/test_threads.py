"""Thread pools in a container: a host of six CPUs, of which the quota allows two."""

import logging
import os

import joblib
import pyarrow as pa
import pytest
import torch
from fit_helpers import CLEAN, quick_fit
from threadpoolctl import ThreadpoolController

from nextlike.recommender.threads import count_usable_cpus

HOST, QUOTA = 6, 2


def find_blas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


def read_sizes() -> set[int]:
    return {torch.get_num_threads(), pa.cpu_count(), *(blas.num_threads for blas in find_blas().lib_controllers)}


def set_sizes(threads: int) -> None:
    torch.set_num_threads(threads)
    pa.set_cpu_count(threads)
    find_blas().limit(limits=threads)


@pytest.fixture(scope="module")
def model():
    return quick_fit(CLEAN, "popular")


@pytest.fixture
def container(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: HOST)
    monkeypatch.setattr(torch, "get_num_interop_threads", lambda: HOST // 2)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(HOST)), raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: QUOTA)
    count_usable_cpus.cache_clear()
    torch_threads, arrow_threads, blas = torch.get_num_threads(), pa.cpu_count(), find_blas().limit()
    yield
    torch.set_num_threads(torch_threads)
    pa.set_cpu_count(arrow_threads)
    blas.restore_original_limits()
    count_usable_cpus.cache_clear()


def read_sizes_within_a_call(model, monkeypatch) -> set[int]:
    """The note about an unknown user is logged from inside the call."""
    sizes = set()
    monkeypatch.setattr(logging.getLogger("nextlike"), "filters", [lambda record: sizes.update(read_sizes())])
    model.recommend(["a stranger"])
    return sizes


@pytest.mark.parametrize(("before", "within"), [(HOST, QUOTA), (HOST // 2, QUOTA), (5, 5), (1, 1)])
def test_default_sizes_fall_to_the_quota_and_chosen_ones_stay(model, container, monkeypatch, before, within):
    set_sizes(before)
    assert read_sizes_within_a_call(model, monkeypatch) == {within}
    assert read_sizes() == {before}


def test_omp_num_threads_stays(model, container, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(HOST))
    set_sizes(HOST)
    assert read_sizes_within_a_call(model, monkeypatch) == {HOST}
