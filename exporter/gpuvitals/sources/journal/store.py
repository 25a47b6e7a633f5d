"""The journal's file, and what waits in memory while that cannot be written.

It is one SQLite file, open only while it is used. So it outlives kills and reboots, `gpuvitals
report` can read it with no exporter, and a full disk costs only history.
"""

import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import structlog

from gpuvitals.settings import JournalLimits
from gpuvitals.sources.journal import tables
from gpuvitals.sources.journal.entries import Event, StoredIncident

log = structlog.get_logger()
_T = TypeVar("_T")

FILE_NAME = "journal.sqlite3"
_MOST_UNSAVED_BYTES = 4 * 2**20
_LOCK_WAIT_SECONDS = 2
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
"""The last is what a missing table or column gives."""
_SIDE_FILES = ("-journal", "-wal", "-shm")


class NewFile(NamedTuple):
    set_aside: str | None
    """The new name of the unusable file that it replaces."""


class Store:
    """One thread adds and saves. Any thread may read, and sees the unsaved entries too.

    The file is open only while it is used, so one that is removed or replaced does no harm.
    """

    def __init__(self, state_dir: Path, limits: JournalLimits | None = None) -> None:
        self.path = state_dir / FILE_NAME
        self.write_error: str | None = None
        self._limits = limits or JournalLimits()
        self._checked = False
        self._replaced: str | None = None
        # The same tables as the file's, so that one query serves both.
        self._unsaved = sqlite3.connect(":memory:", check_same_thread=False)
        self._unsaved_lock = threading.Lock()
        tables.create(self._unsaved)

    def add(self, incidents: Iterable[StoredIncident], events: Iterable[Event]) -> None:
        limits = replace(self._limits, size=min(self._limits.size, _MOST_UNSAVED_BYTES))
        with self._unsaved_lock, self._unsaved:
            tables.add(self._unsaved, incidents, events)
            tables.prune(self._unsaved, limits, ages_from=0)

    def save(self, ages_from: float = 0) -> NewFile | None:
        """Says if it had to begin a new file. A failure is left in `write_error`.

        Entries are removed for their age only if `ages_from` gives the present time.
        """
        try:
            try:
                is_new = self._save(ages_from)
            except sqlite3.DatabaseError as error:
                if not _is_damage(error):
                    raise
                self._set_aside(error)
                is_new = self._save(ages_from)
        except (sqlite3.Error, OSError) as error:
            if not self.write_error:
                log.warning("cannot write the journal", path=str(self.path), error=_cause(error))
            self.write_error = _cause(error)
            return None
        if self.write_error:
            log.info("the journal is written again", path=str(self.path))
        self.write_error = None
        replaced, self._replaced = self._replaced, None
        return NewFile(replaced) if is_new else None

    def read(self, query: Callable[[sqlite3.Connection], list[_T]]) -> tuple[list[_T], str | None]:
        """The saved entries and then the unsaved ones, with why the first are missing."""
        # In this order, an entry that is being saved is found at least once.
        with self._unsaved_lock:
            unsaved = query(self._unsaved)
        try:
            self.path.stat()
            with closing(self._open()) as file:
                return (query(file) if tables.has_tables(file) else []) + unsaved, None
        except FileNotFoundError:
            return unsaved, None
        except (sqlite3.Error, OSError) as error:
            self._checked = self._checked and not _is_damage(error)
            return unsaved, _cause(error)

    def _save(self, ages_from: float) -> bool:
        with suppress(FileExistsError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        with closing(self._open()) as file:
            if is_new := not tables.has_tables(file):
                tables.create(file)
            elif not self._checked:
                tables.check(file)
            self._checked = True
            with file:
                file.execute("BEGIN IMMEDIATE")
                with self._unsaved_lock:
                    tables.copy(self._unsaved, file)
                tables.prune(file, self._limits, ages_from)
        with self._unsaved_lock, self._unsaved:
            tables.clear(self._unsaved)
        return is_new

    def _open(self) -> sqlite3.Connection:
        # Even a reader asks to write, since it may have to undo a write that a crash cut short.
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        return sqlite3.connect(address, _LOCK_WAIT_SECONDS, uri=True)

    def _set_aside(self, cause: sqlite3.DatabaseError) -> None:
        prefix = f"{self.path.name}.unread-{time.strftime('%Y%m%d', time.gmtime())}-"
        descriptor, kept = tempfile.mkstemp(dir=self.path.parent, prefix=prefix)
        os.close(descriptor)
        for suffix in (*_SIDE_FILES, ""):
            with suppress(FileNotFoundError):
                os.replace(f"{self.path}{suffix}", f"{kept}{suffix}")
        self._replaced = Path(kept).name
        log.warning("the journal is set aside", moved_to=kept, error=str(cause))


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)
    return isinstance(error, tables.Unusable) or code & 0xFF in _DAMAGE
