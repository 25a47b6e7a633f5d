"""How much of a GPU a group of processes uses."""

from collections.abc import Mapping, Sequence

from gpuvitals.catalog import Metric
from gpuvitals.snapshot import GpuProcess, Labels

Groups = Mapping[Labels, Sequence[GpuProcess]]


def usage(groups: Groups, memory: Metric, utilization: Metric) -> dict[Metric, dict[Labels, float]]:
    """Each group's sums.

    A sum is absent if the driver gives that value for none of the processes.
    """
    held: dict[Labels, float] = {}
    busy: dict[Labels, float] = {}
    for labels, processes in groups.items():
        if sizes := [p.memory_bytes for p in processes if p.memory_bytes is not None]:
            held[labels] = sum(sizes)
        if shares := [p.utilization for p in processes if p.utilization is not None]:
            # Under MPS, kernels overlap; together they still cannot take more than all the time.
            busy[labels] = min(1.0, round(sum(shares), 6))
    return {memory: held, utilization: busy}
