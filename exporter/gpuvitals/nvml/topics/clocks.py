"""Clocks, and what holds them down.

The calls named `ClocksEventReasons` came with R535, and replace the `ClocksThrottleReasons` ones.
Most GPUs count the time of the reasons in `_TIME_FIELDS`, and from R575 that of the `_SLOWDOWNS`.
"""

import math
from collections.abc import Iterator

from gpuvitals.catalog import gpu
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.gpu_values import ALL_ONES
from gpuvitals.nvml.origins import Call, Field
from gpuvitals.nvml.reading_types import Reading, Series, Single, Spread, Tier

_MEGA = 10**6
_CLOCKS = (
    ("graphics", Tier.MEDIUM),
    ("sm", Tier.FAST),
    ("memory", Tier.BRISK),
    ("video", Tier.SLOW),
)
_UNKNOWN_PSTATE = 32
_REASONS = {
    0x1: "idle",
    0x2: "applications_clocks",
    0x4: "sw_power_cap",
    0x8: "hw_slowdown",
    0x10: "sync_boost",
    0x20: "sw_thermal",
    0x40: "hw_thermal",
    0x80: "hw_power_brake",
    0x100: "display_clocks",
    0x200: "board_limit",
    0x400: "reliability",
}
_USUAL_REASONS = 0x1FF
REASON_MASKS = Call("CurrentClocksEventReasons"), Call("CurrentClocksThrottleReasons")
_TIME_FIELDS = {
    "sw_power_cap": 74,
    "sync_boost": 76,
    "board_limit": 77,
    "idle": 78,
    "reliability": 79,
}
_SLOWDOWNS = ("sw_thermal", "hw_thermal", "hw_power_brake")


def clocks(_: Capabilities) -> Iterator[Reading]:
    for kind, (name, tier) in enumerate(_CLOCKS):
        yield Single(gpu.CLOCK, Call("ClockInfo", kind, times=_MEGA), labels=(name,), tier=tier)
        highest = Call("MaxClockInfo", kind, times=_MEGA)
        yield Single(gpu.CLOCK_MAX, highest, labels=(name,), tier=Tier.ONCE)
    state = Call("PerformanceState")
    yield Single(gpu.PERFORMANCE_STATE, state, tier=Tier.MEDIUM, unknown=(_UNKNOWN_PSTATE,))


def throttle(capabilities: Capabilities) -> Iterator[Reading]:
    shown: int = (
        capabilities.ask(
            Call("SupportedClocksEventReasons"), Call("SupportedClocksThrottleReasons")
        )
        or _USUAL_REASONS
    )

    def states(mask: int) -> dict[Series, float]:
        nonlocal shown
        if mask in ALL_ONES:
            return {(gpu.THROTTLED, ("",)): math.nan}
        shown |= mask
        bits = [1 << place for place in range(shown.bit_length()) if shown >> place & 1]
        return {
            (gpu.THROTTLED, (_REASONS.get(bit, f"unknown_{bit:#x}"),)): int(bool(mask & bit))
            for bit in bits
        }

    yield Spread(gpu.THROTTLED, *REASON_MASKS, spread=states)
    # The exporter integrates the reasons that have no counter.
    for reason, field in (_TIME_FIELDS | _slowdown_fields(capabilities.driver)).items():
        yield Single(gpu.THROTTLED_SECONDS, Field(field, per=10**9), labels=(reason,))


def _slowdown_fields(driver: tuple[int, ...]) -> dict[str, int]:
    """These fields were renumbered, and the wrong numbers answer with something else."""
    # Older drivers have only field 75, of which nvml.h says that it is not supported. If it stayed
    # at 0, it would hide the throttling.
    if driver < (575,):
        return {}
    first = 251 if driver < (580, 82) else 269
    return {reason: first + place for place, reason in enumerate(_SLOWDOWNS)}
