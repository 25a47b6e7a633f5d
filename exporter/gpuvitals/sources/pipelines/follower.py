"""Adds the folder's segments to the totals, from their first reading until they are removed."""

import functools
import os
import time
from collections import Counter
from collections.abc import Callable

from gpuvitals.segment import files
from gpuvitals.segment.layout import Subject, Unreadable
from gpuvitals.segment.reader import Entry
from gpuvitals.sources.pipelines.folded import FoldedSegments
from gpuvitals.sources.pipelines.folder import Folder, SegmentContent
from gpuvitals.sources.pipelines.jobs import Jobs
from gpuvitals.sources.pipelines.pipeline_totals import RETENTION, PipelineTotals
from gpuvitals.sources.pipelines.saved import SavedSegment
from gpuvitals.sources.pipelines.totals import FollowedSegment
from gpuvitals.sources.users import user_name

MAX_RECORDS_PER_USER = 1 << 20
_MAX_HELD = 32
"""The most dead writers to fold in per save. Each holds a file and about 35 KiB until then."""
_REMEMBERED = 256
_TIME_TO_PUBLISH = 2.0


class Follower:
    def __init__(
        self, folder: Folder, totals: PipelineTotals, *, trust_owner: bool, jobs: Jobs | None = None
    ) -> None:
        self.segments: dict[str, FollowedSegment] = {}
        self.present = 0
        self.expected: dict[str, SavedSegment] | None = None
        """For the first refresh of an exporter: the segments that the saved totals include."""
        self._folder = folder
        self._totals = totals
        self._jobs = jobs
        self._trust_owner = trust_owner
        self._started = time.monotonic()
        self._dead: dict[str, SegmentContent] = {}
        self._unremovable: set[str] = set()
        self.folded = FoldedSegments(self._started)

    def refresh(self, names: list[str], now: float, save: Callable[[], None]) -> None:
        """`save` is called before any file is removed."""
        self._totals.begin_refresh()
        seen: set[str] = set()
        records: Counter[int] = Counter()
        try:
            for reading in self._folder.readings(names):
                key = f"{reading.uid}/{reading.header.id}"
                try:
                    if key in seen:
                        raise Unreadable("duplicate")
                    if records[reading.uid] > MAX_RECORDS_PER_USER:
                        raise Unreadable("over_limit")
                    taken = self._take(key, reading, now, records)
                    seen.add(key)
                    # The first refresh removes nothing, because the totals are not complete until
                    # it ends.
                    if taken and reading.held is not None and self._may_remove(key):
                        self._dead[key] = reading
                except Unreadable as error:
                    self._folder.skip(reading.name, error.reason)
                finally:
                    if reading.held is not None and self._dead.get(key) is not reading:
                        os.close(reading.held)
                if len(self._dead) >= _MAX_HELD:
                    self._remove_dead(save)
            self._totals.admit_waiting(now)
            self._remove_dead(save)
        finally:
            self._let_go()
        self.present = len(seen & self.segments.keys())
        self._note_missing(seen, now)

    def to_save(self) -> dict[str, SavedSegment]:
        saved = {}
        for key, segment in self.segments.items():
            saved[key] = SavedSegment(segment.owner)
            if key in self._dead or segment.missing_since is not None:
                saved[key].last_counts = [
                    (series.key, entry.counts) for entry, series in segment.series.items() if series
                ]
        return saved

    def await_return(self, key: str, saved: SavedSegment, now: float) -> None:
        """Keeps following a saved segment whose file is gone, since its writer may make another."""
        uid = key.partition("/")[0]
        segment = FollowedSegment(
            int(uid) if uid.isdecimal() else 0, saved.owner, now, missing_since=now
        )
        for name, counts in saved.last_counts or ():
            # The first refresh may have evicted its series to make room for a live one.
            if series := self._totals.series.get(name):
                segment.follow(Entry(Subject(name.kind, name.labels), counts), series)
        self.segments[key] = segment

    def _take(self, key: str, reading: SegmentContent, now: float, records: Counter[int]) -> bool:
        """Adds a reading to the totals. Returns False if some of its series still wait for room."""
        known = self.segments.get(key)
        # A known segment that was never read is a placeholder, which holds the saved counts of a
        # segment that had no file.
        read_before = known and (known.reader.records or not known.series)
        segment = known
        if not (segment and read_before):
            segment = FollowedSegment(
                reading.uid, self._owner(key, reading), reading.header.published
            )
        try:
            segment.reader.update(reading.data, reading.header, reading.began, alive=reading.alive)
        finally:
            records[reading.uid] += segment.reader.records
        if known is None and self._may_have_been_served(key, reading):
            segment.counted = {name: dict(e.counts) for name, e in segment.reader.entries.items()}
        elif known and known is not segment:
            self._totals.fold(known)
            segment.owner, segment.counted = known.owner, known.counted
        if known is None or known.missing_since is not None:
            self.segments[key], segment.missing_since = segment, None
            self._totals.unsaved = True
        was_alive, segment.alive = segment.alive, reading.alive
        segment.job, segment.sampled = reading.header.job, reading.header.sampled
        taken = self._totals.take(segment, now)
        if self._jobs:
            self._jobs.take(segment, now)
        if reading.alive:
            self._totals.gaps.note_process_limits(segment)
            if reading.header.incomplete:
                self._totals.gaps.note_unable(segment)
        elif reading.header.incomplete and (was_alive or known is None):
            self._totals.count_drop(segment, "no_room", now)
        return taken

    def _may_have_been_served(self, key: str, reading: SegmentContent) -> bool:
        """Whether an exporter may already have counted this segment.

        If so, only its growth from now on counts, because adding part of an old total again would
        look like a spike.
        """
        if not self._folder.hold_dead:
            return False
        published = reading.header.published
        # A live writer is taken for dead if it loses its lock, for example by closing every
        # descriptor.
        folded = reading.header.moved and self.folded.may_include(key, published)
        if self.expected is not None:
            return folded and key not in self.expected
        unread = not reading.header.moved and published < self._started - _TIME_TO_PUBLISH
        return folded or unread or published < reading.began - RETENTION

    def _owner(self, key: str, reading: SegmentContent) -> str:
        if self.expected and key in self.expected:
            return self.expected[key].owner
        return (self._trust_owner and reading.header.owner) or _user_name(reading.uid)

    def _may_remove(self, key: str) -> bool:
        return self.expected is None and key not in self._unremovable

    def _remove_dead(self, save: Callable[[], None]) -> None:
        if self._dead:
            save()
            for key, reading in self._dead.items():
                if self._folder.remove(reading.name):
                    self._fold(key)
                # It is another user's file in a folder that we do not own, so we keep following it.
                else:
                    self._unremovable.add(key)
            self._let_go()

    def _fold(self, key: str) -> None:
        segment = self.segments.pop(key)
        self._totals.fold(segment)
        self.folded.recent[key] = segment.published
        self.folded.keep_only(_REMEMBERED)

    def _let_go(self) -> None:
        while self._dead:
            held = self._dead.popitem()[1].held
            if held is not None:
                os.close(held)

    def _note_missing(self, seen: set[str], now: float) -> None:
        """Keeps missing segments for a while, since a writer replaces a file that was deleted."""
        kept: Counter[int] = Counter()
        records: Counter[int] = Counter()
        for key in [key for key in self.segments if key not in seen]:
            segment = self.segments[key]
            if segment.missing_since is None:
                segment.missing_since = now
                self._totals.unsaved = True
            # Missing segments count towards the user's limits. Otherwise a user could get around
            # the limits by deleting files.
            kept[segment.uid] += 1
            records[segment.uid] += segment.reader.records
            if (
                now - segment.missing_since > RETENTION
                or kept[segment.uid] > files.MAX_PER_USER
                or records[segment.uid] > MAX_RECORDS_PER_USER
            ):
                self._fold(key)
                self._unremovable.discard(key)


_user_name = functools.lru_cache(maxsize=4096)(user_name)
