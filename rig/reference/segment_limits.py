"""The limits on what one process, one owner and one user may report."""

from gpuvitals.client.queue_metrics import MAX_POLLED
from gpuvitals.client.spans import MAX_SPANS
from gpuvitals.segment import code, files, item_ring, layout, subjects
from gpuvitals.sources.pipelines.folder import MAX_BYTES_PER_USER
from gpuvitals.sources.pipelines.follower import MAX_RECORDS_PER_USER
from gpuvitals.sources.pipelines.jobs import MOST_JOBS
from gpuvitals.sources.pipelines.limits import OWNERS_PER_USER
from gpuvitals.sources.pipelines.ranks import MOST_RANKS

_HEAD = """\
# Segment limits

[Segments](../segments.md#limits) says what happens at a limit.

| | Process | Owner | User |
|---|--:|--:|--:|
"""
_KINDS = {
    subjects.PIPELINE: "Pipelines",
    subjects.STAGE: "Stages",
    subjects.QUEUE: "Queues",
    subjects.PROGRAM: "Programs",
    subjects.POOL: "Memory pools",
    subjects.LOADER: "Loaders",
    subjects.ROUTE: "Routes",
    subjects.STAGE_GPU: "Links from a stage to a GPU",
}


def render() -> str:
    limits = {name: subjects.KINDS[kind].limit for kind, name in _KINDS.items()}
    rows: dict[str, tuple[int, int, int]] = {
        **{name: (most, most, most * OWNERS_PER_USER) for name, most in limits.items()},
        "Characters in a name": (layout.MAX_LABEL_LENGTH, 0, 0),
        "Watched queues": (MAX_POLLED, 0, 0),
        "Unfinished items shown for a stage, or waits at one end of a queue": (MAX_SPANS, 0, 0),
        "Rows of the stack sampler": (code.MOST_ROWS, 0, 0),
        "Slow items, in KiB": (sum(item_ring.PAGE_BYTES) >> 10, 0, 0),
        "Jobs that are judged apart": (0, MOST_JOBS, 0),
        "Ranks": (0, 0, MOST_RANKS),
        "Segments": (1, 0, files.MAX_PER_USER),
        "Size, in MiB": (layout.MAX_BYTES >> 20, 0, MAX_BYTES_PER_USER >> 20),
        "Records": (layout.MAX_RECORDS, 0, MAX_RECORDS_PER_USER),
    }
    return _HEAD + "".join(
        f"| {name} | {' | '.join(f'{most:,}' if most else '' for most in row)} |\n"
        for name, row in rows.items()
    )
