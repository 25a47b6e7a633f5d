"""The flow of items.

"without (instance, node, pod)" spans nodes. Add any other label that you set per node.
"""

from gpuvitals.catalog import gpu, pipelines
from gpuvitals.catalog.alerts.causes import UNLESS_ITS_CAUSE_PAGES
from gpuvitals.catalog.alerts.model import Limit, Rule, RuleGroup
from gpuvitals.catalog.alerts.shared import PIPELINE_DASHBOARD, STAGE_DASHBOARD

_flow = RuleGroup("gpuvitals-flow", "30s")

_flow.record(
    "stage:gpuvitals_queue_depth:max",
    """
        max without (queue, producer, consumer, scope) (
          label_replace(
            gpuvitals_queue_info{consumer!=""} * ignoring (producer, consumer, scope) group_left
            gpuvitals_queue_depth,
            "stage", "$1", "consumer", "(?s)(.*)"
          )
          unless (
            label_replace(gpuvitals_queue_info{scope="watched"}, "stage", "$1", "consumer", "(?s)(.*)")
            and ignoring (instance, node, pod, queue, producer, consumer, scope)
            stage:gpuvitals_stage_items:rate5m > 0
          )
        )
    """,
    comment="Items that wait for each stage. A watched queue is seen from many nodes, and does "
    "not wait for this one while another takes from it.",
)
_flow.record(
    "stage:gpuvitals_queue_get_blocked_seconds:max_rate5m",
    """
        max without (queue, producer, consumer, scope) (
          label_replace(
            gpuvitals_queue_info{consumer!=""} * ignoring (producer, consumer, scope) group_left
            rate(gpuvitals_queue_get_blocked_seconds_total[5m]),
            "stage", "$1", "consumer", "(?s)(.*)"
          )
        )
    """,
    comment="Seconds per second that a stage waits for input, and for room to put its output.",
)
_flow.record(
    "stage:gpuvitals_queue_put_blocked_seconds:max_rate5m",
    """
        max without (queue, producer, consumer, scope) (
          label_replace(
            gpuvitals_queue_info{producer!="", consumer!=""}
            * ignoring (producer, consumer, scope) group_left
            rate(gpuvitals_queue_put_blocked_seconds_total[5m]),
            "stage", "$1", "producer", "(?s)(.*)"
          )
        )
    """,
)
_flow.record(
    "stage:gpuvitals_stage_usual_seconds:max",
    """
        max without (objective) (gpuvitals_stage_objective_seconds)
        or (
          gpuvitals_stage_busy_seconds_total
          - gpuvitals_stage_oldest_in_flight_seconds * gpuvitals_stage_in_flight
        ) / (gpuvitals_stage_items_total > 0)
    """,
    comment="How long an item may take: the objective, or else the mean of those that have "
    "finished.",
)
_flow.record(
    "stage:gpuvitals_stage_halted:info",
    """
        (stage:gpuvitals_stage_items:rate5m == 0) + 1
        and (
          gpuvitals_stage_in_flight > 0
          unless ignoring (program, role) gpuvitals_stage_info{role=~"task|handler"}
          or stage:gpuvitals_queue_depth:max > 0
        )
        unless (
          gpuvitals_stage_oldest_in_flight_seconds < <<PipelineStalled.usual_time_factor>> * stage:gpuvitals_stage_usual_seconds:max
          and gpuvitals_stage_in_flight > 0
        )
        unless stage:gpuvitals_queue_put_blocked_seconds:max_rate5m > <<PipelineStalled.held_back_ratio>>
        unless ignoring (stage) gpuvitals_pipeline_processes == 0
        unless ignoring (stage) gpuvitals_pipeline_processes_unable_to_report > 0
    """,
    comment="Stages that have work and finish none, and are not just held back by a later one. The "
    "counts of a program that is unable to report stand still, and say nothing. A pool's task or a request "
    "may last for as long as it likes, if nothing waits behind it.",
)
_flow.record(
    "pipeline:gpuvitals_pipeline_working:info",
    """
        group without (stage, uuid, mig_uuid) (
          stage:gpuvitals_stage_items:rate5m > 0
          or (
            gpuvitals_stage_gpu_info
            and on (job, instance, uuid) gpu:gpuvitals_gpu_memory_utilization_ratio:avg5m > <<PipelineStalled.memory_traffic_ratio>>
          )
          or (
            gpuvitals_stage_gpu_info
            and on (job, instance, mig_uuid) (
              gpuvitals_gpu_mig_info
              and ignoring (compute_instance, profile, mig_uuid)
              avg_over_time(gpuvitals_gpu_mig_dram_activity_ratio[5m]) > <<PipelineStalled.mig_memory_traffic_ratio>>
            )
          )
        )
    """,
    comment="Pipelines that do something, if not in every stage: a validation pass, say.",
)

