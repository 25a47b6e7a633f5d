"""The ranks of distributed jobs, compared across their nodes."""

from gpuvitals.catalog.alerts import links
from gpuvitals.catalog.alerts.model import Dashboard, Limit, Rule, RuleGroup
from gpuvitals.catalog.alerts.shared import SLOWDOWNS, unless_after

GPU_FAULTS = (
    *("GpuDown", "GpuXidCritical", "GpuEccUncorrected", "GpuRecoveryActionRequired"),
    *("GpuRowRemapFailed", "GpuFabricUnhealthy", "GpuNvlinkDegraded"),
)
PORT_FAULTS = ("InfinibandPortDown",)
"""The alerts that can hang a rank. One that names no GPU concerns all the ranks of its node."""

QUIET, LONG_QUIET, LONGEST_STALL = "2m", "13m", "1h"
SUSPICION = {"ended": 32, "silent": 16, "behind": 8, "elsewhere": 4, "fault": 2}
"""Each outweighs all those after it. A rank also gets 1 / the number of ranks with its stack."""
TIE_BREAKS = {"new_place": 2**-14, "polling": 2**-15}
BEHIND_BY, BEHIND_RATIO = 8, 0.1
"""Gloo counts sends too, so ranks that differ by more than these two together have other roles."""
OUTLIVED_SECONDS = 120
"""A job that has gone on for this long after a rank ended does not wait for that rank."""
IN_STEP_RATIO = 0.8
"""Ranks whose rates of steps differ by more than this do not wait for each other."""
GPU_BUSY_RATIO, OWN_WAIT_RATIO = 0.95, 0.25
"""A rank with a GPU this busy, for which it still waits this much, only feeds that GPU later."""

JOB_DASHBOARD = Dashboard("job", ("owner", "pipeline", "rank_job"))

_JOB = "cluster, job, owner, pipeline, variant, rank_job"
_RANK = f"{_JOB}, instance, rank"
_PROGRESS = "gpuvitals_rank_last_progress_timestamp_seconds"
_WORK = "gpuvitals_rank_last_work_timestamp_seconds"
_STALLED = "rank:gpuvitals_rank_stalled:last"
_PLACE = "rank:gpuvitals_rank_place:info"
_SUSPICION = "rank:gpuvitals_rank_suspicion:sum"
_SUSPECT = "rank:gpuvitals_rank_suspect:info"
_NAMED = "rank:gpuvitals_rank_named:info"
_MEMBER = "rank:gpuvitals_rank_last_progress_timestamp_seconds:last30m"


def _of_job(*more: str) -> str:
    """A template's statement that makes `$of` the matchers of the alert's job."""
    names = [*_JOB.split(", "), *more]
    matchers = ", ".join(f"{name}=%q" for name in names)
    return f'{{{{ $of := printf "{matchers}"\n{" ".join(f"$labels.{n}" for n in names)} -}}}}'


def _unchanged(metric: str, window: str) -> str:
    """Keeps the jobs in which no rank's timestamp has changed. A young series counts as changed."""
    latest = f"last_over_time({metric}[90s])"
    earlier = f"last_over_time({metric}[90s] offset {window})"
    return f"unless on ({_JOB}) ({latest} unless {latest} == {earlier})"


def _minority(ranks: str) -> str:
    return (
        f"{ranks} and on ({_JOB}) 2 * count by ({_JOB}) ({ranks}) <= count by ({_JOB}) ({_PLACE})"
    )


_hangs = RuleGroup("gpuvitals-ranks", "30s")

