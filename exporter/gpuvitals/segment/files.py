"""Segment files, and the lock that tells whether their writer lives.

It is an open-file-description lock. It ends with its process in any container, and only someone
who may write a file can take the write lock, so no other user can pass for its writer.

A writer makes its file under a name that ends in `.new`, and renames it to `.seg` once it is
complete. It reserves space before it uses it. It holds the write lock for as long as it lives, and
counts as dead once that lock is free. The exporter reads with `pread` and never maps a segment. It
holds a read lock on a dead writer's file while it adds that file's counts to the saved totals.
"""

import fcntl
import os
import stat

from gpuvitals import file_locks

SUFFIX = ".seg"
DRAFT_SUFFIX = ".new"
MAX_PER_USER = 4096

_READ_LOCK = file_locks.request(fcntl.F_RDLCK)
_WRITE_LOCK = file_locks.request(fcntl.F_WRLCK)


def open_existing(path: str, access: int = os.O_RDONLY) -> int:
    """Opens an untrusted path, without following a link or blocking on a FIFO or a lease."""
    return os.open(path, access | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)


def create_locked(path: str) -> int:
    """A new file that all may read, locked before anyone else can open it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _WRITE_LOCK)
        os.fchmod(descriptor, 0o644)
    except OSError:
        os.close(descriptor)
        os.unlink(path)
        raise
    return descriptor


def try_lock(descriptor: int, *, write: bool) -> bool:
    """False if a writer holds the file. Either lock keeps new writers off it."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _WRITE_LOCK if write else _READ_LOCK)
    except (BlockingIOError, PermissionError):
        return False
    return True


def has_writer(descriptor: int) -> bool:
    return file_locks.conflicts(descriptor, fcntl.F_OFD_GETLK, _READ_LOCK)


def make_shared_folder(folder: str) -> None:
    """Open to all, and sticky: anyone may add a segment, and nobody may remove another's."""
    try:
        os.mkdir(folder)
    except FileExistsError:
        return
    os.chmod(folder, 0o1777)


def keeps_users_apart(folder: os.stat_result) -> bool:
    others_can_write = folder.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    sticky = folder.st_mode & stat.S_ISVTX
    return folder.st_uid in (0, os.geteuid()) and bool(sticky or not others_can_write)


def raise_if_not_ours(error: OSError) -> None:
    """Re-raises an error that came from the program's signal handler and not from our call.

    A handler's `TimeoutError` is an `OSError` too, but it has no errno.
    """
    if error.errno is None:
        raise error
