"""The catalog follows Prometheus's conventions, and the reference in docs/ follows the catalog."""

import re
from pathlib import Path

from gpuvitals.catalog import COLLECTORS, METRICS, TOPICS

# Target labels that Prometheus or Kubernetes set, and labels that are unbounded.
FORBIDDEN_LABELS = {"job", "instance", "pod", "namespace", "service", "container", "le", "pid"}


def test_each_metric_is_declared_once():
    assert sum(map(len, TOPICS.values())) == len(METRICS)


def test_names_and_labels_follow_the_conventions():
    for name, metric in METRICS.items():
        assert re.fullmatch(r"gpuvitals(_[a-z0-9]+)+", name)
        assert name.endswith("_total") == (metric.kind == "counter"), name
        assert metric.help.endswith("."), name
        assert len(set(metric.labels)) == len(metric.labels), name
        assert FORBIDDEN_LABELS.isdisjoint(metric.labels), name
        assert metric.collector in (None, *COLLECTORS), name


def test_gpu_series_name_their_gpu():
    for name, metric in METRICS.items():
        if name.startswith("gpuvitals_gpu_"):
            assert metric.labels[:2] == ("gpu", "uuid"), name


def test_series_from_applications_name_their_owner():
    for name, metric in METRICS.items():
        if re.match(r"gpuvitals_(stage|pipeline|queue|allocator|program|cuda)_", name):
            assert "owner" in metric.labels, name


def test_released_names_are_kept():
    """Users' queries depend on these. Add lines to the file; never change or remove one."""
    released = (Path(__file__).parent / "released-metrics.txt").read_text().splitlines()
    assert released
    for name, kind, *labels in map(str.split, released):
        assert METRICS[name].kind == kind
        assert set(labels) <= set(METRICS[name].labels), name
