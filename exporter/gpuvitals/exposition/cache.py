"""Renders a snapshot on its first scrape, and serves those bytes until the next snapshot."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

# For eight GPUs, the standard library's gzip takes five times as long for the same size.
from isal import isal_zlib

from gpuvitals.catalog import Metric
from gpuvitals.exposition.encoder import Encoder
from gpuvitals.exposition.formats import Format
from gpuvitals.exposition.lean import LeanSeries
from gpuvitals.exposition.text import TextEncoder
from gpuvitals.snapshot import Family, Snapshot

Translation = Callable[[Snapshot], Mapping[Metric, Family]]
"""Gives further families to serve, such as the same readings under another exporter's names."""

_KEPT_RESPONSES = 16
_LARGEST_JOINED = 512 * 2**10
_GZIP_LEVEL = 1
_GZIP_FORMAT = 16 + isal_zlib.MAX_WBITS


class View(NamedTuple):
    format: Format
    gzip: bool = False
    hidden: frozenset[str] = frozenset()
    """Collectors whose metrics are left out."""


@dataclass(slots=True)
class _Rendered:
    encoder: Encoder
    parts: Sequence[bytes] = ()
    series: object = None


class Exposition:
    """Most families are the same from one snapshot to the next, and keep their bytes."""

    def __init__(
        self, edges: range, translation: Translation | None = None, *, lean: bool = False
    ) -> None:
        self._edges = edges
        self._translation = translation
        self._lean = LeanSeries() if lean else None
        self._snapshot: Snapshot | None = None
        self._served: Mapping[Metric, Family] = {}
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
            self._served = self._lean.of(snapshot) if self._lean else snapshot.series
            self._translated = self._translation(snapshot) if self._translation else {}
            self._snapshot, self._responses = snapshot, {}
        body = self._responses.get(view)
        if body is None:
            body = self._encoded(snapshot, view)
            if view.gzip:
                body = [isal_zlib.compress(b"".join(body), _GZIP_LEVEL, _GZIP_FORMAT)]
            if len(self._responses) < _KEPT_RESPONSES:
                if sum(map(len, body)) <= _LARGEST_JOINED:
                    body = [b"".join(body)]
                self._responses[view] = body
        return body

    def _encoded(self, snapshot: Snapshot, view: View) -> list[bytes]:
        known, body = self._rendered[view.format], list[bytes]()
        for families in (self._served, self._translated):
            for metric, series in families.items():
                if series and metric.collector not in view.hidden and not metric.internal:
                    last = known.get(metric) or self._start(metric, view.format)
                    if series is not last.series and series != last.series:
                        last.parts = [last.encoder.values(series)]
                    last.series = series
                    body += last.parts
        for metric, histograms in snapshot.histograms.items():
            if metric.collector not in view.hidden:
                last = known.get(metric) or self._start(metric, view.format)
                if histograms != last.series:
                    # Drop the old parts first, so that each new one can reuse their memory.
                    last.parts, last.series = (), None
                    last.parts, last.series = last.encoder.histograms(histograms), histograms
                body += last.parts
        if view.format is Format.OPENMETRICS:
            body.append(b"# EOF\n")
        return body

    def _start(self, metric: Metric, format: Format) -> _Rendered:
        encoder: Encoder
        if format is Format.PROTOBUF:
            from gpuvitals.exposition.protobuf import ProtobufEncoder

            encoder = ProtobufEncoder(metric, self._edges)
        else:
            encoder = TextEncoder(metric, self._edges, openmetrics=format is Format.OPENMETRICS)
        rendered = self._rendered[format][metric] = _Rendered(encoder)
        return rendered
