"""Decides which workers run, so that every GPU that can answer is read.

The main worker reads all GPUs. A GPU that it cannot read gets a retry worker of its own, whose
crash or hang does not affect the other GPUs. A new process may be denied access to the devices, so
the main worker is replaced only when none of its handles works, or when a retry worker has just
started successfully. `backup.py` describes the third kind of worker.

A GPU gets a retry worker once it has been down for 15 s, or once it has crashed the main worker
twice in 10 minutes and is set aside. A GPU that was set aside must work in its retry worker for a
minute before it joins the others.

If all calls hang, the main worker is replaced after 10 s. A start that hangs is given 15, 30 and
then 60 s. While a worker restarts, its last readings are still served.
"""

import math
import selectors
import time

import structlog

from gpuvitals.catalog import reasons
from gpuvitals.nvml import messages
from gpuvitals.nvml.messages import SYSTEM, Down, DriverInfo, Setup
from gpuvitals.sources.gpus import error_codes
from gpuvitals.sources.gpus.backup import BackupWorker
from gpuvitals.sources.gpus.inventory import STARTING_SECONDS, Inventory
from gpuvitals.sources.gpus.nvml_usage import REINITIALIZED, NvmlUsage
from gpuvitals.sources.gpus.pool import WorkerPool, WorkerSlot
from gpuvitals.sources.gpus.process import WorkerProcess
from gpuvitals.sources.gpus.record import GpuRecord
from gpuvitals.sources.gpus.start_guard import StartGuard
from gpuvitals.sources.source import XidEvent

log = structlog.get_logger()

_CHECK_SECONDS = 0.5
_DRIVER_INFO_REFRESHES = 10
_DRIVER_INFO_SECONDS = 10
_RETRY_AFTER_SECONDS = 15
_PROBATION_SECONDS = 60
_CRASH_MEMORY_SECONDS = 600
# Without persistence mode a healthy start takes seconds for each GPU, so each attempt gets longer.
_INIT_SECONDS = (15, 30, 60)


