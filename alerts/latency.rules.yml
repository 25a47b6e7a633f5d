# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# Tail latency.
groups:
  # A p95 objective allows 5% of items to be slower, a p99 objective 1%. By default these
  # fire at twice that, over five minutes (it goes on) and over an hour (it is no blip),
  # given enough items to tell.
  - name: gpuvitals-objectives
    interval: 30s
    rules:
      - alert: StageP95LatencyHigh
        expr: |
          stage:gpuvitals_stage_over_objective_per_items:ratio_rate5m{objective="p95"} > 0.1
          and stage:gpuvitals_stage_over_objective_per_items:ratio_rate1h > 0.1
          and stage:gpuvitals_stage_over_objective:increase1h >= 10
          and ignoring (objective) stage:gpuvitals_stage_items:increase1h >= 100
          unless ignoring (stage, objective) gpuvitals_pipeline_processes == 0
          unless on (cluster, job, instance, owner, pipeline, variant, stage) stage:gpuvitals_stage_cause_pages:info
        for: 2m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A stage misses its p95 objective.
          description: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q, owner=%q, pipeline=%q, variant=%q, stage=%q"
            $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant $labels.stage -}}
            Stage {{ $labels.stage }} of {{ $labels.pipeline }} on {{ $labels.instance }}:
            {{ $value | humanizePercentage }} of items miss the {{ $labels.objective }} objective
            {{- range printf "gpuvitals_stage_objective_seconds{%s, objective=%q}" $of $labels.objective | query }}
            of {{ humanizeDuration .Value }}{{ end }}.
            {{- range printf "stage:gpuvitals_stage_duration_seconds:%s_rate5m{%s} < Inf" $labels.objective $of | query }}
            The {{ $labels.objective }} is {{ humanizeDuration .Value }}.{{ end }}
          verdict: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q, owner=%q, pipeline=%q, variant=%q"
            $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant }}
            {{- $limit := printf "topk(1, count_over_time(gpuvitals_pipeline_bottleneck{%s}[2m]))" $of | query }}
            {{- $tail := printf "topk(1, count_over_time(gpuvitals_pipeline_tail_info{%s, cause!=%q}[2m]))"
            $of "unknown" | query }}
            {{- $faults := printf "topk(1, ALERTS{alertname=~%q} and on (cluster, job, instance, uuid) pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s})"
            "GpuDown|GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock" $of | query }}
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
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/StageP95LatencyHigh.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}&var-stage={{
            urlquery $labels.stage }}

      - alert: StageP99LatencyHigh
        expr: |
          stage:gpuvitals_stage_over_objective_per_items:ratio_rate5m{objective="p99"} > 0.02
          and stage:gpuvitals_stage_over_objective_per_items:ratio_rate1h > 0.02
          and stage:gpuvitals_stage_over_objective:increase1h >= 10
          and ignoring (objective) stage:gpuvitals_stage_items:increase1h >= 100
          unless ignoring (stage, objective) gpuvitals_pipeline_processes == 0
          unless on (cluster, job, instance, owner, pipeline, variant, stage) stage:gpuvitals_stage_cause_pages:info
        for: 2m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A stage misses its p99 objective.
          description: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q, owner=%q, pipeline=%q, variant=%q, stage=%q"
            $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant $labels.stage -}}
            Stage {{ $labels.stage }} of {{ $labels.pipeline }} on {{ $labels.instance }}:
            {{ $value | humanizePercentage }} of items miss the {{ $labels.objective }} objective
            {{- range printf "gpuvitals_stage_objective_seconds{%s, objective=%q}" $of $labels.objective | query }}
            of {{ humanizeDuration .Value }}{{ end }}.
            {{- range printf "stage:gpuvitals_stage_duration_seconds:%s_rate5m{%s} < Inf" $labels.objective $of | query }}
            The {{ $labels.objective }} is {{ humanizeDuration .Value }}.{{ end }}
          verdict: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q, owner=%q, pipeline=%q, variant=%q"
            $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant }}
            {{- $limit := printf "topk(1, count_over_time(gpuvitals_pipeline_bottleneck{%s}[2m]))" $of | query }}
            {{- $tail := printf "topk(1, count_over_time(gpuvitals_pipeline_tail_info{%s, cause!=%q}[2m]))"
            $of "unknown" | query }}
            {{- $faults := printf "topk(1, ALERTS{alertname=~%q} and on (cluster, job, instance, uuid) pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s})"
            "GpuDown|GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock" $of | query }}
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
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/StageP99LatencyHigh.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}&var-stage={{
            urlquery $labels.stage }}

      - alert: PipelineP95LatencyHigh
        expr: |
          pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate5m{objective="p95"} > 0.1
          and pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate1h > 0.1
          and pipeline:gpuvitals_pipeline_over_objective:increase1h >= 10
          and ignoring (objective) pipeline:gpuvitals_pipeline_items:increase1h >= 100
          unless ignoring (objective) gpuvitals_pipeline_processes == 0
          unless on (cluster, job, instance, owner, pipeline, variant) pipeline:gpuvitals_pipeline_cause_pages:info
        for: 2m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A pipeline misses its end-to-end p95 objective.
          description: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q, owner=%q, pipeline=%q, variant=%q"
            $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant -}}
            {{ $labels.pipeline }} on {{ $labels.instance }}:
            {{ $value | humanizePercentage }} of items miss the {{ $labels.objective }} objective
            {{- range printf "gpuvitals_pipeline_objective_seconds{%s, objective=%q}" $of $labels.objective | query }}
            of {{ humanizeDuration .Value }}{{ end }}.
            {{- range printf "pipeline:gpuvitals_pipeline_duration_seconds:%s_rate5m{%s} < Inf" $labels.objective $of | query }}
            The {{ $labels.objective }} is {{ humanizeDuration .Value }}.{{ end }}
          verdict: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q, owner=%q, pipeline=%q, variant=%q"
            $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant }}
            {{- $limit := printf "topk(1, count_over_time(gpuvitals_pipeline_bottleneck{%s}[2m]))" $of | query }}
            {{- $tail := printf "topk(1, count_over_time(gpuvitals_pipeline_tail_info{%s, cause!=%q}[2m]))"
            $of "unknown" | query }}
            {{- $faults := printf "topk(1, ALERTS{alertname=~%q} and on (cluster, job, instance, uuid) pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s})"
            "GpuDown|GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock" $of | query }}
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
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/PipelineP95LatencyHigh.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}

      - alert: PipelineP99LatencyHigh
        expr: |
          pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate5m{objective="p99"} > 0.02
          and pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate1h > 0.02
          and pipeline:gpuvitals_pipeline_over_objective:increase1h >= 10
          and ignoring (objective) pipeline:gpuvitals_pipeline_items:increase1h >= 100
          unless ignoring (objective) gpuvitals_pipeline_processes == 0
          unless on (cluster, job, instance, owner, pipeline, variant) pipeline:gpuvitals_pipeline_cause_pages:info
        for: 2m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A pipeline misses its end-to-end p99 objective.
          description: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q, owner=%q, pipeline=%q, variant=%q"
            $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant -}}
            {{ $labels.pipeline }} on {{ $labels.instance }}:
            {{ $value | humanizePercentage }} of items miss the {{ $labels.objective }} objective
            {{- range printf "gpuvitals_pipeline_objective_seconds{%s, objective=%q}" $of $labels.objective | query }}
            of {{ humanizeDuration .Value }}{{ end }}.
            {{- range printf "pipeline:gpuvitals_pipeline_duration_seconds:%s_rate5m{%s} < Inf" $labels.objective $of | query }}
            The {{ $labels.objective }} is {{ humanizeDuration .Value }}.{{ end }}
          verdict: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q, owner=%q, pipeline=%q, variant=%q"
            $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant }}
            {{- $limit := printf "topk(1, count_over_time(gpuvitals_pipeline_bottleneck{%s}[2m]))" $of | query }}
            {{- $tail := printf "topk(1, count_over_time(gpuvitals_pipeline_tail_info{%s, cause!=%q}[2m]))"
            $of "unknown" | query }}
            {{- $faults := printf "topk(1, ALERTS{alertname=~%q} and on (cluster, job, instance, uuid) pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s})"
            "GpuDown|GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock" $of | query }}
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
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/PipelineP99LatencyHigh.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}

      # Pipelines for which any condition above holds, even if its alert is turned off.
      - record: pipeline:gpuvitals_pipeline_late:info
        expr: |
          group without (stage, objective) (
            stage:gpuvitals_stage_over_objective_per_items:ratio_rate5m{objective="p95"} > 0.1
            and stage:gpuvitals_stage_over_objective_per_items:ratio_rate1h > 0.1
            and stage:gpuvitals_stage_over_objective:increase1h >= 10
            and ignoring (objective) stage:gpuvitals_stage_items:increase1h >= 100
            unless ignoring (stage, objective) gpuvitals_pipeline_processes == 0
            or
            stage:gpuvitals_stage_over_objective_per_items:ratio_rate5m{objective="p99"} > 0.02
            and stage:gpuvitals_stage_over_objective_per_items:ratio_rate1h > 0.02
            and stage:gpuvitals_stage_over_objective:increase1h >= 10
            and ignoring (objective) stage:gpuvitals_stage_items:increase1h >= 100
            unless ignoring (stage, objective) gpuvitals_pipeline_processes == 0
            or
            pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate5m{objective="p95"} > 0.1
            and pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate1h > 0.1
            and pipeline:gpuvitals_pipeline_over_objective:increase1h >= 10
            and ignoring (objective) pipeline:gpuvitals_pipeline_items:increase1h >= 100
            unless ignoring (objective) gpuvitals_pipeline_processes == 0
            or
            pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate5m{objective="p99"} > 0.02
            and pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate1h > 0.02
            and pipeline:gpuvitals_pipeline_over_objective:increase1h >= 10
            and ignoring (objective) pipeline:gpuvitals_pipeline_items:increase1h >= 100
            unless ignoring (objective) gpuvitals_pipeline_processes == 0
          )

  - name: gpuvitals-regressions
    interval: 2m
    rules:
      # The median of the stage's own p95 over the day that ended half an hour ago.
      - record: stage:gpuvitals_stage_duration_seconds:median1d_p95_rate5m
        expr: quantile_over_time(0.5, stage:gpuvitals_stage_duration_seconds:p95_rate5m[1d] offset 30m)

      # Multiplying a few microseconds is noise, so the p95 must also have grown by enough.
      - alert: StageLatencyRegressed
        expr: |
          stage:gpuvitals_stage_duration_seconds:p95_rate5m
            / stage:gpuvitals_stage_duration_seconds:median1d_p95_rate5m > 2
          and stage:gpuvitals_stage_duration_seconds:p95_rate5m
            - stage:gpuvitals_stage_duration_seconds:median1d_p95_rate5m > 0.005
          and stage:gpuvitals_stage_items:rate5m > 0.2
          unless ignoring (objective) gpuvitals_stage_objective_seconds
          unless on (cluster, job, instance, owner, pipeline, variant, stage) stage:gpuvitals_stage_cause_pages:info
        for: 16m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A stage is much slower than it was.
          description: >-
            Stage {{ $labels.stage }} of {{ $labels.pipeline }} on {{ $labels.instance }}: the p95
            is {{ $value | printf "%.1f" }} times that of the past day.
            See what changed when it rose: a release, the inputs or the node.
          verdict: >-
            {{ $of := printf "cluster=%q, job=%q, instance=%q, owner=%q, pipeline=%q, variant=%q"
            $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant }}
            {{- $limit := printf "topk(1, count_over_time(gpuvitals_pipeline_bottleneck{%s}[2m]))" $of | query }}
            {{- $tail := printf "topk(1, count_over_time(gpuvitals_pipeline_tail_info{%s, cause!=%q}[2m]))"
            $of "unknown" | query }}
            {{- $faults := printf "topk(1, ALERTS{alertname=~%q} and on (cluster, job, instance, uuid) pipeline_gpu:gpuvitals_pipeline_held_back_by_fault:info{%s})"
            "GpuDown|GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock" $of | query }}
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
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/StageLatencyRegressed.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}&var-stage={{
            urlquery $labels.stage }}
