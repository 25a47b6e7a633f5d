"""The exporter's lock on the segment folder. Only its holder may fold in dead writers' segments."""

import contextlib
import os

from gpuvitals.segment import exporter_file, files
from gpuvitals.settings import SetupError


class FolderLock:
    """The lock file gets a random name at every start, so that nobody can create it beforehand."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.name = ""
        self.predecessors: list[str] = []
        """The files of exporters that held this folder before."""
        self._descriptor = -1

    def take(self) -> None:
        """Locks the folder with a new file, even if we already hold it. Raises SetupError."""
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
            # We lock first and look for others second, so two exporters that start together cannot
            # both succeed.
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
        """Call this only after the saved totals name our file, so that a kill loses no totals."""
        while self.predecessors:
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(self.folder, self.predecessors.pop()))

    def publish(self, payload: bytes) -> None:
        # If the folder is full, clients keep the old readings and can see their age.
        with contextlib.suppress(OSError):
            os.pwrite(self._descriptor, exporter_file.frame(payload), 0)

    def close(self) -> None:
        """The file stays: it tells the next exporter that these segments have been counted."""
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1
