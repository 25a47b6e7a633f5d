"""The source that reads applications' segments."""

import os

import structlog

from gpuvitals.catalog import pipelines
from gpuvitals.folders import write_atomically
from gpuvitals.segment import files
from gpuvitals.settings import Settings, SetupError
from gpuvitals.sources.files import read_text
from gpuvitals.sources.pipelines import gpu_payload, saved
from gpuvitals.sources.pipelines.folder import Folder
from gpuvitals.sources.pipelines.folder_lock import FolderLock
from gpuvitals.sources.pipelines.follower import Follower
from gpuvitals.sources.pipelines.jobs import Jobs
from gpuvitals.sources.pipelines.pipeline_totals import PipelineTotals
from gpuvitals.sources.pipelines.series import SeriesWriter
from gpuvitals.sources.source import Draft

log = structlog.get_logger()


class PipelineSource:
    """With `read_only` it takes no lock, saves nothing and removes nothing.

    Its totals then lack the writers that an exporter had folded in before it looked.
    """

    collector = "pipelines"

    def __init__(
        self, settings: Settings, read_only: bool = False, only_job: str | None = None
    ) -> None:
        path = str(settings.pipeline_dir)
        self._settings = settings
        self._state_path = settings.state_dir / saved.FILE_NAME
        self._folder = Folder(
            path, log.warning, hold_dead=not read_only, only_uid=None, only_job=only_job
        )
        self._totals = PipelineTotals(log.warning)
        self._jobs = Jobs(settings.classic_buckets, stacks="stacks" in settings.collectors)
        self._follower = Follower(
            self._folder, self._totals, trust_owner=settings.trust_owner, jobs=self._jobs
        )
        self._series = SeriesWriter(self._totals, settings.classic_buckets)
        self._folder_lock = None if read_only else FolderLock(path)
        self._boot = _boot_id()
        self._totals_lost = self._cannot_save = False
        if self._folder_lock:
            self._folder_lock.take()
            self._restore(self._folder_lock)
            if not files.keeps_users_apart(os.stat(path)):
                log.warning(
                    "users can erase each other's segments: make the folder sticky, and have"
                    " root or the exporter's user own it",
                    folder=path,
                )

    def read(self, draft: Draft) -> None:
        names = self._folder.names()
        if self._folder_lock:
            if self._folder_lock.name not in names:
                self._folder_lock.take()
                log.warning("the segment folder was emptied or removed", folder=self._folder.path)
                self._totals.unsaved = True
            self._folder_lock.publish(gpu_payload.encode(draft, self._settings.interval))
        self._follower.refresh(names, draft.monotonic, self._save)
        if self._follower.expected is not None:
            self._reconcile(self._follower.expected, draft.monotonic)
        self._totals.expire(draft.monotonic)
        self._note_full_folder(draft)
        self._series.write(draft)
        self._jobs.write(draft, self._totals.series)
        # Save before the snapshot is served, so that a scraper never sees a total that would be
        # lost in a restart.
        if self._totals.unsaved:
            self._save()
        draft.set(pipelines.SEGMENTS, (), self._follower.present)
        draft.series[pipelines.SEGMENTS_SKIPPED] = {
            (reason,): count for reason, count in self._folder.skipped.items()
        }

    def close(self) -> None:
        if self._folder_lock:
            if self._follower.expected is None:
                self._save()
            else:  # We are stopping before the first refresh, so leave everything as we found it.
                self._folder.remove(self._folder_lock.name)
            self._folder_lock.close()

    def _restore(self, folder_lock: FolderLock) -> None:
        self._follower.expected = {}
        self._totals.unsaved = True
        self._totals_lost = bool(folder_lock.predecessors)
        try:
            state = saved.decode(self._state_path.read_bytes())
        except FileNotFoundError:
            return
        except (OSError, ValueError) as error:
            log.warning("the saved totals are not used", file=self._state_path, cause=error)
            return
        same = (state.boot, state.trust_owner) == (self._boot, self._settings.trust_owner)
        if same and state.exporter_file in folder_lock.predecessors:
            self._totals_lost = False
            self._follower.expected = state.segments
            self._follower.folded = state.folded or self._follower.folded
            for series in state.series:
                self._totals.insert(series)

    def _note_full_folder(self, draft: Draft) -> None:
        full = self._folder.is_full()
        draft.set(pipelines.SEGMENT_FOLDER_FULL, (), int(full))
        # A client of an earlier release removes its file when that cannot grow.
        for segment in self._follower.segments.values() if full else ():
            if segment.alive and segment.missing_since is not None:
                self._totals.gaps.note_unable(segment)

    def _reconcile(self, expected: dict[str, saved.SavedSegment], now: float) -> None:
        """After the first reading, restarts from zero any total that cannot continue exactly."""
        missing = {k: each for k, each in expected.items() if k not in self._follower.segments}
        for key, segment in missing.items():
            if segment.last_counts is None:
                self._follower.folded.recent[key] = now
            else:
                self._follower.await_return(key, segment, now)
        for owner in {each.owner for each in missing.values() if each.last_counts is None}:
            log.warning("segments were lost, so totals start from zero", owner=owner)
            self._totals.restart(owner)
        if self._totals_lost:
            log.info("there are no saved totals for these segments, so totals start from zero")
            self._totals.restart()
        self._totals.restart_negative()
        self._follower.expected = None

    def _save(self) -> None:
        if self._folder_lock is None:
            return
        state = saved.Saved(
            exporter_file=self._folder_lock.name,
            boot=self._boot,
            trust_owner=self._settings.trust_owner,
            series=list(self._totals.series.values()),
            segments=self._follower.to_save(),
            folded=self._follower.folded,
        )
        try:
            self._state_path.parent.mkdir(0o700, parents=True, exist_ok=True)
            write_atomically(self._state_path, saved.encode(state))
        except OSError as error:
            if not self._cannot_save:
                self._cannot_save = True
                log.warning("cannot save the totals", file=self._state_path, cause=error.strerror)
                self._disown_saved_totals(self._folder_lock)
        else:
            self._cannot_save = self._totals.unsaved = False
        self._folder_lock.remove_predecessors()

    def _disown_saved_totals(self, folder_lock: FolderLock) -> None:
        """Takes a new lock file, so that the next start ignores the stale saved totals."""
        try:
            folder_lock.take()
        except SetupError as error:
            log.warning("the next start may serve totals that have fallen", cause=error)


def _boot_id() -> str:
    return read_text("/proc/sys/kernel/random/boot_id")
