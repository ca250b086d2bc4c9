"""Counts the CPUs that this process may really use, which in a container are often fewer than the machine has."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])  # cgroup v2, v1


def usable_cpus(root: Path = Path("/")) -> int:
    """The least of the affinity mask and the quotas of the process's control groups, rounded up."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _control_groups(root):
        for names in _QUOTA_FILES:
            with suppress(OSError, ValueError):  # No such file, or a quota of "max".
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0:
                    cpus = min(cpus, math.ceil(quota / period))
    return cpus


def _control_groups(root: Path) -> Iterator[Path]:
    mounts = root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:
                homes = [mounts]
            else:  # Version 1 names a mount after its controllers, but not always in the order that they have here.
                homes = [home for home in mounts.iterdir() if _has_cpu(controllers) and _has_cpu(home.name)]
            group = PurePosixPath(path.lstrip("/"))
            yield from (home / part for home in homes for part in (group, *group.parents))


def _has_cpu(controllers: str) -> bool:
    return "cpu" in controllers.split(",")
