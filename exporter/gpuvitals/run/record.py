"""Takes the snapshots of a run, and makes its report."""

import math
import os
import time
from collections.abc import Sequence

from gpuvitals import __version__
from gpuvitals.catalog import host, pipelines
from gpuvitals.catalog.alerts.config import DEFAULTS
from gpuvitals.catalog.alerts.pipeline import QUEUE_SATURATED
from gpuvitals.diagnosis import Recording
from gpuvitals.diagnosis.report import Verdict
from gpuvitals.diagnosis.words import listing
from gpuvitals.node_name import node_name
from gpuvitals.programs import UNKNOWN, program_name
from gpuvitals.run import contention
from gpuvitals.run.ending import Ending
from gpuvitals.run.figures import pipeline_figures, run_figures
from gpuvitals.run.gpu_use import GpuRecorder
from gpuvitals.run.memory import MemoryPeaks
from gpuvitals.run.results import RunReport
from gpuvitals.run.timeline import TimelineRecorder
from gpuvitals.snapshot import Snapshot


class RunRecord:
    """Sums up snapshots that have only the command's processes. Its size is bounded."""

    def __init__(self, command: Sequence[str], pid: int) -> None:
        self._command = command
        self._recording = Recording()
        self._timeline = TimelineRecorder()
        self._gpus = GpuRecorder(pid)
        self._memory = MemoryPeaks()
        # Each of these two lists holds only the first reading and the latest one.
        self._ends: list[Snapshot] = []
        self._host_cpu: list[float] = []

    def add(self, now: Snapshot) -> None:
        before = self._ends[-1] if self._ends else now
        self._ends[1:] = [now]
        self._recording.add(now)
        self._timeline.add(before, now)
        self._gpus.add(now, now.monotonic - before.monotonic)
        self._memory.add(now)
        if (busy := now.value(host.CPU_BUSY)) is not None:
            self._host_cpu[1:] = [busy]

    def report(
        self, ending: Ending, seconds: float, cpu_seconds: float, probe_seconds: float | None
    ) -> RunReport:
        """`seconds` is how long the command ran. The last snapshot can come later than its end."""
        last = self._ends[-1] if self._ends else Snapshot(time.time(), 0.0)
        verdicts, gpus = self._recording.verdicts(), self._gpus.gpus()
        cpu = self._cpu_times(last, cpu_seconds)
        lost = [contention.measure(verdict, last, seconds, cpu) for verdict in verdicts]
        worst = max(lost, key=lambda each: each.share, default=contention.Contention())
        figures = [*run_figures(verdicts, last, seconds, worst), *self._memory.figures()]
        for verdict, each in zip(verdicts, lost, strict=True):
            figures += pipeline_figures(verdict, last, seconds, each)
        return RunReport(
            version=__version__,
            program=self._program(verdicts),
            node=node_name(),
            cores=len(os.sched_getaffinity(0)),
            started=(self._ends or [last])[0].timestamp,
            seconds=seconds,
            ending=ending,
            pipelines=tuple(verdicts),
            gpus=gpus,
            pools=self._gpus.pools(),
            figures=tuple(figures),
            contention_ratio=worst.share,
            probe_seconds=probe_seconds,
            queue_full_ratio=DEFAULTS[QUEUE_SATURATED["full_ratio"]],
            timeline=self._timeline.timeline(
                {use.uuid: f"GPU {use.gpu}" if use.gpu else use.uuid for use in gpus}
            ),
        )

    def _cpu_times(self, last: Snapshot, of_command: float) -> contention.CpuTimes:
        reported = sum(last.family(pipelines.PROGRAM_CPU).values())
        own = max(reported, of_command)
        host_cpu = self._host_cpu[1] - self._host_cpu[0] if self._host_cpu[1:] else math.inf
        # Python's own start and exit are not reported either, so a small rest means nothing.
        unwatched = own - reported if own > 1.5 * reported else 0.0
        return contention.CpuTimes(others=max(host_cpu - own, 0.0), unwatched=unwatched)

    def _program(self, verdicts: Sequence[Verdict]) -> str:
        if verdicts:
            return listing(list(dict.fromkeys(verdict.title for verdict in verdicts)), 3)
        # In `gpuvitals run -- TOKEN=... python`, the value would pass for the program's name.
        first, *rest = self._command
        return program_name([first.partition("=")[0], *rest]) or UNKNOWN
