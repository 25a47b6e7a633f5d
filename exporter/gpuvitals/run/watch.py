"""Watches the command as an exporter would, and says at its end what it saw."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

import structlog

from gpuvitals import folders, logs
from gpuvitals.client import jobs
from gpuvitals.run.child import Child, exit_like
from gpuvitals.run.ending import ending_of
from gpuvitals.run.outputs import Outputs
from gpuvitals.run.record import RunRecord
from gpuvitals.run.speed_probe import SpeedProbe
from gpuvitals.segment import exporter_file
from gpuvitals.segment.layout import stored_job
from gpuvitals.settings import Settings, SetupError
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.gpus import GpuSource
from gpuvitals.sources.host import HostSource
from gpuvitals.sources.pipelines import PipelineSource
from gpuvitals.sources.sampler import Sampler

log = structlog.get_logger()

_INTERVAL = 0.25
_COLLECTORS = frozenset(
    {
        "utilization",
        "clocks",
        "throttle",
        "engines",
        "mig",
        "processes",
        "host",
        "pipelines",
        "stacks",
    }
)
"""The collectors that a verdict needs."""
_REPORT_COLLECTORS = _COLLECTORS | {"memory", "power", "thermal"}


def run_and_watch(command: Sequence[str], environ: Mapping[str, str], outputs: Outputs) -> NoReturn:
    logs.configure("error", "logfmt")
    shared = _exporter_reads(folders.segment_dir())
    with _scratch_folder() as scratch:
        settings = Settings(
            pipeline_dir=folders.segment_dir() if shared else scratch / "segments",
            state_dir=scratch / "state",
            interval=_INTERVAL,
            collectors=_REPORT_COLLECTORS if outputs.path else _COLLECTORS,
        )
        child = Child(command, {**environ, "GPUVITALS_DIR": str(settings.pipeline_dir)})
        record = RunRecord(command, child.pid)
        probe = SpeedProbe()
        job = stored_job(environ[jobs.VARIABLE]) if shared else None
        with _watching(settings, [record.add, probe.take], job):
            started = time.monotonic()
            result = child.run()
            seconds = time.monotonic() - started
    ending = ending_of(result, child.interrupted_by)
    try:
        status = outputs.deliver(record.report(ending, seconds, child.cpu_seconds, probe.seconds))
    except Exception:
        # A fault of ours must not hide how the program ended, nor pass for a comparison.
        log.exception("cannot sum up the run")
        status = 1 if outputs.baseline else 0
    exit_like(result or status)


def _exporter_reads(folder: Path) -> bool:
    try:
        return any(each.running for each in exporter_file.find_all(str(folder), os.listdir(folder)))
    except OSError:
        return False


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    memory = folders.FALLBACK_SEGMENT_DIR.parent
    try:
        scratch = tempfile.TemporaryDirectory(
            prefix="gpuvitals-run-",
            dir=memory if os.access(memory, os.W_OK) else None,
            ignore_cleanup_errors=True,
        )
    except OSError as error:
        raise SetupError(f"cannot make a folder for the readings: {error.strerror}") from error
    with scratch as path:
        os.chmod(path, 0o711)  # A server's workers may run as another user.
        yield Path(path)


@contextlib.contextmanager
def _watching(
    settings: Settings, listeners: Sequence[Callable[[Snapshot], None]], job: str | None
) -> Iterator[None]:
    """`job` picks the command's processes from an exporter's folder. Our own has no others."""
    with (
        contextlib.closing(
            PipelineSource(settings, read_only=job is not None, only_job=job)
        ) as pipelines,
        contextlib.closing(GpuSource(settings, read_only=True)) as gpus,
        contextlib.closing(HostSource(settings)) as host,
    ):
        # The first and last readings leave the GPUs out, so the command never waits for a driver.
        ends = Sampler([pipelines], _INTERVAL, listeners)
        sampler = Sampler([gpus, host, pipelines], _INTERVAL, listeners)
        ends.refresh()
        sampler.start()
        try:
            yield
        finally:
            sampler.stop()
        ends.refresh()
