"""Fuzzes all that lies between a segment's bytes and a scrape.

.venv/bin/pip install atheris
mkdir -p /tmp/corpus
.venv/bin/python -m tests.segment.fuzz_reader /tmp/corpus tests/segment/samples -max_total_time=600
"""

import contextlib
import math
import sys

if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(include=["gpuvitals"])
else:
    instrumented = contextlib.nullcontext()

with instrumented:
    from gpuvitals.exposition.cache import Exposition, View
    from gpuvitals.exposition.formats import Format
    from gpuvitals.histogram import classic_buckets
    from gpuvitals.segment import layout
    from gpuvitals.sources.pipelines import saved
    from gpuvitals.sources.pipelines.folder import Folder, SegmentContent
    from gpuvitals.sources.pipelines.follower import Follower
    from gpuvitals.sources.pipelines.jobs import Jobs
    from gpuvitals.sources.pipelines.pipeline_totals import PipelineTotals
    from gpuvitals.sources.pipelines.series import SeriesWriter
    from gpuvitals.sources.source import Draft

NOW = 1e6


class Memory(Folder):
    """A folder of one segment, whose bytes are given."""

    def __init__(self):
        super().__init__("", lambda *_, **__: None, hold_dead=False, only_uid=None)
        self.data, self.alive = b"", True

    def readings(self, names):
        with contextlib.suppress(layout.Unreadable):
            yield SegmentContent(
                "", 0, layout.parse_header(self.data), self.data, NOW, self.alive, None
            )


class Chain:
    """The exporter's way from a segment to a snapshot."""

    def __init__(self):
        self.folder = Memory()
        self.totals = PipelineTotals(lambda *_, **__: None)
        self._jobs = Jobs(classic_buckets(), stacks=True)
        self._follower = Follower(self.folder, self.totals, trust_owner=True, jobs=self._jobs)
        self._series = SeriesWriter(self.totals, classic_buckets())

    def read(self, data, alive=True):
        self.folder.data, self.folder.alive = data, alive
        draft = Draft(monotonic=NOW)
        self._follower.refresh([], NOW, lambda: None)
        self._series.write(draft)
        self._jobs.write(draft, self.totals.series)
        return draft.finish()


def check(data):
    """Read the bytes, then the same with their end spliced in, then as a dead writer's."""
    chain, before = Chain(), {}
    changed = bytearray(data)
    for position in range(len(data) - 3, max(len(data) - 16, 0), -3):
        where = int.from_bytes(data[position : position + 2], "little") % len(data)
        changed[where] = data[position + 2]
    for content, alive in ((data, True), (bytes(changed), True), (data, False)):
        snapshot = chain.read(content, alive)
        for metric, family in snapshot.series.items():
            for labels, value in family.items():
                assert len(labels) == len(metric.labels)
                assert math.isfinite(value)
                assert metric.valid[0] <= value <= metric.valid[1]
                if metric.kind == "counter":
                    assert value >= before.get((metric, labels), 0)
                    before[metric, labels] = value
        if alive:
            format = Format.OPENMETRICS if content is data else Format.PROTOBUF
            Exposition(classic_buckets(1, 2)).render(snapshot, View(format))
    series = list(chain.totals.series.values())
    state = saved.Saved(exporter_file="", boot="", trust_owner=True, series=series)
    assert [each.key for each in saved.decode(saved.encode(state)).series] == [
        each.key for each in series
    ]


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
