"""How jobs use their GPUs.

"without (instance, node, pod)" spans nodes. Add any other label that you set per node.
"""

from gpuvitals.catalog import gpu, pipelines
from gpuvitals.catalog.alerts.affected import WORKLOADS
from gpuvitals.catalog.alerts.model import Limit, Rule, RuleGroup
from gpuvitals.catalog.alerts.shared import (
    GPU_DASHBOARD,
    MEMORY_DASHBOARD,
    PIPELINE_DASHBOARD,
    SLOWDOWNS,
    unless_after,
)

_jobs = RuleGroup("gpuvitals-jobs", "30s")

_jobs.record(
    "device:gpuvitals_gpu_excused:info",
    """
        group without (owner, pipeline, variant, stage) (
          gpuvitals_stage_gpu_info
          and ignoring (stage, uuid, mig_uuid) (
            stage:gpuvitals_stage_items:rate5m > 0
            or gpuvitals_stage_gpu_info and on (job, instance, uuid) gpuvitals_gpu_up == 0
          )
        )
    """,
    comment="Devices that have no hang to report: their pipeline moves, or waits for a GPU that "
    "is down, which has its own page.",
)
_jobs.record(
    "mig:gpuvitals_gpu_mig_spinning_occupancy_ratio:avg5m",
    """
        avg_over_time(gpuvitals_gpu_mig_sm_occupancy_ratio[5m]) < <<GpuJobHung.mig_occupancy_ratio>>
        and avg_over_time(gpuvitals_gpu_mig_graphics_activity_ratio[5m]) > <<GpuJobHung.busy_ratio>>
        and avg_over_time(gpuvitals_gpu_mig_dram_activity_ratio[5m]) < <<GpuJobHung.mig_memory_traffic_ratio>>
    """,
    comment="A MIG instance has no power of its own. Few active warps stand in for low power.",
)

GPU_JOB_HUNG = _jobs.alert(
    "GpuJobHung",
    "A GPU looks busy and does no work.",
    Rule(
        severity="critical",
        wait="10m",
        when="Full utilisation at low power, with no memory traffic and no progress",
        comment="A kernel that spins on a peer looks busy, but draws little power and touches "
        "no memory. Ranks wait like that for a checkpoint too, so only time tells the "
        "two apart. Nothing tells it from a server that spins while idle, so users name those.",
        expr="""
            (
              avg_over_time(gpuvitals_gpu_power_watts[<<power_ratio.window>>])
                / last_over_time(gpuvitals_gpu_power_limit_watts[5m]) < <<power_ratio>>
              and gpu:gpuvitals_gpu_busy_seconds:rate5m > <<busy_ratio>>
              and gpu:gpuvitals_gpu_memory_utilization_ratio:avg5m < <<memory_traffic_ratio>>
              unless on (job, instance, uuid) device:gpuvitals_gpu_excused:info
              or mig:gpuvitals_gpu_mig_spinning_occupancy_ratio:avg5m
              unless ignoring (compute_instance, profile, mig_uuid) (
                gpuvitals_gpu_mig_info and on (job, instance, mig_uuid) device:gpuvitals_gpu_excused:info
              )
            )
            unless on (job, instance, uuid)
              rank:gpuvitals_rank_waits_for_its_job:info
            unless on (job, instance, uuid)
              gpuvitals_gpu_processes{program!="", program=~<<GpuJobHung.excuse.programs>>}
            unless on (job, instance, uuid, gpu_instance) (
              gpuvitals_gpu_workload_info{workload_namespace!="", workload_namespace=~<<GpuJobHung.excuse.namespaces>>}
              or gpuvitals_gpu_workload_info{workload_pod!="", workload_pod=~<<GpuJobHung.excuse.pods>>}
              or gpuvitals_gpu_workload_info{slurm_job!="", slurm_job=~<<GpuJobHung.excuse.slurm_jobs>>}
            )
        """,
        description="""
            {{ with $labels.gpu_instance }}MIG instance {{ . }} of {{ end }}GPU {{ $labels.gpu }} on
            {{ $labels.instance }} has been fully used for five minutes at {{ $value | humanizePercentage }}
            {{ if $labels.gpu_instance }}occupancy{{ else }}of its power limit{{ end }}, with no
            memory traffic and no progress, as in a collective deadlock.
        """,
        next_step="Dump every rank's stack, then restart the job. An inference server that spins "
        "while idle looks the same to NVML: excuse it in --alerts.config.",
    ),
    limits=[
        Limit(
            "busy_ratio",
            0.95,
            "The utilisation of a GPU or MIG instance that spins",
            "5m",
            [gpu.BUSY, gpu.MIG_GRAPHICS_ACTIVITY, pipelines.STAGE_ITEMS],
        ),
        Limit("power_ratio", 0.4, "Its power, against its limit", "5m", [gpu.POWER]),
        Limit(
            "memory_traffic_ratio", 0.02, "Its memory utilisation", "5m", [gpu.MEMORY_UTILIZATION]
        ),
        Limit(
            "mig_occupancy_ratio",
            0.1,
            "A MIG instance's SM occupancy, in place of power",
            "5m",
            [gpu.MIG_SM_OCCUPANCY],
        ),
        Limit(
            "mig_memory_traffic_ratio",
            0.01,
            "A MIG instance's DRAM activity",
            "5m",
            [gpu.MIG_DRAM_ACTIVITY],
        ),
    ],
    excuses={
        "programs": "program",
        "namespaces": "workload_namespace",
        "pods": "workload_pod",
        "slurm_jobs": "slurm_job",
    },
    annotations={"workloads": WORKLOADS},
    dashboard=GPU_DASHBOARD,
    check="pipelines",
)

