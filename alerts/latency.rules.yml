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
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/StageP95LatencyHigh.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}

      - alert: StageP99LatencyHigh
        expr: |
          stage:gpuvitals_stage_over_objective_per_items:ratio_rate5m{objective="p99"} > 0.02
          and stage:gpuvitals_stage_over_objective_per_items:ratio_rate1h > 0.02
          and stage:gpuvitals_stage_over_objective:increase1h >= 10
          and ignoring (objective) stage:gpuvitals_stage_items:increase1h >= 100
          unless ignoring (stage, objective) gpuvitals_pipeline_processes == 0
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
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/StageP99LatencyHigh.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}

      - alert: PipelineP95LatencyHigh
        expr: |
          pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate5m{objective="p95"} > 0.1
          and pipeline:gpuvitals_pipeline_over_objective_per_items:ratio_rate1h > 0.1
          and pipeline:gpuvitals_pipeline_over_objective:increase1h >= 10
          and ignoring (objective) pipeline:gpuvitals_pipeline_items:increase1h >= 100
          unless ignoring (objective) gpuvitals_pipeline_processes == 0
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
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/StageLatencyRegressed.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}
