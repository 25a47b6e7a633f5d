# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md.
#
# How jobs use their GPUs.
#
# "without (instance, node, pod)" spans nodes. Add any other label that you set per node.
groups:
  - name: gpuvitals-jobs
    interval: 30s
    rules:
      # Devices that have no hang to report: their pipeline moves, or waits for a GPU that is
      # down, which has its own page.
      - record: device:gpuvitals_gpu_excused:info
        expr: |
          group without (owner, pipeline, variant, stage) (
            gpuvitals_stage_gpu_info
            and ignoring (stage, uuid, mig_uuid) (
              stage:gpuvitals_stage_items:rate5m > 0
              or gpuvitals_stage_gpu_info and on (job, instance, uuid) gpuvitals_gpu_up == 0
            )
          )

      # A MIG instance has no power of its own. Few active warps stand in for low power.
      - record: mig:gpuvitals_gpu_mig_spinning_occupancy_ratio:avg5m
        expr: |
          avg_over_time(gpuvitals_gpu_mig_sm_occupancy_ratio[5m]) < 0.1
          and avg_over_time(gpuvitals_gpu_mig_graphics_activity_ratio[5m]) > 0.95
          and avg_over_time(gpuvitals_gpu_mig_dram_activity_ratio[5m]) < 0.01

      # A kernel that spins on a peer looks busy, but draws little power and touches no memory.
      # Ranks wait like that for a checkpoint too, so only time tells the two apart. Nothing
      # tells it from a server that spins while idle, so users name those.
      - alert: GpuJobHung
        expr: |
          (
            avg_over_time(gpuvitals_gpu_power_watts[5m])
              / last_over_time(gpuvitals_gpu_power_limit_watts[5m]) < 0.4
            and gpu:gpuvitals_gpu_busy_seconds:rate5m > 0.95
            and gpu:gpuvitals_gpu_memory_utilization_ratio:avg5m < 0.02
            unless on (job, instance, uuid) device:gpuvitals_gpu_excused:info
            or mig:gpuvitals_gpu_mig_spinning_occupancy_ratio:avg5m
            unless ignoring (compute_instance, profile, mig_uuid) (
              gpuvitals_gpu_mig_info and on (job, instance, mig_uuid) device:gpuvitals_gpu_excused:info
            )
          )
          unless on (job, instance, uuid)
            rank:gpuvitals_rank_waits_for_its_job:info
          unless on (job, instance, uuid)
            gpuvitals_gpu_processes{program!="", program=~""}
          unless on (job, instance, uuid, gpu_instance) (
            gpuvitals_gpu_workload_info{workload_namespace!="", workload_namespace=~""}
            or gpuvitals_gpu_workload_info{workload_pod!="", workload_pod=~""}
            or gpuvitals_gpu_workload_info{slurm_job!="", slurm_job=~""}
          )
        for: 10m
        labels:
          severity: critical
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A GPU looks busy and does no work.
          description: >-
            {{ with $labels.gpu_instance }}MIG instance {{ . }} of {{ end }}GPU {{ $labels.gpu }} on
            {{ $labels.instance }} has been fully used for five minutes at {{ $value | humanizePercentage }}
            {{ if $labels.gpu_instance }}occupancy{{ else }}of its power limit{{ end }}, with no
            memory traffic and no progress, as in a collective deadlock.
            Dump every rank's stack, then restart the job. An inference server that spins while idle
            looks the same to NVML: excuse it in --alerts.config.
          workloads: >-
            {{ $of := printf "instance=%q, uuid=%q" $labels.instance $labels.uuid -}}
            {{ $of = printf "%s, gpu_instance=%q" $of $labels.gpu_instance -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (gpuvitals_gpu_workload_info{%s})"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuJobHung.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}

      # Stages that limit what a GPU gets: a loader that the loop mostly waits for, or a
      # saturated stage that feeds a queue and is not itself fed by the GPU.
      - record: stage:gpuvitals_stage_limits_input:ratio_rate5m
        expr: |
          (
            stage:gpuvitals_stage_busy_seconds_per_workers:ratio_rate5m > 0.5
            and ignoring (program, role) gpuvitals_stage_info{role="loader"}
            or stage:gpuvitals_stage_busy_seconds_per_workers:ratio_rate5m > 0.9
            and stage:gpuvitals_queue_put_blocked_seconds:max_rate5m
          )
          and stage:gpuvitals_stage_items:rate5m > 0
          unless ignoring (uuid, mig_uuid) gpuvitals_stage_gpu_info
          unless ignoring (queue, producer, consumer, scope) label_replace(
            label_replace(gpuvitals_queue_info, "stage", "$1", "producer", "(?s)(.*)")
            and ignoring (queue, producer, consumer, scope, uuid, mig_uuid) gpuvitals_stage_gpu_info,
            "stage", "$1", "consumer", "(?s)(.*)"
          )

      # Busy time by device. A MIG instance has only its GPM activity.
      - record: device:gpuvitals_gpu_busy_seconds:rate5m
        expr: |
          max without (gpu, gpu_instance, compute_instance, profile) (
            gpu:gpuvitals_gpu_busy_seconds:rate5m
            or gpuvitals_gpu_mig_info
              * ignoring (compute_instance, profile, mig_uuid) group_left
              avg_over_time(gpuvitals_gpu_mig_graphics_activity_ratio[5m])
          )

      # A stage inside a loop's body has no queue of its own: it waits when the loop does.
      - alert: GpuStarved
        expr: |
          max without (stage) (
            (device:gpuvitals_gpu_busy_seconds:rate5m < 0.3)
            * ignoring (owner, pipeline, variant, stage) group_right () (
              gpuvitals_stage_gpu_info
              and ignoring (uuid, mig_uuid) stage:gpuvitals_queue_get_blocked_seconds:max_rate5m > 0.5
              or gpuvitals_stage_gpu_info
              and ignoring (stage, uuid, mig_uuid) (
                stage:gpuvitals_stage_limits_input:ratio_rate5m
                and ignoring (program, role) gpuvitals_stage_info{role="loader"}
              )
            )
          )
          and ignoring (stage, uuid, mig_uuid) stage:gpuvitals_stage_limits_input:ratio_rate5m
          unless ignoring (uuid, mig_uuid) gpuvitals_pipeline_processes == 0
        for: 10m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A GPU idles while the stage that feeds it cannot keep up.
          description: >-
            A GPU of {{ $labels.pipeline }} on {{ $labels.instance }} was busy only
            {{ $value | humanizePercentage }} of the last five minutes
            {{- range printf "topk(1, stage:gpuvitals_stage_limits_input:ratio_rate5m{cluster=%q, job=%q,
            instance=%q, owner=%q, pipeline=%q, variant=%q})"
            $labels.cluster $labels.job $labels.instance $labels.owner $labels.pipeline $labels.variant | query }},
            waiting for {{ .Labels.stage }}{{ end }}.
            Give that stage more workers, or less to do.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuStarved.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-pipeline?var-owner={{
            urlquery $labels.owner }}&var-pipeline={{
            urlquery $labels.pipeline }}&var-variant={{
            urlquery $labels.variant }}

      - alert: CudaDebugSettingEnabled
        expr: |
          gpuvitals_cuda_debug_setting == 1
          unless ignoring (setting) gpuvitals_program_processes == 0
        for: 15m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: A program runs with a debug setting that slows it.
          description: >-
            {{ $labels.program }} of {{ $labels.owner }} on {{ $labels.instance }} runs with
            {{ $labels.setting }}.
            Unless someone is debugging it, remove that and restart it.
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/CudaDebugSettingEnabled.md
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-memory?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}&var-owner={{
            urlquery $labels.owner }}&var-program={{
            urlquery $labels.program }}

  - name: gpuvitals-stragglers
    interval: 1m
    rules:
      # A GPU's pace is its busy share times its clock against the maximum: it falls whether the
      # GPU is fed late or runs slowly. gpu_up drops the series of an index that the GPU no
      # longer has, and is the factor where clocks are unknown. MIG activity is per GPU
      # instance, so only its first compute instance counts.
      - record: gpu:gpuvitals_gpu_pace:ratio_rate5m
        expr: |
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

      # One series for each GPU in each team: a pipeline's stage, a Slurm job or a pod. A shared
      # GPU is in several teams, and once in each. A GPU that a workload does not use is in
      # none.
      - record: team_gpu:gpuvitals_gpu_pace:ratio_rate5m
        expr: |
          gpu:gpuvitals_gpu_pace:ratio_rate5m
          * ignoring (gpu, gpu_instance, profile, owner, pipeline, variant, stage)
          group_right (gpu, gpu_instance, profile) (
            gpuvitals_stage_gpu_info
            and ignoring (stage, uuid, mig_uuid) gpuvitals_pipeline_processes > 0
          )
          or (
            gpu:gpuvitals_gpu_pace:ratio_rate5m
            and ignoring (gpu, gpu_instance, profile) device:gpuvitals_gpu_busy_seconds:rate5m > 0.05
          )
          * ignoring (profile, mig_uuid, workload_namespace, workload_pod, slurm_job)
          group_right (profile, mig_uuid)
          group without (workload_container, user) (gpuvitals_gpu_workload_info)

      # Each GPU against the median of its team, if the team is hard at work. A MIG instance is
      # compared with those of its own profile.
      - record: team_gpu:gpuvitals_gpu_pace_per_median:ratio_rate5m
        expr: |
          team_gpu:gpuvitals_gpu_pace:ratio_rate5m
          / ignoring (instance, node, pod, gpu, uuid, gpu_instance, mig_uuid) group_left () (
            quantile without (instance, node, pod, gpu, uuid, gpu_instance, mig_uuid) (
              0.5, team_gpu:gpuvitals_gpu_pace:ratio_rate5m
            ) > 0.5
          )

      # A GPU that lags in both its pipeline and its workload gets one alert, the pipeline's.
      - alert: GpuStraggler
        expr: |
          (
            min without (stage) (team_gpu:gpuvitals_gpu_pace_per_median:ratio_rate5m{pipeline!=""}) < 0.75
            or on (job, instance, uuid, mig_uuid)
            team_gpu:gpuvitals_gpu_pace_per_median:ratio_rate5m{pipeline=""} < 0.75
          )
          unless on (cluster, job, instance, uuid) (
            last_over_time(ALERTS{alertname=~"GpuThermalThrottling|GpuPowerBrake|GpuHardwareSlowdown|GpuThrottledWhileCold|GpuStuckAtIdleClock", alertstate="firing", uuid!=""}[5m])
            unless on (cluster, job, instance, uuid) ALERTS{alertname="GpuStraggler", alertstate="firing"}
          )
        for: 15m
        labels:
          severity: warning
          simulated: >-
            {{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
            instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
            | query }}true{{ else }}false{{ end }}
        annotations:
          summary: One GPU lags behind the others of its job.
          description: >-
            {{ with $labels.gpu_instance }}MIG instance {{ . }} of {{ end }}GPU {{ $labels.gpu }} on
            {{ $labels.instance }} works at {{ $value | humanizePercentage }} of the pace of the others in
            {{ with $labels.pipeline }}pipeline {{ . }}{{ else }}its workload{{ end }}.
            Compare its clocks, links and input with theirs.
          workloads: >-
            {{ $of := printf "instance=%q, uuid=%q" $labels.instance $labels.uuid -}}
            {{ $of = printf "%s, gpu_instance=%q" $of $labels.gpu_instance -}}
            {{ $users := printf "group by (workload_namespace, workload_pod, slurm_job, user) (gpuvitals_gpu_workload_info{%s})"
            $of | query | sortByLabel "workload_pod" -}}
            {{ range $others, $_ := $users }}{{ if $others }}, {{ else }}Used by {{ end }}
            {{- with .Labels }}{{ if .slurm_job }}Slurm job {{ .slurm_job }} of {{ .user }}
            {{- else }}pod {{ .workload_namespace }}/{{ .workload_pod }}{{ end }}{{ end }}{{ end }}
          runbook_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "runbooks" }}{{ end
            }}/GpuStraggler.md{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}
          dashboard_url: >-
            {{ with query "gpuvitals:links:info" }}{{ first . | label "grafana" }}{{ end
            }}/d/gpuvitals-{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance={{
            urlquery $labels.instance }}&var-uuid={{
            urlquery $labels.uuid }}