class Supervisor:
    """The fault policy. `SupervisorThread` runs it, and provides the thread and the lock."""

    def __init__(self, setup: Setup, selector: selectors.BaseSelector) -> None:
        self.inventory, self.usage, self.pool = (
            Inventory(),
            NvmlUsage(),
            WorkerPool(setup, selector),
        )
        self.driver_info: DriverInfo | None = None
        self.error: str | None = None
        """Why NVML is down."""
        self.stalled_first: GpuRecord | None = None
        """While the driver hangs, the GPU that stopped before the others, if one did."""
        self.xids: list[XidEvent] = []
        self.next_check = 0.0
        self._main = WorkerSlot()
        self._retry_slots: dict[int, WorkerSlot] = {}
        self._backup, self._start_guard = BackupWorker(self.pool), StartGuard(self.pool)
        self._readers: dict[int, WorkerProcess] = {}
        """The worker whose readings of each GPU are being served."""
        self._crashed_at: dict[int, float] = {}
        self._set_aside: set[int] = set()
        self._driver_info_period = min(
            _DRIVER_INFO_REFRESHES * setup.interval, _DRIVER_INFO_SECONDS
        )
        self._driver_info_due = 0.0
        self._driver_info_error = 0
        self._slow_inits = 0

    @property
    def workers(self) -> list[WorkerProcess]:
        return [slot.worker for slot in self._slots if slot.worker]

    @property
    def call_seconds(self) -> float | None:
        """The mean time of the recent calls to the slowest GPU that is not down."""
        times = self._main.worker.progress.call_seconds if self._main.worker else {}
        records = self.inventory.by_index.items()
        working = [i for i, record in records if record.error in (None, reasons.INITIALIZING)]
        return max((times[index] for index in working if index in times), default=None)

    @property
    def _slots(self) -> list[WorkerSlot]:
        return [
            slot for slot in (self._main, self._backup.slot, *self._retry_slots.values()) if slot
        ]

    @property
    def idle(self) -> bool:
        """Whether there is no deadline to watch, so that the thread can sleep for longer."""
        main = self._main.worker
        return bool(main and not main.asked and not self._retry_slots and not self.pool.reap())

    def ask(self, now: float) -> list[tuple[WorkerProcess, int]]:
        """Starts a refresh. Returns each worker and index that was asked."""
        self.inventory.expect(now)
        return [
            (worker, index)
            for slot in self._slots
            if (worker := slot.worker) and worker.driver_info
            for index in self._ask(worker, self._questions(slot, worker, now))
        ]

    def _ask(self, worker: WorkerProcess, indexes: list[int]) -> list[int]:
        whole = [index for index in indexes if self._readers.get(index, worker) is not worker]
        return worker.ask(indexes, whole)

    def _questions(self, slot: WorkerSlot, worker: WorkerProcess, now: float) -> list[int]:
        if slot.gpu is not None:
            return [slot.gpu]
        indexes = [index for index in self.inventory.by_index if index not in self._set_aside]
        if backup := self._backup.worker:
            shared = [index for index in indexes if index not in self._backup.left_out]
            if worker is backup:
                return shared
            indexes = [i for i in indexes if i not in shared or self._readers.get(i) is not backup]
        if worker.asked or worker.failing or now >= self._driver_info_due:
            self._driver_info_due = now + self._driver_info_period
            indexes.append(SYSTEM)
        return indexes

    def stop(self, reason: str) -> None:
        for slot in self._slots:
            self.pool.end(slot, failed=False)
        self._backup.stop()
        self._retry_slots.clear()
        self._set_aside.clear()
        self._set_error(reason)

    def allow_for_pause(self, seconds: float) -> None:
        """Extends the deadlines, so that time in which the exporter was frozen is not a hang."""
        self.inventory.allow_for_pause(seconds)
        for worker in self.workers:
            worker.allow_for_pause(seconds)

    def notice_blocked_driver(self, now: float) -> None:
        """Call it with the time at which the GPUs' states are taken, so that the two agree."""
        main = self._main.worker
        if not self.error and main and main.driver_info and self.inventory.is_blocked(now):
            self._set_error(reasons.HUNG)

    def receive(self, slot: WorkerSlot, now: float) -> None:
        if (worker := slot.worker) is None:
            return
        if (batches := worker.receive()) is None:
            self._on_death(slot, worker)
            return
        for batch in batches:
            self.usage.calls += batch.calls - worker.calls
            self.usage.cpu_seconds += batch.cpu_seconds - worker.cpu_seconds
            worker.calls, worker.cpu_seconds = batch.calls, batch.cpu_seconds
            self._on_progress(slot, worker, batch.progress, now)
            for message in batch.messages:
                if slot.worker is worker:
                    self._on_message(slot, worker, message)

    def _on_progress(
        self, slot: WorkerSlot, worker: WorkerProcess, progress: messages.Progress, now: float
    ) -> None:
        if progress.stalled or worker.progress.stalled:
            self.next_check = 0
        worker.note_progress(progress)
        self.inventory.note_progress(progress.moved, now, main=slot is self._main)
        if slot is self._main:
            self.inventory.hung_seconds = progress.hung_seconds

    def _on_message(
        self, slot: WorkerSlot, worker: WorkerProcess, message: messages.Message
    ) -> None:
        match message:
            case messages.GpuReport():
                self._on_report(slot, worker, message)
            case DriverInfo():
                self._on_driver_info(slot, worker, message)
            case Down():
                self._on_down(slot, worker, message)
            case messages.GpuIdentity(gpu=index) if index in self.inventory.by_index:
                self.inventory.identify(message)
            case messages.XidReport(gpu=index) if self._is_source_of(slot, index):
                uuid = self.inventory.by_index[index].uuid
                self.xids.append(XidEvent(uuid, message.xid, message.monotonic))
            case messages.CallFailed():
                self.usage.note_failure(message)
            case messages.Timed() | messages.Answered():
                self.usage.recorded.append(message)
            case messages.Bug():
                log.error("the NVML worker failed", exception=message.traceback)

    def _on_report(
        self, slot: WorkerSlot, worker: WorkerProcess, report: messages.GpuReport
    ) -> None:
        index, first = report.gpu, worker.first_report is None
        worker.note_answer(index)
        worker.first_report = worker.first_report or time.monotonic()
        self.usage.note_report(report)
        # A report of changes cannot be applied on top of another worker's readings, so it is
        # skipped. That worker's next report will be whole.
        if index in self.inventory.by_index and (
            report.whole or self._readers.get(index) is worker
        ):
            self._readers[index] = worker
            self.inventory.apply(report)
        if slot is self._main:
            self.error = self.stalled_first = None
            if index in self._retry_slots:
                self.pool.end(self._retry_slots.pop(index))
        elif first and slot.gpu is not None and index not in self._set_aside:
            # A new worker has just read this GPU, so the main worker's thread for it is stuck or
            # its handle is stale.
            self._replace(REINITIALIZED, "a new start can read a GPU that it cannot")

    def _is_source_of(self, slot: WorkerSlot, index: int) -> bool:
        """Whether this slot's Xids and errors for the GPU are the ones to use.

        We use the retry worker's once it has read the GPU successfully, and the main worker's until
        then.
        """
        retry_slot = self._retry_slots.get(index)
        serving = retry_slot and retry_slot.worker and retry_slot.worker.first_report is not None
        return index in self.inventory.by_index and slot is (retry_slot if serving else self._main)

    def _on_driver_info(
        self, slot: WorkerSlot, worker: WorkerProcess, driver_info: DriverInfo
    ) -> None:
        worker.note_answer(SYSTEM)
        previous, worker.driver_info, now = worker.driver_info, driver_info, time.monotonic()
        if slot is not self._main:
            known = self.driver_info or driver_info
            if driver_info.gpus > known.gpus:
                # NVML may only list the GPUs that it found when it was initialised. A new worker
                # has just started successfully, so the main one can safely be replaced.
                self._replace(REINITIALIZED, "a new start finds more GPUs")
            if driver_info.gpus != known.gpus:
                self._end(slot)  # Its indexes do not match the main worker's.
                return
        elif previous and previous.driver_version != driver_info.driver_version:
            self._replace(REINITIALIZED, "the driver has changed")
            return
        else:
            if self.driver_info and self.driver_info.gpus != driver_info.gpus:
                self._set_aside.clear()  # The indexes now refer to other GPUs.
            self.driver_info, self._driver_info_error, self._slow_inits = driver_info, 0, 0
            self.inventory.resize(driver_info.gpus)
            worker.failing = {
                i: since for i, since in worker.failing.items() if i < driver_info.gpus
            }
            # A driver whose lock is stuck may still say how many GPUs it has.
            if not (self.error == reasons.HUNG and self.inventory.is_blocked(now)):
                if self.error and previous is None:
                    self.inventory.start_over()
                self.error = self.stalled_first = None
        if previous is None:
            self._driver_info_due = now + self._driver_info_period
            self.inventory.expect(now)
            self._ask(worker, self._questions(slot, worker, now))

    def _on_down(self, slot: WorkerSlot, worker: WorkerProcess, down: Down) -> None:
        index = down.gpu
        worker.failing.setdefault(index, worker.asked.pop(index))
        self.next_check = 0
        if index != SYSTEM and self._is_source_of(slot, index):
            self.inventory.by_index[index].error = error_codes.gpu_reason(down.code)
            if self.inventory.is_withheld(index):
                del worker.failing[index]
        if slot is self._backup.slot and index != SYSTEM:
            self._backup.left_out.add(index)
        elif slot is not self._main:
            self._end(slot)
        elif index == SYSTEM and worker.driver_info:
            self._driver_info_error = down.code
        elif index == SYSTEM:
            self._set_error(error_codes.driver_reason(down.code))
            self._end(slot)

    def _on_death(self, slot: WorkerSlot, worker: WorkerProcess) -> None:
        index, dump = worker.crash()
        now = time.monotonic()
        if slot is not self._main:
            if slot.gpu in self._set_aside and slot.gpu is not None:
                self.inventory.by_index[slot.gpu].error = reasons.CRASHED
            self._end(slot)
            return
        self.usage.restarts[reasons.CRASHED,] += 1
        # A crash in the library leaves a dump. Any other end says nothing of the driver.
        if dump:
            log.error("the NVML worker died", gpu=index, dump=dump)
        else:
            log.error("the NVML worker died", cause="it exited or was killed, as by a memory limit")
        if index is None or index not in self.inventory.by_index:
            self._end(slot)
            if slot.failures > 1:
                self._set_error(reasons.CRASHED if dump else reasons.WORKER_FAILED)
            return
        if now - self._crashed_at.get(index, -math.inf) < _CRASH_MEMORY_SECONDS:
            log.error("a GPU keeps crashing the worker, and is set aside", gpu=index)
            self._set_aside.add(index)
            if self._is_source_of(slot, index):
                self.inventory.by_index[index].error = reasons.CRASHED
        self._crashed_at[index] = now
        self._end(slot, failed=False)

    def check(self, now: float) -> None:
        """Handles deadlines and starts the workers that are due. Call it again at `next_check`."""
        self.pool.reap()
        if self._main.worker:
            self._check_main(self._main.worker, now)
        self._check_retry_workers(now)
        self._backup.check(self._main.worker, now)
        may_start = self._start_guard.check(self._main, self._slots, now)
        self.next_check = now + min(_RETRY_AFTER_SECONDS, self.pool.seconds_to_next_reap(now))
        for slot in self._slots:
            try:
                if slot is self._main or may_start:
                    self.pool.start_if_due(slot, now)
            except OSError as error:
                log.error("cannot start an NVML worker", error=str(error))
                if slot is self._main:
                    self._set_error(reasons.WORKER_FAILED)
            if slot.worker:
                self.next_check = min(self.next_check, now + _CHECK_SECONDS)
            elif slot.next_start > now:
                self.next_check = min(self.next_check, slot.next_start)
        if not self._main.worker and self.pool.jammed(now):
            self._set_error(reasons.HUNG)

    def _check_main(self, worker: WorkerProcess, now: float) -> None:
        if worker.driver_info is None:
            if now - worker.started > _INIT_SECONDS[min(self._slow_inits, len(_INIT_SECONDS) - 1)]:
                self._slow_inits += 1
                self._set_error(reasons.HUNG)
                self._replace(reasons.HUNG, "NVML does not initialise")
            elif now - worker.started > STARTING_SECONDS and self.error in (None, reasons.RELEASED):
                self._set_error(reasons.INITIALIZING)
            return
        ours = self._watched() - self._set_aside
        if any(worker.works(index, now) for index in ours):
            return
        if self._driver_info_error:
            self._set_error(error_codes.driver_reason(self._driver_info_error))
            self._replace(REINITIALIZED, "NVML fails")
            return
        if worker.trouble_seconds(SYSTEM, now) > worker.progress.hung_seconds:
            self._set_error(reasons.HUNG)
        if all(worker.is_hopeless(index, now) for index in ours or [SYSTEM]):
            hung = any(worker.hangs(index, now) for index in worker.asked)
            self._replace(reasons.HUNG if hung else REINITIALIZED, "no GPU answers")

    def _check_retry_workers(self, now: float) -> None:
        wanted = set(self._set_aside)
        if (main := self._main.worker) and main.driver_info:
            for index in self._watched():
                if (
                    not main.works(index, now)
                    and main.trouble_seconds(index, now) > _RETRY_AFTER_SECONDS
                ):
                    wanted.add(index)
            if self.inventory.any_missing or not self.inventory.by_index:
                # Look for an extra GPU, at the index that it would have.
                wanted.add(main.driver_info.gpus)
        for index, slot in list(self._retry_slots.items()):
            worker = slot.worker
            if worker and worker.first_report is not None and index in self.inventory.by_index:
                # Keep this retry worker until the main worker reports the GPU again.
                wanted.add(index)
                if now - worker.first_report > _PROBATION_SECONDS:
                    self._set_aside.discard(index)
            if index not in wanted:
                self.pool.end(self._retry_slots.pop(index))
            elif worker and any(worker.is_hopeless(each, now) for each in worker.asked):
                self._end(slot)
        for index in wanted - self._retry_slots.keys():
            self._retry_slots[index] = WorkerSlot(index)

    def _watched(self) -> set[int]:
        return {index for index in self.inventory.by_index if not self.inventory.is_withheld(index)}

    def _set_error(self, reason: str) -> None:
        if reason != self.error:
            main = self._main.worker
            stalled = main.progress.stalled if main and reason == reasons.HUNG else []
            first = stalled[0].gpu if stalled and stalled[0].alone else SYSTEM
            self.stalled_first = self.inventory.by_index.get(first)
        self.error = reason
        self.inventory.fail_all(reason)

    def _replace(self, reason: str, cause: str) -> None:
        if self._main.worker:
            log.warning("replacing the NVML worker", cause=cause)
            self.usage.restarts[reason,] += 1
            self._end(self._main)

    def _end(self, slot: WorkerSlot, *, failed: bool = True) -> None:
        if slot is self._main:
            self.inventory.allow_for_restart(time.monotonic())
        self.pool.end(slot, failed=failed)
        self.next_check = 0
