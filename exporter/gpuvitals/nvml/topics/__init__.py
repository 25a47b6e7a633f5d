"""What to read from a GPU. Each function declares the readings of one collector."""

from collections.abc import Callable, Iterable, Iterator

from gpuvitals.catalog import gpu
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.origins import Call
from gpuvitals.nvml.reading_types import Reading, Single, Tier
from gpuvitals.nvml.topics import (
    clocks,
    dcgm,
    ecc,
    links,
    load,
    memory,
    mig,
    power,
    processes,
    thermal,
)

_TOPICS: dict[str, Callable[[Capabilities], Iterable[Reading]]] = {
    "utilization": load.utilization,
    "memory": memory.memory,
    "thermal": thermal.thermal,
    "power": power.power,
    "clocks": clocks.clocks,
    "throttle": clocks.throttle,
    "ecc": ecc.ecc,
    "pcie": links.pcie,
    "nvlink": links.nvlink,
    "engines": load.engines,
    "mig": mig.mig,
}


def readings(
    capabilities: Capabilities, collectors: frozenset[str], *, for_dcgm: bool = False
) -> Iterator[Reading]:
    # MIG mode decides what is supported, so watch it whichever collectors are on.
    mig.mode(capabilities)
    yield Single(gpu.PERSISTENCE_MODE, Call("PersistenceMode"), tier=Tier.SLOW)
    if "workloads" in collectors:
        collectors |= {"mig"}  # the kubelet names an instance by its own UUID
    if for_dcgm:
        # These come first, so that a rate is timed just after the batch that holds its counter.
        yield from dcgm.readings(capabilities, collectors)
    for collector, declare in _TOPICS.items():
        if collector in collectors:
            yield from declare(capabilities)
    if collectors & {"processes", "workloads"}:
        yield from processes.processes(capabilities)
