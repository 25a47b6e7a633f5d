"""Follows the process that is one rank: its progress, its pace, and where it has stalled."""

import math
import re
import zlib
from collections import deque
from collections.abc import Iterator, Sequence

from gpuvitals.catalog.labels import DeviceLabels, PipelineLabels, PlaceLabels
from gpuvitals.client import procfs
from gpuvitals.client.jobs import pid_namespace
from gpuvitals.segment import rank, subjects
from gpuvitals.segment.rank import RankRecord
from gpuvitals.segment.reader import ONE, Counts, Entry
from gpuvitals.sources.pipelines.pipeline_totals import present_gauges, present_of_kind
from gpuvitals.sources.pipelines.totals import FollowedSegment
from gpuvitals.sources.source import Draft

SHORTEST_STALL_SECONDS = 20.0
PACE_FACTOR = 3
"""A rank has stalled after this many times the second longest of its latest gaps in progress."""
FIRST_STEPS_SECONDS = 120.0
_GAPS_KEPT = 32
_EVENTS_WITHOUT_STEPS = 20
"""Setting up a model takes a few collectives, so a loop without steps starts after this many."""
_SILENT_SECONDS = 8.0
_SILENT_BYTES = 16 << 10
_SIGN_DELAY_SECONDS = 5.0
_SETTLED_SECONDS = 5.0
"""A place is served once the rank has stayed there this long, since each one is a new series."""
_STATES = {rank.OTHER: "other", rank.WAITING: "waiting", rank.POLLING: "polling", rank.IO: "io"}
_REDUCTION = re.compile(r"all_?(reduce|gather|to_?all)|reduce_scatter", re.IGNORECASE)
_LOOP_ROLES = ("step", "loader", "checkpoint")


