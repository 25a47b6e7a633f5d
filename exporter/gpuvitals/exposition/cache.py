"""Renders a snapshot on its first scrape, and serves those bytes until the next snapshot."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuvitals.catalog import Metric
from gpuvitals.exposition import chunks
from gpuvitals.exposition.chunks import Chunk
from gpuvitals.exposition.encoder import Encoder
from gpuvitals.exposition.formats import Format
from gpuvitals.exposition.text import TextEncoder
from gpuvitals.snapshot import Family, Snapshot

Translation = Callable[[Snapshot], Mapping[Metric, Family]]
"""Gives further families to serve, such as the same readings under another exporter's names."""

_KEPT_RESPONSES = 16
_LARGEST_JOINED = 512 * 2**10
_OPENMETRICS_END = Chunk([b"# EOF\n"])


class View(NamedTuple):
    format: Format
    gzip: bool = False
    hidden: frozenset[str] = frozenset()
    """Collectors whose metrics are left out."""


@dataclass(slots=True)
class _Rendered:
    encoder: Encoder
    chunk: Chunk
    series: object = None


class Exposition:
    """Most families are the same from one snapshot to the next, and keep their bytes."""

    def __init__(self, edges: range, translation: Translation | None = None) -> None:
        self._edges = edges
        self._translation = translation
        self._snapshot: Snapshot | None = None
        self._translated: Mapping[Metric, Family] = {}
        self._responses: dict[View, Sequence[bytes]] = {}
        self._rendered: dict[Format, dict[Metric, _Rendered]] = {each: {} for each in Format}
        # The two differ only in their Content-Type.
        self._rendered[Format.TEXT_1] = self._rendered[Format.TEXT]

    def render(self, snapshot: Snapshot, view: View) -> bytes:
        return b"".join(self.parts(snapshot, view))

    def parts(self, snapshot: Snapshot, view: View) -> Sequence[bytes]:
        """The body. A large one stays in parts, which it shares with other views and snapshots."""
        if snapshot is not self._snapshot:
            self._translated = self._translation(snapshot) if self._translation else {}
            self._snapshot, self._responses = snapshot, {}
        body = self._responses.get(view)
        if body is None:
            families = list(self._chunks(snapshot, view))
            body = chunks.gzipped(families) if view.gzip else chunks.plain(families)
            if len(self._responses) < _KEPT_RESPONSES:
                if sum(map(len, body)) <= _LARGEST_JOINED:
                    body = [b"".join(body)]
                self._responses[view] = body
        return body

    def _chunks(self, snapshot: Snapshot, view: View) -> Iterator[Chunk]:
        known = self._rendered[view.format]
        for families in (snapshot.series, self._translated):
            for metric, series in families.items():
                if series and metric.collector not in view.hidden and not metric.internal:
                    last = known.get(metric) or self._start(metric, view.format)
                    if series is not last.series and series != last.series:
                        last.chunk = Chunk([last.encoder.values(series)])
                    last.series = series
                    yield last.chunk
        for metric, histograms in snapshot.histograms.items():
            if metric.collector not in view.hidden:
                last = known.get(metric) or self._start(metric, view.format)
                if histograms != last.series:
                    # Drop the old chunk first, so that each new part can reuse the memory of an old
                    # one.
                    last.chunk, last.series = Chunk([]), None
                    last.chunk, last.series = Chunk(last.encoder.histograms(histograms)), histograms
                yield last.chunk
        if view.format is Format.OPENMETRICS:
            yield _OPENMETRICS_END

    def _start(self, metric: Metric, format: Format) -> _Rendered:
        encoder: Encoder
        if format is Format.PROTOBUF:
            from gpuvitals.exposition.protobuf import ProtobufEncoder

            encoder = ProtobufEncoder(metric, self._edges)
        else:
            encoder = TextEncoder(metric, self._edges, openmetrics=format is Format.OPENMETRICS)
        rendered = self._rendered[format][metric] = _Rendered(encoder, Chunk([]))
        return rendered
