"""The records that count how many GPUs each holder has, and how many of them work.

usage.py defines the terms, adds its alert to this group, and makes the rule file.

A pod holds a GPU while the kubelet has given it one, or while it has a process there. Its containers
are one holder. What a user runs outside any pod or job, on a GPU that one holds, is nobody's busy
time.

On a shared GPU, the busy time is divided by the holders' own utilisation, and the idle time equally.
Sometimes their use cannot be told apart: see `gpuvitals_gpu_use_unattributed` below. They then
share all the busy time, and none of them gets a ticket while the GPU works. The parts are equal if
no holder has a utilisation, or if the MPS server has one.

A MIG instance counts by its compute slices: a 3g.40gb is 3/7 of an H100, and a 2g.12gb is half of
an A30. The slices that nobody holds are free.

Energy comes from the GPU's energy counter, or else from its power reading.
"""

from gpuvitals.catalog.alerts.model import RuleGroup
from gpuvitals.catalog.alerts.shared import NODE
from gpuvitals.durations import parse_duration

_HOLDER = "workload_namespace, workload_pod, slurm_job, user"
_DEVICE = "gpu, uuid, gpu_instance"
_MPS_SERVER = "nvidia-cuda-mps-server"
# They keep a GPU open whether or not anybody uses it.
_SERVICES = f"Xorg|Xwayland|gnome-shell|kwin_wayland|kwin_x11|{_MPS_SERVER}"

USAGE = RuleGroup("gpuvitals-usage", "1m")
SAMPLE_SECONDS = parse_duration(USAGE.interval)


def _is_fresh(selector: str) -> str:
    """A series that ends with no staleness marker would otherwise count for five more minutes."""
    return f"timestamp({selector}) > time() - 90"


def _minute_mean(counter: str) -> str:
    """Unlike rate(), it takes up exactly where the last minute ended. A reset gives nothing."""
    return f"""({counter} - {counter} offset 1m)
          / (timestamp({counter}) - timestamp({counter} offset 1m)) >= 0"""


