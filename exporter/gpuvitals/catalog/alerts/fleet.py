"""What the Fleet dashboard reads in place of every GPU's raw series. No alert depends on these."""

from gpuvitals.catalog.alerts.model import RuleGroup

_GPU = "cluster, job, instance, gpu, uuid"
_MODELS = f"group by ({_GPU}, name, serial) (gpuvitals_gpu_info)"
_KNOWN = "gpu:gpuvitals_gpu_known:info"
_XID_AGE = "<<GpuXidCritical.age_seconds>>"

_fleet = RuleGroup("gpuvitals-fleet", "30s")

_fleet.record(
    "gpu:gpuvitals_gpu_trouble:rank",
    """
        1 * (gpuvitals_gpu_up == bool 0 and ignoring (gpu, uuid) gpuvitals_nvml_released == 1) > 0
        or 11 + (gpuvitals_gpu_up == 0)
        or 10 * group without (kind) (gpuvitals_gpu_ecc_errors_total{kind="uncorrected"} > 0)
        or 9 * group without (action) (
          gpuvitals_gpu_recovery_action > 0 or gpuvitals_gpu_row_remap_failed == 1
          or gpuvitals_gpu_ecc_sram_threshold_exceeded == 1 or gpuvitals_gpu_memory_unrepairable == 1
        )
        or 8 * group without (xid) (
          time() - gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m < <<GpuXidCritical.age_seconds>>
          and ignoring (xid) gpuvitals_gpu_up
        )
        or 7 * group without (reason) (
          rate(gpuvitals_gpu_throttled_seconds_total{reason="hw_power_brake"}[2m]) > <<GpuPowerBrake.throttled_ratio>>
        )
        or 6 * group without (reason) (
          rate(gpuvitals_gpu_throttled_seconds_total{reason=~"sw_thermal|hw_thermal"}[2m]) > <<GpuThermalThrottling.throttled_ratio>>
          unless ignoring (reason) gpu:gpuvitals_gpu_cold:info
          unless gpuvitals_gpu_throttled_seconds_total{reason="sw_thermal"} * ignoring (reason)
            group_left gpu:gpuvitals_gpu_holds_target:info
        )
        or 5 * (
          gpuvitals_gpu_up and on (job, instance, uuid) (
            ALERTS{alertname=~"Gpu.+", alertstate="firing", severity="critical"}
            or gpu:gpuvitals_gpu_nvlink_fault:value and on (cluster, job, instance, cause)
              ALERTS{alertname=~"Gpu.+", alertstate="firing", severity="critical", uuid=""}
          )
        )
        or 4 * sgn(gpuvitals_gpu_pcie_link_width < max without (evidence) (gpuvitals_gpu_pcie_link_width_expected))
        or 3 * group without () (
          avg_over_time(gpuvitals_gpu_thermal_margin_celsius[5m]) < <<GpuThermalMarginLow.margin_celsius>>
          and gpuvitals_gpu_up
          unless gpu:gpuvitals_gpu_desktop:info
        )
        or 2 * (
          gpuvitals_gpu_up and on (job, instance, uuid) (
            ALERTS{alertname=~"Gpu.+", alertstate="firing", severity="warning"}
            or gpu:gpuvitals_gpu_nvlink_fault:value and on (cluster, job, instance, cause)
              ALERTS{alertname=~"Gpu.+", alertstate="firing", severity="warning", uuid=""}
          )
        )
        or 0 * gpuvitals_gpu_up
    """,
    comment="One series per GPU: the rank of the worst thing that is true of it. The first line "
    "that has the GPU wins. A fault that several GPUs share has one alert, which names none of "
    "them. dashboards/kit/gpus.py has the words for each rank.",
)
_fleet.record(
    "gpu:gpuvitals_gpu_memory_used_bytes:idle15m",
    """
        gpuvitals_gpu_memory_used_bytes > 2^30
        and rate(gpuvitals_gpu_busy_seconds_total[15m]) < 0.01
    """,
    comment="Every CUDA context takes some hundreds of MiB, so less than 1 GiB does not count.",
)
_fleet.record(
    _KNOWN,
    f"""
        group by ({_GPU}, workload_namespace, workload_pod, slurm_job, user) (
          gpuvitals_gpu_workload_info
        ) * on ({_GPU}) group_left (name, serial) topk by ({_GPU}) (1, {_MODELS})
        or on ({_GPU}) {_MODELS}
        or {_KNOWN} and on ({_GPU}) gpuvitals_gpu_up == 0
        or {_KNOWN} and on (cluster, job, instance) (
          up == 0 or gpuvitals_nvml_up == 0 or ALERTS{{alertname="GpuvitalsDown"}}
          or last_over_time(instance:gpuvitals_gpu_down:count[5m]) unless on (cluster, job, instance) gpuvitals_gpu_up
        )
        or group by ({_GPU}, name, serial, workload_namespace) (
          ({_KNOWN} or {_KNOWN} offset 90s) and on ({_GPU}) (
            gpu:gpuvitals_gpu_trouble:rank >= 8
            or time() - max_over_time(gpu:gpuvitals_gpu_critical_xid_timestamp_seconds:last5m[{_XID_AGE}s]) < {_XID_AGE}
          )
        )
    """,
    comment="Each GPU's model and serial number, once for each workload that has it. A GPU that is "
    "down, or whose node is, keeps its last ones, so that the dashboards still find it. The five "
    "minutes bridge an exporter that is replaced. A GPU with an error keeps its namespaces, since "
    "the error may have ended their pods, even before its own record showed it.",
)
_fleet.record(
    "gpu:gpuvitals_gpu_unseen:info",
    "gpu:gpuvitals_gpu_known:info unless on (cluster, job, instance, uuid) gpuvitals_gpu_up",
    comment="The GPUs of the nodes that no longer report them.",
)
_fleet.record(
    "gpu:gpuvitals_gpu_throttled:bool",
    """
        max without (reason) (
          rate(gpuvitals_gpu_throttled_seconds_total{reason=~"sw_thermal|hw_thermal"}[2m])
            > bool <<GpuThermalThrottling.throttled_ratio>>
          unless gpuvitals_gpu_throttled_seconds_total{reason="sw_thermal"} * ignoring (reason)
            group_left gpu:gpuvitals_gpu_holds_target:info
          or rate(gpuvitals_gpu_throttled_seconds_total{reason="hw_power_brake"}[2m])
            > bool <<GpuPowerBrake.throttled_ratio>>
        )
        and gpuvitals_gpu_up == 1
    """,
)
_fleet.record(
    "gpu:gpuvitals_gpu_busy_seconds:rate2m",
    """
        clamp_max(rate(gpuvitals_gpu_busy_seconds_total[2m]), 1)
        and gpuvitals_gpu_busy_seconds_total
    """,
    comment="A rate outlives its series by its window, so only the GPUs that still report count. "
    "One GPU's rate can be a little over 1, since scrapes and refreshes are not in step.",
)
_fleet.record(
    "instance:gpuvitals_gpu_down:count",
    "sum without (gpu, uuid) (gpu:gpuvitals_gpu_trouble:rank == bool 11)",
    comment="These three are 0 on a node that has the reading, and absent on one that lacks it.",
)
_fleet.record(
    "instance:gpuvitals_gpu_throttled:count",
    "sum without (gpu, uuid) (gpu:gpuvitals_gpu_throttled:bool)",
)
_fleet.record(
    "instance:gpuvitals_gpu_errored:count",
    """
        sum without (gpu, uuid) (
          (gpu:gpuvitals_gpu_trouble:rank >= bool 8) * (gpu:gpuvitals_gpu_trouble:rank <= bool 10)
        )
    """,
    comment="An uncorrected error, a recovery action or a critical Xid.",
)
_fleet.record(
    "instance:gpuvitals_gpu_down_or_missing:count",
    """
        instance:gpuvitals_gpu_down:count + (instance:gpuvitals_gpu_missing:count > 0)
        or instance:gpuvitals_gpu_down:count
        or instance:gpuvitals_gpu_missing:count > 0
    """,
)
_fleet.record(
    "instance:gpuvitals_gpu_busy_seconds:sum_rate2m",
    "sum without (gpu, uuid) (gpu:gpuvitals_gpu_busy_seconds:rate2m)",
)
_fleet.record(
    "instance:gpuvitals_gpu_busy_seconds:count",
    "count without (gpu, uuid) (gpu:gpuvitals_gpu_busy_seconds:rate2m)",
)
_fleet.record(
    "instance:gpuvitals_gpu_memory_used_bytes:sum",
    "sum without (gpu, uuid) (gpuvitals_gpu_memory_used_bytes)",
)
_fleet.record(
    "instance:gpuvitals_gpu_memory_total_bytes:sum",
    "sum without (gpu, uuid) (gpuvitals_gpu_memory_total_bytes)",
)
_fleet.record(
    "instance:gpuvitals_gpu_power_watts:sum", "sum without (gpu, uuid) (gpuvitals_gpu_power_watts)"
)
_fleet.record(
    "instance:gpuvitals_gpu_power_limit_watts:sum",
    "sum without (gpu, uuid) (gpuvitals_gpu_power_limit_watts)",
)
_fleet.record(
    "instance:gpuvitals_gpu_energy_joules:sum_rate2m",
    "sum without (gpu, uuid) (rate(gpuvitals_gpu_energy_joules_total[2m]))",
)
_fleet.record(
    "instance:gpuvitals_gpu_thermal_margin_celsius:min",
    "min without (gpu, uuid) (gpuvitals_gpu_thermal_margin_celsius)",
)
