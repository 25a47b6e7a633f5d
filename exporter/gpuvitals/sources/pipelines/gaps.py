"""Finds the pipelines whose series are incomplete, because of a limit or a full folder."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.segment import layout, subjects
from gpuvitals.segment.layout import Subject
from gpuvitals.sources.pipelines.limits import Limit, limits_of
from gpuvitals.sources.pipelines.totals import FollowedSegment, Key, Series
from gpuvitals.sources.source import Draft

_KINDS = {subjects.PIPELINE: "pipeline", subjects.STAGE: "stage", subjects.QUEUE: "queue"}
_OVER_LIMIT = Subject(subjects.DROPS, ("over_limit",))


class Gaps:
    def __init__(self) -> None:
        self._unable: Counter[PipelineLabels] = Counter()
        self._refused: defaultdict[Limit, set[Key]] = defaultdict(set)
        self._full_processes: list[list[Key]] = []
        self._dropping: set[str] = set()

    def note_unable(self, segment: FollowedSegment) -> None:
        """Notes a segment whose process is running but cannot write all of its counts."""
        for (kind, labels), entry in segment.reader.entries.items():
            present = any(record.state == layout.PRESENT for record in entry.gauges)
            if kind == subjects.PIPELINE and present and segment.series.get(entry):
                self._unable[PipelineLabels(segment.owner, *labels)] += 1

    def note_refusal(self, limit: Limit, key: Key) -> None:
        if key.kind in _KINDS:
            self._refused[limit].add(key)

    def note_process_limits(self, segment: FollowedSegment) -> None:
        """A client only reports that it has dropped something, so find which limit it reached."""
        if _OVER_LIMIT not in segment.reader.entries:
            return
        self._dropping.add(segment.owner)
        for kind in _KINDS:
            keys = [
                Key(segment.owner, *subject)
                for subject, entry in segment.reader.entries.items()
                if subject.kind == kind and any(e.state != layout.DEPARTED for e in entry.gauges)
            ]
            if len(keys) >= subjects.KINDS[kind].limit:
                self._full_processes.append(keys)

    def write(self, draft: Draft, everything: Iterable[Series]) -> None:
        for labels, processes in self._unable.items():
            draft.set(pipelines.PIPELINE_UNABLE_TO_REPORT, labels, processes)
        # A forked worker's limit counts its parent's series too, which are in another segment.
        suspects = [(owner, kind) for owner in self._dropping for kind in _KINDS]
        holders: dict[Limit, list[Key]] = {limit: [] for limit in (*suspects, *self._refused)}
        for series in everything if holders else ():
            for limit in limits_of(series):
                if limit in holders and (series.live or limit in self._refused):
                    holders[limit].append(series.key)
        full = [
            [*sorted(self._refused[limit]), *keys]
            for limit, keys in holders.items()
            if limit in self._refused or len(keys) >= subjects.KINDS[limit[1]].limit
        ]
        for keys in (*self._full_processes, *full):
            # Blame the pipeline that has the most series, whichever one was refused. If several
            # have as many, blame the newest.
            counts = Counter(key.pipeline_labels() for key in reversed(keys))
            ((pipeline, count),) = counts.most_common(1)
            draft.set(pipelines.PIPELINE_OVER_LIMIT, (*pipeline, _KINDS[keys[0].kind]), count)