_hangs.record(
    _STALLED,
    """
        gpuvitals_rank_stalled
        or last_over_time(gpuvitals_rank_stalled[90s]) and on (cluster, job, instance) up == 0
    """,
    comment="It bridges a failed scrape, which would otherwise end the alert and page again.",
)
_hangs.record(
    _MEMBER,
    f"""
        (
          last_over_time({_PROGRESS}[90s])
          unless on ({_RANK}) {_STALLED}{{state="ended"}}
          or (last_over_time({_PROGRESS}[30m]) or last_over_time({_MEMBER}[3m]))
          >= on ({_JOB}) group_left () max by ({_JOB}) ({_PROGRESS}) - {OUTLIVED_SECONDS}
        )
        and on ({_JOB}) {_STALLED} == 1
    """,
    comment="The ranks of each job in which one has work and has stalled. One that has ended, or "
    "no longer reports, belongs to the job unless that has gone on without it. It reads its own "
    "last result, so that a lost node is not forgotten while the job hangs.",
)
_hangs.record(
    _PLACE,
    f"""
        (
          {_STALLED} * 0 + 1 and on ({_RANK}) {_MEMBER}
          or on ({_RANK}) label_replace({_MEMBER} * 0 + 1, "state", "missing", "", "")
        )
        and on ({_JOB}) count by ({_JOB}) ({_MEMBER}) > 1
        unless on ({_JOB}) (last_over_time({_PROGRESS}[90s]) unless on ({_RANK}) {_STALLED})
    """,
    comment="Where each rank is, in the jobs of which every rank has stalled.",
)
_hangs.record(
    "rank:gpuvitals_rank_collectives_behind:info",
    f"""
        0 < (
          max by ({_JOB}) (last_over_time(gpuvitals_rank_collectives_total[90s]))
          - on ({_JOB}) group_right () last_over_time(gpuvitals_rank_collectives_total[90s])
          and on ({_RANK}) {_PLACE}{{state!~"stopped|silent|ended|missing"}}
        ) <= on ({_JOB}) group_left ()
        {BEHIND_BY} + {BEHIND_RATIO} * max by ({_JOB}) (last_over_time(gpuvitals_rank_collectives_total[90s]))
    """,
    comment="How many collectives a stalled rank has not begun that another has. The last number "
    "of one that no longer reports is from before it stopped.",
)
_REASONS = {
    "ended": [f'{_PLACE}{{state=~"ended|missing"}}'],
    "silent": [f'{_PLACE}{{state=~"stopped|silent"}}'],
    "behind": [_minority("rank:gpuvitals_rank_collectives_behind:info")],
    "elsewhere": [f'{_PLACE}{{state="io"}}', _minority(f'{_PLACE}{{state="other"}}')],
    "fault": [
        f"{_PLACE} and on ({_RANK}) (gpuvitals_rank_info and on (cluster, job, instance, uuid) "
        f'ALERTS{{alertname=~"{"|".join(GPU_FAULTS)}", uuid!=""}})',
        f"{_PLACE} and on (cluster, job, instance) "
        f'ALERTS{{alertname=~"{"|".join(GPU_FAULTS + PORT_FAULTS)}", gpu=""}}',
    ],
    "new_place": [f'{_PLACE}{{new_place="true"}}'],
    "polling": [f'{_PLACE}{{state="polling"}}'],
}
_TERMS = [
    f"{weight:.15f}".rstrip("0").rstrip(".")
    + f' * label_replace(group by ({_RANK}) ({" or ".join(_REASONS[name])}), "reason", "{name}", "", "")'
    for name, weight in (SUSPICION | TIE_BREAKS).items()
]
_hangs.record(
    _SUSPICION,
    "\n".join(
        [
            f"sum by ({_RANK}) (",
            f"  {_PLACE} / on ({_JOB}, stack) group_left () count by ({_JOB}, stack) ({_PLACE})",
            *(f"  or {term}" for term in _TERMS),
            ")",
        ]
    ),
    comment="Which rank the others wait for. In order: one that has ended; is silent; is behind in "
    "its collectives; is not waiting; has a faulty GPU or port; has the rarest stack.",
)
_hangs.record(
    _SUSPECT,
    f"""
        {_PLACE}
        and on ({_RANK}) {_SUSPICION} > on ({_JOB}) group_left () max by ({_JOB}) ({_SUSPICION}) - 1e-7
    """,
)
_hangs.record(
    _NAMED,
    f"""
        topk by ({_JOB}) (1,
          (
            gpuvitals_rank_info
            or on ({_RANK}) last_over_time(gpuvitals_rank_info[30m])
            or on ({_RANK}) last_over_time({_NAMED}[3m])
          )
          and on ({_RANK}) bottomk by ({_JOB}) (1, {_MEMBER} and on ({_RANK}) {_SUSPECT})
        )
    """,
    comment="One rank for each stalled job: of the suspects, the one that stopped first.",
)
_hangs.record(
    "rank:gpuvitals_rank_waits_for_its_job:info",
    f"""
        gpuvitals_rank_info and on ({_RANK}) (
          {_PLACE}
          or {_STALLED}{{state=~"waiting|polling"}}
          and on ({_RANK}) gpuvitals_rank_collectives_total
          and on ({_JOB}) count by ({_JOB}) ({_MEMBER}) > 1
        )
    """,
    comment="JobHung judges these ranks, so GpuJobHung and PipelineStalled leave them alone.",
)

