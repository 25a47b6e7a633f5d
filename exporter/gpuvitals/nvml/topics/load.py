"""How busy the GPU and its engines are."""

from collections.abc import Iterator

from gpuvitals.catalog import gpu
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.origins import Call, Gpm
from gpuvitals.nvml.reading_types import Reading, Single, Tier

_ENGINES = (
    ("encoder", "EncoderUtilization", Tier.MEDIUM),
    ("decoder", "DecoderUtilization", Tier.MEDIUM),
    ("jpeg", "JpgUtilization", Tier.SLOW),
    ("ofa", "OfaUtilization", Tier.SLOW),
)
GPM_ACTIVITIES = (
    # The GPM metric, and ours for a whole GPU and for a MIG instance.
    (1, gpu.GRAPHICS_ACTIVITY, gpu.MIG_GRAPHICS_ACTIVITY),
    (2, gpu.SM_ACTIVITY, gpu.MIG_SM_ACTIVITY),
    (3, gpu.SM_OCCUPANCY, gpu.MIG_SM_OCCUPANCY),
    (5, gpu.TENSOR_ACTIVITY, gpu.MIG_TENSOR_ACTIVITY),
    (10, gpu.DRAM_ACTIVITY, gpu.MIG_DRAM_ACTIVITY),
)


def utilization(_: Capabilities) -> Iterator[Reading]:
    yield Single(gpu.UTILIZATION, Call("UtilizationRates", per=100))
    yield Single(gpu.MEMORY_UTILIZATION, Call("UtilizationRates", at=1, per=100))


def engines(_: Capabilities) -> Iterator[Reading]:
    for engine, call, tier in _ENGINES:
        yield Single(gpu.ENGINE_UTILIZATION, Call(call, per=100), labels=(engine,), tier=tier)
    for number, metric, _of_instance in GPM_ACTIVITIES:
        yield Single(metric, Gpm(number, per=100), tier=Tier.BRISK)
