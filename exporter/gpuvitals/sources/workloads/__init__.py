"""Finds the pod or the Slurm job that uses each GPU."""

from gpuvitals.sources.workloads.source import WorkloadSource

__all__ = ["WorkloadSource"]
