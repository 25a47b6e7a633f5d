"""Who holds the GPUs, and who leaves them idle.

A holder is a pod, a Slurm job, or a user on a GPU that has neither. A device is a whole GPU or a
MIG instance. Each sample of a record stands for one minute, and the Usage dashboard adds the
samples up, so this group's interval must stay as it is. docs/usage.md has the method.
"""

from gpuvitals.catalog.alerts.model import Dashboard, Limit, Rule, RuleGroup
from gpuvitals.durations import parse_duration

USAGE_DASHBOARD = Dashboard("usage", ("workload_namespace", "user"))

_HOLDER = "workload_namespace, workload_pod, slurm_job, user"
_DEVICE = "gpu, uuid, gpu_instance"
# They keep a GPU open whether or not anybody uses it.
_SERVICES = "Xorg|Xwayland|gnome-shell|kwin_wayland|kwin_x11|nvidia-cuda-mps-server"

_usage = RuleGroup("gpuvitals-usage", "1m")
SAMPLE_SECONDS = parse_duration(_usage.interval)


def _is_fresh(selector: str) -> str:
    """A series that ends with no staleness marker would otherwise count for five more minutes."""
    return f"timestamp({selector}) > time() - 90"


def _minute_mean(counter: str) -> str:
    """Unlike rate(), it takes up exactly where the last minute ended. A reset gives nothing."""
    return f"""({counter} - {counter} offset 1m)
          / (timestamp({counter}) - timestamp({counter} offset 1m)) >= 0"""


