"""The kinds of subject and the meaning of each cell.

The numbers are stored, so never change one.
"""

from typing import NamedTuple

PIPELINE, STAGE, STAGE_GPU, QUEUE, PROGRAM, POOL, SETTING, DROPS, LOADER, ROUTE = range(1, 11)
PROCESS = 11
"""The subject of the sampler's rows, slow items and rank. It has no labels, and is no series."""


class Kind(NamedTuple):
    identity: tuple[str, ...]
    """The labels that tell one series from another."""
    details: tuple[str, ...] = ()
    """Further labels, which only the subject of a record of gauges has."""
    limit: int = 1000
    """How many of them one process, and one owner, may have."""


KINDS = {
    PIPELINE: Kind(("pipeline", "variant")),
    STAGE: Kind(("pipeline", "variant", "stage"), ("program", "role")),
    STAGE_GPU: Kind(("pipeline", "variant", "stage", "uuid", "mig_uuid"), limit=10_000),
    QUEUE: Kind(("pipeline", "variant", "queue"), ("producer", "consumer", "scope")),
    PROGRAM: Kind(("program",)),
    POOL: Kind(("program", "framework", "uuid", "mig_uuid")),
    SETTING: Kind(("program", "setting")),
    DROPS: Kind(("reason",)),
    LOADER: Kind(("pipeline", "variant", "loader")),
    ROUTE: Kind(("pipeline", "variant", "method", "route")),
}

FIRST_TOTAL = 1 << 15
"""Indexes below this one are buckets, and the rest are totals. No float's bucket is this high."""

# Pipelines and stages
SUM, OVER_P95, OVER_P99, ERRORS, BUSY, CPU, CORE_WAIT, OFF_CPU = range(FIRST_TOTAL, FIRST_TOTAL + 8)
P95, P99, WORKERS, STAGE_STATE = range(4)
IN_USE, STANDBY, THREADS_ENDED = range(3)
"""The values of STAGE_STATE. An exporter that knows only the first two reads the last as IN_USE."""

# Queues
PUT_BLOCKED, GET_BLOCKED = range(FIRST_TOTAL, FIRST_TOTAL + 2)
DEPTH, PEAK, CAPACITY, READ_AT = range(4)
PRIVATE, SHARED, WATCHED = "private", "shared", "watched"

# Programs
PROGRAM_CPU, VOLUNTARY, INVOLUNTARY, THROTTLED = range(FIRST_TOTAL, FIRST_TOTAL + 4)
RESIDENT, GIL_TAKEN, CORE_DUMPS, CGROUP, CGROUP_CORES, CGROUP_THROTTLED = range(6)
AFFINITY = range(8, 40)
CORES_PER_CELL = 32

# Memory pools
RETRIES, OOMS = range(FIRST_TOTAL, FIRST_TOTAL + 2)
ALLOCATED, RESERVED, ACTIVE, INACTIVE_SPLIT, FREE, LARGEST_BLOCK, FRAGMENTATION = range(7)
COUNTS_RETRIES, COUNTS_OOMS = 7, 8

# Drops
DROPPED = FIRST_TOTAL

# Loaders
BATCHES, LOADER_WAIT, FIRST_WAIT, LOADER_STEP = range(FIRST_TOTAL, FIRST_TOTAL + 4)
LOADER_WORKERS, LOADER_LENGTH, TRAINS = range(3)

# Routes
REQUESTS, FAILURES, REQUEST_SECONDS = range(FIRST_TOTAL, FIRST_TOTAL + 3)

GAUGE_COUNTS = {PIPELINE: 2, STAGE: 4, QUEUE: 4, PROGRAM: AFFINITY.stop, POOL: 9, LOADER: 3}
