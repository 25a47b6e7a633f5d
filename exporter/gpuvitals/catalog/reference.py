"""The text of docs/metrics.md."""

import importlib
import math

from gpuvitals.catalog import COLLECTORS, METRICS, TOPICS, Metric, lean
from gpuvitals.catalog.metric import NON_NEGATIVE, PREFIX

_INTRODUCTION = f"""\
# Metrics

<!-- Generated from exporter/gpuvitals/catalog by `make generate`. -->

Every name starts with `{PREFIX}`. Names and labels are API: later releases only add to them.

- A value that is unknown or unsupported has no sample. It is never 0.
- A reading outside its valid range is dropped and counted. It is never clamped.
- A label that does not apply, such as `mig_uuid` on a whole GPU, is left out.
- `gpu` is NVML's index, for legends; it can change. Join on `uuid`.
- Brackets name the NVML call, without `nvmlDeviceGet`, or the field that a reading comes from.

## Collectors

All are on by default. `--no-collector.NAME` turns one off.

| Name | Reads |
|---|---|"""


def _row(metric: Metric) -> str:
    labels = ", ".join(f"`{label}`" for label in metric.labels)
    low, high = metric.valid
    bounded = metric.valid != NON_NEGATIVE and math.isfinite(high)
    valid = f"{low:g} to {high:g}" if bounded else ""
    name = metric.name.removeprefix(PREFIX)
    cells = (f"`{name}`", metric.kind, labels, metric.collector or "", valid, metric.help)
    return f"| {' | '.join(cells)} |"


def render() -> str:
    lines = [_INTRODUCTION, *(f"| `{name}` | {text} |" for name, text in COLLECTORS.items())]
    for topic, metrics in TOPICS.items():
        title = importlib.import_module(f"gpuvitals.catalog.{topic}").__doc__
        lines += ["", f"## {title}", ""]
        lines += ["| Name | Type | Labels | Collector | Valid | Meaning |", "|---" * 6 + "|"]
        lines += map(_row, metrics)
    lines += ["", "## Under --metrics.lean", "", "All other metrics are served whole.", ""]
    lines += ["| Name | What is served |", "|---|---|"]
    for metric in METRICS.values():
        if served := lean.describe(metric):
            lines.append(f"| `{metric.name.removeprefix(PREFIX)}` | {served} |")
    return "\n".join(lines) + "\n"