PIPELINE_STALLED = _flow.alert(
    "PipelineStalled",
    "A pipeline has work and finishes none.",
    Rule(
        severity="critical",
        wait="10m",
        when="A stage has work, and has finished none in five minutes",
        comment="A halted stage is in a pause, not a stall, if the rest of its pipeline works, "
        "no item is stuck in it (a loop's body holds the pauses) and none piles up "
        "before it. A GPU that is down or hung, or a job's ranks, have their own page. The last clause "
        "bridges a failed scrape, which would otherwise start the wait anew, and page "
        "again.",
        expr="""
            stage:gpuvitals_stage_halted:info
            unless (
              stage:gpuvitals_stage_halted:info
              and ignoring (stage) pipeline:gpuvitals_pipeline_working:info
              unless (
                gpuvitals_stage_in_flight > 0
                unless ignoring (program, role) gpuvitals_stage_info{role="step"}
              )
              unless delta(stage:gpuvitals_queue_depth:max[5m]) > 0
            )
            unless on (cluster, job, instance, owner, pipeline, variant) rank:gpuvitals_rank_waits_for_its_job:info
            unless ignoring (stage, uuid, mig_uuid) (
              gpuvitals_stage_gpu_info
              and on (job, instance, uuid) ALERTS{alertname=~"GpuDown|GpuJobHung", gpu_instance=""}
              or gpuvitals_stage_gpu_info
              and on (job, instance, mig_uuid) (
                gpuvitals_gpu_mig_info
                and on (job, instance, uuid, gpu_instance) ALERTS{alertname="GpuJobHung"}
              )
            )
            or on (cluster, job, instance, owner, pipeline, variant, stage) (
              group without (alertname, alertstate, severity, simulated) (ALERTS{alertname="PipelineStalled"})
              and on (cluster, job, instance) (up == 0 and max_over_time(up[90s]) == 1)
            )
        """,
        description="""
            Stage {{ $labels.stage }} of {{ $labels.pipeline }} on {{ $labels.instance }} has
            stopped finishing items, while work waits.
        """,
        next_step="Take a stack dump (py-spy dump), then restart it.",
    ),
    limits=[
        Limit(
            "usual_time_factor",
            3,
            "An item is stuck after this many times its stage's objective, or else its mean",
        ),
        Limit(
            "held_back_ratio",
            0.5,
            "A stage that waits this much for room in its output is not the one that stopped",
            "5m",
            [pipelines.QUEUE_PUT_BLOCKED, pipelines.QUEUE_DEPTH, pipelines.STAGE_ITEMS],
        ),
        Limit(
            "memory_traffic_ratio",
            0.05,
            "Above this memory utilisation a pipeline's GPU is at work, as in validation",
            "5m",
            [gpu.MEMORY_UTILIZATION],
        ),
        Limit(
            "mig_memory_traffic_ratio",
            0.01,
            "The same for a MIG instance's DRAM activity",
            "5m",
            [gpu.MIG_DRAM_ACTIVITY],
        ),
    ],
    dashboard=STAGE_DASHBOARD,
    check="pipelines",
)

