"""Temperatures, this model's limits, and fans.

`TemperatureV` and `MarginTemperature` came with R570. Before that we use the deprecated
`Temperature`, and work the margin out from the model's `gpu_max` threshold.
"""

from collections.abc import Iterator

from gpuvitals.catalog import gpu
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.gpu_values import ALL_ONES
from gpuvitals.nvml.library import Code, Device, NvmlError
from gpuvitals.nvml.origins import Call, Field, Function
from gpuvitals.nvml.reading_types import Reading, Single, Tier

_THRESHOLDS = ("shutdown", "slowdown", "memory_max", "gpu_max")
_MOST_FANS = 32


def thermal(capabilities: Capabilities) -> Iterator[Reading]:
    yield Single(
        gpu.TEMPERATURE,
        Call("TemperatureV", 0),
        Call("Temperature", 0),
        impossible=(*ALL_ONES, -1),  # all ones, read as signed
    )
    # Cards with no such sensor have answered 0.
    yield Single(gpu.MEMORY_TEMPERATURE, Field(82), unknown=(0,))
    yield _margin(capabilities)
    for kind, name in enumerate(_THRESHOLDS):
        absolute = Call("TemperatureThreshold", kind)
        yield Single(
            gpu.TEMPERATURE_THRESHOLD, absolute, labels=(name,), tier=Tier.ONCE, unknown=(0,)
        )
        yield Single(gpu.MARGIN_THRESHOLD, Field(193 + kind), labels=(name,), tier=Tier.SLOW)
    yield from _fans(capabilities)


def _margin(capabilities: Capabilities) -> Reading:
    limit: int | None = capabilities.ask(Call("TemperatureThreshold", _THRESHOLDS.index("gpu_max")))

    def below_limit(_: Device) -> float:
        if not limit:
            raise NvmlError(Code.NOT_SUPPORTED)
        temperature = capabilities.gpu_values.values.get((gpu.TEMPERATURE.name, ()))
        if temperature is None:
            raise NvmlError(Code.NO_DATA)
        return limit - temperature

    derived = Function("TemperatureThreshold", below_limit)
    return Single(gpu.THERMAL_MARGIN, Call("MarginTemperature"), derived)


def _fans(capabilities: Capabilities) -> Iterator[Reading]:
    count = capabilities.ask(Call("NumFans"))
    # Before R510 there is no count, and each fan has to be tried.
    for fan in range(4 if count is None else min(count, _MOST_FANS)):
        speed = Call("FanSpeed_v2", fan, per=100)
        yield Single(gpu.FAN_SPEED, speed, labels=(str(fan),), tier=Tier.MEDIUM)
