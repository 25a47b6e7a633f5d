"""Power, its limits, and energy. NVML counts in milliwatts and millijoules.

The field for power came with R525, and those for its limits with R535.
"""

from collections.abc import Iterator

from gpuvitals.catalog import gpu
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.origins import Call, Field
from gpuvitals.nvml.reading_types import Reading, Single, Tier

_READINGS = (
    # The metric, its field, the getter that stands in, and which of its outputs.
    (gpu.POWER, 185, "PowerUsage", 0, Tier.FAST),
    (gpu.ENERGY, 83, "TotalEnergyConsumption", 0, Tier.FAST),
    (gpu.POWER_LIMIT, 190, "EnforcedPowerLimit", 0, Tier.BRISK),
    (gpu.POWER_LIMIT_MIN, 187, "PowerManagementLimitConstraints", 0, Tier.ONCE),
    (gpu.POWER_LIMIT_MAX, 188, "PowerManagementLimitConstraints", 1, Tier.ONCE),
    (gpu.POWER_LIMIT_DEFAULT, 189, "PowerManagementDefaultLimit", 0, Tier.ONCE),
)


def power(_: Capabilities) -> Iterator[Reading]:
    for metric, field, call, at, tier in _READINGS:
        yield Single(metric, Field(field, per=1000), Call(call, at=at, per=1000), tier=tier)
