"""Compares the hardware with the inventory, and keeps the inventory up to date."""

import math
from functools import cache

import structlog

from gpuvitals.catalog import driver, gpu, health, host, infiniband, reasons
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.settings import Settings
from gpuvitals.sources import pci
from gpuvitals.sources.ack import Ack
from gpuvitals.sources.inventory import links, machine, ports, presence
from gpuvitals.sources.inventory.bus import BusGpus, PciBus
from gpuvitals.sources.inventory.known import FLAGS, KnownGpu, KnownHardware, inventory_file
from gpuvitals.sources.inventory.presence import ListedGpu
from gpuvitals.sources.inventory.sensors import Sensors
from gpuvitals.sources.source import Draft

log = structlog.get_logger()

_BUS_SECONDS = 20.0
_INPUTS = (
    *(driver.NVML_UP, driver.NVML_ERROR, driver.NVML_GPUS, driver.NVML_GPUS_AWAITED),
    *(driver.NVML_INFO, gpu.UP, gpu.INFO, gpu.MIG_MODE, health.ECC_MODE, health.FABRIC_STATE),
    *(health.PCIE_WIDTH, health.PCIE_WIDTH_MAX, health.NVLINK_STATE),
    *(infiniband.ACTIVE, infiniband.RATE),
)
"""These seldom change, and the comparison is made again only when one has, or the bus has."""


class InventorySource:
    collector = None

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._file = inventory_file(settings.state_dir)
        self._known = self._file.load(KnownHardware.from_json) or KnownHardware()
        self._saved = self._known.to_json()
        self._save_failed = False
        ours = machine.identify(settings.sysfs)
        if machine.is_another(self._known.machine, ours):
            self._start_anew()
        self._known.machine |= ours
        self._slot_width = cache(
            lambda address: pci.slot_width(pci.gpu_folder(settings.sysfs, address))
        )
        self._pci_bus = PciBus(settings)
        self._bus: BusGpus | None = None
        self._bus_due = -math.inf
        self._sensors = Sensors()
        self._inputs: object = None
        self._listed: list[ListedGpu] = []
        self._desktop_cards: list[GpuLabels] = []
        self._out = Draft()

    def read(self, draft: Draft) -> None:
        inputs = (
            draft.failed_gpus,
            draft.successes(),
            [draft.series.get(metric) for metric in _INPUTS],
        )
        changed = inputs != self._inputs or draft.ack is not None
        if changed or draft.monotonic >= self._bus_due:
            self._bus_due = draft.monotonic + min(10 * self._settings.interval, _BUS_SECONDS)
            failed = [at for at, why in draft.failed_gpus.items() if why == reasons.FAILED_TO_START]
            earlier, self._bus = self._bus, self._pci_bus.read(failed, draft.ack)
            changed = changed or self._bus != earlier or self._save_failed
        if changed:
            self._listed = presence.list_gpus(draft)
            self._desktop_cards = [
                each.card
                for each in self._listed
                if each.up and gpu.has_temperature_target(each.name)
            ]
            self._sensors.note_setup(self._listed, draft)
            self._out = self._compare(draft)
            self._save(draft.ack)
            self._inputs = inputs
        draft.series.update(self._out.series)
        self._sensors.write_failing(self._listed, draft)
        self._sensors.write_boosts(self._desktop_cards, draft)

    def close(self) -> None:
        """Nothing is held open."""

    def _compare(self, draft: Draft) -> Draft:
        out, listed, settings = Draft(), self._listed, self._settings
        complete = presence.is_complete(draft)
        if complete:
            # No GPU is one that we know, as when a cloud starts the instance on another host.
            uuids = {each.card.uuid for each in listed}
            if uuids and self._known.gpus and uuids.isdisjoint(self._known.gpus):
                self._start_anew(self._known.machine)
            presence.learn(self._known.gpus, listed, self._bus)
        if draft.ack:
            self._acknowledge(draft.ack, draft)

        # Until NVML has listed them all, we cannot tell that a known GPU is absent.
        known = self._known.gpus if complete else {}
        presence.write(known, listed, self._bus, draft.failed_gpus if complete else {}, out)
        if self._bus:
            out.set(host.PCI_GPUS, (), len(self._bus.present))
        if settings.expect_gpus is not None:
            out.set(host.EXPECTED_GPUS, (), settings.expect_gpus)
        learnt = [each for each in listed if each.card.uuid in self._known.gpus]
        for each in learnt:
            its, wanted = self._known.gpus[each.card.uuid], settings.expect_pcie_width
            links.write_pcie_width(each, its, wanted, self._slot_width, draft, out)
            if (mode := draft.family(health.ECC_MODE).get(each.card)) is not None:
                its.has_had_ecc |= bool(mode)
                if its.has_had_ecc:
                    out.set(health.ECC_MODE_EXPECTED, each.card, 1)
        if "nvlink" in settings.collectors:
            has_guests = bool(self._bus and self._bus.with_guests)
            links.write_nvlinks(learnt, self._known.gpus, has_guests, draft, out)
        ports.write(self._known.port_rates, draft, out)
        return out

    def _acknowledge(self, ack: Ack, draft: Draft) -> None:
        known = self._known
        presence.forget_removed(known.gpus, self._listed, self._bus, ack)
        if not ack.intended:
            return
        missing = health.NVLINK_MISSING
        degraded = {missing.pick(GpuLabels, key) for key in self._out.family(missing)}
        for each in self._listed:
            if each.up and ack.covers(each.card.uuid):
                before = known.gpus.get(each.card.uuid)
                unlike = each.card in degraded or bool(before and before.unlike_its_neighbours)
                known.gpus[each.card.uuid] = KnownGpu(each.address, unlike_its_neighbours=unlike)
                self._sensors.forget(each.card.uuid)
                what = "its present links, sensors and ECC mode"
                ack.done.append(f"GPU {each.card.gpu}: {what} are now the expected ones.")
        ports.accept(known.port_rates, ack, draft)

    def _start_anew(self, identifiers: dict[str, list[str]] | None = None) -> None:
        log.info("the saved inventory is of other hardware, so a new one is started")
        self._known = KnownHardware(identifiers or {})

    def _save(self, ack: Ack | None) -> None:
        self._known.flags = {name: getattr(self._settings, name) for name in FLAGS}
        content = self._known.to_json()
        self._save_failed = content != self._saved and not self._file.save(content)
        if not self._save_failed:
            self._saved = content
        elif ack:
            ack.saved = False
