"""Keeps every series, from its first segment until it expires or is evicted for a newer one."""

from collections.abc import Callable

from gpuvitals.segment import layout, subjects
from gpuvitals.segment.reader import ONE, Entry, GaugeRecord
from gpuvitals.sources.pipelines.gaps import Gaps
from gpuvitals.sources.pipelines.limits import Limit, SeriesLimits, dead_by_limit
from gpuvitals.sources.pipelines.totals import FollowedSegment, Key, Series

RETENTION = 15 * 60.0
"""How long a series stays after its last process, unless a newer one needs its place."""

Warn = Callable[..., object]


class PipelineTotals:
    def __init__(self, warn: Warn) -> None:
        self.series: dict[Key, Series] = {}
        self.gaps = Gaps()
        self.unsaved = False
        self._warn = warn
        self._limits = SeriesLimits()
        self._waiting: list[tuple[FollowedSegment, Entry]] = []
        self._owners: set[str] = set()
        """The owners that have at least one series."""
        self._warned: set[int] = set()
        self._last_owner: dict[int, str] = {}

    def begin_refresh(self) -> None:
        self.gaps, self._waiting = Gaps(), []
        for series in self.series.values():
            if series.live:
                series.live = []

    def take(self, segment: FollowedSegment, now: float) -> bool:
        """Add the reader's latest reading. False if a part of it waits for `admit_waiting`."""
        waiting = len(self._waiting)
        for entry in segment.reader.entries.values():
            if series := segment.series.get(entry):
                if entry.growth:
                    series.add(entry.growth)
                self._note(series, segment, entry, now, changed=bool(entry.growth))
                continue
            active = entry not in segment.series or entry.growth or present_gauges(segment, entry)
            segment.series[entry] = None
            key = Key(segment.owner, *entry.subject)
            if key in self.series or (active and not self._limits.reached(key, segment.uid)):
                self._admit(segment, entry, now)
            elif active:
                self._waiting.append((segment, entry))
        return len(self._waiting) == waiting

    def admit_waiting(self, now: float) -> None:
        """Call once every segment has been read, since only then is it known which are dead."""
        dead = dead_by_limit(self.series.values()) if self._waiting else {}
        for segment, entry in sorted(self._waiting, key=lambda each: not present_gauges(*each)):
            key, live = Key(segment.owner, *entry.subject), bool(present_gauges(segment, entry))
            while limit := key not in self.series and self._limits.reached(key, segment.uid):
                # A series that has already ended may only evict one that ended before it.
                if not dead.get(limit) or not (live or dead[limit][-1].last_active != now):
                    self._refuse(segment, entry, limit, now)
                    break
                victim = dead[limit].pop()
                if self.series.get(victim.key) is victim:
                    self._remove(victim)
            else:
                self._admit(segment, entry, now)
        self._waiting = []

    def remember(self, series: Series, gauges: list[GaugeRecord]) -> None:
        """Keeps the details and objectives, which are still served after the processes end."""
        positions = _DECLARED.get(series.key.kind)
        if positions and gauges:
            details = sorted({record.details for record in gauges})[:_MAX_DETAILS]
            # If the processes disagree, take the strictest objective, and any flag that is set.
            known = ([e.values[at] for e in gauges if e.values[at] > 0] for at in positions)
            declared = [min(values, default=None) for values in known]
            if (details, declared) != (series.details, series.declared):
                series.details, series.declared = details, declared
                self.unsaved = True

    def fold(self, segment: FollowedSegment) -> None:
        """Stops following the segment, and keeps its counts in the totals."""
        for entry in segment.series:
            segment.let_go(entry)

    def restart(self, owner: str | None = None) -> None:
        for series in self.series.values():
            if owner in (None, series.key.owner):
                series.restart()
        self.unsaved = True

    def restart_negative(self) -> None:
        """Restarts negative totals, which occur if a segment was altered while no exporter ran."""
        for series in self.series.values():
            if min(series.totals.values(), default=0) < 0:
                series.restart()

    def expire(self, now: float) -> None:
        owners, drops = set(), []
        for key, series in list(self.series.items()):
            if series.last_active is not None and now - series.last_active <= RETENTION:
                owners.add(key.owner)
            elif key.kind == subjects.DROPS:
                drops.append(series)
            else:
                self._expire(series)
        # Counters of drops stay for as long as their owner has any series. Drops are rare, and
        # `increase` would miss each one if the counter expired in between.
        for series in drops:
            if series.key.owner not in owners:
                self._expire(series)
        self._owners = owners

    def insert(self, series: Series) -> Series:
        self.series[series.key] = series
        self._owners.add(series.key.owner)
        self._last_owner[series.uid] = series.key.owner
        self._limits.count(series, 1)
        self.unsaved = True
        return series

    def count_drop(self, segment: FollowedSegment, reason: str, now: float) -> None:
        # Count the drop under an owner that already has series. Otherwise a stream of new owners
        # could add series without limit.
        known = segment.owner in self._owners
        owner = segment.owner if known else self._last_owner.get(segment.uid, segment.owner)
        key = Key(owner, subjects.DROPS, (reason,))
        series = self.series.get(key) or self.insert(Series(key, segment.uid))
        series.add({subjects.DROPPED: ONE}, folded=True)
        series.last_active, self.unsaved = now, True

    def _admit(self, segment: FollowedSegment, entry: Entry, now: float) -> None:
        key = Key(segment.owner, *entry.subject)
        new = key not in self.series
        series = self.insert(Series(key, segment.uid)) if new else self.series[key]
        self.unsaved |= entry.subject in segment.counted
        segment.follow(entry, series)
        # A series that had expired before a restart has no totals, and stays expired.
        changed = new or series.last_active is not None or bool(series.totals)
        self._note(series, segment, entry, now, changed=changed)

    def _note(
        self, series: Series, segment: FollowedSegment, entry: Entry, now: float, *, changed: bool
    ) -> None:
        for exemplar in entry.exemplars:
            series.keep(exemplar)
        if present := present_gauges(segment, entry):
            series.live += present
        elif changed and entry.gauges:
            self.remember(series, [each for each in entry.gauges if each.state != layout.ABSENT])
        if present or changed:
            series.last_active = now

    def _refuse(self, segment: FollowedSegment, entry: Entry, limit: Limit, now: float) -> None:
        key = Key(segment.owner, *entry.subject)
        if present_gauges(segment, entry):
            self.gaps.note_refusal(limit, key)
        # Its process has ended. Mark its counts as counted, so that they cannot appear later as a
        # spike.
        else:
            segment.counted[entry.subject] = dict(entry.counts)
        if entry not in segment.refused:
            segment.refused.add(entry)
            self.count_drop(segment, "over_limit", now)
        if segment.uid not in self._warned:
            self._warned.add(segment.uid)
            first, most = "/".join(key.labels), subjects.KINDS[key.kind].limit
            self._warn(
                "series over the limit are left out", owner=key.owner, first=first, limit=most
            )

    def _expire(self, series: Series) -> None:
        if not series.followers:
            self._remove(series)
        # Keep the expired series, so that a restart of the exporter does not revive it.
        elif series.last_active is not None:
            series.restart()
            series.last_active, self.unsaved = None, True

    def _remove(self, series: Series) -> None:
        for entry, segment in list(series.followers.items()):
            segment.let_go(entry)
        self._limits.count(self.series.pop(series.key), -1)
        self.unsaved = True


def present_gauges(segment: FollowedSegment, entry: Entry) -> list[tuple[Entry, GaugeRecord]]:
    """The entry's current gauges, if its process is running."""
    gauges = entry.gauges if segment.alive else ()
    return [(entry, record) for record in gauges if record.state == layout.PRESENT]


def present_of_kind(segment: FollowedSegment, kind: int) -> list[tuple[Entry, GaugeRecord]]:
    """The current gauges of all the segment's entries of that kind."""
    entries = segment.reader.by_kind[kind]
    return [each for entry in entries for each in present_gauges(segment, entry)]


_MAX_DETAILS = 16
_DECLARED = {
    subjects.PIPELINE: (subjects.P95, subjects.P99),
    subjects.STAGE: (subjects.P95, subjects.P99),
    subjects.POOL: (subjects.COUNTS_RETRIES, subjects.COUNTS_OOMS),
}
