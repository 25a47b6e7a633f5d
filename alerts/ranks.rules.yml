# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# The ranks of distributed jobs, compared across their nodes.
groups:
  - name: gpuvitals-ranks
    interval: 30s
    rules:
      # It bridges a failed scrape, which would otherwise end the alert and page again.
      - record: rank:gpuvitals_rank_stalled:last
        expr: |
          gpuvitals_rank_stalled
          or last_over_time(gpuvitals_rank_stalled[90s]) and on (cluster, job, instance) up == 0

      # The ranks of each job in which one has work and has stalled. One that has ended, or no
      # longer reports, belongs to the job unless that has gone on without it. It reads its own
      # last result, so that a lost node is not forgotten while the job hangs.
      - record: rank:gpuvitals_rank_last_progress_timestamp_seconds:last30m
        expr: |
          (
            last_over_time(gpuvitals_rank_last_progress_timestamp_seconds[90s])
            unless on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) rank:gpuvitals_rank_stalled:last{state="ended"}
            or (last_over_time(gpuvitals_rank_last_progress_timestamp_seconds[30m]) or last_over_time(rank:gpuvitals_rank_last_progress_timestamp_seconds:last30m[3m]))
            >= on (cluster, job, owner, pipeline, variant, rank_job) group_left () max by (cluster, job, owner, pipeline, variant, rank_job) (gpuvitals_rank_last_progress_timestamp_seconds) - 120
          )
          and on (cluster, job, owner, pipeline, variant, rank_job) rank:gpuvitals_rank_stalled:last == 1

      # Where each rank is, in the jobs of which every rank has stalled.
      - record: rank:gpuvitals_rank_place:info
        expr: |
          (
            rank:gpuvitals_rank_stalled:last * 0 + 1 and on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) rank:gpuvitals_rank_last_progress_timestamp_seconds:last30m
            or on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) label_replace(rank:gpuvitals_rank_last_progress_timestamp_seconds:last30m * 0 + 1, "state", "missing", "", "")
          )
          and on (cluster, job, owner, pipeline, variant, rank_job) count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_last_progress_timestamp_seconds:last30m) > 1
          unless on (cluster, job, owner, pipeline, variant, rank_job) (last_over_time(gpuvitals_rank_last_progress_timestamp_seconds[90s]) unless on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) rank:gpuvitals_rank_stalled:last)

      # How many collectives a stalled rank has not begun that another has. The last number of
      # one that no longer reports is from before it stopped.
      - record: rank:gpuvitals_rank_collectives_behind:info
        expr: |
          0 < (
            max by (cluster, job, owner, pipeline, variant, rank_job) (last_over_time(gpuvitals_rank_collectives_total[90s]))
            - on (cluster, job, owner, pipeline, variant, rank_job) group_right () last_over_time(gpuvitals_rank_collectives_total[90s])
            and on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) rank:gpuvitals_rank_place:info{state!~"stopped|silent|ended|missing"}
          ) <= on (cluster, job, owner, pipeline, variant, rank_job) group_left ()
          8 + 0.1 * max by (cluster, job, owner, pipeline, variant, rank_job) (last_over_time(gpuvitals_rank_collectives_total[90s]))

      # Which rank the others wait for. In order: one that has ended; is silent; is behind in
      # its collectives; is not waiting; has a faulty GPU or port; has the rarest stack.
      - record: rank:gpuvitals_rank_suspicion:sum
        expr: |
          sum by (cluster, job, owner, pipeline, variant, rank_job, instance, rank) (
            rank:gpuvitals_rank_place:info / on (cluster, job, owner, pipeline, variant, rank_job, stack) group_left () count by (cluster, job, owner, pipeline, variant, rank_job, stack) (rank:gpuvitals_rank_place:info)
            or 32 * label_replace(group by (cluster, job, owner, pipeline, variant, rank_job, instance, rank) (rank:gpuvitals_rank_place:info{state=~"ended|missing"}), "reason", "ended", "", "")
            or 16 * label_replace(group by (cluster, job, owner, pipeline, variant, rank_job, instance, rank) (rank:gpuvitals_rank_place:info{state=~"stopped|silent"}), "reason", "silent", "", "")
            or 8 * label_replace(group by (cluster, job, owner, pipeline, variant, rank_job, instance, rank) (rank:gpuvitals_rank_collectives_behind:info and on (cluster, job, owner, pipeline, variant, rank_job) 2 * count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_collectives_behind:info) <= count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_place:info)), "reason", "behind", "", "")
            or 4 * label_replace(group by (cluster, job, owner, pipeline, variant, rank_job, instance, rank) (rank:gpuvitals_rank_place:info{state="io"} or rank:gpuvitals_rank_place:info{state="other"} and on (cluster, job, owner, pipeline, variant, rank_job) 2 * count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_place:info{state="other"}) <= count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_place:info)), "reason", "elsewhere", "", "")
            or 2 * label_replace(group by (cluster, job, owner, pipeline, variant, rank_job, instance, rank) (rank:gpuvitals_rank_place:info and on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) (gpuvitals_rank_info and on (cluster, job, instance, uuid) ALERTS{alertname=~"GpuDown|GpuXidCritical|GpuEccUncorrected|GpuRecoveryActionRequired|GpuRowRemapFailed|GpuFabricUnhealthy|GpuNvlinkDegraded", uuid!=""}) or rank:gpuvitals_rank_place:info and on (cluster, job, instance) ALERTS{alertname=~"GpuDown|GpuXidCritical|GpuEccUncorrected|GpuRecoveryActionRequired|GpuRowRemapFailed|GpuFabricUnhealthy|GpuNvlinkDegraded|InfinibandPortDown", gpu=""}), "reason", "fault", "", "")
            or 0.00006103515625 * label_replace(group by (cluster, job, owner, pipeline, variant, rank_job, instance, rank) (rank:gpuvitals_rank_place:info{new_place="true"}), "reason", "new_place", "", "")
            or 0.000030517578125 * label_replace(group by (cluster, job, owner, pipeline, variant, rank_job, instance, rank) (rank:gpuvitals_rank_place:info{state="polling"}), "reason", "polling", "", "")
          )

      - record: rank:gpuvitals_rank_suspect:info
        expr: |
          rank:gpuvitals_rank_place:info
          and on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) rank:gpuvitals_rank_suspicion:sum > on (cluster, job, owner, pipeline, variant, rank_job) group_left () max by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_suspicion:sum) - 1e-7

      # One rank for each stalled job: of the suspects, the one that stopped first.
      - record: rank:gpuvitals_rank_named:info
        expr: |
          topk by (cluster, job, owner, pipeline, variant, rank_job) (1,
            (
              gpuvitals_rank_info
              or on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) last_over_time(gpuvitals_rank_info[30m])
              or on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) last_over_time(rank:gpuvitals_rank_named:info[3m])
            )
            and on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) bottomk by (cluster, job, owner, pipeline, variant, rank_job) (1, rank:gpuvitals_rank_last_progress_timestamp_seconds:last30m and on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) rank:gpuvitals_rank_suspect:info)
          )

      # JobHung judges these ranks, so GpuJobHung and PipelineStalled leave them alone.
      - record: rank:gpuvitals_rank_waits_for_its_job:info
        expr: |
          gpuvitals_rank_info and on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) (
            rank:gpuvitals_rank_place:info
            or rank:gpuvitals_rank_stalled:last{state=~"waiting|polling"}
            and on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) gpuvitals_rank_collectives_total
            and on (cluster, job, owner, pipeline, variant, rank_job) count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_last_progress_timestamp_seconds:last30m) > 1
          )

      # It waits for 13 minutes if the odd rank may be in a slow call, if the job is starting or
      # suspended, or if some ranks cannot be seen. After an hour with no progress, signs of
      # work are no excuse. The labels name a rank only if it is in the minority.
      - alert: JobHung
        expr: |
          (
            rank:gpuvitals_rank_named:info and on (cluster, job, owner, pipeline, variant, rank_job) 2 * count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_suspect:info) <= count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_place:info)
            or on (cluster, job, owner, pipeline, variant, rank_job) max without (rank, gpu, uuid) (rank:gpuvitals_rank_named:info)
          )
          and on (cluster, job, owner, pipeline, variant, rank_job) (
            rank:gpuvitals_rank_named:info unless on (cluster, job, owner, pipeline, variant, rank_job) (last_over_time(gpuvitals_rank_last_work_timestamp_seconds[90s]) unless last_over_time(gpuvitals_rank_last_work_timestamp_seconds[90s]) == last_over_time(gpuvitals_rank_last_work_timestamp_seconds[90s] offset 2m))
            unless on (cluster, job, owner, pipeline, variant, rank_job) (
              rank:gpuvitals_rank_suspect:info{state=~"io|unknown|missing"}
              or rank:gpuvitals_rank_place:info{starting="true"}
              or rank:gpuvitals_rank_named:info unless on (cluster, job, owner, pipeline, variant, rank_job) rank:gpuvitals_rank_place:info{state!~"stopped|silent|ended"}
              or count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_place:info) < max by (cluster, job, owner, pipeline, variant, rank_job) (gpuvitals_rank_job_size)
            )
            or rank:gpuvitals_rank_named:info unless on (cluster, job, owner, pipeline, variant, rank_job) (last_over_time(gpuvitals_rank_last_work_timestamp_seconds[90s]) unless last_over_time(gpuvitals_rank_last_work_timestamp_seconds[90s]) == last_over_time(gpuvitals_rank_last_work_timestamp_seconds[90s] offset 13m))
            or rank:gpuvitals_rank_named:info unless on (cluster, job, owner, pipeline, variant, rank_job) (last_over_time(gpuvitals_rank_last_progress_timestamp_seconds[90s]) unless last_over_time(gpuvitals_rank_last_progress_timestamp_seconds[90s]) == last_over_time(gpuvitals_rank_last_progress_timestamp_seconds[90s] offset 1h))
          )
        for: 1m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A distributed job has stopped, and none of its ranks works.
          description: >-
            {{- define "doing" }}{{ $state := label "state" . }}
            {{- if eq $state "ended" }}has ended
            {{- else if eq $state "missing" }}no longer reports
            {{- else if eq $state "stopped" }}is stopped
            {{- else if eq $state "silent" }}is stopped, or holds the GIL
            {{- else }}{{ if eq $state "waiting" "polling" }}waits{{ else }}stands still{{ end }}
            {{- if label "function" . }} in {{ if and (label "calls" .) (or (eq $state "waiting")
            (eq (label "function" .) "<module>")) }}{{ label "calls" . }}{{ else }}{{ label "function" . }}{{ end }}
            ({{ label "file" . }}:{{ label "line" . }}){{ end }}{{ end }}{{ end -}}
            {{ $of := printf "cluster=%q, job=%q, owner=%q, pipeline=%q, variant=%q, rank_job=%q"
            $labels.cluster $labels.job $labels.owner $labels.pipeline $labels.variant $labels.rank_job -}}
            {{- $it := printf "%s, instance=%q, rank=%q" $of $labels.instance $labels.rank -}}
            Job {{ $labels.rank_job }} ({{ $labels.pipeline }}) has stopped.
            {{ if $labels.rank }}Rank {{ $labels.rank }} on {{ $labels.instance }}
            {{- range printf "gpuvitals_rank_pid{%s}" $it | query }}, PID {{ printf "%.0f" .Value }}{{ end }}
            {{- with $labels.gpu }}, GPU {{ . }}{{ end }},
            {{ range printf "topk(1, rank:gpuvitals_rank_suspect:info{%s})" $it | query }}{{ template "doing" . }}{{ end }}
            {{- range printf "count(rank:gpuvitals_rank_suspect:info{%s}) > 1" $of | query }}, and is one of {{ .Value }} like that{{ end }}.
            {{- range printf "topk(1, ALERTS{cluster=%q, job=%q, instance=%q, uuid=~%q, alertname=~%q})"
            $labels.cluster $labels.job $labels.instance (printf "%s|" $labels.uuid) "GpuDown|GpuXidCritical|GpuEccUncorrected|GpuRecoveryActionRequired|GpuRowRemapFailed|GpuFabricUnhealthy|GpuNvlinkDegraded|InfinibandPortDown" | query }}
            Its {{ with .Labels.device }}node's port {{ . }}{{ else }}GPU{{ end }} has a fault, which is the likely cause: {{ .Labels.alertname }}.{{ end }}
            {{- else }}No one rank stands out.{{ end }}
            {{- range printf "topk(1, count by (state, function, file, line, calls) (rank:gpuvitals_rank_place:info{%s, rank!=%q}))"
            $of $labels.rank | query }}
            {{ if eq .Value 1.0 }}Another rank{{ else }}Each of {{ .Value }} ranks{{ end }} {{ template "doing" . }}.{{ end }}
            Keep the ranks' stacks, then restart the job from its checkpoint.
          workloads: >-
            {{ with $labels.slurm_job }}Slurm job {{ . }} of {{ $labels.owner }}{{ else }}
            {{- with $labels.workload_pod }}Pod {{ $labels.workload_namespace }}/{{ . }}{{ end }}{{ end }}
          stacks_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "nodes"
            | reReplaceAll "ADDRESS" (reReplaceAll "^[^:]*$" "${0}:10445" $labels.instance)
            | reReplaceAll "HOST" (reReplaceAll ":[0-9]+$" "" $labels.instance) }}{{ end }}/
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/JobHung.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-job?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-rank_job={{
            urlquery $labels.rank_job }}

  - name: gpuvitals-slow-ranks
    interval: 1m
    rules:
      - record: rank:gpuvitals_rank_sync_wait_seconds_per_sampled_seconds:ratio_rate5m
        expr: |
          rate(gpuvitals_rank_sync_wait_seconds_total[5m])
          / (rate(gpuvitals_rank_sampled_seconds_total[5m]) > 0)
          and gpuvitals_rank_pid

      - record: rank:gpuvitals_rank_data_wait_seconds:rate5m
        expr: rate(gpuvitals_rank_data_wait_seconds_total[5m]) and gpuvitals_rank_pid

      - record: rank:gpuvitals_rank_steps:rate5m
        expr: rate(gpuvitals_rank_steps_total[5m]) and gpuvitals_rank_pid

      # The share of each step that a job loses to a rank: as its node judges it, or else by how
      # much less it waits for the others, or how much more for its data, than the median rank.
      - record: rank:gpuvitals_rank_slow_ratio:avg5m
        expr: |
          max without (cause) (last_over_time(gpuvitals_rank_slow_ratio[1m]))
          or (
            (
              -(rank:gpuvitals_rank_sync_wait_seconds_per_sampled_seconds:ratio_rate5m - on (cluster, job, owner, pipeline, variant, rank_job) group_left () quantile by (cluster, job, owner, pipeline, variant, rank_job) (0.5, rank:gpuvitals_rank_sync_wait_seconds_per_sampled_seconds:ratio_rate5m)) * on (cluster, job, owner, pipeline, variant, rank_job) group_left () (1 + (count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_sync_wait_seconds_per_sampled_seconds:ratio_rate5m) == bool 2)) > 0.05
              or (rank:gpuvitals_rank_data_wait_seconds:rate5m - on (cluster, job, owner, pipeline, variant, rank_job) group_left () quantile by (cluster, job, owner, pipeline, variant, rank_job) (0.5, rank:gpuvitals_rank_data_wait_seconds:rate5m)) * on (cluster, job, owner, pipeline, variant, rank_job) group_left () (1 + (count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_data_wait_seconds:rate5m) == bool 2)) > 0.05
              unless (rank:gpuvitals_rank_sync_wait_seconds_per_sampled_seconds:ratio_rate5m - on (cluster, job, owner, pipeline, variant, rank_job) group_left () quantile by (cluster, job, owner, pipeline, variant, rank_job) (0.5, rank:gpuvitals_rank_sync_wait_seconds_per_sampled_seconds:ratio_rate5m)) * on (cluster, job, owner, pipeline, variant, rank_job) group_left () (1 + (count by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_sync_wait_seconds_per_sampled_seconds:ratio_rate5m) == bool 2)) > 0.05
            )
            unless on (cluster, job, owner, pipeline, variant, rank_job) min by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_steps:rate5m) <= 0.8 * max by (cluster, job, owner, pipeline, variant, rank_job) (rank:gpuvitals_rank_steps:rate5m)
            unless on (cluster, job, owner, pipeline, variant, rank_job) gpuvitals_rank_stalled
            unless on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) (
              gpuvitals_rank_info
              and on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) rank:gpuvitals_rank_sync_wait_seconds_per_sampled_seconds:ratio_rate5m > 0.25
              and on (cluster, job, instance, uuid) gpu:gpuvitals_gpu_busy_seconds:rate5m > 0.95
            )
          )

      - alert: JobRankSlow
        expr: |
          (rank:gpuvitals_rank_slow_ratio:avg5m > 0.2)
          * on (cluster, job, owner, pipeline, variant, rank_job, instance, rank) group_left (gpu, uuid, workload_namespace, workload_pod, slurm_job)
          gpuvitals_rank_info
          unless on (cluster, job, instance, uuid) (
            last_over_time(ALERTS{alertname=~"GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock", alertstate="firing", uuid!=""}[5m])
            unless on (cluster, job, instance, uuid) ALERTS{alertname="JobRankSlow", alertstate="firing"}
          )
        for: 10m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: The ranks of a job wait for a slow one.
          description: >-
            {{ $of := printf "cluster=%q, job=%q, owner=%q, pipeline=%q, variant=%q, rank_job=%q, instance=%q, rank=%q"
            $labels.cluster $labels.job $labels.owner $labels.pipeline $labels.variant $labels.rank_job $labels.instance $labels.rank -}}
            Job {{ $labels.rank_job }} ({{ $labels.pipeline }}) loses {{ $value | humanizePercentage }} of each step to
            rank {{ $labels.rank }} on {{ $labels.instance }}{{ with $labels.gpu }}, GPU {{ . }}{{ end }}.
            {{- range printf "topk(1, gpuvitals_rank_slow_ratio{%s})" $of | query }}{{ $cause := label "cause" . }}
            The cause is its {{ if eq $cause "gpu_clock" }}GPU's clock{{ else if eq $cause "gpu_link" }}GPU's link
            {{- else }}{{ $cause }}{{ end }}.
            {{- else }}{{ range printf "rank:gpuvitals_rank_data_wait_seconds:rate5m{%s}" $of | query }}
            It waits for its data {{ .Value | humanizePercentage }} of the time.{{ end }}{{ end }}
            Its node's status page shows where its time goes.
          workloads: >-
            {{ with $labels.slurm_job }}Slurm job {{ . }} of {{ $labels.owner }}{{ else }}
            {{- with $labels.workload_pod }}Pod {{ $labels.workload_namespace }}/{{ . }}{{ end }}{{ end }}
          stacks_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "nodes"
            | reReplaceAll "ADDRESS" (reReplaceAll "^[^:]*$" "${0}:10445" $labels.instance)
            | reReplaceAll "HOST" (reReplaceAll ":[0-9]+$" "" $labels.instance) }}{{ end }}/
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/JobRankSlow.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-job?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-rank_job={{
            urlquery $labels.rank_job }}
