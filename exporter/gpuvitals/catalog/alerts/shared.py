"""Links, limits, annotations and parts of queries that several alerts have."""

from gpuvitals.catalog.alerts.model import Dashboard, Limit

GPU_DASHBOARD = Dashboard("gpu", ("instance", "uuid"))
EXPORTER_DASHBOARD = Dashboard("exporter", ("instance",))
FLEET_DASHBOARD = Dashboard("fleet", ("instance",))
MEMORY_DASHBOARD = Dashboard("memory", ("instance", "uuid", "owner", "program"))
PIPELINE_DASHBOARD = Dashboard("pipeline", ("owner", "pipeline", "variant"))
STAGE_DASHBOARD = Dashboard("pipeline", (*PIPELINE_DASHBOARD.variables, "stage"))

NODE = "cluster, job, instance"
GPU = f"{NODE}, uuid"
PIPELINE = f"{NODE}, owner, pipeline, variant"
OF_NODE = (
    '$of := printf "cluster=%q, job=%q, instance=%q" $labels.cluster $labels.job $labels.instance'
)
"""A template's statement that makes `$of` the matchers of the alert's node."""

SLOWDOWNS = (
    "GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold"
    "|GpuStuckAtIdleClock"
)
HELD_BACK = "pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info"

XID_AGE = Limit("age_seconds", 1800, "How long the error counts", bounds=(60, 86400), whole=True)

