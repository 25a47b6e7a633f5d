"""Prometheus text and OpenMetrics.

Written here because prometheus_client builds every sample anew for each scrape, which costs
some thirty times as much as joining prepared prefixes. The tests read the result back with its
parsers.
"""

from functools import cache

from prometheus_client.utils import floatToGoString

from gpuvitals.catalog import Metric
from gpuvitals.exposition.encoder import label_pairs
from gpuvitals.histogram import Histogram, exemplars_by_edge, upper_edge
from gpuvitals.snapshot import Family, HistogramFamily, Labels

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
_HELP_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n"})
# OpenMetrics allows an exemplar's label names and values 128 characters together.
_TRACE_ID_LIMIT = 128 - len("trace_id")


class TextEncoder:
    def __init__(self, metric: Metric, edges: range, *, openmetrics: bool) -> None:
        self._metric = metric
        self._edges = edges
        self._openmetrics = openmetrics
        self._header = _openmetrics_header(metric) if openmetrics else _text_header(metric)
        self._labels: list[Labels] = []
        self._template = ""
        self._histograms: dict[Labels, tuple[Histogram, bytes]] = {}

    def values(self, series: Family) -> bytes:
        labels = list(series)
        if labels != self._labels:
            prefixes = (self._metric.name + _braces(self._pairs(each)) for each in labels)
            self._template = "".join(f"{prefix.replace('%', '%%')} %s\n" for prefix in prefixes)
            self._labels = labels
        # The plus turns a bool into a number.
        return (self._header + self._template % tuple([+v for v in series.values()])).encode()

    def histograms(self, series: HistogramFamily) -> list[bytes]:
        known, self._histograms = self._histograms, {}
        for labels, histogram in series.items():
            entry = known.pop(labels, None)
            if entry is None or entry[0] != histogram:
                entry = histogram, self._histogram(labels, histogram).encode()
            self._histograms[labels] = entry
        return [self._header.encode(), *(text for _, text in self._histograms.values())]

    def _histogram(self, labels: Labels, histogram: Histogram) -> str:
        name, pairs = self._metric.name, self._pairs(labels)
        bucket = f"{name}_bucket{{{pairs}," if pairs else f"{name}_bucket{{"
        counts = histogram.cumulative(self._edges)
        lines = [f"{bucket}{le}{count}" for le, count in zip(_le(self._edges), counts, strict=True)]
        if self._openmetrics:
            for position, exemplar in exemplars_by_edge(histogram, self._edges).items():
                trace_id = exemplar.trace_id.encode(errors="replace").decode()[:_TRACE_ID_LIMIT]
                lines[position] += (
                    f' # {{trace_id="{trace_id.translate(_ESCAPES)}"}}'
                    f" {exemplar.seconds} {exemplar.timestamp:.3f}"
                )
        lines.append(f"{name}_count{_braces(pairs)} {counts[-1]}")
        lines.append(f"{name}_sum{_braces(pairs)} {histogram.sum}\n")
        return "\n".join(lines)

    def _pairs(self, labels: Labels) -> str:
        pairs = label_pairs(self._metric, labels)
        return ",".join(f'{name}="{value.translate(_ESCAPES)}"' for name, value in pairs)


def _braces(pairs: str) -> str:
    return f"{{{pairs}}}" if pairs else ""


@cache
def _le(edges: range) -> list[str]:
    """The end of each bucket's prefix, spelled as Prometheus 3 stores it."""
    spelled = [floatToGoString(upper_edge(edge)) for edge in edges]  # type: ignore[no-untyped-call]
    return [f'le="{edge}"}} ' for edge in (*spelled, "+Inf")]


def _text_header(metric: Metric) -> str:
    help_text = metric.help.translate(_HELP_ESCAPES)
    return f"# HELP {metric.name} {help_text}\n# TYPE {metric.name} {metric.kind}\n"


def _openmetrics_header(metric: Metric) -> str:
    name, kind = metric.name, str(metric.kind)
    if kind == "counter":
        # A counter whose name lacks the suffix, as dcgm-exporter's do, cannot be typed as one.
        name, kind = name.removesuffix("_total"), kind if name.endswith("_total") else "unknown"
    header = f"# HELP {name} {metric.help.translate(_ESCAPES)}\n# TYPE {name} {kind}\n"
    return header + (f"# UNIT {name} {metric.unit}\n" if metric.unit else "")
