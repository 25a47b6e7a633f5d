"""The groups of labels that say what a series is about.

Each is a tuple, so it can be a series' key or the start of one. `Metric.pick` reads one from a key.
"""

from typing import NamedTuple


class GpuLabels(NamedTuple):
    gpu: str
    """NVML's index, which can change."""
    uuid: str
    """Empty for a GPU that failed before it gave its UUID."""


class MigLabels(NamedTuple):
    gpu: str
    uuid: str
    gpu_instance: str


class DeviceLabels(NamedTuple):
    """What a program runs on: a whole GPU, or one MIG instance of it."""

    uuid: str
    mig_uuid: str


class PortLabels(NamedTuple):
    """An InfiniBand or RoCE port."""

    device: str
    port: str


class WorkloadLabels(NamedTuple):
    gpu_instance: str = ""
    workload_namespace: str = ""
    workload_pod: str = ""
    workload_container: str = ""
    slurm_job: str = ""
    user: str = ""


class PipelineLabels(NamedTuple):
    owner: str
    pipeline: str
    variant: str


class StageLabels(NamedTuple):
    owner: str
    pipeline: str
    variant: str
    stage: str


class QueueLabels(NamedTuple):
    owner: str
    pipeline: str
    variant: str
    queue: str


class ProgramLabels(NamedTuple):
    owner: str
    program: str


class PoolLabels(NamedTuple):
    """One program's allocator on one device."""

    owner: str
    program: str
    framework: str
    uuid: str
    mig_uuid: str


class RankJobLabels(NamedTuple):
    """A distributed job. It has the same labels on each of its nodes."""

    owner: str
    pipeline: str
    variant: str
    rank_job: str


class RankLabels(NamedTuple):
    owner: str
    pipeline: str
    variant: str
    rank_job: str
    rank: str


class RankHost(NamedTuple):
    """The labels that `rank_info` adds to those of its rank."""

    gpu: str = ""
    uuid: str = ""
    workload_namespace: str = ""
    workload_pod: str = ""
    slurm_job: str = ""


class PlaceLabels(NamedTuple):
    """The labels that `rank_stalled` adds to those of its rank."""

    state: str = ""
    stack: str = ""
    function: str = ""
    file: str = ""
    line: str = ""
    calls: str = ""
    new_place: str = ""
    """`true` if the rank had not been seen there before."""
    starting: str = ""
    """`true` before its second step."""


class QueueDetails(NamedTuple):
    """The labels that `queue_info` adds to those of its queue."""

    producer: str
    consumer: str
    scope: str


class VersionLabels(NamedTuple):
    """The labels of `nvml_info`."""

    driver_version: str
    library_version: str
    cuda_version: str