_LATE = f"(pipeline:gpuvitals_pipeline_late:info {UNLESS_ITS_CAUSE_PAGES['pipeline']})"

_flow.record(
    "queue:gpuvitals_queue_depth_per_capacity:ratio_avg5m",
    "avg_over_time(gpuvitals_queue_depth[5m]) / (gpuvitals_queue_capacity > 0)",
    comment="A full queue alone is a prefetch buffer doing its job. A watched queue is one "
    "queue however many nodes report it, so its alert names no node.",
)

QUEUE_SATURATED = _flow.alert(
    "QueueSaturated",
    "A queue is full while its pipeline misses an objective.",
    Rule(
        severity="warning",
        wait="5m",
        when="A queue is over <<full_ratio%>> full while its pipeline misses an objective",
        expr="""
            (
              queue:gpuvitals_queue_depth_per_capacity:ratio_avg5m > <<full_ratio>>
              unless ignoring (producer, consumer, scope) gpuvitals_queue_info{scope="watched"}
              and on (cluster, job, instance, owner, pipeline, variant) LATE
            )
            or (
              max without (instance, node, pod) (
                queue:gpuvitals_queue_depth_per_capacity:ratio_avg5m
                and ignoring (producer, consumer, scope) gpuvitals_queue_info{scope="watched"}
              ) > <<full_ratio>>
              and on (cluster, job, owner, pipeline, variant) LATE
            )
        """.replace("LATE", _LATE),
        description="""
            Queue {{ $labels.queue }} of {{ $labels.pipeline }} was {{ $value | humanizePercentage }}
            full on average over five minutes, and each item waits behind the rest.
        """,
        next_step="Speed up the stage after the last full queue, or shed load; a longer queue "
        "only adds latency.",
    ),
    limits=[
        Limit(
            "full_ratio",
            0.9,
            "The mean depth, against the capacity, that makes a queue full, for the verdict too",
            "5m",
            [pipelines.QUEUE_DEPTH],
        )
    ],
    dashboard=PIPELINE_DASHBOARD,
    check="pipelines",
    role="symptom",
)


STAGE_ERRORS_HIGH = _flow.alert(
    "StageErrorsHigh",
    "A stage fails on many items.",
    Rule(
        severity="warning",
        wait="10m",
        when="Over <<error_ratio%>> of a stage's items raise",
        expr="""
            rate(gpuvitals_stage_errors_total[<<error_ratio.window>>])
              / rate(gpuvitals_stage_items_total[<<error_ratio.window>>]) > <<error_ratio>>
            and increase(gpuvitals_stage_errors_total[<<errors.window>>]) >= <<errors>>
            unless ignoring (stage) gpuvitals_pipeline_processes == 0
        """,
        description="""
            Stage {{ $labels.stage }} of {{ $labels.pipeline }} on {{ $labels.instance }} raised on
            {{ $value | humanizePercentage }} of its items in the last five minutes.
        """,
        next_step="The exceptions are in the program's log.",
    ),
    limits=[
        Limit(
            "error_ratio",
            0.05,
            "The share of items that raise",
            "5m",
            [pipelines.STAGE_ERRORS, pipelines.STAGE_ITEMS],
        ),
        Limit("errors", 3, "The fewest errors that count", "5m"),
    ],
    dashboard=STAGE_DASHBOARD,
    check="pipelines",
)


PIPELINE_OVER_LIMIT = _flow.alert(
    "PipelineOverLimit",
    "A pipeline has so many series that further ones are left out.",
    Rule(
        severity="warning",
        wait="10m",
        when="A limit keeps a running program's pipelines, stages or queues out",
        expr="gpuvitals_pipeline_over_limit > 0",
        description="""
            {{ $labels.owner }} is over the limit on {{ $labels.kind }}s on {{ $labels.instance }},
            so further ones are left out. Look for an id in the names of {{ $labels.pipeline }}.
        """,
    ),
    dashboard=PIPELINE_DASHBOARD,
    check="pipelines",
    role="gap",
)
