"""Pods and Slurm jobs. Several can share a GPU, so its readings are never summed through them."""

from dashboards.kit.promql import PLACE, Scope, max_by, sum_by, worded
from gpuvitals.catalog import Metric, workloads


def by_workload(scope: Scope, metric: Metric | str) -> str:
    """The metric with a label `workload`: "namespace/pod", or "job 42 (user)"."""
    pods = scope(metric, 'workload_pod!=""')
    jobs = scope(metric, 'workload_pod=""', 'slurm_job!=""')
    return (
        f"({worded('workload', '{workload_namespace}/{workload_pod}', pods)}"
        f" or {worded('workload', 'job {slurm_job} ({user})', jobs)})"
    )


def on_each_gpu(scope: Scope, metric: Metric) -> str:
    """A workload's containers and MIG instances add up. Two exporters of one GPU do not."""
    place = f"workload, {PLACE}"
    parts = max_by(f"{place}, workload_container, gpu_instance", by_workload(scope, metric))
    return sum_by(place, parts)


def busy_on_each_gpu(scope: Scope) -> str:
    """Containers that run at the same moment have shares of the same time."""
    return f"clamp_max({on_each_gpu(scope, workloads.WORKLOAD_UTILIZATION)}, 1)"
