"""Reads the files of the segment folder, where any local user can put anything."""

import contextlib
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gpuvitals.segment import exporter_file, files, layout
from gpuvitals.segment.layout import Header, Unreadable
from gpuvitals.sources.pipelines.pipeline_totals import Warn

MAX_BYTES_PER_USER = 256 << 20
REASONS = (
    *("garbage", "truncated", "too_large", "newer_version"),
    *("not_a_file", "unreadable", "duplicate", "over_limit"),
)
_FIRST_READ = 16 << 10
_DRAFT = re.compile(r"\d+-[0-9a-f]{8}-[0-9a-f]{16}" + re.escape(files.DRAFT_SUFFIX))
"""The pattern is exact, so that we delete nothing from a folder that was chosen by mistake."""
_DRAFT_SECONDS = 60


class SegmentContent(NamedTuple):
    name: str
    uid: int
    header: Header
    data: bytes
    began: float
    alive: bool
    held: int | None
    """A dead writer's file, locked so that no new writer takes it over. The caller closes it."""


class Folder:
    def __init__(
        self,
        path: str,
        warn: Warn,
        *,
        hold_dead: bool,
        only_uid: int | None,
        only_job: str | None = None,
    ) -> None:
        self.path = path
        self.skipped = dict.fromkeys(REASONS, 0)
        self._warn = warn
        self.hold_dead = hold_dead
        self._only_uid = only_uid
        self._only_job = only_job
        self._skipping: dict[str, str] = {}
        self._read_before: set[str] = set()

    def names(self) -> list[str]:
        try:
            return os.listdir(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def is_full(self) -> bool:
        try:
            space = os.statvfs(self.path)
        except OSError:
            return False
        # A file system with no limit gives 0 for its size.
        return bool(
            (space.f_blocks and not space.f_bavail) or (space.f_files and not space.f_favail)
        )

    def readings(self, names: list[str]) -> Iterator[SegmentContent]:
        """Files that were read before come first, so that new ones cannot push them out."""
        if self._skipping:
            self._skipping = {n: self._skipping[n] for n in names if n in self._skipping}
        before, self._read_before = self._read_before, set()
        counts: Counter[int] = Counter()
        sizes: Counter[int] = Counter()
        for name in sorted(names, key=lambda name: name not in before):
            if _DRAFT.fullmatch(name):
                self._clear_draft(name)
            elif not exporter_file.is_exporter_file(name):
                try:
                    reading = self._read(name, counts, sizes)
                except Unreadable as error:
                    self.skip(name, error.reason)
                else:
                    if reading:
                        self._read_before.add(name)
                        yield reading

    def skip(self, name: str, reason: str) -> None:
        """Each file counts once, and each reason is logged once."""
        self._read_before.discard(name)
        if name not in self._skipping:
            self._skipping[name] = reason
            self.skipped[reason] += 1
            if self.skipped[reason] == 1:
                path = os.path.join(self.path, name)
                self._warn("a file in the segment folder is skipped", file=path, reason=reason)

    def remove(self, name: str) -> bool:
        try:
            os.unlink(os.path.join(self.path, name))
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return True

    def _read(self, name: str, counts: Counter[int], sizes: Counter[int]) -> SegmentContent | None:
        path = os.path.join(self.path, name)
        try:
            descriptor = files.open_existing(path)
        except FileNotFoundError:
            return None
        except OSError:
            raise Unreadable("unreadable" if _is_file(path) else "not_a_file") from None
        held = None
        try:
            status = os.fstat(descriptor)
            uid = status.st_uid
            if self._only_uid not in (None, uid):
                return None
            # A second link would let another user bring a segment back after it was folded in.
            if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                raise Unreadable("not_a_file")
            if status.st_size > layout.MAX_BYTES:
                raise Unreadable("too_large")
            counts[uid] += 1
            if counts[uid] > files.MAX_PER_USER or sizes[uid] > MAX_BYTES_PER_USER:
                raise Unreadable("over_limit")
            # Check for the writer before reading, so that a dead writer's data is known to be
            # final.
            if self.hold_dead:
                alive = not files.try_lock(descriptor, write=False)
            else:
                alive = files.has_writer(descriptor)
            began = time.monotonic()
            data = os.pread(descriptor, _FIRST_READ, 0)
            header = layout.parse_header(data)
            if self._only_job not in (None, header.job):
                return None
            if header.used > len(data):
                data = os.pread(descriptor, header.used, 0)
            sizes[uid] += len(data)
            held = descriptor if self.hold_dead and not alive else None
            return SegmentContent(name, uid, header, data, began, alive, held)
        except OSError:
            raise Unreadable("unreadable") from None
        finally:
            if held is None:
                os.close(descriptor)

    def _clear_draft(self, name: str) -> None:
        """Removes the draft that a writer leaves if it is killed while it creates its file."""
        path = os.path.join(self.path, name)
        with contextlib.suppress(OSError):
            if self.hold_dead and time.time() - os.lstat(path).st_mtime > _DRAFT_SECONDS:
                os.unlink(path)


def _is_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)
