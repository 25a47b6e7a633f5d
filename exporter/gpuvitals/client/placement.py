"""Keeps the process's segment in the folder, whatever happens to the folder."""

import os

from gpuvitals.client.log import warn_once
from gpuvitals.folders import segment_dir
from gpuvitals.segment import exporter_file, files
from gpuvitals.segment.backing import name_prefix
from gpuvitals.segment.writer import Writer

_CROWDED = 1024
"""If this many of our files are in the folder, the exporter is not removing them."""
_CHECKS_BEFORE_REMAKING = 3
"""If the folder is gone, give the exporter time to create it, since it should be the owner."""


class Placement:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._folder = ""
        self._failures = 0

    def start(self, *, announce: bool) -> None:
        try:
            self._folder = str(segment_dir())
            files.make_shared_folder(self._folder)
            names = os.listdir(self._folder)
            read = any(each.running for each in exporter_file.find_all(self._folder, names))
            prefix = name_prefix(self._writer.owner)
            ours = [n for n in names if n.startswith(prefix) and n.endswith(files.SUFFIX)]
            # Reusing a dead writer's file keeps its counts, and stops the folder from growing
            # without limit.
            reuse = not read or len(ours) >= _CROWDED
            if not (reuse and self._writer.adopt([os.path.join(self._folder, n) for n in ours])):
                self._publish(names)
        except OSError as error:
            files.raise_if_not_ours(error)
            self._report(error.strerror)
            return
        if announce and not read:
            warn_once(
                "no exporter",
                "no exporter reads %s yet. Start `gpuvitals serve`, or set GPUVITALS_DIR to the"
                " folder that it reads",
                self._folder,
            )

    def is_sound(self) -> bool:
        return self._has_file() and not self._writer.overflow

    def repair(self) -> None:
        if self._has_file():
            try:
                self._writer.catch_up()
            except OSError as error:
                self._report(error.strerror)
            return
        if self._writer.backing:
            self._writer.withdraw()
            self._report("the segment was removed")
        try:
            if self._failures >= _CHECKS_BEFORE_REMAKING:
                files.make_shared_folder(self._folder)
            self._publish(os.listdir(self._folder))
            self._failures = 0
        except OSError as error:
            self._failures += 1
            self._report(error.strerror)

    def _has_file(self) -> bool:
        backing = self._writer.backing
        return backing is not None and backing.is_in_place()

    def _publish(self, names: list[str]) -> None:
        limit = files.MAX_PER_USER
        if len(names) >= limit and sum(map(self._is_ours, names)) >= limit:
            raise OSError(0, f"this user has reached the limit of {limit} segments")
        self._writer.publish(self._folder)

    def _is_ours(self, name: str) -> bool:
        try:
            return os.lstat(os.path.join(self._folder, name)).st_uid == os.geteuid()
        except OSError:
            return False

    def _report(self, cause: str | None) -> None:
        warn_once(
            "folder",
            "cannot write to %s (%s). Counting goes on in memory, and is written once it can be",
            self._folder,
            cause,
        )