_jobs.record(
    "stage:gpuvitals_stage_limits_input:ratio_rate5m",
    """
        (
          stage:gpuvitals_stage_busy_seconds_per_workers:ratio_rate5m > <<GpuStarved.input_wait_ratio>>
          and ignoring (program, role) gpuvitals_stage_info{role="loader"}
          or stage:gpuvitals_stage_busy_seconds_per_workers:ratio_rate5m > <<GpuStarved.saturation_ratio>>
          and stage:gpuvitals_queue_put_blocked_seconds:max_rate5m
        )
        and stage:gpuvitals_stage_items:rate5m > 0
        unless ignoring (uuid, mig_uuid) gpuvitals_stage_gpu_info
        unless ignoring (queue, producer, consumer, scope) label_replace(
          label_replace(gpuvitals_queue_info, "stage", "$1", "producer", "(?s)(.*)")
          and ignoring (queue, producer, consumer, scope, uuid, mig_uuid) gpuvitals_stage_gpu_info,
          "stage", "$1", "consumer", "(?s)(.*)"
        )
    """,
    comment="Stages that limit what a GPU gets: a loader that the loop mostly waits for, or a "
    "saturated stage that feeds a queue and is not itself fed by the GPU.",
)
_jobs.record(
    "device:gpuvitals_gpu_busy_seconds:rate5m",
    """
        max without (gpu, gpu_instance, compute_instance, profile) (
          gpu:gpuvitals_gpu_busy_seconds:rate5m
          or gpuvitals_gpu_mig_info
            * ignoring (compute_instance, profile, mig_uuid) group_left
            avg_over_time(gpuvitals_gpu_mig_graphics_activity_ratio[5m])
        )
    """,
    comment="Busy time by device. A MIG instance has only its GPM activity.",
)

