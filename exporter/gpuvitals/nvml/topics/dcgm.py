"""What dcgm-exporter's names need, beyond the readings of our own metrics."""

from collections.abc import Iterator, Sequence
from functools import partial

from gpuvitals.catalog import dcgm, health
from gpuvitals.nvml import identity
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.library import NO_INSTANCE, Code, Device, NvmlError
from gpuvitals.nvml.origins import Call, Field, Function, Gpm
from gpuvitals.nvml.reading_types import Rate, Reading, Series, Single, Spread, Tier
from gpuvitals.nvml.topics import clocks, links, mig

_MEGA, _MIB = 10**6, 2**20
_DIRECTIONS = {health.NVLINK_TRANSMIT: "transmit", health.NVLINK_RECEIVE: "receive"}
_INFOROM_OBJECTS = ("oem", "ecc", "power")
# By nvmlBrandType_t, in DCGM's spelling.
_BRANDS = (
    *("Unknown", "Quadro", "Tesla", "NVS", "Grid", "GeForce", "Titan"),
    *("NVIDIA Virtual Applications", "NVIDIA Virtual PC", "NVIDIA Virtual Compute Server"),
    *("NVIDIA RTX Virtual Workstation", "NVIDIA vGaming", "Quadro RTX", "NVIDIA RTX", "NVIDIA"),
    *("GeForce RTX", "Titan RTX"),
)
_VGPU_FEATURE = 1

# GPM metrics by number. They are asked for apart from those of our own metrics, so that a driver
# that refuses one of them costs no other reading.
_PIPES = {"fp64": 11, "fp32": 12, "fp16": 13}
_NVLINK = {"receive": 60, "transmit": 61}
_CYCLES = {
    "elapsed": 248,
    "sm": 249,
    "mma": 250,
    "dmma": 251,
    "hmma": 252,
    "imma": 253,
    "dfma": 254,
    "int": 257,
    "fp64": 258,
    "fp32": 259,
    "fp16": 260,
}
_PCIE = {"transmit": 255, "receive": 256}
_AVERAGES = (*_PIPES.values(), *_NVLINK.values())
_TOTALS = (*_CYCLES.values(), *_PCIE.values())
_FIRST_DRIVER_WITH_TOTALS = (595,)


def readings(capabilities: Capabilities, collectors: frozenset[str]) -> Iterator[Reading]:
    if "nvlink" in collectors:
        yield from _nvlink(capabilities)
    if "engines" in collectors:
        yield from _engines(capabilities)
    if "mig" in collectors:
        for instance, device in mig.instances(capabilities).items():
            yield from _instance(capabilities, instance, device)
    if "power" in collectors:
        limit = Field(192, per=1000), Call("PowerManagementLimit", per=1000)
        yield Single(dcgm.REQUESTED_POWER_LIMIT, *limit, tier=Tier.SLOW)
    if "clocks" in collectors:
        # DCGM gives the graphics clock's target as the SMs'.
        for clock, kind in (("sm", 0), ("memory", 2)):
            target = Call("ApplicationsClock", kind, times=_MEGA)
            yield Single(dcgm.APPLICATION_CLOCK, target, labels=(clock,), tier=Tier.SLOW)
    if "throttle" in collectors:
        yield Single(dcgm.CLOCK_REASONS, *clocks.REASON_MASKS)
        for clock, field in (("application", 80), ("base", 81)):
            below = Field(field, per=10**9)
            yield Single(dcgm.BELOW_CLOCK, below, labels=(clock,), tier=Tier.BRISK)
    features = Call("GridLicensableFeatures", at=None)
    yield Spread(dcgm.VGPU_LICENSED, features, spread=_licence, tier=Tier.SLOW)
    for name, text in _texts(capabilities).items():
        capabilities.gpu_values.put(dcgm.TEXT, (name, text), 1)


def _nvlink(capabilities: Capabilities) -> Iterator[Reading]:
    count, nvlink5 = links.nvlinks(capabilities)
    for link in range(count):
        for metric, counters in links.traffic(link, nvlink5).items():
            labels = str(link), _DIRECTIONS[metric]
            yield Rate(dcgm.NVLINK_RATE, *counters, labels=labels, tier=Tier.BRISK)
    if count and not nvlink5:
        yield Single(dcgm.NVLINK_DATA_CRC_ERRORS, Field(45), tier=Tier.SLOW)


def _engines(capabilities: Capabilities) -> Iterator[Reading]:
    for pipe, number in _PIPES.items():
        activity = Gpm(number, among=_AVERAGES, per=100)
        yield Single(dcgm.PIPE_ACTIVITY, activity, labels=(pipe,), tier=Tier.MEDIUM)
    for direction, number in _NVLINK.items():
        traffic = Gpm(number, among=_AVERAGES, times=_MIB)
        yield Single(dcgm.NVLINK_TRAFFIC, traffic, labels=(direction,), tier=Tier.MEDIUM)
    yield Single(dcgm.LACKS_GPM, Function("GpmSampleGet", _lacks_gpm), tier=Tier.ONCE)
    if capabilities.driver >= _FIRST_DRIVER_WITH_TOTALS:
        for metric, numbers in ((dcgm.CYCLES, _CYCLES), (dcgm.PCIE_BYTES, _PCIE)):
            for name, number in numbers.items():
                yield Single(metric, Gpm(number, among=_TOTALS), labels=(name,), tier=Tier.SLOW)


def _instance(capabilities: Capabilities, instance: str, device: Device) -> Iterator[Reading]:
    slowly = partial(Single, tier=Tier.SLOW)
    for metric, at in ((dcgm.MIG_BAR1_TOTAL, 0), (dcgm.MIG_BAR1_USED, 2)):
        yield slowly(metric, Call("BAR1MemoryInfo", at=at, device=device), labels=(instance,))
    for pipe, number in _PIPES.items():
        activity = Gpm(number, int(instance), among=_AVERAGES, per=100)
        yield slowly(dcgm.MIG_PIPE_ACTIVITY, activity, labels=(instance, pipe))
    if capabilities.driver >= _FIRST_DRIVER_WITH_TOTALS:
        for unit, number in _CYCLES.items():
            cycles = Gpm(number, int(instance), among=_TOTALS)
            yield slowly(dcgm.MIG_CYCLES, cycles, labels=(instance, unit))


def _lacks_gpm(device: Device) -> int:
    """Only a refusal says so. After any other failure it is unknown, and is asked again."""
    try:
        device.gpm(_AVERAGES, NO_INSTANCE)
    except NvmlError as error:
        if error.code in (Code.NOT_SUPPORTED, Code.FUNCTION_NOT_FOUND):
            return 1
        if error.code != Code.NO_DATA:
            raise
    return 0


def _licence(answer: Sequence[int]) -> dict[Series, float]:
    """As in DCGM, a GPU that needs no licence gives 0."""
    licensable, *features = answer
    states = dict(zip(features[::2], features[1::2], strict=True))
    state = states.get(_VGPU_FEATURE) if licensable else 0
    return {} if state is None else {(dcgm.VGPU_LICENSED, ()): int(state > 0)}


def _texts(capabilities: Capabilities) -> dict[str, str]:
    device, brand = capabilities.device, capabilities.ask(Call("Brand"))
    texts = {
        f"{name}_inforom": identity.text(device, "InforomVersion", number)
        for number, name in enumerate(_INFOROM_OBJECTS)
    }
    texts["inforom_image"] = identity.text(device, "InforomImageVersion")
    if brand is not None:
        texts["brand"] = _BRANDS[brand if brand < len(_BRANDS) else 0]
    return texts