# A follow-up Xid often comes last, so the two before it are named too. The value is negative
# while the node is off, when its Xids may be too old to find.
LAST_XIDS = """
    {{ range $earlier, $_ := printf "sort(bottomk(3, round(time()
    - last_over_time(gpuvitals_gpu_xid_last_timestamp_seconds{job=%q, instance=%q, uuid=%q}[1d]))))"
    $labels.job $labels.instance $labels.uuid | query }}
    {{- if $earlier }}; before it{{ else }}Last Xid:{{ end }} {{ .Labels.xid }}
    {{- range printf "gpuvitals_xid_info{cluster=%q, job=%q, instance=%q, xid=%q}"
    $labels.cluster $labels.job $labels.instance .Labels.xid | query }} ({{ .Labels.xid_name }}){{ end }},
    {{ humanizeDuration .Value }} ago{{ else }}{{ if ge $value 0.0 }}No Xid was seen.{{ end }}{{ end }}
"""
# The annotation `verdict` names a faulty GPU that the pipeline waits for, then the bottleneck, then
# the cause of the slow items. They share one annotation, so that the message templates that users
# have already copied and edited show them all. The bottleneck and the cause are the commonest of
# the last two minutes, since the verdict of one moment may be "not sure yet". If neither is known,
# the text says so.
VERDICT = """
    {{ $of := printf "cluster=%q, job=%q, instance=%q, owner=%q, pipeline=%q, variant=%q"
    $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant }}
    {{- $limit := printf "topk(1, count_over_time(gpuvitals_pipeline_bottleneck{%s}[2m]))" $of | query }}
    {{- $tail := printf "topk(1, count_over_time(gpuvitals_pipeline_tail_info{%s, cause!=%q}[2m]))"
    $of "unknown" | query }}
    {{- $faults := printf "topk(1, ALERTS{alertname=~%q} and on (cluster, job, instance, uuid) HELD_BACK{%s})"
    "GpuDown|SLOWDOWNS" $of | query }}
    {{- range $faults }}It waits for GPU {{ .Labels.gpu }} ({{ .Labels.uuid }}), which has the fault {{ .Labels.alertname }}.
    {{- if or $limit $tail }} {{ end }}{{ end }}
    {{- range $limit }}{{ $stage := label "stage" . }}{{ $bound := label "bound" . -}}
    The bottleneck is {{ $stage }}, bound by {{ $bound }}:
    {{ if and (eq $stage "(untimed)" "step" "checkpoint") (eq $bound "cpu" "io") }}the status page shows its code.
    {{- else if eq $bound "cpu" }}add workers, or make it cheaper.
    {{- else if eq $bound "io" }}overlap its waits, or check what it waits for.
    {{- else if and (eq $bound "gpu") $faults }}repair that GPU first.
    {{- else if eq $bound "gpu" }}check the GPU for throttling, then batch or add GPUs.
    {{- else if eq $bound "memory" }}the host swaps, so free memory.
    {{- else }}more threads will not help; it needs cores, or processes for the GIL.{{ end }}
    {{- if $tail }} {{ end }}{{ end }}
    {{- range $tail }}{{ $cause := label "cause" . -}}
    Slow items
    {{ if eq $cause "queue" }}wait their turn
    {{- else if eq $cause "input" }}have larger inputs
    {{- else if eq $cause "compute" }}do extra work
    {{- else if eq $cause "wait" }}wait for I/O, a lock or a dependency
    {{- else if eq $cause "gc" }}meet a garbage collection
    {{- else if eq $cause "contention" }}wait for a core or the GIL
    {{- else if eq $cause "gpu" }}meet a throttled or shared GPU
    {{- else if eq $cause "allocator" }}wait for the GPU's allocator
    {{- else }}lose time{{ end }}
    {{- if label "queue" . }} in queue {{ label "queue" . }}{{ with label "stage" . }}, before {{ . }}{{ end }}
    {{- else if eq (label "stage" .) "(untimed)" }} outside every stage
    {{- else if label "stage" . }} in stage {{ label "stage" . }}{{ end }}
    {{- if label "function" . }}, at {{ label "function" . }} ({{ label "file" . }}:{{ label "line" . }}){{ end }}.
    The cause is {{ $cause }}:
    {{ if and (eq $cause "queue") (label "function" .) }}speed up that code, which the items ahead run.
    {{- else if eq $cause "queue" }}the status page says what they wait behind, and which stage needs workers.
    {{- else if eq $cause "input" }}shrink or cap large inputs, or give them workers of their own.
    {{- else if eq $cause "compute" }}make that work cheaper, or do it in the background.
    {{- else if eq $cause "wait" }}give that call a timeout, or make it ahead of time.
    {{- else if eq $cause "gc" }}try gc.freeze() after start-up.
    {{- else if eq $cause "contention" }}it needs more cores, a higher CPU limit, or processes for the GIL.
    {{- else if and (eq $cause "gpu") $faults }}repair that GPU first.
    {{- else if eq $cause "gpu" }}check the GPU for throttling, and for other programs.
    {{- else if eq $cause "allocator" }}leave more GPU memory free, or warm up with the largest input.
    {{- else }}the status page has the details.{{ end }}{{ end }}
    {{- if not (or $limit $tail $faults) }}No stage is known to be saturated
    {{- if printf "count_over_time(gpuvitals_pipeline_tail_info{%s}[2m])" $of | query }}, and the
    cause of the slow items is unknown: the status page says why, and shows where their time went.
    {{- else }}: look for slow inputs, bursts or a slow dependency.{{ end }}{{ end }}
""".replace("HELD_BACK", HELD_BACK).replace("SLOWDOWNS", SLOWDOWNS)


def alerts_of(name: str, series: str = "ALERTS", /, **labels: str) -> str:
    """A selector for an alert's own series, or for those of a record that is made from them."""
    matchers = (f'{label}="{value}"' for label, value in {"alertname": name, **labels}.items())
    return f"{series}{{{', '.join(matchers)}}}"


def unless_after(causes: str, symptom: str) -> str:
    """Keeps a GPU's ticket from starting once an alert has named its cause.

    The symptom is a mean over five minutes, so it outlasts the cause by that long. One that fires
    already goes on, or it would be called resolved just as things get worse.
    """
    return (
        f"unless on ({GPU}) (\n"
        f'  last_over_time(ALERTS{{alertname=~"{causes}", alertstate="firing", uuid!=""}}[5m])\n'
        f"  unless on ({GPU}) {alerts_of(symptom, alertstate='firing')}\n)"
    )
