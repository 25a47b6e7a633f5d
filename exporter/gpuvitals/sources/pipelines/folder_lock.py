"""The exporter's hold on the segment folder: only the one that has it may fold writers in."""

import contextlib
import os

from gpuvitals.segment import exporter_file, files
from gpuvitals.settings import SetupError


class FolderLock:
    """Its file has a new name at every start, so nobody can take the name beforehand."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.name = ""
        self.predecessors: list[str] = []
        """The files of exporters that held this folder before."""
        self._descriptor = -1

    def take(self) -> None:
        """Take the folder, anew if we had it. Raises SetupError."""
        name = f"{exporter_file.PREFIX}{os.urandom(12).hex()}{exporter_file.SUFFIX}"
        path = os.path.join(self.folder, name)
        try:
            os.makedirs(os.path.dirname(self.folder) or os.curdir, exist_ok=True)
            files.make_shared_folder(self.folder)
            descriptor = files.create_locked(path)
        except OSError as error:
            message = f"cannot write to the segment folder {self.folder}: {error.strerror}"
            raise SetupError(message) from error
        try:
            # Locked first and checked second, so that of two that start together neither wins.
            found = exporter_file.find_all(self.folder, os.listdir(self.folder))
            others = [each for each in found if each.trusted and each.name != name]
            if any(each.running and each.name != self.name for each in others):
                raise SetupError(
                    f"another exporter reads the segment folder {self.folder}:"
                    " stop it, or choose another with --pipeline.dir"
                )
        except BaseException:
            os.close(descriptor)
            os.unlink(path)
            raise
        self.close()
        self.name, self._descriptor = name, descriptor
        self.predecessors = [each.name for each in others]

    def remove_predecessors(self) -> None:
        """Only once the saved totals name our file, so that a kill in between loses nothing."""
        while self.predecessors:
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(self.folder, self.predecessors.pop()))

    def publish(self, payload: bytes) -> None:
        with contextlib.suppress(OSError):  # A full folder: readers see the old readings age.
            os.pwrite(self._descriptor, exporter_file.frame(payload), 0)

    def close(self) -> None:
        """The file stays: it tells the next exporter that these segments have been counted."""
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1