_usage.record("gpu:gpuvitals_gpu_up:fresh", f"gpuvitals_gpu_up and {_is_fresh('gpuvitals_gpu_up')}")
_usage.record(
    "holder_device:gpuvitals_gpu_utilization_ratio:weight",
    f"""
        (
          clamp_min(sum without (workload_container) (
            gpuvitals_gpu_workload_utilization_ratio and {_is_fresh("gpuvitals_gpu_workload_info")}
            or 0 * ({_is_fresh("gpuvitals_gpu_workload_info")})
          ), 1e-9)
          or (
            clamp_min(sum without (program) (
              (gpuvitals_gpu_process_utilization_ratio or 0 * gpuvitals_gpu_processes)
              and {_is_fresh(f'gpuvitals_gpu_processes{{program!~"{_SERVICES}"}}')}
            ), 1e-9)
            unless ignoring (gpu_instance, workload_container, {_HOLDER})
              {_is_fresh("gpuvitals_gpu_workload_info")}
          )
        )
        and ignoring (gpu_instance, {_HOLDER}) gpu:gpuvitals_gpu_up:fresh == 1
    """,
    comment="One series for each holder of each device that works. The weight is never 0, so "
    "that holders whose own utilisation is unknown get equal parts.",
)
_usage.record(
    "device:gpuvitals_gpu_busy_seconds:rate1m",
    f"""
        clamp_max(
          {_minute_mean("gpuvitals_gpu_busy_seconds_total")}
          or gpuvitals_gpu_utilization_ratio
          or avg_over_time(gpuvitals_gpu_mig_graphics_activity_ratio[1m]),
          1
        )
    """,
    comment="Absent where the driver gives no utilisation, as for the MIG instances of an A100.",
)
_usage.record(
    "gpu:gpuvitals_gpu_energy_joules:rate1m",
    f"""
        (
          {_minute_mean("gpuvitals_gpu_energy_joules_total")}
          or gpuvitals_gpu_power_watts
        )
        and gpu:gpuvitals_gpu_up:fresh == 1
    """,
)
_usage.record(
    "mig:gpuvitals_gpu_mig_slices:max",
    "max without (compute_instance, profile, mig_uuid) (\n  {}\n)".format(
        "\n  or ".join(
            f'{slices} * gpuvitals_gpu_mig_info{{profile=~"([0-9]c[.])?{slices}g[.].*"}}'
            for slices in (1, 2, 3, 4, 7)
        )
    ),
)
_usage.record(
    "mig:gpuvitals_gpu_mig_slices_per_gpu:ratio",
    """
        mig:gpuvitals_gpu_mig_slices:max / 4
          and on (job, instance, uuid) gpuvitals_gpu_info{name=~".*(A30|RTX PRO 6000).*"}
        or mig:gpuvitals_gpu_mig_slices:max / 2
          and on (job, instance, uuid) gpuvitals_gpu_info{name=~".*(RTX PRO (4500|5000)|Thor).*"}
        or mig:gpuvitals_gpu_mig_slices:max / 7
    """,
)
_usage.record(
    "device:gpuvitals_holders:count",
    f"count without ({_HOLDER}) (holder_device:gpuvitals_gpu_utilization_ratio:weight)",
)
_usage.record(
    "device:gpuvitals_gpus:claimed",
    """
        mig:gpuvitals_gpu_mig_slices_per_gpu:ratio and device:gpuvitals_holders:count
        or device:gpuvitals_holders:count * ignoring (gpu_instance) group_left ()
          min without (gpu_instance) (mig:gpuvitals_gpu_mig_slices_per_gpu:ratio)
        or sgn(device:gpuvitals_holders:count)
    """,
    comment="A held device's size, in GPUs. A holder whose MIG instance is not known counts as "
    "the smallest one.",
)
_usage.record(
    "device:gpuvitals_gpus:held",
    """
        device:gpuvitals_gpus:claimed / ignoring (gpu_instance) group_left ()
        clamp_min(sum without (gpu_instance) (device:gpuvitals_gpus:claimed), 1)
    """,
    comment="The devices of one GPU never add up to more than 1.",
)
_usage.record(
    "holder_device:gpuvitals_gpus:busy",
    f"""
        holder_device:gpuvitals_gpu_utilization_ratio:weight
        * ignoring ({_HOLDER}) group_left () (
          device:gpuvitals_gpus:held * device:gpuvitals_gpu_busy_seconds:rate1m
          / sum without ({_HOLDER}) (holder_device:gpuvitals_gpu_utilization_ratio:weight)
        )
    """,
    comment="A device's busy time goes to those who used it.",
)
_usage.record(
    "holder_device:gpuvitals_gpus:held",
    f"""
        holder_device:gpuvitals_gpus:busy
        + ignoring ({_HOLDER}) group_left ()
          device:gpuvitals_gpus:held * (1 - device:gpuvitals_gpu_busy_seconds:rate1m)
          / device:gpuvitals_holders:count
        or sgn(holder_device:gpuvitals_gpu_utilization_ratio:weight)
        * ignoring ({_HOLDER}) group_left ()
          (device:gpuvitals_gpus:held / device:gpuvitals_holders:count)
    """,
    comment="The rest of its time is shared equally.",
)
_usage.record(
    "holder:gpuvitals_gpus:held",
    f"sum without ({_DEVICE}) (holder_device:gpuvitals_gpus:held)",
    comment="One series for each holder on each node. Held is busy, idle and unknown together.",
)
_usage.record(
    "holder:gpuvitals_gpus:busy", f"sum without ({_DEVICE}) (holder_device:gpuvitals_gpus:busy)"
)
_usage.record(
    "holder:gpuvitals_gpus:idle",
    f"""
        sum without ({_DEVICE}) (
          holder_device:gpuvitals_gpus:held - holder_device:gpuvitals_gpus:busy
        )
    """,
)
_usage.record(
    "holder:gpuvitals_gpus:unknown",
    f"""
        sum without ({_DEVICE}) (
          holder_device:gpuvitals_gpus:held unless holder_device:gpuvitals_gpus:busy
        )
    """,
)
_usage.record(
    "holder:gpuvitals_gpu_energy_joules:rate1m",
    f"""
        sum without ({_DEVICE}) (
          holder_device:gpuvitals_gpus:held * ignoring (gpu_instance, {_HOLDER}) group_left () (
            gpu:gpuvitals_gpu_energy_joules:rate1m
            / sum without (gpu_instance) (device:gpuvitals_gpus:held)
          )
        )
    """,
    comment="All of a GPU's energy goes to its holders, by the share that each holds.",
)
_usage.record(
    "holder:gpuvitals_gpu_activity_ratio:max",
    f"""
        max without ({_DEVICE}) (
          sgn(holder_device:gpuvitals_gpus:held) * ignoring ({_HOLDER}) group_left () (
            max without (engine) (gpuvitals_gpu_engine_utilization_ratio)
              > device:gpuvitals_gpu_busy_seconds:rate1m
            or device:gpuvitals_gpu_busy_seconds:rate1m
          )
        )
    """,
    comment="The holder's busiest device, whoever uses it. A transcoder may run no kernel, so "
    "the video engines count too.",
)
_usage.record(
    "instance:gpuvitals_gpus:down",
    "sum without (gpu, uuid) (gpu:gpuvitals_gpu_up:fresh == bool 0)",
    comment="Each of a node's GPUs is held, or else down, free or unseen.",
)
_usage.record(
    "instance:gpuvitals_gpus:free",
    """
        sum without (gpu, uuid) (
          clamp_min(1 - sum without (gpu_instance) (device:gpuvitals_gpus:held), 0)
          or gpu:gpuvitals_gpu_up:fresh
        )
    """,
)
_usage.record(
    "instance:gpuvitals_gpus:seen", "count without (gpu, uuid) (gpu:gpuvitals_gpu_up:fresh)"
)
_usage.record(
    "instance:gpuvitals_gpus:unseen",
    """
        0 * instance:gpuvitals_gpus:seen
        or last_over_time(instance:gpuvitals_gpus:seen[1d]) and up
    """,
    comment="The GPUs that a target had when it last reported any, for up to a day.",
)
_usage.record(
    "instance:gpuvitals_gpu_free_energy_joules:rate1m",
    """
        sum without (gpu, uuid) (
          gpu:gpuvitals_gpu_energy_joules:rate1m
          * (0 * group without (gpu_instance) (device:gpuvitals_gpus:held) or gpu:gpuvitals_gpu_up:fresh)
        )
    """,
    comment="The energy of the GPUs that nobody holds.",
)