_STACKS_URL = """
    {{ with query "LINKS" }}{{ first . | label "nodes"
    | reReplaceAll "ADDRESS" (reReplaceAll "^[^:]*$" "${0}:10445" $labels.instance)
    | reReplaceAll "HOST" (reReplaceAll ":[0-9]+$" "" $labels.instance) }}{{ end }}/
""".replace("LINKS", links.RECORD)
_WORKLOAD = """
    {{ with $labels.slurm_job }}Slurm job {{ . }} of {{ $labels.owner }}{{ else }}
    {{- with $labels.workload_pod }}Pod {{ $labels.workload_namespace }}/{{ . }}{{ end }}{{ end }}
"""
_DOING = """\
{{- define "doing" }}{{ $state := label "state" . }}
{{- if eq $state "ended" }}has ended
{{- else if eq $state "missing" }}no longer reports
{{- else if eq $state "stopped" }}is stopped
{{- else if eq $state "silent" }}is stopped, or holds the GIL
{{- else }}{{ if eq $state "waiting" "polling" }}waits{{ else }}stands still{{ end }}
{{- if label "function" . }} in {{ if and (label "calls" .) (or (eq $state "waiting")
(eq (label "function" .) "<module>")) }}{{ label "calls" . }}{{ else }}{{ label "function" . }}{{ end }}
({{ label "file" . }}:{{ label "line" . }}){{ end }}{{ end }}{{ end -}}
"""
_HUNG = (
    _DOING
    + _of_job()
    + f"""
{{{{- $it := printf "%s, instance=%q, rank=%q" $of $labels.instance $labels.rank -}}}}
Job {{{{ $labels.rank_job }}}} ({{{{ $labels.pipeline }}}}) has stopped.
{{{{ if $labels.rank }}}}Rank {{{{ $labels.rank }}}} on {{{{ $labels.instance }}}}
{{{{- range printf "gpuvitals_rank_pid{{%s}}" $it | query }}}}, PID {{{{ printf "%.0f" .Value }}}}{{{{ end }}}}
{{{{- with $labels.gpu }}}}, GPU {{{{ . }}}}{{{{ end }}}},
{{{{ range printf "topk(1, {_SUSPECT}{{%s}})" $it | query }}}}{{{{ template "doing" . }}}}{{{{ end }}}}
{{{{- range printf "count({_SUSPECT}{{%s}}) > 1" $of | query }}}}, and is one of {{{{ .Value }}}} like that{{{{ end }}}}.
{{{{- range printf "topk(1, ALERTS{{cluster=%q, job=%q, instance=%q, uuid=~%q, alertname=~%q}})"
$labels.cluster $labels.job $labels.instance (printf "%s|" $labels.uuid) "{"|".join(GPU_FAULTS + PORT_FAULTS)}" | query }}}}
Its {{{{ with .Labels.device }}}}node's port {{{{ . }}}}{{{{ else }}}}GPU{{{{ end }}}} has a fault, which is the likely cause: {{{{ .Labels.alertname }}}}.{{{{ end }}}}
{{{{- else }}}}No one rank stands out.{{{{ end }}}}
{{{{- range printf "topk(1, count by (state, function, file, line, calls) ({_PLACE}{{%s, rank!=%q}}))"
$of $labels.rank | query }}}}
{{{{ if eq .Value 1.0 }}}}Another rank{{{{ else }}}}Each of {{{{ .Value }}}} ranks{{{{ end }}}} {{{{ template "doing" . }}}}.{{{{ end }}}}
"""
)

JOB_HUNG = _hangs.alert(
    "JobHung",
    "A distributed job has stopped, and none of its ranks works.",
    Rule(
        severity="critical",
        wait="1m",
        when="Every rank has stalled, and none has shown a sign of work for two minutes",
        comment="It waits for 13 minutes if the odd rank may be in a slow call, if the job is "
        "starting or suspended, or if some ranks cannot be seen. After an hour with no progress, "
        "signs of work are no excuse. The labels name a rank only if it is in the minority.",
        expr=f"""
            (
              {_NAMED} and on ({_JOB}) 2 * count by ({_JOB}) ({_SUSPECT}) <= count by ({_JOB}) ({_PLACE})
              or on ({_JOB}) max without (rank, gpu, uuid) ({_NAMED})
            )
            and on ({_JOB}) (
              {_NAMED} {_unchanged(_WORK, QUIET)}
              unless on ({_JOB}) (
                {_SUSPECT}{{state=~"io|unknown|missing"}}
                or {_PLACE}{{starting="true"}}
                or {_NAMED} unless on ({_JOB}) {_PLACE}{{state!~"stopped|silent|ended"}}
                or count by ({_JOB}) ({_PLACE}) < max by ({_JOB}) (gpuvitals_rank_job_size)
              )
              or {_NAMED} {_unchanged(_WORK, LONG_QUIET)}
              or {_NAMED} {_unchanged(_PROGRESS, LONGEST_STALL)}
            )
        """,
        description=_HUNG,
        next_step="Keep the ranks' stacks, then restart the job from its checkpoint.",
    ),
    annotations={"workloads": _WORKLOAD, "stacks_url": _STACKS_URL},
    has_uuid=True,
    dashboard=JOB_DASHBOARD,
    check="pipelines",
)

