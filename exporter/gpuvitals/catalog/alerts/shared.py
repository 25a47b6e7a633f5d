"""Links, limits and annotations that several alerts have."""

from gpuvitals.catalog.alerts.model import Dashboard, Limit

GPU_DASHBOARD = Dashboard("gpu", ("instance", "uuid"))
EXPORTER_DASHBOARD = Dashboard("exporter", ("instance",))
FLEET_DASHBOARD = Dashboard("fleet", ("instance",))
MEMORY_DASHBOARD = Dashboard("memory", ("instance", "uuid", "owner", "program"))
PIPELINE_DASHBOARD = Dashboard("pipeline", ("owner", "pipeline", "variant"))

XID_AGE = Limit("age_seconds", 1800, "How long the error counts", bounds=(60, 86400), whole=True)

# A follow-up Xid often comes last, so the two before it are named too.
LAST_XIDS = """
    {{ range $earlier, $_ := printf "sort(bottomk(3, round(time()
    - gpuvitals_gpu_xid_last_timestamp_seconds{job=%q, instance=%q, uuid=%q})))"
    $labels.job $labels.instance $labels.uuid | query }}
    {{- if $earlier }}; before it{{ else }}Last Xid:{{ end }} {{ .Labels.xid }}
    {{- range printf "gpuvitals_xid_info{cluster=%q, job=%q, instance=%q, xid=%q}"
    $labels.cluster $labels.job $labels.instance .Labels.xid | query }} ({{ .Labels.xid_name }}){{ end }},
    {{ humanizeDuration .Value }} ago{{ else }}No Xid was seen.{{ end }}
"""
WORKLOADS = """
    {{ range $others, $_ := printf "gpuvitals_gpu_workload_info{job=%q, instance=%q, uuid=%q, gpu_instance=%q}"
    $labels.job $labels.instance $labels.uuid $labels.gpu_instance | query | sortByLabel "workload_pod" }}
    {{- if $others }}, {{ else }}Used by {{ end }}
    {{- if .Labels.slurm_job }}Slurm job {{ .Labels.slurm_job }} of {{ .Labels.user }}
    {{- else }}pod {{ .Labels.workload_namespace }}/{{ .Labels.workload_pod }}{{ end }}{{ end }}
"""
# The commonest of the last two minutes: the verdict of one moment may be "not sure yet".
VERDICT = """
    {{ with printf "topk(1, count_over_time(gpuvitals_pipeline_bottleneck{cluster=%q, job=%q,
    instance=%q, owner=%q, pipeline=%q, variant=%q}[2m]))" $labels.cluster $labels.job
    $labels.instance $labels.owner $labels.pipeline $labels.variant | query }}
    {{- $stage := first . | label "stage" }}{{ $bound := first . | label "bound" -}}
    The bottleneck is {{ $stage }}, bound by {{ $bound }}:
    {{ if and (eq $stage "(untimed)" "step" "checkpoint") (eq $bound "cpu" "io") }}the status page shows its code.
    {{- else if eq $bound "cpu" }}add workers, or make it cheaper.
    {{- else if eq $bound "io" }}overlap its waits, or check what it waits for.
    {{- else if eq $bound "gpu" }}check the GPU for throttling, then batch or add GPUs.
    {{- else if eq $bound "memory" }}the host swaps, so free memory.
    {{- else }}more threads will not help; it needs cores, or processes for the GIL.{{ end }}
    {{- else }}No stage is known to be saturated: look for slow inputs, bursts or a slow
    dependency.{{ end }}
"""
