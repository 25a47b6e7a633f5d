"""The CPU limit of this process's control group, in either version."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from gpuvitals.client import procfs


class CpuLimit(NamedTuple):
    folder: str
    cores: float

    @property
    def id(self) -> int:
        """The same for every process under this limit, in whatever container."""
        return os.stat(self.folder).st_ino

    def throttled_seconds(self) -> float | None:
        fields = _read(f"{self.folder}/cpu.stat")
        values = dict(zip(fields[::2], fields[1::2], strict=False))
        for key, unit in (("throttled_usec", 1e-6), ("throttled_time", 1e-9)):
            if key in values:
                return int(values[key]) * unit
        return None


def cpu_limit(
    membership: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup"
) -> CpuLimit | None:
    """The tightest limit on our group and those above it, or None if there is none."""
    limits = filter(None, map(_limit_of, _folders(membership, mount)))
    return min(limits, key=lambda limit: limit.cores, default=None)


def _folders(membership: str, mount: str) -> Iterator[str]:
    with contextlib.suppress(OSError, ValueError), open(membership, errors="replace") as lines:
        for line in lines:
            _, controllers, path = line.rstrip("\n").split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                root = os.path.join(mount, "cpu") if controllers else mount
                parts = [part for part in path.split("/") if part]
                # Up to the root, which is our own group if a container has mounted only that.
                for depth in range(len(parts), -1, -1):
                    yield os.path.join(root, *parts[:depth])


def _limit_of(folder: str) -> CpuLimit | None:
    fields = _read(f"{folder}/cpu.max") or [
        *_read(f"{folder}/cpu.cfs_quota_us"),
        *_read(f"{folder}/cpu.cfs_period_us"),
    ]
    if len(fields) == 2 and all(field.isdigit() and int(field) for field in fields):
        return CpuLimit(folder, int(fields[0]) / int(fields[1]))
    return None


def _read(path: str) -> list[str]:
    return procfs.read(path).split()
