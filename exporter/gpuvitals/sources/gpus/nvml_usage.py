"""Counts our own use of NVML over all workers, and logs each new kind of problem once."""

from collections import Counter

import structlog

from gpuvitals.catalog import driver, reasons
from gpuvitals.nvml.messages import Answered, CallFailed, GpuReport, Timed
from gpuvitals.snapshot import Labels
from gpuvitals.sources.gpus import error_codes

log = structlog.get_logger()

REINITIALIZED = "reinitialized"


class NvmlUsage:
    def __init__(self) -> None:
        self.calls, self.cpu_seconds = 0, 0.0
        causes = reasons.CRASHED, reasons.HUNG, REINITIALIZED
        self.restarts = Counter[Labels]({(cause,): 0 for cause in causes})
        """A worker that was killed counts as crashed."""
        self.call_errors = Counter[Labels]()
        self.dropped = Counter[Labels]()
        self.recorded: list[Timed | Answered] = []
        """Empty unless the workers were told to record their calls."""
        self._fallbacks: set[Labels] = set()

    def note_failure(self, failure: CallFailed) -> None:
        call, error = failure.call, error_codes.gpu_reason(failure.code)
        if (call, error) not in self.call_errors:
            log.warning("an NVML call failed", call=call, error=error)
        self.call_errors[call, error] += 1

    def note_report(self, report: GpuReport) -> None:
        for name in report.dropped:
            if (name,) not in self.dropped:
                log.warning("dropped an impossible value", metric=name, gpu=report.gpu)
            self.dropped[name,] += 1
        for name, labels in report.values:
            if name == driver.NVML_FALLBACK.name and labels not in self._fallbacks:
                self._fallbacks.add(labels)
                reading, call = labels
                log.info("using a fallback", reading=reading, call=call)
