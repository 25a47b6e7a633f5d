"""Every metric, declared once. docs/metrics.md is generated from here."""

from gpuvitals.catalog import (
    allocators,
    diagnosis,
    driver,
    exporter,
    gpu,
    health,
    host,
    infiniband,
    journal,
    pipelines,
    ranks,
    workloads,
    xid,
)
from gpuvitals.catalog.collectors import COLLECTORS
from gpuvitals.catalog.metric import Metric

__all__ = ["COLLECTORS", "METRICS", "NVML_COLLECTORS", "TOPICS", "Metric"]

_MODULES = (
    *(gpu, health, xid, infiniband, workloads),
    *(pipelines, ranks, allocators, diagnosis, journal, host, driver, exporter),
)

TOPICS: dict[str, tuple[Metric, ...]] = {
    module.__name__.rpartition(".")[2]: tuple(
        value for value in vars(module).values() if isinstance(value, Metric)
    )
    for module in _MODULES
}
METRICS: dict[str, Metric] = {metric.name: metric for topic in TOPICS.values() for metric in topic}
NVML_COLLECTORS = frozenset(
    metric.collector for metric in TOPICS["gpu"] + TOPICS["health"] if metric.collector
)
"""The collectors that fail whenever NVML is down."""
