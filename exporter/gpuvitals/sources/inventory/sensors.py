"""What each GPU's sensors have read since the exporter started."""

from gpuvitals.catalog import Metric, driver, gpu, reasons
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.snapshot import Labels
from gpuvitals.sources.inventory.presence import ListedGpu
from gpuvitals.sources.source import Draft

_SENSORS = {
    gpu.TEMPERATURE: "temperature",
    gpu.MEMORY_TEMPERATURE: "memory_temperature",
    gpu.FAN_SPEED: "fan",
    gpu.POWER: "power",
    gpu.CLOCK: "clock",
}
_AT_WORK_RATIO = 0.5
_LEAST_BOOST_RATIO = 0.75
"""Of the maximum. Below it the card has not reached its boost yet, or something holds it down."""


class Sensors:
    def __init__(self) -> None:
        self._setups: dict[str, object] = {}
        self._worked: dict[Metric, set[Labels]] = {metric: set() for metric in _SENSORS}
        self._boosts: dict[Labels, float] = {}

    def note_setup(self, listed: list[ListedGpu], draft: Draft) -> None:
        """Which sensors a GPU has depends on the driver and on MIG."""
        versions = set(draft.family(driver.NVML_INFO))
        for each in listed:
            setup = each.card, versions, draft.family(gpu.MIG_MODE).get(each.card)
            if each.up and setup != self._setups.get(each.card.uuid):
                self._setups[each.card.uuid] = setup
                self.forget(each.card.uuid)

    def forget(self, uuid: str) -> None:
        for metric, worked in self._worked.items():
            worked -= {key for key in worked if metric.label("uuid", key) == uuid}

    def write_failing(self, listed: list[ListedGpu], draft: Draft) -> None:
        for metric, sensor in _SENSORS.items():
            worked, now = self._worked[metric], draft.family(metric)
            worked.update(now)
            if len(worked) == len(now) or _some_reads_are_postponed(draft):
                continue
            silent = {metric.pick(GpuLabels, key) for key in worked - now.keys()}
            for each in listed:
                if each.up and each.card in silent:
                    draft.set(gpu.SENSOR_FAILING, (*each.card, sensor), 1)

    def write_boosts(self, desktop_cards: list[GpuLabels], draft: Draft) -> None:
        throttled = draft.family(gpu.THROTTLED)
        for card in desktop_cards:
            clock = draft.family(gpu.CLOCK).get((*card, "sm"), 0)
            highest = draft.family(gpu.CLOCK_MAX).get((*card, "sm"))
            if (
                highest
                and clock > max(self._boosts.get(card, 0), _LEAST_BOOST_RATIO * highest)
                and draft.family(gpu.UTILIZATION).get(card, 0) >= _AT_WORK_RATIO
                and not any(
                    throttled.get((*card, reason)) for reason in gpu.FAULTY_THROTTLE_REASONS
                )
            ):
                self._boosts[card] = clock
            if card in self._boosts:
                draft.set(gpu.CLOCK_BOOST, card, self._boosts[card])


def _some_reads_are_postponed(draft: Draft) -> bool:
    """While one GPU hangs, the calls that would wait for it are not made on the others."""
    return any(gpu.ERROR.label("reason", key) == reasons.HUNG for key in draft.family(gpu.ERROR))