_slow = RuleGroup("gpuvitals-slow-ranks", "1m")
_SYNC = "rank:gpuvitals_rank_sync_wait_seconds_per_sampled_seconds:ratio_rate5m"
_DATA = "rank:gpuvitals_rank_data_wait_seconds:rate5m"
_STEPS = "rank:gpuvitals_rank_steps:rate5m"
_LOST = "rank:gpuvitals_rank_slow_ratio:avg5m"


def _over_median(series: str) -> str:
    """The median of two ranks lies halfway between them."""
    median = f"quantile by ({_JOB}) (0.5, {series})"
    pair = f"(1 + (count by ({_JOB}) ({series}) == bool 2))"
    return f"({series} - on ({_JOB}) group_left () {median}) * on ({_JOB}) group_left () {pair}"


_slow.record(
    _SYNC,
    """
        rate(gpuvitals_rank_sync_wait_seconds_total[5m])
        / (rate(gpuvitals_rank_sampled_seconds_total[5m]) > 0)
        and gpuvitals_rank_pid
    """,
)
_slow.record(_DATA, "rate(gpuvitals_rank_data_wait_seconds_total[5m]) and gpuvitals_rank_pid")
_slow.record(_STEPS, "rate(gpuvitals_rank_steps_total[5m]) and gpuvitals_rank_pid")
_slow.record(
    _LOST,
    f"""
        max without (cause) (last_over_time(gpuvitals_rank_slow_ratio[1m]))
        or (
          (
            -{_over_median(_SYNC)} > 0.05
            or {_over_median(_DATA)} > 0.05
            unless {_over_median(_SYNC)} > 0.05
          )
          unless on ({_JOB}) min by ({_JOB}) ({_STEPS}) <= {IN_STEP_RATIO} * max by ({_JOB}) ({_STEPS})
          unless on ({_JOB}) gpuvitals_rank_stalled
          unless on ({_RANK}) (
            gpuvitals_rank_info
            and on ({_RANK}) {_SYNC} > {OWN_WAIT_RATIO}
            and on (cluster, job, instance, uuid) gpu:gpuvitals_gpu_busy_seconds:rate5m > {GPU_BUSY_RATIO}
          )
        )
    """,
    comment="The share of each step that a job loses to a rank: as its node judges it, or else by "
    "how much less it waits for the others, or how much more for its data, than the median rank.",
)

JOB_RANK_SLOW = _slow.alert(
    "JobRankSlow",
    "The ranks of a job wait for a slow one.",
    Rule(
        severity="warning",
        wait="10m",
        when="A job loses over <<lost_ratio%>> of each step to one of its ranks",
        expr=f"""
            ({_LOST} > <<lost_ratio>>)
            * on ({_RANK}) group_left (gpu, uuid, workload_namespace, workload_pod, slurm_job)
            gpuvitals_rank_info
        """,
        unless=unless_after(SLOWDOWNS, "JobRankSlow"),
        description=_of_job("instance", "rank")
        + """
Job {{ $labels.rank_job }} ({{ $labels.pipeline }}) loses {{ $value | humanizePercentage }} of each step to
rank {{ $labels.rank }} on {{ $labels.instance }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}.
{{- range printf "topk(1, gpuvitals_rank_slow_ratio{%s})" $of | query }}{{ $cause := label "cause" . }}
The cause is its {{ if eq $cause "gpu_clock" }}GPU's clock{{ else if eq $cause "gpu_link" }}GPU's link
{{- else }}{{ $cause }}{{ end }}.
{{- else }}{{ range printf "rank:gpuvitals_rank_data_wait_seconds:rate5m{%s}" $of | query }}
It waits for its data {{ .Value | humanizePercentage }} of the time.{{ end }}{{ end }}
""",
        next_step="Its node's status page shows where its time goes.",
    ),
    limits=[Limit("lost_ratio", 0.2, "The share of each step in which the others wait for it")],
    annotations={"workloads": _WORKLOAD, "stacks_url": _STACKS_URL},
    has_uuid=True,
    dashboard=JOB_DASHBOARD,
    not_judged="It compares ranks across nodes. A verdict names a slow rank among this node's.",
)
