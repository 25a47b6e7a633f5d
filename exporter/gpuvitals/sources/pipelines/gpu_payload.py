"""The exporter's side of `gpuvitals.gpus()`."""

import json
import time

from gpuvitals.catalog import driver, gpu
from gpuvitals.sources.source import Draft

# In the order of the fields of `gpuvitals.Gpu`. Older clients read by position: only append.
_PLAIN = (
    *(gpu.LAST_REFRESH, gpu.UTILIZATION, gpu.MEMORY_USED, gpu.MEMORY_FREE, gpu.MEMORY_TOTAL),
    *(gpu.TEMPERATURE, gpu.THERMAL_MARGIN, gpu.POWER, gpu.POWER_LIMIT),
)
_NAME, _SIMULATED = map(gpu.INFO.labels.index, ("name", "simulated"))
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode(draft: Draft, interval: float) -> bytes:
    plain = [draft.family(metric) for metric in _PLAIN]
    clocks = draft.family(gpu.CLOCK)
    infos = {labels[1]: labels for labels in draft.family(gpu.INFO)}
    throttled: dict[str, list[str]] = {}
    for (_, uuid, reason), on in draft.family(gpu.THROTTLED).items():
        reasons = throttled.setdefault(uuid, [])
        if on:
            reasons.append(reason)

    rows = []
    for labels, up in sorted(draft.family(gpu.UP).items(), key=lambda e: (len(e[0][0]), e[0])):
        index, uuid = labels
        info = infos.get(uuid)
        rows.append(
            [
                uuid,
                int(index) if index.isdigit() else None,
                (info and info[_NAME]) or None,
                bool(up),
                bool(info and info[_SIMULATED]),
                *[family.get(labels) for family in plain],
                clocks.get((*labels, "sm")),
                throttled.get(uuid),
            ]
        )
    error = None
    if not rows:
        causes = [reason for (reason,), on in draft.family(driver.NVML_ERROR).items() if on]
        error = f"the exporter has no GPU readings: {causes[0] if causes else 'none found yet'}"
    # On a slow driver, the readings are older than the snapshot.
    ups, taken = draft.family(gpu.UP), draft.family(gpu.LAST_REFRESH).items()
    age = max([0, *(draft.timestamp - when for labels, when in taken if ups.get(labels))])
    times = {"monotonic": draft.monotonic - age, "due": time.monotonic() + interval}
    return _encode({**times, "error": error, "gpus": rows}).encode()
