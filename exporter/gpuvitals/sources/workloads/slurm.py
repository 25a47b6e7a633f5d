"""The GPUs that Slurm has given to each job, from the files that deploy/slurm/prolog.sh writes.

Slurm offers that to no unprivileged process: a job's environment is private, and under cgroups v2
its devices are a BPF program.
"""

import re
from collections.abc import Sequence, Set
from pathlib import Path
from typing import NamedTuple

from gpuvitals.catalog import gpu
from gpuvitals.snapshot import Family
from gpuvitals.sources.files import list_folder, read_text
from gpuvitals.sources.workloads.devices import GpuInstance, find_holders

_LINE = re.compile(r"([0-9]{1,10}) (\S+)")


class Job(NamedTuple):
    number: str
    uid: int
    device_ids: tuple[str, ...]


def read_jobs(folder: Path) -> list[Job]:
    """A file that is still being written, or is not a job's, is passed over."""
    names = sorted(name for name in list_folder(str(folder)) or () if name.isdecimal())
    lines = ((name, _LINE.fullmatch(read_text(f"{folder}/{name}"))) for name in names)
    return [Job(name, int(line[1]), tuple(line[2].split(","))) for name, line in lines if line]


def find_devices(
    jobs: Sequence[Job], at_work: Set[tuple[GpuInstance, str]], info: Family, mig_info: Family
) -> list[tuple[GpuInstance, Job]]:
    """Each device that a job holds. `at_work` has the devices on which each job has a process.

    Slurm numbers GPUs by their place in gres.conf, which is NVML's order or that of the device
    files, so we take the one that better fits where the jobs run. MIG instances shift the numbers,
    so on a node that has any, only UUIDs count.
    """

    def numbered_by(label: str) -> list[tuple[GpuInstance, Job]]:
        uuids = {gpu.INFO.label(label, key): gpu.INFO.label("uuid", key) for key in info}
        named = (
            (job, name if mig_info else uuids.get(name, name))
            for job in jobs
            for name in job.device_ids
        )
        holders = find_holders(named, info, mig_info)
        return [(device, job) for device, its_jobs in holders.items() for job in sorted(its_jobs)]

    return max(
        (numbered_by("gpu"), numbered_by("minor")),
        key=lambda held: sum((device, job.number) in at_work for device, job in held),
    )
