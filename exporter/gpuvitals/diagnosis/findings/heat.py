"""Clocks that heat or the power supply holds down."""

from collections.abc import Iterator

from gpuvitals.catalog import gpu
from gpuvitals.catalog.alerts import throttling
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.diagnosis import load
from gpuvitals.diagnosis.findings.context import Context, Doubt
from gpuvitals.diagnosis.report import Finding
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import amount, last, percent

BLIP_SECONDS = 2.5
"""In a short window even a blip is a large share, so it has to last this long too."""
_TROUBLES = {
    "hw_thermal": "was throttled by heat",
    "sw_thermal": "was throttled by heat",
    "hw_power_brake": "was held down by the server's power brake",
    "hw_slowdown": "was slowed by the hardware, which names no cause",
}


def find_throttled(context: Context) -> Iterator[Finding]:
    for card in context.gpus():
        found: dict[str, Finding] = {}
        for reason, alert in load.FAULTY_SLOWDOWNS.items():
            limit = alert["throttled_ratio"]
            for window in context.windows(limit):
                share = _throttled_share(window, card, reason)
                if share > context.config[limit] and alert.name not in found:
                    clock = load.sm_clock(window, card)
                    trouble = f"{_TROUBLES[reason]} ({reason}) for {percent(share)} of "
                    trouble += last(window.seconds) + (f"; its clock is {clock}" if clock else "")
                    found[alert.name] = context.gpu_finding(alert, card, trouble, reason=reason)
        yield from found.values()


def _throttled_share(window: Window, card: GpuLabels, reason: str) -> float:
    def seconds(reason: str) -> float:
        return window.increase(gpu.THROTTLED_SECONDS, (*card, reason)) or 0.0

    # The driver sets hw_slowdown along with either of these two, which say more.
    explained = reason == "hw_slowdown" and (seconds("hw_thermal") or seconds("hw_power_brake"))
    if explained or seconds(reason) < BLIP_SECONDS:
        return 0.0
    return min(window.rate(gpu.THROTTLED_SECONDS, (*card, reason)) or 0.0, 1.0)


def find_hot(context: Context) -> Iterator[Finding]:
    alert = throttling.GPU_THERMAL_MARGIN_LOW
    limit = alert["margin_celsius"]
    for card in context.gpus():
        for window in context.windows(limit):
            mean = window.mean(gpu.THERMAL_MARGIN, card)
            if mean is not None and mean < context.config[limit]:
                now = context.now.value(gpu.THERMAL_MARGIN, *card)
                trouble = (
                    f"had {mean:.0f} °C left before this model throttles, on average over "
                    f"{last(window.seconds)}"
                ) + ("" if now is None else f", and has {now:.0f} °C now")
                yield context.gpu_finding(alert, card, trouble)
                break


def doubt(context: Context) -> Doubt | None:
    if context.minute.seconds > BLIP_SECONDS:
        return None
    for labels, on in context.now.rows(gpu.THROTTLED):
        if on and labels["reason"] in load.FAULTY_SLOWDOWNS:
            throttled = f"GPU {labels['gpu']} is throttled ({labels['reason']})"
            return Doubt(f"{throttled}, but it is too early to rule out a blip.", too_early=True)
    return None


def describe_heat(context: Context) -> str | None:
    temperatures = context.now.family(gpu.TEMPERATURE)
    if not temperatures:
        return None
    hottest = GpuLabels._make(max(temperatures, key=temperatures.__getitem__))
    line = f"The hottest is GPU {hottest.gpu}, at {temperatures[hottest]:.0f} °C"
    margin = context.now.value(gpu.THERMAL_MARGIN, *hottest)
    return f"{line}." if margin is None else f"{line}, with a margin of {margin:.0f} °C."


def describe_power(context: Context) -> str | None:
    draws, limits = (context.now.family(metric) for metric in (gpu.POWER, gpu.POWER_LIMIT))
    if not draws:
        return None
    known = draws.keys() <= limits.keys()
    limit = f" of {amount(sum(limits[card] for card in draws))} W" if known else ""
    return f"Drawing {amount(sum(draws.values()))} W{limit}."
