"""Throttle reasons, of which only some are faults."""

from dashboards.kit.palette import Color, State
from dashboards.kit.panels import Panel, Series, timeline
from dashboards.kit.promql import Scope, max_by
from gpuvitals.catalog import gpu
from gpuvitals.catalog.alerts import throttling

HEAT = "sw_thermal|hw_thermal"
BRAKE = "hw_power_brake"
# hw_slowdown is left out: it comes with the two hardware causes, and alone it can be a blip.
HARMFUL = f"{HEAT}|{BRAKE}"
SLOWDOWN = "hw_slowdown"
SAME_GPU = "on (job, instance, uuid)"
_LIMITS = {
    HEAT: throttling.GPU_THERMAL_THROTTLING["throttled_ratio"],
    BRAKE: throttling.GPU_POWER_BRAKE["throttled_ratio"],
    SLOWDOWN: throttling.GPU_HARDWARE_SLOWDOWN["throttled_ratio"],
}


def throttled_for_long(scope: Scope, reasons: str) -> str:
    """Has data where the reasons' alert would. One that has no alert has to hold for a tenth."""
    share = scope.rate(gpu.THROTTLED_SECONDS, f'reason=~"{reasons}"')
    return f"{share} > {_LIMITS.get(reasons, 0.1)}"


def throttled(scope: Scope, reasons: str = HARMFUL) -> str:
    """Has data while a reason holds, or has held for long enough between scrapes."""
    now = scope(gpu.THROTTLED, f'reason=~"{reasons}"')
    kinds = (HEAT, BRAKE) if reasons == HARMFUL else (reasons,)
    held = f"({now} == 1 or {' or '.join(throttled_for_long(scope, each) for each in kinds)})"
    return f"({held} unless {holds_its_target(scope)})" if HEAT in kinds else held


def desktop_cards(scope: Scope) -> str:
    return scope(gpu.INFO, f'name=~"{gpu.DESKTOP_MODELS}"', f'name!~"{gpu.SERVER_MODELS}"')


def holds_its_target(scope: Scope) -> str:
    """The sw_thermal series of desktop cards that give up no more clock than they are meant to."""
    clock, highest = (scope(metric, 'clock="sm"') for metric in (gpu.CLOCK, gpu.CLOCK_MAX))
    full = f"({scope(gpu.CLOCK_BOOST)} or ignoring (clock) {highest})"
    allowed = throttling.GPU_THERMAL_THROTTLING["clock_lost_ratio"]
    idle = f"{scope(gpu.UTILIZATION)} < {throttling.IDLE_RATIO}"
    slow = f"(1 - {clock} / ignoring (clock) {full} >= {allowed} unless {idle})"
    flag = scope(gpu.THROTTLED_SECONDS, 'reason="sw_thermal"')
    return f"({flag} and {SAME_GPU} {desktop_cards(scope)} unless {SAME_GPU} {slow})"


def _held(scope: Scope, matcher: str) -> str:
    """1 if the reason held at any scrape of the step, so that zooming out hides nothing."""
    state = scope(gpu.THROTTLED, matcher)
    return max_by("reason", f"max_over_time({state}[$__interval]) or {state}")


def reasons_timeline(scope: Scope) -> Panel:
    others = f'reason!~"{HARMFUL}|{SLOWDOWN}|sw_power_cap"'
    in_range = f"{scope.in_range(gpu.THROTTLED, others)} == 1"
    faults = _held(scope, f'reason=~"{HARMFUL}|{SLOWDOWN}"')
    target = _held(scope, 'reason="sw_thermal"')
    by_design = f"({target} and on (reason) {holds_its_target(scope)})"
    cap = _held(scope, 'reason="sw_power_cap"')
    return timeline(
        "Throttle reasons",
        "What holds the clocks down. Red is bad: heat (sw_thermal, hw_thermal) or the power "
        "supply (hw_power_brake); hw_slowdown comes with either. Blue is by design, such as the "
        "power cap under load, or a desktop card's temperature target. Rarer reasons get a lane "
        "once they have held.",
        Series(
            "{{reason}}",
            f"{by_design} or 2 * {faults} or {cap}"
            f" or ({_held(scope, others)} and on (reason) {in_range})",
        ),
        {
            0: State("off", Color.OFF),
            1: State("by design", Color.FIRST),
            2: State("throttled", Color.FAULT),
        },
    )
