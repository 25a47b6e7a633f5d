"""How often each reading is taken, and from which NVML calls, as `nvml/topics` declares it."""

from collections.abc import Iterable, Sequence
from itertools import count, takewhile
from typing import cast

from gpuvitals.catalog import COLLECTORS, gpu, health
from gpuvitals.catalog.metric import PREFIX, Metric
from gpuvitals.nvml import topics
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.gpu_values import GpuValues
from gpuvitals.nvml.library import Device, FieldId
from gpuvitals.nvml.origins import Function
from gpuvitals.nvml.reading_types import Reading, Tier

_ANY_DRIVER = "999"
_EVERY_REASON = 2**16 - 1
_FABRIC_COMPLETED = 3
# The label whose values are worth listing, for the metrics that have one.
_LISTED = {gpu.THROTTLED: "reason", health.ECC_LOCATION_ERRORS: "location"}

_Series = tuple[str, tuple[str, ...]]


class _GpuWithEverything:
    """Answers 1 to almost every call, so it has one NVLink, one fan and one MIG instance."""

    def text(self, call: str, *arguments: int) -> bytes:
        return b"1"

    def numbers(self, call: str, *arguments: int) -> Sequence[int]:
        if call.endswith("Reasons"):
            return (_EVERY_REASON,)
        return (1, _FABRIC_COMPLETED, 1, 1) if "Fabric" in call else (1, 1, 1, 1)

    def fields(self, ids: tuple[FieldId, ...]) -> Sequence[int]:
        return [1] * len(ids)

    def gpm(self, ids: tuple[int, ...], gpu_instance: int) -> Sequence[int]:
        return [1] * len(ids)

    def mig_device(self, index: int) -> "_GpuWithEverything":
        return self


def render() -> str:
    device = cast(Device, _GpuWithEverything())
    readings = topics.readings(Capabilities(device, "", _ANY_DRIVER), frozenset(COLLECTORS))
    written = {reading: _series(reading, device) for reading in readings}
    return (
        "# How each reading is taken\n\n"
        "[GPU readings](../gpus.md) says which GPUs and drivers have them. Names leave out "
        "`gpuvitals_gpu_`, and calls leave out `nvmlDeviceGet`. `field_83` is field 83 of "
        '`FieldValues`. A call after "then" is a fallback. From Blackwell on, NVLinks have '
        "other fields than those shown.\n"
        + "".join(_section(tier, written) for tier in Tier)
        + "\n## Label values\n\n| Metric | Label | Values |\n|---|---|---|\n"
        + "".join(_label_row(*each) for each in _label_values(written.values()))
        + "\nA throttle reason or recovery action that is newer than gpuvitals is named by its "
        "number, as in `unknown_0x800` or `unknown_8`.\n"
    )


def _series(reading: Reading, device: Device) -> list[_Series]:
    """The series that the reading writes. For a list of processes, it is only the metric."""
    values, origin = GpuValues(), reading.first_choice
    if not isinstance(origin, Function):
        reading.take(origin.read(device, {}), origin, values)
    return list(values.values) or [(reading.metric.name, ())]


def _section(tier: Tier, written: dict[Reading, list[_Series]]) -> str:
    heading = {Tier.ONCE: "When the GPU is opened", Tier.FAST: "Every refresh"}
    elsewhere = {name for r, series in written.items() if r.tier != tier for name, _ in series}
    calls: dict[str, dict[str, None]] = {}
    for reading, series in written.items():
        if reading.tier == tier:
            # Labels are shown only for a metric whose series are read at different rates.
            names = dict.fromkeys(
                f"`{_short(name)}{{{','.join(labels)}}}`"
                if name in elsewhere
                else f"`{_short(name)}`"
                for name, labels in series
            )
            chain = ", then ".join(dict.fromkeys(f"`{each.name}`" for each in reading.origins))
            calls.setdefault(", ".join(names), {})[chain] = None
    rows = "".join(f"| {names} | {'; '.join(chains)} |\n" for names, chains in calls.items())
    title = heading.get(tier, f"Every {tier:d} refreshes")
    return f"\n## {title}\n\n| Readings | Calls |\n|---|---|\n{rows}"


def _label_values(written: Iterable[list[_Series]]) -> Iterable[tuple[Metric, str, Iterable[str]]]:
    series = [each for of_reading in written for each in of_reading]
    for metric, label in _LISTED.items():
        values = (
            metric.label(label, ("", "", *key)) for name, key in series if name == metric.name
        )
        yield metric, label, filter(_is_known, dict.fromkeys(values))
    actions = map(health.recovery_action_name, count())
    yield health.RECOVERY_ACTION, "action", takewhile(_is_known, actions)


def _label_row(metric: Metric, label: str, values: Iterable[str]) -> str:
    return f"| `{_short(metric.name)}` | `{label}` | {', '.join(f'`{v}`' for v in values)} |\n"


def _is_known(value: str) -> bool:
    return not value.startswith("unknown_")


def _short(name: str) -> str:
    return name.removeprefix(f"{PREFIX}gpu_")
