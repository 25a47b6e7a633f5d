"""Reports with known figures."""

from gpuvitals.bench.results import BenchReport, Diagnosis, Result, Workload

WORKLOAD = Workload("ab12", size=256, workers=2)


def result(variant="synchronous", **figures):
    usual = {
        "items_per_second": 10.0,
        "latency_items": 40,
        "p50_seconds": 0.08,
        "p95_seconds": 0.09,
        "p99_seconds": 0.1,
        "peak_memory_bytes": 100 << 20,
        "worst_psnr_db": None,
        "diagnosis": Diagnosis("resize", "cpu", "resize is the bottleneck.", "Try 2 workers."),
    }
    return Result(variant=variant, **usual | figures)


def report(*results, unreadable=None):
    return BenchReport(WORKLOAD, 4, 12.0, unreadable or {}, 7.0, list(results), [])
