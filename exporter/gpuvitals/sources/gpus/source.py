"""Writes the GPUs' readings, the driver's state and our use of it into the draft."""

import math
import time
from contextlib import suppress

import structlog

from gpuvitals.catalog import NVML_COLLECTORS, driver, exporter, reasons
from gpuvitals.catalog.alerts.node import GPU_DRIVER_SLOW
from gpuvitals.catalog.labels import GpuLabels, VersionLabels
from gpuvitals.nvml.messages import HUNG_SECONDS, Answered, Setup, Timed
from gpuvitals.settings import Settings
from gpuvitals.sources import pci
from gpuvitals.sources.ack import Ack
from gpuvitals.sources.exporter import resident_bytes
from gpuvitals.sources.gpus.families import Families
from gpuvitals.sources.gpus.supervisor_thread import SupervisorThread
from gpuvitals.sources.source import Draft

log = structlog.get_logger()

# A slow driver is logged again only if it has been quick for this long in between.
_SLOW_LOG_SECONDS = 3600


class GpuSource:
    """Reads the GPUs through the supervised NVML worker.

    With `read_only`, for a command that ends by itself, the worker does not share our stderr.

    With `records` it keeps every call's time and answer for `recorded`. That list grows without
    limit, so use it only for a short run.
    """

    collector = None

    def __init__(
        self, settings: Settings, *, read_only: bool = False, records: bool = False
    ) -> None:
        simulation = settings.simulation and (*settings.simulation,)
        setup = Setup(
            settings.interval,
            settings.collectors,
            simulation,
            shares_stderr=not read_only,
            records=records,
            for_dcgm=settings.compat_dcgm,
        )
        self._supervisor_thread = SupervisorThread(setup)
        self._sysfs = settings.sysfs
        self._families = Families(simulated=bool(simulation))
        self._collectors = sorted(NVML_COLLECTORS & settings.collectors)
        self._patience = min(settings.interval / 4, HUNG_SECONDS + 0.1)
        # With a long interval the first snapshot is served for longer, so wait longer for it.
        self._first_patience = min(max(2, settings.interval / 2), 20)
        self._first = True
        self._logged: object = None
        self._slow_seconds = settings.alerts[GPU_DRIVER_SLOW["call_seconds"]]
        self._slow_at = -math.inf
        self.settled = False
        """True once a draft has had the first full reading, or the first failure."""
        if simulation:
            log.warning("the GPUs are simulated: no reading comes from a real one")

    def read(self, draft: Draft) -> None:
        supervisor_thread = self._supervisor_thread
        with supervisor_thread.lock:
            if self._first:
                self._first = False
                supervisor_thread.wait_for(self._has_started, self._first_patience)
                # That can take seconds. The other sources are read after it, so their rates would
                # be too low if the snapshot kept the earlier time.
                draft.timestamp, draft.monotonic = time.time(), time.monotonic()
            else:
                supervisor_thread.refresh(self._patience)
            self.settled = self.settled or supervisor_thread.settled
            self._forget_departed(draft.ack)
            self._write_gpus(draft)
            self._write_driver(draft)
            self._write_cost(draft)

    def recorded(self) -> list[Timed | Answered]:
        with self._supervisor_thread.lock:
            return list(self._supervisor_thread.supervisor.usage.recorded)

    def release(self, seconds: float) -> list[int]:
        """Closes NVML. Returns the PIDs of the workers that are stuck in the driver."""
        with self._supervisor_thread.lock:
            return self._supervisor_thread.release(seconds)

    def resume(self) -> bool:
        """False if NVML was not released."""
        with self._supervisor_thread.lock:
            return self._supervisor_thread.resume()

    def close(self) -> None:
        self._supervisor_thread.close()

    def _has_started(self) -> bool:
        return (
            self._supervisor_thread.settled
            and self._supervisor_thread.supervisor.error != reasons.INITIALIZING
        )

    def _forget_departed(self, ack: Ack | None) -> None:
        """A GPU that has been passed to a guest, or removed on purpose, is not down.

        If it is still on the bus, the inventory goes on expecting it.
        """
        known = self._supervisor_thread.supervisor.inventory.by_uuid
        for record in [record for record in known.values() if record.error]:
            address = pci.pci_address(record.info.get("pci_bus_id", ""))
            with_guest = pci.is_guest_driver(pci.driver_of(pci.gpu_folder(self._sysfs, address)))
            gone = record.error == reasons.MISSING
            if with_guest or (gone and ack and ack.covers(record.uuid)):
                del known[record.uuid]

    def _write_gpus(self, draft: Draft) -> None:
        supervisor, families = self._supervisor_thread.supervisor, self._families
        version = supervisor.driver_info.driver_version if supervisor.driver_info else ""
        now = self._supervisor_thread.now()
        supervisor.notice_blocked_driver(now)
        states = supervisor.inventory.states(now)
        families.update(states, supervisor.inventory.changed, version)
        draft.series.update(families.series)
        draft.processes = families.processes
        draft.xid_events, supervisor.xids = tuple(supervisor.xids), []

    def _write_driver(self, draft: Draft) -> None:
        supervisor = self._supervisor_thread.supervisor
        driver_info, error, first = (
            supervisor.driver_info,
            supervisor.error,
            supervisor.stalled_first,
        )
        draft.set(driver.NVML_RELEASED, (), int(self._supervisor_thread.released))
        if error:
            draft.set(driver.NVML_UP, (), 0)
            draft.set(driver.NVML_ERROR, (error,), 1)
            if first:
                draft.set(driver.NVML_STALLED_FIRST, GpuLabels(str(first.index), first.uuid), 1)
        elif driver_info:
            draft.set(driver.NVML_UP, (), 1)
            draft.set(driver.NVML_GPUS, (), driver_info.gpus)
            versions = VersionLabels(
                driver_info.driver_version, driver_info.library_version, driver_info.cuda_version
            )
            draft.set(driver.NVML_INFO, versions, 1)
            if awaited := supervisor.inventory.awaited(self._supervisor_thread.now()):
                draft.set(driver.NVML_GPUS_AWAITED, (), awaited)
            self._write_speed(draft)
        else:
            return  # NVML is still starting, so it is neither up nor down.
        if error != reasons.RELEASED:
            self._write_collectors(draft, working=not error)
        if (error or driver_info) != self._logged:
            self._logged = error or driver_info
            if driver_info and not error:
                log.info("NVML is up", gpus=driver_info.gpus, driver=driver_info.driver_version)
            elif error and error != reasons.RELEASED:
                named = {"gpu_that_stalled_first": first.index} if first else {}
                log.warning("NVML is down", reason=error, **named, advice=reasons.advice(error))

    def _write_speed(self, draft: Draft) -> None:
        if (seconds := self._supervisor_thread.supervisor.call_seconds) is None:
            return
        draft.set(exporter.NVML_CALL_DURATION, (), round(seconds, 6))
        if seconds > self._slow_seconds:
            if draft.monotonic - self._slow_at > _SLOW_LOG_SECONDS:
                log.warning(
                    "the driver is slow, so readings are late", seconds_per_call=round(seconds, 3)
                )
            self._slow_at = draft.monotonic

    def _write_collectors(self, draft: Draft, *, working: bool) -> None:
        up = self._families.up
        failing = frozenset[str]().union(*(record.failing for record in up))
        for name in self._collectors:
            seconds = sum([record.seconds.get(name, 0) for record in up])
            draft.report(name, success=working and name not in failing, seconds=seconds)

    def _write_cost(self, draft: Draft) -> None:
        supervisor = self._supervisor_thread.supervisor
        usage = supervisor.usage
        draft.set(driver.NVML_CALLS, (), usage.calls)
        draft.series[driver.NVML_CALL_ERRORS] = dict(usage.call_errors)
        draft.series[driver.WORKER_RESTARTS] = dict(usage.restarts)
        draft.series[driver.READINGS_DROPPED] = dict(usage.dropped)
        draft.set(exporter.CPU, ("worker",), usage.cpu_seconds)
        resident = 0
        for worker in supervisor.workers:
            with suppress(OSError):
                resident += resident_bytes(worker.popen.pid)
        draft.set(exporter.RESIDENT_MEMORY, ("worker",), resident)
