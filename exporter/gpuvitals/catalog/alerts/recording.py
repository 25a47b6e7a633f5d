"""What the alerts and dashboards share. A record keeps every target label, such as cluster."""

from gpuvitals.catalog.alerts.model import RuleGroup

_node_records = RuleGroup("gpuvitals-node-records", "30s")

_node_records.record(
    "instance:gpuvitals_simulated:bool",
    """
        group without (version, python_version, simulated) (
          last_over_time(gpuvitals_build_info{simulated="true"}[10m])
        )
        or 0 * group without (version, python_version, simulated) (gpuvitals_build_info)
    """,
    comment="1 for the demo, 0 for a real exporter. It lags, because invented readings stay in "
    "the rules' windows for some minutes after a real exporter has taken the demo's "
    "place.",
)
_node_records.record(
    "instance:gpuvitals_gpu_up:count",
    """
        count without (gpu, uuid) (gpuvitals_gpu_up) unless instance:gpuvitals_simulated:bool == 1
    """,
    comment="Real GPUs only, not the demo's. No rule reads it; it is for users' queries.",
)
_gpu_records = RuleGroup("gpuvitals-gpu-records", "30s")

_gpu_records.record(
    "gpu:gpuvitals_gpu_busy_seconds:rate5m",
    "rate(gpuvitals_gpu_busy_seconds_total[5m])",
    meaning="A GPU's utilisation",
)
_gpu_records.record(
    "gpu:gpuvitals_gpu_memory_utilization_ratio:avg5m",
    "avg_over_time(gpuvitals_gpu_memory_utilization_ratio[5m])",
)
_gpu_records.record(
    "gpu:gpuvitals_gpu_throttled_seconds:rate2m",
    """
        clamp_max(rate(gpuvitals_gpu_throttled_seconds_total{
          reason=~"sw_thermal|hw_thermal|hw_power_brake|hw_slowdown"
        }[2m]), 1)
    """,
    comment="Only the reasons that are faults. Power capping and idling are not. A refresh is "
    "not in step with the scrapes, so the rate can come out a little over 1.",
    meaning="The share of the time that a GPU is throttled, for each reason that is a fault",
)
_memory_records = RuleGroup(
    "gpuvitals-memory-records",
    "1m",
    "A device is what an allocator draws on: a GPU (uuid), or a MIG instance (uuid and mig_uuid).",
)

_memory_records.record(
    "device:gpuvitals_gpu_memory_free_bytes:max",
    """
        max without (gpu, gpu_instance, compute_instance, profile) (
          gpuvitals_gpu_memory_free_bytes
          or gpuvitals_gpu_mig_info
            * ignoring (compute_instance, profile, mig_uuid) group_left
            gpuvitals_gpu_mig_memory_free_bytes
        )
    """,
)
_memory_records.record(
    "device:gpuvitals_gpu_memory_total_bytes:max",
    """
        max without (gpu, gpu_instance, compute_instance, profile) (
          gpuvitals_gpu_memory_total_bytes
          or gpuvitals_gpu_mig_info
            * ignoring (compute_instance, profile, mig_uuid) group_left
            gpuvitals_gpu_mig_memory_total_bytes
        )
    """,
)
_memory_records.record(
    "program:gpuvitals_allocator_allocated_bytes:min10m",
    """
        min_over_time(gpuvitals_allocator_allocated_bytes[10m])
        and gpuvitals_allocator_allocated_bytes
    """,
    comment="Allocated memory swings within each step. What a leak raises is its floor.",
)
_memory_records.record(
    "program:gpuvitals_allocator_allocated_bytes:deriv10m_min10m",
    "deriv(program:gpuvitals_allocator_allocated_bytes:min10m[10m])",
)
_memory_records.record(
    "program:gpuvitals_allocator_allocated_bytes:deriv1h_min10m",
    """
        (
          program:gpuvitals_allocator_allocated_bytes:min10m
          - program:gpuvitals_allocator_allocated_bytes:min10m offset 1h
        ) / 3600
    """,
    comment="A leak may come in steps, such as one an epoch. A floor that has risen in every "
    "hour for three hours is past any warm-up.",
)
_memory_records.record(
    "program:gpuvitals_allocator_allocated_bytes:min2h_deriv1h_min10m",
    """
        min_over_time(program:gpuvitals_allocator_allocated_bytes:deriv1h_min10m[2h])
        and program:gpuvitals_allocator_allocated_bytes:deriv1h_min10m offset 2h
    """,
)
_memory_records.record(
    "program:gpuvitals_allocator_reserved_bytes:deriv10m",
    "deriv(gpuvitals_allocator_reserved_bytes[10m])",
)
_memory_records.record(
    "program:gpuvitals_allocator_until_full_seconds:predict",
    """
        (
          gpuvitals_allocator_reserved_bytes - gpuvitals_allocator_allocated_bytes
            + ignoring (owner, program, framework) group_left
            device:gpuvitals_gpu_memory_free_bytes:max
          or gpuvitals_allocator_free_bytes
        )
        / (
          program:gpuvitals_allocator_allocated_bytes:min2h_deriv1h_min10m
            > program:gpuvitals_allocator_allocated_bytes:deriv10m_min10m > 0
          or program:gpuvitals_allocator_allocated_bytes:deriv10m_min10m > 0
        )
    """,
    comment="Absent unless the floor rises. With unified memory only the allocator knows what "
    "is free.",
    meaning="The time until a leak fills the GPU",
)
_pipeline_records = RuleGroup(
    "gpuvitals-pipeline-records",
    "30s",
    "Counts come from the _items_total counters, which exist however histograms are stored.",
)

