"""How many series a GPU, a stage and a node cost."""

from collections import Counter

from benchmarks.fleet.series import Series


def series_per_part(node: list[Series]) -> dict[str, float]:
    """The mean number of series for each GPU, stage and so on, and the node's total."""
    parts = Counter(map(_part, node))
    members = Counter(kind for kind, *_ in parts)
    totals: Counter[str] = Counter()
    for (kind, *_), count in parts.items():
        totals[kind] += count
    return {kind: totals[kind] / members[kind] for kind in sorted(members)} | {"node": len(node)}


def _part(series: Series) -> tuple[str | None, ...]:
    get = series.labels.get
    if get("stage"):
        return "stage", get("pipeline"), get("stage")
    if get("queue"):
        return "queue", get("pipeline"), get("queue")
    if get("pipeline"):
        return "pipeline", get("pipeline")
    if get("framework"):
        return "allocator", get("program"), get("uuid")
    if get("link"):
        return "NVLinks of a GPU", get("uuid")
    if get("gpu"):
        return "GPU", get("uuid")
    return ("host and exporter",)
