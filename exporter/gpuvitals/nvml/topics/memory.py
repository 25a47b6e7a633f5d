"""GPU memory and BAR1.

`MemoryInfo_v2` came with R510.
"""

import math
import os
import re
from collections.abc import Iterator, Sequence

from gpuvitals.catalog import Metric, gpu
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.library import Device
from gpuvitals.nvml.origins import Call
from gpuvitals.nvml.reading_types import Reading, Series, Single, Spread, Tier

_UNIFIED_MODELS = re.compile(r"\b(GB10|Thor|Orin|Tegra)\b")
_MIB = 2**20


def memory(capabilities: Capabilities) -> Iterator[Reading]:
    if is_unified(capabilities):
        return
    yield Spread(gpu.MEMORY_USED, *memory_calls(), spread=_whole_gpu)
    yield Single(gpu.BAR1_TOTAL, Call("BAR1MemoryInfo"), tier=Tier.SLOW)
    yield Single(gpu.BAR1_USED, Call("BAR1MemoryInfo", at=2), tier=Tier.SLOW)


def is_unified(capabilities: Capabilities) -> bool:
    """Whether the GPU has unified memory.

    It then has none of its own, but some drivers report the system's memory for it.
    """
    system = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    answer = capabilities.ask(*memory_calls())
    return bool(
        _UNIFIED_MODELS.search(capabilities.name) or (answer and abs(answer[0] - system) < _MIB)
    )


def memory_calls(device: Device | None = None) -> tuple[Call, Call]:
    """The preferred call and its fallback. The fallback counts reserved memory as used."""
    return Call("MemoryInfo_v2", at=None, device=device), Call("MemoryInfo", at=None, device=device)


def parts(answer: Sequence[int], total: Metric, free: Metric, used: Metric) -> dict[Metric, float]:
    """Total, free and used memory. A part that exceeds the total is marked as impossible."""
    shares = {free: answer[-2], used: answer[-1]}
    return {total: answer[0] or math.nan} | {
        metric: value if answer[0] and value <= answer[0] else math.nan
        for metric, value in shares.items()
    }


def _whole_gpu(answer: Sequence[int]) -> dict[Series, float]:
    values = parts(answer, gpu.MEMORY_TOTAL, gpu.MEMORY_FREE, gpu.MEMORY_USED)
    if len(answer) == 4:
        values[gpu.MEMORY_RESERVED] = answer[1]
    return {(metric, ()): value for metric, value in values.items()}
