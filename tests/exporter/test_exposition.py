"""Our encoders, with prometheus_client's parsers and promtool as the judges."""

import gzip
import math
import subprocess
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.openmetrics.parser import text_string_to_metric_families as openmetrics
from prometheus_client.parser import text_string_to_metric_families as plain

from gpuvitals.catalog import METRICS, gpu, pipelines
from gpuvitals.exposition.cache import Exposition, View
from gpuvitals.exposition.formats import Format, negotiate
from gpuvitals.histogram import Exemplar, Histogram, bucket_of, classic_buckets
from gpuvitals.snapshot import Snapshot
from rig import tools

PARSERS = {Format.TEXT: plain, Format.OPENMETRICS: openmetrics}
STAGE = ("ada", "thumbnails", "default", "resize")


def histogram(*durations, exemplars=()):
    return Histogram(Counter(map(bucket_of, durations)), sum(durations), exemplars)


def whole_catalog():
    series, histograms = {}, {}
    for number, metric in enumerate(METRICS.values()):
        labels = tuple(f"a {name}" for name in metric.labels)
        if metric.kind == "histogram":
            histograms[metric] = {labels: histogram(0, 0.01, 0.5, 600)}
        else:
            series[metric] = {labels: number / 7}
    return Snapshot(0, 0, series, histograms)


def samples(snapshot, format, exposition=None):
    body = (exposition or Exposition(classic_buckets())).render(snapshot, View(format))
    return [sample for family in PARSERS[format](body.decode()) for sample in family.samples]


def values(snapshot, format, exposition=None):
    return {
        (sample.name, tuple(sorted(sample.labels.items()))): sample.value
        for sample in samples(snapshot, format, exposition)
    }


@pytest.mark.parametrize("version", [2, 3])
def test_promtool_accepts_every_metric_in_the_catalog(version):
    body = Exposition(classic_buckets()).render(whole_catalog(), View(Format.TEXT))
    command = [tools.promtool(version), "check", "metrics"]
    done = subprocess.run(command, input=body, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_both_text_formats_hold_the_same_values():
    snapshot = whole_catalog()
    read = values(snapshot, Format.TEXT)
    assert read == values(snapshot, Format.OPENMETRICS)
    for metric, family in snapshot.series.items():
        [(labels, value)] = family.items()
        assert read[metric.name, tuple(sorted(zip(metric.labels, labels, strict=True)))] == value


@pytest.mark.parametrize("format", PARSERS)
@given(
    text=st.text(st.sampled_from('a%s\\n"\n{},=# é画🙂'), min_size=1),
    value=st.floats(0, 1e300) | st.integers(0, 2**64) | st.booleans(),
)
def test_labels_and_values_arrive_as_given(format, text, value):
    [sample] = samples(Snapshot(0, 0, {gpu.UP: {("0", text): value}}), format)
    assert (sample.labels["uuid"], sample.value) == (text, value)


@pytest.mark.parametrize("format", PARSERS)
def test_an_undecodable_label_is_made_valid_and_an_empty_one_left_out(format):
    [sample] = samples(Snapshot(0, 0, {gpu.UP: {("", "GPU-\udcff"): 1}}), format)
    assert sample.labels == {"uuid": r"GPU-\udcff"}


@pytest.mark.parametrize("format", PARSERS)
@settings(max_examples=15)
@given(st.lists(st.floats(0, 1000), max_size=30))
def test_classic_buckets_are_exact(format, durations):
    snapshot = Snapshot(0, 0, {}, {pipelines.STAGE_DURATION: {STAGE: histogram(*durations)}})
    *buckets, count, total = samples(snapshot, format)
    edges = [float(bucket.labels["le"]) for bucket in buckets]
    assert (len(edges), edges[0], edges[-2], edges[-1]) == (86, 2**-14, 2**7, math.inf)
    assert [bucket.value for bucket in buckets] == [
        sum(duration <= edge for duration in durations) for edge in edges
    ]
    assert (count.value, total.value) == (len(durations), sum(durations))


def test_an_exemplar_sits_in_its_bucket_and_fits_the_limit():
    exemplar = Exemplar('"\n' + "x" * 200, 0.5, 1700000000.25)
    family = {STAGE: histogram(0.5, exemplars=(exemplar,))}
    snapshot = Snapshot(0, 0, {}, {pipelines.STAGE_DURATION: family})
    [sample] = [each for each in samples(snapshot, Format.OPENMETRICS) if each.exemplar]
    assert sample.labels["le"] == "0.5"
    assert sample.exemplar.labels == {"trace_id": exemplar.trace_id[:120]}


_FAMILIES = st.dictionaries(st.tuples(st.just("0"), st.sampled_from("abc")), st.integers(0, 2))
_HISTOGRAMS = st.dictionaries(
    st.sampled_from([STAGE, (*STAGE[:3], "decode")]),
    st.lists(st.sampled_from([0.01, 0.2]), max_size=2).map(lambda each: histogram(*each)),
)


@pytest.mark.parametrize("format", Format)
@settings(max_examples=25)
@given(st.lists(st.tuples(_FAMILIES, _FAMILIES, _HISTOGRAMS, st.booleans()), max_size=5))
def test_kept_bytes_never_outlive_their_values(format, steps):
    """Whatever was served before, a response equals that of an exposition with no memory."""
    kept = Exposition(classic_buckets())
    for up, power, durations, compressed in steps:
        series = {gpu.UP: dict(sorted(up.items())), gpu.POWER: dict(sorted(power.items()))}
        histograms = {pipelines.STAGE_DURATION: dict(sorted(durations.items()))}
        snapshot = Snapshot(0, 0, series, histograms)
        body = kept.render(snapshot, View(format, compressed))
        fresh = Exposition(classic_buckets()).render(snapshot, View(format))
        assert (gzip.decompress(body) if compressed else body) == fresh


def test_a_snapshot_is_rendered_once():
    exposition, snapshot, view = Exposition(classic_buckets()), whole_catalog(), View(Format.TEXT)
    assert exposition.render(snapshot, view) is exposition.render(snapshot, view)


def test_a_snapshot_cannot_be_changed():
    snapshot = Snapshot(0, 0, {gpu.UP: {("0", "GPU-a"): 1}})
    with pytest.raises(TypeError):
        snapshot.series[gpu.UP]["0", "GPU-a"] = 0
    with pytest.raises(AttributeError):
        snapshot.series = {}


PROTOBUF = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily"


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("", Format.TEXT),
        ("*/*", Format.TEXT),
        ("text/html,application/xml;q=0.9", Format.TEXT),
        ("text/plain;version=1.0.0", Format.TEXT_1),
        ("application/openmetrics-text;version=1.0.0,text/plain;q=0.5", Format.OPENMETRICS),
        ("application/openmetrics-text;version=1.0.0;q=0.2,text/plain;q=0.5", Format.TEXT),
        ("application/openmetrics-text;version=1.0.0;q=0", Format.TEXT),
        ("application/openmetrics-text;version=1.0.0;q=high", Format.TEXT),
        (f"{PROTOBUF};encoding=delimited,text/plain;q=0.5", Format.PROTOBUF),
        (f"{PROTOBUF};encoding=text", Format.TEXT),
        ("text/plain;version=soon", Format.TEXT),
        ("text/plain;version=1.0.0.0.x;escaping=;;=", Format.TEXT),
    ],
)
def test_negotiation(accept, expected):
    assert negotiate(accept) is expected
