"""Format 1 of the journal, and all the SQL that reads or writes it.

The format's number is in SQLite's `user_version`.
"""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields

from gpuvitals.diagnosis.report import Incident
from gpuvitals.settings import JournalLimits
from gpuvitals.sources.journal.entries import Event, EventKind, Priority, StoredIncident

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"gpuv")
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    CREATE TABLE incidents (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, priority INTEGER NOT NULL, ended REAL,
        alert TEXT NOT NULL, uuid TEXT, boot_id TEXT NOT NULL, may_reopen INTEGER NOT NULL,
        incident TEXT NOT NULL, evidence BLOB NOT NULL
    );
    CREATE TABLE events (
        key TEXT PRIMARY KEY, time REAL NOT NULL, priority INTEGER NOT NULL,
        uuid TEXT NOT NULL, kind TEXT NOT NULL, facts TEXT NOT NULL
    );
    CREATE INDEX incidents_by_age ON incidents (priority, time);
    CREATE INDEX events_by_age ON events (priority, time);
    CREATE INDEX events_by_kind ON events (kind, uuid, time);
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
_TABLES = ("incidents", "events")
_INCIDENT_KEYS = frozenset(field.name for field in fields(Incident))


class Unusable(sqlite3.DatabaseError):
    """The file is damaged, of a newer version, or no journal."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Filter:
    """Which incidents to read. The newest come first."""

    limit: int
    id: int | None = None
    before: int | None = None
    """An id."""
    since: float | None = None
    """Those that had not ended by then."""
    alert: str | None = None
    uuid: str | None = None
    hardware: bool | None = None
    gpu_faults_only: bool = False
    open_only: bool = False
    with_evidence: bool = False


def has_tables(database: sqlite3.Connection) -> bool:
    """False for an empty database. Raises `Unusable` for one that is not ours to use."""
    if not _number(database, "SELECT count(*) FROM sqlite_master"):
        return False
    if _number(database, "PRAGMA application_id") != _APPLICATION_ID:
        raise Unusable("it is a database of another program")
    if (version := _number(database, "PRAGMA user_version")) != VERSION:
        raise Unusable(f"its format is {version}, and this gpuvitals reads format {VERSION}")
    return True


def create(database: sqlite3.Connection) -> None:
    database.executescript(_SCHEMA)


def check(database: sqlite3.Connection) -> None:
    """Reads all of it but the evidence, which is checked by its own checksum when it is used."""
    if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise Unusable("it fails SQLite's check")
    for (text,) in database.execute("SELECT CAST(incident AS BLOB) FROM incidents"):
        _incident(text)
    for (text,) in database.execute("SELECT CAST(facts AS BLOB) FROM events"):
        _facts(text)


def add(
    database: sqlite3.Connection, incidents: Iterable[StoredIncident], events: Iterable[Event]
) -> None:
    for each in incidents:
        it = each.incident
        database.execute(
            "REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(it.id, it.last_seen, each.priority, it.ended, it.alert, it.uuid),
                *(each.boot_id, each.may_reopen, json.dumps(asdict(it)), each.evidence),
            ),
        )
    database.executemany(
        "REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?)",
        ((e.key, e.time, e.priority, e.uuid, e.kind, json.dumps(e.facts)) for e in events),
    )


def copy(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    for table in _TABLES:
        for row in source.execute(f"SELECT * FROM {table}"):
            target.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def clear(database: sqlite3.Connection) -> None:
    for table in _TABLES:
        database.execute(f"DELETE FROM {table}")


def prune(database: sqlite3.Connection, limits: JournalLimits, ages_from: float) -> None:
    """Removes what is too old, and then the oldest of the lowest priority until the rest fits."""
    for priority in Priority:
        age = limits.age if priority is Priority.SOFTWARE else max(limits.age, limits.hardware_age)
        for table in _TABLES:
            database.execute(
                f"DELETE FROM {table} WHERE priority = ? AND time < ?", (priority, ages_from - age)
            )
    rows = " UNION ALL ".join(f"SELECT priority, time, '{t}', rowid FROM {t}" for t in _TABLES)
    while _bytes_used(database) > limits.size:
        first = database.execute(f"{rows} ORDER BY priority, time LIMIT 1").fetchone()
        if first is None:
            return
        database.execute(f"DELETE FROM {first[2]} WHERE rowid = ?", (first[3],))


def latest_time(database: sqlite3.Connection) -> list[float]:
    """One for each table that has entries."""
    times = (database.execute(f"SELECT max(time) FROM {table}").fetchone()[0] for table in _TABLES)
    return [time for time in times if time is not None]


def incidents(database: sqlite3.Connection, wanted: Filter) -> list[StoredIncident]:
    conditions = {
        "id = ?": wanted.id,
        "id < ?": wanted.before,
        "(ended IS NULL OR ended >= ?)": wanted.since,
        "alert = ?": wanted.alert,
        "uuid = ?": wanted.uuid,
        f"(priority > {Priority.SOFTWARE}) = ?": wanted.hardware,
        "(ended IS NULL) = ?": wanted.open_only or None,
        "priority = ?": Priority.GPU_FAULT if wanted.gpu_faults_only else None,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    evidence = "evidence" if wanted.with_evidence else "x''"
    rows = database.execute(
        f"SELECT CAST(incident AS BLOB), {evidence}, boot_id, may_reopen FROM incidents "
        f"WHERE {' AND '.join(given) or 1} ORDER BY id DESC LIMIT ?",
        (*given.values(), wanted.limit),
    )
    return [
        StoredIncident(incident=_incident(text), evidence=blob, boot_id=boot, may_reopen=bool(may))
        for text, blob, boot, may in rows
    ]


def events(
    database: sqlite3.Connection, kind: EventKind, uuid: str | None, limit: int
) -> list[Event]:
    """The newest, and of a flood of applications' Xids only what there is then room for."""
    rows = database.execute(
        "SELECT key, uuid, time, priority, CAST(facts AS BLOB) FROM events "
        "WHERE kind = :kind AND (:uuid IS NULL OR uuid = :uuid) "
        "ORDER BY priority DESC, time DESC LIMIT :limit",
        {"kind": kind, "uuid": uuid, "limit": limit},
    )
    return [
        Event(key, gpu, kind, time, _facts(text), priority)
        for key, gpu, time, priority, text in rows
    ]


def _incident(text: bytes) -> Incident:
    stored = _facts(text)
    try:
        # A later release may add keys within this format.
        return Incident(**{key: stored[key] for key in _INCIDENT_KEYS & stored.keys()})  # type: ignore[arg-type]
    except TypeError as error:
        raise Unusable("an incident in it is damaged") from error


def _facts(text: bytes) -> dict[str, object]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise Unusable("an entry in it is damaged") from error


def _bytes_used(database: sqlite3.Connection) -> int:
    pages = _number(database, "PRAGMA page_count") - _number(database, "PRAGMA freelist_count")
    return pages * _number(database, "PRAGMA page_size")


def _number(database: sqlite3.Connection, query: str) -> int:
    return int(database.execute(query).fetchone()[0])