WORKLOAD_GPUS_IDLE = _usage.alert(
    "WorkloadGpusIdle",
    "A pod or Slurm job holds GPUs and uses none of them.",
    Rule(
        severity="warning",
        wait="1h",
        when="A pod or Slurm job holds <<gpus>> or more GPUs, and each is under <<busy_ratio%>> busy",
        comment="The wait outlasts a start-up or a pause between epochs, and a node that misses "
        "some scrapes does not begin it again. The demo is left out, since an alert that names no "
        'node cannot be marked as simulated. "without (instance, node, pod)" spans nodes: add any '
        "other label that you set per node.",
        expr=f"""
            round(sum without (instance, node, pod) (
              holder:gpuvitals_gpus:held
              or last_over_time(holder:gpuvitals_gpus:held[<<busy_ratio.window>>])
                unless ignoring (pod, {_HOLDER}) instance:gpuvitals_gpus:seen
            ), 0.01) >= <<gpus>>
            and max without (instance, node, pod) (
              avg_over_time(holder:gpuvitals_gpu_activity_ratio:max{{
                workload_namespace!~<<WorkloadGpusIdle.excuse.namespaces>>, workload_pod!~<<WorkloadGpusIdle.excuse.pods>>,
                workload_pod!="", slurm_job=""
              }}[<<busy_ratio.window>>])
              or avg_over_time(holder:gpuvitals_gpu_activity_ratio:max{{
                slurm_job!~<<WorkloadGpusIdle.excuse.slurm_jobs>>, slurm_job!=""
              }}[<<busy_ratio.window>>])
            ) < <<busy_ratio>>
            unless group without (instance, node, pod) (
              holder:gpuvitals_gpus:unknown
              or last_over_time(holder:gpuvitals_gpus:held[<<busy_ratio.window>>])
                and ignoring ({_HOLDER}) instance:gpuvitals_simulated:bool == 1
            )
        """,
        description="""
            {{ if $labels.slurm_job }}Slurm job {{ $labels.slurm_job }} of {{ $labels.user }}
            {{- else }}Pod {{ $labels.workload_namespace }}/{{ $labels.workload_pod }}{{ end }} holds
            {{ $value }} GPU{{ if ne $value 1.0 }}s{{ end }} and runs next to nothing there.
        """,
        next_step="End it, or ask for GPUs only when it needs them. If it must stand by, excuse it "
        "in --alerts.config.",
    ),
    limits=[
        Limit("gpus", 1, "The fewest GPUs held. A share of a GPU counts as a fraction"),
        Limit("busy_ratio", 0.01, "The utilisation of its busiest GPU", "10m"),
    ],
    excuses={"namespaces": "workload_namespace", "pods": "workload_pod", "slurm_jobs": "slurm_job"},
    dashboard=USAGE_DASHBOARD,
    not_judged="It is about a workload on all its nodes, and says nothing of a node's health.",
)
