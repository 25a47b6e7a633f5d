"""How far each reading may differ from nvidia-smi's in `gpuvitals verify`."""

import math

from gpuvitals.catalog.metric import PREFIX
from gpuvitals.verify.pairs import LABELS, Pair, pairs

# `pairs` gives those of a MIG instance or a process only if nvidia-smi's report has one.
_INSTANCE_AND_PROCESS = dict.fromkeys(
    [
        *(f"mig_devices/0/fb_memory_usage/{part}" for part in ("total", "used", "free")),
        "processes/1/used_memory",
    ],
    "",
)
_UNITS = {
    "bytes": (2**20, "MiB"),
    "celsius": (1, "°C"),
    "ratio": (0.01, "percentage points"),
    "seconds": (1, "s"),
    "watts": (1, "W"),
}


def render() -> str:
    names: dict[str, dict[str, None]] = {}
    for pair in pairs(_INSTANCE_AND_PROCESS):
        name = pair.metric.name.removeprefix(f"{PREFIX}gpu_")
        names.setdefault(_tolerance(pair), {})[f"`{name}`"] = None
    rows = (f"| {tolerance} | {', '.join(each)} |\n" for tolerance, each in names.items())
    labels = ", ".join(f"`{label}`" for label in LABELS)
    return (
        "# Tolerances\n\n"
        "[`gpuvitals verify`](../verify.md) allows a reading to differ from nvidia-smi's by this "
        "much.\n\n"
        f"| Tolerance | Readings |\n|---|---|\n{''.join(rows)}\n"
        f"These labels of `gpu_info` must be the same: {labels}.\n"
    )


def _tolerance(pair: Pair) -> str:
    amount, share, _ = pair.tolerance
    if math.isinf(amount):
        return "Not judged"
    parts = []
    if amount:
        size, unit = _UNITS[pair.metric.unit]
        parts.append(f"{amount / size:g} {unit}")
    if share:
        parts.append(f"{share:.0%}")
    return " plus ".join(parts) or "None"
