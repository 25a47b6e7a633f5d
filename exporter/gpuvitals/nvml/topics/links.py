"""PCIe, NVLink and the fabric.

The fields that take a link as their scope came with R525, but for the byte counters, which R450
has. Blackwell has other byte counters and other kinds of error. `GpuFabricInfoV` and its health
mask came with R550, and the summary of that health with R580.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from gpuvitals.catalog import Metric, health
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.origins import Call, Field, Gpm
from gpuvitals.nvml.reading_types import Reading, Series, Single, Spread, Tier
from gpuvitals.nvml.topics.memory import is_unified

_KIB, _MIB = 2**10, 2**20
_PCIE_ERRORS = {"correctable": 173, "non_fatal": 179, "fatal": 180}
_LINKS_WITHOUT_COUNT = 18
_BLACKWELL, _UNKNOWN_ARCHITECTURE = 10, 0
# In the order of nvmlNvLinkErrorCounter_t: the field that takes a link as its scope, and from
# before R525 those of the first twelve links.
_LINK_ERRORS = {
    "replay": (161, [*range(46, 52), *range(108, 114)]),
    "recovery": (162, [*range(53, 59), *range(114, 120)]),
    "crc": (163, [*range(32, 38), *range(96, 102)]),
}
_BLACKWELL_LINK_ERRORS = {
    "receive": 208,
    "integrity": 211,
    "recovery": 213,
    "recovery_failed": 214,
    "symbol": 221,
}
# The metric, NVLink 5's field, and that of the earlier generations.
_LINK_TRAFFIC = ((health.NVLINK_TRANSMIT, 202, 138), (health.NVLINK_RECEIVE, 204, 139))
_FABRIC_UNSUPPORTED, _FABRIC_COMPLETED = 0, 3


def pcie(capabilities: Capabilities) -> Iterator[Reading]:
    if is_unified(capabilities):
        return  # The link figures of a GPU with unified memory are meaningless.
    yield Single(health.PCIE_GENERATION, Call("CurrPcieLinkGeneration"), tier=Tier.MEDIUM)
    yield Single(health.PCIE_WIDTH, Call("CurrPcieLinkWidth"), tier=Tier.MEDIUM)
    yield Single(health.PCIE_GENERATION_MAX, Call("MaxPcieLinkGeneration"), tier=Tier.ONCE)
    yield Single(health.PCIE_WIDTH_MAX, Call("MaxPcieLinkWidth"), tier=Tier.ONCE)
    yield Single(health.PCIE_REPLAYS, Field(94), Call("PcieReplayCounter"), tier=Tier.BRISK)
    for kind, field in _PCIE_ERRORS.items():
        yield Single(health.PCIE_ERRORS, Field(field), labels=(kind,), tier=Tier.MEDIUM)
    # The byte counters (fields 197 and 198) can wrap several times between two refreshes.
    for direction, metric in enumerate((health.PCIE_TRANSMIT, health.PCIE_RECEIVE)):
        sampled = Call("PcieThroughput", direction, times=_KIB)
        yield Single(metric, Gpm(20 + direction, times=_MIB), sampled, tier=Tier.BRISK)


def nvlink(capabilities: Capabilities) -> Iterator[Reading]:
    count, nvlink5 = nvlinks(capabilities)
    for link in range(count):
        yield from _link(link, nvlink5)
    fabric = Call("GpuFabricInfoV", at=None), Call("GpuFabricInfo", at=None)
    yield Spread(health.FABRIC_STATE, *fabric, spread=_fabric, tier=Tier.SLOW)
    with_health = Call("GpuFabricInfoV_v3", at=None), Call("GpuFabricInfoV", at=None)
    yield Spread(health.FABRIC_HEALTH, *with_health, spread=_fabric_health, tier=Tier.SLOW)


def nvlinks(capabilities: Capabilities) -> tuple[int, bool]:
    """How many links there are, and whether they are of NVLink 5 or later."""
    count = capabilities.ask(Field(91))
    if count is None:
        count = 0 if capabilities.ask(Call("NvLinkState", 0)) is None else _LINKS_WITHOUT_COUNT
    architecture = capabilities.ask(Call("Architecture")) or _UNKNOWN_ARCHITECTURE
    return min(count, health.MOST_NVLINKS), architecture >= _BLACKWELL


def traffic(link: int, nvlink5: bool) -> dict[Metric, list[Field]]:
    """A link's byte counters, each with its fields in order of preference."""
    of_link = _field_of(link, nvlink5)
    return {
        metric: [*([of_link(in_bytes)] if nvlink5 else []), of_link(in_kib, times=_KIB)]
        for metric, in_bytes, in_kib in _LINK_TRAFFIC
    }


def _field_of(link: int, nvlink5: bool) -> partial[Field]:
    # On a GB200, DCGM got no field at all when it asked for ECC and NVLink 5 counters together.
    # The report does not say whether DCGM or NVML is the cause: github.com/NVIDIA/DCGM/issues/265.
    return partial(Field, scope=link, apart=nvlink5)


def _link(link: int, nvlink5: bool) -> Iterator[Reading]:
    name, of_link = str(link), _field_of(link, nvlink5)
    states = of_link(165), Call("NvLinkState", link)
    yield Single(health.NVLINK_STATE, *states, labels=(name,), tier=Tier.SLOW)
    for metric, counters in traffic(link, nvlink5).items():
        yield Single(metric, *counters, labels=(name,), tier=Tier.BRISK)
    if nvlink5:
        for kind, field in _BLACKWELL_LINK_ERRORS.items():
            errors = of_link(field)
            yield Single(health.NVLINK_ERRORS, errors, labels=(name, kind), tier=Tier.SLOW)
    else:
        for counter, (kind, (field, by_link)) in enumerate(_LINK_ERRORS.items()):
            older = [Field(number, name="field_of_link") for number in by_link[link : link + 1]]
            origins = of_link(field), *older, Call("NvLinkErrorCounter", link, counter)
            yield Single(health.NVLINK_ERRORS, *origins, labels=(name, kind), tier=Tier.SLOW)


def _fabric(answer: Sequence[int]) -> dict[Series, float]:
    status, state, *_ = answer
    values: dict[Series, float] = {}
    if state != _FABRIC_UNSUPPORTED:
        values[health.FABRIC_STATE, ()] = state
    if state == _FABRIC_COMPLETED:
        values[health.FABRIC_STATUS, ()] = status
    return values


def _fabric_health(answer: Sequence[int]) -> dict[Series, float]:
    _, state, mask, *summary = answer
    if state != _FABRIC_COMPLETED or not (mask or any(summary)):
        return {}
    return {(health.FABRIC_HEALTH, ()): summary[0] if any(summary) else _summarize(mask)}


def _summarize(mask: int) -> int:
    """The summary for a driver that gives only the mask, by the kernel module's own rules."""
    # In each of these fields, 0 is "not supported", 1 is true and 2 is false.
    degraded, rerouting, bad_route, timed_out = (mask >> shift & 0x3 for shift in (0, 2, 4, 6))
    misconfigured = mask >> 8 & 0xF > 1
    if 1 in (bad_route, timed_out) or misconfigured:
        return health.FABRIC_UNHEALTHY
    return health.FABRIC_LIMITED if 1 in (degraded, rerouting) else health.FABRIC_HEALTHY
