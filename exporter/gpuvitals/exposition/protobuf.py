"""Prometheus's protobuf format, the only one that carries native histograms."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from gpuvitals.catalog import Metric
from gpuvitals.exposition.encoder import label_pairs
from gpuvitals.histogram import SCHEMA, ZERO_BUCKET, Histogram, exemplars_by_edge, upper_edge
from gpuvitals.snapshot import Family, HistogramFamily, Labels

_Field = descriptor_pb2.FieldDescriptorProto
_TYPE_NUMBERS = {"counter": 0, "gauge": 1, "histogram": 4}

# The part of io.prometheus.client that we write, as (number, name, type); a list is repeated.
_MESSAGES: dict[str, list[tuple[int, str, str | list[str]]]] = {
    "LabelPair": [(1, "name", "string"), (2, "value", "string")],
    "Value": [(1, "value", "double")],
    "Timestamp": [(1, "seconds", "int64"), (2, "nanos", "int32")],
    "Exemplar": [
        (1, "label", ["LabelPair"]),
        (2, "value", "double"),
        (3, "timestamp", "Timestamp"),
    ],
    "Bucket": [
        (1, "cumulative_count", "uint64"),
        (2, "upper_bound", "double"),
        (3, "exemplar", "Exemplar"),
    ],
    "BucketSpan": [(1, "offset", "sint32"), (2, "length", "uint32")],
    "Histogram": [
        (1, "sample_count", "uint64"),
        (2, "sample_sum", "double"),
        (3, "bucket", ["Bucket"]),
        (5, "schema", "sint32"),
        (6, "zero_threshold", "double"),
        (7, "zero_count", "uint64"),
        (12, "positive_span", ["BucketSpan"]),
        (13, "positive_delta", ["sint64"]),
        (16, "exemplars", ["Exemplar"]),
    ],
    "Metric": [
        (1, "label", ["LabelPair"]),
        (2, "gauge", "Value"),
        (3, "counter", "Value"),
        (7, "histogram", "Histogram"),
    ],
    "MetricFamily": [
        (1, "name", "string"),
        (2, "help", "string"),
        (3, "type", "int32"),
        (4, "metric", ["Metric"]),
    ],
}


def _family_class() -> Any:
    """Built at run time, so that no generated code ties us to one protobuf release."""
    file = descriptor_pb2.FileDescriptorProto(name="metrics.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, name, declared in fields:
            repeated = isinstance(declared, list)
            label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
            field = message.field.add(number=number, name=name, label=label)
            type_name = declared if isinstance(declared, str) else declared[0]
            if type_name in _MESSAGES:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{type_name.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("MetricFamily"))


_MetricFamily = _family_class()


class ProtobufEncoder:
    def __init__(self, metric: Metric, edges: range) -> None:
        self._metric = metric
        self._edges = edges
        self._labels: list[Labels] = []
        self._message = self._empty_family()
        self._histograms: dict[Labels, tuple[Histogram, bytes]] = {}

    def values(self, series: Family) -> bytes:
        labels = list(series)
        if labels != self._labels:
            self._message = self._empty_family()
            for each in labels:
                self._message.metric.add(label=self._pairs(each))
            self._labels = labels
        for sample, value in zip(self._message.metric, series.values(), strict=True):
            getattr(sample, self._metric.kind).value = value
        return _delimited(self._message.SerializeToString())

    def histograms(self, series: HistogramFamily) -> list[bytes]:
        known, self._histograms = self._histograms, {}
        for labels, histogram in series.items():
            entry = known.pop(labels, None)
            if entry is None or entry[0] != histogram:
                sample = {"label": self._pairs(labels), "histogram": self._histogram(histogram)}
                entry = histogram, _MetricFamily(metric=[sample]).SerializeToString()
            self._histograms[labels] = entry
        # Messages that are joined parse as one, with their repeated fields appended.
        parts = [self._message.SerializeToString(), *(b for _, b in self._histograms.values())]
        return [_delimited(b"".join(parts))]

    def _histogram(self, histogram: Histogram) -> dict[str, object]:
        """Encodes both forms, since Prometheus may keep the native one, the classic or both."""
        counts = histogram.cumulative(self._edges)
        bounds = [*map(upper_edge, self._edges), float("inf")]
        buckets: list[dict[str, object]] = [
            {"cumulative_count": count, "upper_bound": bound}
            for count, bound in zip(counts, bounds, strict=True)
        ]
        exemplars = []
        for position, exemplar in exemplars_by_edge(histogram, self._edges).items():
            seconds, nanos = divmod(round(exemplar.timestamp * 1e9), 10**9)
            trace_id = exemplar.trace_id.encode(errors="replace").decode()
            buckets[position]["exemplar"] = message = {
                "label": [{"name": "trace_id", "value": trace_id}],
                "value": exemplar.seconds,
                "timestamp": {"seconds": seconds, "nanos": nanos},
            }
            exemplars.append(message)
        return {
            "sample_count": counts[-1],
            "sample_sum": histogram.sum,
            "bucket": buckets,
            "exemplars": exemplars,
            **_native(histogram),
        }

    def _empty_family(self) -> Any:
        metric = self._metric
        return _MetricFamily(name=metric.name, help=metric.help, type=_TYPE_NUMBERS[metric.kind])

    def _pairs(self, labels: Labels) -> list[dict[str, str]]:
        return [{"name": name, "value": value} for name, value in label_pairs(self._metric, labels)]


def _native(histogram: Histogram) -> dict[str, object]:
    spans: list[dict[str, int]] = []
    deltas = []
    next_index = previous_count = 0
    for index, count in sorted(histogram.buckets.items()):
        if index == ZERO_BUCKET:
            continue
        if not spans or index != next_index:
            spans.append({"offset": index - next_index, "length": 0})
        spans[-1]["length"] += 1
        deltas.append(count - previous_count)
        next_index, previous_count = index + 1, count
    return {
        "schema": SCHEMA,
        "zero_threshold": upper_edge(ZERO_BUCKET),
        "zero_count": histogram.buckets.get(ZERO_BUCKET, 0),
        "positive_span": spans,
        "positive_delta": deltas,
    }


def _delimited(message: bytes) -> bytes:
    return varint(len(message)) + message


def varint(number: int) -> bytes:
    low_bytes = bytearray()
    while number >= 0x80:
        low_bytes.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*low_bytes, number])
