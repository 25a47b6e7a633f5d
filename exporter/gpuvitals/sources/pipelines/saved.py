"""The saved totals: the file in the state folder that lets counters go on after a restart.

The file is JSON, and has its own version, 1. A total is its series' `offset` plus what the listed
`segments` hold now, so the file changes only when writers or series come and go. All amounts are
integers: buckets count observations, and times and other totals are in units of 2^-40. The file is
replaced whole before a segment is removed. `beacon` and `boot` name the exporter's file and the
boot that it belongs to.

These keys are optional, and an exporter that does not know them ignores them:

- A series' `last_active` is when it was last in use. Without it, the time of its pipeline or
  program applies.
- `folded` has the last 256 segments that were folded in, so that a segment does not count twice if
  its writer was only taken for dead.
- `added_series` and a segment's `added_last_counts` continue `series` and `last_counts`, for
  loaders and routes.
"""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from gpuvitals.segment import subjects
from gpuvitals.segment.reader import Counts
from gpuvitals.sources.pipelines.folded import FoldedSegments
from gpuvitals.sources.pipelines.totals import Key, Series

FILE_NAME = "pipeline-totals.json"
VERSION = 1
_ADDED_KINDS = (subjects.LOADER, subjects.ROUTE)
"""These go under keys of their own, since an earlier release refuses a kind that is new to it."""


@dataclass(slots=True)
class SavedSegment:
    owner: str
    last_counts: list[tuple[Key, Counts]] | None = None
    """These are saved only for a segment whose file is gone or is about to be removed."""


@dataclass(slots=True, kw_only=True)
class Saved:
    exporter_file: str
    """The name of our file in the segment folder. If that file is gone, the folder was replaced."""
    boot: str
    trust_owner: bool
    series: list[Series] = field(default_factory=list)
    segments: dict[str, SavedSegment] = field(default_factory=dict)
    folded: FoldedSegments | None = None
    """Earlier releases do not save it."""


def encode(saved: Saved) -> bytes:
    first = [series for series in saved.series if series.key.kind not in _ADDED_KINDS]
    added = [series for series in saved.series if series.key.kind in _ADDED_KINDS]
    position = {series.key: number for number, series in enumerate(first + added)}
    segments: dict[str, dict[str, object]] = {}
    for name, segment in saved.segments.items():
        segments[name] = {"owner": segment.owner}
        if segment.last_counts is not None:
            counts = [(position[key], each) for key, each in segment.last_counts]
            segments[name]["last_counts"] = [each for each in counts if each[0] < len(first)]
            if more := [each for each in counts if each[0] >= len(first)]:
                segments[name]["added_last_counts"] = more
    groups: dict[tuple[str, ...], float] = {}
    for series in saved.series:
        if series.last_active is not None:
            for group in (_activity_group(series.key), (series.key.owner,)):
                groups[group] = max(series.last_active, groups.get(group, -math.inf))
    content = {
        "version": VERSION,
        "beacon": saved.exporter_file,  # The key keeps the name that earlier releases read.
        "boot": saved.boot,
        "trust_owner": saved.trust_owner,
        "series": list(map(_fields, first)),
        "segments": segments,
        "last_active": list(groups.items()),
    }
    if added:
        content["added_series"] = list(map(_fields, added))
    if saved.folded:
        content["folded"] = {"horizon": saved.folded.horizon, "recent": saved.folded.recent}
    return json.dumps(content, separators=(",", ":")).encode()


def _fields(series: Series) -> dict[str, object]:
    return {
        "owner": series.key.owner,
        "kind": series.key.kind,
        "labels": series.key.labels,
        "uid": series.uid,
        "offset": series.offset,
        "details": series.details,
        "declared": series.declared,
        "last_active": series.last_active,
    }


def decode(data: bytes) -> Saved:
    """Raises ValueError if the file is damaged or from a later release."""
    try:
        content = json.loads(data)
        if content["version"] != VERSION:
            raise ValueError(f"its version is {content['version']}, and ours is {VERSION}")
        groups = {_labels(group): float(last) for group, last in content["last_active"]}
        series = [
            _series(each, groups) for each in content["series"] + content.get("added_series", [])
        ]
        return Saved(
            exporter_file=str(content["beacon"]),
            boot=str(content["boot"]),
            trust_owner=bool(content["trust_owner"]),
            series=series,
            segments={name: _segment(each, series) for name, each in content["segments"].items()},
            folded=_folded(content["folded"]) if "folded" in content else None,
        )
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"it is damaged ({error!r})") from error


def _activity_group(key: Key) -> tuple[str, ...]:
    """Earlier releases keep one time of last activity for each pipeline, program and owner."""
    first = subjects.KINDS[key.kind].identity[0]
    return (key.owner, *key.labels[: {"pipeline": 2, "program": 1}.get(first, 0)])


def _series(fields: Any, groups: dict[tuple[str, ...], float]) -> Series:
    key = Key(str(fields["owner"]), fields["kind"], _labels(fields["labels"]))
    kind = subjects.KINDS[key.kind]
    details = [_labels(each) for each in fields["details"]]
    declared = [None if value is None else float(value) for value in fields["declared"]]
    sound = len(key.labels) == len(kind.identity) and len(declared) in (0, 2)
    sound = sound and all(value is None or math.isfinite(value) for value in declared)
    if not sound or any(len(each) != len(kind.details) for each in details):
        raise ValueError("it is damaged (a series has the wrong shape)")
    offset = _counts(fields["offset"])
    series = Series(key, int(fields["uid"]), dict(offset), offset, details, declared)
    last_active = fields.get("last_active", groups.get(_activity_group(key)))
    series.last_active = None if last_active is None else float(last_active)
    return series


def _segment(fields: Any, series: list[Series]) -> SavedSegment:
    segment = SavedSegment(str(fields["owner"]))
    if "last_counts" in fields:
        counts = fields["last_counts"] + fields.get("added_last_counts", [])
        segment.last_counts = [(series[at].key, _counts(each)) for at, each in counts]
    return segment


def _folded(fields: Any) -> FoldedSegments:
    return FoldedSegments(
        float(fields["horizon"]), {k: float(v) for k, v in fields["recent"].items()}
    )


def _labels(values: Any) -> tuple[str, ...]:
    return tuple(map(str, values))


def _counts(values: Any) -> Counts:
    return {int(index): int(amount) for index, amount in values.items()}