_pipeline_records.record(
    "stage:gpuvitals_stage_items:rate5m",
    "rate(gpuvitals_stage_items_total[5m])",
    meaning="A stage's items a second",
)
_pipeline_records.record(
    "pipeline:gpuvitals_pipeline_items:rate5m",
    "rate(gpuvitals_pipeline_items_total[5m])",
    meaning="A pipeline's items a second",
)
_pipeline_records.record(
    "stage:gpuvitals_stage_busy_seconds_per_workers:ratio_rate5m",
    "rate(gpuvitals_stage_busy_seconds_total[5m]) / (gpuvitals_stage_workers > 0)",
    meaning="A stage's saturation: the share of its workers' time that is spent on items",
)
_pipeline_records.record(
    "stage:gpuvitals_stage_over_objective_per_items:ratio_rate5m",
    """
        rate(gpuvitals_stage_over_objective_total[5m])
        / ignoring (objective) group_left () (rate(gpuvitals_stage_items_total[5m]) > 0)
    """,
    meaning="The share of a stage's items that miss each objective",
)
_pipeline_records.record(
    "stage:gpuvitals_stage_items:increase1h", "increase(gpuvitals_stage_items_total[1h])"
)
_pipeline_records.record(
    "stage:gpuvitals_stage_over_objective:increase1h",
    "increase(gpuvitals_stage_over_objective_total[1h])",
)
_pipeline_records.record(
    "stage:gpuvitals_stage_over_objective_per_items:ratio_rate1h",
    """
        stage:gpuvitals_stage_over_objective:increase1h
        / ignoring (objective) group_left () (stage:gpuvitals_stage_items:increase1h > 0)
    """,
    meaning="The same share over an hour",
)
_pipeline_records.record(
    "pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate5m",
    """
        rate(gpuvitals_pipeline_over_objective_total[5m])
        / ignoring (objective) group_left () (rate(gpuvitals_pipeline_items_total[5m]) > 0)
    """,
    meaning="The share of a pipeline's items that miss each objective",
)
_pipeline_records.record(
    "pipeline:gpuvitals_pipeline_items:increase1h", "increase(gpuvitals_pipeline_items_total[1h])"
)
_pipeline_records.record(
    "pipeline:gpuvitals_pipeline_over_objective:increase1h",
    "increase(gpuvitals_pipeline_over_objective_total[1h])",
)
_pipeline_records.record(
    "pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate1h",
    """
        pipeline:gpuvitals_pipeline_over_objective:increase1h
        / ignoring (objective) group_left () (pipeline:gpuvitals_pipeline_items:increase1h > 0)
    """,
    meaning="The same share over an hour",
)
_stage_quantiles = RuleGroup(
    "gpuvitals-stage-quantiles",
    "2m",
    "Each quantile takes the native histogram if there is one, else the classic "
    "buckets. Past the top classic edge it is +Inf, not that edge. An idle stage has no "
    "quantile (>= 0 drops NaN).",
)
_pipeline_quantiles = RuleGroup("gpuvitals-pipeline-quantiles", "2m")


def _record_quantiles(group: RuleGroup, level: str, subject: str) -> None:
    """`level` is stage or pipeline, as in the metrics' names."""
    metric = f"gpuvitals_{level}"
    overflow = f"{level}:{metric}_overflow_per_items:ratio_rate5m"
    group.record(
        overflow, f"rate({metric}_overflow_total[5m]) / (rate({metric}_items_total[5m]) > 0)"
    )
    for percent in (50, 95, 99):
        quantile, rest = percent / 100, (100 - percent) / 100
        group.record(
            f"{level}:{metric}_duration_seconds:p{percent}_rate5m",
            f"""
                histogram_quantile({quantile}, rate({metric}_duration_seconds[5m])) >= 0
                or Inf * ({overflow} > {rest})
                or histogram_quantile({quantile}, rate({metric}_duration_seconds_bucket[5m])) >= 0
            """,
            meaning=f"{subject} p{percent} on each node. It is `+Inf` past the top classic bucket",
        )


_record_quantiles(_stage_quantiles, "stage", "A stage's")
_record_quantiles(_pipeline_quantiles, "pipeline", "A pipeline's end-to-end")
