# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# The flow of items.
#
# "without (instance, node, pod)" spans nodes. Add any other label that you set per node.
groups:
  - name: gpuvitals-flow
    interval: 30s
    rules:
      # Items that wait for each stage. A watched queue is seen from many nodes, and does not
      # wait for this one while another takes from it.
      - record: stage:gpuvitals_queue_depth:max
        expr: |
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

      # Seconds per second that a stage waits for input, and for room to put its output.
      - record: stage:gpuvitals_queue_get_blocked_seconds:max_rate5m
        expr: |
          max without (queue, producer, consumer, scope) (
            label_replace(
              gpuvitals_queue_info{consumer!=""} * ignoring (producer, consumer, scope) group_left
              rate(gpuvitals_queue_get_blocked_seconds_total[5m]),
              "stage", "$1", "consumer", "(?s)(.*)"
            )
          )

      - record: stage:gpuvitals_queue_put_blocked_seconds:max_rate5m
        expr: |
          max without (queue, producer, consumer, scope) (
            label_replace(
              gpuvitals_queue_info{producer!="", consumer!=""}
              * ignoring (producer, consumer, scope) group_left
              rate(gpuvitals_queue_put_blocked_seconds_total[5m]),
              "stage", "$1", "producer", "(?s)(.*)"
            )
          )

      # How long an item may take: the objective, or else the mean of those that have finished.
      - record: stage:gpuvitals_stage_usual_seconds:max
        expr: |
          max without (objective) (gpuvitals_stage_objective_seconds)
          or (
            gpuvitals_stage_busy_seconds_total
            - gpuvitals_stage_oldest_in_flight_seconds * gpuvitals_stage_in_flight
          ) / (gpuvitals_stage_items_total > 0)

      # Stages that have work and finish none, and are not just held back by a later one. The
      # counts of a program that is unable to report stand still, and say nothing. A pool's task
      # or a request may last for as long as it likes, if nothing waits behind it.
      - record: stage:gpuvitals_stage_halted:info
        expr: |
          (stage:gpuvitals_stage_items:rate5m == 0) + 1
          and (
            gpuvitals_stage_in_flight > 0
            unless ignoring (program, role) gpuvitals_stage_info{role=~"task|handler"}
            or stage:gpuvitals_queue_depth:max > 0
          )
          unless (
            gpuvitals_stage_oldest_in_flight_seconds < 3 * stage:gpuvitals_stage_usual_seconds:max
            and gpuvitals_stage_in_flight > 0
          )
          unless stage:gpuvitals_queue_put_blocked_seconds:max_rate5m > 0.5
          unless ignoring (stage) gpuvitals_pipeline_processes == 0
          unless ignoring (stage) gpuvitals_pipeline_processes_unable_to_report > 0

      # Pipelines that do something, if not in every stage: a validation pass, say.
      - record: pipeline:gpuvitals_pipeline_working:info
        expr: |
          group without (stage, uuid, mig_uuid) (
            stage:gpuvitals_stage_items:rate5m > 0
            or (
              gpuvitals_stage_gpu_info
              and on (job, instance, uuid) gpu:gpuvitals_gpu_memory_utilization_ratio:avg5m > 0.05
            )
            or (
              gpuvitals_stage_gpu_info
              and on (job, instance, mig_uuid) (
                gpuvitals_gpu_mig_info
                and ignoring (compute_instance, profile, mig_uuid)
                avg_over_time(gpuvitals_gpu_mig_dram_activity_ratio[5m]) > 0.01
              )
            )
          )

      # A halted stage is in a pause, not a stall, if the rest of its pipeline works, no item is
      # stuck in it (a loop's body holds the pauses) and none piles up before it. A GPU that is
      # down or hung, or a job's ranks, have their own page. The last clause bridges a failed
      # scrape, which would otherwise start the wait anew, and page again.
      - alert: PipelineStalled
        expr: |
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
        for: 10m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A pipeline has work and finishes none.
          description: >-
            Stage {{ $labels.stage }} of {{ $labels.pipeline }} on {{ $labels.instance }} has
            stopped finishing items, while work waits.
            Take a stack dump (py-spy dump), then restart it.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/PipelineStalled.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}&var-stage={{
            urlquery $labels.stage }}

      # A full queue alone is a prefetch buffer doing its job. A watched queue is one queue
      # however many nodes report it, so its alert names no node.
      - record: queue:gpuvitals_queue_depth_per_capacity:ratio_avg5m
        expr: avg_over_time(gpuvitals_queue_depth[5m]) / (gpuvitals_queue_capacity > 0)

      - alert: QueueSaturated
        expr: |
          (
            queue:gpuvitals_queue_depth_per_capacity:ratio_avg5m > 0.9
            unless ignoring (producer, consumer, scope) gpuvitals_queue_info{scope="watched"}
            and on (cluster, job, instance, owner, pipeline, variant) (pipeline:gpuvitals_pipeline_late:info unless on (cluster, job, instance, owner, pipeline, variant) pipeline:gpuvitals_pipeline_cause_pages:info)
          )
          or (
            max without (instance, node, pod) (
              queue:gpuvitals_queue_depth_per_capacity:ratio_avg5m
              and ignoring (producer, consumer, scope) gpuvitals_queue_info{scope="watched"}
            ) > 0.9
            and on (cluster, job, owner, pipeline, variant) (pipeline:gpuvitals_pipeline_late:info unless on (cluster, job, instance, owner, pipeline, variant) pipeline:gpuvitals_pipeline_cause_pages:info)
          )
        for: 5m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A queue is full while its pipeline misses an objective.
          description: >-
            Queue {{ $labels.queue }} of {{ $labels.pipeline }} was {{ $value | humanizePercentage }}
            full on average over five minutes, and each item waits behind the rest.
            Speed up the stage after the last full queue, or shed load; a longer queue only adds
            latency.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/QueueSaturated.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}

      - alert: StageErrorsHigh
        expr: |
          rate(gpuvitals_stage_errors_total[5m])
            / rate(gpuvitals_stage_items_total[5m]) > 0.05
          and increase(gpuvitals_stage_errors_total[5m]) >= 3
          unless ignoring (stage) gpuvitals_pipeline_processes == 0
        for: 10m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A stage fails on many items.
          description: >-
            Stage {{ $labels.stage }} of {{ $labels.pipeline }} on {{ $labels.instance }} raised on
            {{ $value | humanizePercentage }} of its items in the last five minutes.
            The exceptions are in the program's log.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/StageErrorsHigh.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}&var-stage={{
            urlquery $labels.stage }}

      - alert: PipelineOverLimit
        expr: gpuvitals_pipeline_over_limit > 0
        for: 10m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A pipeline has so many series that further ones are left out.
          description: >-
            {{ $labels.owner }} is over the limit on {{ $labels.kind }}s on {{ $labels.instance }},
            so further ones are left out. Look for an id in the names of {{ $labels.pipeline }}.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/PipelineOverLimit.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}
