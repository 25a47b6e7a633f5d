"""Reads the node directly, for when no exporter answers.

It changes nothing on the node. The programs' segments are only read, and the exporter's inventory
and Xid files are copied to a temporary folder. NVML is called in a worker process, which is killed
at the end.
"""

import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from gpuvitals import folders
from gpuvitals.catalog import COLLECTORS, gpu
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.alerts.job import GPU_JOB_HUNG
from gpuvitals.diagnosis.findings.drivers import may_be_starting
from gpuvitals.diagnosis.node import NodeDiagnosis
from gpuvitals.diagnosis.report import Report
from gpuvitals.doctor.outcome import NoAnswer
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.gpus import GpuSource
from gpuvitals.sources.host import HostSource
from gpuvitals.sources.infiniband import InfinibandSource
from gpuvitals.sources.inventory import InventorySource
from gpuvitals.sources.inventory.known import KnownHardware, inventory_file
from gpuvitals.sources.journal.source import SavedJournalSource
from gpuvitals.sources.journal.store import Store
from gpuvitals.sources.pipelines import PipelineSource
from gpuvitals.sources.processes import ProcessSource
from gpuvitals.sources.sampler import Sampler
from gpuvitals.sources.source import Source
from gpuvitals.sources.workloads import WorkloadSource
from gpuvitals.sources.xid import XidSource
from gpuvitals.sources.xid.source import COUNTS_FILE, FAULTS_FILE
from gpuvitals.text import printable

WATCH_SECONDS = 4.0
"""Long enough for a verdict, and to tell throttling from a blip."""
CLOSE_SECONDS = 0.4
_INTERVAL = 0.5


class OwnReadings:
    """All reading happens on one daemon thread, so that whatever hangs, the command can end."""

    name = "local"

    def __init__(self, settings: Settings, journal: Store) -> None:
        self.runbooks = str(folders.runbooks())
        self.snapshot: Snapshot | None = None
        self._settings, self._journal = settings, journal
        self._report: Report | None = None
        self._failure: Exception | None = None
        self._ready = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="doctor", daemon=True)
        self._thread.start()

    def look(self, deadline: float) -> Report:
        self._ready.wait(max(0, deadline - time.monotonic()))
        if self._failure:
            raise NoAnswer(f"The node cannot be read: {self._failure}")
        if self._report is None or time.time() - self._report.timestamp > WATCH_SECONDS:
            raise NoAnswer("The node's readings did not come in time.")
        return self._report

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(CLOSE_SECONDS)

    def _run(self) -> None:
        try:
            with ExitStack() as stack:
                self._sample(stack)
        except Exception as error:
            self._failure = error
            self._ready.set()

    def _sample(self, stack: ExitStack) -> None:
        settings = self._settings
        gpus = stack.enter_context(closing(GpuSource(settings, read_only=True)))
        diagnosis = NodeDiagnosis(settings, warm_up=WATCH_SECONDS)
        kinds: list[Callable[[Settings], Source]] = [XidSource]
        if "processes" in settings.collectors:
            kinds += [ProcessSource, WorkloadSource]
        kinds += [HostSource, InfinibandSource, InventorySource]
        sources: list[Source] = [
            gpus,
            *(stack.enter_context(closing(kind(settings))) for kind in kinds),
            stack.enter_context(closing(PipelineSource(settings, read_only=True))),
            SavedJournalSource(self._journal, diagnosis),
        ]
        sampler = Sampler(sources, settings.interval)
        unsettled_at, answering = time.monotonic(), None
        while True:
            snapshot = self.snapshot = sampler.refresh()
            diagnosis.add(snapshot)
            self._report = diagnosis.report(snapshot)
            # A GPU that has only just stopped answering is watched for as long again.
            before, answering = answering, dict(snapshot.family(gpu.UP))
            if not gpus.settled or may_be_starting(snapshot) or before != answering:
                unsettled_at = time.monotonic()
            elif time.monotonic() - unsettled_at >= WATCH_SECONDS:
                self._ready.set()
            if self._stopping.wait(settings.interval):
                return


@contextmanager
def own_readings(state_dir: Path, alerts: AlertConfig, **options: Any) -> Iterator[OwnReadings]:
    # Sources save their state as they run, so they get a copy of the exporter's files.
    with tempfile.TemporaryDirectory(prefix="gpuvitals-", ignore_cleanup_errors=True) as folder:
        _copy_state(state_dir, Path(folder))
        known = inventory_file(Path(folder)).load(KnownHardware.from_json) or KnownHardware()
        for name, saved in known.flags.items():
            if options.get(name) is None or options[name] is False:
                options[name] = saved
        collectors = frozenset(COLLECTORS)
        # Listing processes takes the driver's lock for writing. We need the list only if the
        # configuration excuses some programs from GpuJobHung.
        if not any(alerts.excused(GPU_JOB_HUNG, kind) for kind in GPU_JOB_HUNG.excuses):
            collectors -= {"processes", "workloads"}
        settings = Settings(
            state_dir=Path(folder),
            interval=_INTERVAL,
            collectors=collectors,
            alerts=alerts,
            **options,
        )
        with closing(OwnReadings(settings, Store(state_dir))) as readings:
            yield readings


def _copy_state(state_dir: Path, folder: Path) -> None:
    for name in (inventory_file(state_dir).path.name, COUNTS_FILE, FAULTS_FILE):
        try:
            shutil.copyfile(state_dir / name, folder / name)
        except FileNotFoundError:
            pass
        except OSError as error:
            effect = "so what the exporter knows of this node is left out"
            print(
                printable(f"Cannot read {state_dir} ({error.strerror}), {effect}."), file=sys.stderr
            )
            return