USAGE.record("gpu:gpuvitals_gpu_up:fresh", f"gpuvitals_gpu_up and {_is_fresh('gpuvitals_gpu_up')}")
USAGE.record(
    "holder_device:gpuvitals_gpu_utilization_ratio:weight",
    f"""
        (
          clamp_min(sum without (workload_container) (
            gpuvitals_gpu_workload_utilization_ratio and {_is_fresh("gpuvitals_gpu_workload_info")}
            unless on (instance, uuid) gpuvitals_gpu_process_utilization_ratio{{program="{_MPS_SERVER}"}} > 0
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
    "that holders whose own utilisation is unknown get equal parts. So it is where the MPS server "
    "is credited with its clients' work.",
)
USAGE.record(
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
USAGE.record(
    "gpu:gpuvitals_gpu_energy_joules:rate1m",
    f"""
        (
          {_minute_mean("gpuvitals_gpu_energy_joules_total")}
          or gpuvitals_gpu_power_watts
        )
        and gpu:gpuvitals_gpu_up:fresh == 1
    """,
)
USAGE.record(
    "mig:gpuvitals_gpu_mig_slices:max",
    "max without (compute_instance, profile, mig_uuid) (\n  {}\n)".format(
        "\n  or ".join(
            f'{slices} * gpuvitals_gpu_mig_info{{profile=~"([0-9]c[.])?{slices}g[.].*"}}'
            for slices in (1, 2, 3, 4, 7)
        )
    ),
)
USAGE.record(
    "mig:gpuvitals_gpu_mig_slices_per_gpu:ratio",
    """
        mig:gpuvitals_gpu_mig_slices:max / 4
          and on (job, instance, uuid) gpuvitals_gpu_info{name=~".*(A30|RTX PRO 6000).*"}
        or mig:gpuvitals_gpu_mig_slices:max / 2
          and on (job, instance, uuid) gpuvitals_gpu_info{name=~".*(RTX PRO (4500|5000)|Thor).*"}
        or mig:gpuvitals_gpu_mig_slices:max / 7
    """,
)
USAGE.record(
    "device:gpuvitals_holders:count",
    f"count without ({_HOLDER}) (holder_device:gpuvitals_gpu_utilization_ratio:weight)",
)
USAGE.record(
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
USAGE.record(
    "device:gpuvitals_gpus:held",
    """
        device:gpuvitals_gpus:claimed / ignoring (gpu_instance) group_left ()
        clamp_min(sum without (gpu_instance) (device:gpuvitals_gpus:claimed), 1)
    """,
    comment="The devices of one GPU never add up to more than 1.",
)
USAGE.record(
    "gpu:gpuvitals_gpu_use_unattributed:info",
    f"""
        group by (instance, uuid) (
          gpuvitals_gpu_processes{{program=~"unknown|{_MPS_SERVER}"}}
          or gpuvitals_gpu_processes and on (instance, uuid, user) (
            gpuvitals_gpu_workload_info{{slurm_job!=""}} unless gpuvitals_gpu_workload_utilization_ratio
          )
          or count by (job, instance, uuid) (gpuvitals_gpu_workload_info) > 1
            unless on (instance, uuid) gpuvitals_gpu_workload_utilization_ratio
        )
    """,
    comment="The GPUs on which a holder may be at work with no utilisation of its own: its process "
    "cannot be seen, works through MPS, was started outside its job by the job's user, or could "
    "not be placed in one of several pods.",
)
USAGE.record(
    "device:gpuvitals_holders_busy_seconds:rate1m",
    f"""
        device:gpuvitals_gpu_busy_seconds:rate1m * (
          sum without ({_HOLDER}) (holder_device:gpuvitals_gpu_utilization_ratio:weight)
          / sum without (program, user) (
            gpuvitals_gpu_process_utilization_ratio{{program!~"{_SERVICES}"}}
          ) < 1
        )
        unless on (instance, uuid) gpu:gpuvitals_gpu_use_unattributed:info
        or device:gpuvitals_gpu_busy_seconds:rate1m
    """,
    comment="A device's busy time, less the part of the processes that belong to no holder.",
)
USAGE.record(
    "holder_device:gpuvitals_gpus:busy",
    f"""
        holder_device:gpuvitals_gpu_utilization_ratio:weight
        * ignoring ({_HOLDER}) group_left () (
          device:gpuvitals_gpus:held * device:gpuvitals_holders_busy_seconds:rate1m
          / sum without ({_HOLDER}) (holder_device:gpuvitals_gpu_utilization_ratio:weight)
        )
    """,
    comment="A device's busy time goes to those who used it.",
)
USAGE.record(
    "holder_device:gpuvitals_gpus:held",
    f"""
        holder_device:gpuvitals_gpus:busy
        + ignoring ({_HOLDER}) group_left ()
          device:gpuvitals_gpus:held * (1 - device:gpuvitals_holders_busy_seconds:rate1m)
          / device:gpuvitals_holders:count
        or sgn(holder_device:gpuvitals_gpu_utilization_ratio:weight)
        * ignoring ({_HOLDER}) group_left ()
          (device:gpuvitals_gpus:held / device:gpuvitals_holders:count)
    """,
    comment="The rest of its time is shared equally.",
)
USAGE.record(
    "holder:gpuvitals_gpus:held",
    f"sum without ({_DEVICE}) (holder_device:gpuvitals_gpus:held)",
    comment="One series for each holder on each node. Held is busy, idle and unknown together.",
    meaning="The GPUs that a pod, job or user holds on a node",
)
USAGE.record(
    "holder:gpuvitals_gpus:busy",
    f"sum without ({_DEVICE}) (holder_device:gpuvitals_gpus:busy)",
    meaning="The part of the held GPUs that is busy",
)
USAGE.record(
    "holder:gpuvitals_gpus:idle",
    f"""
        sum without ({_DEVICE}) (
          holder_device:gpuvitals_gpus:held - holder_device:gpuvitals_gpus:busy
        )
    """,
    meaning="The part of the held GPUs that is idle",
)
USAGE.record(
    "holder:gpuvitals_gpus:unknown",
    f"""
        sum without ({_DEVICE}) (
          holder_device:gpuvitals_gpus:held unless holder_device:gpuvitals_gpus:busy
        )
    """,
    meaning="The part of the held GPUs that gives no utilisation",
)
USAGE.record(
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
    meaning="The watts that are charged to a pod, job or user on a node",
)
USAGE.record(
    "holder:gpuvitals_gpu_activity_ratio:max",
    f"""
        max without ({_DEVICE}, engine) (
          holder_device:gpuvitals_gpus:busy / ignoring ({_HOLDER}) group_left () device:gpuvitals_gpus:held
            unless on (instance, uuid) gpu:gpuvitals_gpu_use_unattributed:info
          or sgn(holder_device:gpuvitals_gpus:held)
            * ignoring ({_HOLDER}) group_left () device:gpuvitals_gpu_busy_seconds:rate1m
          or sgn(holder_device:gpuvitals_gpus:held) * ignoring ({_HOLDER}, engine) group_left (engine)
            topk without (engine) (1, gpuvitals_gpu_engine_utilization_ratio > 0)
        )
    """,
    comment="The holder's own use of its busiest device, or all use where that cannot be told "
    "apart. A transcoder may run no kernel, so the video engines count too.",
)
USAGE.record(
    "instance:gpuvitals_gpus:seen",
    """
        gpuvitals_host_expected_gpus > count without (gpu, uuid) (gpu:gpuvitals_gpu_up:fresh)
        or count without (gpu, uuid) (gpu:gpuvitals_gpu_up:fresh)
    """,
    comment="The GPUs of a node that reports any, with those that it misses.",
)
USAGE.record(
    "instance:gpuvitals_gpus:down",
    "instance:gpuvitals_gpus:seen - sum without (gpu, uuid) (gpu:gpuvitals_gpu_up:fresh)",
    comment="Each of a node's GPUs is held, or else down, free or unseen.",
    meaning="A node's GPUs that are lost, hung, missing or released",
)
USAGE.record(
    "instance:gpuvitals_gpus:free",
    """
        sum without (gpu, uuid) (
          clamp_min(1 - sum without (gpu_instance) (device:gpuvitals_gpus:held), 0)
          or gpu:gpuvitals_gpu_up:fresh
        )
    """,
    meaning="A node's GPUs, or parts of them, that work and that nobody holds",
)
USAGE.record(
    "instance:gpuvitals_gpus:unseen",
    f"""
        0 * instance:gpuvitals_gpus:seen
        or on ({NODE}) topk by ({NODE}) (1, last_over_time(instance:gpuvitals_gpus:seen[1d]))
          unless on (cluster, instance) instance:gpuvitals_gpus:seen
          and on (cluster, instance) (up or instance:gpuvitals_kubernetes_node_ready:bool)
    """,
    comment="The GPUs that a node had when it last reported any, for up to a day. One that is "
    "neither a target nor known to Kubernetes may be gone for good.",
    meaning="The GPUs of a node that cannot be scraped or reports none, for up to a day",
)
USAGE.record(
    "instance:gpuvitals_gpu_free_energy_joules:rate1m",
    """
        sum without (gpu, uuid) (
          gpu:gpuvitals_gpu_energy_joules:rate1m
          * (0 * group without (gpu_instance) (device:gpuvitals_gpus:held) or gpu:gpuvitals_gpu_up:fresh)
        )
    """,
    comment="The energy of the GPUs that nobody holds.",
)
