"""Opens one GPU, refreshes it, and notices when it is no longer the GPU that was opened."""

import time
from collections.abc import Callable

from gpuvitals.catalog import gpu, health
from gpuvitals.nvml import identity, topics
from gpuvitals.nvml.calls import Calls
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.library import GPU_DOWN, UNSUPPORTED, Code, Device, NvmlError
from gpuvitals.nvml.messages import (
    CallFailed,
    Down,
    GpuIdentity,
    GpuReport,
    Message,
    Process,
    Setup,
)
from gpuvitals.nvml.plan import ReadingPlan, Schedule
from gpuvitals.nvml.reading_types import Tier

_ENERGY = gpu.ENERGY.name, ()
_ECC_COUNTS = {
    (metric.name, (kind,))
    for metric in (health.ECC_ERRORS, health.ECC_LIFETIME_ERRORS)
    for kind in ("corrected", "uncorrected")
}
_STALE_SECONDS = 10


class Monitor:
    """Only one thread at a time uses it."""

    def __init__(
        self,
        open_device: Callable[[int], Device],
        calls: Calls,
        index: int,
        setup: Setup,
        driver_version: str,
        post: Callable[[Message], None],
    ) -> None:
        self.open_device, self.calls = open_device, calls
        self.index, self.setup, self.post = index, setup, post
        self.driver_version = driver_version
        self._session: _Session | None = None

    def refresh(self, whole: bool) -> GpuReport | Down:
        session, self._session = self._session, None
        started = time.monotonic()
        try:
            if session is None or not session.refresh(whole):
                session = _Session(self)
            if time.monotonic() - started > _STALE_SECONDS:
                started = time.monotonic()  # The first readings are stale by now, so read again.
                if not session.refresh(whole=False):
                    session = _Session(self)
        except NvmlError as error:
            error.without_frames()  # The plan may still refer to this error.
            return Down(self.index, error.code)
        self._session = session
        return session.report(started)


class _Session:
    """A GPU's handle and its plan, from one opening to the next. Opening reads every tier."""

    def __init__(self, monitor: Monitor) -> None:
        self._resend, self._calls = True, monitor.calls
        self._index, self._post, setup = monitor.index, monitor.post, monitor.setup
        self._device = device = monitor.open_device(self._index)
        self._uuid = identity.uuid(device, self._index)
        self._post(GpuIdentity(self._index, self._uuid, {}))
        labels = identity.labels(device)
        self._post(GpuIdentity(self._index, self._uuid, labels))
        self._wants_xids = "xid" in setup.collectors
        self._watch_xids()
        self._capabilities = Capabilities(device, labels["name"], monitor.driver_version)
        self._gpu_values = self._capabilities.gpu_values
        readings = topics.readings(self._capabilities, setup.collectors, for_dcgm=setup.for_dcgm)
        self._plan = ReadingPlan(device, self._gpu_values, readings)
        self._sent_processes: tuple[Process, ...] = ()
        self._read(self._plan.read_all)
        self._schedule = Schedule(setup.interval)
        self._read_at = time.monotonic()

    def refresh(self, whole: bool) -> bool:
        """False if the GPU has to be opened again: it is another one, or its layout has changed."""
        schedule, plan = self._schedule, self._plan
        self._resend |= whole
        catch_up = plan.postponed and not self._calls.any_stalled
        if catch_up:
            plan.postponed = False
        schedule.advance(everything=whole or catch_up)
        self._watch_xids()
        energy = self._gpu_values.values.get(_ENERGY)
        self._read(lambda: plan.read_due(schedule))
        if not self._calls.has_hung(self._index):
            schedule.leave_out_refresh()
        # Check the UUID if a counter has changed suspiciously, so that it never jumps to another
        # GPU's count.
        doubtful = self._energy_jumped(energy) or not _ECC_COUNTS.isdisjoint(
            self._gpu_values.changes
        )
        doubtful |= not plan.answered
        if (doubtful or schedule.due(Tier.BRISK)) and not self._is_same_gpu():
            return False
        refused = any(error.code in UNSUPPORTED for error in plan.errors)
        return not ((refused or schedule.due(Tier.SLOW)) and self._capabilities.outdated())

    def report(self, began: float) -> GpuReport:
        gpu_values, whole = self._gpu_values, self._resend
        news = whole or gpu_values.processes != self._sent_processes
        report = GpuReport(
            self._index,
            began,
            whole,
            dict(gpu_values.values) if whole else gpu_values.changes,
            gpu_values.processes if news else None,
            dict(self._plan.seconds),
            self._plan.failing,
            gpu_values.dropped,
        )
        gpu_values.changes, gpu_values.dropped = {}, []
        self._resend, self._sent_processes = False, gpu_values.processes
        return report

    def _read(self, read: Callable[[], None]) -> None:
        plan = self._plan
        try:
            read()
        finally:
            for error, call in plan.errors.items():
                self._post(CallFailed(call, error.code))
        if plan.silent:
            raise next(iter(plan.errors))

    def _energy_jumped(self, before: float | None) -> bool:
        last, self._read_at = self._read_at, time.monotonic()
        after = self._gpu_values.values.get(_ENERGY)
        if before is None or after is None:
            return False
        return not 0 <= after - before <= gpu.WATTS[1] * (self._read_at - last)

    def _is_same_gpu(self) -> bool:
        try:
            return identity.read_uuid(self._device) == self._uuid
        except NvmlError as error:
            if error.code in GPU_DOWN or not self._plan.answered:
                raise
            return True

    def _watch_xids(self) -> None:
        if not self._wants_xids:
            return
        try:
            self._device.watch_xids()
        except NvmlError as error:
            if error.code in GPU_DOWN:
                raise
            self._wants_xids = error.code not in UNSUPPORTED
            if self._wants_xids or error.code == Code.NO_PERMISSION:
                self._post(CallFailed("RegisterEvents", error.code))