GPU_STARVED = _jobs.alert(
    "GpuStarved",
    "A GPU idles while the stage that feeds it cannot keep up.",
    Rule(
        severity="warning",
        wait="10m",
        when="A GPU is under <<busy_ratio%>> busy, and waits for a saturated stage or loader",
        comment="A stage inside a loop's body has no queue of its own: it waits when the loop "
        "does.",
        expr="""
            max without (stage) (
              (device:gpuvitals_gpu_busy_seconds:rate5m < <<busy_ratio>>)
              * ignoring (owner, pipeline, variant, stage) group_right () (
                gpuvitals_stage_gpu_info
                and ignoring (uuid, mig_uuid) stage:gpuvitals_queue_get_blocked_seconds:max_rate5m > <<input_wait_ratio>>
                or gpuvitals_stage_gpu_info
                and ignoring (stage, uuid, mig_uuid) (
                  stage:gpuvitals_stage_limits_input:ratio_rate5m
                  and ignoring (program, role) gpuvitals_stage_info{role="loader"}
                )
              )
            )
            and ignoring (stage, uuid, mig_uuid) stage:gpuvitals_stage_limits_input:ratio_rate5m
            unless ignoring (uuid, mig_uuid) gpuvitals_pipeline_processes == 0
        """,
        description="""
            A GPU of {{ $labels.pipeline }} on {{ $labels.instance }} was busy only
            {{ $value | humanizePercentage }} of the last five minutes
            {{- range printf "topk(1, stage:gpuvitals_stage_limits_input:ratio_rate5m{cluster=%q, job=%q,
            instance=%q, owner=%q, pipeline=%q, variant=%q})"
            $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant | query }},
            waiting for {{ .Labels.stage }}{{ end }}.
        """,
        next_step="Give that stage more workers, or less to do.",
    ),
    limits=[
        Limit(
            "busy_ratio", 0.3, "The GPU's utilisation", "5m", [gpu.BUSY, gpu.MIG_GRAPHICS_ACTIVITY]
        ),
        Limit(
            "input_wait_ratio",
            0.5,
            "The share of the time in which its stage or loop waits for input",
            "5m",
            [pipelines.QUEUE_GET_BLOCKED],
        ),
        Limit(
            "saturation_ratio",
            0.9,
            "The share of its workers' time that makes a stage saturated, for the verdict too",
            "5m",
            [pipelines.STAGE_BUSY, pipelines.STAGE_ITEMS],
        ),
    ],
    has_uuid=True,
    dashboard=PIPELINE_DASHBOARD,
    check="pipelines",
    role="symptom",
)


CUDA_DEBUG_SETTING_ENABLED = _jobs.alert(
    "CudaDebugSettingEnabled",
    "A program runs with a debug setting that slows it.",
    Rule(
        severity="warning",
        wait="15m",
        when="A program runs with `CUDA_LAUNCH_BLOCKING`, a sanitizer or the like",
        expr="""
            gpuvitals_cuda_debug_setting == 1
            unless ignoring (setting) gpuvitals_program_processes == 0
        """,
        description="""
            {{ $labels.program }} of {{ $labels.owner }} on {{ $labels.instance }} runs with
            {{ $labels.setting }}.
        """,
        next_step="Unless someone is debugging it, remove that and restart it.",
    ),
    has_uuid=False,
    dashboard=MEMORY_DASHBOARD,
    check="debug",
)

_stragglers = RuleGroup("gpuvitals-stragglers", "1m")

