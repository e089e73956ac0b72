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
