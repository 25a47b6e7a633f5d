"""The writer's side of a segment file: making one, taking one over, growing it."""

import contextlib
import mmap
import os
import stat
import zlib
from collections.abc import Iterator
from typing import Self

from gpuvitals.segment import files, layout

_GROWTH = 4096
_MAX_ADOPTED_BYTES = layout.MAX_BYTES // 16


class Backing:
    """A locked file and its mapping, which spans the largest size so that it never has to move."""

    def __init__(self, path: str, descriptor: int) -> None:
        self.path = path
        self._descriptor = descriptor
        status = os.fstat(descriptor)
        self._inode = (status.st_dev, status.st_ino)
        self._size = status.st_size
        # Map a second descriptor. A mapping of the locked one would keep the lock alive in every
        # forked child.
        mapped = files.open_existing(path, os.O_RDWR)
        try:
            os.ftruncate(mapped, layout.MAX_BYTES)  # Python refuses to map past the end of a file.
            try:
                self.memory = mmap.mmap(mapped, layout.MAX_BYTES)
            finally:
                os.ftruncate(mapped, self._size)
        finally:
            os.close(mapped)

    @classmethod
    def create(cls, folder: str, owner: str, content: bytes) -> Self:
        """Creates the file as a draft, and renames it only once it is complete."""
        stem = os.path.join(folder, name_prefix(owner) + os.urandom(8).hex())
        draft = stem + files.DRAFT_SUFFIX
        descriptor = files.create_locked(draft)
        try:
            backing = cls(draft, descriptor)
            backing.reserve(len(content))
            backing.memory[: len(content)] = content
            backing.path = stem + files.SUFFIX
            os.rename(draft, backing.path)
        except BaseException:
            os.close(descriptor)
            with contextlib.suppress(OSError):
                os.unlink(draft)
            raise
        return backing

    @classmethod
    def orphans(cls, paths: list[str]) -> Iterator[tuple[Self, bytes]]:
        """Our user's files whose writer has died, each locked, with its content."""
        for path in paths:
            try:
                descriptor = files.open_existing(path, os.O_RDWR)
            except OSError as error:
                files.raise_if_not_ours(error)
                continue
            try:
                if files.try_lock(descriptor, write=True) and _is_adoptable(os.fstat(descriptor)):
                    found = cls(path, descriptor), os.pread(descriptor, _MAX_ADOPTED_BYTES, 0)
                else:
                    found = None
            except OSError as error:
                files.raise_if_not_ours(error)
                found = None
            if found:
                yield found
            else:
                os.close(descriptor)

    def reserve(self, size: int) -> None:
        """Allocates the space now, because writing to a page that has no room raises SIGBUS."""
        if size > self._size:
            if not self.is_in_place():
                raise FileNotFoundError(0, "its file was removed")
            size += -size % _GROWTH
            os.posix_fallocate(self._descriptor, self._size, size - self._size)
            self._size = size

    def is_in_place(self) -> bool:
        try:
            status = os.stat(self.path)
        except OSError as error:
            files.raise_if_not_ours(error)
            return False
        return (status.st_dev, status.st_ino) == self._inode and self._holds_descriptor()

    def close(self) -> None:
        if self._holds_descriptor():
            os.close(self._descriptor)
        else:
            _never_free(self.memory)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self.path)
        self.close()

    def _holds_descriptor(self) -> bool:
        """Whether the descriptor is still ours.

        A program that daemonises closes every descriptor, and may then get the same number for a
        file of its own.
        """
        try:
            status = os.fstat(self._descriptor)
        except OSError as error:
            files.raise_if_not_ours(error)
            return False
        return (status.st_dev, status.st_ino) == self._inode


def name_prefix(owner: str) -> str:
    return f"{os.geteuid()}-{zlib.crc32(owner.encode(errors='replace')):08x}-"


def _never_free(memory: mmap.mmap) -> None:
    """Leaks the mapping on purpose.

    Freeing it would close its descriptor, whose number may now belong to the application.
    """
    with contextlib.suppress(ImportError):
        import ctypes

        # A reference in a list would not do, because Python clears it at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))


def _is_adoptable(status: os.stat_result) -> bool:
    # If the file has no link left, the exporter has folded it in since we opened it.
    ours = stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid()
    return ours and status.st_nlink == 1 and status.st_size <= _MAX_ADOPTED_BYTES
