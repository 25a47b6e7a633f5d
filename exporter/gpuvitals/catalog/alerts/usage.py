"""Who holds the GPUs, and who leaves them idle.

A holder is a pod, a Slurm job, or a user on a GPU that has neither. A device is a whole GPU or a
MIG instance. Each sample of a record stands for one minute, and the Usage dashboard adds the
samples up, so this group's interval must stay as it is. docs/usage.md has the method.
"""

from gpuvitals.catalog.alerts.gpu_hours import USAGE
from gpuvitals.catalog.alerts.model import Dashboard, Limit, Rule
from gpuvitals.catalog.alerts.shared import NODE

USAGE_DASHBOARD = Dashboard("usage", ("workload_namespace", "user"))

_POD = "cluster, job, workload_namespace, workload_pod"
_JOB = "cluster, job, slurm_job"
WORKLOAD = f"{_POD}, slurm_job"
"""The labels that name a pod or job on all its nodes, whichever user its processes run as."""
UNUSED = "holder:gpuvitals_gpus:unused"
_WINDOW = "10m"

USAGE.record(
    "holder:gpuvitals_gpus:unseen",
    f"""
        (
          last_over_time(holder:gpuvitals_gpus:held{{slurm_job!=""}}[{_WINDOW}])
          or last_over_time(holder:gpuvitals_gpus:unseen[{_WINDOW}])
        )
        and on ({_JOB}) last_over_time(holder:gpuvitals_gpus:held{{slurm_job!=""}}[{_WINDOW}])
        unless on ({NODE}) instance:gpuvitals_gpus:down == 0
    """,
    comment="What a job last held on a node whose GPUs cannot all be read, while it has other nodes.",
)
USAGE.record(
    "holder:gpuvitals_may_be_working:info",
    f"""
        group without () (
          avg_over_time(holder:gpuvitals_gpu_activity_ratio:max[{_WINDOW}]) >= <<WorkloadGpusIdle.busy_ratio>>
          or last_over_time(holder:gpuvitals_gpus:unknown[{_WINDOW}])
          or holder:gpuvitals_gpus:unseen unless on ({NODE}, slurm_job) last_over_time(holder:gpuvitals_gpus:held[{_WINDOW}])
        )
    """,
)
USAGE.record(
    UNUSED,
    f"""
        (
          holder:gpuvitals_gpus:held
          or last_over_time(holder:gpuvitals_gpus:held[{_WINDOW}])
            unless on ({NODE}) (instance:gpuvitals_gpus:seen unless on ({NODE}) gpuvitals_kubelet_up == 0)
        )
        unless on ({WORKLOAD}, user) holder:gpuvitals_may_be_working:info
        unless on ({_JOB}) holder:gpuvitals_may_be_working:info{{slurm_job!=""}}
        unless on ({_POD}) holder:gpuvitals_may_be_working:info{{workload_pod!=""}}
    """,
    comment="The GPUs of the users, jobs and pods that work on none of their nodes. A pod and the "
    "jobs in it count as one. A node that misses some scrapes, or whose kubelet does not answer, "
    "keeps its holders.",
)

WORKLOAD_GPUS_IDLE = USAGE.alert(
    "WorkloadGpusIdle",
    "A pod or Slurm job holds GPUs and uses none of them.",
    Rule(
        severity="warning",
        wait="1h",
        when="A pod or Slurm job holds <<gpus>> or more GPUs, and each is under <<busy_ratio%>> busy",
        comment="The wait outlasts a start-up or a pause between epochs. The alert keeps the target "
        "labels if all the workload's nodes have the same ones. A job's step may run as root, so "
        "another user is named first. The demo is left out, since an alert that names no node "
        "cannot be marked as simulated.",
        expr=f"""
            round(sum by ({WORKLOAD}) (
              (
                {UNUSED}{{
                  workload_namespace!~<<WorkloadGpusIdle.excuse.namespaces>>, workload_pod!~<<WorkloadGpusIdle.excuse.pods>>,
                  workload_pod!="", slurm_job=""
                }}
                or {UNUSED}{{slurm_job!~<<WorkloadGpusIdle.excuse.slurm_jobs>>, slurm_job!=""}}
              )
              unless on ({NODE}) instance:gpuvitals_simulated:bool == 1
            ), 0.01)
            * on ({WORKLOAD}) group_right () topk by ({WORKLOAD}) (1, sgn(
              count without (instance, node, pod) ({UNUSED})
                == on ({WORKLOAD}) group_left () count by ({WORKLOAD}) ({UNUSED})
              or on ({WORKLOAD}) group by ({WORKLOAD}, user) (
                {UNUSED}{{user!="root"}} or on ({WORKLOAD}) {UNUSED}
              )
            )) >= <<gpus>>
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
        Limit("busy_ratio", 0.01, "The utilisation of its busiest GPU", _WINDOW),
    ],
    excuses={"namespaces": "workload_namespace", "pods": "workload_pod", "slurm_jobs": "slurm_job"},
    dashboard=USAGE_DASHBOARD,
    not_judged="It is about a workload on all its nodes, and says nothing of a node's health.",
)