_stragglers.record(
    "gpu:gpuvitals_gpu_pace:ratio_rate5m",
    """
        (
          gpu:gpuvitals_gpu_busy_seconds:rate5m
          or max without (compute_instance) (gpuvitals_gpu_mig_info{compute_instance="0"})
            * ignoring (profile, mig_uuid) group_left
            avg_over_time(gpuvitals_gpu_mig_graphics_activity_ratio[5m])
        )
        * ignoring (clock, gpu_instance, profile, mig_uuid) group_left () (
          avg_over_time(gpuvitals_gpu_clock_hertz{clock="sm"}[5m]) / (gpuvitals_gpu_clock_max_hertz > 0)
          or ignoring (clock) gpuvitals_gpu_up
        )
        and ignoring (gpu_instance, profile, mig_uuid) gpuvitals_gpu_up == 1
    """,
    comment="A GPU's pace is its busy share times its clock against the maximum: it falls "
    "whether the GPU is fed late or runs slowly. gpu_up drops the series of an index "
    "that the GPU no longer has, and is the factor where clocks are unknown. MIG "
    "activity is per GPU instance, so only its first compute instance counts.",
)
_stragglers.record(
    "team_gpu:gpuvitals_gpu_pace:ratio_rate5m",
    """
        gpu:gpuvitals_gpu_pace:ratio_rate5m
        * ignoring (gpu, gpu_instance, profile, owner, pipeline, variant, stage)
        group_right (gpu, gpu_instance, profile) (
          gpuvitals_stage_gpu_info
          and ignoring (stage, uuid, mig_uuid) gpuvitals_pipeline_processes > 0
        )
        or (
          gpu:gpuvitals_gpu_pace:ratio_rate5m
          and ignoring (gpu, gpu_instance, profile) device:gpuvitals_gpu_busy_seconds:rate5m > <<GpuStraggler.in_use_ratio>>
        )
        * ignoring (profile, mig_uuid, workload_namespace, workload_pod, slurm_job)
        group_right (profile, mig_uuid)
        group without (workload_container, user) (gpuvitals_gpu_workload_info)
    """,
    comment="One series for each GPU in each team: a pipeline's stage, a Slurm job or a pod. A "
    "shared GPU is in several teams, and once in each. A GPU that a workload does not "
    "use is in none.",
)
_stragglers.record(
    "team_gpu:gpuvitals_gpu_pace_per_median:ratio_rate5m",
    """
        team_gpu:gpuvitals_gpu_pace:ratio_rate5m
        / ignoring (instance, node, pod, gpu, uuid, gpu_instance, mig_uuid) group_left () (
          quantile without (instance, node, pod, gpu, uuid, gpu_instance, mig_uuid) (
            0.5, team_gpu:gpuvitals_gpu_pace:ratio_rate5m
          ) > <<GpuStraggler.median_pace_ratio>>
        )
    """,
    comment="Each GPU against the median of its team, if the team is hard at work. A MIG "
    "instance is compared with those of its own profile.",
)

GPU_STRAGGLER = _stragglers.alert(
    "GpuStraggler",
    "One GPU lags behind the others of its job.",
    Rule(
        severity="warning",
        wait="15m",
        when="A GPU has under <<pace_ratio%>> of the pace of the others in its pipeline, Slurm job or pod",
        comment="A GPU that lags in both its pipeline and its workload gets one alert, the "
        "pipeline's.",
        expr="""
            (
              min without (stage) (team_gpu:gpuvitals_gpu_pace_per_median:ratio_rate5m{pipeline!=""}) < <<pace_ratio>>
              or on (job, instance, uuid, mig_uuid)
              team_gpu:gpuvitals_gpu_pace_per_median:ratio_rate5m{pipeline=""} < <<pace_ratio>>
            )
        """,
        unless=unless_after(SLOWDOWNS, "GpuStraggler"),
        description="""
            {{ with $labels.gpu_instance }}MIG instance {{ . }} of {{ end }}GPU {{ $labels.gpu }} on
            {{ $labels.instance }} works at {{ $value | humanizePercentage }} of the pace of the others in
            {{ with $labels.pipeline }}pipeline {{ . }}{{ else }}its workload{{ end }}.
        """,
        next_step="Compare its clocks, links and input with theirs.",
    ),
    limits=[
        Limit("pace_ratio", 0.75, "A GPU's pace, against the median of its job", "5m"),
        Limit("median_pace_ratio", 0.5, "The median pace above which a job is judged", "5m"),
        Limit(
            "in_use_ratio",
            0.05,
            "The utilisation above which a GPU is part of its Slurm job or pod",
            "5m",
        ),
    ],
    annotations={"workloads": WORKLOADS},
    dashboard=GPU_DASHBOARD,
    not_judged="It compares GPUs across nodes.",
)