class RankProcess:
    def __init__(self, segment: FollowedSegment, record: RankRecord) -> None:
        self.segment, self.record = segment, record
        self.pipeline: PipelineLabels | None = None
        self.device = DeviceLabels("", "")
        self.ended_at: float | None = None
        self.step: Entry | None = None
        self.loader: Entry | None = None
        self.progress_timestamp = self.work_timestamp = 0.0
        self._progress_at = -math.inf
        self.events = -1.0
        self._gaps: deque[float] = deque(maxlen=_GAPS_KEPT)
        self._started = self._in_flight = False
        self.helpers: Sequence[FollowedSegment] = ()
        self._bytes = math.inf
        self._served: PlaceLabels | None = None
        self._latest = (PlaceLabels(), 0.0)
        """The place where it was last seen, and the time since which it has been there."""

    def update(self, helpers: Sequence[FollowedSegment], draft: Draft) -> None:
        """Call it for each reading of its segment. `helpers` are the rank's other processes."""
        segment, self.helpers = self.segment, helpers
        self.record = segment.reader.rank or self.record
        self.ended_at = None
        stages = dict(stages_of(segment))
        by_role = {role: entry for entry, role in stages.items()}
        named_step = next((e for e in stages if e.subject.label("stage") == "step"), None)
        self.step, self.loader = by_role.get("step", named_step), by_role.get("loader")
        pipelines = [entry for entry, _ in present_of_kind(segment, subjects.PIPELINE)]
        if main := self.step or next(iter([*stages, *pipelines]), None):
            self.pipeline = PipelineLabels(segment.owner, *main.subject.labels[:2])
        self.device = _device(segment, self.record) or self.device
        # A pool or a server beside the loop goes on finishing items while the loop hangs.
        counted = [
            entry
            for entry, role in stages.items()
            if role in _LOOP_ROLES or (role == "work" and "step" not in by_role)
        ]
        self._note_progress(counted, draft)
        self._note_silent_work(draft)

    def _is_halted(self, now: float) -> bool:
        if self.ended_at is not None:
            return True
        usual = sorted(self._gaps)[-2:][0] if self._gaps else 0.0
        least = SHORTEST_STALL_SECONDS if self._started else FIRST_STEPS_SECONDS
        return now - self._progress_at >= max(least, PACE_FACTOR * usual)

    @property
    def trains(self) -> bool:
        return bool(self.step or self.record.flags & rank.TRAINS)

    @property
    def has_work(self) -> bool:
        """An idle server's ranks wait too, as in a broadcast, but never in a reduction."""
        record = self.record
        is_working = self.trains or _REDUCTION.search(record.site.calls or record.site.function)
        waits = bool(is_working) and record.call in (rank.WAITING, rank.POLLING)
        return self.ended_at is None and (self._in_flight or waits)

    def place(self, now: float, *, with_code: bool) -> PlaceLabels | None:
        """Where it has stalled, if it has. Call it at each refresh."""
        if not self._is_halted(now):
            self._served = None
            return None
        place = self._place(now, with_code=with_code)
        if place != self._latest[0]:
            self._latest = place, now
        if not self._served or place.state == "ended" or now - self._latest[1] >= _SETTLED_SECONDS:
            self._served = place
        return self._served

    def _place(self, now: float, *, with_code: bool) -> PlaceLabels:
        record, state = self.record, self._state(now)
        if state in ("ended", "stopped", "silent"):
            return PlaceLabels(state, state)
        stack = f"{zlib.crc32(repr((state, record.site, record.stack)).encode()):08x}"
        site = record.site
        code = (site.function, site.file, str(site.line), site.calls)
        return PlaceLabels(
            state,
            stack,
            *(code if with_code and site.function else ("",) * 4),
            new_place="true" if record.flags & rank.NEW_PLACE else "",
            starting="" if self._started else "true",
        )

    def _note_progress(self, stages: Sequence[Entry], draft: Draft) -> None:
        record, now = self.record, draft.monotonic
        steps = items(self.step.counts) if self.step else None
        events = sum(items(entry.counts) for entry in stages)
        events += record.all_collectives if steps is None else 0
        ages = [entry.oldest for entry in stages if entry.unfinished]
        self._in_flight = bool(ages)
        if self.events < 0:  # It may have stalled before we first saw it.
            age = min(ages, default=max(draft.timestamp - record.worked_at, 0.0))
            self._progress_at, self.progress_timestamp = now - age, draft.timestamp - age
            if steps:
                self._gaps.append(sum(seconds(e.counts, subjects.SUM) for e in stages) / steps)
        elif events != self.events:
            if self.events > (1 if steps is not None else _EVENTS_WITHOUT_STEPS):
                self._gaps.append(now - self._progress_at)
            self._progress_at, self.progress_timestamp = now, draft.timestamp
            # The client's own time is preferred, since that stays the same if we restart.
            if draft.timestamp - record.worked_at > _SIGN_DELAY_SECONDS:
                self.work_timestamp = draft.timestamp
        self.events = events
        self._started = events >= _EVENTS_WITHOUT_STEPS if steps is None else steps >= 2
        self.work_timestamp = max(self.work_timestamp, record.worked_at)

    def _note_silent_work(self, draft: Draft) -> None:
        """A rank that holds the GIL cannot say that it reads or writes."""
        before, self._bytes = self._bytes, math.inf
        record = self.record
        if draft.monotonic - record.written_at > _SILENT_SECONDS and shares_our_pids(record):
            self._bytes = procfs.io_bytes(record.pid)
            if self._bytes - before > _SILENT_BYTES:
                self.work_timestamp = draft.timestamp

    def stuck_worker(self) -> RankRecord | None:
        """While the loop waits for its loader, the worker that has been longest at its batch."""
        if not (self.loader and self.loader.unfinished):
            return None
        fetching = [
            (entry.oldest, helper.reader.rank)
            for helper in self.helpers
            for entry, role in stages_of(helper)
            if role == "fetch" and entry.unfinished
        ]
        return max(fetching, key=lambda each: each[0])[1] if fetching else None

    def _state(self, now: float) -> str:
        record = self.record
        if self.ended_at is not None:
            return "ended"
        if now - record.written_at > _SILENT_SECONDS:
            return "stopped" if _is_stopped(record) else "silent"
        worker = self.stuck_worker()
        return _STATES.get(rank.IO if worker and worker.call == rank.IO else record.call, "unknown")


def stages_of(segment: FollowedSegment) -> Iterator[tuple[Entry, str]]:
    """Each stage that the process has, with its role."""
    position = subjects.KINDS[subjects.STAGE].details.index("role")
    for entry in segment.reader.by_kind[subjects.STAGE]:
        for _, gauges in present_gauges(segment, entry)[:1]:
            yield entry, gauges.details[position]


def items(counts: Counts) -> float:
    return sum(count for index, count in counts.items() if index < subjects.FIRST_TOTAL)


def seconds(counts: Counts, index: int) -> float:
    return counts.get(index, 0) / ONE


def _device(segment: FollowedSegment, record: RankRecord) -> DeviceLabels | None:
    """A rank may leave a little memory on another's GPU, so its own is the one with the most."""
    pools = [
        (reserved, entry)
        for entry, gauges in present_of_kind(segment, subjects.POOL)
        if (reserved := gauges.values[subjects.RESERVED]) > 0
    ]
    declared = [(0.0, entry) for entry, _ in present_of_kind(segment, subjects.STAGE_GPU)]
    if candidates := pools or declared:
        subject = max(candidates, key=lambda each: each[0])[1].subject
        return DeviceLabels(subject.label("uuid"), subject.label("mig_uuid"))
    if record.device.startswith("MIG-"):
        return DeviceLabels("", record.device)
    return DeviceLabels(record.device, "") if record.device else None


def shares_our_pids(record: RankRecord) -> bool:
    return bool(record.pid_namespace) and record.pid_namespace == pid_namespace()


def _is_stopped(record: RankRecord) -> bool:
    return shares_our_pids(record) and procfs.state(record.pid) in ("T", "t")
