"""Thread pools in a container: a host of six CPUs, of which the quota allows two."""

import logging
import os

import pyarrow as pa
import pytest
import torch
from fit_helpers import CLEAN, quick_fit
from threadpoolctl import ThreadpoolController

from nextlike.runtime import cpu_quota
from nextlike.runtime.cpu_quota import count_usable_cpus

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


def write_files(folder, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")


@pytest.fixture
def host(monkeypatch, tmp_path):
    monkeypatch.setattr(cpu_quota, "CGROUPS", tmp_path)
    monkeypatch.setattr(cpu_quota, "MEMBERSHIPS", tmp_path / "own")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: HOST)
    monkeypatch.setattr(torch, "get_num_interop_threads", lambda: HOST // 2)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(HOST)), raising=False)
    count_usable_cpus.cache_clear()
    yield tmp_path
    count_usable_cpus.cache_clear()


V1 = "4:cpuset:/x\n3:cpu,cpuacct:/docker/abc\n0::/"


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({}, HOST),
        ({"own": "0::/", "cpu.max": "max 100000"}, HOST),
        ({"own": "0::/", "cpu.max": "150000 100000"}, 2),
        ({"own": "0::/", "cpu.max": "10000 100000"}, 1),
        ({"own": "0::/", "cpu.max": "900000 100000"}, HOST),
        ({"own": "0::/slice/unit", "slice/cpu.max": "300000 100000", "slice/unit/cpu.max": "400000 100000"}, 3),
        ({"own": V1, "cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "50000"}, 2),
        ({"own": V1, "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, HOST),
    ],
)
def test_quotas_of_both_cgroup_versions(host, files, cpus):
    write_files(host, files)
    assert count_usable_cpus() == cpus


@pytest.fixture
def container(host):
    write_files(host, {"own": "0::/", "cpu.max": f"{QUOTA}00000 100000"})
    torch_threads, arrow_threads, blas = torch.get_num_threads(), pa.cpu_count(), find_blas().limit()
    yield
    torch.set_num_threads(torch_threads)
    pa.set_cpu_count(arrow_threads)
    blas.restore_original_limits()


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
