"""A latency histogram with its objectives and exemplars: the core of a stage and of a pipeline."""

import math
import sys
from math import ceil, log2

from gpuvitals.client import arguments
from gpuvitals.client.cells import Counters, Gauges, drop
from gpuvitals.client.runtime import PROCESS
from gpuvitals.client.slow_items import keeper
from gpuvitals.client.slow_items.selection import Selection
from gpuvitals.histogram import PER_DOUBLING, bucket_of
from gpuvitals.segment import layout, subjects
from gpuvitals.segment.layout import Subject
from gpuvitals.segment.subjects import OVER_P95, OVER_P99, SUM

LONGEST = 1e9
"""About thirty years. A longer duration must be a timestamp, or be in the wrong unit."""
_PER_DOUBLING = float(PER_DOUBLING)
_OPENTELEMETRY = "opentelemetry.trace"
_modules = sys.modules
_EASING = 0.75
"""Without an objective, the threshold for slow is the recent worst, times this each second."""


class LatencyRecorder:
    __slots__ = (
        *("_exemplars", "_joined", "_gauges", "_no_objective"),
        *("_p95", "_p99", "_selection", "_slabs", "_slow", "_taking", "_counters"),
    )

    def __init__(self, subject: Subject, details: tuple[str, ...] = ()) -> None:
        self._counters = Counters(subject)
        self._gauges = Gauges(Subject(subject.kind, subject.labels + details))
        self._p95 = self._p99 = math.inf
        self._no_objective = True
        self._slow = 0.0
        self._after_fork()

    def observe(self, seconds: float, trace_id: str | None = None) -> None:
        """Record a duration. One that is negative or not finite is dropped and counted.

        If it is slow, `trace_id` or the active OpenTelemetry span's becomes an exemplar.

        Such a duration is not split into CPU time and waits, and is not kept as a slow item.
        """
        # This is the hot path. Anything unusual raises an exception and is left to
        # `_observe_slowly`.
        try:
            for slab in self._taking:  # noqa: B007
                break
        except IndexError:
            return self._observe_slowly(seconds, trace_id)
        try:
            try:
                bucket = type(seconds) is float and slab[ceil(log2(seconds) * _PER_DOUBLING)]
            except (KeyError, ValueError, OverflowError):
                bucket = False
            if bucket:
                cells = PROCESS.writer.cells
                cells[bucket] += 1.0
                cells[slab[SUM]] += seconds
                if seconds <= self._slow:
                    return None
                if seconds > self._p95:
                    cells[slab[OVER_P95]] += 1.0
                if seconds > self._p99:
                    cells[slab[OVER_P99]] += 1.0
        finally:
            self._slabs.append(slab)
        if not bucket:
            return self._observe_slowly(seconds, trace_id)
        if self._no_objective:
            self._slow = seconds
        if trace_id is not None or _OPENTELEMETRY in _modules:
            self._keep_exemplar(seconds, trace_id)
        return None

    def _observe_slowly(self, duration: object, trace_id: str | None) -> None:
        if not (self._joined or self._join()):
            return
        seconds = arguments.measurement(duration, LONGEST)
        if seconds is None:
            name = self._counters.subject.labels
            drop("invalid_duration", "%r was given a duration that is no time in seconds", name)
            return
        # The totals come first, so that every slab with a bucket has them.
        over = ((OVER_P95, seconds > self._p95), (OVER_P99, seconds > self._p99))
        if (
            self._counters.add((SUM, seconds), *over, (bucket_of(seconds), 1))
            and seconds > self._slow
        ):
            if self._no_objective:
                self._slow = seconds
            self._keep_exemplar(seconds, trace_id)

    def _keep_exemplar(self, seconds: float, trace_id: str | None) -> None:
        if trace_id is None and (trace_id := active_trace_id()) is None:
            return
        encoded = trace_id.encode(errors="replace") if isinstance(trace_id, str) else None
        if encoded is None or len(encoded) > layout.MAX_TRACE_ID_BYTES:
            drop("invalid_trace_id", "a trace id must be a string of at most 64 bytes")
        elif encoded:
            slot = bucket_of(seconds) // PER_DOUBLING
            cell = self._exemplars.get(slot) or PROCESS.claim(
                lambda writer: writer.exemplar(self._counters.subject, slot)
            )
            if cell:
                self._exemplars[slot] = cell
                PROCESS.writer.write_exemplar(cell, encoded, seconds)

    def _set_objectives(self, p95: float | None, p99: float | None) -> None:
        if p95:
            self._p95 = p95
            self._gauges.set(subjects.P95, p95)
        if p99:
            self._p99 = p99
            self._gauges.set(subjects.P99, p99)
        if p95 or p99:
            self._no_objective = False
            self._slow = min(self._p95, self._p99)
            self._selection.set_objective(self._slow)

    def _join(self) -> bool:
        """Starts reporting from this process, at the first use.

        Returns False if it is over the limit.
        """
        self._joined = True
        keeper.keep_from(self._selection)
        self._gauges.show()
        return True

    def _tick(self) -> None:
        if self._no_objective:
            self._slow *= _EASING

    def _after_fork(self) -> None:
        self._joined = False
        self._slabs, self._taking = self._counters.slabs, self._counters.taking
        self._exemplars: dict[int, int] = {}
        self._selection = Selection(min(self._p95, self._p99))


def active_trace_id() -> str | None:
    """The id of the sampled OpenTelemetry trace that we are in, if the program uses that."""
    trace = _modules.get(_OPENTELEMETRY)
    if trace is None:
        return None
    try:
        context = trace.get_current_span().get_span_context()
        return f"{context.trace_id:032x}" if context.trace_flags.sampled else None
    except Exception:  # It may be half imported.
        return None
