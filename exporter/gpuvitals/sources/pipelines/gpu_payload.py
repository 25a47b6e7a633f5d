"""The exporter's side of `gpuvitals.gpus()`."""

import json
import time
from itertools import compress
from operator import itemgetter

from gpuvitals.catalog import driver, gpu
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.sources.source import Draft

# These are in the order of the fields of `gpuvitals.Gpu`. Older clients read them by position, so
# only append.
_PLAIN = (
    *(gpu.LAST_REFRESH, gpu.UTILIZATION, gpu.MEMORY_USED, gpu.MEMORY_FREE, gpu.MEMORY_TOTAL),
    *(gpu.TEMPERATURE, gpu.THERMAL_MARGIN, gpu.POWER, gpu.POWER_LIMIT),
)
_uuid_of_flag = itemgetter(gpu.THROTTLED.labels.index("uuid"))
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode(draft: Draft, interval: float) -> bytes:
    plain = [draft.family(metric) for metric in _PLAIN]
    clocks = draft.family(gpu.CLOCK)
    infos = {gpu.INFO.label("uuid", labels): labels for labels in draft.family(gpu.INFO)}
    flags = draft.family(gpu.THROTTLED)
    throttled: dict[str, list[str]] = {uuid: [] for uuid in set(map(_uuid_of_flag, flags))}
    for labels in compress(flags, flags.values()):
        throttled[_uuid_of_flag(labels)].append(gpu.THROTTLED.label("reason", labels))

    rows = []
    ups = draft.family(gpu.UP)
    for device in sorted(map(GpuLabels._make, ups), key=lambda each: (len(each.gpu), each)):
        info = infos.get(device.uuid)
        rows.append(
            [
                device.uuid,
                int(device.gpu) if device.gpu.isdigit() else None,
                (info and gpu.INFO.label("name", info)) or None,
                bool(ups[device]),
                bool(info and gpu.INFO.label("simulated", info)),
                *[family.get(device) for family in plain],
                clocks.get((*device, "sm")),
                throttled.get(device.uuid),
            ]
        )
    error = None
    if not rows:
        causes = [
            driver.NVML_ERROR.label("reason", labels)
            for labels, on in draft.family(driver.NVML_ERROR).items()
            if on
        ]
        error = f"the exporter has no GPU readings: {causes[0] if causes else 'none found yet'}"
    # On a slow driver, the readings are older than the snapshot.
    taken = draft.family(gpu.LAST_REFRESH).items()
    age = max([0, *(draft.timestamp - when for labels, when in taken if ups.get(labels))])
    times = {"monotonic": draft.monotonic - age, "due": time.monotonic() + interval}
    return _encode({**times, "error": error, "gpus": rows}).encode()
