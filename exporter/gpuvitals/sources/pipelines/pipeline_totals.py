"""Every series, from its first segment until it expires or has to give way."""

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
        """Those that have a series."""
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
            active = entry not in segment.series or entry.growth or _present(segment, entry)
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
        for segment, entry in sorted(self._waiting, key=lambda each: not _present(*each)):
            key, live = Key(segment.owner, *entry.subject), bool(_present(segment, entry))
            while limit := key not in self.series and self._limits.reached(key, segment.uid):
                # What has ended already takes the place only of what ended before it.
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
        """Keep what explains the totals after their processes have gone."""
        positions = _DECLARED.get(series.key.kind)
        if positions and gauges:
            details = sorted({record.details for record in gauges})[:_MAX_DETAILS]
            # Of objectives that differ, the strictest; of flags, any that is set.
            known = ([e.values[at] for e in gauges if e.values[at] > 0] for at in positions)
            declared = [min(values, default=None) for values in known]
            if (details, declared) != (series.details, series.declared):
                series.details, series.declared = details, declared
                self.unsaved = True

    def fold(self, segment: FollowedSegment) -> None:
        """Stop following it. Its counts stay."""
        for entry in segment.series:
            segment.let_go(entry)

    def restart(self, owner: str | None = None) -> None:
        for series in self.series.values():
            if owner in (None, series.key.owner):
                series.restart()
        self.unsaved = True

    def restart_negative(self) -> None:
        """Saved offsets can outweigh a segment that was altered while no exporter ran."""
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
        # Drops are rare, and a counter that went away in between would hide each from `increase`.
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
        # Counted under an owner that exists, or new owners could add series without end.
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
        if present := _present(segment, entry):
            series.live += present
        elif changed and entry.gauges:
            self.remember(series, [each for each in entry.gauges if each.state != layout.ABSENT])
        if present or changed:
            series.last_active = now

    def _refuse(self, segment: FollowedSegment, entry: Entry, limit: Limit, now: float) -> None:
        key = Key(segment.owner, *entry.subject)
        if _present(segment, entry):
            self.gaps.note_refusal(limit, key)
        else:  # It will not ask again, and must not come in later as a spike.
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
        elif series.last_active is not None:  # It is kept, so that a restart does not revive it.
            series.restart()
            series.last_active, self.unsaved = None, True

    def _remove(self, series: Series) -> None:
        for entry, segment in list(series.followers.items()):
            segment.let_go(entry)
        self._limits.count(self.series.pop(series.key), -1)
        self.unsaved = True


def _present(segment: FollowedSegment, entry: Entry) -> list[tuple[Entry, GaugeRecord]]:
    """What a running process says of the subject now."""
    gauges = entry.gauges if segment.alive else ()
    return [(entry, record) for record in gauges if record.state == layout.PRESENT]


_MAX_DETAILS = 16
_DECLARED = {
    subjects.PIPELINE: (subjects.P95, subjects.P99),
    subjects.STAGE: (subjects.P95, subjects.P99),
    subjects.POOL: (subjects.COUNTS_RETRIES, subjects.COUNTS_OOMS),
}
