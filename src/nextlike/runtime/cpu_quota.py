"""How many CPUs this process may keep busy.

`joblib.cpu_count` misses a systemd unit's quota, and says 1, with a warning, wherever there is no shared memory.
"""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIPS = Path("/proc/self/cgroup")
MOST_OPENBLAS_THREADS = 64  # as NumPy's wheels build it


@cache
def count_usable_cpus() -> int:
    """The CPUs that the affinity allows, or the smallest cgroup quota on this process if that is fewer."""
    quotas = (_read_quota(folder) for folder in _list_cgroups())
    return min([count_allowed_cpus(), *filter(None, quotas)])


def count_allowed_cpus() -> int:
    """The CPUs that the affinity allows. Only Linux reports it."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def needs_limit(threads: int, host_cores: int | None = None) -> bool:
    """Whether a pool is too large, and the user did not choose its size. PyTorch's starts with `host_cores`."""
    if threads == 1 or "OMP_NUM_THREADS" in os.environ:
        return False
    return threads > count_usable_cpus() and (threads == host_cores or threads in _list_default_sizes())


def _list_default_sizes() -> set[int]:
    """The sizes that pools start with. No library says whether the user set its size, so any other counts as set."""
    host_cpus = os.cpu_count() or 1
    allowed_cpus = count_allowed_cpus()
    return {host_cpus, allowed_cpus, allowed_cpus // 2, MOST_OPENBLAS_THREADS}


def _list_cgroups() -> Iterator[Path]:
    """The process's own groups and their parents. A container often has its own mounted as the root."""
    try:
        memberships = os.fsdecode(MEMBERSHIPS.read_bytes()).splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, name = line.split(":", 2)
        group = PurePosixPath(name.lstrip("/"))
        if not controllers:  # cgroup v2
            yield from (CGROUPS / each for each in (group, *group.parents))
        elif "cpu" in controllers.split(","):
            yield from (CGROUPS / "cpu" / each for each in (group, *group.parents))


def _read_quota(folder: Path) -> int | None:
    """Read a cgroup's quota in CPUs, rounded up; None if it has none."""
    try:
        if (folder / "cpu.max").exists():
            quota, period = (folder / "cpu.max").read_text().split()
        else:
            quota = (folder / "cpu.cfs_quota_us").read_text().strip()
            period = (folder / "cpu.cfs_period_us").read_text()
    except (OSError, ValueError):
        return None
    if quota in ("max", "-1"):
        return None
    return math.ceil(int(quota) / int(period))
